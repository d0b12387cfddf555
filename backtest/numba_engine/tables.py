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
from backtest.numba_engine.plan import scalars_under
from features.arithmetic import OPERATIONS
from features.domain import Domain
from features.graph import Node, Op, apply, walk
from ohlcv.candles import Candles, Floats

# A series with more variants is seldom asked for twice, and would push out those that are.
MOST_VARIANTS = 20_000

_NO_ARRAY = np.empty(0)


class Table(NamedTuple):
    values: Floats
    address: int


@dataclass(frozen=True, eq=False)
class Recipe:
    """How one node's series is computed. The node is the last of the steps.

    With no steps, it gives the summary of its one source.
    """

    node: Node
    key: tuple[int, ...]  # the scalars that tell its variants apart
    scalars: tuple[tuple[Node, int], ...]
    sources: tuple[Recipe, ...]  # series with fewer genes, which more individuals share
    steps: tuple[Node, ...]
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
        self._recipes: dict[Node, Recipe] = {}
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
                steps=tuple(part for part in series if part.genes == node.genes),
                variants=math.prod(self._domains[name].size for name in node.genes),
            )
        return self._recipes[node]

    def summary(self, node: Node) -> Recipe:
        """The recipe for what probes need to know of a node's series."""
        return replace(self.recipe(node), scalars=(), sources=(self.recipe(node),), steps=())

    def get(self, recipe: Recipe, scalars: Sequence[float]) -> Table:
        """The series for one individual. Its memory lives for as long as the table is held."""
        key = (recipe, *[scalars[position] for position in recipe.key])
        with self._lock:
            if table := self._kept.get(key):
                self._kept.move_to_end(key)
                return table
        values = self._compute(recipe, scalars)
        table = Table(values, values.ctypes.data)
        if recipe.variants <= MOST_VARIANTS:
            with self._lock:
                self._kept[key] = table
                if len(self._kept) > self._capacity:
                    self._kept.popitem(last=False)
        return table

    def _compute(self, recipe: Recipe, scalars: Sequence[float]) -> Floats:
        known: dict[Node, Any] = {node: scalars[position] for node, position in recipe.scalars}
        for source in recipe.sources:
            known[source.node] = self.get(source, scalars).values
        if not recipe.steps:
            return probes.summarise(known[recipe.node])
        last_use = {arg: step for step in recipe.steps for arg in step.args}
        with np.errstate(all="ignore"):
            for step in recipe.steps:
                if step not in known:
                    known.update(self._step(step, [known[arg] for arg in step.args], recipe))
                for arg in step.args:
                    if last_use[arg] is step:
                        known.pop(arg, None)
        result: Floats = np.ascontiguousarray(known[recipe.node])
        return result

    def _step(self, node: Node, args: list[Any], recipe: Recipe) -> dict[Node, Any]:
        """The series of one node, and of any other that comes with it for free."""
        if node.op is Op.COLUMN:
            return {node: np.ascontiguousarray(self._candles.columns[node.name])}
        if node.op in OPERATIONS:
            return {node: OPERATIONS[node.op](*args)}
        source, n = args[0], int(min(args[1], len(args[0]) + 1))
        result = np.empty(len(source))
        if node.op is Op.AGO:
            result[:n] = np.nan
            result[n:] = source[: max(0, len(source) - n)]
        elif node.op is Op.HIGHEST:
            windows.highest(source, n, result)
        elif node.op in (Op.EMA, Op.WILDER):
            windows.smooth(source, n, node.op is Op.WILDER, result)
        elif (deviation := apply(Op.STD, *node.args)) in recipe.steps:
            means = np.empty(len(source))
            windows.moments(source, n, means, result)
            return {apply(Op.MEAN, *node.args): means, deviation: result}
        else:
            windows.moments(source, n, result, _NO_ARRAY)
        return {node: result}
