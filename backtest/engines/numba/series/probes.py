"""A window's mean and deviation at one bar, for a window that is seldom read and never shared.

A summary holds three numbers for each block of bars: its first value, and the sums of the distances
from that value and of their squares. A probe adds up the blocks inside the window and the bars at
its two ends. As in `rolling`, nothing outside the window is ever part of a sum.
"""

import math
from typing import Any

from backtest.engines.numba.intrinsics import advance, inlined, prefetch, routine, select
from backtest.engines.numba.simd import WIDTH, add_up, load_some, spread

BLOCK = 32
GROUP = 3 * WIDTH  # four blocks lie together, as a vector for each of their numbers


def summary_size(bars: int) -> int:
    return GROUP * (bars // (WIDTH * BLOCK) + 1)


@inlined
def _sums(x: Any, begin: int, count: int, level: Any) -> tuple[Any, Any]:
    """Over at most a block of bars. A loop of one length costs less than a wrong guess at it."""
    totals = squares = spread(0.0)
    for t in range(0, BLOCK, WIDTH):
        distances = load_some(advance(x, begin), t, 0, count, level) - level
        totals += distances
        squares += distances * distances
    return totals, squares


@routine
def summarise(x: Any, size: int, out: Any) -> None:
    for block in range(size // BLOCK):
        at, level = GROUP * (block // WIDTH) + block % WIDTH, x[block * BLOCK]
        totals, squares = _sums(x, block * BLOCK, BLOCK, spread(level))
        out[at], out[at + WIDTH], out[at + 2 * WIDTH] = level, add_up(totals), add_up(squares)


@routine
def moments_at(x: Any, summary: Any, t: int, n: int) -> tuple[float, float]:
    """The mean and the standard deviation of the n values that end at bar t."""
    begin, end, level, zero = t + 1 - n, t + 1, spread(x[t]), spread(0.0)
    first = (begin + BLOCK - 1) // BLOCK
    last = max(first, end // BLOCK)
    for ahead in range(8, BLOCK, 8):  # so that the waits for memory overlap
        prefetch(x, max(t - ahead, last * BLOCK))
    totals, squares = _sums(x, begin, min(first * BLOCK, end) - begin, level)
    for block in range(first - first % WIDTH, last, WIDTH):
        group = advance(summary, 2 * block)  # which puts a block's first number at its own index
        offsets = load_some(group, block, first, last, level) - level
        inner = load_some(advance(group, WIDTH), block, first, last, zero)
        outer = inner + spread(BLOCK) * offsets
        totals += outer
        squares += load_some(advance(group, 2 * WIDTH), block, first, last, zero)
        squares += offsets * (inner + outer)
    tail = _sums(x, last * BLOCK, end - last * BLOCK, level)
    total = add_up(totals + tail[0])
    shift = total / n
    excess = add_up(squares + tail[1]) - total * shift
    return x[t] + shift, math.sqrt(select(excess < 0, 0.0, excess) / n)
