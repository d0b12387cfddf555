"""Reads and scans a position whose levels or exit depend on the open trade. Prices are signed.

It takes a stretch of closes at once, four to an instruction, and branches only at the end of it.
"""

import math
from typing import Any

from backtest.broker.state import Reading
from backtest.broker.step import best_price, move_levels, trailing_stop
from backtest.engines.numba.bitset import trailing_zeros
from backtest.engines.numba.intrinsics import call, greater, inlined, likely, prefetch, select
from backtest.engines.numba.layout import (
    BEST,
    CLOSES,
    ENTRY_PRICE,
    EXITS,
    LOWER,
    MOVING_STOP,
    MOVING_TARGET,
    REACHED,
    STOPS,
    TOPS,
    UPPER,
)
from backtest.engines.numba.market import Prices, Setup, View
from backtest.engines.numba.simd import (
    WIDTH,
    at_most,
    higher,
    holding,
    lane,
    load,
    load_some,
    lower,
    shuffler,
    spread,
    store,
    with_lane,
)

_neighbour_before, _half_before = shuffler(0, 0, 2, 2), shuffler(0, 1, 1, 1)
_last, _one_later = shuffler(3, 3, 3, 3), shuffler(3, 4, 5, 6)


@inlined
def read_stretch(
    setup: Setup, prices: Prices, view: View, position: Any, levels: Any, progress: Any, begin: int
) -> None:
    """Have the strategy read the closes from `begin` on, as if the position lasted through them.

    The signal's close stands for the reading at the fill.
    """
    side, end = position.side, min(begin + CLOSES, view.end)
    _fetch_prices(prices, begin)
    highs = prices.high if side > 0 else prices.low
    _follow_best(highs, position, begin, min(end, setup.last), view.stretch)
    levels[ENTRY_PRICE], progress.stretch = side * position.entry_price, begin
    bars = begin - view.origin, end - begin, begin - position.signal_bar
    call(setup.manage, (view.tables, view.scalars, side, levels, *bars, view.stretch))


@inlined
def reading_at(view: View, row: int) -> Reading:
    read = view.stretch
    # A condition that holds is all ones, which as a float is a NaN.
    return Reading(read[EXITS + row] != 0, read[MOVING_STOP + row], read[MOVING_TARGET + row])


@inlined
def next_managed_event(
    setup: Setup,
    prices: Prices,
    view: View,
    position: Any,
    levels: Any,
    progress: Any,
    t: int,
    end: int,
    scales: bool,
) -> int:
    """The first bar from `t` on that reaches a level or closes on an exit, or else `end`.

    If the side `scales`, its rungs count as levels.
    """
    side, read = position.side, view.stretch
    lows = prices.low if side > 0 else prices.high
    if t > progress.stretch + CLOSES:  # the start of a chunk
        return t
    passed = t - progress.stretch  # closes that the broker has had
    while True:
        begin = progress.stretch
        exits, touches = _follow_levels(lows, position, setup, begin, read, scales)
        events = (touches << 1 | exits) & -1 << passed
        quiet = min(trailing_zeros(events | 2 << CLOSES), end - begin)
        row = min(quiet, CLOSES) - 1
        if row >= 0:
            position.high = greater(position.high, read[REACHED + row])
            move_levels(position, side * read[STOPS + row], read[MOVING_TARGET + row])
        if quiet <= CLOSES:
            return int(begin + quiet)
        passed, position.high = 0, greater(position.high, read[TOPS + row])
        read_stretch(setup, prices, view, position, levels, progress, begin + CLOSES)


@inlined
def _fetch_prices(prices: Prices, begin: int) -> None:
    """Ask memory for what an exit in this stretch would read, and for the next stretch."""
    for t in (begin + CLOSES // 2, begin + CLOSES):
        prefetch(prices.open, t)
        prefetch(prices.close, t)
        prefetch(prices.high, t + CLOSES)
        prefetch(prices.low, t + CLOSES)


@inlined
def _follow_best(highs: Any, position: Any, begin: int, end: int, read: Any) -> None:
    """For each close, write the next bar's top, the highest top before it, and the best price."""
    sides, best, reached = spread(position.side), spread(best_price(position)), spread(-math.inf)
    for i in range(0, CLOSES, WIDTH):
        tops = sides * _next_bars(highs, begin + i, end)
        if i == 0:
            whole = begin >= position.entry_bar
            tops = with_lane(tops, 0, select(whole, lane(tops, 0), position.first_high))
        before, reached = reached, _highest_so_far(tops, reached)
        at_close = _one_later(before, reached)
        store(read, TOPS + i, tops)
        store(read, REACHED + i, at_close)
        store(read, BEST + i, sides * higher(at_close, best))


@inlined
def _follow_levels(
    lows: Any, position: Any, setup: Setup, begin: int, read: Any, scales: bool
) -> tuple[int, int]:
    """A bit for each close that says to exit, and one for each whose next bar reaches a level."""
    sides, trail = spread(position.side), spread(position.trail)
    stops = spread(greater(position.stop, trailing_stop(position, position.high)))
    fixed, tick = spread(position.initial_target), spread(setup.terms.tick)
    exits = touches = 0
    for i in range(0, CLOSES, WIDTH):
        trailing = load(read, REACHED + i) - trail
        stops = _highest_so_far(higher(sides * load(read, MOVING_STOP + i), trailing), stops)
        targets = lower(sides * load(read, MOVING_TARGET + i), fixed)
        store(read, STOPS + i, stops)
        bottoms, tops = sides * _next_bars(lows, begin + i, setup.last) - tick, load(read, TOPS + i)
        touches |= (at_most(bottoms, stops) | at_most(targets - tick, tops)) << i
        if scales:
            upper = load(read, UPPER + i) - tick
            touches |= (at_most(bottoms, load(read, LOWER + i)) | at_most(upper, tops)) << i
            exits |= at_most(upper, spread(-math.inf)) << i  # a market order may fill at the close
        exits |= holding(load(read, EXITS + i)) << i
    return exits, touches


@inlined
def _highest_so_far(values: Any, earlier: Any) -> Any:
    """The running maximum of values with no NaN, carried on from the last lane of `earlier`."""
    values = higher(values, _neighbour_before(values, values))
    values = higher(values, _half_before(values, values))
    return higher(values, _last(earlier, earlier))


@inlined
def _next_bars(prices: Any, close: int, end: int) -> Any:
    """The bars after four closes. Those after the closes from `end` on are not read."""
    if likely(close + WIDTH <= end):
        return load(prices, close + 1)
    return load_some(prices, close + 1, 0, end + 1, spread(0.0))
