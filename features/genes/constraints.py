"""Conditions between genes, which a candidate must meet before it is worth scoring."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.errors import Site
from features.graph.node import Node, Op, walk
from features.graph.numpy_ops import scalar_values

Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Constraint:
    node: Node
    text: str  # as the strategy wrote it, for messages
    site: Site | None = None


def clauses(constraints: Iterable[Constraint]) -> tuple[Node, ...]:
    """The conditions that must all hold, with `a & b` as two, since each ties fewer genes."""
    parts = walk((each.node for each in constraints), descend=lambda node: node.op is Op.AND)
    return tuple(part for part in parts if part.op is not Op.AND)


def all_hold(conditions: Iterable[Node], genes: Mapping[str, ArrayLike]) -> Mask:
    """Where every condition is known to be true. The genes' arrays broadcast."""
    held = np.asarray(True)
    for condition in conditions:
        held = held & scalar_values([condition], genes)[condition]
    return held


def tied_to(genes: Iterable[str], conditions: Iterable[Node]) -> list[Node]:
    """The conditions that bear on these genes, even through others, the nearest first."""
    names, rest = set(genes), list(conditions)
    tied: list[Node] = []
    while near := [condition for condition in rest if names.intersection(condition.genes)]:
        tied += near
        rest = [condition for condition in rest if condition not in near]
        names.update(genes_of(near))
    return tied


def genes_of(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes for name in node.genes}
