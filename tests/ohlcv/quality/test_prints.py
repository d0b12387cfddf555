"""Bad prints are found, and sound bars are left alone."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration.markets import Market
from evobt.views.inspection import inspection_summary, inspection_to_dict
from ohlcv.candles import PRICES
from ohlcv.loader import inspect_data, load, open_candles
from ohlcv.quality.prints import find_prints


def calm(*changed, mirrored=False):
    """Bars at 100 with a range of 1, but for these from bar 30 on. Mirrored, low becomes high."""
    rows = np.tile([100, 100.5, 99.5, 100], (60, 1))
    rows[30 : 30 + len(changed)] = changed
    rows = 200 - rows[:, [0, 2, 1, 3]] if mirrored else rows
    return dict(zip(PRICES, rows.T.copy(), strict=True))


def walk(share=0.0):
    """4,000 bars with a deviation of 1%, and those whose opens are 4% too low."""
    random = np.random.default_rng(1)
    path = 100 * np.exp(random.normal(0, 0.01 / 12**0.5, 48_000).cumsum()).reshape(-1, 12)
    bad = np.flatnonzero(random.random(len(path)) < share)
    path[bad, 0] *= 0.96
    prices = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, -1]}
    return pd.DataFrame(prices, pd.date_range("2020", periods=4000, freq="4h", tz="UTC")), bad


def columns_of(frame):
    return {name: frame[name].to_numpy() for name in PRICES}


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ([(96, 100.5, 96, 99.8)], [(30, "open", 99.8)]),
        ([(99.7, 100.5, 96, 96)], [(30, "close", 99.7)]),
        ([(100, 100.5, 96, 96), (96, 100.5, 96, 100)], [(30, "close", 100), (31, "open", 100)]),
        ([(96, 96, 96, 96)], [(30, "close", 100)]),
        ([(100, 100.5, 89, 99.8)], [(30, "wick", 99.8)]),
        ([(100, 100.5, 70, 100)], [(30, "wick", 100)]),
        ([(100, 100.5, 96, 100)], []),  # an ordinary long wick
        ([(96, 100.5, 95, 100)], []),  # it traded on below its open
        ([(96, 96.5, 96, 96)] + [(96, 96.5, 95.5, 96)] * 29, []),  # a gap that stays
        ([(96, 100.5, 96, 100)] + [(100, 103, 97, 100)] * 5, []),  # the next bars are wild too
    ],
)
def test_each_shape_and_its_sound_price(changed, expected, mirrored):
    prints = find_prints(calm(*changed, mirrored=mirrored))
    names = np.array(["open", "wick", "wick", "close"])[prints.price]
    sound = (200 - prints.sound if mirrored else prints.sound).round(9)
    assert list(zip(prints.bars, names, sound, strict=True)) == expected
    assert (prints.rising == mirrored).all()


def test_nearly_all_bad_opens_are_found():
    frame, bad = walk(0.015)
    found = find_prints(columns_of(frame)).bars
    assert np.isin(bad, found).mean() > 0.9
    assert len(np.setdiff1d(found, bad)) <= 1


def test_sound_markets_have_next_to_none():
    wild = Market(jumps=50, asymmetric=True).simulate(10_000, np.random.default_rng(1))
    for candles in (wild, open_candles("demo:edge"), open_candles("demo:sp500")):
        assert not len(find_prints(candles.columns).bars)
    close = walk()[0]["close"].to_numpy()
    ticks = 1 + 0.02 * (np.random.default_rng(1).random(4000) < 0.05)
    for only in (close, ticks, np.ones(50), np.ones(2), np.ones(0)):
        assert len(find_prints(dict.fromkeys(PRICES, only)).bars) <= len(only) / 2000


@pytest.mark.parametrize(("share", "notices"), [(0.001, 0), (0.015, 1)])
def test_inspect_lists_them_and_only_many_get_a_notice(share, notices):
    frame, bad = walk(share)
    found = inspect_data(frame)
    report = inspection_to_dict(found, [])
    assert {each["kind"] for each in report["problems"]} == {"print"}
    assert f"the open {frame['open'].iloc[bad[0]]:.12g}" in report["problems"][0]["message"]
    assert bool(report["warnings"]) == bool(notices)
    assert any("likely bad prints" in line.plain for line in inspection_summary(found))
    loaded = load(frame)
    assert len(loaded.attrs["notices"]) == notices
    np.testing.assert_array_equal(loaded[list(PRICES)], frame)
