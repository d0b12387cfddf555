"""The graph's values for a batch. A node has a row for each distinct value of its genes."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from cachetools import LRUCache
from torch import Tensor

from backtest.engines.numpy_series import Host
from backtest.engines.torch import rolling
from backtest.engines.torch.ewm import average
from backtest.engines.torch.tensors import Backend, pick
from features.graph.node import Node, Op, walk
from features.graph.numpy_ops import scalar_values
from ohlcv.candles import Candles, Floats, Integers

POINTWISE: Mapping[Op, Callable[..., Tensor]] = {
    Op.ADD: torch.add,
    Op.SUB: torch.sub,
    Op.MUL: torch.mul,
    Op.DIV: lambda top, bottom: (top / bottom).masked_fill_(bottom == 0, math.nan),
    Op.MIN: torch.minimum,
    Op.MAX: torch.maximum,
    Op.ABS: torch.abs,
    Op.SQRT: torch.sqrt,
    Op.LOG: lambda x: x.log().masked_fill_(x == 0, math.nan),
    Op.EXP: lambda x: x.exp().masked_fill_(x >= 709, math.nan),
    Op.FLOOR: torch.floor,
    Op.SELECT: torch.where,
    Op.FILL: lambda a, b: torch.where(a.isnan(), b, a),
    Op.LT: torch.lt,
    Op.LE: torch.le,
    Op.AND: torch.bitwise_and,
    Op.OR: torch.bitwise_or,
}
MOMENTS = (Op.MEAN, Op.STD)
_KEPT_SPREADS = 4


@dataclass(frozen=True)
class Features:
    """Series that no gene affects, one row each, and window tables over them by span."""

    backend: Backend
    series: Mapping[Node, Tensor]
    peaks: Mapping[Node, Mapping[int, Tensor]] = field(default_factory=dict)
    moments: Mapping[Node, Mapping[int, rolling.Moments]] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, roots: Iterable[Node], candles: Candles, backend: Backend) -> "Features":
        """Only the columns that the roots read."""
        read = (node for node in walk(roots) if node.op is Op.COLUMN)
        return cls(backend, {node: backend.put(candles.columns[node.name])[None] for node in read})


class Step(NamedTuple):
    nodes: tuple[Node, ...]  # one, or the MEAN and STD of one window
    spent: tuple[Node, ...]  # what no later step reads


@dataclass(frozen=True)
class Schedule:
    """The order in which to compute some roots, and to let go of what led to them."""

    steps: tuple[Step, ...]
    peak: int  # the most series that are held at once

    @classmethod
    def of(cls, roots: Collection[Node], known: Collection[Node]) -> "Schedule":
        def wanted(node: Node) -> bool:
            return node.varies and node not in known

        together: dict[object, list[Node]] = {}
        for node in filter(wanted, walk(roots, descend=wanted)):
            key = node.args if node.op in MOMENTS else node
            together.setdefault(key, []).append(node)
        groups = list(together.values())
        last_read = {arg: at for at, nodes in enumerate(groups) for arg in nodes[0].args}
        steps, held, peak = [], 0, 0
        for at, nodes in enumerate(groups):
            read = dict.fromkeys(filter(wanted, nodes[0].args))
            spent = tuple(arg for arg in read if last_read[arg] == at and arg not in roots)
            steps.append(Step(tuple(nodes), spent))
            peak = max(peak, held + len(nodes))
            held += len(nodes) - len(spent)
        return cls(tuple(steps), peak)


class Variants(NamedTuple):
    """Individuals that agree in some genes share a row. Rows are in order of first appearance."""

    representatives: Integers  # an individual for each row
    rows: Integers  # a row for each individual

    @classmethod
    def of(cls, names: Iterable[str], genes: Mapping[str, Floats], count: int) -> "Variants":
        rows = np.zeros(count, np.int64)
        for place, name in enumerate(names):
            values = pd.factorize(genes[name])[0]
            rows = pd.factorize(rows * count + values)[0] if place else values
        return cls(np.flatnonzero(np.diff(np.maximum.accumulate(rows), prepend=-1)), rows)


class Batch:
    """Some individuals' series over the first `bars` bars."""

    def __init__(
        self,
        features: Features,
        roots: Iterable[Node],
        genes: Mapping[str, Floats],
        size: int,
        bars: int,
        host: Host,
    ) -> None:
        self._host = host
        self.backend, self.size, self.bars = features.backend, size, bars
        self._features, self._genes = features, genes
        self._scalars = scalar_values(roots, genes)
        self._series = {node: values[:, :bars] for node, values in features.series.items()}
        self._spreads: LRUCache[tuple[Node, bytes], Tensor] = LRUCache(_KEPT_SPREADS)
        self._by_genes: dict[tuple[str, ...], Variants] = {}

    def compute(self, schedule: Schedule) -> None:
        for nodes, spent in schedule.steps:
            self._series.update(zip(nodes, self._step(nodes), strict=True))
            for node in spent:
                del self._series[node]
        self._spreads.clear()

    def table(self, node: Node) -> Tensor:
        """A node's distinct rows. They have one column if it is the same at every bar."""
        if node.varies:
            return self._series[node]
        return self.backend.put(self._scalar(node)[self._variants(node).representatives, None])

    def rows(self, node: Node) -> Integers:
        """Each individual's row of the node's table."""
        return self._variants(node).rows % len(self._series.get(node, range(self.size)))

    def each(self, node: Node) -> Tensor:
        """A node with a row for each individual and a column for each bar."""
        spread = self._spread(node, np.arange(self.size))
        self._spreads.clear()
        return spread.expand(self.size, self.bars)

    def counts(self, node: Node) -> Integers:
        """Each individual's number of bars. All that exceed the data act alike, so are cut."""
        return np.minimum(self._scalar(node), self.bars + 1).astype(np.int64)

    def sample(
        self,
        roots: Collection[Node],
        who: Tensor,
        bars: Tensor,
        trade: Mapping[Node, Tensor] | None = None,
    ) -> dict[Node, Tensor]:
        """The roots for given individuals at given bars. Their `sources` must be computed.

        `trade` has what they read of the open trade. All of the shapes need only broadcast.
        """
        values = dict(trade or {})
        schedule = Schedule.of(roots, self._series.keys() | values.keys())

        def read(node: Node) -> Tensor:
            if node in values:
                return values[node]
            if not node.varies:
                return pick(self.backend.put(self._scalar(node)), who)
            table = self._series[node]
            if len(table) == 1:
                return pick(table[0], bars)
            return table[pick(self.backend.put(self._variants(node).rows), who), bars]

        for nodes, spent in schedule.steps:
            if (node := nodes[0]).op in MOMENTS:
                values.update(zip(nodes, self._moments_at(nodes, who, bars), strict=True))
            else:
                values[node] = POINTWISE[node.op](*map(read, node.args))
            for arg in spent:
                del values[arg]
        return {root: read(root) for root in roots}

    def _moments_at(self, nodes: tuple[Node, ...], who: Tensor, bars: Tensor) -> list[Tensor]:
        of, length = nodes[0].args
        ops, ready = [node.op for node in nodes], self._features.moments.get(of, {})
        source = self.table(of).expand(-1, self.bars)
        return rolling.moments_at(ops, source, self.rows(of), self.counts(length), ready, who, bars)

    def _step(self, nodes: tuple[Node, ...]) -> list[Tensor]:
        node = nodes[0]
        representatives = self._variants(node).representatives
        if node.op in POINTWISE:
            return [POINTWISE[node.op](*(self._spread(arg, representatives) for arg in node.args))]
        if node.op is Op.TABLE:
            each = [
                {name: self._genes[name][row] for name in node.genes} for row in representatives
            ]
            return [self.backend.put([self._host.series(node, g)[: self.bars] for g in each])]
        of, length = node.args
        source, lengths = self._spread(of, representatives), self.counts(length)[representatives]
        source = source.expand(-1, self.bars)
        match node.op:
            case Op.AGO:
                return [rolling.shifted(source, lengths).expand(len(representatives), -1)]
            case Op.HIGHEST:
                return [rolling.highest(source, lengths, self._features.peaks.get(of, {}))]
            case Op.MEAN | Op.STD:
                ready = self._features.moments.get(of, {})
                return rolling.moments([each.op for each in nodes], source, lengths, ready)
            case Op.EMA | Op.WILDER:
                return [average(node.op, source, lengths)]
        raise NotImplementedError(f"The torch engine has no operation {node.op}.")

    def _spread(self, node: Node, individuals: Integers) -> Tensor:
        """A node's rows for individuals who between them have every one, or else its only row."""
        table = self.table(node)
        if len(table) in (1, len(individuals)):
            return table
        rows = self._variants(node).rows[individuals]
        if not node.varies:
            return table.index_select(0, self.backend.put(rows))
        # A series is often compared more than once, as in a crossing, so the latest are kept.
        if (key := (node, rows.tobytes())) not in self._spreads:
            self._spreads[key] = table.index_select(0, self.backend.put(rows))
        return self._spreads[key]

    def _scalar(self, node: Node) -> Floats:
        return np.broadcast_to(self._scalars[node], self.size)

    def _variants(self, node: Node) -> Variants:
        if node.genes not in self._by_genes:
            self._by_genes[node.genes] = Variants.of(node.genes, self._genes, self.size)
        return self._by_genes[node.genes]


def remembered(roots: Iterable[Node]) -> list[Node]:
    """Where the roots read a series as it stood at the signal."""
    return [node for node in walk(roots, lambda node: node.reads_trade) if node.op is Op.AT_SIGNAL]


def read_in_trade(roots: Collection[Node]) -> list[Node]:
    """The series that must be whole before the roots can be sampled along an open trade."""
    joined = walk(roots, lambda node: node.reads_trade and node.op is not Op.AT_SIGNAL)
    whole = [node for node in joined if node.varies and not node.reads_trade]
    return whole + sources(node.args[0] for node in remembered(roots))


def sources(roots: Iterable[Node]) -> list[Node]:
    """The series that must be whole for the roots to be worked out pointwise."""

    def pointwise(node: Node) -> bool:
        return node.op in POINTWISE and bool(node.genes)

    return [node for node in walk(roots, pointwise) if node.varies and not pointwise(node)]


def sampled_moments(roots: Iterable[Node]) -> list[Node]:
    """Those of the roots' `sources` that can be read at single bars, given their own source."""
    return [node for node in sources(roots) if node.op in MOMENTS and node.genes]
