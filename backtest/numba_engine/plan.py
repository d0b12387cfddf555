"""How a graph is split for a compiled engine.

A *scalar* is a number for each individual. A *table* is a series in memory, shared by all the
individuals that give it the same scalars. What remains joins those two, bar by bar.

Reading tables is what takes the time. So every bar is scanned for only a part of `enter`, and the
rest is read where that part holds. Levels are computed only at a signal, and so is any part that
needs a mean or a deviation of several genes: few individuals could share its table, so it is a
*probe*, worked out for that one bar.

A plan depends on the graph alone, so the same individual is always computed in the same way.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from features.graph import TRUE, WINDOWS, Node, Op, apply, walk
from strategy.rules import Side


@dataclass(frozen=True)
class Signals:
    """A side, with its `enter` split into parts that are tested on ever fewer bars."""

    side: Side
    scanned: Node
    sifted: Node
    confirmed: Node


@dataclass(frozen=True)
class Plan:
    signals: tuple[Signals, ...]
    scalars: tuple[Node, ...]
    tables: tuple[Node, ...]
    probes: frozenset[Node]
    summaries: tuple[Node, ...]  # the tables that probes read; they follow `tables` in the slots
    remembered: tuple[Node, ...]  # the series as they stood at the signal


def plan(sides: Sequence[Side]) -> Plan:
    signals = tuple(map(_split, sides))
    scanned = [node for s in signals for node in (s.scanned, s.sifted, s.side.exit) if node]
    scanned += [node for side in sides for node in side.managing.values()]
    levels = [node for side in sides for node in side.nodes.values() if not node.is_condition]
    roots = [*scanned, *(s.confirmed for s in signals), *levels]

    sources = [arg for node in walk(roots) if _needs_table(node) for arg in node.args]
    often = walk([*scanned, *sources], descend=lambda node: node.op is not Op.AT_SIGNAL)
    probes = _costly(roots) - set(often)
    tabled: set[Node] = set()
    probing = set(probes)
    for node in walk(roots):
        if node in probing or node.reads_trade or not probing.isdisjoint(node.args):
            probing.add(node)
        elif node.varies and _suits_table(node, tabled):
            tabled.add(node)

    def is_table(node: Node) -> bool:
        return node in tabled and not node.is_condition

    joined = walk(roots, lambda node: node.varies and not is_table(node) and node not in probes)
    summaries = tuple(dict.fromkeys(node.args[0] for node in joined if node in probes))
    tables = tuple(dict.fromkeys([*filter(is_table, joined), *summaries]))
    remembered = tuple(node for node in joined if node.op is Op.AT_SIGNAL)
    return Plan(signals, scalars_under(roots), tables, frozenset(probes), summaries, remembered)


def scalars_under(roots: Iterable[Node]) -> tuple[Node, ...]:
    """The largest expressions under the roots that do not vary by bar."""
    return tuple(node for node in walk(roots, descend=lambda node: node.varies) if not node.varies)


def _split(side: Side) -> Signals:
    parts = [n for n in walk([side.enter], lambda node: node.op is Op.AND) if n.op is not Op.AND]
    costly = [part for part in parts if _costly([part])]
    cheap = [part for part in parts if part not in costly]
    if not any(part.varies for part in cheap):
        cheap, costly = parts, []
    # The scan takes the part that needs the fewest of an individual's own tables, and with it every
    # part that then needs no other.
    own = {part: _own_windows([part]) for part in cheap}
    read = _own_windows([side.flat_exit] if side.flat_exit else [])
    read |= min((windows for windows in own.values() if windows), key=len, default=set())
    scanned = [part for part in cheap if own[part] <= read]
    sifted = [part for part in cheap if part not in scanned]
    return Signals(side, _all(scanned), _all(sifted), _all(costly))


def _all(conditions: list[Node]) -> Node:
    return reduce(partial(apply, Op.AND), conditions) if conditions else TRUE


def _outer_windows(roots: Iterable[Node]) -> list[Node]:
    return list(filter(_needs_table, walk(roots, descend=lambda node: not _needs_table(node))))


def _own_windows(roots: Iterable[Node]) -> set[tuple[Node, ...]]:
    """The windows that genes affect. A mean and its deviation count as one."""
    return {node.args for node in _outer_windows(roots) if node.genes}


def _costly(roots: Iterable[Node]) -> set[Node]:
    return {
        node
        for node in _outer_windows(roots)
        if node.op in (Op.MEAN, Op.STD) and len(node.genes) > 1
    }


def _needs_table(node: Node) -> bool:
    # Only a table may read before the warm-up's end, as FILL does with its first argument.
    return node.op in WINDOWS or node.op in (Op.FILL, Op.TABLE)


def _suits_table(node: Node, tabled: set[Node]) -> bool:
    if _needs_table(node):
        return True
    if node.op is Op.AGO:  # a shift costs nothing where it is read
        return False
    # Arithmetic that brings in no further gene is shared as widely as the table that it is done on.
    return not node.genes or any(arg in tabled and arg.genes == node.genes for arg in node.args)
