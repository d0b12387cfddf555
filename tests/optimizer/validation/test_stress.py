"""Cases that are small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from backtest.costs import Costs
from evobt import Choice, Float, Int, Long, Short
from features.genes.constraints import Constraint
from features.graph.node import Node, Op, apply, const
from optimizer.validation.diagnostics.stress import stress_test
from tests.backtest.support import make_candles, rules_of
from tests.optimizer.studies import solution_for, with_study

approx = pytest.approx


def on_signal(side=Long, **parts):
    """It enters after each bar with a volume of 1. The parts are multiples of the close."""

    def rules(self, bars):
        levels = {name: times * bars.close for name, times in parts.items()}
        return side(enter=bars.volume > 0, max_bars=1, **levels)

    return rules_of(rules)


def bars_of(*rows, mirrored=False):
    """Rows of open, high, low, close and volume. Mirrored about 100, they suit a short."""
    opens, high, low, close, volume = np.array(rows, dtype=float).T
    if mirrored:
        opens, high, low, close = 200 - opens, 200 - low, 200 - high, 200 - close
    return make_candles({"open": opens, "high": high, "low": low, "close": close, "volume": volume})


STEPS = make_candles(
    {"close": [100, 100, 120, 108, 100, 110, 110], "volume": [1, 0, 0, 1, 0, 0, 0]}
)


def test_the_best_trade_and_the_cost_that_ends_the_profit():
    found = stress_test(solution_for(on_signal(), STEPS))
    assert (found.trades, found.total_return) == (2, approx(1.2 * 1.1 - 1))
    assert found.best_trade_share == approx(0.2 / 0.32)
    each = 1.32**0.5  # two trades, each of which keeps (1 - fee) / (1 + fee)
    even = 1e4 * (each - 1) / (each + 1)
    assert found.break_even_bp == approx(even, abs=0.01)
    costly = stress_test(solution_for(on_signal(), STEPS, costs=Costs(30, 0)))
    assert (costly.cost_bp, costly.break_even_bp) == (30, approx(even, abs=0.01))


def test_several_symbols_share_the_profit():
    loser = make_candles({"close": [100, 100, 90, 90, 90, 90, 90], "volume": [1] + [0] * 6})
    found = stress_test(solution_for(on_signal(), STEPS, loser))
    assert (found.trades, found.total_return) == (3, approx(0.11))
    assert found.best_trade_share == approx(0.2 / 0.22)


def test_late_entries_fill_one_open_later():
    found = stress_test(solution_for(on_signal(), STEPS, objective="total_return"))
    assert found.late_return == found.late_score == approx(108 / 120 * 110 / 110 - 1)


def test_a_late_entry_follows_a_signal_on_the_first_bar_after_the_warmup():
    rules = rules_of(lambda self, bars: Long(enter=bars.close > bars.close.ago(2), max_bars=1))
    candles = make_candles({"close": [10, 30, 20, 20, 16, 12, 9]})
    found = stress_test(solution_for(rules, candles))
    assert (found.total_return, found.late_return) == approx((16 / 20 - 1, 12 / 16 - 1))


def test_an_entry_that_its_exit_blocked_is_not_made_late():
    rules = rules_of(lambda self, bars: Long(enter=bars.volume > 0, exit=bars.close < 105))
    candles = make_candles({"close": [100, 110, 120, 130, 140], "volume": [1, 0, 0, 0, 0]})
    assert stress_test(solution_for(rules, candles, winner={})).late_return == 0


@pytest.mark.parametrize(("side", "sign"), [(Long, 1), (Short, -1)])
def test_only_fills_in_long_wicks_count(side, sign):
    quiet, signal = (100, 101, 99, 100, 0), (100, 101, 99, 100, 1)
    candles = bars_of(
        *(signal, (100, 103.5, 100, 100, 0), quiet),  # in a wick under twice the usual range
        *(signal, (100, 110, 100, 104, 0), quiet),  # in the body of a bar with a long wick
        *(signal, (100, 120, 100, 101, 0), quiet),
        mirrored=sign < 0,
    )
    found = stress_test(solution_for(on_signal(side, target=1 + sign * 0.03), candles))
    assert (found.trades, found.wick_trades) == (3, 1)
    assert found.wick_share == approx(1.03**2 * 0.03 / (1.03**3 - 1))


def test_a_limit_order_filled_by_a_spike_counts():
    candles = bars_of((100, 101, 99, 100, 1), (100, 100, 80, 99, 0), (99, 99, 99, 99, 0))
    found = stress_test(solution_for(on_signal(enter_limit=0.9), candles))
    assert (found.total_return, found.wick_share) == approx((0.1, 1))


@pytest.mark.parametrize(("side", "sign"), [(Long, 1), (Short, -1)])
def test_an_exit_is_ambiguous_only_if_the_open_lay_between_both_levels(side, sign):
    signal = (100, 100, 100, 100, 1)
    candles = bars_of(
        *(signal, (100, 104, 94, 100, 0)),  # the stop alone
        *(signal, (100, 105, 95, 100, 0)),  # both
        *(signal, (92, 106, 91, 100, 0)),
        *(signal, (107, 108, 94, 100, 0)),
        mirrored=sign < 0,
    )
    rules = on_signal(side, stop=1 - sign * 0.045, target=1 + sign * 0.045)
    found = stress_test(solution_for(rules, candles))
    assert (found.trades, found.ambiguous_exits) == (4, 1)


def holding(gains, **genes):
    """A study of one trade, which returns `gains[n - 1]` if it is held for n bars."""
    close = [100, 100, *(100 + 100 * gain for gain in gains)]
    candles = make_candles({"close": close, "volume": [1] + [0] * (len(close) - 1)})

    def rules(self, bars):
        idle = self.idle if genes else 0
        return Long(enter=bars.volume > 0.5 * idle, max_bars=self.hold)

    return solution_for(
        rules_of(rules, hold=Int(1, len(gains)), **genes), candles, objective="total_return"
    )


@pytest.mark.parametrize(
    ("gains", "kept", "shape", "bound"),
    [
        ([0, 0.08, 0.1, 0.09, 0], 0.85, "plateau", None),
        ([0.09, 0.03, 0.1, -0.01, 0.09], 0.1, "needle", None),
        ([0.01, 0.02, 0.03, 0.04, 0.05], 0.8, "plateau", "high"),
        ([0.1, 0.02, 0, 0, 0], 0.2, "needle", "low"),
    ],
)
def test_a_plateau_is_told_from_a_needle(gains, kept, shape, bound):
    (curve,) = stress_test(holding(gains)).curves
    assert (curve.values, curve.scores) == ([1, 2, 3, 4, 5], approx(gains))
    assert (curve.kept, curve.shape, curve.bound) == (approx(kept), shape, bound)


def test_a_lower_score_leads_the_typical_one_where_lower_is_better():
    solution = holding([0, 0, 0, 0, 0])
    solution = solution_for(
        solution.study.rules, solution.study.parts["S0"].candles, objective="exposure"
    )
    found = stress_test(solution)
    assert (found.score, found.baseline_score) == approx((1 / 6, 3 / 6))
    assert found.curves[0].kept == approx(0.5)


@pytest.mark.parametrize("idle", [Float(0.0, 1.0, default=0.0), Choice([0, 0.5, 1])])
def test_a_gene_that_changes_nothing_is_flat_and_not_stuck(idle):
    solution = holding([0, 0.1, 0], idle=idle)
    curve = stress_test(replace(solution, winner=solution.study.rules.encode({"hold": 2}))).curves[
        1
    ]
    assert (curve.shape, curve.bound) == ("flat", None)


def test_a_curve_keeps_to_the_constraints():
    solution = holding([0, 0.08, 0.1, -0.5, 0])
    below_four = Constraint(apply(Op.LT, Node(Op.GENE, value="hold"), const(4)), "hold < 4")
    rules = replace(solution.study.rules, constraints=(below_four,))
    (curve,) = stress_test(with_study(solution, rules=rules)).curves
    assert (curve.values, curve.kept) == ([1, 2, 3], approx(0.8))
