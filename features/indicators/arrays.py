"""Indicators as functions of whole arrays. A count of bars may arrive as a float."""

import numpy as np

from features.graph.tables import keyed
from ohlcv.candles import Floats, Integers

# Typical prices that are equal on paper can differ by this share as floats. That is no movement.
ROUNDING = 1e-14


@keyed("features.arrays.total")
def total(x: Floats, n: float) -> Floats:
    return _loop("total", x, int(n))[0]


@keyed("features.arrays.weighted_mean")
def weighted_mean(x: Floats, n: float) -> Floats:
    return _loop("ramp", x, int(n), 1.0, n * (n + 1) / 2, 1.0)[0]


@keyed("features.arrays.slope")
def slope(x: Floats, n: float) -> Floats:
    return _loop("ramp", x, int(n), (1 - n) / 2, n * (n * n - 1) / 12, 0.0)[0]


@keyed("features.arrays.correlation")
def correlation(x: Floats, y: Floats, n: float) -> Floats:
    from features.indicators import kernels

    out = np.full(len(x), np.nan)
    if n <= len(x):
        kernels.correlation(read_only(x), read_only(y), int(n), np.empty((int(n), 5)), out)
    return out


@keyed("features.arrays.channel_index")
def channel_index(x: Floats, mean: Floats, n: float) -> Floats:
    deviation = _loop("mean_deviation", x, mean, int(n))[0]
    return (x - mean) / (0.015 * np.where(deviation > ROUNDING * np.abs(x), deviation, np.nan))


@keyed("features.arrays.direction")
def direction(x: Floats) -> Floats:
    """1 where x rose, -1 where it fell, and 0 where it did neither."""
    change = np.diff(x, prepend=np.nan)
    signs: Floats = np.sign(change) * (np.abs(change) > ROUNDING * np.abs(x))
    return signs


@keyed("features.arrays.session_mean")
def session_mean(x: Floats, weights: Floats, session: Floats) -> Floats:
    return _loop("session_mean", x, weights, session)[0]


@keyed("features.arrays.supertrend")
def supertrend(middle: Floats, distance: Floats, close: Floats) -> tuple[Floats, ...]:
    """The line, and the trend as 1 or -1."""
    return _loop("supertrend", middle, distance, close, outputs=2)


@keyed("features.arrays.parabolic_sar")
def parabolic_sar(high: Floats, low: Floats, step: float, limit: float) -> Floats:
    return _loop("parabolic", high, low, float(step), float(limit))[0]


@keyed("features.arrays.running_total")
def running_total(x: Floats) -> Floats:
    """Missing where x is, and then it goes on."""
    return np.where(np.isnan(x), np.nan, np.nancumsum(x))


@keyed("features.arrays.bars_since")
def bars_since(flags: Floats) -> Floats:
    latest = _latest(flags)
    return np.where(latest < 0, np.nan, np.arange(len(flags)) - latest)


@keyed("features.arrays.value_when")
def value_when(x: Floats, flags: Floats) -> Floats:
    latest = _latest(flags)
    return np.where(latest < 0, np.nan, x[latest])


def _latest(flags: Floats) -> Integers:
    """At each bar, the last one so far whose flag is 1, or -1."""
    return np.maximum.accumulate(np.where(flags == 1, np.arange(len(flags)), -1))


def _loop(name: str, x: Floats, *more: Floats | float, outputs: int = 1) -> tuple[Floats, ...]:
    from features.indicators import kernels

    results = tuple(np.empty(len(x)) for _ in range(outputs))
    arguments = (read_only(a) if isinstance(a, np.ndarray) else a for a in (x, *more))
    getattr(kernels, name)(*arguments, *results)
    return results


def read_only(x: Floats) -> Floats:
    """Contiguous and read-only, because numba compiles a loop anew for each kind of array."""
    view = np.ascontiguousarray(x, dtype=np.float64).view()
    view.flags.writeable = False
    return view
