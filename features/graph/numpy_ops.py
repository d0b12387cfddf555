"""The graph's bar-by-bar operations in NumPy, and with them the values of genes' expressions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.graph.node import Node, Op, walk


def _divide(top: Any, bottom: Any) -> Any:
    return np.where(bottom == 0, np.nan, np.divide(top, bottom))


OPERATIONS: Mapping[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: _divide,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.ABS: np.abs,
    Op.SQRT: np.sqrt,
    Op.LOG: lambda x: np.log(np.where(x > 0, x, np.nan)),
    Op.EXP: lambda x: np.exp(np.where(x < 709, x, np.nan)),
    Op.FLOOR: np.floor,
    Op.SELECT: np.where,
    Op.FILL: lambda a, b: np.where(np.isnan(a), b, a),
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
}


def scalar_values(
    roots: Iterable[Node], genes: Mapping[str, ArrayLike]
) -> dict[Node, NDArray[Any]]:
    """The value of every node under the roots that does not vary by bar.

    A gene may be an array, with an element for each individual. A node with no genes has one value.
    """
    values: dict[Node, NDArray[Any]] = {}
    with np.errstate(all="ignore"):
        for node in walk(roots):
            if node.op is Op.CONST:
                values[node] = np.asarray(node.value)
            elif node.op is Op.GENE:
                values[node] = np.asarray(genes[node.name], dtype=np.float64)
            elif not node.varies:
                values[node] = np.asarray(OPERATIONS[node.op](*(values[a] for a in node.args)))
    return values


class Scalars:
    """Expressions of genes that are worked out often, so their graph is walked only once."""

    def __init__(self, roots: Sequence[Node]) -> None:
        nodes = walk(roots)
        places = {node: place for place, node in enumerate(nodes)}
        constants = scalar_values([node for node in nodes if not node.genes], {})
        self._known: list[Any] = [constants.get(node) for node in nodes]
        self._genes = [(places[node], node.name) for node in nodes if node.op is Op.GENE]
        self._steps = [
            (places[node], OPERATIONS[node.op], [places[arg] for arg in node.args])
            for node in nodes
            if node.genes and node.args
        ]
        self._roots = [places[root] for root in roots]

    def rows(self, genes: Mapping[str, ArrayLike], count: int) -> NDArray[np.float64]:
        """For each of `count` individuals, a row with the value of each root."""
        values = self._known.copy()
        for place, name in self._genes:
            values[place] = np.asarray(genes[name], dtype=np.float64)
        with np.errstate(all="ignore"):
            for place, operation, args in self._steps:
                values[place] = operation(*[values[arg] for arg in args])
        columns = np.empty((len(self._roots), count))
        for column, place in enumerate(self._roots):
            columns[column] = values[place]
        return columns.T
