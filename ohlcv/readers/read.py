"""Reading whatever a user names: a frame, a file, or many files as one series."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from ohlcv.candles import Floats
from ohlcv.readers.bars import NoBarsError, read_table
from ohlcv.readers.files import TABLE_SUFFIXES, File, open_files, to_utf8
from ohlcv.readers.formats.csv import read_delimited
from ohlcv.readers.formats.excel import read_workbook
from ohlcv.readers.formats.frames import read_feather, read_frame, read_parquet
from ohlcv.readers.formats.json import is_json, read_json
from ohlcv.readers.layout.tickers import NoSuchTickerError, choose_files
from ohlcv.readers.reading import Origins, Reading, ReadOptions
from ohlcv.readers.table import LAYOUT, NoTableError, Table, check_rows, listed
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify

_BINARY = {b"PAR1": read_parquet, b"ARROW1": read_feather, b"PK\x03\x04": read_workbook}


def read(
    source: str | os.PathLike[str] | pd.DataFrame, options: ReadOptions | None = None
) -> Reading:
    """The rows of a DataFrame, a file, a folder or a pattern, in their own order and unchecked."""
    options = options or ReadOptions()
    if isinstance(source, pd.DataFrame):
        name = "The DataFrame"
        return read_table(read_frame(source, name), options, name)
    name = os.fspath(source)
    readings: list[Reading] = []
    no_bars: dict[str, InputError] = {}
    no_ticker: list[InputError] = []
    for file in open_files(name):
        try:
            with open_table(file) as table:
                readings.append(read_table(table, options, name))
        except NoSuchTickerError as error:
            no_ticker.append(error)
        except (NoTableError, NoBarsError) as error:
            if isinstance(error, NoTableError) and is_meant_as_data(file.name):
                raise InputError(str(error)) from None
            no_bars[file.name] = error
        check_rows(sum(len(reading.times) for reading in readings), name)
    if not readings:
        raise InputError(str(next(iter([*no_ticker, *no_bars.values()]))))
    tickers = {reading.name: reading.description.get("ticker") for reading in readings}
    chosen = choose_files(name, tickers, options)
    reading = join_readings([reading for reading in readings if reading.name in chosen], name)
    if not no_bars:
        return reading
    notify(f"{name} has files with no bars, which are skipped: {listed(no_bars)}.")
    return replace(reading, description={**reading.description, "files skipped": listed(no_bars)})


def is_meant_as_data(name: str) -> bool:
    """Among several files, the failure of such a one is an error."""
    return name.lower().endswith(TABLE_SUFFIXES)


@contextmanager
def open_table(file: File) -> Iterator[Table]:
    """The first bytes say what kind of file it is. An error in the block may blame its encoding."""

    def described(table: Table) -> Table:
        kind = ", ".join((table.facts["format"], *reversed(file.packing)))
        return replace(table, facts=table.facts | {"format": kind})

    for mark, reader in _BINARY.items():
        if file.content.startswith(mark):
            yield described(reader(file.content, file.name))
            return
    text, encoding = to_utf8(file.content, file.name)
    if not text or text.isspace():
        raise NoTableError(f"{file.name} is empty. {LAYOUT}")
    try:
        if is_json(text):
            yield described(read_json(text, file.name))
        else:
            yield described(read_delimited(text, file.name, encoding))
    except InputError as error:
        if encoding.startswith("UTF"):
            raise
        raise type(error)(
            f"{error} Its encoding was guessed to be {encoding}. If that garbles its letters or "
            "signs, save it as UTF-8."
        ) from None


def join_readings(readings: Sequence[Reading], name: str) -> Reading:
    if len(readings) == 1:
        return replace(readings[0], name=name)
    # Names such as "April" and "10" do not sort as their bars do.
    readings = sorted(readings, key=lambda reading: int(reading.times.min()))
    facts: dict[str, dict[str, list[str]]] = {}
    for reading in readings:
        for key, fact in reading.description.items():
            facts.setdefault(key, {}).setdefault(fact, []).append(reading.name)
    description = {"files": f"{len(readings):,}, from {readings[0].name} to {readings[-1].name}"}
    for key, kinds in facts.items():
        told = [
            fact if len(files) == len(readings) else f"{fact} in {_some(files)}"
            for fact, files in kinds.items()
        ]
        description[key] = "; ".join(told[:5]) + ("; and more" if len(told) > 5 else "")
    for column in ("volume", "adj_close", "adj_volume"):
        without = [reading.name for reading in readings if column not in reading.columns]
        if 0 < len(without) < len(readings):
            notify(f"{name} has no {column} in {_some(without)}, so it is missing for those bars.")
    for column in dict.fromkeys(name for reading in readings for name in reading.extra):
        if without := [reading.name for reading in readings if column not in reading.extra]:
            raise InputError(f"{_some(without)} has no column {column!r}, as others of {name} do.")
    closes = [reading.name for reading in readings if reading.stamps.closes_because]
    if 0 < len(closes) < len(readings):
        notify(
            f"The header of {_some(closes)} says that its times are the bars' ends, and not those "
            f"of the other files of {name}. All are read alike, so some may be off by a bar."
        )
    sizes = [len(reading.times) for reading in readings]
    origins = Origins(
        tuple(reading.name for reading in readings),
        tuple(reading.origins.units[0] for reading in readings),
        np.cumsum([0, *sizes[:-1]], dtype=np.int64),
        np.concatenate([reading.origins.lines for reading in readings]),
    )
    times = np.concatenate([reading.times for reading in readings])
    columns = _stack([reading.columns for reading in readings], sizes)
    extra = _stack([reading.extra for reading in readings], sizes)
    return replace(
        readings[-1],  # whose stamps stand for all
        name=name,
        times=times,
        columns=columns,
        origins=origins,
        description=description,
        extra=extra,
        headers=tuple(dict.fromkeys(name for each in readings for name in each.headers)),
    )


def _some(files: Sequence[str]) -> str:
    return files[0] + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")


def _stack(parts: Sequence[Mapping[str, Floats]], sizes: Sequence[int]) -> dict[str, Floats]:
    return {
        column: np.concatenate(
            [
                part[column] if column in part else np.full(size, np.nan)
                for part, size in zip(parts, sizes, strict=True)
            ]
        )
        for column in dict.fromkeys(column for part in parts for column in part)
    }
