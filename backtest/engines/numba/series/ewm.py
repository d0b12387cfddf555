"""The exponential mean and Wilder's, four bars at a time. Both step over missing values.

The state is the mean's *lag*, its distance from the latest value, so a constant series gives
itself. Each bar makes it `keep * lag + pull`, and four such steps fold into one. The groups start
at multiples of four, so a value is the same to the bit however the series is cut.
"""

import math
from typing import Any, NamedTuple

from backtest.engines.numba.intrinsics import inlined, routine
from backtest.engines.numba.series.rolling import half_before, last_lane, neighbour_before
from backtest.engines.numba.simd import WIDTH, lane, load, missing, spread, store, with_lane

NAN = math.nan


class Smoother(NamedTuple):
    """What is carried from one stretch of bars to the next. It starts as zeros."""

    seen: float
    lag: float
    latest: float


@inlined
def _fold(keeps: Any, pulls: Any, lag: Any) -> tuple[Any, Any]:
    """The lag at each of four bars, and the last of them in every lane."""
    pulls += keeps * neighbour_before(pulls, spread(0.0))
    keeps = keeps * neighbour_before(keeps, spread(1.0))
    pulls += keeps * half_before(pulls, spread(0.0))
    keeps = keeps * half_before(keeps, spread(1.0))
    return pulls + keeps * lag, last_lane(pulls, pulls) + last_lane(keeps, keeps) * lag


@routine
def smooth(
    x: Any, begin: int, end: int, n: int, wilder: bool, state: Smoother, out: Any
) -> Smoother:
    keep = (n - 1) / (n if wilder else n + 1)
    seen, lag, latest, t = int(state.seen), spread(state.lag), state.latest, begin
    while t < end:
        keeps, pulls, shown = spread(1.0), spread(0.0), spread(NAN)
        for i in range(min(WIDTH, end - t)):
            value = x[t + i]
            if value == value:
                seen += 1
                weight = (seen - 1) / seen if seen == 1 or (wilder and seen <= n) else keep
                keeps = with_lane(keeps, i, weight)
                pulls = with_lane(pulls, i, weight * (latest - value))
                shown = with_lane(shown, i, value if seen >= n else NAN)
                latest = value
        lags, lag = _fold(keeps, pulls, lag)
        store(out, t, shown + lags)
        t += WIDTH

        # The same, for as long as nothing is missing and the four bars are treated alike.
        start, hidden = t, seen < n
        stop = min(end, t + (0 if wilder else n - seen - 1)) if hidden else end
        while t + WIDTH <= stop:
            values = load(x, t)
            pulls = spread(keep) * (load(x, t - 1) - values)
            if missing(pulls) != 0:
                break
            lags, lag = _fold(spread(keep), pulls, lag)
            store(out, t, values + lags)
            t += WIDTH
        if t > start:
            seen, latest = seen + t - start, x[t - 1]
        for i in range(start, t if hidden else start):
            out[i] = NAN
    return Smoother(float(seen), lane(lag, 0), latest)
