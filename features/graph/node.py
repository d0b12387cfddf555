"""The expression graph: immutable nodes over bars and genes, and the few operations they have.

A number is a float, NaN where it is missing. A condition is a plain boolean that means "known to be
true". Three-valued logic needs nothing more from an engine, because the graph has no `not`:
`negate` turns the comparisons round instead, and a comparison with NaN is false either way.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache, partial, reduce
from operator import attrgetter
from typing import Protocol


class Op(StrEnum):
    CONST = "const"  # `value` is the number
    GENE = "gene"  # `value` is its name
    COLUMN = "column"  # `value` is its name
    # A series that the host computes, from what `value` holds. To an engine it is a leaf, whose
    # arguments are only the genes that it depends on.
    TABLE = "table"
    # The open trade and the account. Only operations that go bar by bar may stand above these two.
    TRADE = "trade"  # `value` is which of their figures
    AT_SIGNAL = "at_signal"  # (x): a number as it stood at the close of the trade's signal bar
    # A recursion's own earlier value, while its step is traced. No engine ever sees it.
    PREVIOUS = "previous"

    # Bar by bar. Missing in, missing out, but for SELECT and FILL.
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"  # missing where the divisor is zero
    MIN = "min"
    MAX = "max"
    ABS = "abs"
    SQRT = "sqrt"  # missing below zero
    LOG = "log"  # missing at zero and below
    EXP = "exp"  # missing from 709 on, where it would soon overflow
    FLOOR = "floor"
    SELECT = "select"  # (condition, a, b): a where the condition is true, else b
    FILL = "fill"  # (a, b): a, or b where a is missing

    LT = "lt"
    LE = "le"
    AND = "and"
    OR = "or"

    # (x, n): x is a number that varies by bar, and n a whole number that does not.
    AGO = "ago"
    MEAN = "mean"  # exactly x where the window is constant
    STD = "std"  # exactly zero where the window is constant, and only there
    HIGHEST = "highest"
    EMA = "ema"  # weight 2/(n+1), from x's first value; shown from its nth
    WILDER = "wilder"  # weight 1/n, from the mean of x's first n values


WINDOWS = frozenset({Op.MEAN, Op.STD, Op.HIGHEST, Op.EMA, Op.WILDER})
_OPPOSITE = {Op.LT: Op.LE, Op.LE: Op.LT, Op.AND: Op.OR, Op.OR: Op.AND}  # of every condition
_OF_TRADE = (Op.TRADE, Op.AT_SIGNAL)
_VARYING = (Op.COLUMN, Op.TABLE, Op.PREVIOUS, *_OF_TRADE)


class Contents(Protocol):
    """What a TABLE holds. Its `repr` tells it from every other."""

    @property
    def inputs(self) -> tuple[Node, ...]: ...


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One operation. Nodes that compute the same thing are equal, so a dict holds them once."""

    op: Op
    args: tuple[Node, ...] = ()
    value: float | str | Contents | None = None

    digest: bytes = field(init=False)
    genes: tuple[str, ...] = field(init=False)  # the genes that it depends on, sorted
    varies: bool = field(init=False)  # whether it can differ from bar to bar
    reads_trade: bool = field(init=False)  # or the account
    reads_table: bool = field(init=False)
    reads_previous: bool = field(init=False)

    def __post_init__(self) -> None:
        op = self.op
        text = f"{op!s}({self.value!r})".encode()
        genes: tuple[str, ...] = (self.name,) if op is Op.GENE else ()
        varies, reads_trade, reads_table = op in _VARYING, op in _OF_TRADE, op is Op.TABLE
        reads_previous = op is Op.PREVIOUS
        for arg in self.args:
            text += arg.digest
            varies, reads_trade = varies or arg.varies, reads_trade or arg.reads_trade
            reads_table = reads_table or arg.reads_table
            reads_previous = reads_previous or arg.reads_previous
            if arg.genes and arg.genes != genes:
                genes = tuple(sorted({*genes, *arg.genes})) if genes else arg.genes
        object.__setattr__(self, "digest", hashlib.blake2b(text, digest_size=16).digest())
        object.__setattr__(self, "genes", genes)
        object.__setattr__(self, "varies", varies)
        object.__setattr__(self, "reads_trade", reads_trade)
        object.__setattr__(self, "reads_table", reads_table)
        object.__setattr__(self, "reads_previous", reads_previous)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{self.op} {self.digest.hex()[:6] if self.value is None else self.value}>"

    def __reduce__(self) -> tuple[object, ...]:
        # As a flat list, because pickle would recurse once for each level of a deep graph.
        places = {node: place for place, node in enumerate(walk([self]))}
        return _unflatten, ([(n.op, [places[arg] for arg in n.args], n.value) for n in places],)

    @property
    def name(self) -> str:
        """A gene's or a column's name."""
        return str(self.value)

    @property
    def is_condition(self) -> bool:
        return self.op in _OPPOSITE


def _unflatten(rows: list[tuple[Op, list[int], float | str | Contents | None]]) -> Node:
    nodes: list[Node] = []
    for op, places, value in rows:
        nodes.append(Node(op, tuple(nodes[place] for place in places), value))
    return nodes[-1]


def const(value: float) -> Node:
    return _const(float(value).hex())  # as text, since the two zeros are equal and NaN is not


@lru_cache(1024)
def _const(written: str) -> Node:
    return Node(Op.CONST, value=float.fromhex(written))


def apply(op: Op, *args: Node) -> Node:
    for arg in args:
        if arg.reads_table:  # equal tables may hold different functions, so none is cached
            return Node(op, args)
    return _cached_node(op, args)


def gene(name: str) -> Node:
    return _cached_node(Op.GENE, (), name)


# Rules are run anew at every call, and mostly build the nodes that they built before.
_cached_node = lru_cache(4096)(Node)


def table(contents: Contents) -> Node:
    genes = sorted({name for node in contents.inputs for name in node.genes})
    return Node(Op.TABLE, tuple(map(gene, genes)), contents)


ZERO, ONE = const(0), const(1)
CLOSE = Node(Op.COLUMN, value="close")
TRUE, FALSE = apply(Op.LE, ZERO, ZERO), apply(Op.LT, ZERO, ZERO)


def state(name: str) -> Node:
    """A figure of the open trade, or with a dot in its name, of something that outlasts it."""
    return _cached_node(Op.TRADE, (), name)


# What every engine knows of the open trade. docs/trading.md defines them.
ENTRY_PRICE, BARS_HELD, BEST_PRICE = BASIC_STATE = tuple(
    map(state, ("entry_price", "bars", "best"))
)
FIRST_PRICE, LAST_PRICE = state("first_price"), state("last_price")
ADDS, REDUCTIONS = state("adds"), state("reductions")
# For profit net of costs: the entry price with the fees paid for each unit held, what leaving would
# cost for each unit beyond the rate of the fee, and the account's rates.
COST_PRICE, UNIT_COST = state("cost_price"), state("unit_cost")
LEAST_COST = state("least_cost")  # in place of the rate and the unit cost, if it is more; 0 if none
MAKER_FEE, TAKER_FEE = state("maker_fee"), state("taker_fee")
SLIPPAGE, TICK_SLIPPAGE = state("slippage"), state("tick_slippage")
DAY_RETURN = "account.day_return"  # which its zone follows, in parentheses


def state_read(roots: Iterable[Node]) -> list[Node]:
    """The figures of the trade and the account that these read."""
    return [node for node in walk(roots, lambda node: node.reads_trade) if node.op is Op.TRADE]


def reads_account(*roots: Node) -> bool:
    """Whether they read `account` or `last_trade`."""
    return any("." in node.name for node in state_read(roots))


def reads_open_trade(root: Node) -> bool:
    nodes = walk([root], lambda node: node.reads_trade)
    return any(n.op is Op.AT_SIGNAL or (n.op is Op.TRADE and "." not in n.name) for n in nodes)


def walk(roots: Iterable[Node], descend: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """Every node under the roots once, each after its arguments.

    The arguments of a node for which `descend` is false are not visited.
    """
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if node in done:
            continue
        if ready or not descend(node):
            done[node] = None
        else:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def negate(condition: Node) -> Node:
    """The condition that is true where this one is known to be false."""
    return _rewrite(condition, lambda op, a, b: apply(_OPPOSITE[op], b, a), swap_junctions=True)


def when_flat(condition: Node, unknown: Callable[[Node], bool] = attrgetter("reads_trade")) -> Node:
    """The condition with no trade open, when every comparison that reads one is `unknown`.

    Wherever this is true, so is the condition itself, whatever the trade.
    """
    left: dict[Node, Node] = {}
    for node in walk([condition], lambda node: node.op in (Op.AND, Op.OR) and unknown(node)):
        if not unknown(node):
            left[node] = node
        elif node.op not in (Op.AND, Op.OR):
            left[node] = FALSE
        else:
            a, b = (left[arg] for arg in node.args)
            if FALSE not in (a, b):
                left[node] = apply(node.op, a, b)
            else:
                left[node] = FALSE if node.op is Op.AND else b if a == FALSE else a
    return left[condition]


def ago(node: Node, bars: Node) -> Node:
    """A number or a condition as it stood some bars earlier."""
    if node.is_condition:
        return _rewrite(node, lambda op, a, b: apply(op, ago(a, bars), ago(b, bars)))
    if not node.varies or bars == ZERO:
        return node
    if node.op is Op.AGO:
        return apply(Op.AGO, node.args[0], apply(Op.ADD, node.args[1], bars))
    return apply(Op.AGO, node, bars)


def rolling(op: Op, source: Node, length: Node) -> Node:
    """A window over a number."""
    if source.op is Op.AGO:
        # Shifting afterwards gives the same values, and every shift then shares one window.
        return ago(rolling(op, source.args[0], length), source.args[1])
    if not source.varies:
        source = apply(Op.ADD, source, apply(Op.MUL, CLOSE, ZERO))
    return apply(op, source, length)


def longest(counts: Iterable[Node]) -> Node:
    """The largest of some numbers of bars, or zero."""
    distinct = [count for count in dict.fromkeys(counts) if count != ZERO]
    return reduce(partial(apply, Op.MAX), distinct) if distinct else ZERO


def _rewrite(
    condition: Node, comparison: Callable[[Op, Node, Node], Node], *, swap_junctions: bool = False
) -> Node:
    """Rebuild a condition, with its comparisons replaced, and perhaps its ands and ors swapped."""
    rebuilt: dict[Node, Node] = {}
    for node in walk([condition], descend=lambda node: node.op in (Op.AND, Op.OR)):
        if node.op in (Op.AND, Op.OR):
            junction = _OPPOSITE[node.op] if swap_junctions else node.op
            rebuilt[node] = apply(junction, *(rebuilt[arg] for arg in node.args))
        else:
            rebuilt[node] = comparison(node.op, *node.args)
    return rebuilt[condition]
