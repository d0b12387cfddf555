"""A plan's scalars for a population."""

import numpy as np

from backtest.compiler.plan import Plan
from backtest.window import Window
from features import reach
from features.arithmetic import Scalars
from ohlcv.candles import Floats
from ohlcv.errors import InputError
from strategy.rules import Rules


class ScalarRows:
    def __init__(self, rules: Rules, plan: Plan) -> None:
        self._rules, self._count = rules, len(plan.scalars)
        lengths = [use.length for use in rules.windows]
        self._scalars = Scalars([*plan.scalars, *lengths, reach.warmup(rules.roots)])
        self._least = np.array([use.least for use in rules.windows])

    def of(self, population: Floats, window: Window) -> Floats:
        """A row for each individual."""
        rules, count = self._rules, self._count
        values = self._scalars.rows(rules.by_gene(population), len(population))
        scalars, lengths, warmups = values[:, :count], values[:, count:-1], values[:, -1]
        # The kernels do not check their indices, so this is what keeps them inside the tables.
        if not ((lengths >= self._least).all() and (warmups <= window.first).all()):
            raise InputError(
                f"Some values of the genes of {rules.name} give a window that is too short, "
                "or longer than the warm-up. Narrow the genes' ranges."
            )
        return np.ascontiguousarray(scalars)
