"""Each trade's record, against values worked by hand, and against the engine's own tally."""

from functools import cache

import numpy as np
import pytest

import evobt
from backtest.costs import Costs
from backtest.result import notify_of_wipeout
from evobt import Int, Long, Short, Strategy
from ohlcv.support.notices import collecting
from tests.backtest.support import (
    FREE,
    backtest,
    every_engine,
    make_candles,
    real_candles,
    rules_of,
)

both_sides = pytest.mark.parametrize("side", ["long", "short"])
DAILY_PERCENT = 365.25
PRICES = ("open", "high", "low", "close")


@cache
def rules(side, order):
    def position(self, bars):
        levels = {part: bars._column(part) for part in ("stop", "target", "size", *order)}
        return (Long if side == "long" else Short)(
            bars._column("signal") > 0, max_bars=self.held, max_leverage=10, **levels
        )

    return rules_of(position, held=Int(1, 99, default=99))


def trade_once(engine, side, *lines, held=99, size=1, costs=FREE, stop=1, target=199, **order):
    """A signal at a close of 100, and then these bars. For a short, all is reflected in 100."""
    rows = np.array([np.broadcast_to(line, 4) for line in (100, *lines)], dtype=float)
    levels = {"stop": stop, "target": target, **order}
    if side == "short":
        rows, levels = 200 - rows[:, [0, 2, 1, 3]], {k: 200 - v for k, v in levels.items()}
    columns = {name: [value] * len(rows) for name, value in {**levels, "size": size}.items()}
    columns |= dict(zip(PRICES, rows.T, strict=True), signal=np.arange(len(rows)) == 0)
    traced = rules(side, tuple(order))
    return backtest(engine, traced, make_candles(columns), {"held": held}, costs=costs)


@every_engine
@pytest.mark.parametrize(
    ("side", "target", "fees", "holding_cost", "profit", "marked"),
    [
        # 1% of 10 units at 100 and 0.2% at the target; 1% a day at the opens of 100 and 103.
        ("long", 110, 10 + 2.2, 10 + 10.3, 67.5, 2020 - 10 + 30 - 10),
        # The same fees, and 2% a day at the opens of 100 and 97.
        ("short", 90, 10 + 1.8, 20 + 19.4, 48.8, 2020 - 10 + 30 - 20),
    ],
)
def test_a_whole_record(engine, side, target, fees, holding_cost, profit, marked):
    rates = {"long_rate_pct": DAILY_PERCENT, "short_rate_pct": 2 * DAILY_PERCENT}
    costs = Costs(slippage_bp=0, maker_fee_bp=20, taker_fee_bp=100, capital=2020, **rates)
    lines = (100, 104, 97, 103), (103, 111, 96, 108), 108
    result = trade_once(engine, side, *lines, size=0.5, stop=95, target=110, costs=costs)
    (record,) = result.trades.to_dict("records")
    times = [record.pop(f"{moment}_time") for moment in ("signal", "entry", "exit")]
    assert times == list(result.equity.index[:3])
    assert record == pytest.approx(
        {
            "side": side,
            "entry_price": 100,
            "exit_price": target,
            "reason": "target",
            "stop": 95 if side == "long" else 105,
            "target": target,
            "size": 0.5,
            "units": 10,  # half of 2,020 at 101, the fee included
            "fees": fees,
            "holding_cost": holding_cost,
            "profit": profit,
            "return": profit / 2020,
            "bars": 2,
            "best": 0.10,
            "worst": -0.04,
            **dict.fromkeys(("entry_name", "exit_name", "stop_kind")),
        }
    )
    assert result.equity.tolist() == pytest.approx([2020, marked, 2020 + profit, 2020 + profit])


@every_engine
@pytest.mark.parametrize(
    ("side", "entry", "leaving", "best", "worst"),
    [("long", 101, 108.9, 110 - 101, 98 - 101), ("short", 99, 90.9, 99 - 90, 99 - 102)],
)
def test_a_due_exit_pays_slippage_but_not_for_its_last_bar(
    engine, side, entry, leaving, best, worst
):
    rates = {"long_rate_pct": DAILY_PERCENT, "short_rate_pct": DAILY_PERCENT}
    costs = Costs(0, 100, capital=10 * entry, **rates)
    result = trade_once(engine, side, (100, 103, 98, 102), (110, 150, 50, 110), held=1, costs=costs)
    columns = ["entry_price", "exit_price", "units", "holding_cost", "profit", "bars"]
    assert result.trades.loc[0, [*columns, "best", "worst"]].tolist() == pytest.approx(
        [entry, leaving, 10, 10, 10 * abs(leaving - entry) - 10, 1, best / entry, worst / entry]
    )


@every_engine
@both_sides
def test_a_ruin_loses_the_equity_that_there_was_and_no_more(engine, side):
    result = trade_once(engine, side, 100, (100, 104, 60, 70), 100, size=5)
    columns = ["units", "profit", "return", "bars", "best", "worst"]
    assert result.trades.loc[0, columns].tolist() == pytest.approx([500, -1e4, -1, 2, 0.04, -0.4])
    assert result.equity.tolist() == [1e4, 1e4, 0, 0]


CALM = (100, 101, 99, 100)
# The bars, the levels, and then the entry price and the best and worst prices of a long trade.
EXCURSIONS = {
    "whole bars": ([CALM, (100, 109, 93, 100), CALM], {}, 100, 109, 93),
    "the last bar at the end": ([CALM, (100, 109, 93, 100)], {}, 100, 109, 93),
    "a stop hides the high": ([CALM, (102, 120, 80, 100)], {"stop": 95}, 100, 102, 95),
    "a stop on the entry bar": ([(100, 120, 80, 100)], {"stop": 95}, 100, 100, 95),
    "a gap past the stop": ([CALM, (90, 120, 80, 100)], {"stop": 95}, 100, 101, 90),
    "a gap past the target": ([CALM, (110, 120, 80, 100)], {"target": 105}, 100, 110, 99),
    "a target may follow the low": ([(100, 120, 80, 100)], {"target": 105}, 100, 105, 80),
    "a limit hides the high": ([(100, 120, 90, 97), 96], {"enter_limit": 95}, 95, 97, 90),
    "a limit on the last bar": ([(100, 120, 90, 93)], {"enter_limit": 95}, 95, 95, 90),
    "a limit at the open": ([(94, 120, 90, 97), 96], {"enter_limit": 95}, 94, 120, 90),
    "a stop order sees both": ([(100, 120, 90, 97), 96], {"enter_stop": 105}, 105, 120, 90),
    "a stop order is stopped": ([(92, 120, 90, 97)], {"enter_stop": 105, "stop": 95}, 105, 105, 95),
}


@both_sides
@pytest.mark.parametrize("case", EXCURSIONS)
def test_best_is_what_a_trade_saw_and_worst_what_it_may_have(side, case):
    lines, levels, entry, best, worst = EXCURSIONS[case]
    (trade,) = trade_once("numba", side, *lines, **levels).trades.itertuples()
    paid = entry if side == "long" else 200 - entry
    assert (trade.entry_price, trade.best, trade.worst) == pytest.approx(
        (paid, (best - entry) / paid, (worst - entry) / paid)
    )


@every_engine
def test_the_records_and_the_curve_agree_with_the_engines_metrics(engine):
    def swing(self, bars):
        mean, reach = bars.close.sma(20), 2 * bars.atr(14)
        low, high = bars.close - reach, bars.close + reach
        return (
            Long(bars.close < mean, enter_limit=bars.low, stop=low, target=high, size=0.6),
            Short(bars.close > mean, stop=high, max_bars=4, risk=0.03, max_leverage=2),
        )

    costs = Costs(maker_fee_bp=-1, taker_fee_bp=6, long_rate_pct=7, short_rate_pct=-2, capital=750)
    result = backtest(engine, rules_of(swing), real_candles("demo:sp500").head(1500), costs=costs)
    trades, equity = result.trades, result.equity
    assert set(trades["reason"]) >= {"stop", "target", "time"}
    assert trades["profit"].sum() == pytest.approx(equity.iloc[-1] - 750, rel=1e-9)
    move = (trades["exit_price"] - trades["entry_price"]) * np.where(trades.side == "long", 1, -1)
    net = trades["units"] * move - trades["fees"] - trades["holding_cost"]
    np.testing.assert_allclose(trades["profit"], net, atol=1e-9)

    returns = equity.pct_change().dropna()
    years = (equity.index[-1] - equity.index[0]).days / 365.25
    derived = {
        "total_return": equity.iloc[-1] / 750 - 1,
        "max_drawdown": (1 - equity / equity.cummax()).max(),
        "sharpe": returns.mean() / returns.std() * (len(returns) / years) ** 0.5,
        "win_rate": (trades["profit"] > 0).mean(),
        "mean_trade": trades["return"].mean(),
        "exposure": trades["bars"].sum() / len(returns),
        "fees": trades["fees"].sum() / 750,
        "holding_cost": trades["holding_cost"].sum() / 750,
    }
    assert {name: result.metrics[name] for name in derived} == pytest.approx(derived, rel=1e-9)


@both_sides
@pytest.mark.parametrize(
    ("bar", "stop", "warned"),
    [
        ((100, 101, 79, 100), 1, True),  # five times the equity is gone at 80
        ((100, 101, 81, 100), 1, False),
        ((100, 101, 79, 100), 90, False),  # the stop came first
        ((100, 101, 70, 75), 1, False),  # a ruin, which the figures show
    ],
)
def test_a_notice_names_the_bar_inside_which_the_equity_was_gone(side, bar, stop, warned):
    result = trade_once("numba", side, CALM, bar, CALM, size=5, stop=stop)
    with collecting() as notices:
        notify_of_wipeout(result)
    assert ["2024-01-03" in notice for notice in notices] == [True] * warned


def test_a_backtest_and_a_search_both_give_that_notice():
    class Reckless(Strategy):
        held = Int(2, 3, default=2)

        def rules(self, bars):
            return Long(bars.close > 0, max_bars=self.held, size=2, max_leverage=2)

    bars = evobt.load("demo:noise").iloc[:400].copy()
    bars.loc[bars.index[350], "low"] *= 0.4
    run = evobt.optimize(Reckless, bars, population=2, generations=1, seed=1)
    for outcome in (evobt.backtest(Reckless, bars), run):
        assert sum("liquidated" in notice for notice in outcome.notices) == 1
