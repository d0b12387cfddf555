"""How a graph is split for a compiled engine.

A *scalar* is a number for each individual. A *table* is a series in memory, shared by all the
individuals that give it the same scalars. What remains is computed bar by bar from those two, and
only where it is needed.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from features.graph import WINDOWS, Node, Op, walk


@dataclass(frozen=True)
class Plan:
    scalars: tuple[Node, ...]
    tables: tuple[Node, ...]


def plan(roots: Iterable[Node]) -> Plan:
    roots = list(roots)
    tabled: set[Node] = set()
    for node in walk(roots):
        if node.varies and _suits_table(node, tabled):
            tabled.add(node)

    def is_table(node: Node) -> bool:
        return node in tabled and not node.is_condition

    joined = walk(roots, descend=lambda node: node.varies and not is_table(node))
    return Plan(scalars_under(roots), tuple(filter(is_table, joined)))


def scalars_under(roots: Iterable[Node]) -> tuple[Node, ...]:
    """The largest expressions under the roots that do not vary by bar."""
    return tuple(node for node in walk(roots, descend=lambda node: node.varies) if not node.varies)


def _suits_table(node: Node, tabled: set[Node]) -> bool:
    # Only a table may read before the warm-up's end, as FILL does with its first argument.
    if node.op in WINDOWS or node.op is Op.FILL:
        return True
    if node.op is Op.AGO:  # a shift costs nothing where it is read
        return False
    # Arithmetic that brings in no further gene is shared as widely as the table that it is done on.
    return not node.genes or any(arg in tabled and arg.genes == node.genes for arg in node.args)
