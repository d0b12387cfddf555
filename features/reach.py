"""How far back a graph reaches, and the range of an expression of genes."""

import math
from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from features import graph
from features.arithmetic import scalar_values
from features.calls import Call
from features.domain import Domain
from features.graph import Node, Op

GRID_POINTS = 1 << 18


def warmup(roots: Iterable[Node]) -> Node:
    """The first bar at which all the roots can have a value, as an expression of the genes.

    A series on other bars starts when the data lets it, and is simply missing until then.
    """
    roots = list(roots)
    first: dict[Node, Node] = {}
    for node in graph.walk(roots):
        starts = [first[arg] for arg in node.args]
        if node.op is Op.AGO:
            first[node] = graph.apply(Op.ADD, starts[0], node.args[1])
        elif node.op in graph.WINDOWS:
            earlier = graph.apply(Op.SUB, node.args[1], graph.ONE)
            first[node] = graph.apply(Op.ADD, starts[0], earlier)
        elif isinstance(call := node.value, Call):
            first[node] = graph.apply(Op.ADD, warmup(call.inputs), call.lookback)
        elif node.op is Op.FILL:
            first[node] = graph.apply(Op.MIN, *starts)
        else:
            first[node] = _latest(starts)
    return _latest(first[root] for root in roots)


def largest(node: Node, domains: Mapping[str, Domain]) -> float:
    """The largest value of an expression of genes."""
    total = -math.inf
    # Splitting a maximum, or a sum of unrelated terms, is exact and keeps each grid small.
    for term in graph.walk([node], descend=lambda part: part.op is Op.MAX):
        if term.op is Op.MAX:
            continue
        if term.op is Op.ADD and not set(term.args[0].genes) & set(term.args[1].genes):
            value = largest(term.args[0], domains) + largest(term.args[1], domains)
        else:
            value = extent(term, domains)[1]
        total = max(total, value)
    return total


def extent(node: Node, domains: Mapping[str, Domain]) -> tuple[float, float]:
    """The least and the largest value of an expression of genes; NaN if it can be missing.

    Every combination of values is tried, or where they are too many, a grid with all the corners.
    """
    axes: dict[str, np.ndarray] = {}
    points = GRID_POINTS
    for place, name in enumerate(sorted(node.genes, key=lambda name: domains[name].size)):
        share = max(2, int(points ** (1 / (len(node.genes) - place))))
        spread = domains[name].spread(share)
        axes[name] = spread.reshape(-1, *[1] * place)
        points = max(1, points // len(spread))
    values = scalar_values([node], axes)[node]
    return float(values.min()), float(values.max())


def _latest(starts: Iterable[Node]) -> Node:
    distinct = [start for start in dict.fromkeys(starts) if start != graph.ZERO]
    return reduce(lambda a, b: graph.apply(Op.MAX, a, b), distinct) if distinct else graph.ZERO
