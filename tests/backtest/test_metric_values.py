"""Every metric on a case small enough to work out, and the cases in which one is undefined."""

import math
from dataclasses import replace

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.metrics import METRICS
from backtest.result import buy_and_hold
from backtest.window import Window
from ohlcv.support.errors import InputError
from ohlcv.timeframes import YEAR
from tests.backtest.broker.tables import run_table, table_candles, table_rules
from tests.backtest.support import backtest, every_engine

# Long from 100 to 132, short from 100 to 125, and long from 100 to 110.
THREE_TRADES = [
    "100 enter",
    "100 120 100 120 exit",
    "132 other.enter other.stop=150",
    "100 125 100 125 other.exit",
    "125 enter",
    "100 110 100 110",
]


def undefined(result):
    return {name for name, value in result.metrics.items() if value is None}


@every_engine
def test_every_metric_of_three_trades(engine):
    # Uneven bars over two years: 5 returns make 2.5 a year, whatever the bar length.
    times = np.array([0, 1, 2, 3, 4, 20]) * (YEAR // 10)
    result = backtest(engine, table_rules(), replace(table_candles(THREE_TRADES), times=times))

    assert result.equity.tolist() == pytest.approx([10_000, 12_000, 13_200, 9_900, 9_900, 10_890])
    assert result.trades["profit"].tolist() == pytest.approx([3_200, -3_300, 990])
    # The returns are 0.2, 0.1, -0.25, 0 and 0.1. Their mean is 0.03; their squares add to 0.1225.
    assert result.metrics == pytest.approx(
        {
            "trades": 3,
            "total_return": 0.089,
            "max_drawdown": 0.25,
            "sharpe": 0.03 / math.sqrt((0.1225 - 5 * 0.03**2) / 4) * math.sqrt(2.5),
            "cagr": math.sqrt(1.089) - 1,
            "sortino": 0.03 / math.sqrt(0.25**2 / 5) * math.sqrt(2.5),
            "calmar": (math.sqrt(1.089) - 1) / 0.25,
            "win_rate": 2 / 3,
            "profit_factor": (3_200 + 990) / 3_300,
            "mean_trade": (0.32 - 0.25 + 0.1) / 3,
            "exposure": 3 / 5,
            "fees": 0,
            "holding_cost": 0,
            "buy_and_hold": 0.1,
        },
        rel=1e-12,
    )


@every_engine
def test_drawdown_counts_open_trades_and_the_initial_capital(engine):
    result = run_table(engine, ["100 enter", "100 100 50 70", "150", "120"])
    assert result.metrics["max_drawdown"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("lines", "bars"),
    [
        pytest.param(["100 enter", "100", "100 exit", "100"], 2, id="due exit"),
        pytest.param(["100 enter stop=95", "100", "100", "90"], 3, id="gap through the stop"),
        pytest.param(["100 enter stop=95", "100 100 90 91", "91", "91"], 1, id="entry bar"),
        pytest.param(["100 enter", "100 exit other.enter", "100", "100"], 3, id="reversal"),
    ],
)
@every_engine
def test_exposure_counts_the_exit_bar_unless_the_exit_was_due(engine, lines, bars):
    assert run_table(engine, lines).metrics["exposure"] == pytest.approx(bars / 3)


@every_engine
def test_a_gain_smaller_than_its_costs_is_no_win(engine):
    result = run_table(engine, ["100 enter", "100", "100.1"], costs=Costs(10, 0))
    assert (result.metrics["win_rate"], result.metrics["profit_factor"]) == (0, 0)


@pytest.mark.parametrize("side", ["long", "short"])
@every_engine
def test_a_trade_that_breaks_even_is_neither_win_nor_loss(engine, side):
    prices = np.linspace(0.7, 113.1, 40).tolist()
    lines = [line for price in prices for line in (f"{price} enter", f"{price} exit", f"{price}")]
    result = run_table(engine, lines, side=side)
    assert (result.metrics["trades"], result.metrics["win_rate"]) == (40, 0)
    assert undefined(result) == {"sharpe", "sortino", "calmar", "profit_factor"}


@every_engine
def test_without_trades_the_ratios_are_undefined(engine):
    result = run_table(engine, ["100", "101", "102", "103"])
    ratios = {"sharpe", "sortino", "calmar", "win_rate", "profit_factor", "mean_trade"}
    assert undefined(result) == ratios
    assert {result.metrics[name] for name in set(METRICS) - ratios - {"buy_and_hold"}} == {0}
    assert result.equity.tolist() == [10_000] * 4
    assert result.trades.empty


@every_engine
def test_without_a_loss_what_divides_by_one_is_undefined(engine):
    result = run_table(engine, ["100 enter", "100 101 100 101", "103", "104"])
    assert undefined(result) == {"sortino", "calmar", "profit_factor"}


@every_engine
def test_equal_returns_have_no_sharpe_ratio(engine):
    result = run_table(engine, ["100 enter", "100 110 100 110", "121", "133.1"])
    assert result.metrics["sharpe"] is None


@every_engine
def test_a_sharpe_ratio_needs_three_bars(engine):
    lines = ["100 enter", "100 100 99 99", "101"]
    assert run_table(engine, lines[:2]).metrics["sharpe"] is None
    assert run_table(engine, lines).metrics["sharpe"] > 0


@every_engine
def test_one_bar_has_no_rate(engine):
    result = run_table(engine, ["100 enter"])
    assert {"cagr", "exposure", "sharpe"} <= undefined(result)
    assert result.metrics["total_return"] == result.metrics["buy_and_hold"] == 0


@every_engine
def test_ruin_loses_everything_once(engine):
    metrics = run_table(engine, ["100 enter", "100", "300", "100", "50"], side="short").metrics
    # The returns are 0, -1, 0 and 0: their mean is -1/4, and their deviation 1/2.
    assert metrics["sharpe"] == pytest.approx(-0.5 * math.sqrt(365.25))
    assert [metrics[name] for name in ("total_return", "cagr", "calmar", "mean_trade")] == [-1] * 4
    assert metrics["max_drawdown"] == 1


@every_engine
def test_buy_and_hold_is_one_long_trade_after_costs(engine):
    lines, costs = ["90", "100", "70", "150 200 150 200"], Costs(fee_bp=2500, slippage_bp=2000)
    # Bought at 120 and a fee of 30; sold at 160 less a fee of 40.
    assert run_table(engine, lines, costs=costs).metrics["buy_and_hold"] == pytest.approx(-0.2)
    held = buy_and_hold(table_candles(lines), Window(0, 3), costs)
    assert held.metrics["total_return"] == pytest.approx(-0.2)


@pytest.mark.parametrize("value", [-1, 10_000, math.nan, "5"])
@pytest.mark.parametrize("name", ["fee_bp", "slippage_bp"])
def test_an_impossible_cost_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"{name} must be at least 0"):
        Costs(**{name: value})
