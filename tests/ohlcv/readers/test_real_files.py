"""Exports that take more than recognising a header, and bars that a repair would falsify."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from evobt import InputError, load
from ohlcv.readers.bars import find_non_bars
from ohlcv.readers.cells import shown
from ohlcv.readers.times.timestamps import parse_times
from tests.ohlcv.paths import business_days, sessions, walk

DAYS = walk(business_days(40)).round(2).rename_axis("date")
PRICES = ["open", "high", "low", "close"]
# By how much each file's times lie after its bars' opens, and what it takes to read it.
EXPORTS = {
    "akshare-600519-1w-chinese.csv": ("0min", {}),
    "backtrader-1mo-end-dated.txt": ("0min", {}),
    "baostock-sh600000-15m.csv": ("15min", {}),
    "bse-500325-1d.csv": (None, {}),
    "eastmoney-600519-1m-chinese.csv": ("1min", {}),
    "finam-sber-1h-yymmdd.csv": (None, {}),
    "fxcm-eurusd-h1-bid-12-digit-times.csv": (None, {}),
    "pybroker-long-format-1d.csv": (None, {"symbol": "DIS"}),
    "tradestation-1d-indicators.txt": ("0min", {}),
    "tradestation-tqqq-5m-up-down.txt": ("5min", {}),
}


def saved(frame, name="bars.csv", **options):
    frame.to_csv(name, **options)
    return name


def same(bars, expected=DAYS):
    assert list(bars.index) == list(expected.index.tz_localize("UTC"))
    np.testing.assert_allclose(bars[list(expected)], expected)


def said(bars):
    return " ".join(bars.attrs["notices"])


@pytest.mark.parametrize("name", EXPORTS)
def test_a_real_export_is_read(shared, name):
    folder, (late, options) = shared / "faults" / "formats", EXPORTS[name]
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))[name]
    bars = load(folder / name, **options)
    assert len(bars) == expected["rows"]
    assert ("read as the ends of its bars" in said(bars)) == bool(late)
    for row, bar in ((0, expected["first"]), (-1, expected["last"])):
        assert bars.index[row] + pd.Timedelta(late or 0) == pd.Timestamp(bar.pop("time"), tz="UTC")
        np.testing.assert_allclose(bars.iloc[row][list(bar)], np.array([*bar.values()], float))


def test_longer_bars_from_a_real_export_of_ends_close_on_time(shared):
    bars = load(shared / "faults/formats/tradestation-tqqq-5m-up-down.txt", timeframe="15m")
    assert (f"{bars.index[0]:%H:%M}", bars["close"].iloc[0]) == ("09:30", 65.64)


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("finrl-long-format-1d-tic.csv", {}, "several tickers: 'AAPL', 'AMGN'.* --symbol"),
        ("finrl-long-format-1d-tic.csv", {"symbol": "AXP"}, "adjusted for dividends"),
        ("finrl-long-format-1d-tic.csv", {"symbol": "AAPL"}, "adjusted for dividends"),
        ("yahoo-cl-1d-negative-prices.csv", {}, "real prices below zero"),
    ],
)
def test_a_real_export_is_refused_for_its_true_cause(shared, name, options, cause, repair):
    with pytest.raises(InputError, match=cause) as refusal:
        load(shared / "faults" / "formats" / name, repair=repair, **options)
    assert "--repair" not in str(refusal.value)


@pytest.mark.parametrize("header", ["No. of Shares", "TOTTRDQTY", "Qty", "tickqty", "Contracts"])
def test_a_volume_has_many_names(header):
    same(load(saved(DAYS.rename(columns={"volume": header}))))


@pytest.mark.parametrize("halves", [("Up", "Down"), ("UpVol", "DownVol"), ("buy_vol", "sell_vol")])
def test_two_halves_add_up_to_the_volume(halves):
    up, down = halves
    same(load(saved(DAYS[PRICES].assign(**{down: np.arange(40), up: 1000 - np.arange(40)}))))


def test_bands_and_flags_that_are_called_up_and_down_are_no_volume():
    for up, down in ((DAYS["high"] + 0.123, DAYS["low"]), (np.arange(40) % 2, 0)):
        assert load(saved(DAYS[PRICES].assign(Up=up, Down=down)))["volume"].isna().all()


def test_rows_of_a_ticker_that_is_spelt_otherwise_are_not_left_out_in_silence():
    bars = load(saved(DAYS.assign(ticker=["dis"] + ["DIS"] * 39)), symbol="DIS")
    assert (len(bars), "also has rows of 'dis'" in said(bars)) == (39, True)


def test_a_column_that_looks_like_a_volume_is_named_if_it_goes_unread():
    bars = load(saved(DAYS.rename(columns={"volume": "Deliverable Qty"})))
    assert bars["volume"].isna().all()
    assert "--columns 'volume=Deliverable Qty'" in said(bars).replace('"', "'")
    assert "unread" not in said(load(saved(DAYS.assign(amount=1))))


@pytest.mark.parametrize("spelling", ["{quote}{price}", "{quote}_{letter}", "{price}_{quote}"])
def test_the_bid_is_read_of_several_quotes(spelling):
    def quoted(quote, bars):
        names = [spelling.format(quote=quote, price=price, letter=price[0]) for price in PRICES]
        return bars[PRICES].set_axis(names, axis=1)

    both = pd.concat([quoted("ask", DAYS + 1), quoted("bid", DAYS)], axis=1).assign(peaks_max=1)
    same(bars := load(saved(both)), DAYS[PRICES])
    assert "the bid is read" in said(bars)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("form", ["%y%m%d", "%d%m%y", "%m%d%y"])
@pytest.mark.parametrize("start", ["2023-01-02", "1999-12-01"])
def test_six_digit_dates_are_read_in_the_order_that_the_rows_show(form, header, start):
    bars = DAYS.set_axis(business_days(40, start).rename("date"))
    same(load(saved(bars, date_format=form, header=header)), bars)


def test_six_digits_of_a_single_day_need_their_order():
    bars = walk(sessions(pd.DatetimeIndex(["2023-02-01"]), "10h", "18h", "1h")).round(2)
    stamps = {"<DATE>": bars.index.strftime("%y%m%d"), "<TIME>": bars.index.strftime("%H%M%S")}
    file = saved(bars.assign(**stamps), index=False)
    with pytest.raises(InputError, match="--dates year-first or --dates day-first"):
        load(file)
    same(load(file, dates="year-first"), bars.tz_localize(None))


def test_two_digit_years_may_come_first():
    same(load(saved(DAYS, date_format="%y/%m/%d"), dates="year-first"))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("zero", ["0", "0000", "000000", "00:00", "0.0"])
@pytest.mark.parametrize("form", ["%Y%m%d", "%y%m%d", "%Y-%m-%d"])
def test_a_time_of_day_of_zeros_is_midnight(header, zero, form):
    bars = DAYS.copy()
    bars.insert(0, "time", zero)
    same(load(saved(bars, date_format=form, header=header)))


TICKERS = {"AAA": DAYS * 2, "CL=F": DAYS, "ZZZ": DAYS * 3}


def long_table(heading):
    return pd.concat(TICKERS, names=[heading]).reset_index(level=0).sort_index(kind="stable")


def wide_table():
    return pd.concat(TICKERS, axis=1, names=["Ticker", "Price"])


TABLES = {
    **{
        heading: lambda heading=heading: saved(long_table(heading))
        for heading in (
            "symbol",
            "tic",
            "Name",
            "code",
            "SECID",
            "股票代码",
            "Ticker Symbol",
            "Company",
        )
    },
    "an index": lambda: pd.concat(TICKERS, names=["ticker"]),
    "yfinance": lambda: wide_table().swaplevel(axis=1),
    "yfinance, saved": lambda: saved(wide_table().swaplevel(axis=1)),
    "yfinance by ticker, saved": lambda: saved(wide_table()),
    "R": lambda: saved(wide_table().set_axis(wide_table().columns.map(".".join), axis=1)),
}


@pytest.mark.parametrize("table", TABLES)
def test_one_ticker_is_chosen_from_a_table(table):
    data = TABLES[table]()
    for repair in (False, True):
        with pytest.raises(InputError, match=r"several tickers: 'AAA'.* --symbol AAA"):
            load(data, repair=repair)
    same(load(data, symbol="cl=f"))
    with pytest.raises(InputError, match=r"no ticker 'ZZY'. Choose from: .*ZZZ"):
        load(data, symbol="ZZY")


def test_one_ticker_is_chosen_from_a_folder():
    Path("bars").mkdir()
    for number, (ticker, bars) in enumerate(TICKERS.items()):
        saved(bars.assign(ticker=ticker), f"bars/{number}.csv")
    with pytest.raises(InputError, match=r"several tickers.*--symbol"):
        load("bars")
    same(load("bars", symbol="CL=F"))


def test_tickers_under_an_unknown_heading_are_not_repaired_into_one():
    file = saved(long_table("what"))
    for repair in (False, True):
        with pytest.raises(InputError, match="--columns ticker=HEADER") as refusal:
            load(file, repair=repair)
        assert "--repair" not in str(refusal.value)
    same(load(file, columns="ticker=what", symbol="CL=F"))
    with pytest.raises(InputError, match="names no tickers"):
        load(saved(DAYS), symbol="CL=F")


def test_contracts_that_follow_each_other_are_one_series():
    same(load(saved(DAYS.assign(contract=["ESH23"] * 20 + ["ESM23"] * 20))))


@pytest.mark.parametrize("options", [{}, {"repair": True}, {"adjust": True}])
def test_an_unadjusted_close_among_adjusted_prices_gives_way_to_adj_close(options):
    bars = load(
        DAYS.assign(**{"Adj Close": DAYS["close"], "close": DAYS["close"] / 0.94}), **options
    )
    same(bars)
    assert "Adj Close is read as the close" in said(bars)


@pytest.mark.parametrize("ticker", ["AAPL", "BRK.B"])
def test_quantmods_adjusted_column_is_the_adj_close(ticker):
    bars = DAYS.assign(adjusted=DAYS["close"] / 2)
    file = saved(bars.rename(columns=lambda name: f"{ticker}.{name.title()}"))
    same(load(file))
    assert "--adjust" in said(load(file))
    for options in ({}, {"symbol": ticker}):
        same(load(file, adjust=True, **options), DAYS[PRICES] / 2)


def test_closes_on_another_scale_are_refused_however_few_of_the_bars_have_them():
    bars = walk(business_days(400))
    bars.iloc[:15, 3] *= 0.94
    with pytest.raises(InputError, match="another scale"):
        load(bars, repair=True)


def test_a_cause_is_named_in_place_of_a_repair_that_is_still_allowed():
    swapped = DAYS.rename(columns={"high": "low", "low": "high"})
    no_opens = DAYS.assign(open=DAYS["open"].where(np.arange(40) >= 15, 0))
    for bars, cause, left in ((swapped, "swapped", DAYS), (no_opens, "open is missing", DAYS[15:])):
        with pytest.raises(InputError, match=cause) as refusal:
            load(bars)
        assert "--repair" not in str(refusal.value)
        same(load(bars, repair=True), left)


@pytest.mark.parametrize("split", [4, 1.5, 0.1])
@pytest.mark.parametrize("volume", ["has its own column", "is raw", "is adjusted already"])
def test_adjusting_takes_a_split_out_of_the_volume(split, volume):
    bars = DAYS.assign(**{"Adj. Close": DAYS["close"]})
    if volume == "has its own column":
        bars["Adj. Volume"] = bars["volume"]
    bars.iloc[:20, :4] *= split
    bars.iloc[:10, :4] *= 1.02  # a dividend, which changes no volume
    if volume != "is adjusted already":
        bars.iloc[:20, 4] /= split
    same(load(bars, adjust=True))


def test_arrow_is_never_asked_for_a_zone():
    """It fails on this one as it does on every zone where it has no database."""
    times = pa.array([0, 86_400], pa.timestamp("s", "Nowhere/Land"))
    with pytest.raises(pa.ArrowInvalid):
        times.cast(pa.string())
    prices = dict.fromkeys(PRICES, pa.array(["1", "2"]))
    assert not any(map(len, find_non_bars({"time": times, **prices})))
    assert list(parse_times(times, clock=times).instants) == [0, 86_400 * 10**9]
    assert shown(times, 1) == "'1970-01-02 00:00:00'"


def test_six_digit_dates_that_have_lost_a_zero_are_no_serial_days():
    for start in ("2002-01-02", "2005-01-03"):
        bars = DAYS.set_axis(business_days(40, start).rename("date"))
        same(load(bars.set_axis(bars.index.strftime("%y%m%d").astype(int)).reset_index()), bars)


def test_six_digit_months_are_not_taken_for_days():
    months = walk(pd.date_range("2001-01-01", periods=120, freq="MS")).rename_axis("date")
    with pytest.raises(InputError, match="--dates year-first"):
        load(saved(months, date_format="%y%m%d"))
    same(load("bars.csv", dates="year-first"), months)


def test_a_repair_is_not_advised_for_a_late_ticker_or_for_many_missing_opens():
    long = walk(business_days(400))
    spliced = pd.concat([long, 1.3 * long[-20:]])
    no_opens = long.assign(open=long["open"].where(np.arange(400) % 8 > 0, 0))
    for bars in (spliced, no_opens):
        with pytest.raises(InputError) as refusal:
            load(bars)
        assert "--repair" not in str(refusal.value)
