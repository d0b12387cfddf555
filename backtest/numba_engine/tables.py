"""Whole series for nodes of the graph, computed on demand and kept within a memory budget."""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from backtest.numba_engine import probes, windows
from backtest.numba_engine.arena import Arena, Table
from backtest.numba_engine.plan import scalars_under
from features.arithmetic import OPERATIONS
from features.domain import Domain
from features.graph import Node, Op, apply, walk
from ohlcv.candles import Candles, Floats

# A series with more variants is seldom asked for twice, and would push out those that are.
MOST_VARIANTS = 20_000

_NO_ARRAY = np.empty(0)


class Step(NamedTuple):
    node: Node
    twin: Node | None  # a window's mean and deviation are computed together
    spent: tuple[Node, ...]  # what no later step reads


@dataclass(frozen=True, eq=False)
class Recipe:
    """How one node's series is computed. With no steps, it gives its one source's summary."""

    node: Node
    key: tuple[int, ...]  # the scalars that tell its variants apart
    scalars: tuple[tuple[Node, int], ...]
    sources: tuple[Recipe, ...]  # series with fewer genes, which more individuals share
    steps: tuple[Step, ...]
    variants: float


class Tables:
    """The series of one graph on one set of candles. Threads may share it.

    `scalars` lists every scalar of the graph, in the order in which an individual's values come.
    """

    def __init__(
        self, candles: Candles, scalars: Sequence[Node], domains: Mapping[str, Domain], memory: int
    ) -> None:
        self._candles = candles
        self._positions = {node: position for position, node in enumerate(scalars)}
        self._domains = domains
        self._capacity = memory // (8 * len(candles))
        self._arena = Arena(len(candles))
        self._recipes: dict[Node, Recipe] = {}
        self._summaries: dict[Node, Recipe] = {}
        self._kept: OrderedDict[tuple[object, ...], Table] = OrderedDict()
        self._lock = threading.Lock()

    def recipe(self, node: Node) -> Recipe:
        if node not in self._recipes:
            parts = walk([node], descend=lambda part: part.varies and part.genes == node.genes)
            series = [part for part in parts if part.varies]
            variable = [scalar for scalar in scalars_under([node]) if scalar.genes]
            self._recipes[node] = Recipe(
                node,
                key=tuple(self._positions[scalar] for scalar in variable),
                scalars=tuple((part, self._positions[part]) for part in parts if not part.varies),
                sources=tuple(self.recipe(part) for part in series if part.genes != node.genes),
                steps=_steps([part for part in series if part.genes == node.genes]),
                variants=math.prod(self._domains[name].size for name in node.genes),
            )
        return self._recipes[node]

    def summary(self, node: Node) -> Recipe:
        """The recipe for what probes need to know of a node's series."""
        source = self.recipe(node)
        summary = replace(source, scalars=(), sources=(source,), steps=())
        return self._summaries.setdefault(node, summary)

    def get(self, recipe: Recipe, scalars: Sequence[float]) -> Table:
        """The series for one individual. Its memory lives for as long as the table is held."""
        key = (recipe, *[scalars[position] for position in recipe.key])
        with self._lock:
            if table := self._kept.get(key):
                self._kept.move_to_end(key)
                return table
        table = self._compute(recipe, scalars)
        if recipe.variants <= MOST_VARIANTS:
            with self._lock:
                self._kept[key] = table
                if len(self._kept) > self._capacity:
                    self._kept.popitem(last=False)
        return table

    def _compute(self, recipe: Recipe, scalars: Sequence[float]) -> Table:
        known: dict[Node, Any] = {node: scalars[position] for node, position in recipe.scalars}
        for source in recipe.sources:
            known[source.node] = self.get(source, scalars)
        if not recipe.steps:
            return Table(probes.summarise(known[recipe.node].values))
        with np.errstate(all="ignore"):
            for node, twin, spent in recipe.steps:
                args = [getattr(known[arg], "values", known[arg]) for arg in node.args]
                if twin:
                    known[node], known[twin] = self._arena.take(), self._arena.take()
                    mean, deviation = (node, twin) if node.op is Op.MEAN else (twin, node)
                    windows.moments(*_window(args), known[mean].values, known[deviation].values)
                else:
                    known[node] = self._step(node, args)
                for arg in spent:
                    del known[arg]
        result: Table = known[recipe.node]
        return result

    def _step(self, node: Node, args: list[Any]) -> Table:
        if node.op is Op.COLUMN:
            return Table(np.ascontiguousarray(self._candles.columns[node.name]))
        if node.is_condition:
            return Table(OPERATIONS[node.op](*args))
        table = self._arena.take()
        result = table.values
        if node.op is Op.DIV:
            np.divide(args[0], args[1], out=result)
            np.copyto(result, np.nan, where=args[1] == 0)
        elif isinstance(operation := OPERATIONS.get(node.op), np.ufunc):
            operation(*args, out=result)
        elif operation:
            result[:] = operation(*args)
        elif node.op is Op.AGO:
            source, n = _window(args)
            result[:n] = np.nan
            result[n:] = source[: max(0, len(source) - n)]
        elif node.op is Op.HIGHEST:
            windows.highest(*_window(args), result)
        elif node.op is Op.MEAN:
            windows.moments(*_window(args), result, _NO_ARRAY)
        else:
            windows.smooth(*_window(args), node.op is Op.WILDER, result)
        return table


class _Latest:
    """The tables that were opened last. They outlive their engine, so that a caller who scores
    one small population after another pays for each table once."""

    lock = threading.Lock()
    key: object = None
    tables: Tables | None = None


def open_tables(
    candles: Candles, scalars: Sequence[Node], domains: Mapping[str, Domain], memory: int
) -> Tables:
    key = candles.fingerprint, tuple(scalars), tuple(domains.values()), memory
    with _Latest.lock:
        if _Latest.tables is None or _Latest.key != key:
            _Latest.key, _Latest.tables = key, Tables(candles, scalars, domains, memory)
        return _Latest.tables


def forget_tables() -> None:
    """Give back the memory of the tables that no engine holds."""
    with _Latest.lock:
        _Latest.key = _Latest.tables = None


def _window(args: list[Any]) -> tuple[Floats, int]:
    """A window's source and length. All lengths beyond the source's act alike."""
    return args[0], int(min(args[1], len(args[0]) + 1))


def _steps(nodes: list[Node]) -> tuple[Step, ...]:
    twins: dict[Node, Node | None] = {}
    for node in nodes:
        if node.op is Op.STD or (node.op is Op.MEAN and apply(Op.STD, *node.args) in nodes):
            twin = apply(Op.MEAN if node.op is Op.STD else Op.STD, *node.args)
            if twin not in twins:
                twins[node] = twin
        else:
            twins[node] = None
    last_use = {arg: node for node in twins for arg in node.args}
    return tuple(
        Step(node, twin, tuple(arg for arg in set(node.args) if last_use[arg] is node))
        for node, twin in twins.items()
    )
