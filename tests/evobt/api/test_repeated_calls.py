"""`evaluate` remembers bars and analyses from call to call, and must never be stale for it."""

import logging
import os

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import Int, Long, Strategy, indicator
from evobt.api.inputs import caching, reader

POPULATION = pd.DataFrame({"n": [5, 10, 20]})
SETTINGS = {"lag": 1}
WEIGHTS = np.ones(1)


@indicator
def weighted(prices):
    return prices * WEIGHTS[0]


class Above(Strategy):
    n = Int(5, 20)

    def rules(self, bars):
        above = bars.close > bars.close.sma(self.n).ago(SETTINGS["lag"])
        return Long(above, exit=~above)


class Weighted(Above):
    def rules(self, bars):
        above = weighted(bars.close) > bars.close.sma(self.n)
        return Long(above, exit=~above)


@pytest.fixture
def frame():
    return evobt.load("demo:edge").iloc[:1500].copy()


def evaluate(strategy, data, **options):
    return evobt.evaluate(strategy, data, POPULATION, device="cpu", **options)


def assert_is_fresh(found, *args, **options):
    caching._readers.clear()
    expected = evaluate(*args, **options)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert found.attrs == expected.attrs


def test_a_frame_is_read_once_and_its_notices_are_given_each_time(frame, monkeypatch, caplog):
    frame = frame.iloc[::-1]
    first = evaluate(Above, frame)
    monkeypatch.setattr(reader, "open_candles", lambda *_: pytest.fail("it was read again"))
    caplog.clear()
    with caplog.at_level(logging.WARNING, "evobt"):
        again = evaluate(Above, frame.copy())
    assert again.equals(first)
    assert again.attrs["notices"] == first.attrs["notices"] == caplog.messages
    assert "newest first" in caplog.text


def scale_the_end(frame):
    frame.iloc[-1, :4] *= 1.01


def stretch_the_times(frame):
    frame.index = pd.date_range("2020", periods=len(frame), freq="1h", tz="UTC", name="time")


def swap_open_and_close(frame):
    frame.columns = ["close", "high", "low", "open", "volume"]


@pytest.mark.parametrize("change", [scale_the_end, stretch_the_times, swap_open_and_close])
def test_a_frame_that_is_changed_in_place_is_read_again(frame, change):
    before = evaluate(Above, frame)
    change(frame)
    after = evaluate(Above, frame)
    assert not after.equals(before)
    assert_is_fresh(after, Above, frame)


def test_a_write_to_the_array_under_a_frame_is_seen(frame):
    values = frame.to_numpy(copy=True)
    frame = pd.DataFrame(values, frame.index, frame.columns, copy=False)
    evaluate(Above, frame)
    values[700, 3] = -1
    with pytest.raises(evobt.InputError, match="not a price above zero"):
        evaluate(Above, frame)


def test_a_second_symbol_that_is_changed_in_place_is_read_again(frame):
    class Follow(Above):
        def rules(self, bars):
            leader = bars.other("leader").close
            return Long(leader > leader.sma(self.n), max_bars=3)

    others = {"leader": frame.copy()}
    before = evaluate(Follow, frame, others=others)
    others["leader"].iloc[700:, :4] *= 1.2
    after = evaluate(Follow, frame, others=others)
    assert not after.equals(before)
    assert_is_fresh(after, Follow, frame, others=others)


def test_rules_that_read_a_changed_global_get_their_new_warm_up(frame, monkeypatch):
    before = evaluate(Above, frame)
    monkeypatch.setitem(SETTINGS, "lag", 30)
    after = evaluate(Above, frame)
    assert pd.Timestamp(after.attrs["from"]) == frame.index[49]
    assert not after.equals(before)


def test_a_function_that_reads_a_changed_array_is_run_again(frame, monkeypatch):
    assert evaluate(Weighted, frame)["trades"].min() > 0
    monkeypatch.setitem(globals(), "WEIGHTS", np.zeros(1))
    assert evaluate(Weighted, frame)["trades"].max() == 0


FILE = """
from evobt import Int, Long, Strategy

class Own(Strategy):
    n = Int(5, 20)

    def rules(self, bars):
        return Long(bars.close > bars.close.sma(self.n), max_bars=3)
"""


def test_an_edit_is_seen_even_if_the_file_keeps_its_size_and_time(frame, tmp_path):
    (path := tmp_path / "own.py").write_text(FILE)
    before, stamp = evaluate(path, frame), path.stat()
    path.write_text(FILE.replace("20", "40").replace("=3", "=9"))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    after = evaluate(path, frame)
    assert pd.Timestamp(after.attrs["from"]) == frame.index[39]
    assert (after["trades"] < before["trades"]).all()
