"""Costs and capital, from a flag or a setting to the figures and back from a stored run."""

import json
from pathlib import Path

import pandas as pd
import pytest

import evobt
from backtest.costs import Costs
from ohlcv.support.errors import InputError
from optimizer.storage.schema import read_run
from tests.evobt.cli.test_commands import bars, cli, refused  # noqa: F401

# ruff: noqa: F811

SWING = """
from evobt import Float, Long, Short, Strategy

class Swing(Strategy):
    depth = Float(0.001, 0.01, default=0.003)

    def rules(self, bars):
        mean = bars.close.sma(24)
        return (
            Long(bars.close < mean * (1 - self.depth), target=mean, max_bars=20),
            Short(bars.close > mean * (1 + self.depth), target=mean, max_bars=20),
        )
"""
MINE = "--strategy swing.py --data bars.csv"
SEARCH = f"optimize {MINE} --population 8 --generations 2 --min-trades 2 --seed 7"
GIVEN = {
    "maker_fee_bp": -1.0,
    "taker_fee_bp": 7.0,
    "long_rate_pct": 8.0,
    "short_rate_pct": -3.0,
    "capital": 500.0,
}


def flag(name):
    return f"--{name.replace('_', '-')}"


FLAGS = " ".join(f"{flag(name)} {value}" for name, value in GIVEN.items())


@pytest.fixture(autouse=True)
def _swing(cli):
    Path("swing.py").write_text(SWING)


@pytest.mark.parametrize(("name", "value"), GIVEN.items())
def test_a_flag_a_setting_and_a_keyword_change_the_trades_alike(cli, name, value):
    usual = cli(f"backtest {MINE} --json").json
    flagged = cli(f"backtest {MINE} {flag(name)} {value} --json").json
    assert flagged[name] == value
    assert flagged["trades"] != usual["trades"]
    assert (flagged["metrics"] == usual["metrics"]) == (name == "capital")
    Path(".env").write_text(f"BACKTEST_{name.upper()}={value}")
    assert cli(f"backtest {MINE} --json").json == flagged
    result = evobt.backtest("swing.py", "bars.csv", **{name: value})
    assert result.to_dict()["trades"] == flagged["trades"]


def test_a_run_keeps_its_costs_whatever_the_settings_say(cli):
    found = cli(f"{SEARCH} {FLAGS} --out run --json").json
    assert read_run("run").costs == Costs(**GIVEN)
    for document in (found, json.loads(Path("run/best.json").read_text())):
        assert GIVEN.items() <= document.items()
    Path(".env").write_text("".join(f"BACKTEST_{name.upper()}=50\n" for name in GIVEN))
    again = cli("backtest --run run --json").json
    assert (again["train"], again["holdout"]) == (found["train"], found["holdout"])
    assert (again["capital"], again["notices"]) == (500, [])
    assert "does not change the taker's commission" in cli("backtest --run run --fee-bp 20").err


def test_a_replay_is_told_apart_by_what_it_pays(cli):
    assert cli(f"{SEARCH} --fee-bp 2 --out run").status == 0
    Path(".env").write_text("BACKTEST_MAKER_FEE_BP=50")
    for same in ("", "--maker-fee-bp 2", "--capital 1"):
        assert cli(f"backtest --run run {same} --json").json["notices"] == []
    for change, then in [("--maker-fee-bp", 2.0), ("--short-rate-pct", 0.0), ("--fee-bp", 2.0)]:
        (notice,) = cli(f"backtest --run run {change} 1 --json").json["notices"]
        assert f"other costs, {change} {then}, but this backtest has 1.0" in notice


def test_workers_pay_the_same_costs(cli):
    population = pd.DataFrame({"depth": [0.002, 0.004]})
    table = evobt.evaluate("swing.py", "bars.csv", population, workers=2, **GIVEN)
    alone = evobt.backtest("swing.py", "bars.csv", params={"depth": 0.004}, **GIVEN)
    assert table.attrs["workers"] == 2
    assert table.iloc[1].to_dict() == pytest.approx(alone.metrics)


def test_the_summary_states_the_costs_that_there_are(cli):
    prose = cli(f"backtest {MINE} {FLAGS}").prose
    assert "7 bp taker and -1 bp maker commission, and 5 bp slippage" in prose
    assert "8% a year held long, -3% short Capital 500" in prose
    assert "Holding cost" in prose
    assert "Holding cost" not in cli(f"backtest {MINE}").prose


@pytest.mark.parametrize(
    "bad", ["--capital 0", "--taker-fee-bp -1", "--maker-fee-bp nan", "--long-rate-pct 5%"]
)
def test_a_bad_cost_is_refused_by_its_flag(cli, bad):
    refused(cli, f"backtest {MINE} {bad}", *bad.split())


@pytest.mark.parametrize("name", Costs().to_dict())
def test_no_cost_can_be_a_gene(cli, name):
    with pytest.raises(InputError, match=f"{name} must be a finite number"):
        evobt.optimize("swing.py", "bars.csv", **{name: evobt.Float(1, 5)})
    refused(cli, f"{SEARCH} --set {name}=1..5", name)
