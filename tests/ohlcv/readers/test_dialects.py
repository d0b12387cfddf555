"""Random bars, written in random dialects, read back exactly."""

import csv
import random
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from ohlcv.readers.cells import RowError
from ohlcv.readers.numbers import parse_numbers
from ohlcv.readers.read import read
from ohlcv.readers.reading import ReadOptions
from ohlcv.readers.times.timestamps import parse_times

TIMES = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M:%S.000 GMT%z", "%d/%m/%Y %H:%M"),
    *("%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S %z", "%B %d, %Y %H:%M", "%Y%m%d %H%M%S"),
    *(10**9, 10**6, 10**3, 1),
]


@pytest.mark.parametrize("seed", range(120))
def test_random_bars_in_a_random_dialect_read_back(seed):
    rng = random.Random(seed)
    start = pd.Timestamp(rng.choice([1962, 1969, 2001, 2024]), rng.randint(1, 12), 1, tz="UTC")
    times = pd.date_range(start, periods=60, freq=rng.choice(["24h", "1455min"]))
    times = times[:: rng.choice([1, -1])].tz_convert("America/New_York")
    names = rng.sample(["open", "high", "low", "close", "volume"], 5)
    bars = {name: [rng.randint(1, 10**8) / 100 for _ in times] for name in names}
    form, money = rng.choice(TIMES), rng.choice(["{}", "${}", "{} EUR"])
    group, mark = rng.choice([("", "."), (",", "."), (".", ","), (" ", ","), ("'", ".")])
    marks = str.maketrans({",": group, ".": mark})
    with Path("bars.csv").open("w", newline="", encoding=rng.choice(["utf-8", "utf-16"])) as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"))
        writer.writerow(["Time", *map(rng.choice([str.upper, str.title]), names)])
        for row, time in enumerate(times):
            stamp = time.strftime(form) if isinstance(form, str) else time.value // form
            cells = (money.format(f"{bars[name][row]:,.2f}".translate(marks)) for name in names)
            writer.writerow([stamp, *cells])
    reading = read("bars.csv", ReadOptions(tz="America/New_York"))
    assert list(reading.times) == [time.value for time in times]
    assert {name: list(values) for name, values in reading.columns.items()} == bars


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_the_rows_settles_a_repeated_hour(step):
    times = pd.date_range("2024-10-27", periods=12, freq="30min", tz="Europe/Berlin")[::step]
    cells = pa.array(list(times.strftime("%Y-%m-%d %H:%M")))
    assert list(parse_times(cells, tz="Europe/Berlin").instants) == [t.value for t in times]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        *[("01/02/2024", "--dates"), ("1.7E+12", "rounded"), ("16799904000000000", "no unit")],
        *[("2024-03-31 02:30", "does not exist"), ("2024-10-27 02:30", "came twice")],
    ],
)
def test_a_doubtful_time_is_refused(cell, words):
    with pytest.raises(RowError, match=words):
        parse_times(pa.array([cell]), tz="Europe/Berlin")


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_mark_that_nothing_settles_is_refused(cell):
    with pytest.raises(RowError, match="--decimal"):
        parse_numbers({"close": pa.array([cell])}, separator=";")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["45292.5"], ["2024-01-01 12:00"]),
        ([1704067200.25], ["2024-01-01 00:00:00.25"]),
        ([-86400000, 0, 86400000], ["1969-12-31", "1970-01-01", "1970-01-02"]),
        (["2024-01-01", "2024-01-01 9:30"], ["2024-01-01", "2024-01-01 09:30"]),
        (["5-Mar-24", "Tue Mar 5 14:30:00 EST 2024"], None),
        (["05-Mar-68"], ["1968-03-05"]),
        (["2024-07-01 09:30 America/New_York"], ["2024-07-01 13:30"]),
        (["13/01/2024", "01/14/2024"], None),
    ],
)
def test_times_are_read_or_refused_for_contradicting_each_other(cells, expected):
    if expected is None:
        with pytest.raises(RowError, match="alike"):
            parse_times(pa.array(cells))
    else:
        instants = parse_times(pa.array(cells)).instants
        assert list(instants) == [pd.Timestamp(time).value for time in expected]


def test_suffixes_signs_and_indian_groups_are_read():
    cells = pa.array(["105.76K", "3.4M", "\u22121.5e3", "₹1,23,456.5"])
    assert list(parse_numbers({"v": cells}).columns["v"]) == [105760, 3.4e6, -1500, 123456.5]
