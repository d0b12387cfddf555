"""From a fill to the end of its trade, ruin aside. Prices are signed, as in `entries`."""

import math
from typing import Any, NamedTuple

from backtest.engines.numba.bitset import trailing_zeros
from backtest.engines.numba.intrinsics import advance, inlined, select
from backtest.engines.numba.layout import TARGET, TRAIL
from backtest.engines.numba.market import Prices, Setup
from backtest.engines.numba.simd import WIDTH, at_most, load_some, spread
from backtest.records import Reason

INF = math.inf
BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END = map(int, Reason)
STILL_OPEN = -1  # at the end of a chunk


class Exit(NamedTuple):
    last_held: int
    reason: int
    price: float  # before slippage; not yet known for an exit that came due
    limit: float  # that of a target which fills at the open, and otherwise infinite


@inlined
def fixed_exit(prices: Prices, account: Any, levels: Any, due: Exit) -> Exit:
    """The first touch of a level that was frozen at the signal, or else `due`."""
    side, fixed, best, bar = account.side, account.stop, account.trailed, account.bar + 1
    target, trail, end = side * levels[TARGET], levels[TRAIL], due.last_held + 1
    if fixed == -INF and target == INF and trail == INF:
        return due
    good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    while bar < end:
        later = bar > account.signal + 1
        stop = select(best - trail > fixed, best - trail, fixed)
        top, bottom = select(later, side * good[bar], account.top), side * bad[bar]
        if (bottom <= stop) | (top >= target):
            opening = select(later, side * prices.open[bar], account.opening)
            return touch(bar, opening, bottom, stop, target)
        best, bar = select(top > best, top, best), bar + 1
        if trail == INF:
            bar = _next_touch(good, bad, side, stop, target, bar, end)
    account.trailed = best
    return due


@inlined
def _next_touch(
    good: Any, bad: Any, side: float, stop: float, target: float, begin: int, end: int
) -> int:
    sides, nothing = spread(side), spread(math.nan)
    for t in range(begin, end, 2 * WIDTH):
        found = 0
        for i in (0, WIDTH):
            bottoms = sides * load_some(advance(bad, t), i, 0, end - t, nothing)
            tops = sides * load_some(advance(good, t), i, 0, end - t, nothing)
            found |= (at_most(bottoms, spread(stop)) | at_most(spread(target), tops)) << i
        if found != 0:
            return int(t + trailing_zeros(found))
    return end


@inlined
def after_halt(prices: Prices, end: Exit, last: int) -> Exit:
    """An exit that comes due waits for a bar that trades, or for the end of the window."""
    bar = end.last_held
    while end.reason <= BY_TIME and bar < last and math.isnan(prices.open[bar + 1]):
        bar += 1
    waited_out = bar == last and end.reason <= BY_TIME
    return Exit(bar, BY_END if waited_out else end.reason, end.price, end.limit)


@inlined
def exit_terms(setup: Setup, prices: Prices, side: int, end: Exit) -> tuple[int, float, float]:
    """The bar of the fill, the price received, unsigned, and the rate of the fee."""
    bar, price = end.last_held, end.price
    if end.reason <= BY_TIME:
        bar, price = bar + 1, side * prices.open[bar + 1]
    elif end.reason >= BY_RUIN or setup.close_fills:
        price = side * prices.close[bar]
    slipped = price * (1 - side * setup.slippage)
    if end.reason != BY_TARGET:
        return bar, side * slipped, setup.taker_fee
    if end.limit > side * prices.close[bar - 1]:
        return bar, side * price, setup.maker_fee
    return bar, side * max(slipped, min(end.limit, price)), setup.taker_fee


@inlined
def touch(bar: int, opening: float, bottom: float, stop: float, target: float) -> Exit:
    """The exit on a bar that reaches the stop or the target."""
    if opening <= stop:
        return Exit(bar, BY_STOP, opening, INF)
    if opening >= target:
        return Exit(bar, BY_TARGET, opening, target)
    if bottom <= stop:
        return Exit(bar, BY_STOP, stop, INF)
    return Exit(bar, BY_TARGET, target, INF)
