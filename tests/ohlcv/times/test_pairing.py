"""A second symbol shows each price as soon as it was traded, and never before."""

import random

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.engines.alignment import align
from features.graph.tables import Other
from ohlcv.informative import attach_others, open_others
from ohlcv.loader import open_candles
from ohlcv.options import DataOptions
from ohlcv.support.notices import collecting
from tests.ohlcv.paths import JOIN, YORK, at, business_days, sessions, walk

ZONES = ["UTC", YORK, "America/Los_Angeles", "Europe/London", "Europe/Berlin", "Asia/Kolkata"]
ZONES += ["Asia/Tokyo", "Australia/Sydney"]
STEP = pd.Timedelta("30min")


def seen(traded, second, **options):
    """The second symbol's close that the rules see at each traded bar."""
    options = DataOptions(**options)
    others = open_others({"b": ["close"]}, {"b": second}, options)
    other, latest = align(attach_others(open_candles(traded, options), others), Other("b"))
    return np.append(other.columns["close"], np.nan)[latest]


def cut(path, rng, home, name):
    """Bars of the path as some provider would give them, and when each really began and ended."""
    length = rng.choice(["1h", "4h", "D", "D", "D", "W", "M"])
    # In a zone, the hour that comes twice would be one bar of two hours.
    zone = home or ("Etc/GMT-3" if length == "1h" else rng.choice(ZONES))
    local = path.index.tz_convert(zone).tz_localize(None)
    styles = ["start", "stop"] + ["first", "last"] * bool(home and length in "DWM")
    style = rng.choice(styles + ["first day", "last day"] * (length in "WM"))
    if length in "WM":
        anchors = ["W-SUN"] if style in ("stop", "last day") else ["W-SUN", "W-SAT"]
        anchor = rng.choice(anchors) if length == "W" else "M"
        periods = local.to_period(anchor)
        starts, stops = periods.start_time, (periods + 1).start_time
    else:
        starts = local.floor(length)
        stops = starts + pd.Timedelta(length if length != "D" else "24h")
    real = path.assign(start=starts, stop=stops, first=path.index, last=path.index + STEP)
    number = np.cumsum(np.r_[0, starts[1:] != starts[:-1]])
    how = {"start": "first", "stop": "first", "first": "first", "last": "last"}
    bars = real.groupby(number).agg(JOIN | how).iloc[1:-1]

    if style in ("first", "last"):
        stamps = pd.DatetimeIndex(bars[style]).tz_convert(zone)
    elif "day" in style:
        day = bars["first"] if style == "first day" else bars["last"] - STEP
        stamps = pd.DatetimeIndex(day).tz_convert(zone).normalize()
    else:
        early = np.full(len(bars), style == "start")  # of an hour that comes twice
        stamps = pd.DatetimeIndex(bars[style]).tz_localize(zone, early, "shift_forward")
    frame = bars[list(JOIN)].set_axis(stamps.rename("time"))
    form = rng.choice(["zoned", "zoned", "utc", "csv"])
    if form == "csv":
        frame.to_csv(name := f"{name}.csv", index_label="time")
    data = name if form == "csv" else frame.tz_convert("UTC") if form == "utc" else frame
    # A time that is a bar's end need not show it, but the date of its last day does.
    declared = style in ("stop", "last")
    print(name, length, zone, style, form, stamps[0])
    return evobt.load(data, stamps="close" if declared else None), bars


@pytest.mark.parametrize("seed", range(80))
def test_no_rule_can_profit_from_two_cuts_of_one_path(seed):
    rng = random.Random(seed)
    times = pd.date_range(f"2023-{rng.randint(1, 12)}-03", periods=48 * 500, freq=STEP, tz="UTC")
    # A market with sessions has one zone. One that never closes is cut in any.
    if home := rng.choice([None, rng.choice(ZONES)]):
        local = times.tz_convert(home)
        times = times[(local.day_of_week < 5) & (local.hour >= 10) & (local.hour < 16)]
    path = walk(times, seed)
    (traded, ours), (second, theirs) = (cut(path, rng, home, name) for name in "ab")
    assert (len(traded), len(second)) == (len(ours), len(theirs))

    with collecting() as notices:
        shown = pd.Index(second["close"]).get_indexer(seen(traded, second))[:-1]
    fills = ours["first"].to_numpy()[1:]
    traded_by = theirs["last"].to_numpy()
    assert (traded_by[shown] <= fills)[shown >= 0].all()
    # Showing nothing would pass that too. At most one finished bar may be held back.
    finished = np.searchsorted(traded_by, ours["last"].to_numpy()[:-1], side="right") - 1
    recent = ours["last"].to_numpy()[:-1] <= traded_by[-1]
    if not any("may show a" in notice for notice in notices):
        assert (shown >= finished - 1)[recent].all()


STAMPINGS = {
    "date": ("0h", "UTC"),
    "midnight": ("0h", YORK),
    "opening bell": ("9h30min", YORK),
    "closing bell": ("16h", YORK),
    "evening before": ("-3h", YORK),
    "last moment": ("23h59min59s", YORK),
    "next midnight": ("24h", YORK),
}


@pytest.mark.parametrize("in_utc", [False, True])
@pytest.mark.parametrize("ours", STAMPINGS)
def test_daily_bars_of_one_market_line_up_however_each_is_stamped(ours, in_utc):
    def stamped(how, seed):
        times = at(business_days(), *STAMPINGS[how])
        return walk(times.tz_convert("UTC") if in_utc else times, seed)

    for theirs in STAMPINGS:
        second = stamped(theirs, 1)
        assert list(seen(stamped(ours, 0), second)) == list(second["close"]), theirs


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo", "Pacific/Auckland"])
def test_days_at_an_eastern_midnight_line_up_with_plain_dates(zone):
    eastern, dated = walk(at(business_days(), "0h", zone)), walk(business_days(), 1)
    for traded, second in ((eastern, dated), (dated, eastern), (eastern.tz_convert("UTC"), dated)):
        assert list(seen(traded, second)) == list(second["close"])


@pytest.mark.parametrize("time", ["0h", "9h", "15h"])
def test_tokyo_does_not_see_the_close_that_new_york_has_yet_to_make(time):
    tokyo, york = (walk(at(business_days(5), time, z), len(z)) for z in ("Asia/Tokyo", YORK))
    assert list(seen(tokyo, york)[1:]) == list(york["close"][:-1])
    assert list(seen(york, tokyo)) == list(tokyo["close"])


@pytest.mark.parametrize("rule", ["W-FRI", "W", "ME", "BME", "QE"])
def test_bars_dated_by_their_last_day_and_daily_ones_show_each_other_on_that_day(rule):
    days = walk(business_days(1300))
    longer = days.resample(rule).agg(JOIN).iloc[:-1]
    assert list(seen(longer, days)) == list(longer["close"])
    by_date = longer["close"].reindex(days.index, method="ffill")
    np.testing.assert_array_equal(seen(days, longer), by_date)


def test_the_prices_show_whether_sundays_begin_or_end_their_weeks():
    days = walk(business_days(500))
    ending = days.resample("W").agg(JOIN).iloc[:-1]
    beginning = ending.set_axis(ending.index - pd.Timedelta("7D"))
    for weeks in (ending, beginning):
        with collecting() as notices:
            assert list(seen(weeks, days)) == list(weeks["close"])
        assert not any("Nothing shows" in notice for notice in notices)


def test_sundays_beside_an_unrelated_market_are_read_so_as_to_see_least():
    days, weeks = (
        walk(business_days(500)),
        walk(pd.date_range("2023-01-08", periods=90, freq="W"), 5),
    )
    with collecting() as notices:
        assert list(seen(weeks, days)) == list(days["close"][4:450:5])
        assert list(seen(days, weeks)[10:400:5]) == list(weeks["close"][:78])
    assert sum("Nothing shows whether" in notice for notice in notices) == 2
    assert list(seen(weeks, days, stamps="open")) == list(days["close"][9:455:5])


def test_a_month_is_first_seen_at_the_close_of_its_last_day():
    days = walk(pd.bdate_range("2015-01-01", "2017-12-31"))
    groups = days.groupby([days.index.year, days.index.month])
    months = groups.agg(JOIN).set_axis(pd.DatetimeIndex([each.index[0] for _, each in groups]))
    shown = pd.Series(seen(days, months), days.index)
    assert list(shown.dropna().drop_duplicates().index) == [each.index[-1] for _, each in groups]


@pytest.mark.parametrize(
    ("opens", "shown"),
    [
        (["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"], [31, 60, 91, 121]),
        (["2024-01-08", "2024-01-16", "2024-01-22", "2024-01-29"], [14, 21, 28, 35]),
    ],
    ids=["February", "a week that opens on Tuesday"],
)
def test_a_bar_sees_the_days_of_its_own_week_or_month(opens, shown):
    days = walk(pd.date_range("2024-01-01", periods=130))
    assert list(seen(walk(opens), days)) == [days["close"].iloc[day - 1] for day in shown]


@pytest.mark.parametrize("end", ["2024-03-10", "2024-03-14", "2024-11-03", "2024-11-07"])
def test_days_of_23_and_25_hours_show_at_their_own_midnight(end):
    stop = pd.Timestamp(end) + pd.Timedelta("23h")
    hours = walk(pd.date_range(stop - pd.Timedelta("311h"), stop, freq="1h", tz=YORK))
    days = hours.resample("D").agg(JOIN)
    shown = pd.Series(seen(hours, days), hours.index).dropna().drop_duplicates()
    assert list(shown) == list(days["close"])
    assert set(shown.index.hour) == {23}
    assert list(seen(days, hours)) == list(days["close"])


def test_dates_see_no_hour_after_the_session_close_that_is_named():
    hours = walk(sessions(business_days(60), "-7h", "16h", "1h", YORK))
    days = hours.groupby(np.arange(len(hours)) // 24).agg(JOIN).set_axis(business_days(60))
    assert list(seen(days, hours, session_close=f"17:00 {YORK}")) == list(days["close"])


def test_a_second_symbol_that_foretells_the_next_bar_is_named():
    hours = walk(pd.date_range("2024-01-01", periods=500, freq="1h", tz="UTC"))
    for shift, warned in ((0, False), (1, False), (-1, True)):
        with collecting() as notices:
            seen(hours, hours.shift(shift, freq="1h"))
        assert any("foretells the next bar" in notice for notice in notices) == warned
    with collecting() as notices:  # days that are stamped at their ends, which nothing shows
        hours = walk(pd.date_range("2024-01-01", periods=2400, freq="1h", tz="UTC"))
        seen(hours.resample("D").agg(JOIN), hours)
        assert not notices
        seen(hours.resample("D", label="right").agg(JOIN), hours)
    assert any("foretells the next bar" in notice for notice in notices)


def test_a_second_symbol_may_have_stamps_of_its_own():
    opens = walk(pd.date_range("2024-01-01", periods=50, freq="1h", tz="UTC"))
    closes = opens.shift(1, freq="1h")
    for second, stamps in ((closes, "close"), (opens, "close,b=open")):
        assert list(seen(closes, second, stamps=stamps)) == list(opens["close"])
    with pytest.raises(evobt.InputError, match="'c', which is no second symbol"):
        seen(closes, opens, stamps="close,c=open")


def test_currencies_that_are_cut_at_different_hours_are_not_lined_up_by_date():
    days = business_days(200)
    hours = walk(sessions(days, "-7h", "16h", "1h", YORK))
    york = hours.groupby(np.arange(len(hours)) // 24).agg(JOIN).set_axis(at(days, "-7h", YORK))
    dates = hours.index.tz_convert("UTC").normalize()
    utc = hours.groupby(dates + pd.to_timedelta((dates.day_of_week == 6) * 1, "D")).agg(JOIN)
    assert list(seen(york, utc)[1:]) == list(utc["close"][:-1])
    assert list(seen(utc, york)) == list(york["close"])
    # Two that one provider dates alike stay lined up when their close is named.
    related = (york * walk(york.index, 1) ** 0.5).set_axis(days)
    found = seen(york.set_axis(days), related, session_close=f"17:00 {YORK}")
    assert list(found) == list(related["close"])


@pytest.mark.parametrize(
    ("first", "last", "zone"),
    [("10h", "15h", "Australia/Sydney"), ("-6h", "16h", YORK), ("-7h", "16h", YORK)],
    ids=["Sydney", "CME", "currencies"],
)
def test_plain_dates_see_nothing_of_a_next_session_that_opens_before_midnight(first, last, zone):
    days = business_days()
    hours = walk(sessions(days, first, last, "1h", zone))
    dated = hours.groupby(np.arange(len(hours)) // (len(hours) // len(days))).agg(JOIN)
    for stamps in (days, at(days, "0h", zone)):
        assert list(seen(dated.set_axis(stamps), hours)) == list(dated["close"])


@pytest.mark.parametrize("close", [None, f"16:00 {YORK}"])
def test_days_that_are_made_of_hours_line_up_with_a_daily_file(close):
    hours = walk(sessions(business_days(), "9h30min", "15h30min", "1h", YORK))
    for how in STAMPINGS.values():
        second = walk(at(business_days(), *how), 1)
        assert list(seen(hours, second, timeframe="1d", session_close=close)) == list(
            second["close"]
        )
