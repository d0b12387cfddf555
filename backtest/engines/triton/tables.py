"""The series that a lane reads rather than computes, made by the torch engine's code.

All tables lie in one matrix, with a row for each bar and a column for each variant. The lanes go
through the bars together, so the row that they want is in the GPU's cache.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backtest.engines.compiler.plan import ExecutionPlan
from backtest.engines.numpy_series import Host
from backtest.engines.torch import series
from backtest.engines.torch.series import Variants
from backtest.engines.torch.tensors import Backend, total
from backtest.engines.triton.series import BLOCK
from features.graph.node import Node
from ohlcv.candles import Candles, Floats

_WORKSPACE = 16  # series that a window's own work may take, beside those of the graph


class Tables(NamedTuple):
    columns: Tensor  # for each table and then each summary, each individual's
    tables: Tensor
    summaries: Tensor


def find_variants(
    plan: ExecutionPlan, genes: Mapping[str, Floats], count: int
) -> dict[Node, Variants]:
    gene_sets = {node.genes for node in plan.tables}
    by_genes = {names: Variants.of(names, genes, count) for names in gene_sets}
    return {node: by_genes[node.genes] for node in plan.tables}


def table_bytes(plan: ExecutionPlan, variants: Mapping[Node, Variants], bars: int) -> int:
    columns = sum(len(each.representatives) for each in variants.values())
    summarised = sum(len(variants[node].representatives) for node in plan.summaries)
    return 8 * (columns * bars + 3 * summarised * (bars // int(BLOCK.value)))


class TableMaker:
    def __init__(
        self, plan: ExecutionPlan, candles: Candles, backend: Backend, memory: int
    ) -> None:
        """`memory` is for the work on a table, beside the tables themselves."""
        self._plan, self._memory, self._host = plan, memory, Host(candles)
        self._features = series.Features.of_columns(plan.tables, candles, backend)

    def make(
        self, genes: Mapping[str, Floats], variants: Mapping[Node, Variants], bars: int, count: int
    ) -> Tables:
        plan, backend = self._plan, self._features.backend
        widths = [len(variants[node].representatives) for node in plan.tables]
        triples = [3 * len(variants[node].representatives) for node in plan.summaries]
        starts = dict(zip(plan.tables, np.cumsum([0, *widths]).tolist(), strict=False))
        firsts = dict(zip(plan.summaries, np.cumsum([0, *triples]).tolist(), strict=False))

        def empty(rows: int, width: int) -> Tensor:  # never of no size, which has no address
            return torch.empty(
                (max(rows, 1), max(width, 1)), dtype=backend.dtype, device=backend.device
            )

        tables, summaries = empty(bars, sum(widths)), empty(bars // BLOCK.value, sum(triples))
        for node, (representatives, _) in variants.items():
            steps = series.Schedule.of([node], self._features.series)
            at_once = max(1, self._memory // (8 * bars * (steps.peak + _WORKSPACE)))
            for done in range(0, len(representatives), at_once):
                rows = representatives[done : done + at_once]
                own = {name: genes[name][rows] for name in node.genes}
                batch = series.Batch(self._features, [node], own, len(rows), bars, self._host)
                batch.compute(steps)
                values = batch.each(node)
                tables.narrow(1, starts[node] + done, len(rows)).copy_(values.T)
                if node in firsts and bars >= BLOCK.value:
                    summaries.narrow(1, firsts[node] + 3 * done, 3 * len(rows)).copy_(
                        _summary(values)
                    )
        columns = [starts[node] + variants[node].rows for node in plan.tables]
        columns += [firsts[node] + 3 * variants[node].rows for node in plan.summaries]
        return Tables(backend.put(np.array(columns or [[0] * count], np.int32)), tables, summaries)


def _summary(values: Tensor) -> Tensor:
    """For each block and row: its first value, and the sums of the distances and their squares."""
    blocks = values.unfold(1, BLOCK.value, BLOCK.value)
    distances = blocks - blocks[..., :1]
    squares = total(distances * distances)
    return (
        torch.stack([blocks[..., 0], total(distances), squares], dim=-1).transpose(0, 1).flatten(1)
    )
