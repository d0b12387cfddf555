"""Further columns, second symbols, several symbols and a search's aims, from end to end."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import InputError, NoResultError
from evobt.cli import main

STRATEGIES = """
from evobt import Float, Int, Long, Strategy, indicator

class Dip(Strategy):
    window = Int(5, 40, default=20)
    depth = Float(0.001, 0.01, default=0.003)

    def rules(self, bars):
        mean = bars.close.sma(self.window)
        return Long(enter=bars.close < mean * (1 - self.depth), exit=bars.close > mean)

class Led(Strategy):
    least = Float(0.1, 0.9, default=0.5)

    def rules(self, bars):
        btc = bars.other("btc")
        good = (bars.column("score") > self.least) & (btc.close > btc.open)
        return Long(enter=good, max_bars=1)

@indicator
def tomorrow(close):
    return close[::-1].copy()

class Seer(Strategy):
    least = Float(0.9, 1.1, default=1.0)

    def rules(self, bars):
        return Long(enter=tomorrow(bars.close) > bars.close * self.least, max_bars=1)

def calm(metrics):
    return metrics["total_return"] - metrics["max_drawdown"]
"""
DIP, LED = "Mine.py:Dip", "Mine.py:Led"
SMALL = {"population": 8, "generations": 2, "min_trades": 2, "seed": 1}
SEARCH = "optimize --population 8 --generations 2 --min-trades 2 --seed 1 --out run"
BOTH = f"--strategy {DIP} --data ada.csv --data btc.csv"


@pytest.fixture(scope="module")
def frames():
    bars = evobt.load("demo:noise")
    ada = bars.iloc[:1000].assign(score=np.random.default_rng(0).random(1000))
    btc = bars.iloc[5000:5700].set_axis(ada.index[300:])  # it starts later
    return {"ada": ada, "btc": btc}


@pytest.fixture(autouse=True)
def files(frames):
    Path("Mine.py").write_text(STRATEGIES)
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv")


@pytest.fixture
def cli(capsys):
    def run(line, status=0):
        found = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


def test_rules_read_a_column_and_a_second_symbol(frames):
    ada, btc = frames.values()
    result = evobt.backtest(LED, "ada.csv", others={"btc": btc})
    good = (ada["score"] > 0.5) & (btc["close"] > btc["open"]).reindex(ada.index, fill_value=False)
    signals = result.trades["entry_time"] - pd.Timedelta("15min")
    assert len(signals) > 50
    assert good[signals].all()
    assert signals[0] == good.idxmax()
    assert any("does not cover the window" in notice for notice in result.notices)
    table = evobt.evaluate(LED, ada, pd.DataFrame({"least": [0.5]}), others={"btc": "btc.csv"})
    assert table["total_return"][0] == pytest.approx(result.metrics["total_return"])
    covered = evobt.backtest(LED, ada, others={"btc": btc}, start=btc.index[0])
    assert not any("cover" in notice for notice in covered.notices)
    stale = evobt.backtest(LED, ada, others={"btc": btc[:-1]}, start=btc.index[0])
    assert any("its last bar is at" in notice for notice in stale.notices)


def test_a_second_symbol_that_is_missing_is_asked_for(cli):
    line = f"backtest --strategy {LED} --data ada.csv"
    assert "Given: 'eth'. Add --with btc=FILE" in cli(f"{line} --with eth=btc.csv", 2)
    assert "NAME=FILE" in cli(f"{line} --with btc.csv", 2)
    assert "reads that file" in cli(f"{line} --with btc=btc.csv --trades btc.csv", 2)


def test_a_run_replays_its_second_symbol_and_sees_it_change(cli, frames):
    run = cli(f"{SEARCH} --strategy {LED} --data ada.csv --with btc=btc.csv --json")
    btc = frames["btc"]
    pd.concat([btc, btc[-1:].shift(1, freq="15min")]).to_csv("btc.csv")  # only appended
    again = cli("backtest --run run --json")
    assert (again["train"], again["holdout"]) == (run["train"], run["holdout"])
    assert not any("has changed" in notice for notice in again["notices"])
    (btc * 2).to_csv("btc.csv")
    assert any("btc.csv has changed" in n for n in cli("backtest --run run --json")["notices"])


def test_a_second_symbol_from_memory_must_be_named_again(cli, frames):
    run = evobt.optimize(LED, "ada.csv", others={"btc": frames["btc"]}, out="run", **SMALL)
    assert "--with btc=FILE" in cli("backtest --run run", 2)
    assert cli("backtest --run run --with btc=btc.csv --json")["train"] == run.train.figures()


def test_aims_are_kept_shown_and_stored(cli):
    aims = '--objective Mine.py:calm --require "exposure<0.9" --set window=50..60 --set depth=0.002'
    summary = cli(f"{SEARCH} --strategy {DIP} --data ada.csv {aims}")
    stored = json.loads(Path("run/run.json").read_text())
    assert stored["settings"]["genes"] == {"window": "50 to 60", "depth": "0.002"}
    assert stored["settings"]["objective"].endswith("Mine.py:calm")
    (limit,) = stored["settings"]["require"]
    assert all(text in summary for text in (limit, "Mine.py:calm", "window is 50 to 60"))
    trials = pd.read_parquet("run/trials.parquet")
    assert trials["param_window"].between(50, 60).all()
    assert np.allclose(trials["score"], trials["total_return"] - trials["max_drawdown"])
    again = cli("backtest --run run --json")
    assert again["train"] == stored["train"]
    assert not any("outside its range" in notice for notice in again["notices"])


def test_a_search_refuses_a_strategy_that_looks_ahead():
    with pytest.raises(InputError, match="tomorrow"):
        evobt.optimize("Mine.py:Seer", "ada.csv", **SMALL)


def test_a_backtest_that_looks_ahead_says_so():
    notices = evobt.backtest("Mine.py:Seer", "ada.csv").notices
    assert any(text.startswith("Do not trust") and "tomorrow" in text for text in notices)


def test_no_trades_are_explained_to_whoever_asked():
    result = evobt.backtest(DIP, "ada.csv", params={"depth": 0.9})
    assert any(notice.startswith("No trade was made") for notice in result.notices)
    with pytest.raises(NoResultError, match=r"(?s)No candidate traded on ada.*Long"):
        evobt.optimize(DIP, ["ada.csv", "btc.csv"], genes={"depth": (0.8, 0.9)}, **SMALL)


@pytest.mark.parametrize(("combine", "join"), [("mean", np.mean), ("worst", min)])
def test_one_date_splits_all_symbols_and_their_scores_combine(frames, combine, join):
    run = evobt.optimize(DIP, frames, combine=combine, **SMALL)
    ada, btc = run.symbols.values()
    assert ada.train.start < btc.train.start
    assert ada.train.end == btc.train.end < ada.holdout.start == btc.holdout.start
    alone = evobt.backtest(
        DIP, frames["btc"], params=run.params, start=btc.train.start, end=btc.train.end
    )
    assert alone.metrics == btc.train.metrics
    score = join([ada.train.metrics["sharpe"], btc.train.metrics["sharpe"]])
    assert run.train.metrics["sharpe"] == pytest.approx(score)
    assert run.history["best"].iloc[-1] == pytest.approx(score)
    assert run.train.metrics["trades"] == len(ada.train.trades) + len(btc.train.trades)


def test_no_held_out_bar_of_any_symbol_reaches_the_search(frames):
    late = {"ada": frames["ada"], "btc": frames["btc"].shift(5, freq="min")}
    run = evobt.optimize(DIP, late, **SMALL)
    closes = [own.train.equity.index[-1] + pd.Timedelta("15min") for own in run.symbols.values()]
    changed = {name: frame.copy() for name, frame in late.items()}
    for frame in changed.values():
        frame.loc[frame.index + pd.Timedelta("15min") > max(closes)] *= 3
    pd.testing.assert_frame_equal(evobt.optimize(DIP, changed, **SMALL).trials, run.trials)


def test_several_symbols_replay_export_and_summarise(cli):
    run = cli(f"{SEARCH} {BOTH} --combine worst --json --equity equity.csv")
    again = cli("backtest --run run --json --trades trades.csv")
    assert again["notices"] == []
    assert again["combine"] == "worst"
    for window in ("train", "holdout"):
        assert again[window] == run[window]
        for name in ("ada", "btc"):
            assert again["symbols"][name][window] == run["symbols"][name][window]
    held = run["holdout"]
    dates = f"--from {held['from']} --to {held['to']}"
    plain = cli(f"backtest {BOTH} --params run/best.json {dates} --combine worst --json")
    assert (plain["metrics"], plain["trades"]) == (held["metrics"], again["trades"])
    one = cli("backtest --run run --data btc.csv --json")
    assert one["train"] == run["symbols"]["btc"]["train"]
    assert list(pd.read_csv("equity.csv")) == ["window", "symbol", "time", "equity"]
    assert set(pd.read_csv("trades.csv")["symbol"]) == {"ada", "btc"}
    for line in ("backtest --run run", f"backtest {BOTH}", f"{SEARCH}2 {BOTH}"):
        summary = " ".join(cli(line).split())
        assert summary.count("Sharpe ratio") >= 3
        assert all(text in summary for text in ("Symbol ada", "Symbol btc", "not a portfolio"))


def test_trade_figures_are_pooled_and_the_combined_ones_keep_their_keys(cli):
    run = cli(f"{SEARCH} {BOTH} --json --trades trades.csv")
    trades = pd.read_csv("trades.csv").query("window == 'train'")
    won, lost = (trades.profit[trades.profit * sign > 0].sum() for sign in (1, -1))
    pooled = {
        "win_rate": (trades.profit > 0).mean(),
        "profit_factor": won / -lost,
        "mean_trade": trades["return"].mean(),
    }
    assert run["train"]["pooled"] == pytest.approx(pooled)
    each = [own["train"]["metrics"]["profit_factor"] for own in run["symbols"].values()]
    assert run["train"]["metrics"]["profit_factor"] == pytest.approx(np.mean(each))
    shown = f"{pooled['profit_factor']:.2f}"
    assert shown != f"{np.mean(each):.2f}"
    for line in ("backtest --run run", "resume run"):
        assert f"Profit factor, pooled {shown}" in " ".join(cli(line).split())
    page = Path("run/report.html").read_text("utf-8")
    assert re.search(f'Profit factor, pooled</td><td title="[.0-9]+">{shown}<', page)
    assert "Sharpe ratio, mean of the symbols, out-of-sample" in page
    compared = cli("runs run run --json")["train"]["pooled_profit_factor"]
    assert compared == pytest.approx([pooled["profit_factor"]] * 2)
    plain = evobt.backtest(DIP, ["ada.csv", "btc.csv"])
    assert plain.to_dict()["pooled"]["mean_trade"] == pytest.approx(plain.trades["return"].mean())
    idle = evobt.backtest(DIP, ["ada.csv", "btc.csv"], params={"depth": 0.9})
    assert idle.figures()["pooled"] == dict.fromkeys(pooled)


def test_one_symbol_in_a_list_is_as_if_alone():
    listed, alone = (evobt.optimize(DIP, d, **SMALL).to_dict() for d in (["ada.csv"], "ada.csv"))
    assert listed == alone
    assert not {"symbols", "combine", "require", "genes"} & alone.keys()


def test_symbols_that_do_not_fit_together_are_refused(frames):
    ada, btc = frames.values()
    for other, cause in (
        (evobt.load(btc, timeframe="1h"), "one has bars of 15m, and two of 1h"),
        ("ada.csv", "the same series"),
        (btc[-100:], "two runs from .* 0 bars to train on"),
        (btc[:100], "two runs from .* 0 to hold out"),
    ):
        with pytest.raises(InputError, match=cause):
            evobt.optimize(DIP, {"one": ada, "two": other}, **SMALL)
    with pytest.raises(InputError, match="evaluate takes one series"):
        evobt.evaluate(DIP, [ada, btc], pd.DataFrame({"window": [10]}))
    with pytest.raises(InputError, match="give a list of those"):
        evobt.backtest(DIP, [])


def test_a_notebook_shows_each_symbol(frames):
    run = evobt.optimize(DIP, {"<a>": frames["ada"], "btc": frames["btc"]}, **SMALL)
    for shown in (run, run.holdout):
        assert "&lt;a&gt;" in shown._repr_html_()
        assert {trace.name for trace in shown.plot().data} == {"&lt;a&gt;", "btc"}
    for shown in (run.symbols["btc"], run.symbols["btc"].train):
        assert "<table>" in shown._repr_html_()
        assert "Strategy" in {trace.name for trace in shown.plot().data}
