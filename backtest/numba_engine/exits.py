"""From a fill to the end of its trade, ruin aside. Prices are signed, as in `entries`."""

import math
from typing import Any, NamedTuple

from backtest.numba_engine.entries import Entry
from backtest.numba_engine.layout import (
    BEST,
    CLOSES,
    ENTRY_PRICE,
    EXITS,
    MOVING_STOP,
    MOVING_TARGET,
    STOP,
    TARGET,
    TRAIL,
)
from backtest.numba_engine.market import Prices, Setup
from backtest.numba_engine.native import call, routine, select
from backtest.records import Reason

INF = math.inf
BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END = map(int, Reason)


class Exit(NamedTuple):
    last_held: int
    reason: int
    price: float  # before slippage; not yet known for an exit that came due
    limit: float  # that of a target which fills at the open, and otherwise infinite


@routine
def fixed_exit(prices: Prices, entry: Entry, levels: Any, bar: int, due: Exit) -> Exit:
    """The first touch of a level that was frozen at the signal, or else `due`."""
    side, best, opening, top = entry.side, entry.expected, entry.opening, entry.top
    fixed, target, trail = side * levels[STOP], side * levels[TARGET], levels[TRAIL]
    if fixed == -INF and target == INF and trail == INF:
        return due
    good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    for t in range(bar, due.last_held + 1):
        stop = select(best - trail > fixed, best - trail, fixed)
        top, bottom = select(t > bar, side * good[t], top), side * bad[t]
        if (bottom <= stop) | (top >= target):
            return _touch(t, side * prices.open[t] if t > bar else opening, bottom, stop, target)
        best = select(top > best, top, best)
    return due


@routine
def managed_exit(
    setup: Setup,
    prices: Prices,
    inputs: Any,
    entry: Entry,
    levels: Any,
    course: Any,
    bar: int,
    due: Exit,
) -> Exit:
    """As `fixed_exit`, with the parts that are read at each close, in ever longer stretches."""
    side, signal, trailed = entry.side, bar - 1, entry.expected
    stop, fixed, trail = side * levels[STOP], side * levels[TARGET], levels[TRAIL]
    good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    best, begin, count = side * levels[ENTRY_PRICE], signal, 8
    while begin <= due.last_held:
        end = min(begin + count, due.last_held + 1)
        for t in range(begin, end):
            top = select(t > bar, side * good[t], select(t == bar, entry.top, best))
            best = select(top > best, top, best)
            course[BEST + t - begin] = side * best
        call(setup.manage, (inputs[0], inputs[1], side, levels, signal, begin, end, course))
        for t in range(begin, end):
            if course[EXITS + t - begin] != 0 and signal < t < setup.last:
                return Exit(t, BY_SIGNAL, 0.0, INF)
            if t == due.last_held:
                return due
            moving = side * course[MOVING_STOP + t - begin]
            stop = select(moving > stop, moving, stop)
            stop = select(trailed - trail > stop, trailed - trail, stop)
            moving = side * course[MOVING_TARGET + t - begin]
            target = select(moving < fixed, moving, fixed)
            top, bottom = select(t > signal, side * good[t + 1], entry.top), side * bad[t + 1]
            if (bottom <= stop) | (top >= target):
                opening = side * prices.open[t + 1] if t > signal else entry.opening
                return _touch(t + 1, opening, bottom, stop, target)
            trailed = select(top > trailed, top, trailed)
        begin, count = end, min(2 * count, CLOSES)
    return due


@routine
def exit_terms(setup: Setup, prices: Prices, side: int, end: Exit) -> tuple[int, float, float]:
    """The bar of the fill, the price received, unsigned, and the rate of the fee."""
    bar, price = end.last_held, end.price
    if end.reason <= BY_TIME:
        bar, price = bar + 1, side * prices.open[bar + 1]
    elif end.reason >= BY_RUIN:
        price = side * prices.close[bar]
    slipped = price * (1 - side * setup.slippage)
    if end.reason != BY_TARGET:
        return bar, side * slipped, setup.taker_fee
    if end.limit > side * prices.close[bar - 1]:
        return bar, side * price, setup.maker_fee
    return bar, side * max(slipped, end.limit), setup.taker_fee


@routine
def _touch(bar: int, opening: float, bottom: float, stop: float, target: float) -> Exit:
    """The exit on a bar that reaches the stop or the target."""
    if opening <= stop:
        return Exit(bar, BY_STOP, opening, INF)
    if opening >= target:
        return Exit(bar, BY_TARGET, opening, target)
    if bottom <= stop:
        return Exit(bar, BY_STOP, stop, INF)
    return Exit(bar, BY_TARGET, target, INF)
