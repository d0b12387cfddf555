import numpy as np
import pandas as pd
import pytest

from ohlcv.candles import Candles, usual_spacing, utc_index
from ohlcv.timeframes import DAY, HOUR


def frame(hours=(0, 1, 2), **columns):
    times = utc_index(np.array(hours) * HOUR)
    return pd.DataFrame({"close": 1.0 + np.arange(len(hours)), **columns}, index=times)


@pytest.mark.parametrize(
    ("times", "spacing"), [([0, 1, 4, 7, 20], 3), ([0, 5, 7], 2), ([0], DAY)], ids=str
)
def test_the_bar_length_is_the_commonest_spacing_and_the_shortest_of_equals(times, spacing):
    assert usual_spacing(np.array(times)) == spacing


def test_candles_give_back_their_frame():
    pd.testing.assert_frame_equal(Candles.from_frame(frame()).to_frame(), frame())


def test_candles_share_no_memory_with_frames():
    given = frame()
    candles = Candles.from_frame(given)
    for other in (given, candles.to_frame()):
        assert not np.shares_memory(other["close"].to_numpy(), candles.columns["close"])


def test_a_column_with_no_values_is_left_out():
    assert list(Candles.from_frame(frame(volume=np.nan)).columns) == ["close"]


def test_the_head_keeps_the_bar_length_and_has_its_own_fingerprint():
    candles = Candles.from_frame(frame(hours=(0, 5, 6, 7)))
    whole, head = candles.fingerprint, candles.head(2)
    assert (len(head), head.bar_length, list(head.columns["close"])) == (2, HOUR, [1, 2])
    assert head.fingerprint != whole


def test_the_fingerprint_follows_times_and_values_alone():
    def fingerprint(bars, **options):
        return Candles.from_frame(bars, **options).fingerprint

    volume = [0.0, np.nan, 1.0]
    first = fingerprint(frame(volume=volume))
    assert first == fingerprint(frame(volume=[-0.0, -np.nan, 1.0]), source="other.csv")
    assert first == fingerprint(frame(volume=volume)[["volume", "close"]])
    assert first != fingerprint(frame(volume=[0.0, np.nan, np.nextafter(1, 2)]))
    assert first != fingerprint(frame(hours=(0, 1, 3), volume=volume))
