"""Second symbols that --timeframe resamples."""

import numpy as np
import pandas as pd
import pytest

from ohlcv.errors import InputError
from ohlcv.options import DataOptions
from ohlcv.others import attach_others, open_others
from ohlcv.source import open_candles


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
def test_longer_bars_that_would_close_after_the_traded_ones_are_refused(traded, second, late):
    with pytest.raises(InputError, match=rf"btc .* up to {late} of the future.*resample\('4h'\)"):
        attached(traded, second)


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


def test_a_grid_that_shifts_with_the_clocks_is_compared_bar_by_bar():
    local = pd.date_range("2024-03-01 17:00", periods=120, freq="4h")
    shifting = local.tz_localize("America/New_York")  # 22:00 UTC, and from 10 March 21:00
    fixed = pd.date_range("2024-03-01 22:00", periods=120, freq="4h", tz="UTC")
    with pytest.raises(InputError, match="up to 1h of the future"):
        merged(shifting, fixed, "1d")
    assert len(merged(shifting, shifting, "1d").others["btc"]) == 20


def test_days_that_begin_before_midnight_in_utc_see_nothing_of_the_hours_between():
    tokyo = pd.date_range("2024-01-01", periods=28, tz="Asia/Tokyo")
    with pytest.raises(InputError, match="up to 9h of the future"):
        merged(tokyo, pd.date_range("2024-01-01", periods=28, tz="UTC"), "1w")
    assert len(merged(tokyo, tokyo, "1w").others["btc"]) == 4
