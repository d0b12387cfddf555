import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import evobt
from ohlcv.candles import utc_index
from ohlcv.loader import load, open_candles
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from ohlcv.synthetic import simulate
from ohlcv.timeframes import MINUTE

SIMULATED = ["demo:edge", "demo:noise"]


@pytest.fixture(scope="module")
def noise():
    """Several series, so that a bias too small to show in one would show."""
    return [simulate(seed, rebound=False) for seed in range(6)]


def t_statistic(parts):
    values = pd.concat(parts).dropna()
    return values.mean() / values.sem()


def climaxes(bars):
    """Found as a trader would find them, not as the simulation does."""
    heavy = bars.volume > 5 * bars.volume.rolling(672).median()
    absorbed = bars.close - bars.low > 0.6 * (bars.high - bars.low)
    return heavy & absorbed & (bars.close < bars.close.shift(96))


def returns_after_climaxes(bars, horizon):
    following = climaxes(bars).astype(float).shift().rolling(horizon).max() == 1
    return bars.close.pct_change()[following]


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_bars_pass_the_readers_checks_and_cover_the_winter(name):
    bars = load(load(name))
    assert len(bars) == 26_178
    assert set(np.diff(open_candles(bars).times)) == {15 * MINUTE}
    assert len(bars.loc["2024-12-01":"2025-01-31"]) == 62 * 96


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("demo:edge", "46a907119c31c8cdc078c5e68a86fd05"),
        ("demo:noise", "9f636fcb67a0f81e2eb900dbd86574e4"),
    ],
)
def test_simulated_bars_never_change_since_stored_runs_name_them(name, fingerprint):
    assert open_candles(name).fingerprint == fingerprint


@pytest.mark.parametrize("name", [None, *SIMULATED])
def test_simulated_bars_say_so_and_how_to_use_real_ones(name):
    with collecting() as notices:
        candles = open_candles(name)
    assert (candles.source, candles.simulated) == (name or "demo:edge", True)
    assert ["simulated" in notice and "--data FILE" in notice for notice in notices] == [True]


@pytest.mark.parametrize("name", SIMULATED)
def test_volatility_clusters_and_volume_follows_the_range(name):
    bars = load(name)
    assert bars.close.pct_change().abs().autocorr(10) > 0.15
    assert bars.volume.corr(bars.high / bars.low) > 0.6


def test_the_same_climaxes_rebound_in_edge_alone():
    edge, plain = load("demo:edge"), load("demo:noise")
    assert edge.volume.equals(plain.volume)
    assert t_statistic([returns_after_climaxes(edge, 2)]) > 4
    assert abs(t_statistic([returns_after_climaxes(plain, 2)])) < 2.5


@pytest.mark.parametrize("horizon", [1, 8, 96])
def test_noise_goes_nowhere_after_a_climax(noise, horizon):
    assert abs(t_statistic([returns_after_climaxes(bars, horizon) for bars in noise])) < 3


@pytest.mark.parametrize("side", [1, -1], ids=["above", "below"])
def test_a_stop_or_target_earns_nothing_in_noise(noise, side):
    """Filling at a level that the path has jumped over would be an edge, or its opposite."""
    gains = []
    for bars in noise:
        scale = (bars.high - bars.low).rolling(20).mean().shift()
        level = bars.open + side * scale / 2
        touched = (bars.low <= level) & (level <= bars.high)
        gains.append((level.where(touched, bars.close) - bars.open) / scale)
    assert abs(t_statistic(gains)) < 3


def test_the_default_strategy_has_a_sharpe_ratio_near_seven_on_edge_and_loses_on_noise():
    edge, plain = (evobt.backtest("seller_exhaustion", name).metrics for name in SIMULATED)
    assert 6 < edge["sharpe"] < 8
    assert edge["trades"] >= 100
    assert plain["total_return"] < 0


def test_the_sp500_is_real_and_daily():
    with collecting() as notices:
        candles = open_candles("demo:sp500")
    assert (len(candles), candles.simulated, notices) == (5_031, False, [])
    close = pd.Series(candles.columns["close"], utc_index(candles.times))
    assert close.idxmin() == pd.Timestamp("2009-03-09", tz="UTC")
    assert close.min() == pytest.approx(676.53)


def test_the_built_in_series_import_nothing_slow(pytestconfig):
    code = (
        "import sys; from ohlcv.loader import load; load('demo:sp500'); load('demo:edge');"
        "print(sorted({'arch', 'numba', 'scipy', 'torch'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == ("[]", "")


def test_a_misspelt_series_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'demo:noise'"):
        load("demo:nose")
