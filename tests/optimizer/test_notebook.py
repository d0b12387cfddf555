"""Results and runs as a notebook shows them."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.plots.equity import thin
from backtest.plots.notebook import plot_result, result_html
from backtest.plots.trades import MOST_TRADES
from optimizer.plots.notebook import plot_run, run_html

HOSTILE = "<img src=x onerror=alert(1)>$a$"


@pytest.fixture(scope="module")
def run():
    bars = evobt.load("demo:noise").iloc[:3000]
    return evobt.optimize("ema_cross", bars, population=8, generations=2, min_trades=1, seed=1)


def cells(page, label):
    rows = re.findall(f">{label}</th>(.*?)</tr>", page)
    return [re.findall(">([^<]+)</td>", row) for row in rows]


def lines(figure, name, axis):
    return [trace for trace in figure.data if trace.name == name and trace.yaxis == axis]


def test_a_result_shows_its_figures_with_units(run):
    metrics = {**run.train.metrics, "total_return": 0.1234, "sharpe": None, "trades": 1200}
    page = result_html(replace(run.train, metrics=metrics))
    assert cells(page, "Total return") == [["12.34%"]]
    assert cells(page, "Sharpe ratio") == [["n/a"]]
    assert cells(page, "Trades") == [["1,200"]]
    assert cells(page, "fast") == [[str(run.params["fast"])]]


def test_a_run_shows_the_held_out_figures_first(run):
    page = run_html(run)
    held = (run.holdout, run.defaults.holdout, run.buy_and_hold.holdout)
    assert cells(page, "Total return")[0] == [f"{r.metrics['total_return']:.2%}" for r in held]
    assert page.index(f"Out-of-sample: {run.holdout.start}") < page.index("In-sample: ")


def test_a_run_with_no_holdout_says_that_it_proves_nothing():
    bars = evobt.load("demo:noise").iloc[:3000]
    run = evobt.optimize("ema_cross", bars, population=8, generations=1, min_trades=1, holdout=0)
    assert "nothing here is evidence" in run_html(run)
    assert "Out-of-sample: " not in run_html(run)
    assert not plot_run(run).layout.shapes


def test_users_text_stays_text(run):
    named = {"strategy": HOSTILE, "source": HOSTILE, "params": {HOSTILE: HOSTILE}}
    result = replace(run.train, **named, notices=(HOSTILE,))
    defaults = replace(run.defaults, train=result)
    odd = replace(run, train=result, defaults=defaults, folder=HOSTILE, notices=(HOSTILE,))
    for page in (result_html(result), run_html(odd), plot_result(result).layout.title.text):
        assert "<img" not in page
        assert HOSTILE in unescape(page)


def test_a_runs_plot_has_both_windows_the_benchmark_and_every_trade(run):
    figure = plot_run(run)
    for name, split in {"Strategy": run, "Buy-and-hold": run.buy_and_hold}.items():
        results = (split.train, split.holdout)
        ends = [line.y[-1] for line in lines(figure, name, "y")]
        assert ends == [result.equity.iloc[-1] for result in results]
        falls = [-min(line.y) for line in lines(figure, name, "y2")]
        assert falls == pytest.approx([result.metrics["max_drawdown"] for result in results])
    marks = sum(len(trace.x) for trace in figure.data if trace.mode == "markers")
    assert marks == 2 * (len(run.train.trades) + len(run.holdout.trades))
    (shade,) = figure.layout.shapes
    assert pd.Timestamp(shade.x0, tz="UTC") == pd.Timestamp(run.holdout.start)


def test_a_result_with_no_trades_can_be_plotted(run):
    figure = plot_result(replace(run.train, trades=run.train.trades.iloc[:0]))
    assert [trace.mode for trace in figure.data] == ["lines", "lines"]


def test_half_a_million_bars_stay_light_and_keep_their_extremes(run):
    times = pd.date_range("2024-01-01", periods=526_834, freq="min", tz="UTC")
    values = 10_000 + np.random.default_rng(1).normal(0, 1, len(times)).cumsum()
    values[[123_457, 400_001]] = 30_000, 3_000
    trades = run.train.trades.iloc[[0] * 20_000].reset_index(drop=True)
    trades = trades.assign(entry_time=times[:20_000], exit_time=times[1:20_001])
    figure = plot_result(replace(run.train, equity=pd.Series(values, times), trades=trades))
    (equity,), (drawdown,) = (lines(figure, "Strategy", axis) for axis in ("y", "y2"))
    assert (max(equity.y), min(equity.y), equity.y[-1]) == (30_000, 3_000, values[-1])
    assert min(drawdown.y) == pytest.approx(-0.9)
    assert any(f"{MOST_TRADES} largest of 20,000" in trace.name for trace in figure.data)
    assert len(figure.to_json()) < 400_000


@pytest.mark.parametrize("count", [1, 20, 21, 99, 100, 101])
def test_thinning_keeps_both_ends_and_stays_inside(count):
    kept = thin(np.arange(count, dtype=float), 10)
    assert (kept[0], kept[-1]) == (0, count - 1)
    assert len(kept) <= 22


def test_a_notebook_finds_the_tables_and_the_plots(run):
    assert (run._repr_html_(), run.train._repr_html_()) == (run_html(run), result_html(run.train))
    assert (len(run.plot().layout.shapes), len(run.train.plot().layout.shapes)) == (1, 0)
