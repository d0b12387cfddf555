"""The graph as it is for one set of parameters, and nearer to what its author wrote.

A *term* is a `Node` whose operation may also be a name that no engine knows, such as `neg`, `on` or
`rsi`. Tables are opened into such operations, so that a term's arguments are all that it reads.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from evobt.exporters.subject import Subject
from features.describe import PROFITS, paired
from features.errors import Site
from features.genes.categorical import Chosen
from features.graph.node import (
    BARS_HELD,
    CLOSE,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    Op,
    const,
    gene,
    negate,
    state,
    walk,
)
from features.graph.numpy_ops import OPERATIONS
from features.graph.tables import Aligned, Call, Longer, Other, everywhere
from features.indicators.recurrence import Body, Recurrence
from ohlcv.support.errors import InputError

NAN, HALF, MINUS_ONE = const(math.nan), const(0.5), const(-1)
PROFIT = state("profit")

_OPERATIONS: Mapping[str, Callable[..., Any]] = {
    **{str(op): function for op, function in OPERATIONS.items()},
    "neg": np.negative,
    "nearest": lambda x: np.floor(x + 0.5),
    "higher": np.fmax,
    "lower": np.fmin,
    "eq": np.equal,
    "ne": lambda a, b: a < b or b < a,
    "where": lambda yes, no, a, b: a if yes else b if no else math.nan,
}
BAR_BY_BAR = frozenset({*_OPERATIONS, "not", "spread", "ticks"})
CONDITIONS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not", "was"})
CONDITIONS |= {"crossover", "crossunder", "crossover?", "crossunder?"}
# Missing in, missing out.
ARITHMETIC = frozenset(
    {"add", "sub", "mul", "div", "min", "max", "abs", "sqrt", "log", "exp", "floor", "neg"}
    | {"nearest"}
)
_OPS = {str(op): op for op in Op}
_KEEP_WHOLE = ("add", "sub", "mul", "min", "max", "abs", "neg", "select")


@dataclass(frozen=True)
class Source:
    """The bars of an `on` term: another symbol's, longer ones, or both."""

    symbol: str | None = None
    longer: Longer | None = None


@dataclass(frozen=True)
class Loop:
    """What a `recursion` computes at each bar, from `slot`s and `previous` values."""

    results: tuple[Node, ...]
    name: str

    def __repr__(self) -> str:  # a node's digest is made of this
        return repr([each.digest for each in self.results])


def term(op: str, *args: Node, value: object = None) -> Node:
    return Node(_OPS.get(op, cast(Op, op)), args, cast(Any, value))


def column(name: str) -> Node:
    return Node(Op.COLUMN, value=name)


def slot(place: int) -> Node:
    return column(f"#input {place}")


def previous(place: int) -> Node:
    return column(f"#previous {place}")


def is_fixed(node: Node) -> bool:
    return node.op == "const" or node in (TRUE, FALSE)


def inside(node: Node) -> bool:
    """For `walk`: whether its arguments are on the same bars, and worth a visit."""
    return node.op != "on" and not is_fixed(node)


def evaluate(root: Node, genes: Mapping[str, float]) -> Any:
    """The value of a term that is the same at every bar."""
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in walk([root]):
            if node.args:
                values[node] = _OPERATIONS[node.op](*(values[arg] for arg in node.args))
            else:
                values[node] = np.float64(genes[node.name] if node.op == "gene" else node.name)
    return values[root]


class Algebra:
    """Builds terms in their simplest form. No step changes a bit of any value."""

    def __init__(self, whole_genes: frozenset[str]) -> None:
        self._whole_genes = whole_genes

    def is_whole(self, root: Node) -> bool:
        def descend(node: Node) -> bool:
            return node.op in _KEEP_WHOLE

        return all(
            descend(node)
            or node.op in ("floor", "nearest", *CONDITIONS)
            or (node.op == "gene" and node.name in self._whole_genes)
            or (isinstance(node.value, float) and node.value.is_integer())
            for node in walk([root], descend)
        )

    def substitute(self, root: Node, known: Mapping[Node, Node]) -> Node:
        new: dict[Node, Node] = {}
        for node in walk([root], lambda node: node not in known):
            if node in known or not node.args:
                new[node] = known.get(node, node)
            else:
                new[node] = self.make(node.op, *(new[arg] for arg in node.args), value=node.value)
        return new[root]

    def make(self, op: str, *args: Node, value: object = None) -> Node:
        node = term(op, *args, value=value)
        if op in _OPERATIONS and all(map(is_fixed, args)):
            result = evaluate(node, {})
            return (TRUE if result else FALSE) if op in CONDITIONS else const(result + 0.0)
        if NAN in args and (op in ARITHMETIC or op in CONDITIONS):
            return NAN if op in ARITHMETIC else FALSE
        simpler = self._logic(op, args) or self._arithmetic(op, args) or self._elsewhere(node)
        return simpler or node

    def _logic(self, op: str, args: tuple[Node, ...]) -> Node | None:
        match op, args:
            case ("and" | "or", (a, b)):
                decides, idle = (FALSE, TRUE) if op == "and" else (TRUE, FALSE)
                if decides in args:
                    return decides
                return b if a in (idle, b) else a if b == idle else None
            case ("le", (a, b)) if (a, b) == (ZERO, BARS_HELD):
                return TRUE
            case ("select", (test, a, b)) if is_fixed(test) or a == b:
                return a if test == TRUE else b
            case ("select", (test, a, b)) if test == term("le", a, a):
                return self.make("fill", a, b)
            case ("where", (yes, no, a, b)) if not yes.varies or b == NAN or no == TRUE:
                return self.make("select", yes, a, b)
            case ("fill" | "higher" | "lower", (a, b)) if NAN in args or a == b:
                return b if a == NAN else a
            case ("fill", (a, _)) if a.op in ("const", "gene"):
                return a
        return None

    def _arithmetic(self, op: str, args: tuple[Node, ...]) -> Node | None:
        match op, args:
            case ("add" | "sub", (a, b)) if b == ZERO:
                return a
            case ("mul" | "div", (a, b)) if b == ONE:
                return a
            case ("mul", (a, b)) if a == ONE:
                return b
            case ("mul", (a, b)) if MINUS_ONE in args:
                return self.make("neg", a if b == MINUS_ONE else b)
            case ("mul", (a, b)) if a.op == "neg":
                return self.make("neg", self.make("mul", a.args[0], b))
            case ("add", (a, b)) if b == term("mul", CLOSE, ZERO) and not a.varies:
                return term("spread", a, CLOSE)
            case ("add" | "sub", (a, b)) if b.op == "neg":
                return self.make("sub" if op == "add" else "add", a, b.args[0])
            case ("mul", (a, b)) if isinstance(a.value, float) and a.value < 0:
                return self.make("neg", self.make("mul", const(-a.value), b))
            case ("highest", (a, bars)) if a.op == "neg":
                return term("neg", term("lowest", a.args[0], bars))
            case ("ago", (a, bars)) if a.op == "neg" and a.varies:
                return term("neg", self.make("ago", a.args[0], bars))
            case ("lt" | "le", (a, b)) if a.op == b.op == "neg":
                return self.make(op, b.args[0], a.args[0])
            case ("neg", (a,)) if a.op == "neg":
                return a.args[0]
            case ("floor", (a,)) if a.op == "add" and a.args[1] == HALF:
                return self.make("nearest", a.args[0])
            case ("floor" | "nearest", (a,)) if not a.varies and self.is_whole(a):
                return a
            case ("ago" | "at_signal", (a, *bars)) if not a.varies or bars == [ZERO]:
                return a
        return None

    def _elsewhere(self, node: Node) -> Node | None:
        """Arithmetic on series of the same other bars is done there, as it was written."""
        if node.op == "on":
            (inner,), source = node.args, cast(Source, node.value)
            if inner.op == "on" and source.symbol and not source.longer:
                further = cast(Source, inner.value).longer
                return term("on", *inner.args, value=Source(source.symbol, further))
            return None if inner.varies else inner
        sources = {arg.value if arg.op == "on" else None for arg in node.args if arg.varies}
        if node.op in ARITHMETIC and len(sources) == 1 and (shared := sources.pop()):
            there = (arg.args[0] if arg.varies else arg for arg in node.args)
            return term("on", self.make(node.op, *there), value=shared)
        return None


class Terms(Algebra):
    """The term for each node of a graph. Genes in `settled` become their values."""

    def __init__(
        self,
        whole_genes: frozenset[str],
        settled: Mapping[Node, Node] | None = None,
        sites: Mapping[Node, Site] | None = None,
    ) -> None:
        super().__init__(whole_genes)
        self._known = dict(settled or {}) | dict.fromkeys(PROFITS, PROFIT)
        self._sites = sites or {}
        self.sites: dict[Node, Site] = {}
        self.calls: dict[str, Call] = {}  # the users' functions

    def of(self, root: Node) -> Node:
        known = self._known
        for node in walk([root], lambda node: node not in known and node.op is not Op.TABLE):
            if node not in known:
                known[node] = self._convert(node)
                if site := self._sites.get(node):
                    self.sites.setdefault(known[node], site)
        return known[root]

    def _convert(self, node: Node) -> Node:
        if isinstance(table := node.value, Aligned):
            hop = table.hop
            source = Source(hop.name) if isinstance(hop, Other) else Source(None, hop)
            return self.make("on", self.of(table.series), value=source)
        if isinstance(table, Call):
            return self._call(table)
        if node.op is Op.TABLE:  # such as a discovery's choice among all its indicators
            raise InputError("These rules hold a search's template. Export the file that it wrote.")
        if not node.args:
            return node
        args = [self._known[arg] for arg in node.args]
        if (pair := paired(node)) in ("==", "!="):
            return self.make("eq" if pair == "==" else "ne", *map(self.of, node.args[0].args))
        if node.op is Op.SELECT and (rest := node.args[2]).op is Op.SELECT:
            if rest.args[2] == NAN and rest.args[0] == negate(node.args[0]):
                return self.make(
                    "where", args[0], self.of(rest.args[0]), args[1], self.of(rest.args[1])
                )
            a, b = rest.args[1:]
            if rest.args[0] == Node(Op.LE, (a, a)) and node.args[1] == b:
                for op, order in {"higher": (a, b), "lower": (b, a)}.items():
                    if node.args[0] == Node(Op.LT, order):
                        return self.make(op, self.of(a), self.of(b))
        if node.op not in (*BAR_BY_BAR, Op.AGO, Op.AT_SIGNAL):
            args[0] = self._input(node.args[0])
        return self.make(node.op, *args)

    def _input(self, node: Node) -> Node:
        """As a series if it was one, though a settled gene may have left a plain number."""
        found = self.of(node)
        return term("spread", found, CLOSE) if node.varies and not found.varies else found

    def _call(self, call: Call) -> Node:
        inputs = [self._input(node) for node in call.inputs]
        if call.custom:
            self.calls[call.key] = call
            made = term("function", *inputs, value=call.key)
        elif isinstance(call.function, Recurrence):
            loop = Loop(self._unroll(call.function.body, call.inputs), call.name)
            made = term("recursion", *(each for each in inputs if each.varies), value=loop)
        else:
            plain = (each.value for each in call.arguments if not isinstance(each.value, Node))
            made = term(call.name, *inputs, value=tuple(plain) or None)
        if call.site:
            self.sites.setdefault(made, call.site)
        return made if call.output is None else term("output", made, value=call.output)

    def _unroll(self, body: Body, inputs: tuple[Node, ...]) -> tuple[Node, ...]:
        values = [slot(place) if node.varies else node for place, node in enumerate(inputs)]
        for op, args in body.steps:
            if op is Op.PREVIOUS:
                values.append(Node(Op.FILL, (previous(args[0]), values[args[1]])))
            else:
                values.append(Node(op, tuple(values[arg] for arg in args)))
        return tuple(self.of(values[place]) for place in body.results)


def settle_choices(subject: Subject) -> dict[Node, Node]:
    """What stands for each `Bool` and `Choice`.

    One that picks between rules becomes its value, so the rules that it did not pick drop out. One
    that is only used as a number becomes a gene that holds that number, and not its place.
    """
    rules, settled = subject.rules, {}
    nodes = [node for node, _ in everywhere(rules.roots) if node.op is not Op.TABLE]
    for domain in (each for each in rules.genes if each.options):
        settled[gene(domain.name)] = const(subject.values[domain.name])
        if not any(isinstance(option, str | bool) for option in domain.options):
            number = Chosen(domain.name, domain.options)._node
            parts = {node for node in walk([number]) if node.genes}
            readers = (node for node in nodes if node not in parts)
            if all(arg == number or arg not in parts for node in readers for arg in node.args):
                settled[number] = gene(domain.name)
    return settled
