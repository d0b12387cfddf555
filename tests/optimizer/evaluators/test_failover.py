"""What happens when a GPU is missing, fails, is wrong, is slow, or has only float32."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backtest.costs import Costs
from backtest.metrics import METRICS
from backtest.window import Window
from evobt import DeviceError, InputError, NoResultError, backtest, evaluate, load, optimize, resume
from ohlcv.loader import open_candles
from optimizer.evaluators.base import Job
from optimizer.evaluators.device_check import compare
from optimizer.evaluators.factory import open_evaluator
from optimizer.evaluators.pool import WorkerError
from optimizer.ga.space import Space
from optimizer.ga.trials import Trials, rescore_finalists
from optimizer.objectives.objective import Objective
from optimizer.options import Acceleration
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.optimizer.evaluators.fake_gpu import CPU_ONLY_TORCH, FakeGpu, card, show_hardware

BARS = load("demo:noise").iloc[:3000]
RULES = trace(BUILT_IN["ema_cross"], open_candles(BARS).bar_length)
TABLE = pd.DataFrame([RULES.decode(RULES.defaults)])
VERIFYING = 2  # the calls that a search makes before its first generation


def search(**options):
    chosen = {"population": 12, "generations": 3, "seed": 7, "min_trades": 2, "workers": 1}
    return optimize("ema_cross", BARS, **(chosen | options))


def warnings(notices):
    return [notice for notice in notices if "on the CPU, not on" in notice]


@pytest.fixture(scope="module")
def on_cpu():
    return search(device="cpu")


def test_a_run_on_the_cpu_records_its_one_worker_and_no_fallback(monkeypatch):
    show_hardware(monkeypatch, cores=2)
    shown = search(workers=None, fallback=False).to_dict()
    worker = {"engine": "numba", "device": "cpu", "visible": None, "threads": 2}
    assert (shown["workers"], shown["worker_reports"]) == (1, [worker])
    assert (shown["precision"], shown["fallback"], shown["worker_cap"]) == ("float64", None, None)


def test_the_check_of_a_sound_gpu_disturbs_neither_the_search_nor_anybodys_random_state(
    monkeypatch, on_cpu
):
    gpu = FakeGpu(monkeypatch)
    before = random.getstate(), np.random.get_state()[1].tolist()
    run = search(fallback=False)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert (run.engine, run.device, run.fallback) == ("torch", "cuda", None)
    assert gpu.calls == VERIFYING + 3
    assert run.trials.equals(on_cpu.trials)


@pytest.mark.parametrize("moment", ["load", *range(1, VERIFYING + 4)])
def test_a_gpu_may_fail_at_any_moment_and_the_result_is_the_same(monkeypatch, on_cpu, moment):
    FakeGpu(monkeypatch, fail_at=moment)
    seen = []
    run = search(out="run", progress=lambda progress: seen.append(progress.device))
    assert run.trials.equals(on_cpu.trials)
    assert (run.engine, run.device, run.workers) == ("numba", "cpu", 1)
    assert seen[-1] == "cpu"
    (warning,) = warnings(run.notices)
    assert "injected" in warning
    stored = json.loads(Path("run", "run.json").read_text())
    assert stored["fallback"] == {"device": "cuda", "cause": run.fallback.cause}
    assert "injected" in run.fallback.cause

    FakeGpu(monkeypatch, fail_at=moment)
    with pytest.raises(DeviceError, match="injected"):
        search(fallback=False, out="failed")
    if moment in ("load", *range(1, VERIFYING + 2)):  # nothing was scored
        assert not Path("failed").exists()
    else:
        resumed = resume("failed", data=BARS, device="cpu", workers=1)
        assert resumed.trials.equals(on_cpu.trials)


def test_a_pool_on_a_card_that_torch_cannot_use_gives_way_to_threads(monkeypatch, on_cpu):
    show_hardware(monkeypatch, card("mps"), card("cuda"))
    import torch

    run = search(workers=None, device="mps" if torch.cuda.is_available() else "cuda")
    assert (run.engine, run.workers, len(warnings(run.notices))) == ("numba", 1, 1)
    assert run.trials.equals(on_cpu.trials)


def test_every_series_and_its_loads_are_carried_over(monkeypatch):
    FakeGpu(monkeypatch, fail_at=4)
    one, other = open_candles(BARS), open_candles("demo:sp500")
    with open_evaluator(RULES, Costs(), Acceleration(workers=1)) as evaluator:
        loaded = [evaluator.load(candles) for candles in (one, one, other)]
        jobs = [Job(series, Window(700, 2999), RULES.defaults[None]) for series in loaded[1:]]
        before, after = evaluator.score(jobs), evaluator.score(jobs)
        assert evaluator.device == "cpu"
        assert np.array_equal(before, after)
        evaluator.drop(one.key)
        assert np.array_equal(evaluator.score(jobs), before)
        evaluator.drop(one.key)
        with pytest.raises(KeyError):
            evaluator.score(jobs)


CALLS = {
    "optimize": lambda **options: search(**options).to_dict(),
    "evaluate": lambda **options: evaluate("ema_cross", BARS, TABLE, workers=1, **options).attrs,
    "backtest": lambda **options: backtest("ema_cross", BARS, **options).to_dict(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("gpus", [(), (card(gb=1),)], ids=["missing", "full"])
def test_a_named_gpu_that_cannot_be_had_is_a_warning_or_an_error(monkeypatch, call, engine, gpus):
    show_hardware(monkeypatch, *gpus)
    shown = call(engine=engine, device="cuda")
    assert (shown["engine"], shown["device"]) == ("numba", "cpu")
    (warning,) = warnings(shown["notices"])
    assert shown["fallback"]["device"] == "cuda"
    assert shown["fallback"]["cause"] in warning
    with pytest.raises(DeviceError, match="too full" if gpus else "no cuda device"):
        call(engine=engine, device="cuda", fallback=False)


@pytest.mark.parametrize("name", ["evaluate", "backtest"])
def test_evaluate_and_backtest_leave_a_gpu_that_fails(monkeypatch, name):
    FakeGpu(monkeypatch, fail_at=1)
    shown = CALLS[name](engine="torch")
    assert (shown["device"], shown["fallback"]["device"]) == ("cpu", "cuda")
    FakeGpu(monkeypatch, fail_at=1)
    with pytest.raises(DeviceError, match="injected"):
        CALLS[name](engine="torch", fallback=False)


def test_a_card_beside_a_cpu_only_torch_is_not_passed_over_in_silence(monkeypatch):
    show_hardware(monkeypatch, cause=CPU_ONLY_TORCH)
    (warning,) = warnings(search().notices)
    assert CPU_ONLY_TORCH in warning
    assert search(device="cpu", fallback=False).fallback is None
    with pytest.raises(DeviceError, match="pip install"):
        search(fallback=False)


def test_workers_that_keep_dying_on_a_gpu_are_its_failure(monkeypatch, on_cpu):
    def die(tallies, call):
        if call > VERIFYING + 1:
            raise WorkerError("3 workers in a row were lost.")

    FakeGpu(monkeypatch, distort=die)
    run = search()
    assert (run.device, run.fallback.cause) == ("cpu", "3 workers in a row were lost.")
    assert run.trials.equals(on_cpu.trials)


def test_bad_input_is_not_blamed_on_the_gpu(monkeypatch):
    def refuse(tallies, call):
        raise InputError("Narrow the ranges.")

    FakeGpu(monkeypatch, distort=refuse)
    with pytest.raises(InputError):
        search()


@pytest.mark.parametrize("name", ["optimize", "evaluate"])
def test_a_gpu_that_is_slightly_wrong_has_failed(monkeypatch, name):
    def distort(tallies, call):
        tallies["equity"] *= 1 + 1e-7

    FakeGpu(monkeypatch, distort=distort)
    shown = CALLS[name]()
    assert shown["device"] == "cpu"
    assert "0 of 64 backtests match" in shown["fallback"]["cause"]


def test_the_comparison_allows_rare_ties_and_in_float32_any_small_noise():
    draw = np.random.default_rng(1)
    exact = draw.normal(size=(64, len(METRICS)))
    exact[:9, 3] = np.nan

    def changed(rows):
        return np.where(np.arange(64)[:, None] < rows, exact + 0.1, exact)

    assert compare(changed(3), exact, "float64").passed
    assert not compare(changed(4), exact, "float64").passed
    assert compare(exact + draw.normal(0, 0.03, exact.shape), exact, "float32").passed
    for broken in (draw.permutation(exact), np.zeros_like(exact), exact * np.nan):
        assert not compare(broken, exact, "float32").passed


def flatter_the_worst(tallies, call):
    if call > VERIFYING:
        tallies["returns"] *= -1


def test_a_float32_search_has_its_winner_chosen_and_reported_in_float64(monkeypatch):
    FakeGpu(monkeypatch, "mps", distort=flatter_the_worst)
    run = search(generations=1)
    exact = search(generations=1, device="cpu")
    assert (run.device, run.precision) == ("mps", "float32")
    assert run.trials["sharpe"].idxmax() != exact.trials["sharpe"].idxmax()
    assert (run.params, run.train.metrics) == (exact.params, exact.train.metrics)


def test_float32_scores_are_not_forgotten_after_a_fallback(monkeypatch):
    FakeGpu(monkeypatch, "mps", fail_at=VERIFYING + 2)
    run = search()
    assert (run.device, run.precision) == ("cpu", "float32")


def test_min_trades_is_judged_in_float64_both_ways():
    def metrics(trades):
        matrix = np.zeros((200, len(METRICS)))
        matrix[:, 0], matrix[:, list(METRICS).index("sharpe")] = trades, -np.arange(200)
        return matrix

    def winner(rough, exact):
        trials = Trials(Space(RULES.genes[:1]), Objective("sharpe", 10))
        trials.add(np.arange(200.0)[:, None], metrics(rough))
        final = rescore_finalists(trials, lambda rows: metrics(exact)[rows[:, 0].astype(int)])
        return final.winner()[0]

    assert winner(10, [9] + [10] * 199) == 1
    assert winner([9] + [10] * 199, 10) == 0
    assert winner(10, [9] * 150 + [10] * 50) == 150
    with pytest.raises(NoResultError, match="200 tried"):
        winner(10, 9)


def test_evaluate_says_float32_and_a_backtest_never_is(monkeypatch):
    gpu = FakeGpu(monkeypatch, "mps")
    assert CALLS["backtest"](engine="torch")["device"] == "cpu"
    assert gpu.calls == 0
    shown = CALLS["evaluate"]()
    assert (shown["device"], shown["precision"]) == ("mps", "float32")
    assert any("figures are float32" in notice for notice in shown["notices"])
