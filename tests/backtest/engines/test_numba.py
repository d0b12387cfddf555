"""What is peculiar to the compiled engine: its cache, its probes and the tables that it keeps."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from backtest.engines.base import open_engine
from backtest.engines.compiler.plan import plan
from backtest.engines.numba.tables import forget_tables
from backtest.window import Window
from evobt import Int, Long
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.support import FREE, make_candles, real_candles, rules_of

COUNT_COMPILATIONS = """
import hashlib
import pandas as pd
from numba.core import event
import evobt
population = pd.DataFrame({"z_window": range(400, 600), "vol_z": 1.0, "tr_z": 0.8})
with event.install_recorder("numba:run_pass") as passes:
    scores = evobt.evaluate("seller_exhaustion", "demo:edge", population, engine="numba")
warned = "cannot be kept" in " ".join(scores.attrs["notices"])
print(len(passes.buffer), hashlib.sha256(scores.to_numpy().tobytes()).hexdigest(), warned)
"""


def run_with_cache(folder, root):
    """The strategy's own code is kept in the folder, and the engine's beside its source."""
    folders = {"EVOBT_CACHE_DIR": folder, "PYTHONPATH": root}
    env = os.environ | {name: str(path) for name, path in folders.items()}
    env.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", COUNT_COMPILATIONS]
    passes, bits, warned = subprocess.check_output(command, env=env, text=True).split()
    return int(passes), bits, warned == "True"


def test_a_second_run_compiles_nothing_and_gives_the_same_bits(tmp_path, pytestconfig):
    passes, bits, warned = run_with_cache(tmp_path, pytestconfig.rootpath)
    assert passes > 0
    assert not warned
    assert run_with_cache(tmp_path, pytestconfig.rootpath) == (0, bits, False)

    for path in tmp_path.rglob("evobt_kernel*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    passes, *rest = run_with_cache(tmp_path, pytestconfig.rootpath)
    assert passes > 0
    assert rest == [bits, False]


def test_a_cache_folder_that_cannot_be_made_gives_a_notice(tmp_path, pytestconfig):
    (taken := tmp_path / "file").touch()
    assert run_with_cache(taken, pytestconfig.rootpath)[2]


def probed(self, bars):
    shifted = bars.volume + self.offset
    return Long(
        enter=bars.close > 0,
        stop=-shifted.std(self.window),
        target=shifted.sma(self.window),
        max_bars=1,
    )


@pytest.mark.parametrize("window", [2, 31, 32, 33, 64, 200])
def test_a_probe_sees_only_its_own_window(window):
    volume = np.random.default_rng(window).uniform(5, 6, 1500)
    volume[300], volume[600], volume[900:1200] = 1e12, np.nan, 5.1
    candles = make_candles({"close": np.ones(len(volume)), "volume": volume})
    rules = rules_of(probed, offset=Int(0, 1), window=Int(2, 200))
    assert len(plan(rules.sides).probes) == 2

    engine = open_engine(rules, candles, engine="numba")
    trades = engine.replay(np.array([0.0, window]), Window(199, len(volume) - 1), FREE).trades
    windows = sliding_window_view(volume, window)[199 - window + 1 : -1]
    whole = ~np.isnan(windows).any(axis=1)
    constant = (windows == 5.1).all(axis=1)[whole]
    assert (trades["entry_bar"] == 200 + np.flatnonzero(whole)).all()
    np.testing.assert_allclose(trades["target"], windows[whole].mean(axis=1), rtol=1e-12)
    deviations = np.where(constant, 0, windows[whole].std(axis=1))
    np.testing.assert_allclose(-trades["stop"], deviations, rtol=1e-10)
    assert (trades["target"][constant] == 5.1).all()


@pytest.mark.parametrize("series", [1, 40, 70])
def test_tables_that_are_pushed_out_and_shared_between_callers_change_no_score(series):
    candles = real_candles("demo:edge").head(4000)
    rules = trace(BUILT_IN["seller_exhaustion"], candles.bar_length)
    random, window = np.random.default_rng(1), Window(rules.warmup, len(candles) - 1)
    pool = np.array([[g.from_unit(random.random()) for g in rules.genes] for _ in range(60)])
    expected = open_engine(rules, candles, engine="numba", threads=1).score(pool, window, FREE)
    assert expected["trades"].sum() > 50

    forget_tables()
    tight = open_engine(rules, candles, engine="numba", threads=2, memory=series * 8 * 4000)
    draws = [random.choice(len(pool), 12) for _ in range(40)]
    with ThreadPoolExecutor(2) as callers:
        scores = callers.map(lambda rows: tight.score(pool[rows], window, FREE), draws)
    for rows, tallies in zip(draws, scores, strict=True):
        assert tallies.tobytes() == expected[rows].tobytes()
