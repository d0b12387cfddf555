"""All that the passes make of a strategy, whatever the bars."""

from __future__ import annotations

from functools import lru_cache

from backtest.engines.compiler.plan import plan
from backtest.engines.compiler.scalars import ScalarRows
from backtest.engines.numba.cache import load_compiled
from backtest.engines.numba.codegen import generate
from backtest.engines.numba.layout import blank_levels, blank_rungs
from backtest.engines.numba.series.program import shared_by, write_program
from backtest.engines.numba.tables import Numbering
from features.graph.node import Op
from features.graph.tables import calls
from strategy.rules import Rules


class Compiled:
    def __init__(self, rules: Rules, confirming: bool) -> None:
        self.rules = rules
        self.plan = plan(rules.sides, confirming=confirming, slots=rules.max_positions)
        self.program = write_program(self.plan, rules.domains)
        self.levels, self.rungs = blank_levels(self.plan), blank_rungs(self.plan)
        self.module = load_compiled(source) if (source := generate(self.plan)) else None

        given = self.program.given
        self.hosted = [node for node in given if node.op is Op.TABLE]
        self.hosted_genes = list(dict.fromkeys(name for node in given for name in node.genes))
        self.given_numbering = Numbering([shared_by(n, rules.domains) for n in given], rules.genes)
        self.repeatable = not any(call.custom for call in calls(given))  # a user's may read globals
        self.scalars = ScalarRows(rules, self.plan.scalars)

    def address_of(self, function: str) -> int:
        """Of a generated function, or 0 if the strategy needs none."""
        return int(found.address) if (found := getattr(self.module, function, None)) else 0


_recent = lru_cache(8)(Compiled)


def compile_rules(rules: Rules, *, confirming: bool) -> Compiled:
    compiled = _recent(rules, confirming)
    return (
        compiled if compiled.repeatable or compiled.rules is rules else Compiled(rules, confirming)
    )
