"""Rolling means, deviations and maxima over a whole series, four bars at a time.

Every window holds an *anchor*, a bar whose position is a multiple of a power of two. Values are
joined outwards from the anchor, in both directions, and sums are of distances from its value. No
sum is ever subtracted from, so a value outside the window leaves no trace, and a constant window
sums to exactly zero. An output must have room for a whole number of vectors.
"""

import math
from collections.abc import Callable
from typing import Any

from backtest.engines.numba.intrinsics import inlined, likely, routine
from backtest.engines.numba.simd import (
    WIDTH,
    higher,
    higher_or_missing,
    load,
    load_some,
    root,
    shuffler,
    spread,
    store,
)

NAN = math.nan
SHORT = 8  # a window of fewer bars is quicker to go through bar by bar

# Two steps join each lane with all those before it, or with all those after it.
neighbour_before, half_before = shuffler(4, 0, 6, 2), shuffler(4, 5, 1, 1)
_neighbour_after, _half_after = shuffler(1, 5, 3, 7), shuffler(2, 2, 6, 7)
_first, last_lane = shuffler(0, 0, 0, 0), shuffler(3, 3, 3, 3)


@routine
def shift(x: Any, size: int, n: int, out: Any) -> None:
    for t in range(min(n, size)):
        out[t] = NAN
    for t in range(n, size):
        out[t] = x[t - n]


@inlined
def _read(x: Any, t: int, end: int, filler: Any) -> Any:
    """The bars from t on, with the filler outside the series' first `end`."""
    if likely((t >= 0) & (t + WIDTH <= end)):
        return load(x, t)
    return load_some(x, t, 0, end, filler)


def _rolling(
    name: str, term: Callable[..., Any], join: Callable[..., Any], finish: Callable[..., Any]
) -> Callable[..., None]:
    """A routine that joins `term(x, level)` over each window, and has `finish` store the result."""

    def roll(x: Any, size: int, n: int, means: Any, out: Any) -> None:
        if n < SHORT:
            for t in range(0, size, WIDTH):
                level = _read(x, t, size, spread(NAN))
                total = term(level, level)
                for back in range(1, n):
                    total = join(total, term(_read(x, t - back, size, level), level))
                finish(total, level, n, t, means, out)
        else:
            block = SHORT
            while 2 * block <= n:
                block *= 2
            for anchor in range((n - 1) // block * block, size, block):
                level = spread(x[anchor])
                carry = nothing = term(level, level)
                for t in range(anchor + block - n + 1, anchor, WIDTH):  # in all of these windows
                    carry = join(carry, term(_read(x, t, anchor, level), level))
                carry = join(carry, neighbour_before(carry, nothing))
                carry = join(carry, half_before(carry, nothing))
                carry = last_lane(carry, carry)
                for t in range(anchor + block - WIDTH, anchor - 1, -WIDTH):
                    part = term(_read(x, t - n + 1, size, level), level)
                    part = join(part, _neighbour_after(part, nothing))
                    part = join(part, _half_after(part, nothing))
                    if t < size:
                        store(out, t, join(part, carry))
                    carry = join(carry, _first(part, part))
                carry = nothing
                for t in range(anchor, min(anchor + block, size), WIDTH):
                    part = term(_read(x, t, size, level), level)
                    part = join(part, neighbour_before(part, nothing))
                    part = join(part, half_before(part, nothing))
                    finish(join(load(out, t), join(part, carry)), level, n, t, means, out)
                    carry = join(carry, last_lane(part, part))
        for t in range(min(n - 1, size)):
            out[t] = means[t] = NAN

    roll.__qualname__ = name  # numba names the machine code after it
    return routine(roll)


@inlined
def _distance(x: Any, level: Any) -> Any:
    return x - level


@inlined
def _square(x: Any, level: Any) -> Any:
    return (x - level) * (x - level)


@inlined
def _itself(x: Any, level: Any) -> Any:
    return x


@inlined
def _add(a: Any, b: Any) -> Any:
    return a + b


@inlined
def _keep(total: Any, level: Any, n: int, t: int, means: Any, out: Any) -> None:
    store(out, t, total)


@inlined
def _to_mean(total: Any, level: Any, n: int, t: int, means: Any, out: Any) -> None:
    store(out, t, level + total / spread(n))


@inlined
def _to_deviation(squares: Any, level: Any, n: int, t: int, means: Any, out: Any) -> None:
    """`means` holds the sums of the distances until now."""
    total = load(means, t)
    offset = total / spread(n)
    store(out, t, root(higher(spread(0.0), squares - total * offset) * spread(1 / n)))
    store(means, t, level + offset)


# Each takes (x, size, n, means, out). But for `_deviations`, `means` is `out`.
mean = _rolling("mean", _distance, _add, _to_mean)
highest = _rolling("highest", _itself, higher_or_missing, _keep)
_distances = _rolling("distances", _distance, _add, _keep)
_deviations = _rolling("deviations", _square, _add, _to_deviation)


@inlined
def moments(x: Any, size: int, n: int, means: Any, deviations: Any) -> None:
    _distances(x, size, n, means, means)
    _deviations(x, size, n, means, deviations)
