"""The float32 path that MPS takes, run on the CPU on real bars."""

import pytest

from benchmarks.precision import compare
from ohlcv.loader import load, open_candles
from strategy.builtin import BUILT_IN


@pytest.mark.parametrize("strategy", BUILT_IN)
@pytest.mark.parametrize("data", ["ADAUSDT-15m.csv.gz", "BTCUSDT-15m.csv.gz"])
def test_float32_ranks_real_bars_as_float64_does(shared, data, strategy):
    candles = open_candles(load(shared / "data" / data).iloc[-8000:])
    found = compare(strategy, candles, size=48)
    assert found.ranked >= 24
    assert found.spearman >= 0.99
