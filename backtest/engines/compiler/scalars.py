"""A population's scalars, and the checks that every engine makes before it runs one."""

from collections.abc import Sequence

import numpy as np

from backtest.window import Window
from features import warmup
from features.graph.node import Node
from features.graph.numpy_ops import Scalars
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from strategy.rules import Rules


class ScalarRows:
    def __init__(self, rules: Rules, nodes: Sequence[Node]) -> None:
        self._rules, self._count = rules, len(nodes)
        lengths = [use.length for use in rules.windows]
        self._scalars = Scalars([*nodes, *lengths, warmup.warmup(rules.roots)])
        self._least = np.array([use.least for use in rules.windows])

    def of(self, population: Floats, window: Window, bars: int) -> Floats:
        """A row for each individual, if all of them can be run on this window of so many bars."""
        # The kernels do not check their indices, so these tests keep them inside the tables.
        if not 0 <= window.first <= window.last < bars:
            raise IndexError(f"{window} lies outside {bars} bars")
        rules, count = self._rules, self._count
        values = self._scalars.rows(rules.by_gene(population), len(population))
        scalars, lengths, warmups = values[:, :count], values[:, count:-1], values[:, -1]
        if not ((lengths >= self._least).all() and (warmups <= window.first).all()):
            raise InputError(
                f"Some values of the parameters of {rules.name} give a window that is too short, "
                "or longer than the warm-up. Narrow the parameters' ranges."
            )
        return np.ascontiguousarray(scalars)
