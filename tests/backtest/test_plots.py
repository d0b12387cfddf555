"""Candles, indicators, levels and months, checked against the bars that they come from."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.analysis.equity import monthly_returns
from backtest.costs import Costs
from backtest.plots import PlotData, as_figure, equity_chart, price_chart
from backtest.plots.indicators import read_indicators
from backtest.plots.monthly import months_chart
from backtest.result import backtest_individual
from ohlcv.loader import open_candles
from ohlcv.support.errors import InputError
from strategy.base import trace
from strategy.loader import load_strategy

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.py"))


@pytest.fixture(scope="module")
def bars():
    frame = evobt.load("demo:noise").iloc[:12_000].copy()
    frame[["open", "high", "low", "close"]] *= 50 / frame["close"].median()  # as an RSI is
    return frame


def rules_of(name, candles):
    return trace(load_strategy(name).strategy, candles.bar_length)


@pytest.fixture(scope="module")
def exhibit(bars):
    candles = open_candles(bars)
    rules = rules_of("rsi_reversion", candles)
    result = backtest_individual(
        rules, candles, rules.defaults, start=None, end=None, costs=Costs()
    )
    return PlotData(rules, candles, rules.defaults, result)


def named(chart, name):
    (found,) = (each for each in chart["data"] if each["name"] == name)
    return found


def test_merged_candles_are_those_of_a_resampling(exhibit, bars):
    chart = price_chart(exhibit)
    width, shown = pd.Timedelta(milliseconds=chart["layout"]["meta"]["candle_ms"]), chart["data"][0]
    how = {"open": "first", "high": "max", "low": "min", "close": "last"}
    expected = bars.resample(width).agg(how).loc[pd.to_datetime(shown["x"], utc=True)]
    assert 700 < len(expected) <= 1500
    assert expected.index[-1] + width > bars.index[-1]
    for name in how:
        assert shown[name] == pytest.approx(expected[name].tolist(), rel=1e-9)


def test_a_zoom_has_single_bars_a_margin_and_each_trades_levels(exhibit, bars):
    start, end = bars.index[[5000, 5400]]
    chart = price_chart(exhibit, start.tz_convert("Asia/Tokyo"), str(end.tz_localize(None)))
    times = pd.to_datetime(chart["data"][0]["x"], utc=True)
    assert times.tolist() == bars.index[4880:5521].tolist()
    trades = exhibit.trades[exhibit.trades["entry_time"].between(start, end)]
    assert len(trades) > 2
    for name in ("stop", "target"):
        drawn = named(chart, name.capitalize())
        steps = pd.Series(drawn["y"], pd.to_datetime(drawn["x"], utc=True), dtype=float)
        assert steps.isna().sum() >= len(trades)  # it breaks after each
        at_entry = steps.dropna().groupby(level=0).last()[trades["entry_time"]]
        assert at_entry.tolist() == pytest.approx(trades[name].tolist(), rel=1e-6)
    assert set(pd.to_datetime(named(chart, "Long entry")["x"], utc=True)) >= set(
        trades.loc[trades["side"] == "long", "entry_time"]
    )


def test_too_many_trades_are_cut_and_the_chart_says_so(exhibit):
    chart = price_chart(exhibit, most_trades=10)
    assert sum(len(each["x"]) for each in chart["data"] if each.get("mode") == "markers") == 20
    assert f"10 largest of {len(exhibit.trades)}" in chart["layout"]["xaxis"]["title"]["text"]


def test_a_chosen_trade_is_marked_and_shaded_however_small(exhibit):
    number = exhibit.trades["profit"].abs().idxmin()
    chart, trade = price_chart(exhibit, most_trades=10, chosen=number), exhibit.trades.loc[number]
    assert sum(len(each["x"]) for each in chart["data"] if each.get("mode") == "markers") == 22
    (shade,) = (each for each in chart["layout"]["shapes"] if each.get("name") == "chosen")
    ends, half = pd.to_datetime([shade["x0"], shade["x1"]], utc=True), pd.Timedelta(seconds=450)
    assert ends.tolist() == [trade["entry_time"] - half, trade["exit_time"] + half]


@pytest.mark.parametrize("span", [("1066-01-01", "1200-01-01"), ("2900-01-01", "9000-01-01")])
def test_a_range_beyond_the_bars_still_gives_a_chart(exhibit, span):
    assert len(price_chart(exhibit, *span)["data"][0]["x"]) == 1


def test_a_range_that_is_no_time_is_refused(exhibit):
    with pytest.raises(InputError, match="not a time"):
        price_chart(exhibit, "soon", "later")


@pytest.mark.parametrize(
    ("strategy", "panes"),
    [
        ("ema_cross", [({"ema(close, 20)", "ema(close, 200)"}, set())]),
        ("rsi_reversion", [(set(), set()), ({"rsi(close, 14)"}, {30, 50, 70})]),
        ("breakout", [({"ago(highest(high, 55), 1)", "sma(close, 200)"}, set())]),
    ],
)
def test_indicators_have_names_and_go_by_their_scale(exhibit, strategy, panes):
    rules = rules_of(strategy, exhibit.candles)
    found = read_indicators(rules, exhibit.candles, rules.defaults)
    assert [(set(pane.lines), pane.thresholds) for pane in found] == panes


def test_a_true_range_goes_by_its_name(exhibit):
    rules = rules_of("seller_exhaustion", exhibit.candles)
    panes = read_indicators(rules, exhibit.candles, rules.defaults)
    assert {"zscore(sma(true_range, 96), 672)"} in [set(pane.lines) for pane in panes]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_has_indicators_to_show(exhibit, example):
    rules = rules_of(str(example), exhibit.candles)
    candles = replace(exhibit.candles, others=dict.fromkeys(rules.others, exhibit.candles))
    panes = read_indicators(rules, candles, rules.defaults)
    assert any(np.isfinite(values).any() for pane in panes for values in pane.lines.values())


def test_months_are_those_of_the_equity(exhibit):
    result = exhibit.result
    closes = result.equity.resample("MS").last()
    expected = closes / closes.shift(fill_value=result.costs.capital) - 1
    years = monthly_returns(result)
    found = [years[month.year][month.month - 1] for month in expected.index]
    assert found == pytest.approx(expected.tolist())
    assert np.nanprod(1 + np.array([*years.values()])) - 1 == pytest.approx(
        result.metrics["total_return"]
    )


@pytest.mark.parametrize("draw", [price_chart, equity_chart, lambda d: months_chart(d.results)])
def test_a_chart_is_strict_json_that_plotly_accepts(exhibit, draw):
    chart = json.loads(json.dumps(draw(exhibit), allow_nan=False))
    assert len(as_figure(chart, "A title").data) == len(chart["data"]) > 0
