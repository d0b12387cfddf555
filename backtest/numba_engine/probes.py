"""A window's mean and deviation at one bar, for a window that is seldom read and never shared.

A summary holds three numbers for each block of bars: its first value, and the sums of the distances
from that value and of their squares. A probe adds up the blocks inside the window and the bars at
its two ends. As in `windows.moments`, nothing outside the window is ever part of a sum.
"""

import math
from typing import Any

from backtest.numba_engine.lanes import WIDTH, add_up, load, spread
from backtest.numba_engine.native import routine, select

BLOCK = 32


@routine
def _sums(x: Any, begin: int, end: int, level: float) -> tuple[float, float]:
    rest = max(begin, end - (end - begin) % WIDTH)
    totals = all_squares = spread(0.0)
    for t in range(begin, rest, WIDTH):
        distances = load(x, t) - spread(level)
        totals += distances
        all_squares += distances * distances
    total, squares = add_up(totals), add_up(all_squares)
    for t in range(rest, end):
        distance = x[t] - level
        total += distance
        squares += distance * distance
    return total, squares


@routine
def summarise(x: Any, size: int, out: Any) -> None:
    for block in range(size // BLOCK):
        begin = block * BLOCK
        out[3 * block] = x[begin]
        out[3 * block + 1], out[3 * block + 2] = _sums(x, begin, begin + BLOCK, x[begin])


@routine
def _block_sums(summary: Any, begin: int, end: int, level: float) -> tuple[float, float]:
    total = squares = 0.0
    for block in range(begin, end):
        offset, inner = summary[3 * block] - level, summary[3 * block + 1]
        total += inner + BLOCK * offset
        squares += summary[3 * block + 2] + offset * (2 * inner + BLOCK * offset)
    return total, squares


@routine
def moments_at(x: Any, summary: Any, t: int, n: int) -> tuple[float, float]:
    """The mean and the standard deviation of the n values that end at bar t."""
    begin, end, level = t + 1 - n, t + 1, x[t]
    first, last = (begin + BLOCK - 1) // BLOCK, end // BLOCK
    head = _sums(x, begin, min(first * BLOCK, end), level)
    body = _block_sums(summary, first, last, level)
    tail = _sums(x, max(first, last) * BLOCK, end, level)
    total, squares = head[0] + body[0] + tail[0], head[1] + body[1] + tail[1]
    shift = total / n
    excess = squares - total * shift
    return level + shift, math.sqrt(select(excess < 0, 0.0, excess) / n)
