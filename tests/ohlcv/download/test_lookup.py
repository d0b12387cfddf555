"""The store of downloaded bars."""

from pathlib import Path, PureWindowsPath

import pandas as pd
import pytest

from ohlcv.download import cache
from ohlcv.download.cache import BarCache, bar_frame
from ohlcv.download.lookup import stored_bars
from ohlcv.download.ranges import TimeRange
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, HOUR
from ohlcv.timezones import Session

START = pd.Timestamp("2024-01-01", tz="UTC").value


def day(number):
    return START + (number - 1) * DAY


def put(first, last, ticker="ADA/USD", source="kraken", length=HOUR):
    series, span = (
        BarCache(Path("data"), source, ticker, length),
        TimeRange(day(first), day(last + 1)),
    )
    times = range(*span, length)
    with series.locked(pytest.fail):
        series.add(bar_frame(times, [[1, 2, 0.5, 1, 9]] * len(times)), span)
    return series


def test_tickers_get_distinct_portable_folders_inside_the_store():
    tickers = ["a", "A", "_61", "A/B", "A:B", "A_B", "A-B", "A.", "..", "../x", "CON", "C:\\x", "é"]
    folders = [put(1, 1, ticker).folder for ticker in tickers]
    assert len({folder.name.casefold() for folder in folders}) == len(tickers)
    assert {folder.resolve().parent for folder in folders} == {Path("data/kraken").resolve()}
    assert all(PureWindowsPath(folder.name).stem == folder.name != "CON" for folder in folders)
    assert {series.ticker for series in BarCache.all_in(Path("data"))} == set(tickers)


def test_the_unbroken_history_before_start_comes_too():
    put(1, 2)
    put(5, 9)
    bars = stored_bars("data", "ADA/USD", "1h", start=day(7), end=day(9) - 1)
    assert (bars.index[0].value, bars.index[-1].value) == (day(5), day(9) - HOUR)


@pytest.mark.parametrize("asked", [{}, {"start": day(2), "end": day(6)}])
def test_a_hole_gives_the_command_that_fills_it(asked):
    put(1, 2)
    put(5, 9)
    with pytest.raises(InputError) as caught:
        stored_bars("data", "ADA/USD", None, **asked)
    assert str(caught.value).endswith(
        "evobt fetch --exchange kraken --ticker ADA/USD --timeframe 1h --from 2024-01-03 "
        "--to 2024-01-04"
    )


def test_an_absent_ticker_gives_the_nearest_and_the_command():
    put(1, 2, "AAPL", "polygon")
    command = "fetch --ticker APPL --timeframe 1d --from 2024-01-01 --to 2024-01-02$"
    with pytest.raises(InputError, match=f"(?s)Did you mean 'AAPL'.*{command}"):
        stored_bars("data", "APPL", "1d", start=day(1), end=day(3) - 1)


def test_a_choice_is_asked_for_only_among_several():
    put(1, 1)
    put(1, 2, source="coinbase")
    put(1, 3, source="coinbase", length=DAY)
    with pytest.raises(InputError, match=r"coinbase and kraken.*--exchange"):
        stored_bars("data", "ADA/USD", "1h")
    with pytest.raises(InputError, match=r"1h and 1d.*--timeframe"):
        stored_bars("data", "ADA/USD", None, exchange="coinbase")
    assert len(stored_bars("data", "ADA/USD", None, exchange="kraken")) == 24
    assert len(stored_bars("data", "ADA/USD", "1d", exchange="coinbase")) == 3


def test_finer_bars_serve_a_coarser_timeframe_to_its_last_bars_end():
    put(1, 2)
    assert len(stored_bars("data", "ADA/USD", "4h", end=day(2))) == 28


@pytest.mark.parametrize(
    ("source", "ticker", "fitting", "inside"),
    [
        ("kraken", "ADA/USD", "00:00 UTC", "17:00 America/New_York"),
        ("polygon", "C:EURUSD", "00:00 UTC", "17:00 America/New_York"),
        ("polygon", "AAPL", "16:00 America/New_York", "15:00 America/New_York"),
    ],
)
def test_days_that_end_at_another_time_give_way_to_finer_bars(source, ticker, fitting, inside):
    def count(time, **asked):
        return len(stored_bars("data", ticker, "1d", session=Session.parse(time, None), **asked))

    put(1, 3, ticker, source, DAY)
    command = "--timeframe 15m --from 2024-01-01 --to 2024-01-03$"
    with pytest.raises(InputError, match=f"(?s)do not end at {inside}.*{command}"):
        count(inside)
    put(1, 2, ticker, source)
    assert (count(fitting), count(inside)) == (3, 48)
    with pytest.raises(InputError, match=r"1h bars .* are not stored"):
        count(inside, end=day(4) - 1)


@pytest.mark.parametrize("length", [HOUR, DAY])
def test_months_are_made_from_days_or_finer_bars(length):
    with pytest.raises(InputError, match=r"--timeframe 1d$"):
        stored_bars("data", "ADA/USD", "1mo")
    put(1, 31, length=length)
    assert len(stored_bars("data", "ADA/USD", "1mo")) == 31 * DAY // length


def test_a_damaged_file_is_refused():
    series = put(1, 9)
    series.merge()
    whole = series.file.read_bytes()
    for content in (b"", whole[:-50], whole[:200] + bytes(20) + whole[220:]):
        series.file.write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            stored_bars("data", "ADA/USD", "1h")


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "FORMAT", cache.FORMAT + 1)
        put(1, 1)
    with pytest.raises(InputError, match="newer evobt"):
        stored_bars("data", "ADA/USD", "1h")


def test_a_write_that_fails_midway_loses_nothing(monkeypatch):
    def fill_the_disk(_table, file, **_):
        file.write(b"PAR1")
        raise OSError(28, "No space left on device")

    put(1, 1).merge()
    series = put(2, 2)
    monkeypatch.setattr(cache.pq, "write_table", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        series.merge()
    assert len(stored_bars("data", "ADA/USD", "1h")) == 48
    assert not list(series.folder.glob(".partial*"))


def hold_parts_open(monkeypatch):
    unlink = Path.unlink

    def as_windows_does(path, **options):
        if path.suffix == ".parquet":
            raise PermissionError(13, "in use")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_windows_does)


def test_a_part_that_is_held_open_is_left_for_the_next_merge(monkeypatch):
    series = put(1, 2)
    with monkeypatch.context() as patch:
        hold_parts_open(patch)
        series.merge()
    assert len(series.read().bars) == 48
    series.merge()
    assert list(series.folder.glob("*.parquet")) == [series.file]


def test_bars_are_not_set_aside_while_a_part_of_them_stays(monkeypatch):
    series = put(1, 2)
    hold_parts_open(monkeypatch)
    with pytest.raises(InputError, match="in use"):
        series.supersede(series.read())
    assert series.file.exists()


def test_a_store_that_cannot_be_made_names_the_setting():
    Path("data").touch()
    with pytest.raises(InputError, match=r"Cannot write .*DATA_DIR"):
        put(1, 1)
