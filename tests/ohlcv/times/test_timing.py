"""When each bar opens and ends, which date it belongs to, and how longer ones are cut."""

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.engines.numpy_series import Host
from evobt import Long, Strategy, load
from features.bars import Bars
from features.graph.tables import lift
from ohlcv.loader import inspect_data, open_candles
from ohlcv.options import DataOptions
from ohlcv.timeframes import format_duration
from tests.ohlcv.paths import JOIN, YORK, at, business_days, sessions, walk

DAYS = business_days(20, "2024-01-08")


def values(series, data):
    return Host(open_candles(data)).series(lift(series._node, series._timeline, ()), {})


def kinds(frame):
    return {each.kind: len(each) for each in inspect_data(frame).problems if each.kind != "gap"}


class Monday(Strategy):
    def rules(self, bars):
        return Long(enter=(bars.weekday() == 0) & (bars.weekday(YORK) == 0), max_bars=1)


@pytest.mark.parametrize(
    ("time", "zone"),
    [
        *[("0h", zone) for zone in ("UTC", "Europe/Berlin", "Pacific/Auckland", YORK)],
        *[("10h", "Australia/Sydney"), ("9h30min", YORK), ("16h", YORK), ("-7h", YORK)],
    ],
)
@pytest.mark.parametrize("given", ["zoned", "in UTC", "loaded"])
def test_a_daily_bar_belongs_to_its_trading_date_and_keeps_its_time(time, zone, given):
    days = business_days(90, "2024-01-01")
    bars = walk(at(days, time, zone))
    data = {"zoned": bars, "in UTC": bars.tz_convert("UTC"), "loaded": load(bars)}[given]
    week = evobt.backtest(Monday, data, start="2024-02-05", end="2024-02-09")
    assert list(week.equity.index) == list(bars.index[25:30])
    signals = evobt.backtest(Monday, data).trades["signal_time"]
    assert list(signals) == list(bars.index[days.day_of_week == 0])


def test_a_week_from_sunday_to_thursday_keeps_its_days():
    days = pd.bdate_range("2024-01-07", periods=40, freq="C", weekmask="Sun Mon Tue Wed Thu")
    for time, zone in [("0h", "UTC"), *((time, "Asia/Riyadh") for time in ("0h", "10h", "15h"))]:
        assert list(values(Bars().weekday(), walk(at(days, time, zone)))) == list(days.day_of_week)


@pytest.mark.parametrize(
    ("frequency", "length"),
    [
        *[("MS", "1mo"), ("BMS", "1mo"), ("ME", "1mo"), ("BME", "1mo"), ("QS", "3mo")],
        *[("YE", "12mo"), ("28D", "4w"), ("30D", "30d"), ("W", "1w"), ("36h", "36h")],
    ],
)
def test_months_are_told_from_bars_of_a_fixed_length(frequency, length):
    for count in (4, 40):
        bars = walk(pd.date_range("1980-01-01", periods=count, freq=frequency, tz=YORK))
        assert format_duration(open_candles(bars).bar_length) == length


SHANGHAI = [("9h45min", "11h30min", "15min"), ("13h15min", "15h", "15min")]


@pytest.mark.parametrize(
    ("times", "length"),
    [
        (sessions(DAYS, "9h35min", "16h", "5min", YORK), "5min"),
        (sessions(DAYS, "9h31min", "16h", "1min", YORK).tz_convert("UTC"), "1min"),
        (sessions(DAYS, "9h45min", "16h", "15min", YORK), "15min"),
        (sessions(DAYS, *SHANGHAI[0]).union(sessions(DAYS, *SHANGHAI[1])), "15min"),
        (sessions(DAYS, "9h20min", "15h30min", "5min", "Asia/Kolkata"), "5min"),
    ],
)
def test_times_that_show_themselves_to_be_ends_are_read_so(times, length):
    bars = load(walk(times))
    assert list(bars.index) == list(times - pd.Timedelta(length))
    assert any("ends of its bars" in notice for notice in bars.attrs["notices"])
    assert list(load(bars).index) == list(bars.index)
    assert list(load(walk(times), stamps="open").index) == list(times)


@pytest.mark.parametrize(
    "times",
    [
        sessions(DAYS, "9h30min", "15h55min", "5min", YORK),
        sessions(DAYS, "9h30min", "16h", "5min", YORK),
        sessions(DAYS, "9h15min", "15h15min", "15min", "Asia/Kolkata"),
        sessions(DAYS, "8h45min", "13h30min", "15min", "Asia/Taipei"),
        sessions(DAYS, "10h", "16h", "30min", "Australia/Sydney"),
        sessions(DAYS, "1h05min", "23h55min", "5min"),
        pd.date_range("2024-01-01 00:01", periods=5000, freq="1min", tz="UTC"),
        sessions(DAYS, "8h", "16h", "1h").union(at(DAYS, "16h30min")),
        sessions(DAYS, "9h30min", "15h30min", "1h", YORK).union(at(DAYS, "16h", YORK)),
        sessions(DAYS, "9h35min", "16h", "5min", YORK).rename("Open time"),
    ],
    ids=[
        *("New York", "with the auction", "Mumbai", "Taipei", "Sydney", "gold", "crypto"),
        *("London's auction", "hours with the auction", "named opens"),
    ],
)
def test_sessions_at_odd_hours_are_not_taken_for_ends(times):
    assert list(load(walk(times)).index) == list(times)


def test_a_short_last_bar_opens_where_the_one_before_it_closed():
    ends = sessions(DAYS, "10h30min", "15h30min", "1h", YORK).union(at(DAYS, "16h", YORK))
    candles = open_candles(load(walk(ends)))
    opens = sessions(DAYS, "9h30min", "15h30min", "1h", YORK)
    assert list(candles.times) == [time.value for time in opens]
    assert list(candles.ends) == [time.value for time in ends]


def test_close_times_just_before_the_minute_are_ends():
    opens = pd.date_range("2024-01-01", periods=30, freq="1h", tz="UTC")
    assert list(load(walk(opens + pd.Timedelta("59min59.999s"))).index) == list(opens)


def test_a_frame_that_is_resampled_after_loading_is_read_afresh():
    days = load(walk(pd.date_range("2024-01-01", periods=70, tz="UTC")), stamps="open")
    weeks = days.resample("W-FRI").agg(JOIN)
    weeks.attrs = days.attrs
    assert open_candles(weeks).ends[0] == pd.Timestamp("2024-01-06").value


@pytest.mark.parametrize(
    ("times", "quote"),
    [
        (pd.date_range("2022-01-03", periods=25, freq="7D", tz="UTC"), "4D20h41min"),
        (pd.date_range("2022-01-01", periods=25, freq="MS", tz=YORK), "17D"),
        (at(DAYS, "9h30min", YORK), "6h30min"),
        (sessions(DAYS, "9h30min", "15h30min", "1h", YORK), "29min59s"),
    ],
    ids=["week", "month", "day", "hour"],
)
def test_a_quote_of_the_moment_is_no_bar(times, quote):
    bars = load(walk([*times, times[-1] + pd.Timedelta(quote)]))
    assert list(bars.index) == list(times)
    assert any(f"row {len(times) + 1}: the last row" in text for text in bars.attrs["notices"])


def test_todays_row_at_the_time_of_its_last_trade_is_todays_bar():
    times = [*at(DAYS[:-1], "0h"), DAYS[-1].tz_localize("UTC") + pd.Timedelta("20h41min")]
    assert list(open_candles(walk(times)).dates) == [day.value for day in DAYS]


def test_bars_that_overlap_are_reported():
    hours = pd.date_range("2024-01-01", periods=200, freq="1h", tz="UTC")
    assert kinds(walk(hours.union(hours[50:53] + pd.Timedelta("20min")))) == {"overlap": 6}
    assert kinds(walk(at(DAYS, "0h").union(at(DAYS[3:5], "0h", YORK)))) == {"overlap": 2}
    weeks = pd.date_range("2024-01-01", periods=30, freq="7D", tz="UTC")
    assert kinds(walk(weeks.union(weeks[9:10] + pd.Timedelta("3D")))) == {"overlap": 1}


def test_bars_that_are_short_by_the_calendar_do_not_overlap():
    half_hour_first = sessions(DAYS, "10h", "15h", "1h", YORK).union(at(DAYS, "9h30min", YORK))
    four_hours = pd.date_range("2024-03-01", "2024-03-20", freq="4h").tz_localize(YORK)
    holiday = pd.DatetimeIndex(["2024-01-08", "2024-01-16", "2024-01-22", "2024-01-29"])
    for times in (half_hour_first, four_hours, holiday):
        assert kinds(walk(times)) == {}


MARKETS = {
    "Sydney": (DAYS, "10h", "15h", "Australia/Sydney"),
    "Sydney through a change of the clocks": (business_days(), "10h", "15h", "Australia/Sydney"),
    "CME": (business_days(), "-6h", "16h", YORK),
    "New York with extended hours": (business_days(), "4h", "19h", YORK),
}


@pytest.mark.parametrize("market", MARKETS)
def test_days_are_cut_between_sessions(market):
    days, first, last, zone = MARKETS[market]
    hours = walk(sessions(days, first, last, "1h", zone).tz_convert("UTC"))
    session = np.arange(len(hours)) // (len(hours) // len(days))
    expected = hours.groupby(session).agg(JOIN)
    loaded = load(hours, timeframe="1d")
    np.testing.assert_array_equal(loaded, expected)
    assert any("its days are cut at" in notice for notice in loaded.attrs["notices"])
    for again in (loaded, pd.DataFrame(loaded.to_dict())):
        assert list(open_candles(again).dates) == [day.value for day in days]
    weeks = hours.groupby(session // 5).agg(JOIN)
    np.testing.assert_array_equal(load(hours, timeframe="1w"), weeks)
    # The rules see each session whole, and none before its last close.
    closes = values(Bars().resample("1d").close, hours)
    firsts = np.flatnonzero(np.diff(session)) + 1
    assert list(closes[firsts]) == list(expected["close"][:-1])
    assert list(closes[firsts[1:] - 2]) == list(expected["close"][:-2])


def test_a_market_with_no_daily_break_is_cut_where_the_user_says():
    hours = walk(sessions(business_days(), "-7h", "16h", "1h", YORK))
    assert "--session-close" in load(hours, timeframe="1d").attrs["notices"][0]
    expected = hours.groupby(np.arange(len(hours)) // 24).agg(JOIN)
    days = load(hours, timeframe="1d", session_close=f"17:00 {YORK}")
    np.testing.assert_array_equal(days, expected)
    assert (list(days.index), days.attrs["notices"]) == (list(hours.index[::24]), [])
    in_rules = values(Bars().resample("1d", tz=YORK, session_close="17:00").high, hours)
    assert list(in_rules[23::24]) == list(expected["high"])


@pytest.mark.parametrize(("timeframe", "rule"), [("1mo", "MS"), ("1M", "MS"), ("3 months", "QS")])
def test_months_are_made_by_the_calendar(timeframe, rule):
    days = walk(pd.bdate_range("2022-01-01", "2023-12-29"))
    expected = days.resample(rule).agg(JOIN).tz_localize("UTC")
    for data in (days, days.tz_localize("Asia/Tokyo"), days.resample("BME").agg(JOIN)):
        months = load(data, timeframe=timeframe)
        np.testing.assert_array_equal(months, expected)
    assert list(load(days, timeframe=timeframe).index) == list(expected.index)
    assert len(load(days.iloc[:-1], timeframe=timeframe)) == len(expected) - 1


def test_the_rules_see_a_month_from_the_close_of_its_last_day():
    days = walk(pd.date_range("2023-01-01", "2024-06-15", tz="Asia/Tokyo"))
    expected = days["close"].where(days.index.is_month_end).ffill()
    np.testing.assert_array_equal(values(Bars().resample("1mo").close, days), expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stamps": "end"}, "--stamps must be open or close"),
        ({"session_close": "5pm"}, "--session-close: '5pm' is not a time of day"),
        ({"session_close": "17:00 New York"}, "America/New_York"),
        ({"timeframe": "1mo"}, "not a multiple of the 1w bars"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    with pytest.raises(evobt.InputError, match=words):
        inspect_data(
            walk(pd.date_range("2024-01-01", periods=30, freq="7D")), DataOptions(**options)
        )


def test_a_halted_stock_is_bought_only_once_it_trades_again():
    class Buy(Strategy):
        def rules(self, bars):
            return Long(enter=bars.volume == 0, max_bars=5)

    days = walk(at(business_days(60), "0h"))
    days.iloc[30:35] = [*[days["close"].iloc[29]] * 4, 0]
    days.iloc[35:, :4] *= 1.3
    result = evobt.backtest(Buy, days, slippage_bp=0)
    (trade,) = result.trades.itertuples()
    assert (trade.entry_time, trade.entry_price) == (days.index[35], days["open"].iloc[35])
    assert any("nothing was traded in 5 bars" in notice for notice in result.notices)
    assert list(np.flatnonzero(open_candles(days, DataOptions(timeframe="1w")).halted)) == [6]
    # With no volume at all, or with a price that moves, nothing shows a halt.
    assert open_candles(days.assign(volume=0)).halted is None
    assert open_candles(walk(DAYS).assign(volume=[0, 5] * 10)).halted is None


def test_a_day_that_begins_halted_opens_at_its_first_trade():
    hours = walk(sessions(DAYS, "10h", "15h", "1h"))
    hours.iloc[27:33] = [*[hours["close"].iloc[26]] * 4, 0]
    hours.iloc[33:, :4] *= 1.3
    days = load(hours, timeframe="1d")
    np.testing.assert_array_equal(days.iloc[5], hours[33:36].groupby([0] * 3).agg(JOIN).iloc[0])
    np.testing.assert_array_equal(days.iloc[4], hours[24:30].groupby([0] * 6).agg(JOIN).iloc[0])


def test_a_last_bar_on_the_grid_is_no_quote():
    hours = pd.date_range("2024-01-01", periods=50, freq="1h", tz="UTC")
    assert len(load(walk([*hours[:-2], hours[-2] + pd.Timedelta("1s"), hours[-1]]))) == 50
    sundays = pd.date_range("2024-01-07", periods=30, freq="7D", tz="UTC")
    weeks = load(walk([*sundays, sundays[-1] + pd.Timedelta("3D")]), stamps="close")
    assert len(open_candles(weeks)) == len(weeks) == 31


def test_weeks_that_are_dated_by_their_fridays_fit_into_fortnights():
    days = walk(business_days(100, "2024-01-08"))
    found = load(days.resample("W-FRI").agg(JOIN), timeframe="2w")
    assert found.to_numpy().tolist() == load(days, timeframe="2w").to_numpy().tolist()
    assert not any("do not fit" in text for text in found.attrs["notices"])


def test_files_of_one_symbol_whose_headers_disagree_on_their_stamps_get_a_notice(tmp_path):
    bars = walk(pd.date_range("2024-01-01", periods=48, freq="h"))
    bars[:24].rename_axis("End time").to_csv(tmp_path / "a.csv")
    bars[24:].rename_axis("Time").to_csv(tmp_path / "b.csv")
    notices = load(f"{tmp_path}/*.csv", columns={"time": 1}).attrs["notices"]
    assert any("a.csv says that its times are the bars' ends" in text for text in notices)
