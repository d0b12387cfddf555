"""The warm-up that a graph needs, and the range of an expression of genes."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from features.genes.constraints import all_hold, genes_of, tied_to
from features.genes.domain import Domain
from features.graph.node import ONE, WINDOWS, Node, Op, apply, longest, walk
from features.graph.numpy_ops import scalar_values
from features.graph.tables import Call, Picked

GRID_POINTS = 1 << 18
_JOINS: Mapping[Op, Callable[[float, float], float]] = {
    Op.MAX: max,
    Op.MIN: min,
    Op.ADD: operator.add,
}


def warmup(roots: Iterable[Node]) -> Node:
    """The first bar at which all the roots can have a value, as an expression of the genes.

    A series on other bars starts when the data lets it, and is simply missing until then.
    """
    roots = list(roots)
    first: dict[Node, Node] = {}
    for node in walk(roots):
        starts = [first[arg] for arg in node.args]
        if node.op is Op.AGO:
            first[node] = apply(Op.ADD, starts[0], node.args[1])
        elif node.op in WINDOWS:
            earlier = apply(Op.SUB, node.args[1], ONE)
            first[node] = apply(Op.ADD, starts[0], earlier)
        elif isinstance(call := node.value, Call):
            first[node] = apply(Op.ADD, warmup(call.inputs), call.lookback)
        elif isinstance(node.value, Picked):
            first[node] = node.value.lookback
        elif node.op is Op.FILL:
            first[node] = apply(Op.MIN, *starts)
        else:
            first[node] = longest(starts)
    return longest(first[root] for root in roots)


def largest(node: Node, domains: Mapping[str, Domain], conditions: Sequence[Node] = ()) -> float:
    """The largest value of an expression of genes, where they meet the conditions.

    Conditions that tie too many values to go through are left out, which can only raise it.
    """

    @cache
    def splits(term: Node) -> bool:
        """Splitting a maximum, or a sum of unrelated terms, is exact and keeps each grid small."""
        if term.op in _JOINS and (term.op is Op.MAX or 2 ** len(term.genes) > GRID_POINTS):
            return True  # for a sum or a minimum with too many corners, it gives a bound
        return (
            term.op is Op.ADD
            and set(term.args[0].genes).isdisjoint(term.args[1].genes)
            and not _listable(term, domains, conditions)
        )

    found: dict[Node, float] = {}
    for term in walk([node], descend=splits):
        if splits(term):
            value = _JOINS[term.op](*(found[arg] for arg in term.args))
        elif math.isnan(value := extent(term, domains, _listable(term, domains, conditions))[1]):
            value = extent(term, domains, conditions)[1]  # it has a value only thanks to them
        found[term] = -math.inf if math.isnan(value) else value
    return found[node]


def extent(
    node: Node, domains: Mapping[str, Domain], conditions: Sequence[Node] = ()
) -> tuple[float, float]:
    """The least and the largest value of an expression of genes; NaN if it can be missing.

    Every combination of values that meets the conditions is tried, or where they are too many, a
    grid with all the corners and the defaults.
    """
    tied = tied_to(node.genes, conditions)
    names = sorted(genes_of([node, *tied]), key=lambda name: (domains[name].size, name))
    if 2 ** len(names) > GRID_POINTS and tied:  # even the corners are too many
        return extent(node, domains, _listable(node, domains, tied))
    axes: dict[str, np.ndarray] = {}
    points = GRID_POINTS
    listed = _combinations(names, domains) <= GRID_POINTS
    for place, name in enumerate(names):
        share = GRID_POINTS if listed else max(2, int(points ** (1 / (len(names) - place))))
        spread = domains[name].spread(share)
        if tied and share > 3:
            spread = np.union1d(spread, [domains[name].default])
        axes[name] = spread.reshape(-1, *[1] * place)
        points = max(1, points // len(spread))
    values, allowed = np.broadcast_arrays(scalar_values([node], axes)[node], all_hold(tied, axes))
    if not allowed.any():
        return extent(node, domains)
    return float(values[allowed].min()), float(values[allowed].max())


def _listable(node: Node, domains: Mapping[str, Domain], conditions: Sequence[Node]) -> list[Node]:
    """As many of the conditions on a node's genes as still let every combination be tried."""
    taken: list[Node] = []
    for condition in tied_to(node.genes, conditions):
        names = genes_of([node, condition, *taken])
        if 2 ** len(names) <= GRID_POINTS and _combinations(names, domains) <= GRID_POINTS:
            taken.append(condition)
    return taken


def _combinations(names: Iterable[str], domains: Mapping[str, Domain]) -> float:
    return math.prod(float(domains[name].size) for name in names)
