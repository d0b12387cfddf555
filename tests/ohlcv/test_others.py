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
