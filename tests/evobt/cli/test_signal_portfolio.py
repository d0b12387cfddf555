"""`evobt signal` for a whole account."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.cli import main

LEADERS = """
from evobt import Add, Int, Long, Portfolio, Strategy, trade

class Leaders(Strategy):
    window = Int(5, 30, default=10)

    def rules(self, bars):
        rank = bars.close.ema(self.window).roc(3).cross_rank()
        add = Add(limit=trade.first_price * 0.5)
        long = Long(enter=rank <= 3, exit=rank > 3, size=0.3, add=add, priority=-rank)
        return Portfolio(long, max_positions=2)
"""
NAMES = ["AAA", "BBB", "CCC", "DDD"]


@pytest.fixture(scope="module")
def bars():
    return {name: evobt.load(f"demo:basket/{name}").loc["2019":"2020"] for name in NAMES}


def save(bars, count):
    Path("stocks").mkdir(exist_ok=True)
    for name, own in bars.items():
        own.iloc[:count].to_csv(f"stocks/{name}.csv")


@pytest.fixture
def cli(capsys, bars, monkeypatch):
    """The run has 300 bars of each symbol, and the files have gone on to 400."""

    def run(line):
        status, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in line else out

    Path("leaders.py").write_text(LEADERS)
    save(bars, 300)
    run("optimize --strategy leaders.py --universe stocks --population 4 --generations 1 --out run")
    save(bars, 400)
    now = bars["AAA"].index[399] + pd.Timedelta("1D")
    monkeypatch.setattr("evobt.api.signal.time_ns", lambda: now.value)
    return run


def test_its_positions_are_the_backtests_last_trades(cli):
    found = cli("signal run --json")
    trades = cli(f"backtest --run run --universe stocks --from {found['from']} --json")["trades"]
    held = {name: own["position"] for name, own in found["symbols"].items() if own["position"]}
    assert {
        name: (own["entry_time"], pytest.approx(own["units"])) for name, own in held.items()
    } == {
        each["symbol"]: (each["entry_time"], each["units"])
        for each in trades
        if each["reason"] == "end"
    }
    assert (found["account"]["positions"], found["account"]["max_positions"]) == (len(held), 2)
    assert (list(found["symbols"]), found["notices"], len(held)) == (NAMES, [], 2)
    assert "order" not in found
    assert evobt.signal("run").to_dict() | {"run": None} == found | {"run": None}

    shown = cli("signal run")
    assert "Slots      2 of 2 are taken" in shown
    assert all(f"Symbol     {name}, last at" in shown for name in held)
    assert "units on a limit order at" in shown


@pytest.mark.parametrize(
    ("count", "notice"), [(399, "There is no bar of CCC at"), (380, "The bars of CCC ended over")]
)
def test_a_symbol_with_old_bars_is_named(cli, bars, count, notice):
    save({"CCC": bars["CCC"]}, count)
    found = cli("signal run --json")
    assert any(notice in each for each in found["notices"])
    assert ("CCC" in found["symbols"]) == (count == 399)


def test_bars_that_may_not_have_closed_are_left_out_of_every_symbol(cli, bars):
    closed = cli("signal run --json")
    save(bars, 401)
    found = cli("signal run --json")
    assert (found["symbols"], found["open_passed"]) == (closed["symbols"], True)


def test_other_symbols_are_another_portfolio(cli):
    found = cli("signal run --data stocks/AAA.csv --data stocks/BBB.csv --json")
    assert any("another portfolio. Missing: CCC, DDD." in each for each in found["notices"])
