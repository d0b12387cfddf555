"""Telling a fraction, such as 0.02 for 2%, from a number that is measured in price."""

from features.graph.node import WINDOWS, Node, Op, walk
from ohlcv.candles import PRICES

_PRICES = (*PRICES, "entry_price", "best")
_OF_FIRST = (*WINDOWS, Op.AGO, Op.AT_SIGNAL, Op.ABS, Op.FLOOR)
_OF_ALL = (Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.FILL, Op.SELECT)


def is_in_price(root: Node) -> bool:
    """Whether a number is surely measured in price, as an ATR is and an ATR over the close is not.

    Its values could not tell, since the ATR of a cheap coin looks just like a fraction.
    """
    powers: dict[Node, float | None] = {}  # of the price, or None where that is not known
    for node in walk([root]):
        parts = [powers[arg] for arg in node.args]
        power = None
        if not node.varies:
            power = 0.0
        elif node.op in (Op.COLUMN, Op.TRADE):
            power = 1 if node.name in _PRICES else None
        elif node.op in _OF_FIRST:
            power = parts[0]
        elif node.op in (Op.MUL, Op.DIV) and parts[0] is not None and parts[1] is not None:
            power = parts[0] + (parts[1] if node.op is Op.MUL else -parts[1])
        elif node.op in _OF_ALL:  # a plain number among them takes the unit of the others
            found = {powers[arg] for arg in node.args if arg.varies and not arg.is_condition}
            power = found.pop() if len(found) == 1 else None if found else 0
        powers[node] = power
    return powers[root] == 1
