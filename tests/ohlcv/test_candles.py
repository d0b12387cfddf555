import numpy as np
import pytest

from ohlcv.candles import Candles, usual_spacing
from ohlcv.timeframes import DAY, HOUR


def candles_of(hours=(0, 1, 2), source="bars.csv", **columns):
    columns = {name: np.array(values) for name, values in columns.items()}
    columns.setdefault("close", 1.0 + np.arange(len(hours)))
    return Candles(np.array(hours) * HOUR, columns, HOUR, source)


@pytest.mark.parametrize(
    ("times", "spacing"), [([0, 1, 4, 7, 20], 3), ([0, 5, 7], 2), ([0], DAY)], ids=str
)
def test_the_bar_length_is_the_commonest_spacing_and_the_shortest_of_equals(times, spacing):
    assert usual_spacing(np.array(times)) == spacing


def test_the_head_keeps_the_bar_length_and_has_its_own_fingerprint():
    candles = candles_of(hours=(0, 5, 6, 7))
    whole, head = candles.fingerprint, candles.head(2)
    assert (len(head), head.bar_length, list(head.columns["close"])) == (2, HOUR, [1, 2])
    assert head.fingerprint != whole


def test_the_fingerprint_follows_times_and_values_alone():
    def fingerprint(**given):
        return candles_of(**given).fingerprint

    volume = [0.0, np.nan, 1.0]
    first = fingerprint(volume=volume)
    assert first == fingerprint(volume=[-0.0, -np.nan, 1.0], source="other.csv")
    assert first == fingerprint(close=[1.0, 2.0, 3.0], volume=volume)
    assert first != fingerprint(volume=[0.0, np.nan, np.nextafter(1, 2)])
    assert first != fingerprint(hours=(0, 1, 3), volume=volume)
