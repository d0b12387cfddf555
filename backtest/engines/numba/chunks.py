"""A long series in overlapping chunks, so that its tables fit the cache and a bounded memory.

Chunk k starts at bar `k * stride`. Its first `halo` bars only feed the windows of those after them.
Smoothers and open trades are carried from one chunk to the next, and no result depends on the cuts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backtest.engines.compiler.plan import SMOOTHERS, ExecutionPlan
from backtest.engines.numba.simd import WIDTH
from features.graph.node import Node, Op, walk
from ohlcv.candles import Floats, Integers

WHOLE = 1 << 17  # a series of up to so many bars is one chunk, and its tables outlive the call
STRIDE = 1 << 14
LEAST_HALO = 1 << 7  # a group of a probe's blocks


class Chunk(NamedTuple):
    origin: int
    size: int
    stride: int


class Cuts(NamedTuple):
    stride: int
    span: int  # the bars of a chunk
    leads: Integers  # for each smoother, the first bar of a chunk at which its source is sound

    def chunks(self, size: int, last: int) -> list[Chunk]:
        """Enough of them to read every close up to `last`."""
        if self.span >= size:
            return [Chunk(0, size, size)]
        origins = range(0, max(1, last + 1 - self.span + self.stride), self.stride)
        return [Chunk(at, min(self.span, last + 1 - at), self.stride) for at in origins]


def cut(plan: ExecutionPlan, smoothed: Sequence[Node], scalars: Floats, size: int) -> Cuts:
    whole = Cuts(size, size, np.zeros(len(smoothed), dtype=np.int64))
    if size <= WHOLE:
        return whole
    longest = dict(zip(plan.scalars, scalars.max(axis=0).tolist(), strict=True))
    back: dict[Node, int] = {}
    for node in walk(plan.roots):
        back[node] = max((back[arg] for arg in node.args), default=0)
        if node.op in SMOOTHERS:
            back[node] += -back[node] % WIDTH
        elif node.op in (Op.AGO, Op.MEAN, Op.STD, Op.HIGHEST):
            back[node] += int(longest[node.args[1]])
    # Powers of two keep every anchor and block where it is in the whole series.
    halo = max(LEAST_HALO, 1 << max(back.values()).bit_length())
    stride = max(STRIDE, 4 * halo)
    leads = np.array([back[node] + -back[node] % WIDTH for node in smoothed], dtype=np.int64)
    return Cuts(stride, stride + halo, leads) if stride + halo < size else whole
