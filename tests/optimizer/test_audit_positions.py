"""Findings on rungs, units, lots and rules that read the account."""

import json
from dataclasses import replace

import numpy as np
import pytest

import evobt
from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.engines.numpy_series import Host
from backtest.open_trades import OpenTrades
from backtest.records import FACTS
from backtest.signal_funnel import explain_no_trades
from backtest.window import Window
from evobt import Add, Float, Long, Portfolio, Reduce, Short, account, last_trade, trade, where
from features.trade import for_side
from ohlcv.instruments import Instrument
from ohlcv.panel import join
from optimizer.audit import audit
from optimizer.audit.sample import Sample
from tests.backtest.support import rules_of
from tests.optimizer.studies import wander

BARS = wander(1, 900)
PANEL = join({"A": BARS, "B": wander(2, 900).take(slice(100, None))})
FUTURE = Instrument(multiplier=50, lot=1)


def dips(bars, *, side=Long, only=None, **parts):
    enter = bars.close < bars.close.sma(10)
    return side(enter=enter if only is None else enter & only, max_bars=8, **parts)


def traced(function, instrument=None, **genes):
    return replace(rules_of(function, **genes), has_instruments=bool(instrument))


def findings(function, instrument=None, capital=10_000, **genes):
    bars, rules = replace(BARS, instrument=instrument), traced(function, instrument, **genes)
    return audit(rules, bars, costs=Costs(capital=capital))


def faults(parts, *arguments, **keywords):
    found = findings(lambda _, bars: dips(bars, **parts), *arguments, **keywords)
    return {finding.kind: finding.message for finding in found if finding.fault}


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        ({"add": Add(stop=1.01 * trade.first_price)}, "unfunded_add"),
        ({"add": Add(stop=1.5 * trade.first_price), "size": 0.3}, "unfilled_rung"),
        ({"add": Add(stop=0.98 * trade.first_price), "size": 0.3}, "wrong_side"),
        ({"add": Add(limit=0.02), "size": 0.3}, "far_level"),
        ({"add": Add(when=trade.profit > 2), "size": 0.3}, "never_true"),
        ({"reduce": Reduce(0.5, limit=1.01 * trade.first_price), "side": Short}, "wrong_side"),
        (
            {
                "reduce": Reduce(0.5, limit=1.02 * trade.first_price),
                "moving_target": trade.take_profit(0.01),
            },
            "unfilled_rung",
        ),
        ({"only": account.drawdown < 0.03}, "locked_out"),
        ({"only": last_trade.profit > 0}, "locked_out"),
        ({"size": where(last_trade.losing_streak >= 2, 0, 1)}, "locked_out"),
        ({"units": 1000}, "too_many_units"),
    ],
)
def test_a_mistake_gets_one_fault(parts, kind):
    assert set(faults(parts)) == {kind}


def test_a_pause_that_ends_and_a_net_that_is_never_needed_are_no_faults():
    rested = (last_trade.losing_streak < 2) | (last_trade.bars_ago >= 20)
    found = findings(lambda _, bars: dips(bars, only=rested & (account.drawdown < 0.9)))
    assert [(each.kind, each.fault) for each in found] == [("always_true", False)]


def test_lots_are_judged_by_the_capital():
    half = {"units": 1, "reduce": Reduce(0.5, when=trade.bars >= 2)}
    assert "it can hold 1,000" in faults(half, FUTURE, 1000)["under_lot"]
    assert "Reduce 1 of Long is rounded down" in faults(half, FUTURE, 1e5)["under_lot"]
    assert "units was under a lot" in faults({"units": 0.5}, FUTURE)["under_lot"]
    assert not faults(half | {"units": 2}, replace(FUTURE, margin=0.05))


def test_a_gene_of_a_rung_is_used_in_each_symbols_own_trades():
    def rules(self, bars):
        add = Add(limit=trade.at_signal(bars.close) * (1 - self.step))
        reduce = Reduce(1, limit=1.02 * trade.entry_price)
        return Portfolio(dips(bars, add=add, reduce=reduce, size=0.2), max_positions=2)

    assert not audit(rules_of(rules, step=Float(0.005, 0.02, default=0.01)), PANEL)


@pytest.mark.parametrize("fill", ["open", "close"])
def test_the_accounts_history_is_what_the_engine_read(fill):
    def rules(_, bars):
        add = Add(limit=0.99 * trade.first_price)
        side = dips(bars, exit=account.day_return() < -0.005, add=add, size=0.3, fill=fill)
        return Portfolio(side, max_positions=2)

    sample = Sample(rules_of(rules), PANEL, Window(0, 899), Costs(0, 0))
    _, held = next(sample.traded(sample.rules.sides[0]))
    for name in (name for name in FACTS if "." in name):
        figures = held.account(f"{name}(UTC)" if "day" in name else name)
        closes = ~held.at_fill
        np.testing.assert_allclose(figures[held.bar][closes], held.facts[name][closes], atol=1e-9)


def test_a_backtest_with_no_trades_names_the_money_and_the_account():
    def explained(instrument, **parts):
        rules = traced(lambda _, bars: dips(bars, **parts), instrument)
        bars = replace(BARS, instrument=instrument)
        return explain_no_trades(rules, bars, rules.defaults, Window(9, 899), Costs(capital=2000))

    assert "could not pay for a lot: it can hold 2,000" in explained(FUTURE)
    assert "size was under a lot: worth 20," in explained(Instrument(lot=1), size=0.01)
    assert "never  last_trade.profit > 0" in explained(None, only=last_trade.profit > 0)


@pytest.mark.parametrize("name", ["cautious-euro", "rsi2-stocks", "scale-out-one", "turtle-stocks"])
def test_sound_strategies_have_no_faults(shared, name):
    folder = shared / "golden-account"
    case = json.loads((folder / f"{name}.json").read_text())
    data = {symbol: shared / "data" / path for symbol, path in case["data"].items()}
    window = {"start": case["from"], "end": case["to"]}
    assert not evobt.check(str(folder / case["strategy"]), data, **window, **case["options"]).faults


def test_a_net_profit_is_known_at_every_fill_and_close():
    rules = traced(lambda _, bars: dips(bars, exit=trade.net_profit > 0.01))
    replay = open_engine(rules, BARS).replay(rules.defaults, Window(10, 200), Costs())
    held = OpenTrades.of(replay, 1, Host(BARS), {})
    profits = held.read(for_side(trade.net_profit._node, 1))
    assert held.at_fill.any()
    assert np.isfinite(profits).all()
