"""The instructions that compute each of a plan's tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from backtest.numba_engine.interpreter import CODES
from backtest.numba_engine.plan import Plan, scalars_under
from features.graph import WINDOWS, Node, Op, apply, walk

Instruction = tuple[int, int, int, int, int]

GIVEN = (Op.COLUMN, Op.TABLE)  # by the data, or by the host

_ON_ONES_AND_ZEROS = {Op.AND: Op.MIN, Op.OR: Op.MAX}


@dataclass(frozen=True)
class Recipe:
    """How one table is computed. One that is given needs no instructions."""

    node: Node
    key: tuple[int, ...]  # the scalars that tell its variants apart
    sources: tuple[int, ...]  # earlier recipes, with fewer genes, which more individuals share
    instructions: tuple[Instruction, ...]


@dataclass(frozen=True)
class Program:
    """Recipes, each after its sources. Register i holds the table of recipe i, and those beyond
    the recipes hold scratch series."""

    recipes: tuple[Recipe, ...]
    outputs: tuple[int, ...]  # the recipe for each slot that generated code reads
    registers: int


def write_recipes(plan: Plan) -> Program:
    tables = set(plan.tables)
    for node in walk(plan.tables):
        tables.update(
            arg for arg in node.args if arg.op in GIVEN or (arg.varies and arg.genes != node.genes)
        )
    nodes = [node for node in walk(plan.tables) if node in tables]
    places = {node: place for place, node in enumerate(nodes)}
    scalars = {node: slot for slot, node in enumerate(plan.scalars)}
    count = len(nodes) + len(plan.summaries)

    writers = [_Writer(node, places, scalars, count) for node in nodes]
    recipes = [writer.recipe for writer in writers]
    for place, node in enumerate(plan.summaries, len(nodes)):
        source = places[node]
        instruction = CODES.index("summary"), place, source, 0, 0
        recipes.append(Recipe(node, recipes[source].key, (source,), (instruction,)))
    outputs = (*(places[node] for node in plan.tables), *range(len(nodes), count))
    registers = max((writer.registers for writer in writers), default=0)
    return Program(tuple(recipes), outputs, registers)


class _Writer:
    """Writes one recipe, and reuses each scratch register once its series is spent."""

    def __init__(
        self, root: Node, places: Mapping[Node, int], scalars: Mapping[Node, int], first: int
    ) -> None:
        self.registers = first
        self._root, self._places, self._scalars = root, places, scalars
        self._free: list[int] = []
        self._instructions: list[Instruction] = []

        def is_step(node: Node) -> bool:
            return node.varies and node.op not in GIVEN and (node == root or node not in places)

        parts = walk([root], descend=is_step)
        self._steps = dict.fromkeys(filter(is_step, parts))
        self._held = {node: places[node] for node in parts if node.varies and not is_step(node)}
        sources = tuple(place for node, place in self._held.items() if node != root)
        last_use = {arg: step for step in self._steps for arg in step.args}
        for step in self._steps:
            if step not in self._held:
                self._write(step)
            for arg in dict.fromkeys(step.args):
                if last_use[arg] == step and self._held.get(arg, -1) >= first:
                    self._free.append(self._held.pop(arg))
        key = tuple(scalars[node] for node in scalars_under([root]) if node.genes)
        self.recipe = Recipe(root, key, sources, tuple(self._instructions))

    def _write(self, node: Node) -> None:
        if node.op not in WINDOWS and node.op is not Op.AGO:
            args = [self._operand(arg) for arg in node.args]
            self._emit(_ON_ONES_AND_ZEROS.get(node.op, node.op), self._take(node), *args)
            return
        source, length = self._held[node.args[0]], self._scalars[node.args[1]]
        mean, deviation = apply(Op.MEAN, *node.args), apply(Op.STD, *node.args)
        if node in (mean, deviation) and deviation in self._steps:
            spare = mean not in self._steps  # the mean is computed whether it is wanted or not
            means = self._take(None if spare else mean)
            self._emit(Op.STD, self._take(deviation), source, length, means)
            self._free += [means] * spare
        else:
            out = self._take(node)
            self._emit(node.op, out, source, length, out)

    def _operand(self, node: Node) -> int:
        if node not in self._held:
            self._emit("broadcast", self._take(node), self._scalars[node])
        return self._held[node]

    def _take(self, node: Node | None) -> int:
        if node == self._root:
            register = self._places[self._root]
        elif self._free:
            register = self._free.pop()
        else:
            register, self.registers = self.registers, self.registers + 1
        if node:
            self._held[node] = register
        return register

    def _emit(self, code: str, out: int, a: int, b: int = 0, c: int = 0) -> None:
        self._instructions.append((CODES.index(code), out, a, b, c))
