"""Calls of Python functions in a graph, and what a graph reads of the data through its tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from features.graph import Node, Op, walk
from features.mistakes import Site
from features.timeline import Aligned, Other, Timeline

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


def everywhere(roots: Iterable[Node]) -> Iterator[tuple[Node, Timeline]]:
    """Every node, those inside tables too, with the bars that it is computed on."""
    waiting: list[tuple[Node, Timeline]] = [(node, ()) for node in walk(roots)]
    seen = set(waiting)
    for node, timeline in waiting:
        yield node, timeline
        if isinstance(inside := node.value, Aligned | Call):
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
