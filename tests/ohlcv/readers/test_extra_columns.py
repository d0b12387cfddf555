from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ohlcv.loader import load, open_candles
from ohlcv.options import DataOptions
from ohlcv.support.errors import InputError
from ohlcv.symbols import name_symbols


def write(*rows):
    lines = [f"2024-01-01T{hour:02}:00Z,10,12,9,11,5,{score}" for hour, score in rows]
    Path("bars.csv").write_text("\n".join(["time,open,high,low,close,volume,Score", *lines, ""]))
    return "bars.csv"


def scores(source, **options):
    return load(source, extra=["score"], **options)["score"].tolist()


def test_a_column_follows_its_rows_through_sorting_and_duplicates():
    assert scores(write((2, 0.3), (0, -0.1), (1, 0.2), (1, 0.2))) == [-0.1, 0.2, 0.3]


def test_rows_that_differ_only_in_the_column_conflict():
    name = write((0, 1), (1, 2), (1, 3))
    assert len(load(name)) == 2
    with pytest.raises(InputError, match="conflicting duplicate"):
        scores(name)
    assert scores(name, repair=True) == [1, 3]


def test_a_longer_bar_has_the_last_value():
    assert scores(write(*((hour, hour) for hour in range(4))), timeframe="2h") == [1, 3]


def test_infinity_is_missing_and_truth_is_one():
    cells = ["inf", "-Infinity", "", "True", "false", "-1.2345678901234567e-05"]
    expected = [np.nan, np.nan, np.nan, 1, 0, -1.2345678901234567e-05]
    np.testing.assert_array_equal(scores(write(*enumerate(cells))), expected)
    frame = load("bars.csv").iloc[:2]
    np.testing.assert_array_equal(scores(frame.assign(score=[np.inf, 2])), [np.nan, 2])
    assert scores(frame.assign(score=[True, False])) == [1, 0]


def test_a_column_is_part_of_the_fingerprint_only_if_it_is_read():
    def prints(last):
        name = write((0, 1), (1, last))
        return [open_candles(name, DataOptions(), extra).fingerprint for extra in ((), ("score",))]

    (plain, full), (same, other) = prints(2), prints(3)
    assert plain == same
    assert full != other


def test_adj_close_may_be_read_as_a_column():
    frame = load(write((0, 1), (1, 2))).assign(adj_close=[5.5, 11.0])
    found = load(frame, extra=["adj_close"], adjust=True)
    pd.testing.assert_series_equal(found["close"], found["adj_close"], check_names=False)


@pytest.mark.parametrize(
    ("source", "extra", "message"),
    [
        ("bars.csv", ["scroe"], "no column 'scroe'. Did you mean 'Score'"),
        ("bars.csv", [7], "list of headers"),
        ("demo:sp500", ["score"], "only prices and volume"),
    ],
)
def test_a_column_that_cannot_be_read_is_explained(source, extra, message):
    write((0, 1), (1, 2))
    with pytest.raises(InputError, match=message):
        load(source, extra=extra)


def test_symbols_get_short_names_that_differ():
    assert name_symbols(["a/ADA.csv.gz", "BRK.B.csv"]) == ["ADA", "BRK.B"]
    assert name_symbols(["a/bars.csv", "b/bars.csv"]) == ["a/bars.csv", "b/bars.csv"]
    assert name_symbols(["DataFrame"] * 2) == ["DataFrame 1", "DataFrame 2"]
