"""Features that were built apart, used at once, at tiny budgets."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import Int, Long, Strategy
from evobt.cli import main
from tests.backtest.support import TRITON_DEVICE
from tests.evobt.cli.test_commands import Outcome
from tests.evobt.cli.test_data_commands import store

pytestmark = pytest.mark.usefixtures("few_draws")

MIXED = """
from evobt import Float, Int, Long, Short, Strategy, indicator, trade

@indicator
def band(close, width):
    return close * (1 + width)

class Mixed(Strategy):
    window = Int(5, 20, default=10)
    width = Float(0.0, 0.004, default=0.002)

    def rules(self, bars):
        mean, hourly = bars.close.sma(self.window), bars.resample("1h").close
        btc = bars.other("btc").close
        stop = trade.trailing_stop(0.004 + self.width)
        dip = (band(bars.close, self.width) < mean) & (btc > btc.ago(2))
        return (
            Long(enter=dip, moving_stop=stop, risk=0.002, max_bars=9),
            Short(enter=hourly < hourly.sma(self.window), moving_stop=stop, size=0.5, max_bars=5),
        )

def calm(metrics):
    return metrics["total_return"] - metrics["max_drawdown"]
"""
BUDGET = {"population": 6, "generations": 2, "min_trades": 2, "seed": 1}
SMALL = "--population 6 --min-trades 2 --seed 1"
QUICK = "--permutations 2 --folds 2 --json"
COSTS = "--long-rate-pct 30 --short-rate-pct 60"
ONE = f"--strategy mixed.py --with btc=btc.csv --data ada.csv {COSTS}"
TWO = f"{ONE} --data eth.csv"
GIVEN = {"others": {"btc": "btc.csv"}, "long_rate_pct": 30, "short_rate_pct": 60}


@pytest.fixture(scope="module")
def noise():
    return evobt.load("demo:noise")


@pytest.fixture
def cli(capsys, noise):
    Path("mixed.py").write_text(MIXED)
    times = noise.index[:1200]
    noise.iloc[:1200].to_csv("ada.csv")
    noise.iloc[2000:3100].set_axis(times[100:]).to_csv("eth.csv")  # it starts later
    noise.iloc[4000:5200].set_axis(times).to_csv("btc.csv")

    def run(line):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == 0, outcome.err
        return outcome.json if "--json" in line else outcome.out

    return run


def without(document, *keys):
    return {key: value for key, value in document.items() if key not in keys}


def backtested(data, params, window, **options):
    span = {"start": window["from"], "end": window["to"]}
    return evobt.backtest("mixed.py", data, params=params, **span, **GIVEN | options).metrics


def test_a_validated_front_on_two_symbols_extends_to_the_longer_run(cli):
    evobt.optimize("mixed.py", "eth.csv", **GIVEN, **BUDGET | {"seed": 5}, out="earlier/run")
    search = f"optimize {TWO} {SMALL} --objective mixed.py:calm,trades --warm-start earlier/run"
    cli(f"{search} --generations 1 --out a/run")
    first = cli(f"validate a/run {QUICK}")
    cli(f"validate a/run --member 1 {QUICK}")
    assert Path("a/run/members/1/validation.json").exists()

    extended = cli("resume a/run --generations 3 --json")
    whole = cli(f"{search} --generations 3 --out b/run --json")
    assert without(extended, "run", "notices") == without(whole, "run", "notices")
    assert not [*Path("a/run").rglob("validation.json"), *Path("a/run").glob("members/*/*.html")]
    assert "verdict" not in json.loads(Path("a/run/best.json").read_text())

    # The journal of the shorter search must not answer for the longer one.
    again, fresh = (cli(f"validate {name}/run --member 1 {QUICK}") for name in "ab")
    for evidence in ("luck", "walk_forward", "fragility", "holdout"):
        assert again[evidence] == fresh[evidence]
    assert again["luck"]["lucky_scores"] != first["luck"]["lucky_scores"]

    member = whole["front"]["members"][0]
    assert again["fragility"]["score"] == pytest.approx(member["scores"][0])
    shown = cli("backtest --run a/run --member 1 --json")
    assert shown["holdout"] == again["holdout"]
    for name, own in shown["symbols"].items():
        alone = backtested(f"{name}.csv", member["params"], own["holdout"])
        assert own["holdout"]["metrics"]["total_return"] == alone["total_return"]


def test_a_tickers_evidence_keeps_its_size_and_rates_with_no_hold_out(cli, noise):
    store(noise.iloc[:1200])
    search = f"optimize {ONE.replace('--data ada.csv', '--ticker X:ADAUSD')} {SMALL} --holdout 0"
    cli(f"{search} --generations 1 --objective mixed.py:calm --fee-bp 0 --slippage-bp 0 --out run")
    store(noise.iloc[:1500])
    run, found = cli("resume run --generations 2 --json"), cli(f"validate run {QUICK}")
    cli("report run")
    assert (run["holdout"], found["holdout"], found["intervals"]) == (None, None, None)

    def total_return(params, window, **costs):
        costs = {"fee_bp": 0, "slippage_bp": 0} | costs
        return backtested("ada.csv", params, window, **costs)["total_return"]

    fragility, winner = found["fragility"], (run["params"], run["train"])
    assert fragility["total_return"] == pytest.approx(total_return(*winner))
    assert total_return(*winner, long_rate_pct=0, short_rate_pct=0) > total_return(*winner) > 0
    assert total_return(*winner, fee_bp=fragility["break_even_bp"]) == pytest.approx(0, abs=1e-4)
    walk = found["walk_forward"]
    growth = [1 + total_return(fold["params"], fold["test"]) for fold in walk["folds"]]
    assert walk["total_return"] == pytest.approx(np.prod(growth) - 1)


def test_a_repeat_with_a_function_as_its_aim_is_no_further_attempt(cli):
    for name in "ab":
        cli(f"optimize {ONE} {SMALL} --generations 1 --objective mixed.py:calm --out runs/{name}")
    found = cli(f"validate runs/a {QUICK}")
    assert (found["objective"], found["looks"]["attempts"]) == ("mixed.py:calm", 1)


def test_a_validation_searches_the_ranges_of_an_earlier_look(cli):
    search = f"optimize {ONE} {SMALL} --generations 1 --holdout 0"  # so all end on one bar
    cli(f"{search} --set window=5..60 --out runs/wide")
    cli(f"{search} --set window=7 --out runs/narrow")
    cli(f"{search} --set window=5..60 --out alone/wide")
    narrow, wide = (cli(f"validate {run} {QUICK}") for run in ("runs/narrow", "alone/wide"))
    assert narrow["looks"]["widened"] == {"window": "5 to 60"}
    for evidence in ("luck", "walk_forward"):
        assert without(narrow[evidence], "corrected_p_value") == without(
            wide[evidence], "corrected_p_value"
        )


class Follower(Strategy):
    window = Int(2, 3)

    def rules(self, bars):
        leader = bars.other("leader").resample("1h")
        own = bars.resample("1h").close
        return Long(enter=(leader.close > leader.open) & (own.sma(self.window) > 0), max_bars=1)


def bars_of(moves, times):
    close = 100 * np.exp(np.cumsum(moves))
    opens = np.append(100, close[:-1])
    high, low = np.maximum(opens, close), np.minimum(opens, close)
    return pd.DataFrame({"open": opens, "high": high, "low": low, "close": close}, times)


@pytest.mark.parametrize("lead", [1, 0])
def test_luck_finds_nothing_in_another_symbols_longer_bars(noise, lead):
    """A lead of an hour is an edge. The same hour is none, unless seen."""
    random, times = np.random.default_rng(0), noise.index[:4000]
    leader = random.normal(0, 0.002, len(times))
    moves = np.roll(leader, 4 * lead) + random.normal(0, 0.001, len(times))
    given = {"others": {"leader": bars_of(leader, times)}, "fee_bp": 0, "slippage_bp": 0}
    run = evobt.optimize(Follower, bars_of(moves, times), **given, **BUDGET)
    assert (evobt.validate(run, folds=2).luck["p_value"] < 0.01) == bool(lead)


@pytest.mark.parametrize(
    "hardware",
    [
        {"engine": "numba", "workers": 2, "device": "cpu"},
        {"engine": "torch", "device": "cpu"},
        pytest.param({"engine": "triton", "device": TRITON_DEVICE}, marks=pytest.mark.triton),
    ],
    ids=["pool", "torch", "triton"],
)
@pytest.mark.usefixtures("cli")
def test_every_engine_and_the_pool_score_the_mixture_alike(hardware):
    bars = evobt.load("ada.csv").iloc[:120]
    population = pd.DataFrame({"window": [5, 8], "width": [0.0, 0.001]})
    expected = evobt.evaluate("mixed.py", bars, population, **GIVEN, engine="numba", workers=1)
    found = evobt.evaluate("mixed.py", bars, population, **GIVEN, **hardware, fallback=False)
    assert found.attrs["engine"] == hardware["engine"]
    assert expected["trades"].min() > 5
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


@pytest.mark.usefixtures("cli")
def test_a_series_of_several_chunks_is_searched_and_validated(noise):
    times = pd.date_range(noise.index[0], periods=190_000, freq="15min")
    ada, btc = (bars_of(m, times) for m in np.random.default_rng(0).normal(0, 0.002, (2, 190_000)))
    given = {"others": {"btc": btc}, "fee_bp": 0, "slippage_bp": 0}
    run = evobt.optimize("mixed.py", ada, **GIVEN | given, **BUDGET | {"generations": 1})
    assert len(run.train.equity) > 131_072
    assert run.trials["sharpe"].max() == pytest.approx(run.train.metrics["sharpe"])
    found = evobt.validate(run, permutations=1, folds=1)
    assert found.fragility["trades"] == len(run.train.trades)
    span = dict(zip(("start", "end"), run.train.equity.index[[0, -1]], strict=True))
    whole = evobt.backtest(
        "mixed.py", ada, params=run.params, **span, **GIVEN | given, engine="torch", device="cpu"
    )
    assert whole.metrics["total_return"] == pytest.approx(found.fragility["total_return"])
