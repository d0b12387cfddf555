"""The verdict and its evidence with rungs, units, instruments and fills at the close."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import Add, Int, Long, Short, Strategy, account, trade
from ohlcv.instruments import Instrument
from optimizer.replays import Replays
from optimizer.run import solution_of
from optimizer.validation.diagnostics.stress import stress_test
from optimizer.validation.multiple_testing import count_attempts
from optimizer.validation.validate import ValidationOptions, decide
from optimizer.wipeouts import Wipeouts
from tests.backtest.support import make_candles, rules_of
from tests.optimizer.studies import solution_for
from tests.optimizer.validation.test_portfolio import walked
from tests.optimizer.validation.test_verdict import LOCAL

approx = pytest.approx


class Bounce(Strategy):
    hold = Int(1, 2, default=1)

    def rules(self, bars):
        return Long(enter=bars.close < bars.close.ago(1), max_bars=self.hold, fill="close")


def solved(side, candles, instrument=None):
    rules = replace(rules_of(lambda _, bars: side(bars)), has_instruments=bool(instrument))
    return solution_for(rules, replace(candles, instrument=instrument), objective="total_return")


def rising(rate=0.002, **columns):
    close = 100 * (1 + rate) ** np.arange(200)
    opens = close / (1 + rate)
    return make_candles({"open": opens, "low": opens, "close": close, **columns})


def test_bid_ask_bounce_is_no_edge():
    random = np.random.default_rng(1)
    middle = 100 * np.exp(random.normal(0, 0.004, 1001).cumsum())
    opens, close = [middle[:-1], middle[1:]] * (1 + 0.004 * random.choice([-1, 1], (2, 1000)))
    prices = {"open": opens, "high": np.fmax(opens, close), "low": np.fmin(opens, close)}
    bars = pd.DataFrame(prices | {"close": close}, pd.date_range("2020", periods=1000, tz="UTC"))
    run = evobt.optimize(Bounce, bars, population=4, seed=1, fee_bp=0, slippage_bp=0)
    found = evobt.validate(run, permutations=19, folds=2)
    assert found.walk_forward["excess_t"] > 4
    assert found.verdict == "no edge"
    assert found.walk_forward["next_open_return"] < found.walk_forward["total_return"] / 4
    assert any("at the next open" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    "costs",
    [
        {"fee_per_unit": 5},
        {"min_fee": 5},
        {"spread": 0.2},
        {"spread": "spread"},
        {"tick": 0.05, "slippage_ticks": 2},
    ],
)
def test_an_instruments_costs_are_stressed(costs):
    columns = {"close": [99, 99, 101, 101], "volume": [1, 0, 0, 0], "spread": [0.2] * 4}
    future = Instrument(multiplier=50, lot=1, **costs)
    solution = solved(
        lambda bars: Long(enter=bars.volume > 0, max_bars=1, units=1), make_candles(columns), future
    )
    found = stress_test(solution)  # each fill costs 5 on 5,000, and the trade makes 100
    assert (found.cost_bp, found.break_even_bp) == (approx(10), approx(100, rel=0.01))


def test_entries_that_read_the_account_and_market_adds_can_be_late():
    def side(bars):
        enter, add = (bars.volume == 1) & (account.drawdown < 0.5), Add(when=bars.volume == 2)
        return Long(enter=enter, add=add, units=10)

    columns = {"close": [100, 100, 110, 130, 160, 160], "volume": [1, 2, 0, 0, 0, 0]}
    found = stress_test(solved(side, make_candles(columns)))
    assert (found.total_return, found.late_return) == (approx(0.06 + 0.05), approx(0.05 + 0.03))


def test_the_profits_of_fixed_units_add_up_over_the_folds():
    bars = rising(0.01)
    walk = walked(solved(lambda bars: Long(enter=bars.close > 0, units=10), bars).study)
    close = bars.columns["close"]
    profit = 10 * sum(close[first + 39] - close[first] for first in (80, 120, 160))
    assert walk.total_return == approx(profit / 10_000)


@pytest.mark.parametrize("fill", ["open", "close"])
def test_the_drift_counts_the_units_that_were_added(fill):
    def side(bars):
        add = Add(5, when=trade.bars >= 1)
        return Long(enter=bars.close > 0, add=add, units=1, max_bars=3, fill=fill)

    walk = walked(solved(side, rising(), Instrument(multiplier=5)).study)
    assert walk.drift_return == approx(walk.total_return, rel=1e-6)


def test_funding_is_earned_but_is_part_of_the_drift():
    bars = rising(0, funding=[0.001] * 200)
    short = solved(lambda bars: Short(enter=bars.close > 0), bars, Instrument(funding="funding"))
    walk = walked(short.study)
    assert walk.total_return > 0.1
    # Each stretch's entry comes after that bar's funding.
    assert walk.drift_return == approx(walk.total_return, rel=0.04)
    options = ValidationOptions(permutations=99, folds=3)
    assert decide(short.study, options, LOCAL).verdict.word != "edge"


@pytest.mark.parametrize(("low", "maintenance"), [(0.8, None), (0.92, 0.05)])
def test_a_wipeout_is_vetoed_and_a_liquidation_is_counted(low, maintenance):
    bars = rising()
    bars = replace(bars, columns={**bars.columns, "low": bars.columns["open"].copy()})
    bars.columns["low"][150] *= low
    future = Instrument(margin=0.1, maintenance_margin=maintenance)
    solution = solved(lambda bars: Long(enter=bars.close > 0, units=1e6, max_bars=1), bars, future)
    study, winner = solution.study, solution.winner
    metrics = Replays.on_training(study).metrics(winner[None])[:, 0]
    vetoed = Wipeouts(study.rules, list(study.parts.values()), study.costs)(winner, metrics)
    walk, called = walked(study), int(bool(maintenance))
    assert (vetoed, walk.wipeouts) == (not called, 1 - called)
    assert walk.liquidations == stress_test(solution).liquidations == called


def test_another_set_of_symbols_is_another_attempt(tmp_path):
    def looks(*names):
        data = {name: f"demo:{name}" for name in names}
        options = {"population": 4, "generations": 1, "seed": 1, "min_trades": 0}
        run = evobt.optimize("ema_cross", data, out=tmp_path / "-".join(names), **options)
        return count_attempts(solution_of(run).study, [tmp_path], None).attempts

    assert [looks("edge", "noise"), looks("noise", "edge"), looks("edge")] == [1, 1, 2]
