"""`signal`, `check` and `report` in Python give what their commands give."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt import Int, Long, Strategy
from evobt.cli import main

TREND = """
from evobt import Int, Long, Strategy

class Trend(Strategy):
    window = Int(20, 40, default=30)

    def rules(self, bars):
        up = bars.close > bars.close.ema(self.window)
        return Long(enter=up, exit=~up, stop=bars.close * 0.9)
"""
BUDGET = {"population": 4, "generations": 1, "seed": 1, "min_trades": 1}
BAR = pd.Timedelta("15min")


class InMemory(Strategy):
    window = Int(20, 40, default=30)

    def rules(self, bars):
        up = bars.close > bars.close.ema(self.window)
        return Long(enter=up, exit=~up)


@pytest.fixture
def bars(monkeypatch):
    """The last has just closed. bars.csv has the first 600, and fresh.csv has all."""
    times = pd.date_range("2024-01-01", periods=800, freq=BAR, tz="UTC", name="time")
    frame = evobt.load("demo:noise").iloc[:800].set_axis(times)
    frame.iloc[:600].to_csv("bars.csv")
    frame.to_csv("fresh.csv")
    Path("trend.py").write_text(TREND)
    monkeypatch.setattr("evobt.api.signal.time_ns", lambda: (times[-1] + BAR).value)
    return evobt.load("fresh.csv")


@pytest.fixture
def run(bars):
    return evobt.optimize("trend.py", "bars.csv", out="run", **BUDGET)


@pytest.fixture
def printed(capsys):
    def run(line, status=0):
        assert main([*shlex.split(line), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def test_a_signal_is_the_commands(run, bars, printed):
    found = evobt.signal("run", "fresh.csv")
    assert found.to_dict() == printed("signal run --data fresh.csv")
    assert (found.params, found.last_bar) == (run.params, "2024-01-09T07:45:00Z")
    assert evobt.signal(run, bars) == dataclasses.replace(found, source="DataFrame")
    stale = evobt.signal("run")
    assert stale.to_dict() == printed("signal run")
    assert stale.open_passed
    assert "stale" in stale.notices[0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.stop = 1


def test_an_open_bar_is_left_out_and_the_advice_is_in_the_callers_terms(
    run, bars, printed, monkeypatch
):
    monkeypatch.setattr("evobt.api.signal.time_ns", lambda: bars.index[-1].value + 1)
    found = evobt.signal("run", "fresh.csv")
    assert found.last_bar == "2024-01-09T07:30:00Z"
    assert "add closed=True," in found.notices[0]
    assert "add --closed," in printed("signal run --data fresh.csv")["notices"][0]
    closed = evobt.signal("run", "fresh.csv", closed=True)
    assert closed.to_dict() == printed("signal run --data fresh.csv --closed")
    with pytest.raises(evobt.InputError, match=re.escape("Add load(timeframe='15m')")):
        evobt.signal("run", bars.set_axis(pd.date_range("2024", periods=800, freq="5min")))


def test_a_check_is_the_commands(bars, printed):
    found = evobt.check("trend.py", "bars.csv", genes={"window": (25, 35)}, end="2024-01-05")
    line = "check --strategy trend.py --data bars.csv --set window=25..35 --to 2024-01-05"
    assert found.ok
    assert found.to_dict() == printed(line)

    Path("idle.py").write_text(TREND.replace("self.window", "30"))
    found = evobt.check("idle.py", ["bars.csv", "demo:edge"])
    assert found.to_dict() == printed(
        "check --strategy idle.py --data bars.csv --data demo:edge", 1
    )
    assert not found.ok
    assert found.faults[0].code == "window = Int(20, 40, default=30)"


def test_a_report_is_the_commands(run, printed):
    def page():
        return re.sub(r"Made by evobt .*? UTC", "", Path("run/report.html").read_text("utf-8"))

    made, first = evobt.report("run"), page()
    assert made.to_dict() == printed("report run")
    assert page() == first
    assert evobt.report(run, out=Path("own.html")).path == Path("own.html")
    with pytest.raises(evobt.InputError, match=r"Cannot write out= bars\.csv"):
        evobt.report("run", out="bars.csv")


def test_a_run_from_memory_needs_only_the_latest_bars(bars):
    run = evobt.optimize(InMemory, bars.iloc[:600], out="run", **BUDGET)
    assert "InMemory" in evobt.report(run).path.read_text("utf-8")
    assert evobt.signal(run, bars).from_run_start
    with pytest.raises(evobt.InputError, match="given its data in Python"):
        evobt.signal(run)


@pytest.mark.parametrize("function", ["signal", "report"])
def test_only_a_stored_run_will_do(run, function):
    call = getattr(evobt, function)
    with pytest.raises(evobt.InputError, match="but it got int"):
        call(7)
    with pytest.raises(evobt.InputError, match="needs a stored run"):
        call(evobt.optimize("trend.py", "bars.csv", **BUDGET))
    Path("run").rename("moved")
    evobt.optimize("trend.py", "bars.csv", out="run", **BUDGET | {"seed": 2})
    with pytest.raises(evobt.InputError, match="no longer holds this run"):
        call(run)
