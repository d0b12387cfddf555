"""What generated code calls: reads of memory, smoothers and probes."""

from typing import NamedTuple

import triton
import triton.language as tl

BLOCK = tl.constexpr(32)  # bars that a summary takes together
_AT_ONCE = tl.constexpr(4)  # rows that a probe asks memory for before it waits


class Pointers(NamedTuple):
    """Where a lane's numbers are."""

    scalars: tl.tensor  # its first
    columns: tl.tensor  # its column in the first table; that in the next is `count` further on
    notes: tl.tensor  # likewise: the series as they stood at its signal
    count: tl.tensor
    tables: tl.tensor  # a row for each bar
    width: tl.tensor


@triton.jit
def any_of(lanes: tl.tensor) -> tl.tensor:
    return tl.max(lanes.to(tl.int32), axis=0) > 0


@triton.jit
def ema_decay(n: tl.tensor) -> tl.tensor:
    return (n - 1) / (n + 1)


@triton.jit
def wilder_decay(n: tl.tensor, seen: tl.tensor) -> tl.tensor:
    """For the next value. Until it has seen n, the mean is a plain one."""
    span = tl.minimum(seen + 1, n)
    return (span - 1) / span


@triton.jit
def smooth(
    x: tl.tensor, n: tl.tensor, seen: tl.tensor, lag: tl.tensor, latest: tl.tensor, decay: tl.tensor
) -> tl.tuple:
    """The mean at this bar, and the state for the next."""
    present = x == x
    seen += tl.where(present, 1, 0)
    lag = tl.where(present & (seen > 1), decay * (lag + (latest - x)), lag)
    mean = tl.where(seen >= n, x + lag, float("nan"))
    return mean, seen, lag, tl.where(present, x, latest), decay


@triton.jit
def _add_bars(
    table: tl.tensor,
    width: tl.tensor,
    begin: tl.tensor,
    count: tl.tensor,
    level: tl.tensor,
    sums: tl.tuple,
) -> tl.tuple:
    total, squares = sums
    most = tl.max(count, axis=0)
    done = 0  # on a line of its own, or the interpreter leaves it a plain number
    while done < most:
        for step in tl.static_range(_AT_ONCE):
            at, inside = table + (begin + done + step) * width, done + step < count
            distance = tl.where(inside, tl.load(at, inside, 0) - level, 0.0)
            total += distance
            squares += distance * distance
        done += _AT_ONCE
    return total, squares


@triton.jit
def _add_blocks(
    summary: tl.tensor,
    width: tl.tensor,
    begin: tl.tensor,
    count: tl.tensor,
    level: tl.tensor,
    sums: tl.tuple,
) -> tl.tuple:
    total, squares = sums
    most = tl.max(count, axis=0)
    done = 0  # on a line of its own, or the interpreter leaves it a plain number
    while done < most:
        for step in tl.static_range(_AT_ONCE):
            at, inside = summary + 3 * (begin + done + step) * width, done + step < count
            offset = tl.where(inside, tl.load(at, inside, 0) - level, 0.0)
            inner = tl.load(at + width, inside, 0)
            outer = inner + BLOCK * offset
            total += outer
            squares += tl.load(at + 2 * width, inside, 0) + offset * (inner + outer)
        done += _AT_ONCE
    return total, squares


@triton.jit
def moments_at(
    memory: Pointers,
    table: tl.tensor,
    t: tl.tensor,
    n: tl.tensor,
    wanted: tl.tensor,
) -> tl.tuple:
    """The mean and deviation of the n values that end at bar t.

    The column after the table's has its summary: three rows for each block.
    """
    level = tl.load(table + t * memory.width)
    begin, end = t + 1 - n, t + 1
    first = (begin + BLOCK - 1) // BLOCK
    last = tl.maximum(first, end // BLOCK)
    head = tl.where(wanted, tl.minimum(first * BLOCK, end) - begin, 0)
    body, tail = tl.where(wanted, last - first, 0), tl.where(wanted, end - last * BLOCK, 0)
    sums = tl.zeros_like(level), tl.zeros_like(level)
    sums = _add_bars(table, memory.width, begin, head, level, sums)
    sums = _add_blocks(table + 1, memory.width, first, body, level, sums)
    total, squares = _add_bars(table, memory.width, last * BLOCK, tail, level, sums)
    shift = total / n.to(tl.float64)
    excess = squares - total * shift
    return level + shift, tl.sqrt(tl.where(excess < 0, 0.0, excess) / n.to(tl.float64))
