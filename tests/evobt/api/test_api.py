import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import InputError, Long, Strategy, backtest, evaluate, optimize

ROOT = Path(evobt.__file__).parent.parent
DAILY = "demo:sp500"


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:edge").iloc[:4000]


def quick(data, **options):
    options = {"population": 16, "generations": 3, "seed": 7, "min_trades": 1} | options
    return optimize("ema_cross", data, **options)


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_the_default_search_makes_money_on_held_out_bars(capsys):
    run = optimize(seed=1)
    assert run.evaluations == 256 * 40
    assert run.holdout.metrics["total_return"] > 0
    assert run.train.metrics["sharpe"] == run.history["best"].iloc[-1]
    assert run.train.metrics["sharpe"] > run.history["best"].iloc[0] + 1
    assert ["simulated" in notice for notice in run.notices] == [True]
    assert capsys.readouterr() == ("", "")
    assert not list(Path().iterdir())


def test_held_out_bars_have_no_say_in_the_winner(bars):
    run = quick(bars)
    changed = bars.copy()
    changed.loc[run.holdout.start :] = bars.loc[run.holdout.start :].to_numpy()[::-1]
    other = quick(changed)
    assert other.params == run.params
    assert other.trials.equals(run.trials)
    assert other.train.metrics == run.train.metrics
    assert other.holdout.metrics != run.holdout.metrics


def test_a_backtest_gives_exactly_the_figures_of_a_run(bars):
    run = quick(bars, fee_bp=1, end=bars.index[3599])
    assert (len(run.train.equity), len(run.holdout.equity)) == (2250, 750)
    summary = json.loads(json.dumps(run.to_dict(), allow_nan=False))
    for part in ("train", "holdout"):
        window = {"start": summary[part]["from"], "end": summary[part]["to"], "fee_bp": 1}
        winner = backtest("ema_cross", bars, params=summary["params"], **window)
        assert winner.figures() == summary[part]
        assert backtest("ema_cross", bars, **window).figures() == summary["defaults"][part]
        held = summary["buy_and_hold"][part]["metrics"]["total_return"]
        assert held == pytest.approx(winner.metrics["buy_and_hold"])


def test_a_drawn_seed_is_told_at_once_and_repeats_the_run(bars):
    reports = []
    run = quick(bars, seed=None, progress=reports.append)
    assert [(report.generation, report.seed) for report in reports] == [
        (generation, run.seed) for generation in range(4)
    ]
    last = reports[-1]
    assert (last.best, last.evaluations, last.seconds_left) == (run.history["best"][3], 48, 0)
    assert quick(bars, seed=run.seed, workers=2).trials.equals(run.trials)


def test_no_holdout_is_said_plainly(bars):
    run = quick(bars, holdout=0)
    assert run.holdout is run.to_dict()["holdout"] is None
    assert any("No bars are held out" in notice for notice in run.notices)


def test_a_winner_with_few_trades_is_flagged(bars):
    run = quick(bars.iloc[:1200])
    assert f"few trades: {run.train.metrics['trades']} on the in-sample" in run.notices[0]


def test_a_strategy_with_no_genes_is_scored_once(bars):
    class Rising(Strategy):
        def rules(self, bars):
            return Long(enter=bars.close > bars.open, max_bars=2)

    run = optimize(Rising, bars, out="run")
    assert (run.params, run.evaluations, run.exhausted) == ({}, 1, True)
    assert len(evaluate(Rising, bars, pd.DataFrame(index=[1, 2]))) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("population", value) for value in (1, True, 2.5, "24")),
        *(("seed", value) for value in (-1, False, float("nan"), 2**64)),
        *(("holdout", value) for value in (1, 25, -0.1, float("nan"), None)),
        *(("objective", value) for value in ("sharp", "buy_and_hold", [])),
        *(("fee_bp", value) for value in (True, -1, float("inf"), "5", 10**400)),
        ("generations", 0),
        ("min_trades", -1),
        ("mutation_rate", 1.5),
        ("sigma", 0),
        ("elite_fraction", True),
        ("tournament_size", 0),
        ("engine", "cuda"),
        ("device", "gpu"),
        ("fallback", "no"),
        ("workers", 0),
        ("progress", True),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InputError, match=name):
        optimize(**{name: value})


def test_a_backtest_takes_its_own_warm_up(bars):
    result = backtest("ema_cross", bars, params={"slow": 120})
    assert result.equity.index[0] == bars.index[120]  # a crossing looks one bar back
    assert (result.params, result.engine, result.notices) == (
        {"fast": 20, "slow": 120},
        "numba",
        (),
    )
    summary = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert len(summary["trades"]) == result.metrics["trades"] > 0
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", summary["trades"][0]["entry_time"])


def test_a_value_outside_its_range_is_backtested_with_a_notice(bars):
    from strategy.builtin import EmaCross

    class Wider(EmaCross):
        slow = evobt.Int(110, 900)

    result = backtest("ema_cross", bars, params={"slow": 900})
    assert "slow is 900, outside its range of 110 to 600" in result.notices[0]
    assert result.metrics == backtest(Wider, bars, params={"slow": 900}).metrics
    with pytest.raises(InputError, match="at least 1"):
        backtest("ema_cross", bars, params={"slow": 0})


def test_a_named_engine_searches_and_numba_reports(bars):
    assert backtest("ema_cross", bars, engine="torch").engine == "torch"
    run = quick(bars, engine="torch", device="cpu", generations=1)
    assert (run.engine, run.train.engine, run.holdout.engine) == ("torch", "numba", "numba")


def test_evaluate_answers_row_for_row(bars):
    table = pd.DataFrame({"slow": [300, 110, 300], "fast": [9, 50, 9]}, index=["z", "a", "z"])
    metrics = evaluate("ema_cross", bars, table)
    assert metrics.index.equals(table.index)
    for row, params in enumerate(table.to_dict("records")):
        alone = backtest("ema_cross", bars, params=params, start=metrics.attrs["from"])
        assert metrics.iloc[row].to_dict() == alone.metrics
    empty = evaluate("ema_cross", bars, table.iloc[:0])
    assert (len(empty), list(empty)) == (0, list(metrics))


def test_evaluate_reads_durations_and_fills_in_defaults():
    def scored(**columns):
        return evaluate("seller_exhaustion", None, pd.DataFrame(columns))

    in_bars = scored(max_hold=[24, 96], fib_level=[1.0, 0.618])
    assert in_bars.iloc[1].to_dict() == backtest(start=in_bars.attrs["from"]).metrics
    assert any("vol_z=2.0" in notice for notice in in_bars.attrs["notices"])
    for spelt in (["6h", "1d"], ["6h", 96], pd.to_timedelta(["6h", "24h"])):
        assert scored(max_hold=spelt, fib_level=[1, "0.618"]).equals(in_bars)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"volz": [2, 2]}, "no parameter 'volz'. Did you mean 'vol_z'"),
        ({"vol_z": [2, np.nan]}, "row 20 .*vol_z is missing"),
        ({"max_hold": pd.array([30, None], dtype="Int64")}, "row 20 .*max_hold is missing"),
        ({"fib_level": [0.5, np.nan]}, "row 20 .*fib_level is missing"),
        ({"vol_z": [2, 3.6]}, "row 20 .*3.6, outside its range of 1.0 to 3.5"),
        ({"vol_z": [True, True]}, "row 10 .*finite number"),
        ({"vol_z": [2, [2]]}, "row 20 .*finite number"),
        ({"max_hold": [30, 30.5]}, "row 20 .*whole number"),
        ({"max_hold": ["6h", "9d"]}, "row 20 .*'9d', outside its range"),
        ({"fib_level": [0.5, 2]}, "row 20 .*one of 0.382"),
    ],
)
def test_evaluate_names_the_row_that_it_refuses(bars, columns, words):
    with pytest.raises(InputError, match=words):
        evaluate("seller_exhaustion", bars, pd.DataFrame(columns, index=[10, 20]))


def test_the_manual_runs():
    evobt.load(DAILY).to_csv("bars.csv")
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)), names)
    assert names["again"].metrics == names["run"].holdout.metrics


def test_every_public_name_is_there():
    assert all(getattr(evobt, name) is not None for name in evobt.__all__)
    assert not hasattr(evobt, "optimise")


def test_importing_loads_nothing_heavy_and_a_data_folder_hides_nothing():
    Path("ohlcv").mkdir()
    code = "import evobt, sys; print('numpy' in sys.modules, evobt.InputError.__module__)"
    assert python("-c", code).stdout == "False ohlcv.support.errors\n"
