"""From what a user names as data to checked bars."""

import os
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ohlcv.candles import COLUMNS, Candles
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX, open_demo
from ohlcv.errors import InputError
from ohlcv.notices import notify
from ohlcv.reader import read_file, read_frame

DataSpec: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def open_candles(data: DataSpec | Candles | None) -> Candles:
    """The bars of a file, a DataFrame or a built-in series. None means `demo:edge`."""
    if isinstance(data, Candles):
        return data
    if isinstance(data, pd.DataFrame):
        return Candles.from_frame(read_frame(data, "The DataFrame"))
    if not isinstance(data, str | os.PathLike | None):
        raise InputError(
            f"The data must be a file's path, a DataFrame or a name such as {DEFAULT_DEMO}, "
            f"not a {type(data).__name__}."
        )
    name = DEFAULT_DEMO if data is None else os.fspath(data)
    if not name.startswith(DEMO_PREFIX):
        return Candles.from_frame(read_file(Path(name), name), source=name)
    candles = open_demo(name)
    if candles.simulated:
        notify(
            f"The bars of {name} are simulated, so these figures say nothing about any market. "
            "For real bars, use --data FILE (CSV or Parquet) or --data demo:sp500."
        )
    return candles


def load(path: DataSpec) -> pd.DataFrame:
    """Read and check the bars of a file, a DataFrame or a built-in series such as `demo:sp500`.

    The result has a UTC index of opening times and the columns `open`, `high`, `low`, `close` and
    `volume`. Volume is NaN where the source has none.
    """
    return open_candles(path).to_frame().reindex(columns=list(COLUMNS))
