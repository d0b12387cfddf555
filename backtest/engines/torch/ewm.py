"""Exponential averages, as a blocked scan.

What is scanned is the average's deviation from its source, d = k * (d + the source's fall), which
is exactly zero on a constant series, and keeps its digits in float32.
"""

import math

import numpy as np
import torch
from torch import Tensor

from backtest.engines.torch.tensors import Backend, pad, running_sum
from features.graph.node import Op
from ohlcv.candles import Floats, Integers

# Within a block, terms are scaled by up to 3 ** BLOCK, which float32 must hold.
BLOCK = 32


def average(op: Op, source: Tensor, lengths: Integers) -> Tensor:
    """EMA or WILDER, for a source with a row for each length or one for all."""
    backend, rows = Backend.of(source), len(lengths)
    values, rank = _pack(source)
    falls = torch.zeros_like(values)
    torch.sub(values[:, :-1], values[:, 1:], out=falls[:, 1:])

    count = lengths.astype(np.float64)
    keep: Floats = 1 - (2 / (count + 1) if op is Op.EMA else 1 / count)
    decay = np.repeat(keep[:, None], BLOCK, axis=1).cumprod(axis=1, dtype=np.float64)
    decay_or_one = np.where(decay > 0, decay, 1.0)
    # Scaled thus, a plain running sum weighs each fall by its age. A window of 1 keeps nothing.
    scale = backend.put(keep[:, None] / decay_or_one)
    terms = (falls.view(len(falls), -1, BLOCK) * scale[:, None]).view(rows, -1)

    head = min(int(lengths.max()), values.shape[1])
    first = backend.put(np.minimum(lengths, head) - 1)[:, None]
    columns = torch.arange(head, device=backend.device)
    early = columns < first
    if op is Op.WILDER:
        start = _start(values[:, :head].expand(rows, -1), first)
        start /= backend.put(decay_or_one).gather(1, first % BLOCK)
        # Not `scatter_`, which MPS can lose on a slice.
        terms[:, :head] = torch.where(
            columns == first, start, terms[:, :head].masked_fill(early, 0)
        )

    deviations = _scan(terms.view(rows, -1, BLOCK), decay).view(rows, -1)
    deviations[:, :head].masked_fill_(early, math.nan)
    if rank is None:
        return deviations[:, : source.shape[1]].add_(source)
    return deviations.gather(1, rank.expand(rows, -1)).add_(source)


def _pack(source: Tensor) -> tuple[Tensor, Tensor | None]:
    """The present values moved to the left of whole blocks, and where each bar's value went.

    There is always a spare last column, which takes the missing ones. With none, nothing moves.
    """
    rows, bars = source.shape
    width = (bars // BLOCK + 1) * BLOCK
    missing = source.isnan()
    if not missing.any():
        return pad(source, 0, width - bars, 0), None
    rank = (~missing).cumsum(1).sub_(1).masked_fill_(missing, width - 1)
    return source.new_zeros((rows, width)).scatter_(1, rank, source), rank


def _start(values: Tensor, first: Tensor) -> Tensor:
    """The mean of the values up to column `first`, less the value there."""
    origin = values[:, :1]
    mean = origin + running_sum(values - origin).gather(1, first) / (first + 1).to(values.dtype)
    return mean - values.gather(1, first)


def _scan(terms: Tensor, decay: Floats) -> Tensor:
    """Sum within blocks, then carry from block to block by doubling. Works in place."""
    backend, blocks = Backend.of(terms), terms.shape[1]
    weights = backend.put(decay)[:, None]
    ends = running_sum(terms)[:, :, -1] * weights[:, :, -1]
    fading = [decay[:, -1:]]
    while 1 << len(fading) < blocks:
        fading.append(fading[-1] * fading[-1])
    for level, factor in enumerate(backend.put(fading)):
        ends[:, 1 << level :].add_(ends[:, : -(1 << level)] * factor)
    return terms.add_(pad(ends[:, :-1], 1, 0, 0)[:, :, None]).mul_(weights)
