"""The checks, repairs and resampling that all bars go through."""

import numpy as np
import pandas as pd
import pytest

from ohlcv.loader import inspect_data, load, open_candles
from ohlcv.options import DataOptions, parse_columns
from ohlcv.support.errors import InputError

RULES = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def bars(index=None):
    index = hours(300) if index is None else index
    close = (100 * np.exp(np.random.default_rng(1).normal(0, 0.002, len(index)).cumsum())).round(2)
    opens = np.append(100, close[:-1])
    high, low = np.maximum(opens, close) + 0.1, np.minimum(opens, close) - 0.1
    columns = {"open": opens, "high": high, "low": low, "close": close, "volume": 5.0}
    return pd.DataFrame(columns, index.tz_convert("UTC").as_unit("ns").rename("time")).round(2)


def hours(count, freq="1h"):
    return pd.date_range("2024-01-01", periods=count, freq=freq, tz="UTC")


def sessions(start="2024-02-01", end="2024-12-01"):
    index = pd.date_range(start, end, freq="1h", tz="America/New_York")
    return index[(index.day_of_week < 5) & (index.hour >= 9) & (index.hour < 16)]


def saved(frame):
    frame.to_csv("bars.csv")
    return "bars.csv"


def found(frame, **options):
    """Each problem's kind, severity and line. Row 0 is on line 2."""
    problems = inspect_data(saved(frame), DataOptions(**options)).problems
    return [(p.kind, p.severity, case.line) for p in problems for case in p.cases()]


def changed(row, **values):
    frame = bars()
    for name, value in values.items():
        frame.loc[frame.index[row], name] = value
    return frame


def same(one, other):
    pd.testing.assert_frame_equal(one, other, check_freq=False)


def test_clean_bars_pass_in_silence():
    loaded = load(saved(bars()))
    same(loaded, bars())
    assert loaded.attrs["notices"] == []


def test_order_and_exact_duplicates_are_mended_with_one_notice_each():
    messy = pd.concat([bars(), bars().iloc[:50]]).sample(frac=1, random_state=1)
    loaded = load(saved(messy))
    same(loaded, bars())
    order, duplicates = loaded.attrs["notices"]
    assert "sorted" in order
    assert "Others like it: 49." in duplicates
    assert found(bars().iloc[::-1]) == [("order", "mended", 3)]


def test_a_conflict_names_both_lines_and_a_repair_keeps_the_last():
    path = saved(pd.concat([bars(), changed(7, volume=9).iloc[7:8]]))
    with pytest.raises(InputError, match=r"line 302: .*conflicting duplicate.*line 9\b.*--repair"):
        load(path)
    same(load(path, repair=True), changed(7, volume=9))


def test_of_two_bars_with_one_time_a_repair_keeps_the_sound_one():
    same(load(pd.concat([bars(), changed(7, low=0).iloc[7:8]]), repair=True), bars())


@pytest.mark.parametrize(
    ("kind", "values", "rows"),
    [
        ("price", {"low": 0}, 299),
        ("price", {"close": -1}, 299),
        ("price", {"open": np.nan}, 299),
        ("range", {"high": 90}, 300),
        ("range", {"low": 104}, 300),
        ("volume", {"volume": -3}, 300),
    ],
)
def test_impossible_bars_stop_unless_repaired(kind, values, rows):
    frame = changed(10, **values)
    assert found(frame)[0] == (kind, "error", 12)
    with pytest.raises(InputError, match=r"bars\.csv, line 12: .*--repair"):
        load("bars.csv")
    repaired = load("bars.csv", repair=True)
    assert len(repaired) == rows
    assert "line 12" in repaired.attrs["notices"][0]
    load(repaired)


def test_a_source_with_no_sound_bar_is_refused_even_with_repair():
    with pytest.raises(InputError, match="no sound bar"):
        load(bars().assign(low=0.0), repair=True)


@pytest.mark.parametrize(
    ("excess", "severity"), [(1e-9, "mended"), (0.01, "mended"), (0.05, "error")]
)
def test_only_a_last_decimal_counts_as_rounding(excess, severity):
    top = bars()[["open", "close"]].iloc[10].max()
    frame = changed(10, high=round(top - excess, 10))
    assert [case[1:] for case in found(frame)] == [(severity, 12)]
    assert load(frame, repair=True).high.iloc[10] == top
    assert frame.high.iloc[10] < top


@pytest.mark.parametrize("count", [60, 300, 2000])
@pytest.mark.parametrize("lost", [1, 5, 20])
@pytest.mark.parametrize("freq", ["15min", "1h", "1D"])
def test_a_market_that_never_closes_has_a_gap_wherever_bars_lack(count, lost, freq):
    index = hours(count, freq).delete(range(30, 30 + lost))
    assert found(bars(index)) == [("gap", "warning", 32)]


def test_nights_weekends_holidays_and_clock_changes_are_no_gaps():
    index = sessions()
    index = index[~index.strftime("%m-%d").isin(["05-27", "07-04"])]
    index = index[~((index.strftime("%m-%d") == "07-03") & (index.hour > 12))]
    assert found(bars(index)) == []
    assert found(bars(index.normalize().unique())) == []
    for count in (14, 30, 60, 200):
        assert found(bars(index[:count])) == []
    week = pd.date_range("2024-02-01", "2025-02-01", freq="1h", tz="America/New_York")
    trading_day = week + pd.Timedelta("7h")
    open_days = ~trading_day.strftime("%m-%d").isin(["12-25", "01-01"])
    assert found(bars(week[(trading_day.day_of_week < 5) & open_days])) == []


@pytest.mark.parametrize("lost", [range(703, 705), range(700, 702), range(700, 735)])
def test_a_market_that_closes_can_have_gaps(lost):
    assert found(bars(sessions().delete(lost))) == [("gap", "warning", lost[0] + 2)]


@pytest.mark.parametrize(
    "values",
    [{"high": 130}, {"low": 10}, {"open": 1000, "high": 1000, "low": 1000, "close": 1000}],
)
def test_a_spike_is_reported_and_kept(values):
    assert found(changed(100, **values)) == [("spike", "warning", 102)]
    same(load("bars.csv"), changed(100, **values))


@pytest.mark.parametrize(
    ("factor", "words"), [(4, "4-for-1"), (1.5, "1.5-for-1"), (0.1, "1-for-10")]
)
def test_a_split_is_reported_until_it_is_adjusted(factor, words):
    frame = bars().assign(**{"Adj Close": bars().close})
    frame.iloc[:100, :4] *= factor
    differs, split = load(saved(frame)).attrs["notices"]
    assert "--adjust" in differs
    assert "line 102" in split
    assert words in split
    adjusted = load("bars.csv", adjust=True)
    same(adjusted, bars())
    assert adjusted.attrs["notices"] == []


def test_adjusting_needs_an_adj_close_on_every_bar():
    with pytest.raises(InputError, match="needs an Adj Close"):
        load(bars(), adjust=True)
    frame = bars().assign(**{"Adj Close": changed(5, close=np.nan).close})
    assert found(frame, adjust=True) == [("adj_close", "error", 7)]


def test_zero_volume_is_shown_as_zeros_and_is_none_to_a_strategy():
    frame = bars().assign(volume=0.0)
    same(load(frame), frame)
    assert "volume" not in open_candles(frame).columns


@pytest.mark.parametrize(("timeframe", "rule"), [("4h", "4h"), ("1d", "1D"), ("1w", "W-MON")])
def test_resampling_agrees_with_pandas_and_invents_nothing(timeframe, rule):
    frame = bars(hours(24 * 35).delete(range(160, 350)))
    expected = frame.resample(rule, label="left", closed="left").agg(RULES).dropna()
    same(load(frame, timeframe=timeframe), expected)
    cut = load(frame.iloc[:-1], timeframe=timeframe)
    same(cut, expected.iloc[:-1])
    assert any("unfinished" in notice for notice in cut.attrs["notices"])


@pytest.mark.parametrize(("timeframe", "count"), [("1d", 20), ("1w", 4)])
def test_a_sessions_complete_last_bar_is_kept(timeframe, count):
    frame = bars(sessions("2024-02-05", "2024-03-02"))
    assert len(load(frame, timeframe=timeframe)) == count
    assert len(load(frame.iloc[:-1], timeframe=timeframe)) == count - 1


@pytest.mark.parametrize(("minutes", "told"), [(30, 1), (0, 0)])
def test_bars_that_lie_across_the_grid_are_reported(minutes, told):
    frame = bars(hours(48) + pd.Timedelta(minutes=minutes))
    notices = load(frame, timeframe="4h").attrs["notices"]
    assert sum("2024-01-01T03:30:00Z ends in the next" in notice for notice in notices) == told
    assert len(notices) == told


def test_days_that_begin_east_of_greenwich_keep_their_week():
    days = pd.bdate_range("2024-01-01", periods=20, tz="Asia/Hong_Kong")
    assert list(load(bars(days), timeframe="1w").volume) == [25] * 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timeframe": "15m"}, "finer than"),
        ({"timeframe": "90m"}, "not a multiple"),
        ({"timeframe": "8w"}, "does not fill"),
        ({"timeframe": "soon"}, "--timeframe"),
        ({"repair": "no"}, "True or False"),
        ({"columns": "close"}, "--columns"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        load(bars(), **options)


def test_columns_are_headers_or_positions():
    assert parse_columns("Time=Tag, close=Kurs, EUR,volume=6") == {
        "time": "Tag",
        "close": "Kurs, EUR",
        "volume": 6,
    }


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ADAUSDT-15m", {"gap": 1, "halt": 1}),
        ("BTCUSD-1m", {"gap": 9, "print": 8}),
        ("SPX-1d", {"gap": 1}),
    ],
)
def test_real_bars_show_their_known_problems_and_no_others(shared, name, counts):
    problems = inspect_data(shared / "data" / f"{name}.csv.gz").problems
    assert {problem.kind: len(problem) for problem in problems} == counts


def test_decades_of_sessions_have_few_gaps_and_their_bad_ticks_are_found(shared):
    problems = {p.kind: p for p in inspect_data(shared / "data" / "SPY-1h.csv.gz").problems}
    assert len(problems["gap"]) < 10
    assert len([case for case in problems["spike"].cases() if case.time < "2006"]) >= 8


@pytest.mark.parametrize(("day", "local"), [("2024-10-27", True), ("2024-10-23", False)])
def test_an_hour_that_repeats_when_clocks_go_back_asks_for_the_zone(day, local):
    instants = pd.date_range("2024-10-26T20:00Z", periods=40, freq="15min")
    clock = instants.tz_convert("Europe/Athens").tz_localize(None)
    clock += pd.Timestamp(day) - pd.Timestamp("2024-10-27")
    path = saved(bars().iloc[:40].set_axis(clock.rename("time")).assign(volume=range(1, 41)))
    with pytest.raises(InputError, match="conflicting duplicate") as refusal:
        load(path)
    assert ("--tz Europe/Athens" in str(refusal.value)) == local
    if local:
        assert list(load(path, tz="Europe/Athens").index) == list(instants)
