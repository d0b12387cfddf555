"""The end of a trade whose levels or exit are read at each close. Prices are signed.

It takes a stretch of closes at once, four to an instruction, and branches only at the end of it.
"""

from typing import Any

from backtest.engines.numba.bitset import trailing_zeros
from backtest.engines.numba.exits import BY_SIGNAL, INF, Exit, touch
from backtest.engines.numba.intrinsics import call, greater, inlined, likely, prefetch, select
from backtest.engines.numba.layout import (
    BEST,
    CLOSES,
    EXITS,
    MOVING_STOP,
    MOVING_TARGET,
    REACHED,
    TARGET,
    TOPS,
    TRAIL,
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
def managed_exit(
    setup: Setup, prices: Prices, view: View, account: Any, levels: Any, due: Exit
) -> Exit:
    """The first close that says to exit, or touch of a level on the bar after it, or else `due`."""
    side, signal, course, origin = account.side, account.signal, view.course, view.origin
    good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    unread = min(due.last_held + 1, view.end)
    for begin in range(account.bar, unread, CLOSES):
        end = min(begin + CLOSES, view.end)
        _fetch_prices(prices, begin)
        _follow_best(good, account, begin, end, course)
        bars = begin - origin, end - begin, begin - signal
        call(setup.manage, (view.tables, view.scalars, side, levels, *bars, course))
        exits, touches = _follow_levels(bad, account, levels, begin, end, course)
        exits &= -1 if begin > signal else ~1  # there is no trade yet at the signal
        at = trailing_zeros(exits | touches | 1 << CLOSES)
        t = begin + at
        if t < min(end, unread):
            if exits >> at & 1:
                return Exit(t, BY_SIGNAL, 0.0, INF)
            if t == due.last_held:
                return due
            opening = select(t > signal, side * prices.open[t + 1], account.opening)
            stop, target = course[MOVING_STOP + at], course[MOVING_TARGET + at]
            return touch(t + 1, opening, side * bad[t + 1], stop, target)
        at = end - 1 - begin
        reached = greater(course[REACHED + at], course[TOPS + at])
        account.stop = course[MOVING_STOP + at]
        account.trailed = greater(account.trailed, reached)
        account.best = greater(account.best, reached)
    return due


@inlined
def _fetch_prices(prices: Prices, begin: int) -> None:
    """Ask memory for what an exit in this stretch would read, and for the next stretch."""
    for t in (begin + CLOSES // 2, begin + CLOSES):
        prefetch(prices.open, t)
        prefetch(prices.close, t)
        prefetch(prices.high, t + CLOSES)
        prefetch(prices.low, t + CLOSES)


@inlined
def _follow_best(good: Any, account: Any, begin: int, end: int, course: Any) -> None:
    """For each close, write the next bar's top, the highest top before it, and the best price."""
    sides, best, reached = spread(account.side), spread(account.best), spread(-INF)
    for i in range(0, CLOSES, WIDTH):
        tops = sides * _next_bars(good, begin + i, end)
        if i == 0:
            tops = with_lane(tops, 0, select(begin > account.signal, lane(tops, 0), account.top))
        before, reached = reached, _highest_so_far(tops, reached)
        at_close = _one_later(before, reached)
        store(course, TOPS + i, tops)
        store(course, REACHED + i, at_close)
        store(course, BEST + i, sides * higher(at_close, best))


@inlined
def _follow_levels(
    bad: Any, account: Any, levels: Any, begin: int, end: int, course: Any
) -> tuple[int, int]:
    """A bit for each close that says to exit, and one for each whose next bar touches a level.

    The levels in force take the place of the moving ones.
    """
    sides, trailed, trail = spread(account.side), spread(account.trailed), spread(levels[TRAIL])
    stops, fixed = spread(account.stop), sides * spread(levels[TARGET])
    exits = touches = 0
    for i in range(0, CLOSES, WIDTH):
        trailing = higher(load(course, REACHED + i), trailed) - trail
        stops = _highest_so_far(higher(sides * load(course, MOVING_STOP + i), trailing), stops)
        targets = lower(sides * load(course, MOVING_TARGET + i), fixed)
        store(course, MOVING_STOP + i, stops)
        store(course, MOVING_TARGET + i, targets)
        bottoms = sides * _next_bars(bad, begin + i, end)
        touches |= (at_most(bottoms, stops) | at_most(targets, load(course, TOPS + i))) << i
        exits |= holding(load(course, EXITS + i)) << i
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
