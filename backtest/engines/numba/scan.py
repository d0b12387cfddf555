"""Finds the next bar on which something may happen, so that the broker is spared those before it.

A scan may stop early, and it never decides a price or a reason. It brings the stop up to date, but
not the extremes that only a trade's record needs: a replay skips nothing. Prices are signed.
"""

import math
from typing import Any

from backtest.broker.account import is_ruin, open_profit
from backtest.broker.step import move_levels, trailing_stop
from backtest.engines.numba.bitset import WORD, trailing_zeros, words_for
from backtest.engines.numba.intrinsics import (
    advance,
    floats_at,
    greater,
    inlined,
    prefetch,
    routine,
    select,
)
from backtest.engines.numba.market import Prices, Setup, View
from backtest.engines.numba.wide import STEP, outside

# More cache lines than these, and so many more for each word of flags, would push each other out
# of the cache before they are read.
LINES, LINES_PER_WORD = 512, 10


@inlined
def _signals(view: View, word: int) -> Any:
    enters, exits = view.enters, view.exits
    return enters[0][word] & ~exits[0][word] | enters[1][word] & ~exits[1][word]


@inlined
def has_signal(view: View, t: int) -> bool:
    at = t - view.origin
    return bool(_signals(view, at >> 6) >> (at & 63) & 1)


@inlined
def fetch_levels(view: View, start: int) -> None:
    """Ask memory for what `order` will read at each run of signals, so that the waits overlap."""
    left = LINES
    for word in range((start - view.origin) >> 6, words_for(view.end - view.origin)):
        firsts = _signals(view, word)
        firsts &= ~(firsts << 1 | firsts << 2 | firsts << 3)
        while firsts != 0:
            for slot in range(view.sparse):
                prefetch(floats_at(view.tables[slot]), word * WORD + trailing_zeros(firsts))
            firsts &= firsts - 1
            left -= view.sparse
        left += LINES_PER_WORD
        if left < 0:
            return


@inlined
def next_signal(view: View, start: int) -> int:
    """The first close from `start` on at which a side is flagged to enter, or the view's end."""
    start -= view.origin
    later = -1 << (start & 63)
    for word in range(start >> 6, words_for(view.end - view.origin)):
        found = _signals(view, word) & later
        if found != 0:
            return int(min(view.origin + word * WORD + trailing_zeros(found), view.end))
        later = -1
    return view.end


@inlined
def next_touch(
    setup: Setup, prices: Prices, position: Any, begin: int, end: int
) -> tuple[int, bool]:
    """The first bar before `end` that comes within a tick of the stop or the target, or `end`.

    With it comes whether that bar's range may matter.
    """
    side, tick = position.side, setup.terms.tick
    stop, target = position.stop, position.target - tick
    if position.trail == math.inf:
        if stop == -math.inf and target == math.inf:
            return end, False
        floor, ceiling = (stop + tick, target) if side > 0 else (-target, -(stop + tick))
        return _next_outside(prices, floor, ceiling, begin, end, setup.last)
    highs, lows = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    bar, best = begin, position.high
    while bar < end:
        high = select(bar > position.entry_bar, side * highs[bar], position.first_high)
        low = side * lows[bar] - tick
        if (low <= greater(stop, trailing_stop(position, best))) | (high >= target):
            break
        bar, best = bar + 1, greater(best, high)
    position.high = best
    move_levels(position, math.nan, math.nan)
    return bar, True


@routine
def next_ruin(closes: Any, accrued: Any, account: Any, position: Any, begin: int, end: int) -> int:
    """The first close before `end` that leaves no equity, or else `end`."""
    for t in range(begin, end):
        if is_ruin(account, open_profit(position, position.side * closes[t], accrued[t])):
            return t
    return end


@inlined
def _next_outside(
    prices: Prices, floor: float, ceiling: float, t: int, end: int, last: int
) -> tuple[int, bool]:
    """It reads no bar after the window's `last`, so near there it stops at each."""
    while t + STEP <= last:
        found = outside(advance(prices.low, t), advance(prices.high, t), floor, ceiling)
        t += trailing_zeros(found | 1 << STEP)
        if t > end:
            return end, False
        if found != 0:
            break
    return t, True
