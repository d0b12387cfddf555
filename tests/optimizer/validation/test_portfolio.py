"""A portfolio's verdict and evidence are of the account, with each trade in its own symbol."""

from dataclasses import replace

import numpy as np
import pytest

import evobt
from evobt import Int, Long, Portfolio, Strategy
from ohlcv.panel import join
from ohlcv.synthetic_basket import simulate_basket
from optimizer.holdout import split_symbols
from optimizer.options import Acceleration
from optimizer.validation.diagnostics.stress import stress_test
from optimizer.validation.searches import Outcome, open_searcher
from optimizer.validation.validate import ValidationOptions, decide
from optimizer.validation.walk_forward import plan_folds, walk_forward
from tests.backtest.support import make_candles, rules_of
from tests.optimizer.studies import solution_for, wander, with_study

approx = pytest.approx


class Rotation(Strategy):
    lookback = Int(60, 240, default=120, step=60)

    def rules(self, bars):
        momentum = bars.close.roc(self.lookback)
        new_month, leads = bars.month() != bars.month().ago(1), momentum.cross_rank() <= 4
        side = Long(enter=new_month & leads, exit=new_month & ~leads, priority=momentum)
        return Portfolio(side, max_positions=4)


def solved(rules, symbols):
    return solution_for(rules, join(symbols).warming_up(rules.warmup), objective="total_return")


def walked(study):
    """With the defaults as every fold's winner."""
    outcome = Outcome(tuple(study.rules.defaults), 1.0, 1.0, 1, 0.0)
    folds = plan_folds(list(study.parts.values()), 3, rolling=False)

    def searcher(tasks):
        yield from [outcome] * len(tasks)

    return walk_forward(study, searcher, folds, seed=1, rolling=False, report=lambda *_: None)[0]


def test_a_portfolio_of_one_has_that_symbols_evidence():
    def side(bars):
        return Long(enter=bars.close < bars.close.sma(5), max_bars=3, stop=0.99 * bars.close)

    alone = solution_for(rules_of(lambda _, bars: side(bars)), wander(3, 400))
    rules = rules_of(lambda _, bars: Portfolio(side(bars), max_positions=1))
    joined = solved(rules, {"A": wander(3, 400)})
    for name in ("total_return", "drift_return", "excess_t", "excess_t_at_close"):
        assert getattr(walked(joined.study), name) == approx(getattr(walked(alone.study), name))
    for name in ("late_return", "best_trade_share", "break_even_bp"):
        assert getattr(stress_test(joined), name) == approx(getattr(stress_test(alone), name))


@pytest.mark.parametrize(("held", "drift"), [("up", 0.002), ("down", 0.0005)])
def test_the_drift_is_each_symbols_own_unless_that_of_all_is_higher(held, drift):
    symbols = {}
    for name, rate in (("down", -0.001), ("up", 0.002)):
        close = 100 * (1 + rate) ** np.arange(200)
        columns = {"close": close, "open": close / (1 + rate), "volume": [name == held] * 200}
        symbols[name] = make_candles(columns)
    rules = rules_of(lambda _, bars: Portfolio(Long(enter=bars.volume > 0), max_positions=1))
    walk = walked(solved(rules, symbols).study)
    assert walk.drift_return == approx((1 + drift) ** (120 - 3) - 1, rel=1e-3)
    assert set(walk.folds[0].test["portfolio"]) >= {"max_positions"}
    assert "symbols" not in walk.folds[0].test["portfolio"] | walk.folds[0].train["portfolio"]


@pytest.mark.parametrize("sign", [1, -1])
def test_with_no_skill_neither_winners_nor_losers_lead_their_drift(sign):
    def rules(_, bars):
        leads = (sign * bars.close.roc(100)).cross_rank() <= 20
        return Portfolio(Long(enter=leads, exit=~leads), max_positions=20)

    leads = []
    for seed in range(4):
        # Opposite halves leave no market, whose swings would hide a bias of many standard errors.
        returns = np.random.default_rng(seed).normal(0, 0.01, (40, 700))
        closes = 100 * np.cumprod(1 + np.vstack([returns, -returns]), axis=1)
        symbols = {f"S{n}": make_candles({"close": close}) for n, close in enumerate(closes)}
        leads.append(walked(solved(rules_of(rules), symbols).study).excess_t)
    assert -1.5 < np.mean(leads) < 1


def test_late_entries_keep_the_priority_of_their_signal():
    def rules(_, bars):
        side = Long(enter=bars.volume > 1, max_bars=1, priority=bars.volume)
        return Portfolio(side, max_positions=1)

    symbols = {
        "A": make_candles({"close": [100, 100, 100, 100, 50, 50], "volume": [0, 2, 1, 0, 0, 0]}),
        "B": make_candles({"close": [100, 100, 100, 100, 120, 120], "volume": [0, 3, 0, 0, 0, 0]}),
    }
    found = stress_test(solved(rules_of(rules), symbols))
    assert (found.total_return, found.late_return) == (0, approx(0.2))


def test_wicks_and_ambiguous_exits_are_those_of_each_trades_own_symbol():
    def side(bars):
        return Long(enter=bars.close > 0, stop=0.99 * bars.close, target=1.01 * bars.close)

    symbols = {}
    for seed, name in enumerate("ABC"):
        real = wander(seed, 300)
        wicks = 1 + 0.04 * (np.random.default_rng(seed).random((2, 300)) < [[0.1], [0.2]])
        tips = {"high": real.columns["high"] * wicks[0], "low": real.columns["low"] / wicks[1]}
        symbols[name] = replace(real, columns={**real.columns, **tips}).take(slice(40 * seed, None))
    apart = stress_test(solution_for(rules_of(lambda _, bars: side(bars)), *symbols.values()))
    rules = rules_of(lambda _, bars: Portfolio(side(bars), max_positions=4))
    found = stress_test(solved(rules, symbols))
    assert found.trades == apart.trades
    assert found.wick_trades == apart.wick_trades > 0
    assert found.ambiguous_exits == apart.ambiguous_exits > 0


def test_wider_ranges_lengthen_each_symbols_warm_up():
    def rules(self, bars):
        return Portfolio(
            Long(enter=bars.close > bars.close.sma(self.n), max_bars=2), max_positions=2
        )

    own, widest = (rules_of(rules, n=Int(5, most, default=5)) for most in (6, 60))
    symbols = {"A": wander(1, 400), "B": wander(2, 400).take(slice(200, None))}
    parts = split_symbols({"portfolio": join(symbols)}, own.warmup, None, None, 0)
    study, searched = with_study(solved(own, symbols), parts=parts).study, []

    def watching(study):
        searched.extend(each.warmup for each in study.symbols.values())
        return open_searcher(study, Acceleration(engine="numba", workers=1))

    decide(study, ValidationOptions(permutations=1, folds=1), watching, widest=widest)
    assert searched == [widest.warmup]


@pytest.mark.parametrize(("edge", "verdict"), [(True, "edge"), (False, "no edge")])
def test_a_rotation_is_believed_only_where_winners_keep_winning(edge, verdict):
    run = evobt.optimize(Rotation, simulate_basket(8, edge=edge), population=4, seed=1)
    found = evobt.validate(run, folds=3)
    assert found.verdict == verdict
    assert "leaves out those that died" in found.reasons[-1]
    assert found.intervals["trades"] == len(run.holdout.trades)
    assert found.deflation["sharpe"] == approx(run.train.metrics["sharpe"])
    assert found.fragility["total_return"] == approx(run.train.metrics["total_return"])
    assert found.walk_forward["folds"][-1]["test"]["to"] == run.holdout.end
