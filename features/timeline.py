"""Series on other bars than the traded ones: longer bars, or another symbol's.

Such a series stays on its own bars, where windows count those bars, until it meets one from
elsewhere. It is then *lifted*: each bar gets the value of the last one that has closed.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from features.graph import WINDOWS, Node, Op, apply, table, walk
from features.tracing import inherit_sites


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


def meeting(timelines: Iterable[Timeline]) -> Timeline:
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
