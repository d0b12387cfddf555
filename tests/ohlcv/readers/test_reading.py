import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from ohlcv.readers import files
from ohlcv.readers.read import read
from ohlcv.readers.reading import ReadOptions
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting

HEADER = "time,open,high,low,close,volume\n"
ONE = "2024-03-10T06:45:00Z,10,12,9,11,100\n"
TWO = "2024-03-10T07:00:00Z,11,13,10.5,12.25,7\n"
CSV = HEADER + ONE + TWO
ARRAYS = [[1710053100000, 10, 12, 9, 11, 100], [1710054000000, 11, 13, 10.5, 12.25, 7]]
TIMES = pd.DatetimeIndex(["2024-03-10 06:45", "2024-03-10 07:00"], tz="UTC", name="time")
BARS = pd.DataFrame(
    [row[1:] for row in ARRAYS], TIMES.as_unit("ns"), HEADER.strip().split(",")[1:], float
)


def saved(content, name="bars.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def written(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FILES = {
    "plain": CSV,
    "gzipped": gzip.compress(CSV.encode()),
    "zipped with a read-me": zipped({"a.csv": CSV, "readme.txt": "Thank you"}),
    "Windows": "\ufeff" + CSV.replace("\n", "\r\n").rstrip(),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "Russian": ("Дата,Открытие,Максимум,Минимум,Закрытие,Объём\n" + ONE + TWO).encode("cp1251"),
    "declared separator": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "spaces": CSV.replace(",", "  "),
    "lines in quotes": "".join(f'"{line}"\n' for line in CSV.split()),
    "clutter": f"Prices\n\n{HEADER}{ONE}\n,,,,,\n{HEADER}{TWO}Average,1,2,1,2,5\nFrom a broker\n",
    "null row": CSV + "2024-03-10T07:15:00Z,null,null,null,null,null\n",
    "cut last line": CSV + "2024-03-10T07:15:00Z,11,13,10,1",
    "no header": ONE + TWO,
    "no header, low first": "1710053100,9,12,10,11,100\n1710054000,10.5,13,11,12.25,7\n",
    "split times": "Date," + CSV.replace("T0", ",0").replace("Z", ""),
    "zone in the header": CSV.replace("time", "Time (Europe/London)").replace("Z", ""),
    "JSON arrays": json.dumps({"result": ARRAYS}),
    "JSON lines": BARS.reset_index().to_json(orient="records", lines=True, date_format="iso"),
    **{
        f"JSON {o}": BARS.to_json(orient=o, date_format="iso")
        for o in ("split", "index", "columns")
    },
    "Parquet": BARS.tz_convert("Asia/Tokyo").to_parquet(),
    "Feather": written(BARS.reset_index().to_feather),
    "xlsx": written(BARS.tz_localize(None).to_excel, startrow=2, engine="openpyxl"),
}
FRAMES = {
    "another zone": BARS.tz_convert("America/New_York").rename_axis(None),
    "yfinance": pd.concat({"SPY": BARS.rename(columns=str.title)}, axis=1).swaplevel(axis=1),
    "ccxt": pd.DataFrame(ARRAYS),
    "Arrow types": BARS.reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "objects": BARS.reset_index().astype(object),
    "text": BARS.reset_index().astype(str).set_index("time"),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_gives_the_same_bars(kind):
    pd.testing.assert_frame_equal(evobt.load(saved(FILES[kind])), BARS, check_exact=True)


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_is_read_and_left_untouched(kind):
    given = FRAMES[kind].copy()
    bars = evobt.load(given)
    pd.testing.assert_frame_equal(bars, BARS, check_exact=True)
    bars.iloc[0, 0] = 1.0
    pd.testing.assert_frame_equal(given, FRAMES[kind], check_exact=True)


def test_every_sample_is_read_as_expected(shared):
    for name, expected in json.loads((shared / "formats/expected.json").read_text()).items():
        if "Refusing" in (expected["ambiguous"] or ""):
            with pytest.raises(InputError, match="digits"):
                evobt.load(shared / "formats" / name)
            continue
        bars = evobt.load(shared / "formats" / name)
        assert len(bars) == expected["rows"], name
        for row, values in ((0, expected["first"]), (-1, expected["last"])):
            assert bars.index[row].value == pd.Timestamp(values.pop("time")).value, name
            wanted = np.array(list(values.values()), float)
            np.testing.assert_allclose(bars.iloc[row][list(values)], wanted, 1e-12, err_msg=name)


def test_skipped_rows_are_told_and_lines_stay_true():
    with collecting() as notices:
        reading = read(saved(FILES["clutter"]))
    assert list(reading.origins.lines) == [4, 8]
    assert notices == ["bars.csv has rows of words: 2 skipped (lines 9, 10)."]


@pytest.mark.parametrize("source", ["months", "months/*.csv"])
def test_each_file_of_a_folder_has_its_own_dialect(source):
    Path("months").mkdir()
    saved(HEADER + ONE, "months/b.csv")
    saved(TWO.replace(",", ";").replace(".", ","), "months/a.csv")
    pd.testing.assert_frame_equal(evobt.load(source), BARS)
    assert read(source).origins.place(1).endswith("a.csv, line 1")


def test_columns_can_be_mapped_and_asked_for():
    name = saved(CSV.replace("close", "Final").replace("volume", "Funding"))
    reading = read(name, ReadOptions(columns={"close": "final"}, extra=("Funding",)))
    assert list(reading.columns["close"]) == [11, 12.25]
    assert list(reading.extra["Funding"]) == [100, 7]


REFUSALS = {
    "is empty": "",
    "no bars": HEADER,
    "no column for close.*--columns": CSV.replace("close", "final"),
    "could be the close": CSV.replace("volume", "close"),
    "line 3: there are 3 cells": HEADER + ONE + "2024-03-10T06:50:00Z,1,2\n" + TWO,
    "line 3: .*'1x'": CSV.replace("10.5", "1x"),
    "line 2: a quote is opened": HEADER + ONE.replace(",100", ',"100') + TWO,
    "line 4: a second header": CSV + "time,close,high,low,open,volume\n" + TWO,
    "several tickers": f"symbol,{HEADER}A,{ONE}B,{TWO}",
    "Cannot read": FILES["Parquet"][:-12],
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_names_its_cause(words):
    with pytest.raises(InputError, match=words):
        read(saved(REFUSALS[words]))


def test_the_size_limit_counts_unpacked_bytes(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    monkeypatch.setattr(files, "MAX_SLOW_BYTES", 2**20)
    big = b"0" * 2**21
    understated = gzip.compress(big) + gzip.compress(b"0")
    for bomb in (big, understated, zipped({"a": big}), zipped({"xl/workbook.xml": big})):
        with pytest.raises(InputError, match="too large"):
            read(saved(bomb))


@pytest.mark.parametrize("kind", FILES)
def test_mangled_bytes_give_rows_or_one_clear_line(kind):
    random = np.random.default_rng(0)
    content = Path(saved(FILES[kind])).read_bytes()
    messages = []
    for attempt in range(20):
        mangled = bytearray(content[: None if attempt else 10])
        mangled[random.integers(len(mangled))] = random.integers(256)
        try:
            read(saved(mangled))
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all("bars.csv" in message and message.isprintable() for message in messages)


def test_numbers_are_read_to_the_last_bit():
    prices = np.exp(np.random.default_rng(0).uniform(-25, 25, 2_000))
    times = pd.date_range("2024-01-01", periods=len(prices), freq="min", tz="UTC", name="time")
    frame = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], prices), times)
    assert (read(saved(frame.to_csv())).columns["close"] == prices).all()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("absent.csv", "There is no file absent.csv"),
        ("absent-*.csv", "There are no files"),
        (pd.DataFrame(), "no column for time, open, high, low, close"),
        (BARS.iloc[:0], "no bars"),
        (BARS.assign(close=True), "row 1: .*True"),
        (BARS.set_axis(pd.DatetimeIndex(["2024-01-01", None])), "row 2: "),
        (pd.concat({"A": BARS, "B": BARS}, axis=1), "several tickers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "frame",
)
def test_what_is_not_bars_is_refused(data, words):
    with pytest.raises(InputError, match=words):
        read(data)


def clean_lines(count=400):
    times = pd.date_range("2024-01-01", periods=count, freq="h")
    return [HEADER, *(f"{time},10.25,12.25,9.25,11.25,7.5\n" for time in times)]


def test_a_clean_file_is_described_by_its_decimal_point_and_refuses_a_comma():
    name = saved("".join(clean_lines()))
    assert read(name).description["numbers"] == "decimal point"
    with pytest.raises(InputError, match=r"line 2: the open has a decimal point.*--decimal"):
        evobt.load(name, decimal=",")


@pytest.mark.parametrize("close", ["", "nan", "inf", "1e999", "abc", "-5", "99.5", "11,25"])
def test_a_fault_past_the_sample_of_a_clean_file_has_its_line(close):
    lines = clean_lines()
    lines[349] = lines[349].replace("11.25", close)
    with pytest.raises(InputError, match="line 350: "):
        evobt.load(saved("".join(lines)))


@pytest.mark.parametrize("columns", [None, "open=close,high=close,low=close,close=close"])
def test_each_column_of_a_loaded_frame_can_be_written_to_alone(columns):
    frame = evobt.load(saved("".join(clean_lines())), columns=columns)
    for place in range(5):
        frame.iloc[0, place] = place
    assert list(frame.iloc[0]) == [0, 1, 2, 3, 4]


def with_clocks(*clocks):
    return saved("date," + HEADER + "".join(f"2024-03-11,{c},10,12,9,11,100\n" for c in clocks))


def test_a_time_of_day_may_be_a_spreadsheets_share_of_the_day():
    assert list(evobt.load(with_clocks("0.375", "0.5", "0.625")).index.hour) == [9, 12, 15]


def test_an_unreadable_time_of_day_is_not_passed_over():
    with pytest.raises(InputError, match="line 2: cannot read the time"):
        evobt.load(with_clocks("09.30", "10.30", "11.30"), repair=True)


DAYS = pd.bdate_range("2024-07-01", periods=300, tz="UTC")
DAILY = pd.DataFrame({"date": DAYS.date, "open": 10, "high": 12, "low": 9, "close": 11})


@pytest.mark.parametrize(
    "counter", [{"day": DAYS.day_of_week}, {"Day": DAYS.day}, {"t": range(300)}]
)
@pytest.mark.parametrize("columns", [None, "time=date"])
def test_a_count_of_days_or_rows_is_no_time_of_day(counter, columns):
    assert list(evobt.load(DAILY.assign(**counter), columns=columns).index) == list(DAYS)


@pytest.mark.parametrize("name", ["Time", "Local time", "timestamp"])
def test_digits_are_a_time_of_day_even_after_a_weekday(name):
    rows = DAILY.iloc[[1, 1, 1, 2, 2, 2]].assign(day=[1, 1, 1, 2, 2, 2])
    bars = evobt.load(rows.assign(**{name: [900, 1000, 1100] * 2}))
    assert list(bars.index.hour) == [9, 10, 11] * 2


@pytest.mark.parametrize("name", ["time", None])
def test_unix_times_may_be_a_range_index(name):
    index = pd.RangeIndex(1710053100, 1710054001, 900, name=name)
    pd.testing.assert_frame_equal(evobt.load(BARS.set_axis(index)), BARS)


def headed(zone):
    return saved(f"Time ({zone}),open,high,low,close\n2024-07-01 09:30,10,12,9,11\n")


@pytest.mark.parametrize(("zone", "hour"), [("ET", 13), ("MT", 15), ("CET", 7), ("JST", 0)])
def test_a_header_may_abbreviate_its_zone(zone, hour):
    assert evobt.load(headed(zone)).index[0].hour == hour


@pytest.mark.parametrize("zone", ["EST", "EDT", "PST", "CEST", "IST"])
def test_tz_settles_a_header_whose_zone_is_a_season_or_one_of_several(zone):
    with pytest.raises(InputError, match=f"{zone}.*--tz"):
        evobt.load(headed(zone))
    bars = evobt.load(headed(zone), tz="America/New_York")
    assert (bars.index[0].hour, bars.attrs["notices"]) == (13, [])


def test_a_volatility_is_not_silently_the_volume():
    assert "volume" not in read(BARS.rename(columns={"volume": "implied_vol"})).columns
    rolling = BARS.rename(columns={"volume": "rolling_vol"})
    assert "'rolling_vol' is read as it" in evobt.load(rolling).attrs["notices"][0]
    assert not evobt.load(rolling, columns="volume=rolling_vol").attrs["notices"]
    assert not evobt.load(BARS.add_prefix("SPY.")).attrs["notices"]


def test_a_key_that_only_late_records_have_is_read():
    records = DAILY.astype({"date": str}).to_dict("records")
    records[-1]["volume"] = 7
    assert evobt.load(saved(json.dumps(records)))["volume"].iloc[-1] == 7


def test_a_volume_of_minus_one_throughout_is_absent():
    assert evobt.load(BARS.assign(volume=-1))["volume"].isna().all()


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Datum,Eröffnung,Hoch,Tief,Schluss,Stücke", "cp1252"),
        ("日期,开盘,最高,最低,收盘,成交量", "gb18030"),
        ("日付,始値,高値,安値,終値,出来高", "cp932"),
        *(("日期,开盘,最高,最低,收盘,成交量", name) for name in ("utf-8", "utf-16-le", "utf-32")),
    ],
)
def test_a_header_is_read_in_its_own_encoding(header, encoding):
    name = saved(f"{header}\n{ONE}{TWO}".encode(encoding))
    pd.testing.assert_frame_equal(evobt.load(name), BARS)


def test_a_header_that_a_guessed_encoding_garbles_is_refused_with_the_remedy():
    name = saved(f"날짜,종가,시가,고가,저가,거래량\n{ONE}{TWO}".encode("cp949"))
    with pytest.raises(InputError, match=r"[Ss]ave it as UTF-8"):
        evobt.load(name)
