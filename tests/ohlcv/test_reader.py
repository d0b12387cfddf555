import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ohlcv.clock import MINUTE
from ohlcv.errors import InputError
from ohlcv.notices import collecting
from ohlcv.source import load, open_candles

HEADER = "time,open,high,low,close,volume\n"
FIRST = "2024-03-10T06:45:00Z,10,12,9,11,100\n"
CSV = HEADER + FIRST + "2024-03-10T07:00:00Z,11,13,10.5,12.25,0\n"


def bars():
    """What CSV holds. New York's clocks go forward between its two rows."""
    times = pd.DatetimeIndex(["2024-03-10 06:45", "2024-03-10 07:00"], tz="UTC", name="time")
    rows = [[10.0, 12.0, 9.0, 11.0, 100.0], [11.0, 13.0, 10.5, 12.25, 0.0]]
    return pd.DataFrame(rows, times.as_unit("ns"), ["open", "high", "low", "close", "volume"])


def saved(content):
    path = Path("bars.csv")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def refusal(data):
    with pytest.raises(InputError) as caught:
        load(data)
    return str(caught.value)


FILES = {
    "plain": CSV,
    "gzipped": gzip.compress(CSV.encode()),
    "no last line end": CSV.rstrip(),
    "saved on Windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "names in any case": CSV.replace(HEADER, "Date,Open,HIGH,Low,Close,Volume\n"),
    "spaces after commas": CSV.replace(",", ", "),
    "extra column": CSV.replace("\n", ",note\n"),
    "offsets": CSV.replace("06:45:00Z", "01:45:00-05:00").replace("07:00:00Z", "03:00:00-04:00"),
    "written by pandas": bars().to_csv(),
    "written by pandas from an unnamed index": bars().rename_axis(None).to_csv(),
    "Parquet with an index": bars().tz_convert("Asia/Tokyo").to_parquet(),
    "Parquet with a column": bars().reset_index().to_parquet(index=False),
}

FRAMES = {
    **{unit: bars().set_axis(bars().index.as_unit(unit)) for unit in ("s", "ms", "us", "ns")},
    "another zone": bars().tz_convert("America/New_York"),
    "unnamed index": bars().rename_axis(None),
    "time column": bars().reset_index(),
    "names in any case and order": bars().rename(columns=str.title).iloc[:, ::-1],
    "nullable types": bars().convert_dtypes(),
    "Arrow types": bars().reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "objects": bars().reset_index().astype(object),
    "text": bars().reset_index().astype(str).set_index("time"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_clean_file_is_read_with_no_notice(kind):
    with collecting() as notices:
        pd.testing.assert_frame_equal(load(saved(FILES[kind])), bars(), check_exact=True)
    assert notices == []


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_is_read_and_left_untouched(kind):
    given = FRAMES[kind].copy()
    read = load(given)
    pd.testing.assert_frame_equal(read, bars(), check_exact=True)
    read.iloc[0, 0] = 1.0
    pd.testing.assert_frame_equal(given, FRAMES[kind], check_exact=True)


def test_numbers_are_read_to_the_last_bit():
    prices = np.exp(np.random.default_rng(0).uniform(-25, 25, 2_000))
    times = pd.date_range("2024-01-01", periods=len(prices), freq="min", tz="UTC", name="time")
    frame = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], prices), times)
    assert (load(saved(frame.to_csv()))["close"] == prices).all()


@pytest.mark.parametrize("as_file", [True, False])
def test_times_with_no_zone_are_utc_with_a_notice(as_file):
    with collecting() as notices:
        read = load(saved(CSV.replace("Z", "")) if as_file else bars().tz_localize(None))
    pd.testing.assert_frame_equal(read, bars())
    assert ["read as UTC" in notice for notice in notices] == [True]


def test_a_date_is_its_midnight():
    read = load(saved(HEADER + "1969-07-21,1,1,1,1,1\n"))
    assert list(read.index) == [pd.Timestamp("1969-07-21", tz="UTC")]


def test_volume_may_be_absent_or_have_holes():
    without = bars().drop(columns="volume")
    assert "volume" not in open_candles(without).columns
    assert load(without)["volume"].isna().all()
    assert list(load(saved(CSV.replace(",100", ",")))["volume"].isna()) == [True, False]


def test_candles_keep_the_name_that_the_user_gave():
    saved(CSV)
    candles = open_candles("./bars.csv")
    assert (candles.source, candles.simulated) == ("./bars.csv", False)
    assert candles.bar_length == 15 * MINUTE
    assert open_candles(candles) is candles


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("03/11/2024 07:00,11,13,10,12,5", "cannot read the time '03/11/2024 07:00'"),
        ("1710054000,11,13,10,12,5", "cannot read the time '1710054000'"),
        ("2024-03-32T07:00:00Z,11,13,10,12,5", "cannot read the time"),
        ("2024-03-10T07:00:00,11,13,10,12,5", "Write all times alike"),
        (",11,13,10,12,5", "the time is missing"),
        ("2024-03-10T06:45:00Z,11,13,10,12,5", "2024-03-10T06:45:00Z is a duplicate"),
        ("2024-03-10T06:30:00Z,11,13,10,12,5", "06:30:00Z follows 2024-03-10T06:45:00Z"),
        ("2024-03-10T07:00:00Z,11,13,10,,5", "the close at 2024-03-10T07:00:00Z is missing"),
        ("2024-03-10T07:00:00Z,NaN,13,10,12,5", "the open at 2024-03-10T07:00:00Z is missing"),
        ('2024-03-10T07:00:00Z,11,"1,300",10,12,5', "the high '1,300' is not a number"),
        ("2024-03-10T07:00:00Z,11,13,10,{12},5", "the close '{12}' is not a number"),
        ("2024-03-10T07:00:00Z,11,13,0,12,5", "is 0.0, not a price above zero"),
        ("2024-03-10T07:00:00Z,-11,13,10,12,5", "is -11.0, not a price above zero"),
        ("2024-03-10T07:00:00Z,11,inf,10,12,5", "is inf, not a price above zero"),
        ("2024-03-10T07:00:00Z,11,10,13,12,5", "is below the low 13.0"),
        ("2024-03-10T07:00:00Z,11,13,10,14,5", "the close 14.0 at"),
        ("2024-03-10T07:00:00Z,9,13,10,12,5", "outside the low 10.0 and the high 13.0"),
        ("2024-03-10T07:00:00Z,11,13,10,12,-5", "is -5.0, not an amount of zero or more"),
    ],
)
def test_a_bad_row_is_refused_with_its_number(row, words):
    message = refusal(saved(f"{HEADER}{FIRST}{row}\n2024-03-11T00:00:00Z,1,1,1,1,1\n"))
    assert message.startswith("bars.csv, row 2 of 3: ")
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param("", "is empty", id="empty"),
        pytest.param(gzip.compress(b"\n"), "is empty", id="empty once unpacked"),
        pytest.param(HEADER, "no bars", id="header alone"),
        pytest.param(HEADER.strip(), "no bars", id="header with no line end"),
        pytest.param(CSV.replace("close", "last"), "no column for close", id="missing column"),
        pytest.param(CSV.replace("time", "when"), "no column for time", id="no times"),
        pytest.param(CSV.replace("volume", "close"), "could be the close", id="two closes"),
        pytest.param(CSV.replace("volume", "Date"), "could be the time", id="two times"),
        pytest.param(CSV.replace(",", ";"), "no column for time, open", id="semicolons"),
        pytest.param(CSV[:-9], "Row #3", id="cut short"),
        pytest.param(CSV.encode("utf-16"), "UTF-8", id="UTF-16"),
        pytest.param(gzip.compress(CSV.encode())[:-12], "Cannot read", id="cut gzip"),
        pytest.param(bars().to_parquet()[:-12], "Cannot read", id="cut Parquet"),
    ],
)
def test_a_file_that_holds_no_clean_table_is_refused(content, words):
    message = refusal(saved(content))
    assert "bars.csv" in message
    assert words in message
    assert message.isprintable()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("absent.csv", "There is no file absent.csv"),
        (".", "it is a folder"),
        ([1, 2], "not a list"),
        (pd.DataFrame(), "no column for time, open, high, low, close"),
        (bars().reset_index(drop=True), "no column for time;"),
        (bars().iloc[:0], "no bars"),
        (bars().assign(close=True), "the close 'True' is not a number"),
        (bars().assign(close=np.nan), "Later rows like it: 1."),
        (bars().set_axis(pd.DatetimeIndex(["2024-01-01", None])), "row 2 of 2: the time is miss"),
        (bars().set_axis(np.array(["2024", "2300"], "datetime64[s]")), "row 2 of 2: cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_what_is_not_bars_is_refused(data, words):
    assert words in refusal(data)


def test_mangled_bytes_give_bars_or_one_clear_line():
    random = np.random.default_rng(0)
    messages = []
    for content in (CSV.encode(), FILES["gzipped"], FILES["Parquet with an index"]):
        for _ in range(40):
            mangled = bytearray(content)
            mangled[random.integers(len(mangled))] = random.integers(256)
            try:
                load(saved(mangled))
            except InputError as error:
                messages.append(str(error))
    assert len(messages) > 60
    assert all("bars.csv" in message and message.isprintable() for message in messages)


def test_real_bars_are_read_exactly(shared):
    path = shared / "data" / "SPY-1h.csv.gz"
    expected = pd.read_csv(path, index_col="time", dtype=str)
    read = load(path)
    assert (read.to_numpy() == expected.map(float).to_numpy()).all()
    assert (read.index == pd.to_datetime(expected.index)).all()
