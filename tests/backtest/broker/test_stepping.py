"""The broker as plain Python, as compiled code on every bar, and as compiled code that skips."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from backtest import broker
from backtest.broker import step
from backtest.broker.state import Bar, Reading, new_book, new_order, terms_of
from backtest.costs import Costs, accrual
from backtest.engines.base import open_engine
from backtest.engines.numba import intrinsics
from backtest.records import FillKind, Reason
from backtest.window import Window
from evobt import Float, Int, Long, Short, trade
from ohlcv.candles import PRICES
from tests.backtest.support import make_candles, rules_of
from tests.backtest.wandering import bracketing, fading, mixed, traced, wander

COSTS = Costs(fee_bp=4, slippage_bp=7, maker_fee_bp=1, long_rate_pct=300, short_rate_pct=-80)


def test_stepped_from_python_it_makes_the_engines_trades():
    def function(self, bars):
        rising = bars.close > bars.open
        return Long(rising, stop=bars.close - 1, trail=1.5, max_bars=4), Short(~rising, exit=rising)

    candles, window = wander(), Window(0, 129)
    engine = open_engine(rules_of(function), candles)
    replay = engine.replay(np.empty(0), window, COSTS)

    book, terms = new_book(new_order(1), new_order(-1), room=400), terms_of(COSTS)
    book.long.trail, book.long.max_bars = 1.5, 4
    closes, accrued, position = candles.columns["close"], accrual(candles), book.position
    for t in range(len(candles)):
        prices = (candles.columns[name][t] for name in PRICES)
        bar = Bar(t, *prices, closes[t - 1], accrued.at_open[t], accrued.at_close[t], t - 1)
        rising = bar.close > bar.open
        if position.side:
            step.at_open(book, terms, bar)
        step.enter(book, terms, bar, book.account.cash)
        if position.side:
            step.see_extremes(position, terms, bar)
            step.in_bar(book, terms, bar)
        if position.side:
            reading = Reading(position.side < 0 and rising, math.nan, math.nan)
            step.at_close(book, terms, bar, reading)
        if step.may_enter(book, t):
            book.long.stop = bar.close - 1
            step.place_orders(book, terms, bar.close, rising, not rising)
    step.at_end(book, terms, bar)

    stepped = book.trades[: book.account.trades]
    assert set(stepped["reason"]) >= {Reason.SIGNAL, Reason.TIME, Reason.STOP}
    for name in set(stepped.dtype.names) - {"stop", "target"}:
        assert stepped[name].tolist() == replay.trades[name].tolist(), name


def leveraged(self, bars):
    """Nothing but ruin ends some of these trades, and the short's exit reads the trade."""
    both = {"size": self.size, "max_leverage": 60}
    rising = bars.close > bars.close.ago(1)
    return (
        Long(rising, max_bars=self.bars, **both),
        Short(~rising, exit=trade.bars >= self.bars, **both),
    )


def halting(candles, random):
    halted = np.convolve(random.random(len(candles)) < 0.03, np.ones(4), "same") > 0
    traded = np.maximum.accumulate(np.where(halted, 0, np.arange(len(candles))))
    closes = candles.columns["close"][traded]
    columns = {name: np.where(halted, closes, candles.columns[name]) for name in PRICES}
    return replace(candles, columns=columns, halted=halted)


@pytest.mark.parametrize("halts", [False, True])
@pytest.mark.parametrize("function", [bracketing, fading, mixed, leveraged])
def test_skipping_bars_changes_no_bit_of_a_tally(function, halts):
    random, genes = np.random.default_rng(5), {"size": Float(0.5, 60), "bars": Int(1, 600)}
    rules = rules_of(function, **genes) if function is leveraged else traced(function)
    candles = halting(wander(900), random) if halts else wander(900)
    population = np.array([[g.from_unit(random.random()) for g in rules.genes] for _ in range(40)])
    engine, reasons = open_engine(rules, candles), set()
    for costs in (Costs(), COSTS, replace(COSTS, short_rate_pct=1000, close_fills=True)):
        window = Window(rules.warmup + int(random.integers(50)), 899 - int(random.integers(50)))
        for individual, tally in zip(
            population, engine.score(population, window, costs), strict=True
        ):
            replay = engine.replay(individual, window, costs)
            assert replay.tally.tobytes() == tally.tobytes()
            reasons |= set(replay.trades["reason"])
    assert (Reason.RUIN if function is leveraged else Reason.STOP) in reasons


def test_a_holding_cost_can_ruin_on_a_filler_bar_that_a_scan_would_pass():
    rules = rules_of(lambda self, bars: Long(bars.close > 0))
    candles = replace(make_candles({"close": [100] * 60}), halted=np.arange(60) > 3)
    engine, arguments = (
        open_engine(rules, candles),
        (Window(0, 59), Costs(0, 0, long_rate_pct=1000)),
    )
    replay = engine.replay(np.empty(0), *arguments)
    assert replay.trades[["exit_bar", "reason"]].tolist() == [(37, Reason.RUIN)]  # 36.5 days
    assert engine.score(np.empty((1, 0)), *arguments).tobytes() == replay.tally.tobytes()


@pytest.mark.parametrize("function", [bracketing, fading, mixed])
def test_the_fills_alone_account_for_the_equity(function):
    rules, candles = traced(function), wander(600)
    costs = Costs(maker_fee_bp=1)
    replay = open_engine(rules, candles).replay(rules.defaults, Window(10, 599), costs)
    fills, cash, units = replay.fills, np.zeros(600), np.zeros(600)
    np.add.at(cash, fills["bar"], -fills["units"] * fills["price"] - fills["fee"])
    np.add.at(units, fills["bar"], fills["units"])
    equity = 1 + cash.cumsum() + units.cumsum() * candles.columns["close"]
    assert len(fills) == 2 * len(replay.trades) > 20
    assert fills["trade"][fills["kind"] == FillKind.EXIT].tolist() == list(
        range(len(replay.trades))
    )
    np.testing.assert_allclose(replay.equity, equity[10:], rtol=1e-11)


def test_an_edited_rule_makes_the_machine_code_stale():
    assert set(Path(broker.__file__).parent.glob("*.py")) <= set(intrinsics.SOURCES)
