"""A table as a byte for each bar, to compare it with many thresholds at an eighth of the traffic.

A value's *bucket* never falls as the value goes the way that the comparison wants. So a bar in a
higher bucket than the threshold's passes, and one in a lower bucket fails. The few in the same
bucket are left to the exact comparison, so no result depends on how the buckets are cut.
"""

from typing import Any, NamedTuple

import numpy as np

from backtest.engines.numba.intrinsics import inlined, select

LOWEST, HIGHEST = -128.0, 127.0


class Scale(NamedTuple):
    middle: float = 0.0
    factor: float = 0.0  # buckets to a unit, and negative where the lower values pass


def scale_for(least: float, most: float, *, above: bool) -> Scale:
    """For thresholds in this range, none of which then shares a bucket with values far outside."""
    return Scale((least + most) / 2, (2 if above else -2) * (HIGHEST - 1) / (most - least))


@inlined
def _bucket(value: float, scale: Scale) -> Any:
    place = (value - scale.middle) * scale.factor
    place = select(place > LOWEST, place, LOWEST)  # where a NaN goes too
    return np.int8(np.int32(select(place < HIGHEST, place, HIGHEST)))


@inlined
def sort_into_buckets(x: Any, count: int, scale: Scale, out: Any) -> None:
    for t in range(count):
        out[t] = _bucket(x[t], scale)


@inlined
def bucket_to_beat(threshold: float, scale: Scale) -> Any:
    """No value passes a NaN, and none is above the highest bucket."""
    return _bucket(threshold, scale) if threshold == threshold else np.int8(HIGHEST)
