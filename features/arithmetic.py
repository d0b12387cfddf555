"""The graph's bar-by-bar operations in NumPy, and with them the values of genes' expressions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from features.graph import Node, Op, walk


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
