"""Which bars are traded."""

from datetime import UTC, date, datetime

import pandas as pd
import pytest

from backtest.window import Window, find_window
from features.genes.types import Int
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from ohlcv.timeframes import HOUR
from strategy.sides import Long
from tests.backtest.broker.tables import table_candles, table_rules, trade_rows
from tests.backtest.support import backtest, every_engine, make_candles, rules_of

# Three days of hours, from 2024-01-01, each closing one higher.
HOURS = make_candles({"close": range(100, 172)}, bar_length=HOUR)

RISING = rules_of(
    lambda self, bars: Long(enter=bars.close > bars.close.sma(self.n)),
    bar_length=HOUR,
    n=Int(2, 30, default=5),
)


@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        (None, None, 0, 71),
        ("2024/01/02", "2024.1.2", 24, 47),
        ("2024/01/02 5:00", "2024-1-3T07:00Z", 29, 55),
        ("2024-01-02", "2024-01-02", 24, 47),
        (date(2024, 1, 2), date(2024, 1, 2), 24, 47),
        ("2024-01-02T05:00:00Z", "2024-01-02T07:00:00Z", 29, 31),
        ("2024-01-02 05:00", "2024-01-02 05:00", 29, 29),
        ("2024-01-02T05:00:01", "2024-01-02T07:59:59", 30, 31),
        ("2024-01-02T05:00:00+02:00", None, 27, 71),
        (None, "2024-01-02T00:00:00Z", 0, 24),
        (datetime(2024, 1, 2, 5, tzinfo=UTC), pd.Timestamp("2024-01-02 07:00"), 29, 31),
        ("2024-01-02T20:00", "2024-01-02", 44, 47),
        ("0001-01-01", "9999-12-31", 0, 71),
    ],
)
def test_a_date_covers_its_day_and_a_time_its_bar(start, end, first, last):
    assert find_window(HOURS, 0, start, end) == Window(first, last)


def test_the_bounds_of_a_window_select_it_again():
    assert find_window(HOURS, 3, *Window(7, 50).bounds(HOURS)) == Window(7, 50)


@pytest.mark.parametrize(
    ("start", "first"), [(None, 10), ("2024-01-01T10:00", 10), ("2024-01-02", 24)]
)
def test_no_notice_unless_the_warmup_moves_the_start(start, first):
    with collecting() as notices:
        assert find_window(HOURS, 10, start, None).first == first
    assert notices == []


def test_a_start_inside_the_warmup_is_moved_with_a_notice():
    with collecting() as notices:
        assert find_window(HOURS, 10, "2024-01-01", None).first == 10
    (notice,) = notices
    assert "2024-01-01T10:00:00Z" in notice
    assert "10 bars" in notice


@pytest.mark.parametrize(
    ("warmup", "start", "end", "words"),
    [
        (0, "2024-01-03", "2024-01-02", ["2024-01-03", "after", "2024-01-02"]),
        (0, "2025-01-01", None, ["no bars", "72 bars", "2024-01-01T00:00", "2024-01-03T23:00"]),
        (0, None, "2023-12-31", ["no bars", "2023-12-31", "72 bars"]),
        (0, "2024-01-02T05:10", "2024-01-02T05:50", ["no bars", "05:10", "05:50"]),
        (72, None, None, ["needs 72 bars", "only 72"]),
        (1500, None, "2024-01-01", ["needs 1,500 bars", "only 24"]),
        (0, "yesterday", None, ["from is 'yesterday'", "2024-12-01"]),
        (0, None, "2024-02-30", ["to is '2024-02-30'"]),
        (0, 2024, None, ["from is 2024"]),
        (0, pd.NaT, None, ["from is NaT"]),
    ],
)
def test_an_impossible_window_is_refused_with_the_numbers(warmup, start, end, words):
    with pytest.raises(InputError) as refusal:
        find_window(HOURS, warmup, start, end)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize("n", [2, 5, 30])
@every_engine
def test_with_no_from_a_backtest_starts_after_its_own_warmup(engine, n):
    result = backtest(engine, RISING, HOURS, {"n": n})
    assert len(result.equity) == 72 - (n - 1)
    assert trade_rows(result) == [("long", 1, 100 + n, 72 - n, 171, "end")]


@every_engine
def test_indicators_see_the_bars_before_from(engine):
    result = backtest(engine, RISING, HOURS, {"n": 20}, start="2024-01-02", end="2024-01-02")
    assert (result.start, result.end) == ("2024-01-02T00:00:00Z", "2024-01-02T23:00:00Z")
    assert trade_rows(result) == [("long", 1, 125, 23, 147, "end")]


@pytest.mark.parametrize("side", ["long", "short"])
@every_engine
def test_signals_outside_the_window_are_not_traded(engine, side):
    candles = table_candles(["100 enter", "101", "102 enter", "103 exit", "104"], side=side)
    result = backtest(engine, table_rules(), candles, start="2024-01-02", end="2024-01-04")
    assert trade_rows(result) == [(side, 2, 103, 2, 103, "end")]
    assert backtest(
        engine, table_rules(), candles, start="2024-01-02", end="2024-01-03"
    ).trades.empty
