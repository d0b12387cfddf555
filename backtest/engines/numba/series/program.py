"""The instructions that compute a plan's tables.

A *stage* is all the nodes that depend on one set of genes, so the individuals that agree on those
genes can share its results. The last stage has every node whose genes take too many values.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from backtest.engines.compiler.plan import SMOOTHERS, ExecutionPlan, holds_bits
from backtest.engines.numba.series.buckets import Scale, scale_for
from backtest.engines.numba.series.interpreter import CODES, Instruction
from features.genes.domain import Domain
from features.graph.node import TRUE, WINDOWS, Node, Op, apply, walk
from features.graph.numpy_ops import scalar_values

Genes = tuple[str, ...] | None  # None for the last stage

GIVEN = (Op.COLUMN, Op.TABLE)  # by the data, or by the host
MOST_VARIANTS = 20_000  # with more, a stage is seldom asked for the same values twice

# About how many cycles an instruction takes for a bar. It only steers what is kept.
_CYCLES = {"mean": 2.5, "std": 7, "highest": 2.5, "ema": 1.7, "wilder": 1.7, "div": 1.3, "log": 20}
_CYCLES |= {"sqrt": 2.5, "broadcast": 0, "truth": 0, "and": 0.02, "or": 0.02, "delay": 0.05}
_CYCLES |= {"screen_lt": 0.1, "screen_le": 0.1}
_CYCLES["exp"] = _CYCLES["log"]


class Kind(Enum):
    """What a register holds."""

    GIVEN = auto()
    FLOATS = auto()
    BITS = auto()
    BUCKETS = auto()
    SUMMARY = auto()
    SCALAR = auto()


@dataclass(frozen=True)
class Stage:
    genes: Genes
    outputs: range  # the registers that later stages, the simulator or generated code read
    inputs: frozenset[int]
    instructions: tuple[Instruction, ...]

    @property
    def probed(self) -> bool:
        return any(CODES[code] == "summary" for code, *_ in self.instructions)

    @property
    def cycles(self) -> float:
        return sum(_CYCLES.get(CODES[code], 0.5) for code, *_ in self.instructions)


@dataclass(frozen=True)
class Program:
    stages: tuple[Stage, ...]  # each after those that it reads
    kinds: tuple[Kind, ...]  # of the registers
    given: tuple[Node, ...]  # in the first registers
    results: tuple[int, ...]  # the registers of the flags, then of what generated code reads
    smoothed: tuple[Node, ...]  # each smoother's source
    fetched: int  # how many of the tables are worth fetching ahead of the signals


def write_program(plan: ExecutionPlan, domains: Mapping[str, Domain]) -> Program:
    return _Writer(plan, domains).program


def shared_by(node: Node, domains: Mapping[str, Domain]) -> Genes:
    """The genes that tell a node's variants apart, if those are few enough to be shared."""
    genes = tuple(name for name in node.genes if domains[name].size > 1)
    return genes if math.prod(domains[name].size for name in genes) <= MOST_VARIANTS else None


class _Screen(NamedTuple):
    """How a table is compared with a threshold."""

    table: Node
    scale: Scale


def _screens(steps: list[Node], domains: Mapping[str, Domain]) -> dict[tuple[Node, ...], _Screen]:
    """By their operands, the comparisons in which one table serves many thresholds."""
    found = {}
    for node in (node for node in steps if node.op in (Op.LT, Op.LE) and node.varies):
        above = node.args[1].varies
        threshold, table = node.args if above else node.args[::-1]
        if threshold.varies or shared_by(table, domains) in (None, shared_by(node, domains)):
            continue
        # A sample is enough, since the range steers only the speed.
        draws = np.random.default_rng(0)
        genes = {name: draws.choice(domains[name].spread(3), 64) for name in threshold.genes}
        values = scalar_values([threshold], genes)[threshold]
        least, most = float(values.min()), float(values.max())
        if 1e-100 < most - least < 1e100:
            found[node.args] = _Screen(table, scale_for(least, most, above=above))
    return found


class _Writer:
    def __init__(self, plan: ExecutionPlan, domains: Mapping[str, Domain]) -> None:
        self._scalars = {node: slot for slot, node in enumerate(plan.scalars)}
        self._kinds: list[Kind] = []
        self._held: dict[Node, int] = {}
        self._summaries: dict[Node, int] = {}
        self._buckets: dict[_Screen, int] = {}
        self._free: list[int] = []  # of floats. Bits are small, and a delay reads earlier strips.
        self._smoothed: list[Node] = []
        self._instructions: list[Instruction] = []

        flags = [*plan.flags, *plan.signalled]
        results = [*flags, *plan.tables]
        nodes = walk(results, lambda node: node.varies and node.op not in GIVEN)
        given = [node for node in nodes if node.op in GIVEN]
        steps = [n for n in nodes if n.op not in GIVEN and (n.varies or n in flags)]
        self._screens = _screens(steps, domains)
        screens = list(dict.fromkeys(self._screens.values()))
        placed = [*steps, *plan.summaries, *(screen.table for screen in screens)]
        homes = {node: shared_by(node, domains) for node in placed}
        reads = [(node, arg) for node in steps if node.varies for arg in node.args]
        self._uses = Counter(arg for _, arg in reads)
        outputs = {*results, *(arg for node, arg in reads if homes.get(arg) != homes[node])}
        self._held |= {node: self._register(Kind.GIVEN) for node in given}

        stages = []
        for genes in sorted(dict.fromkeys(homes.values()), key=lambda g: (g is None, len(g or ()))):
            own = [node for node in steps if homes[node] == genes]
            summarised = [node for node in plan.summaries if homes[node] == genes]
            screened = [screen for screen in screens if homes[screen.table] == genes]
            kept = [node for node in own if node in outputs]
            stages.append(self._stage(genes, own, kept, summarised, screened))
        places = [self._held[node] for node in results]
        places += [self._summaries[node] for node in plan.summaries]
        self.program = Program(
            tuple(stages),
            tuple(self._kinds),
            tuple(given),
            tuple(places),
            tuple(self._smoothed),
            # Most signals get no further than a probe, and never read the levels.
            0 if plan.confirms else len(plan.tables),
        )

    def _stage(
        self,
        genes: Genes,
        steps: list[Node],
        outputs: list[Node],
        summarised: list[Node],
        screened: list[_Screen],
    ) -> Stage:
        first, earlier = len(self._kinds), dict(self._held)
        for node in outputs:
            self._held[node] = self._register(Kind.BITS if holds_bits(node) else Kind.FLOATS)
        self._summaries |= {node: self._register(Kind.SUMMARY) for node in summarised}
        self._buckets |= {screen: self._register(Kind.BUCKETS) for screen in screened}
        registers, self._instructions = range(first, len(self._kinds)), []

        operations = self._operations(steps, set(outputs))
        last_use = {arg: node for node, (_, args) in operations.items() for arg in args}
        self._constants: dict[Node, int] = {}
        done: set[Node] = set()
        for node, (code, args) in operations.items():
            if node not in done:
                done |= self._write(node, code, args, operations)
            for arg in dict.fromkeys(args):
                scratch = arg in operations and arg not in outputs and not holds_bits(arg)
                if scratch and last_use[arg] == node:
                    self._free.append(self._held.pop(arg))
        for screen in screened:
            self._emit("bucket", self._buckets[screen], self._held[screen.table], screen=screen)
        for node in summarised:
            self._emit("summary", self._summaries[node], self._held[node])
        read = [*(arg for arg in last_use if arg.varies), *summarised, *(s.table for s in screened)]
        screening = (each for each in self._instructions if CODES[each.code].startswith("screen"))
        inputs = frozenset(
            [*(earlier[node] for node in read if node in earlier), *(i.buckets for i in screening)]
        )
        # Scalars are spread out first, so that they do not break up a run of strips.
        ordered = sorted(self._instructions, key=lambda each: each.code > CODES.index("truth"))
        return Stage(genes, registers, inputs, tuple(ordered))

    def _operations(
        self, steps: list[Node], outputs: set[Node]
    ) -> dict[Node, tuple[str, tuple[Node, ...]]]:
        """Each step's code and operands. A comparison that only one `and` reads is made part of
        it, and so is tested only where the other side holds."""
        operations: dict[Node, tuple[str, tuple[Node, ...]]] = {}
        for node in steps:
            code, args = str(node.op), node.args
            if not node.varies:
                code, args = "truth", ()
            elif node.op in (Op.LT, Op.LE):
                args = *args, TRUE
            elif node.op is Op.AGO and holds_bits(node):
                code = "delay"
            elif node.op is Op.AND:
                for wanted, test in (args, args[::-1]):
                    alone = self._uses[test] == 1 and test not in outputs
                    if test.op in (Op.LT, Op.LE) and test in operations and alone:
                        del operations[test]
                        code, args = test.op, (*test.args, wanted)
                        break
            operations[node] = code, args
        # Tables that no other step has in the cache are read seldom, and from far away.
        reads = Counter(arg for _, args in operations.values() for arg in args)
        for node, (code, args) in operations.items():
            if code in ("lt", "le") and args[:2] in self._screens:
                operations[node] = f"screen_{code}", args
            elif code in ("lt", "le") and args[2] != TRUE:
                far = (arg.varies and reads[arg] == 1 and arg not in operations for arg in args[:2])
                operations[node] = f"sift_{code}" if all(far) else code, args
        return operations

    def _write(
        self, node: Node, code: str, args: tuple[Node, ...], steps: Mapping[Node, object]
    ) -> set[Node]:
        """Emit a step's instruction, and return the nodes that it computes."""
        if code == "truth":
            self._emit(code, self._take(node), self._scalars[node])
        elif node.op not in WINDOWS and node.op is not Op.AGO:
            operands = list(map(self._operand, args))
            screen = self._screens[args[:2]] if code.startswith("screen") else None
            self._emit(code, self._take(node), *operands, screen=screen)
        elif node.op in (Op.MEAN, Op.STD) and (deviation := apply(Op.STD, *args)) in steps:
            mean = apply(Op.MEAN, *args)  # it is computed whether it is wanted or not
            means = self._take(mean) if mean in steps else self._scratch()
            source, length = self._held[args[0]], self._scalars[args[1]]
            self._emit("std", self._take(deviation), source, length, means)
            self._free += [means] * (mean not in steps)
            return {mean, deviation}
        else:
            smooths = node.op in SMOOTHERS
            source, length = self._held[args[0]], self._scalars[args[1]]
            self._emit(code, self._take(node), source, length, len(self._smoothed) * smooths)
            self._smoothed += [args[0]] * smooths
        return {node}

    def _operand(self, node: Node) -> int:
        if node.varies:
            return self._held[node]
        if node not in self._constants:
            kind, code = (Kind.BITS, "truth") if node.is_condition else (Kind.SCALAR, "broadcast")
            self._constants[node] = self._register(kind)
            self._emit(code, self._constants[node], self._scalars[node])
        return self._constants[node]

    def _take(self, node: Node) -> int:
        if node not in self._held:
            self._held[node] = self._register(Kind.BITS) if holds_bits(node) else self._scratch()
        return self._held[node]

    def _scratch(self) -> int:
        return self._free.pop() if self._free else self._register(Kind.FLOATS)

    def _register(self, kind: Kind) -> int:
        self._kinds.append(kind)
        return len(self._kinds) - 1

    def _emit(
        self, code: str, out: int, a: int, b: int = 0, c: int = 0, *, screen: _Screen | None = None
    ) -> None:
        more = (self._buckets[screen], *screen.scale) if screen else ()
        self._instructions.append(Instruction(CODES.index(code), out, a, b, c, *more))
