"""All that the passes make of a strategy, whatever the bars."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from backtest.numba_engine.cache import load_compiled
from backtest.numba_engine.codegen import generate
from backtest.numba_engine.layout import MANAGED, ORDERED, blank_levels
from backtest.numba_engine.plan import plan
from backtest.numba_engine.stages import shared_by, write_program
from backtest.numba_engine.variants import Numbering
from backtest.window import Window
from features import reach
from features.arithmetic import Scalars
from features.calls import calls
from features.graph import Op
from ohlcv.candles import Floats
from ohlcv.errors import InputError
from strategy.rules import Rules


class Compiled:
    def __init__(self, rules: Rules, confirming: bool) -> None:
        self.rules = rules
        self.plan = plan(rules.sides, confirming=confirming)
        self.program = write_program(self.plan, rules.domains)
        self.levels = blank_levels(self.plan)
        generates = self.levels[:, [ORDERED, MANAGED]].any()
        self.module = load_compiled(generate(self.plan)) if generates else None

        given = self.program.given
        self.hosted = [node for node in given if node.op is Op.TABLE]
        self.hosted_genes = list(dict.fromkeys(name for node in given for name in node.genes))
        self.given_numbering = Numbering([shared_by(n, rules.domains) for n in given], rules.genes)
        self.repeatable = not any(call.custom for call in calls(given))  # a user's may read globals
        lengths = [use.length for use in rules.windows]
        self._scalars = Scalars([*self.plan.scalars, *lengths, reach.warmup(rules.roots)])
        self._least = np.array([use.least for use in rules.windows])

    def scalars(self, population: Floats, window: Window) -> Floats:
        """A row of the plan's scalars for each individual."""
        rules, count = self.rules, len(self.plan.scalars)
        values = self._scalars.rows(rules.by_gene(population), len(population))
        scalars, lengths, warmups = values[:, :count], values[:, count:-1], values[:, -1]
        # The kernels do not check their indices, so this is what keeps them inside the tables.
        if not ((lengths >= self._least).all() and (warmups <= window.first).all()):
            raise InputError(
                f"Some values of the genes of {rules.name} give a window that is too short, "
                "or longer than the warm-up. Narrow the genes' ranges."
            )
        return np.ascontiguousarray(scalars)


_recent = lru_cache(8)(Compiled)


def compile_rules(rules: Rules, *, confirming: bool) -> Compiled:
    compiled = _recent(rules, confirming)
    return (
        compiled if compiled.repeatable or compiled.rules is rules else Compiled(rules, confirming)
    )
