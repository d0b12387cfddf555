"""Shifts and sliding windows, with a length of its own for each row of the result.

A source has a row for each length, or one row for all. A window of n bars is read from tables made
for its span, the largest power of two within n, so a value never depends on the other rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backtest.engines.torch.tensors import Backend, pad, pick, positions, running_sum
from features.graph.node import Op
from ohlcv.candles import Integers


class Sums(NamedTuple):
    """Running sums outwards from every anchor, as rows by anchors by distance."""

    ahead: Tensor
    behind: Tensor


class Moments(NamedTuple):
    """Sums of the deviations from an anchor, which is every bar that the span divides.

    Each window holds its anchor, so the sums cancel little, are exactly zero where the window is
    constant, and see nothing outside it.
    """

    anchors: Tensor
    deviations: Sums
    squares: Sums | None


def _spans_of(lengths: Integers) -> Integers:
    return np.array([1 << (length.bit_length() - 1) for length in lengths.tolist()])


def shifted(source: Tensor, shifts: Integers) -> Tensor:
    """Each row as it stood some bars earlier. If the shifts are equal, one row may serve all."""
    rows, bars = source.shape
    shifts = np.minimum(shifts, bars)
    most = int(shifts.max())
    if most == shifts.min():
        return pad(source[:, : bars - most], most, 0)
    index = Backend.of(source).put(np.stack([np.arange(len(shifts)) % rows, most - shifts]))
    return pad(source, most, 0).unfold(1, bars, 1)[index[0], index[1]]


def peak_table(source: Tensor, span: int) -> Tensor:
    """The highest of the last `span` values."""
    for level in range(span.bit_length() - 1):
        source = torch.maximum(source, shifted(source, np.array([1 << level])))
    return source


def moment_table(source: Tensor, span: int, longest: int, *, squares: bool) -> Moments:
    """The sums for windows from `span` to `longest` bars."""
    rows, bars = source.shape
    ahead = pad(source, 0, -bars % span).view(rows, -1, span)
    behind = pad(source, longest - 1, 0).unfold(1, longest, span).flip(2)
    anchors = ahead[:, :, :1].clone()
    ahead -= anchors
    behind -= anchors
    second = Sums(running_sum(ahead * ahead), running_sum(behind * behind)) if squares else None
    return Moments(anchors, Sums(running_sum(ahead), running_sum(behind)), second)


def highest(source: Tensor, lengths: Integers, ready: Mapping[int, Tensor]) -> Tensor:
    """The highest of each window. `ready` has the peak tables of a shared source, by span."""

    def read(source: Tensor, lengths: Integers, span: int) -> list[Tensor]:
        peaks = ready[span][:, : source.shape[1]] if span in ready else peak_table(source, span)
        return [torch.maximum(peaks, shifted(peaks, lengths - span))]

    return _by_span(source, lengths, read)[0]


def moments(
    ops: Sequence[Op], source: Tensor, lengths: Integers, ready: Mapping[int, Moments]
) -> list[Tensor]:
    """MEAN, STD or both, in the order asked for. They have most of their work in common."""
    backend, bars = Backend.of(source), source.shape[1]

    def read(source: Tensor, lengths: Integers, span: int) -> list[Tensor]:
        table = ready.get(span) or moment_table(
            source, span, int(lengths.max()), squares=Op.STD in ops
        )
        rows, blocks = len(lengths), math.ceil(bars / span)
        count = backend.put(lengths)[:, None, None]
        distance = (count - 1 - torch.arange(span, device=backend.device)).expand(-1, blocks, -1)
        count = count.to(backend.dtype)

        def window_sum(sums: Sums) -> Tensor:
            behind = sums.behind[:, :blocks].expand(rows, -1, -1).gather(2, distance)
            return behind.add_(sums.ahead[:, :blocks])

        parts = _finish(ops, table, window_sum, table.anchors[:, :blocks], count)
        return [part.view(rows, -1)[:, :bars] for part in parts]

    return _by_span(source, lengths, read)


def moments_at(
    ops: Sequence[Op],
    source: Tensor,
    rows: Integers,
    lengths: Integers,
    ready: Mapping[int, Moments],
    who: Tensor,
    bars: Tensor,
) -> list[Tensor]:
    """As `moments`, at single bars. Each individual has a row of the source, and a length."""
    backend = Backend.of(source)
    spans = _spans_of(lengths)

    def read(span: int, who: Tensor, bars: Tensor) -> list[Tensor]:
        members = spans == span
        used = np.unique(rows[members])
        table = ready.get(span) or moment_table(
            source if len(used) == len(source) else source.index_select(0, backend.put(used)),
            span,
            int(lengths[members].max()),
            squares=Op.STD in ops,
        )
        _, blocks, longest = table.deviations.behind.shape
        count = pick(backend.put(lengths), who)
        if len(used) > 1:
            bars = bars + pick(backend.put(np.searchsorted(used, rows) * blocks * span), who)
        block = bars >> (span.bit_length() - 1)
        behind = (block * (longest + span)).sub_(bars).add_(count).sub_(1)

        def window_sum(sums: Sums) -> Tensor:
            return pick(sums.behind.reshape(-1), behind).add_(pick(sums.ahead.reshape(-1), bars))

        anchors = pick(table.anchors.reshape(-1), block)
        return _finish(ops, table, window_sum, anchors, count.to(backend.dtype))

    if spans.min() == spans.max():
        return read(int(spans[0]), who, bars)
    results = [source.new_empty(who.shape) for _ in ops]
    for span in np.unique(spans).tolist():
        chosen = positions(pick(backend.put(spans == span), who))
        if len(chosen):
            parts = read(span, pick(who, chosen), pick(bars, chosen))
            for result, part in zip(results, parts, strict=True):
                result.scatter_(0, chosen, part)
    return results


def _finish(
    ops: Sequence[Op],
    table: Moments,
    window_sum: Callable[[Sums], Tensor],
    anchors: Tensor,
    count: Tensor,
) -> list[Tensor]:
    first = window_sum(table.deviations)
    mean = first / count
    results = {}
    if table.squares and Op.STD in ops:
        spread = window_sum(table.squares).sub_(first.mul_(mean))
        results[Op.STD] = spread.clamp_(min=0).div_(count).sqrt_()
    if Op.MEAN in ops:
        results[Op.MEAN] = mean.add_(anchors)
    return [results[op] for op in ops]


def _by_span(
    source: Tensor, lengths: Integers, read: Callable[[Tensor, Integers, int], list[Tensor]]
) -> list[Tensor]:
    """Read the rows of each span together."""
    spans = _spans_of(lengths)
    shape = len(lengths), source.shape[1]
    if spans.min() == spans.max():
        return [part.expand(shape) for part in read(source, lengths, int(spans[0]))]
    results: list[Tensor] = []
    for span in np.unique(spans).tolist():
        members = np.flatnonzero(spans == span)
        rows = Backend.of(source).put(members)
        own = source if len(source) == 1 else source.index_select(0, rows)
        parts = read(own, lengths[members], span)
        results = results or [source.new_empty(shape) for _ in parts]
        for result, part in zip(results, parts, strict=True):
            result[rows] = part
    return results
