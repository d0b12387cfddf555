"""Straight-line source code for the expressions that join a strategy's tables and scalars.

Neither a name nor a number of the user's reaches the source: both are read from numbered slots. So
strategies of the same shape share their compiled code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from textwrap import indent

from backtest.engines.compiler.plan import ExecutionPlan
from features.graph.node import Node, Op, walk

Shift = tuple[int, ...]  # the scalars whose sum is how many bars back a node is read

EXPRESSIONS = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.DIV: "select({1} == 0, nan, {0} / {1})",
    Op.MIN: "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    Op.MAX: "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    Op.ABS: "abs({0})",
    Op.SQRT: "sqrt({0})",
    Op.LOG: "select({0} > 0, log({0}), nan)",
    Op.EXP: "select({0} < 709, exp({0}), nan)",
    Op.FLOOR: "floor({0})",
    Op.SELECT: "select({0}, {1}, {2})",
    Op.LT: "{0} < {1}",
    Op.LE: "{0} <= {1}",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
}


class Lowering(ABC):
    """Code for some nodes at bar `t`: `loads` once, then `body` for each bar.

    Its variables begin with `prefix`. A function compiles sooner if none is assigned twice.
    """

    expressions = EXPRESSIONS

    def __init__(self, roots: Iterable[Node], plan: ExecutionPlan, prefix: str = "") -> None:
        self.loads: dict[str, None] = {}
        self.body: list[str] = []
        self._plan, self._prefix = plan, prefix
        self._scalars = {node: slot for slot, node in enumerate(plan.scalars)}
        self._tables = {node: slot for slot, node in enumerate(plan.tables)}
        self._names: dict[tuple[Node, Shift], str] = {}
        self._computed: dict[str, str] = {}

        roots = list(roots)
        nodes = walk(roots, descend=self._is_joined)
        shifts: defaultdict[Node, set[Shift]] = defaultdict(set, {root: {()} for root in roots})
        for node in filter(self._is_joined, reversed(nodes)):
            for arg in node.args:
                shifts[arg] |= {self._passed_down(node, shift) for shift in shifts[node]}
        for node in nodes:
            for shift in sorted(shifts[node]):
                self._names[node, shift] = self._lower(node, shift)

    def name(self, node: Node) -> str:
        return self._names[node, ()]

    @abstractmethod
    def _scalar(self, slot: int, *, whole: bool = False) -> str:
        """The expression that loads one."""

    @abstractmethod
    def _read(self, node: Node, shift: Shift) -> str:
        """The name of a table, a probe, or something of the open trade."""

    def _truth(self, scalar: str) -> str:
        return f"{scalar} != 0"

    def _join(self, node: Node, shift: Shift, args: list[str]) -> str:
        if node.op is Op.AGO:
            return args[0]
        return self._compute(self.expressions[node.op].format(*args))

    def _is_joined(self, node: Node) -> bool:
        is_read = node in self._tables or node in self._plan.probes
        return node.varies and not is_read and node.op not in (Op.TRADE, Op.AT_SIGNAL)

    def _passed_down(self, node: Node, shift: Shift) -> Shift:
        return tuple(sorted((*shift, self._scalars[node.args[1]]))) if node.op is Op.AGO else shift

    def _lower(self, node: Node, shift: Shift) -> str:
        if not node.varies:
            slot = self._scalars[node]
            scalar = self._scalar(slot)
            return self._load(f"s{slot}", self._truth(scalar) if node.is_condition else scalar)
        if not self._is_joined(node):
            return self._read(node, shift)
        args = [self._names[arg, self._passed_down(node, shift)] for arg in node.args]
        return self._join(node, shift, args)

    def _bar(self, shift: Shift) -> str:
        # A window starts after the warm-up, so in it no shift reaches back before the first bar.
        return " - ".join(["t", *map(self._count, shift)])

    def _count(self, slot: int) -> str:
        return self._load(f"count{slot}", self._scalar(slot, whole=True))

    def _compute(self, value: str) -> str:
        if value not in self._computed:
            self._computed[value] = f"{self._prefix}v{len(self.body)}"
            self.body.append(f"{self._computed[value]} = {value}")
        return self._computed[value]

    def _load(self, name: str, value: str) -> str:
        self.loads[f"{self._prefix}{name} = {value}"] = None
        return self._prefix + name


def block(lines: Iterable[str]) -> str:
    return indent("\n".join(lines) or "pass", "    ")
