"""The values that the engines compute, against TA-Lib, pandas and cases worked out.

A strategy that enters at every close shows a series as the stop of each trade.
"""

import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
import talib
from numpy.lib.stride_tricks import sliding_window_view

from backtest.engines.base import open_engine
from backtest.window import Window
from features.genes.types import Choice, Int
from features.series import maximum, where
from strategy.sides import Long
from tests.backtest.random_graphs import draw_candles
from tests.backtest.support import FREE, every_engine, make_candles, rules_of

NAN = np.nan
CEILING = 1e15  # a close that every probed value is below, so that the stop is sound

# Probes read the volume, which can hold anything, and `n`.
PROBES = {
    "ago": lambda bars, n: bars.volume.ago(n - 1),
    "sma": lambda bars, n: bars.volume.sma(n),
    "highest": lambda bars, n: bars.volume.highest(n),
    "lowest": lambda bars, n: bars.volume.lowest(n),
    "ema": lambda bars, n: bars.volume.ema(n),
    "std": lambda bars, n: bars.volume.std(maximum(n, 2)),
    "zscore": lambda bars, n: bars.volume.zscore(maximum(n, 2)),
    "rsi": lambda bars, n: bars.volume.rsi(maximum(n, 2)),
    "true_range": lambda bars, n: bars.true_range,
    "atr": lambda bars, n: bars.atr(n),
    "crosses_above": lambda bars, n: where(bars.volume.crosses_above(n), 1, 0),
    "crosses_below": lambda bars, n: where(bars.volume.crosses_below(n), 1, 0),
}


@cache
def probe_rules(names):
    """One graph for several probes, since each graph is compiled."""

    def rules(self, bars):
        shown = NAN
        for name in names:
            shown = where(self.probe == name, PROBES[name](bars, self.n), shown)
        return Long(enter=True, stop=shown, max_bars=1)

    return rules_of(rules, probe=Choice(names), n=Int(1, 500))


def probe(engine, name, n, columns, *, first=None, among=tuple(PROBES)):
    """A series from the warm-up or `first` on, and the bar that it starts at."""
    rules = probe_rules(among)
    candles = make_candles(
        {"close": np.full(len(columns["volume"]), CEILING), **columns}, bar_length=10**9
    )
    individual = rules.encode({"probe": name, "n": n})
    window = Window(first or rules.pinned(individual).warmup, len(candles) - 1)
    trades = (
        open_engine(rules, candles, engine=engine, device="cpu")
        .replay(individual, window, FREE)
        .trades
    )
    values = np.full(len(window) - 1, NAN)  # a signal on the last bar leaves no trade
    values[trades["entry_bar"] - 1 - window.first] = trades["stop"]
    return values, window.first


def assert_shows(engine, name, n, columns, expected, *, rtol=1e-9, atol=0.0, **options):
    values, first = probe(engine, name, n, columns, **options)
    np.testing.assert_allclose(values, np.asarray(expected)[first:-1], rtol=rtol, atol=atol)


def two_pass(name, x, n):
    """A window's statistic, with its mean taken out before anything is squared."""
    windows = sliding_window_view(np.concatenate([np.full(n - 1, NAN), x]), n)
    centred = windows - windows[:, -1:]
    spread = centred.std(axis=1)
    if name == "zscore":
        return -centred.mean(axis=1) / np.where(spread == 0, NAN, spread)
    return spread if name == "std" else windows.mean(axis=1)


BARS = dict(draw_candles(random.Random(4), 1500).columns)
WALK = np.random.default_rng(4).normal(size=1500).cumsum() + 20


@pytest.mark.parametrize("late", [0, 300], ids=["from the first bar", "from a later bar"])
@pytest.mark.parametrize("n", [2, 14, 200])
@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("sma", talib.SMA),
        ("highest", talib.MAX),
        ("lowest", talib.MIN),
        ("std", talib.STDDEV),
        ("rsi", talib.RSI),
    ],
)
@every_engine
def test_indicator_equals_talib(engine, name, peer, n, late):
    x = np.where(np.arange(len(WALK)) < late, NAN, WALK)
    # TA-Lib's deviation comes from running sums of squares.
    atol = 1e-7 if name == "std" else 1e-11
    assert_shows(engine, name, n, {"volume": x}, peer(x, n), atol=atol)


@pytest.mark.parametrize("n", [1, 2, 14, 200])
@every_engine
def test_ranges_equal_talib(engine, n):
    prices = [BARS[name] for name in ("high", "low", "close")]
    assert_shows(engine, "true_range", n, BARS, talib.TRANGE(*prices))
    assert_shows(engine, "atr", n, BARS, talib.ATR(*prices, n), atol=1e-13)


PANDAS = {
    "ago": lambda x, n: x.shift(n - 1),
    "sma": lambda x, n: x.rolling(n).mean(),
    "highest": lambda x, n: x.rolling(n).max(),
    "lowest": lambda x, n: x.rolling(n).min(),
    "ema": lambda x, n: (
        x.ewm(span=n, adjust=False, min_periods=n, ignore_na=True).mean().where(x.notna())
    ),
    "std": lambda x, n: x.rolling(n).std(ddof=0),
    "zscore": lambda x, n: (x - x.rolling(n).mean()) / x.rolling(n).std(ddof=0),
}


@pytest.mark.parametrize(
    ("name", "n"),
    [
        (name, n)
        for name in PANDAS
        for n in (1, 5, 64, 257)
        if n > 1 or name not in ("std", "zscore")
    ],
)
@every_engine
def test_indicator_equals_pandas_around_missing_values(engine, name, n):
    x = pd.Series(WALK)
    x[[0, 1, 3, 400, 401, 402, 700, 1024]] = NAN
    assert_shows(engine, name, n, {"volume": x}, PANDAS[name](x, n), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "n", "x", "expected"),
    [
        pytest.param("ema", 3, [8, 4, 2, 12], [NAN, NAN, 4, 8], id="ema starts at the first value"),
        pytest.param(
            "ema", 3, [8, NAN, 4, 2, NAN, 12], [NAN, NAN, NAN, 4, NAN, 8], id="ema skips a gap"
        ),
        # Gains and losses start as 3/2 and 1/2, and go on to 3/4 and 9/4.
        pytest.param("rsi", 2, [5, 8, 7, 3], [NAN, NAN, 75, 25], id="rsi starts from a mean"),
        pytest.param(
            "rsi", 2, [5, 8, 7, NAN, 9, 5], [NAN, NAN, 75, NAN, NAN, 25], id="rsi skips a gap"
        ),
        pytest.param(
            "rsi", 2, [5, 5, 5, 5, 6], [NAN] * 4 + [100], id="rsi is missing until a move"
        ),
        pytest.param("std", 2, [1, 5, 5], [NAN, 2, 0], id="std divides by n"),
        pytest.param(
            "crosses_above", 2, [1, 2, 3, 3, 1, 3, NAN, 3], [0, 0, 1, 0, 0, 1, 0, NAN], id="above"
        ),
        pytest.param(
            "crosses_below", 2, [3, 2, 1, 1, 3, 1, NAN, 1], [0, 0, 1, 0, 0, 1, 0, NAN], id="below"
        ),
    ],
)
@every_engine
def test_indicator_worked_out(engine, name, n, x, expected):
    lead = [NAN] * 4  # as long as the warm-up, so that the first values show
    values, first = probe(engine, name, n, {"volume": [*lead, *x, 0]})
    np.testing.assert_allclose(values[len(lead) - first :], expected, rtol=1e-12)


@every_engine
def test_atr_starts_from_bar_1_and_true_range_from_bar_0(engine):
    bars = {
        "high": [150, 104, 111, 109, 109],
        "low": [50, 102, 110, 108, 109],
        "close": [100, 103, 110, 109, 109],
        "volume": [1] * 5,
    }
    bars = {name: np.add(values, 1000) for name, values in bars.items()}
    assert_shows(engine, "atr", 2, bars, [NAN, NAN, (4 + 8) / 2, (6 + 2) / 2, NAN])
    assert_shows(engine, "true_range", 2, bars, [100, 4, 8, 2, NAN], among=("true_range",))


@every_engine
def test_deviation_is_right_after_five_million_bars_near_100000(engine):
    x = 100_000 + np.random.default_rng(5).normal(size=5_000_000).cumsum() * 0.05
    values, _ = probe(engine, "std", 20, {"volume": x}, first=len(x) - 300, among=("std",))
    np.testing.assert_allclose(values, two_pass("std", x[-400:], 20)[-300:-1], rtol=1e-6)


@pytest.mark.parametrize("size", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("name", ["sma", "std", "zscore"])
@every_engine
def test_windows_are_right_just_after_a_spike_of_1e12(engine, name, size):
    x = size * np.random.default_rng(6).lognormal(size=1200)
    x[[100, 511, 512, 900]] = 1e12
    expected = two_pass(name, x, 20)
    assert_shows(engine, name, 20, {"volume": x}, expected, rtol=1e-6, atol=1e-9 * size)


@pytest.mark.parametrize("level", [0.0, 0.1, 1e-8 / 3, 100_000.1])
@every_engine
def test_a_constant_window_has_no_zscore_and_its_own_mean(engine, level):
    x = np.concatenate([WALK[:333], np.full(60, level), WALK[:5]])
    for n in (3, 20):
        constant = slice(333 + n - 1, 393)
        for name, expected in {"zscore": NAN, "std": 0.0, "sma": level}.items():
            values, first = probe(engine, name, n, {"volume": x})
            values = np.concatenate([np.zeros(first), values])
            np.testing.assert_array_equal(values[constant], expected)
            assert np.isfinite(values[[constant.start - 1, constant.stop]]).all()


@every_engine
def test_a_window_that_moves_by_one_tick_has_a_zscore(engine):
    x = np.concatenate([WALK[:300] * 5000, np.full(80, 100_000.1)])
    x[340] += 0.01
    assert_shows(engine, "zscore", 20, {"volume": x}, two_pass("zscore", x, 20), rtol=1e-6)
