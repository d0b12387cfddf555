"""What the engines' tests share. An engine that is added to ENGINES runs all of them."""

import json
import math
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import Replayed, open_engine
from backtest.hardware.devices import interprets_triton
from backtest.metrics import derive_metrics
from backtest.result import make_result
from backtest.window import find_window
from ohlcv.candles import Candles
from ohlcv.loader import open_candles
from ohlcv.timeframes import DAY
from strategy.base import Strategy, trace

ENGINES = ("numba", "torch")
every_engine = pytest.mark.parametrize("engine", ENGINES)

# Without a card, triton is interpreted, and so slow that it runs only the tests of a few candles.
TRITON_DEVICE = "cpu" if interprets_triton() else "cuda"
with_triton = pytest.mark.parametrize(
    "engine", [*ENGINES, pytest.param("triton", marks=pytest.mark.triton)]
)
every_gpu_engine = pytest.mark.parametrize(
    "engine", ["torch", pytest.param("triton", marks=pytest.mark.triton)]
)

FREE = Costs(fee_bp=0, slippage_bp=0)
NEW_YEAR = 19723 * DAY  # 2024-01-01

real_candles = cache(open_candles)


def make_candles(columns, *, times=None, bar_length=DAY):
    """Candles from 2024-01-01 on. Prices that are not given equal the close."""
    arrays = {name: np.array(values, dtype=np.float64) for name, values in columns.items()}
    for name in ("open", "high", "low"):
        arrays.setdefault(name, arrays["close"])
    if times is None:
        times = NEW_YEAR + bar_length * np.arange(len(arrays["close"]))
    return Candles(np.array(times, dtype=np.int64), arrays, bar_length)


def rules_of(function, *, bar_length=DAY, **genes):
    """The traced rules of a strategy with these genes, whose `rules` is `function(self, bars)`."""
    return trace(type("Example", (Strategy,), {**genes, "rules": function}), bar_length)


def run_backtest(opened, rules, candles, individual, window, costs):
    """The broker's result, with this engine's tally. Its own trades must be the broker's."""
    replay = own = opened.replay(individual, window, costs)
    if opened.name != "numba":
        replay = open_engine(rules, candles).replay(individual, window, costs)
        for name in own.trades.dtype.names:
            np.testing.assert_allclose(
                own.trades[name], replay.trades[name], 1e-9, 1e-12, True, name
            )
    replayed = Replayed(replay._replace(tally=own.tally), opened.name, opened.device, None)
    result = make_result(replayed, rules, candles, individual, window, costs)
    # A kind is missing where the level that is worked out afterwards is not the broker's.
    assert result.trades["stop_kind"].notna().equals(result.trades["reason"] == "stop")
    return result


def backtest(engine, rules, candles, params=None, *, start=None, end=None, costs=FREE):
    """One backtest, whose metrics must be the ones that a search would have been given."""
    individual = rules.encode(params or {})
    window = find_window(candles, rules.pinned(individual).warmup, start, end)
    device = "cpu" if engine == "numba" else TRITON_DEVICE  # so torch uses a card too
    opened = open_engine(rules, candles, engine=engine, device=device)
    result = run_backtest(opened, rules, candles, individual, window, costs)
    assert result.engine == engine
    if (engine, device) == ("triton", "cpu"):  # a score would interpret the same lines again
        return result
    scores = derive_metrics(opened.score(individual[None], window, costs), candles, window, costs)
    replayed = np.array(list(result.metrics.values()), dtype=np.float64)
    # numba skips bars to score and none to replay, and that must not change a bit.
    tolerances = (0, 0) if engine == "numba" else (1e-9, 1e-13)
    np.testing.assert_allclose(scores[0], replayed, *tolerances)
    return result


def read_golden(shared, name):
    """A golden backtest, and the bars that it names."""
    golden = json.loads((shared / "golden" / f"{name}.json").read_text(encoding="utf-8"))
    return golden, real_candles(shared / "data" / golden["data"])


def plain_bars(candles):
    """The candles as the reference takes them."""
    columns = {name: values.tolist() for name, values in candles.columns.items()}
    plain = {name: [v if v == v else None for v in values] for name, values in columns.items()}
    others = {name: plain_bars(other) for name, other in candles.others.items()}
    times = candles.times.tolist()
    ends = [min(time + candles.bar_length, later) for time, later in pairwise([*times, math.inf])]
    halted = [False] * len(times) if candles.halted is None else candles.halted.tolist()
    return {"time": times, "end_time": ends, "halted": halted, **plain, **others}


def seeded(examples):
    """Hypothesis settings for a test that draws seeds, which there is no use in shrinking."""
    from hypothesis import HealthCheck, Phase, settings  # which `benchmarks.gpu` does without

    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def assert_close(actual, runs, what, *, floor=0.0):
    """Equal to the plain run to 1e-9, and further off only by what the nudges moved it."""
    actual, runs = np.array(actual, dtype=float), np.array(runs, dtype=float)
    allowed = 1e-9 * np.abs(runs[0]) + np.ptp(runs, axis=0) + floor
    same = (np.abs(actual - runs[0]) <= allowed) | (np.isnan(actual) & np.isnan(runs).any(axis=0))
    if not same.all():
        at = np.flatnonzero(~same)[0]
        pytest.fail(f"{actual[at]} is not {runs[0][at]}, at {at} of {what}")
