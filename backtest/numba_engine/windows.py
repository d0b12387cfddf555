"""The graph's window operations over a whole series, each in time that is linear in its length."""

import math
from typing import Any

from backtest.numba_engine.native import routine, select

NAN = math.nan


@routine
def shift(x: Any, size: int, n: int, out: Any) -> None:
    for t in range(min(n, size)):
        out[t] = NAN
    for t in range(n, size):
        out[t] = x[t - n]


@routine
def moments(x: Any, size: int, n: int, both: bool, mean: Any, std: Any) -> None:
    """The rolling mean, and if `both` the standard deviation. Otherwise `std` is `mean`.

    Every window holds an anchor, a bar whose position is a multiple of `block`. Distances from the
    anchor's value are summed outwards from it, in both directions. No sum is ever subtracted from,
    so a value outside the window leaves no trace, and a constant window sums to exactly zero.
    """
    block = 1
    while 2 * block <= n:
        block *= 2
    for t in range(min(n - 1, size)):
        std[t] = mean[t] = NAN
    for anchor in range((n - 1) // block * block, size, block):
        begin, end = max(anchor, n - 1), min(anchor + block, size)
        level = x[anchor]
        total = squares = 0.0
        for i in range(anchor, begin - n, -1):
            distance = x[i] - level
            total += distance
            squares += distance * distance
            if i + n - 1 < end:
                std[i + n - 1] = squares  # first, in case it is the mean's
                mean[i + n - 1] = total
        total = squares = 0.0
        for t in range(anchor, end):
            distance = x[t] - level
            total += distance
            squares += distance * distance
            if t >= begin:
                mean[t] += total
                if both:
                    std[t] += squares
        if both:
            for t in range(begin, end):
                offset = mean[t] / n
                spread = std[t] - mean[t] * offset
                std[t] = math.sqrt(select(spread < 0, 0.0, spread) / n)
                mean[t] = level + offset
        else:
            for t in range(begin, end):
                mean[t] = level + mean[t] / n


@routine
def highest(x: Any, size: int, n: int, out: Any) -> None:
    """The rolling maximum. A window is the end of one block of n bars and the start of the next."""
    for begin in range(0, size, n):
        end = min(begin + n, size)
        top = x[begin]
        for t in range(begin, end):
            top = select((x[t] > top) | (x[t] != x[t]), x[t], top)
            out[t] = top
        top = x[begin]
        for i in range(begin - 1, max(begin - n, -1), -1):
            top = select((x[i] > top) | (x[i] != x[i]), x[i], top)
            if i + n - 1 < end:
                later = out[i + n - 1]
                out[i + n - 1] = select((later > top) | (later != later), later, top)
    for t in range(min(n - 1, size)):
        out[t] = NAN


@routine
def smooth(x: Any, size: int, n: int, wilder: bool, out: Any) -> None:
    """The exponential mean or Wilder's. Both step over missing values.

    The state is the mean's distance from the latest value, so a constant series gives itself.
    """
    keep = (n - 1) / (n if wilder else n + 1)
    seen, t = 0, 0
    lag = latest = 0.0
    while t < size and seen < n:
        if x[t] == x[t]:
            seen += 1
            if seen > 1:
                lag = ((seen - 1) / seen if wilder else keep) * (lag - (x[t] - latest))
            latest = x[t]
        out[t] = latest + lag if seen == n else NAN
        t += 1
    for i in range(t, size):
        if x[i] == x[i]:
            lag = keep * (lag - (x[i] - latest))
            latest = x[i]
        out[i] = x[i] + lag
