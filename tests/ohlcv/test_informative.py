"""Second symbols that --timeframe resamples."""

import numpy as np
import pandas as pd
import pytest

from backtest.engines.alignment import align
from features.graph.tables import Other
from ohlcv.informative import attach_others, open_others
from ohlcv.loader import open_candles
from ohlcv.options import DataOptions
from ohlcv.support.notices import collecting


def hourly(first):
    times = pd.date_range(f"2024-01-01 {first}", periods=12, freq="1h", tz="UTC")
    return pd.DataFrame(dict.fromkeys(("open", "high", "low", "close"), np.arange(101, 113)), times)


def attached(traded, second):
    options = DataOptions(timeframe="4h")
    others = open_others({"btc": ["close"]}, {"btc": hourly(second)}, options)
    return attach_others(open_candles(hourly(traded), options), others).others["btc"]


@pytest.mark.parametrize(
    ("traded", "second", "late"), [("00:00", "00:30", "30m"), ("00:30", "00:45", "15m")]
)
def test_longer_bars_that_close_after_the_traded_ones_show_a_bar_later(traded, second, late):
    with collecting() as notices:
        assert list(attached(traded, second).columns["close"]) == [104, 108]
    assert any(f"end {late} after those of DataFrame" in notice for notice in notices)


@pytest.mark.parametrize(
    ("traded", "second"), [("00:00", "00:00"), ("00:30", "00:30"), ("00:30", "00:00")]
)
def test_longer_bars_that_close_no_later_than_the_traded_ones_are_taken(traded, second):
    assert list(attached(traded, second).columns["close"]) == [104, 108, 112]


def merged(traded, second, timeframe):
    options = DataOptions(timeframe=timeframe)
    traded, second = (
        pd.DataFrame(100.0, times, ["open", "high", "low", "close"]) for times in (traded, second)
    )
    others = open_others({"btc": ["close"]}, {"btc": second}, options)
    return attach_others(open_candles(traded, options), others)


def shown(candles):
    return list(align(candles, Other("btc")).latest)


def test_a_grid_that_shifts_with_the_clocks_is_compared_bar_by_bar():
    local = pd.date_range("2024-03-01 17:00", periods=120, freq="4h")
    shifting = local.tz_localize("America/New_York")  # 22:00 UTC, and from 10 March 21:00
    fixed = pd.date_range("2024-03-01 22:00", periods=120, freq="4h", tz="UTC")
    assert shown(merged(shifting, fixed, "1d")) == [*range(9), *range(8, 19)]
    assert len(merged(shifting, shifting, "1d").others["btc"]) == 20


def test_days_that_begin_before_midnight_in_utc_see_nothing_of_the_hours_between():
    tokyo = pd.date_range("2024-01-01", periods=28, tz="Asia/Tokyo")
    utc = pd.date_range("2024-01-01", periods=28, tz="UTC")
    assert shown(merged(tokyo, utc, "1w")) == [-1, 0, 1, 2]
    assert len(merged(tokyo, tokyo, "1w").others["btc"]) == 4
