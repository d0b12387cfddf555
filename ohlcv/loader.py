"""From what a user names as data to checked bars."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from ohlcv.candles import COLUMNS, Candles, utc_index
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX, demo_frame, is_simulated
from ohlcv.frame_attrs import KEY, encode_timing
from ohlcv.options import FILE_OPTIONS, DataOptions, parse_columns
from ohlcv.quality.examination import Examination, examine_reading
from ohlcv.readers import Reading, read
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify, withholding
from ohlcv.timeframes import DAY, HOUR

DataSpec: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_PLAIN = DataOptions()


def further_columns(names: Iterable[str]) -> tuple[str, ...]:
    """Those of these columns that are read only on request."""
    return tuple(name for name in dict.fromkeys(names) if name not in COLUMNS)


def examine(
    data: DataSpec | None,
    options: DataOptions = _PLAIN,
    extra: tuple[str, ...] = (),
    *,
    second: str | None = None,
) -> Examination:
    """Read and check a source, and stop at nothing that can be listed.

    `second` is the name of the second symbol that these bars are for.
    """
    reading = options.for_reading(extra, second)
    if isinstance(data, pd.DataFrame):
        return examine_reading(read(data, reading), "DataFrame", options, data.attrs.get(KEY))
    if not isinstance(data, str | os.PathLike | None):
        raise InputError(
            f"The data must be a file's path, a DataFrame or a name such as {DEFAULT_DEMO}, "
            f"not a {type(data).__name__}."
        )
    name = DEFAULT_DEMO if data is None else os.fspath(data)
    if not name.startswith(DEMO_PREFIX):
        return examine_reading(read(data or name, reading), name, options)
    found = examine_reading(_read_own(demo_frame(name), name, options, extra), name, options)
    if is_simulated(name):
        notify(
            f"The bars of {name} are simulated, so these figures say nothing about any market. "
            "For real bars, use --data FILE, --ticker NAME or --data demo:sp500."
        )
    # A user could do nothing about the real series' one gap, in September 2001.
    return Examination(replace(found.candles, simulated=is_simulated(name)), {}, found.errors)


def open_candles(
    data: DataSpec | Candles | None,
    options: DataOptions = _PLAIN,
    extra: tuple[str, ...] = (),
    *,
    second: str | None = None,
) -> Candles:
    """The bars of a file, a DataFrame or a built-in series. None means `demo:edge`."""
    if isinstance(data, Candles):
        return data
    return _accepted(lambda chosen: examine(data, chosen, extra, second=second), options)


def open_stored(bars: pd.DataFrame, options: DataOptions, extra: tuple[str, ...] = ()) -> Candles:
    """A ticker's bars from the store, checked like any others."""
    name = str(options.ticker)
    reading = _read_own(bars, name, options, extra)
    return _accepted(partial(examine_reading, reading, name), options)


def load(
    path: DataSpec,
    *,
    tz: str | None = None,
    columns: Mapping[str, str | int] | str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    adjust: bool = False,
    repair: bool = False,
    stamps: str | None = None,
    symbol: str | None = None,
    session_close: str | None = None,
    timeframe: str | None = None,
    extra: Iterable[str] = (),
) -> pd.DataFrame:
    """Read and check the bars of a file, a folder, a pattern, a DataFrame or `demo:sp500`.

    The result has a UTC index of opening times and the columns `open`, `high`, `low`, `close` and
    `volume`. Volume is NaN where the source has none. `attrs["notices"]` says what was mended and
    what looks odd. The options are those of the command line, by the same names. `extra` names
    further columns of numbers to keep.
    """
    headers = [extra] if isinstance(extra, str) or not isinstance(extra, Iterable) else list(extra)
    if not all(isinstance(header, str) for header in headers):
        raise InputError(f"extra must be a list of headers, such as ['score'], not {extra!r}.")
    further = further_columns(headers)
    options = DataOptions(
        tz=tz,
        columns=parse_columns(columns) if isinstance(columns, str) else columns,
        dates=dates,
        decimal=decimal,
        adjust=adjust,
        repair=repair,
        stamps=stamps,
        symbol=symbol,
        session_close=session_close,
        timeframe=timeframe,
    )
    with collecting() as notices:
        candles = examine(path, options, further).accept()
    absent = np.full(0 if "volume" in candles.columns else len(candles), np.nan)
    values = {name: candles.columns.get(name, absent) for name in (*COLUMNS, *further)}
    # Arrays parsed from a file are nobody else's, but a DataFrame's may still be the caller's.
    frame = pd.DataFrame(values, utc_index(candles.times), copy=isinstance(path, pd.DataFrame))
    frame.attrs["notices"] = notices
    if candles.spans or candles.session or stamps:
        frame.attrs[KEY] = encode_timing(candles)
    return frame


def _accepted(examining: Callable[[DataOptions], Examination], options: DataOptions) -> Candles:
    """With a notice if a run of format 1 reads them in a way that has since been corrected."""
    candles = _without_idle_volume(examining(options).accept())
    if not options.legacy:
        return candles
    try:
        with withholding():
            today = _without_idle_volume(examining(replace(options, legacy=False)).accept())
        change = _correction(candles, today)
    except InputError:
        change = "refuses them"
    if change:
        notify(
            f"This run keeps an earlier evobt's reading of {candles.source}, so that its figures "
            f"stay what they were. A new search {change}, and is the one to trust."
        )
    return candles


def _correction(then: Candles, now: Candles) -> str | None:
    if now.fingerprint != then.fingerprint:
        return "reads other bars from them, as evobt inspect shows"
    if now.dates is not None and (now.dates != then.times // DAY * DAY).any():
        return "puts them on other trading dates"
    if now.session or (np.abs(now.known - then.ends) > HOUR).any():
        return "knows when its bars and days end, which a second symbol and resample depend on"
    return None if now.halted is None else "fills no order on its filler bars"


def _read_own(
    frame: pd.DataFrame, name: str, options: DataOptions, extra: tuple[str, ...]
) -> Reading:
    """A frame that evobt made or stored, whose problems are placed by its name."""
    if idle := [option for option in FILE_OPTIONS if getattr(options, option)]:
        raise InputError(f"--{idle[0]} is for files, and does not apply to {name}. Leave it out.")
    if extra:
        raise InputError(
            f"{name} has only prices and volume, and no column {extra[0]!r}. Use a file or a "
            "DataFrame that has it."
        )
    reading = read(frame, _PLAIN.for_reading())
    return replace(reading, origins=replace(reading.origins, files=(name,)), are_opens=True)


def _without_idle_volume(candles: Candles) -> Candles:
    """Many sources write zeros for a volume that they do not have."""
    if "volume" not in candles.columns or (candles.columns["volume"] > 0).any():
        return candles
    prices = {name: values for name, values in candles.columns.items() if name != "volume"}
    return replace(candles, columns=prices)
