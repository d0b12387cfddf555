"""The returns and the drawdown of a trade that is worth `base + side * close` at each close."""

from typing import Any, NamedTuple

from backtest.engines.numba.intrinsics import advance, greater, inlined, lesser, routine
from backtest.engines.numba.simd import WIDTH, add_up, higher, lane, load, load_some, lower, spread

STRETCH = 64  # closes whose drawdown is followed in one step


class Sums(NamedTuple):
    returns: float
    squares: float
    downside_squares: float
    least: float  # the trade's worth at its worst close and its best
    most: float


@inlined
def sum_returns(close: Any, side: float, base: float, begin: int, end: int) -> Sums:
    """Over the returns from each of these closes to the next. There is at least one close."""
    offset, zero, final = spread(side * base), spread(0.0), spread(close[end - 1])
    rest = end - 1 - (end - 1 - begin) % WIDTH
    tail = advance(close, rest)
    before = load_some(tail, 0, 0, end - rest, final)
    changes = (load_some(tail, 1, 0, end - rest, final) - before) / (offset + before)
    falls = lower(changes, zero)
    totals, squares, downsides, lows, highs = (
        changes,
        changes * changes,
        falls * falls,
        before,
        before,
    )
    for t in range(begin, rest, WIDTH):
        before = load(close, t)
        changes = (load(close, t + 1) - before) / (offset + before)
        falls = lower(changes, zero)
        totals += changes
        squares += changes * changes
        downsides += falls * falls
        lows, highs = lower(lows, before), higher(highs, before)
    low = lesser(lesser(lane(lows, 0), lane(lows, 2)), lesser(lane(lows, 1), lane(lows, 3)))
    high = greater(greater(lane(highs, 0), lane(highs, 2)), greater(lane(highs, 1), lane(highs, 3)))
    at_low, at_high = base + side * low, base + side * high
    least, most = lesser(at_low, at_high), greater(at_low, at_high)
    return Sums(add_up(totals), add_up(squares), add_up(downsides), least, most)


@inlined
def order_matters(least: float, most: float, peak: float, kept: float) -> bool:
    """Whether some closes may hold a ruin, or both a new peak and a deep enough fall."""
    return (least <= 0) | ((most > peak) & (least <= most * kept))


@routine
def _extremes(close: Any, side: float, begin: int, end: int) -> tuple[float, float]:
    least = most = side * close[begin]
    for t in range(begin, end):
        least, most = lesser(least, side * close[t]), greater(most, side * close[t])
    return least, most


@routine
def follow_drawdown(
    close: Any, side: float, base: float, begin: int, end: int, peak: float, kept: float
) -> tuple[int, float, float]:
    """Carry the peak, and the least share of it that was kept, over a trade's closes.

    Stops at the first close at which the trade is worth nothing, and returns that bar, or `end`.
    """
    for start in range(begin, end, STRETCH):
        stop = min(start + STRETCH, end)
        least, most = _extremes(close, side, start, stop)
        least, most = base + least, base + most
        if not order_matters(least, most, peak, kept):
            peak, kept = max(peak, most), min(kept, least / peak)
            continue
        for t in range(start, stop):
            worth = base + side * close[t]
            if worth <= 0:
                return t, peak, kept
            peak = max(peak, worth)
            kept = min(kept, worth / peak)
    return end, peak, kept
