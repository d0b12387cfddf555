"""The series that a lane reads rather than computes. torch makes them, and they stay on the card.

All lie in one matrix, with a row for each bar and a column for each variant. The lanes go through
the bars together, so the row that they want is in the GPU's cache.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from backtest.engines.compiler.plan import ExecutionPlan
from backtest.engines.numpy_series import Host
from backtest.engines.torch import series
from backtest.engines.torch.series import Variants
from backtest.engines.torch.tensors import Backend, total
from backtest.engines.triton.series import BLOCK
from features import warmup
from features.graph.node import Node, Op, walk
from ohlcv.candles import Candles, Floats, Integers
from strategy.rules import Rules

Variant: TypeAlias = tuple[float, ...]  # the values of a table's genes

_WORKSPACE = 16  # series that a window's own work may take, beside those of the graph
_KEPT = 4  # the matrix is made so many times as wide as one batch needs
# A table costs about as many operations for one variant as for all. So all are made at once, if
# there are at most so many for each individual of a batch.
_ALL_AT_ONCE = 16


class Wanted(NamedTuple):
    """What a batch reads of one table."""

    variants: list[Variant]
    rows: Integers  # each individual's, as a position among them


class TableStore:
    def __init__(
        self, rules: Rules, plan: ExecutionPlan, candles: Candles, backend: Backend, memory: int
    ) -> None:
        """A quarter of `memory` is for the work on a table, and the rest for the tables."""
        self._rules, self._plan, self._backend, self._bars = rules, plan, backend, len(candles)
        self._host, self._workspace = Host(candles), memory // 4
        self._features = series.Features.of_columns(plan.tables, candles, backend)
        self._widths = {node: 1 + (node in plan.summaries) for node in plan.tables}
        # The host works a table out one variant at a time, and a constraint may rule some out.
        self._possible = {
            node: math.prod(rules.domains[name].size for name in node.genes)
            for node in plan.tables
            if not any(each.op is Op.TABLE and each.genes for each in walk([node]))
            and _has_valid_windows(rules, node)
        }
        self.limit = (memory - self._workspace) // (8 * self._bars)  # in columns
        self.release()

    @property
    def holds_any(self) -> bool:
        return self._used > 0

    def release(self) -> None:
        self._columns: dict[Node, dict[Variant, int]] = {node: {} for node in self._plan.tables}
        self._used = 0
        self.matrix = self._empty(0)

    def wanted(self, population: Floats) -> dict[Node, Wanted]:
        genes, found = self._rules.by_gene(population), {}
        for names in {node.genes for node in self._plan.tables}:
            representatives, rows = Variants.of(names, genes, len(population))
            values = zip(*(genes[name][representatives].tolist() for name in names), strict=True)
            found[names] = Wanted(list(values) or [()], rows)
        return {node: found[node.genes] for node in self._plan.tables}

    def width(self, wanted: Mapping[Node, Wanted]) -> int:
        return self._width({node: each.variants for node, each in wanted.items()})

    def columns(self, wanted: Mapping[Node, Wanted], count: int) -> Tensor:
        """For each table, each individual's column of `matrix`. What is missing is made."""
        kept = self._kept(wanted, count)
        missing = {n: [v for v in each if v not in self._columns[n]] for n, each in kept.items()}
        if self._used + self._width(missing) > self.matrix.shape[1]:
            self.release()
            most = sum(self._possible.get(n, math.inf) * each for n, each in self._widths.items())
            width = self._width(missing := kept)
            self.matrix = self._empty(max(width, int(min(_KEPT * width, most, self.limit))))
        for node, variants in missing.items():
            self._make(node, sorted(variants))  # so that alike individuals read neighbours
        columns = np.zeros((max(len(wanted), 1), count), np.int32)
        for row, (node, (variants, rows)) in zip(columns, wanted.items(), strict=False):
            row[:] = np.array([self._columns[node][each] for each in variants])[rows]
        return self._backend.put(columns)

    def _kept(self, wanted: Mapping[Node, Wanted], count: int) -> dict[Node, list[Variant]]:
        """The variants that this batch leaves in the matrix."""
        kept, room = {}, self.limit // 2 - self.width(wanted)
        for node, (variants, _) in wanted.items():
            kept[node], possible = variants, self._possible.get(node, math.inf)
            if possible <= min(_ALL_AT_ONCE * count, room // self._widths[node]):
                room -= int(possible) * self._widths[node]
                values = (self._rules.domains[name].spread(int(possible)) for name in node.genes)
                every = itertools.product(*(each.tolist() for each in values))
                kept[node] = list({*every, *variants})  # a parameter may lie outside its range
        return kept

    def _make(self, node: Node, variants: list[Variant]) -> None:
        steps, stride = series.Schedule.of([node], self._features.series), self._widths[node]
        at_once = max(1, self._workspace // (8 * self._bars * (steps.peak + _WORKSPACE)))
        for done in range(0, len(variants), at_once):
            part = variants[done : done + at_once]
            genes = dict(zip(node.genes, np.array(part).T, strict=True))
            batch = series.Batch(self._features, [node], genes, len(part), self._bars, self._host)
            batch.compute(steps)
            values, start, end = batch.each(node), self._used, self._used + stride * len(part)
            self.matrix[:, start:end:stride].copy_(values.T)
            if node in self._plan.summaries and self._bars >= BLOCK.value:
                summary = _summary(values)
                self.matrix[: len(summary), start + 1 : end : stride].copy_(summary)
            self._columns[node].update(zip(part, range(start, end, stride), strict=True))
            self._used = end

    def _width(self, variants: Mapping[Node, list[Variant]]) -> int:
        return sum(len(each) * self._widths[node] for node, each in variants.items())

    def _empty(self, width: int) -> Tensor:
        """Never of no size, which has no address."""
        shape = self._bars, max(width, 1)
        return torch.empty(shape, dtype=self._backend.dtype, device=self._backend.device)


def _has_valid_windows(rules: Rules, table: Node) -> bool:
    """Whether it can be made for any values in its genes' ranges, whatever the constraints."""
    inside = set(walk([table]))
    uses = (use for use in rules.windows if use.length in inside)
    return all(warmup.extent(use.length, rules.domains)[0] >= use.least for use in uses)


def _summary(values: Tensor) -> Tensor:
    """Three rows for each block: its first value, and the sums of distances and their squares."""
    blocks = values.unfold(1, BLOCK.value, BLOCK.value)
    distances = blocks - blocks[..., :1]
    squares = total(distances * distances)
    return torch.stack([blocks[..., 0], total(distances), squares], dim=-1).flatten(1).T
