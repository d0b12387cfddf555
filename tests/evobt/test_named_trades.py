"""Names, rungs and fills at the close, as files, charts, reports and notices show them."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.costs import Costs
from backtest.plots import PlotData, equity_chart, price_chart
from backtest.plots.style import instants, stamps
from backtest.result import AT_THE_CLOSE, backtest_individual
from evobt import Long, Strategy
from evobt.api.inputs import Sources, resolve
from evobt.cli import main
from tests.backtest.support import make_candles, rules_of

HOSTILE = "=<img src=x>$%{x}"
TINY = {"population": 8, "generations": 2, "min_trades": 1, "workers": 1, "device": "cpu"}
SCALED = f"""
from evobt import Add, Int, Long, Reduce, Strategy, account, trade


class Scaled(Strategy):
    window = Int(2, 6, default=3)

    def rules(self, bars):
        rsi = bars.close.rsi(self.window)
        return Long(
            enter={{{HOSTILE!r}: (rsi < 20) & (account.drawdown < 0.5), "dip": rsi < 30}},
            exit={{"-high": rsi > 80, "stale": trade.bars > 6}},
            moving_stop=(trade.stop_loss(0.03), trade.break_even(0.01)),
            add=Add(limit=trade.first_price * 0.99),
            reduce=Reduce(0.5, limit=trade.entry_price * 1.005),
            size=0.3,
            fill="close",
        )
"""
WARY = """
from evobt import Add, Long, Strategy, account, last_trade, trade


class Wary(Strategy):
    def rules(self, bars):
        room = 0.02 + account.drawdown / 10
        return Long(
            enter=bars.close.rsi(3) < 40 - last_trade.losing_streak,
            enter_limit=bars.close * (1 - room / 10),
            exit=account.day_return() > 0.005,
            stop=bars.close * (1 - room),
            target=bars.close * (1 + room),
            trail=2 * room * bars.close,
            moving_stop=trade.best * (1 - 3 * room),
            add=Add(when=bars.close.rsi(5) < 50 * room / 0.02),
            risk=room / 4,
            priority=account.equity,
        )
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(SCALED)
    bars = evobt.load("demo:sp500")
    for number, name in enumerate("ab"):
        bars.iloc[900 * number :].iloc[:700].set_axis(bars.index[:700]).to_csv(f"{name}.csv")


def traces(chart):
    return {each["name"]: each for each in chart["data"] if "name" in each}


def test_names_stay_text_in_json_csv_and_the_report(tmp_path, capsys):
    files = ["--trades", "t.csv", "--report", "r.html"]
    assert main(["backtest", "--strategy", "own.py", "--data", "a.csv", "--json", *files]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert list(printed["trades"][0])[-4:] == ["worst", "entry_name", "exit_name", "stop_kind"]
    assert {each["entry_name"] for each in printed["trades"]} == {HOSTILE, "dip"}
    assert {each["exit_name"] for each in printed["trades"]} == {"-high", "stale", None}
    assert printed["notices"].count(AT_THE_CLOSE) == 1

    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert {row["entry_name"] for row in rows} == {f"'{HOSTILE}", "dip"}
    assert {row["exit_name"] for row in rows} == {"'-high", "stale", ""}
    assert {row["stop_kind"] for row in rows} == {"initial", "break_even", ""}

    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<img src=x>" not in page
    for text in ("<td>=&lt;img src=x&gt;$%{x}</td>", "<td>break-even stop</td>", "signal: stale"):
        assert text in page
    assert "Average price" in page
    assert "fill at that very close" in page


@pytest.mark.parametrize("slots", [None, 2])
def test_a_run_has_one_notice_of_the_close_and_keeps_its_names(slots, capsys):
    run = evobt.optimize("own.py", ["a.csv", "b.csv"], max_positions=slots, out="run", **TINY)
    assert list(run.notices).count(AT_THE_CLOSE) == 1
    assert main(["backtest", "--run", "run", "--json", "--trades", "t.csv"]) == 0
    assert json.loads(capsys.readouterr().out)["notices"].count(AT_THE_CLOSE) == 1
    assert set(run.train.trades["entry_name"]) == {HOSTILE, "dip"}
    again = pd.read_csv("t.csv", keep_default_na=False).query("window == 'train'")
    for column in ("entry_name", "exit_name", "stop_kind"):
        assert (
            again[column].str.lstrip("'").tolist() == run.train.trades[column].fillna("").tolist()
        )


def test_a_backtest_of_several_symbols_has_one_notice_of_the_close():
    assert evobt.backtest("own.py", ["a.csv", "b.csv"]).notices.count(AT_THE_CLOSE) == 1


@pytest.mark.parametrize("slots", [None, 2])
def test_every_fill_is_marked_at_its_own_time_and_price(slots):
    data = ["a.csv", "b.csv"] if slots else "a.csv"
    inputs = resolve(Sources(strategy="own.py", data=data, max_positions=slots))
    rules, candles, index = inputs.rules, inputs.candles, evobt.load("a.csv").index
    results = [
        backtest_individual(rules, candles, rules.defaults, start=start, end=end, costs=Costs())
        for start, end in ((None, index[399]), (index[400], None))
    ]
    shown = PlotData(rules, candles, rules.defaults, *results)
    drawn = traces(price_chart(shown.member("b") if slots else shown))
    fills = pd.concat([each.fills for each in results])
    fills = fills[fills["symbol"] == "b"] if slots else fills
    kinds = {"entry": ["Long entry"], "add": ["Add"], "reduce": ["Partial exit"]}
    for kind, names in (kinds | {"exit": ["Exit with a gain", "Exit with a loss"]}).items():
        own = fills[fills["kind"] == kind]
        marked = sorted(xy for n in names for xy in zip(drawn[n]["x"], drawn[n]["y"], strict=True))
        wanted = sorted(zip(stamps(instants(own["time"])), own["price"], strict=True))
        assert [x for x, _ in marked] == [x for x, _ in wanted]
        np.testing.assert_allclose([y for _, y in marked], [y for _, y in wanted], 1e-7)
    texts = " ".join(drawn["Long entry"]["text"])
    assert "on average" in texts
    assert "(=&lt;img src=x&gt;&#36;&#37;{x})" in texts


def test_the_drawdown_that_is_drawn_starts_from_the_capital():
    rules = rules_of(lambda _, bars: Long(True, fill="close"))
    candles = make_candles({"close": [100, 99, 98]})
    result = backtest_individual(
        rules, candles, rules.defaults, start=None, end=None, costs=Costs(fee_bp=100)
    )
    drawdown = equity_chart(PlotData(rules, candles, rules.defaults, result))["data"][-1]["y"]
    assert -min(drawdown) == pytest.approx(result.metrics["max_drawdown"], rel=1e-4)


def test_a_liquidation_has_a_notice_and_a_mark_of_its_own():
    class Levered(Strategy):
        def rules(self, bars):
            return Long(bars.close == 101, size=8, max_leverage=8)

    close = [101.0, 100, 100, 91, 92]
    bars = pd.DataFrame(
        dict.fromkeys(("open", "high", "low", "close"), close),
        pd.date_range("2024-01-01", periods=5, tz="UTC"),
    )
    terms = {"*": {"margin": 0.1, "maintenance_margin": 0.05}}
    result = evobt.backtest(Levered, bars, instruments=terms)
    assert result.trades["reason"].tolist() == ["liquidation"]
    assert sum("1 of 1 trades ended in a liquidation" in text for text in result.notices) == 1
    names = {each.name for each in result.plot().data}
    assert "Liquidation" in names
    assert "Exit with a loss" not in names
    assert AT_THE_CLOSE not in result.notices


def test_a_report_takes_rules_that_read_the_account_in_every_part(tmp_path):
    (tmp_path / "own.py").write_text(WARY)
    assert main(["backtest", "--strategy", "own.py", "--data", "a.csv", "--report", "r.html"]) == 0
    assert "<td>initial stop</td>" in (tmp_path / "r.html").read_text("utf-8")
