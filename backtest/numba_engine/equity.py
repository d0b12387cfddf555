"""The returns and the drawdown of a trade that is worth `base + side * close` at each close."""

from typing import Any

from backtest.numba_engine.lanes import WIDTH, add_up, load, negative_part, spread
from backtest.numba_engine.native import greater, lesser, routine, select

STRETCH = 128  # closes whose drawdown is followed in one step


@routine
def sum_returns(close: Any, side: float, base: float, begin: int, end: int) -> tuple[Any, ...]:
    """Sums over the returns into each close, for a trade that is worth `base + side * close`."""
    rest = end - (end - begin) % WIDTH
    sides, bases = spread(side), spread(base)
    totals = all_squares = downsides = spread(0.0)
    for t in range(begin, rest, WIDTH):
        before = load(close, t - 1)
        changes = sides * (load(close, t) - before) / (bases + sides * before)
        falls = negative_part(changes)
        totals += changes
        all_squares += changes * changes
        downsides += falls * falls
    total, squares, downside = add_up(totals), add_up(all_squares), add_up(downsides)
    for t in range(rest, end):
        change = side * (close[t] - close[t - 1]) / (base + side * close[t - 1])
        fall = select(change < 0, change, 0.0)
        total += change
        squares += change * change
        downside += fall * fall
    return total, squares, downside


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
        # The order of the closes matters only if they hold both a new peak and a deep enough fall.
        if least > 0 and (most <= peak or least > most * kept):
            peak, kept = max(peak, most), min(kept, least / peak)
            continue
        for t in range(start, stop):
            worth = base + side * close[t]
            if worth <= 0:
                return t, peak, kept
            peak = max(peak, worth)
            kept = min(kept, worth / peak)
    return end, peak, kept
