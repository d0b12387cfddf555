"""From a signal to a fill. Prices are signed: a short trade is a long one on negated prices."""

import math
from typing import Any, NamedTuple

from backtest.engines.numba.bitset import WORD, is_set, trailing_zeros, words_for
from backtest.engines.numba.intrinsics import call, floats_at, inlined, prefetch
from backtest.engines.numba.layout import (
    CONFIRMED,
    ENTRY_PRICE,
    LIMIT_ORDER,
    MARKET_ORDER,
    ORDER_KIND,
    ORDER_PRICE,
    ORDERED,
    SIZE,
    STOP,
    TARGET,
    TRAIL,
)
from backtest.engines.numba.market import Prices, Setup, View

# More cache lines than these, and so many more for each word of flags, would push each other out
# of the cache before they are read.
LINES, LINES_PER_WORD = 512, 10


class Entry(NamedTuple):
    side: int  # 0 if nothing filled
    inside: bool  # whether it filled after the open
    opening: float  # the open and the high of what is left of the bar
    top: float
    expected: float


@inlined
def _signals(view: View, word: int) -> Any:
    enters, exits = view.enters, view.exits
    return enters[0][word] & ~exits[0][word] | enters[1][word] & ~exits[1][word]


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
def enter(setup: Setup, prices: Prices, view: View, signal: int, sides: Any, account: Any) -> None:
    """Place the orders of a signal. If one fills on the next bar, the account has a trade."""
    t = signal - view.origin
    long = is_set(view.enters[0], t) & ~is_set(view.exits[0], t)
    short = is_set(view.enters[1], t) & ~is_set(view.exits[1], t)
    chosen = Entry(0, False, 0.0, 0.0, 0.0)
    wanting = priced = 0
    for each in range(1 - long, 1 + short):
        side, levels = 1 - 2 * each, sides[1] if each else sides[0]
        if levels[ORDERED] != 0:
            call(setup.order, (view.tables, view.scalars, t, side, levels))
            account.refused += levels[CONFIRMED] == 0
        expected = _expected_price(side, side * prices.close[signal], levels)
        if _is_sound(side, expected, levels):
            wanting, priced = wanting + 1, priced + (levels[ORDER_KIND] != MARKET_ORDER)
            filled = _fill(prices, side, signal + 1, expected, levels)
            if chosen.side == 0 or _displaces(filled, chosen, prices.close[signal + 1]):
                chosen = filled
    # A filler bar has no open, and an order for it lapses.
    if chosen.side == 0 or (wanting == 2 and priced < 2) or math.isnan(chosen.opening):
        return
    levels = sides[1] if chosen.side < 0 else sides[0]
    levels[ENTRY_PRICE], account.entry_fee = _terms(setup, prices, chosen, signal, levels)
    account.side, account.signal = chosen.side, signal
    account.opening, account.top, account.trailed = chosen.opening, chosen.top, chosen.expected
    account.stop, account.best = chosen.side * levels[STOP], chosen.side * levels[ENTRY_PRICE]


@inlined
def _terms(
    setup: Setup, prices: Prices, entry: Entry, signal: int, levels: Any
) -> tuple[float, float]:
    """The price paid, unsigned, and the rate of the fee."""
    side, limit = entry.side, entry.side * levels[ORDER_PRICE]
    price = side * prices.close[signal + 1] if setup.close_fills & entry.inside else entry.opening
    slipped = price * (1 + side * setup.slippage)
    if levels[ORDER_KIND] != LIMIT_ORDER:
        return side * slipped, setup.taker_fee
    if entry.inside or limit < side * prices.close[signal]:
        return side * price, setup.maker_fee
    return side * min(slipped, limit), setup.taker_fee


@inlined
def _expected_price(side: int, close: float, levels: Any) -> float:
    price = side * levels[ORDER_PRICE]
    return float(price if levels[ORDER_KIND] * (price - close) > 0 else close)


@inlined
def _is_sound(side: int, expected: float, levels: Any) -> bool:
    below, above = side * levels[STOP] < expected, side * levels[TARGET] > expected
    priced = (levels[ORDER_KIND] == MARKET_ORDER) | (levels[ORDER_PRICE] > 0)
    positive = (levels[TRAIL] > 0) & (levels[SIZE] > 0)
    return bool(below & above & priced & positive & (levels[CONFIRMED] != 0))


@inlined
def _fill(prices: Prices, side: int, bar: int, expected: float, levels: Any) -> Entry:
    good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    kind, price = levels[ORDER_KIND], side * levels[ORDER_PRICE]
    opening, top = side * prices.open[bar], side * good[bar]
    if kind == MARKET_ORDER or kind * (opening - price) >= 0:
        return Entry(side, False, opening, top, expected)
    if kind == LIMIT_ORDER:  # the high may have come before the fill, but not the close
        reached, top = side * bad[bar] <= price, max(price, side * prices.close[bar])
    else:
        reached = top >= price
    return Entry(side if reached else 0, True, price, top, expected)


@inlined
def _displaces(short: Entry, long: Entry, close: float) -> bool:
    """Whether the short order filled first, or if the bar cannot tell, stands worse."""
    if short.side == 0 or short.inside != long.inside:
        return short.side != 0 and long.inside
    return -close - short.opening < close - long.opening
