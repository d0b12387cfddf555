"""Tables: series that the host computes, and that an engine reads as it does a column.

- `Aligned` is a series on other bars than the traded ones: longer bars, or another symbol's. It
  stays on its own bars, where windows count those bars, until it meets a series from elsewhere. It
  is then *lifted*: each bar gets the value of the last one that has closed.
- `Call` is the result of a Python function of arrays.
- `Picked` is one of many series, by a gene. Only those that are picked are ever computed.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from features.errors import Site
from features.graph.node import WINDOWS, Node, Op, apply, table, walk
from features.graph.tracing import inherit_sites


@dataclass(frozen=True)
class Longer:
    length: int
    zone: str | None
    offset: int  # from midnight, or for weeks from Monday's

    @property
    def key(self) -> str:
        """Stored runs hold digests of this text, so it stays whatever the names become."""
        return f"Longer(length={self.length}, zone={self.zone!r}, offset={self.offset})"


@dataclass(frozen=True)
class Other:
    name: str

    @property
    def key(self) -> str:
        return f"Other(name={self.name!r})"


Hop: TypeAlias = Longer | Other
Timeline: TypeAlias = tuple[Hop, ...]  # the way from the traded bars


@dataclass(frozen=True)
class Aligned:
    """What a TABLE holds when it is a series that is computed one hop away."""

    hop: Hop
    series: Node

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.series,)

    def __repr__(self) -> str:  # a node's digest is made of this
        return f"{self.hop.key}:{self.series.digest.hex()}"


def common_timeline(timelines: Iterable[Timeline]) -> Timeline:
    """The furthest bars from which all of these are reached."""
    shared: list[Hop] = []
    for hops in zip(*timelines, strict=False):
        if len(set(hops)) > 1:
            break
        shared.append(hops[0])
    return tuple(shared)


def lift(node: Node, timeline: Timeline, onto: Timeline) -> Node:
    for hop in reversed(timeline[len(onto) :]):
        node = _lift(node, hop)
    return node


def _lift(root: Node, hop: Hop) -> Node:
    # Bar-by-bar work gives the same before or after, and after it leaves fewer genes to a table.
    def comes_after(node: Node) -> bool:
        looks_back = node.op in WINDOWS or node.op in (Op.AGO, Op.TABLE)
        return node.varies and not looks_back and (node.is_condition or bool(node.genes))

    lifted: dict[Node, Node] = {}
    for node in walk([root], descend=comes_after):
        if comes_after(node):
            lifted[node] = apply(node.op, *(lifted[arg] for arg in node.args))
        else:
            lifted[node] = table(Aligned(hop, node)) if node.varies else node
    inherit_sites(lifted)
    return lifted[root]


# Columns that only a function can read: each bar's open and close, in nanoseconds.
OPEN_TIME, CLOSE_TIME = Node(Op.COLUMN, value="@open"), Node(Op.COLUMN, value="@close")

F = TypeVar("F", bound=Callable[..., Any])


def keyed(key: str) -> Callable[[F], F]:
    """Give a built-in function the key by which digests know it.

    Stored runs hold those digests, so the key stays when the function is moved or renamed.
    """

    def mark(function: F) -> F:
        vars(function)["key"] = key
        return function

    return mark


class Argument(NamedTuple):
    keyword: str | None
    value: object  # a Node, or a constant that is passed as it is
    kind: type[Any] = float  # what a Node that does not vary is passed as


@dataclass(frozen=True, eq=False)
class Call:
    """What a TABLE holds when it is a function's result."""

    function: Callable[..., Any]
    arguments: tuple[Argument, ...]
    key: str  # tells this function and these arguments from all others
    output: int | None  # which of several results
    lookback: Node  # bars from its inputs' first value to its own
    custom: bool  # a user's function, which may look ahead or read what changes
    site: Site | None

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "the indicator"))

    @property
    def inputs(self) -> tuple[Node, ...]:
        return tuple(each.value for each in self.arguments if isinstance(each.value, Node))

    def __repr__(self) -> str:  # a node's digest is made of this
        return f"{self.key}[{self.output}]"


@dataclass(frozen=True, eq=False)
class Picked:
    """What a TABLE holds when it is the row at a gene's value.

    The rows depend on no gene, and their values are exact in float16.
    """

    index: Node
    rows: tuple[Node, ...]
    lookback: Node  # the longest warm-up of a row

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.index, *self.rows)

    def __repr__(self) -> str:  # a node's digest is made of this
        return hashlib.sha256(b"".join(node.digest for node in self.inputs)).hexdigest()


def everywhere(roots: Iterable[Node]) -> Iterator[tuple[Node, Timeline]]:
    """Every node, those inside tables too, with the bars that it is computed on."""
    waiting: list[tuple[Node, Timeline]] = [(node, ()) for node in walk(roots)]
    seen = set(waiting)
    for node, timeline in waiting:
        yield node, timeline
        if isinstance(inside := node.value, Aligned | Call | Picked):
            there = (*timeline, inside.hop) if isinstance(inside, Aligned) else timeline
            fresh = [(part, there) for part in walk(inside.inputs) if (part, there) not in seen]
            seen.update(fresh)
            waiting += fresh


def calls(roots: Iterable[Node]) -> list[Call]:
    found = (node.value for node, _ in everywhere(roots))
    return list({call.key: call for call in found if isinstance(call, Call)}.values())


def columns_read(roots: Iterable[Node]) -> dict[str | None, frozenset[str]]:
    """The columns that are read of each other symbol, and under None of the traded one."""
    read: dict[str | None, frozenset[str]] = {None: frozenset()}
    for node, timeline in everywhere(roots):
        if node.op is Op.COLUMN:
            symbol = next((hop.name for hop in timeline if isinstance(hop, Other)), None)
            names = () if node in (OPEN_TIME, CLOSE_TIME) else (node.name,)
            read[symbol] = read.get(symbol, frozenset()).union(names)
    return read
