"""Work that an engine cannot do goes to numba with one notice, or is an error."""

from dataclasses import replace

import pandas as pd
import pytest

from backtest.engines.base import CAPABILITIES
from backtest.engines.triton.codegen import MOST_SMOOTHERS
from evobt import DeviceError, Int, Long, Strategy, backtest, evaluate, load, optimize, validate
from tests.backtest.support import TRITON_DEVICE
from tests.optimizer.evaluators.fake_gpu import FakeGpu

BARS = load("demo:noise").iloc[:3000]
SEARCH = {"population": 8, "generations": 2, "seed": 7, "min_trades": 1}


def _validate(**options):
    run = optimize("ema_cross", BARS, **SEARCH, engine="numba")
    return validate(run, permutations=2, folds=2, seed=1, **options)


OPERATIONS = {
    "backtest": lambda **options: backtest("ema_cross", BARS, **options).to_dict(),
    "evaluate": lambda **options: (
        evaluate("ema_cross", BARS, pd.DataFrame({"fast": [9]}), **options).attrs
    ),
    "optimize": lambda **options: optimize("ema_cross", BARS, **SEARCH, **options).to_dict(),
    "validate": lambda **options: {"notices": _validate(**options).notices},
}


def withdraw(monkeypatch, feature):
    declared = CAPABILITIES["torch"]
    assert feature in declared.features
    narrowed = replace(declared, features=declared.features - {feature})
    monkeypatch.setitem(CAPABILITIES, "torch", narrowed)


def about_engines(notices):
    return [notice for notice in notices if ", not on " in notice]


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_goes_to_numba_with_one_notice_or_fails(monkeypatch, name):
    withdraw(monkeypatch, "ema()")
    pool = {} if name == "backtest" else {"workers": 2}
    shown = OPERATIONS[name](engine="torch", device="cpu", **pool)
    (notice,) = about_engines(shown["notices"])
    assert "runs on numba on the CPU, not on torch: it does not support ema()" in notice
    if name != "validate":
        assert (shown["engine"], shown["fallback"]) == ("numba", None)
    with pytest.raises(DeviceError, match=r"torch engine cannot run .*ema\(\)"):
        OPERATIONS[name](engine="torch", device="cpu", fallback=False, **pool)


@pytest.mark.parametrize("name", ["backtest", "evaluate", "optimize"])
def test_a_gpu_that_is_given_up_for_this_is_recorded_and_never_used(monkeypatch, name):
    gpu = FakeGpu(monkeypatch)
    withdraw(monkeypatch, "exit=")
    shown = OPERATIONS[name](device="cuda")
    assert (shown["engine"], shown["device"], gpu.calls) == ("numba", "cpu", 0)
    assert shown["fallback"]["device"] == "cuda"
    assert "does not support exit=" in shown["fallback"]["cause"]
    assert len(about_engines(shown["notices"])) == 1


def test_only_what_the_work_uses_counts(monkeypatch):
    withdraw(monkeypatch, "long_rate_pct=")
    assert OPERATIONS["backtest"](engine="torch", device="cpu")["engine"] == "torch"
    shown = OPERATIONS["backtest"](engine="torch", device="cpu", long_rate_pct=5)
    assert shown["engine"] == "numba"


@pytest.mark.triton
def test_a_graph_that_is_too_large_for_triton_goes_to_numba_with_the_reason():
    class Crowded(Strategy):
        span = Int(2, 3, default=2)

        def rules(self, bars):
            means = [(bars.close + step).ema(self.span) for step in range(MOST_SMOOTHERS + 1)]
            return Long(enter=bars.close < sum(means))

    result = backtest(Crowded, BARS, engine="triton", device=TRITON_DEVICE)
    assert (result.engine, len(result.trades)) == ("numba", 1)
    (notice,) = about_engines(result.notices)
    assert "not on triton: it needs 33 running means" in notice
    with pytest.raises(DeviceError, match="33 running means"):
        backtest(Crowded, BARS, engine="triton", device=TRITON_DEVICE, fallback=False)


def test_a_backtest_never_pairs_numbas_trades_with_figures_that_differ(monkeypatch):
    def distort(tallies, call):
        tallies["equity"] *= 1.001

    exact = backtest("ema_cross", BARS)
    FakeGpu(monkeypatch, distort=distort)
    result = backtest("ema_cross", BARS, engine="torch")
    assert (result.engine, result.metrics) == ("numba", exact.metrics)
    assert "differ from numba's" in result.fallback.cause
    with pytest.raises(DeviceError, match="differ from numba's"):
        backtest("ema_cross", BARS, engine="torch", fallback=False)
