"""Clean bars from CSV, Parquet or a DataFrame. What is in doubt is refused, never guessed."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ohlcv.candles import COLUMNS, PRICES, Floats, Integers, utc_index
from ohlcv.checks import RowError, check_bars
from ohlcv.errors import InputError
from ohlcv.notices import notify

TIME_NAMES = ("time", "timestamp", "datetime", "date")

_LAYOUT = "Bars need the columns time, open, high, low and close, and may have volume."
_ISO = "Write all times alike, in ISO 8601, such as 2024-12-10T17:00:00Z or 2024-12-10."


def read_file(path: Path, name: str) -> pd.DataFrame:
    """The checked bars of a file, whose first bytes say what kind it is."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read()
    except FileNotFoundError:
        raise InputError(
            f"There is no file {name}. Check the path, or use a built-in series such as demo:sp500."
        ) from None
    except (OSError, ValueError, RuntimeError) as error:
        cause = "it is a folder" if path.is_dir() else getattr(error, "strerror", None) or error
        raise InputError(f"Cannot open {name}: {cause}. Name a CSV or Parquet file.") from None
    try:
        if content.startswith(b"\x1f\x8b"):
            content = pa.input_stream(pa.py_buffer(content), compression="gzip").read()
        parse = _parse_parquet if content.startswith(b"PAR1") else _parse_csv
        frame = parse(content) if content.strip() else None
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        cause = "".join(filter(str.isprintable, str(error)[:200])).rstrip(".")
        raise InputError(
            f"Cannot read {name}: {cause}. Use a whole Parquet file, or CSV in UTF-8 with commas."
        ) from None
    if frame is None:
        raise InputError(f"{name} is empty. {_LAYOUT}")
    return read_frame(frame, name)


def read_frame(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """A checked copy of the bars, with a UTC index and the standard names. Rows count from 1."""
    found = _find_columns(frame, name)
    if frame.empty:
        raise InputError(f"{name} has column names but no bars. Add a row for each bar.")
    try:
        times, zoned = _parse_times(found.pop("time"))
        columns = {column: _parse_numbers(values, column) for column, values in found.items()}
        check_bars(times, columns)
    except RowError as error:
        raise InputError(f"{name}, row {error.position + 1:,} of {len(frame):,}: {error}") from None
    if not zoned:
        notify(f"{name} gives its times no zone, so they are read as UTC.")
    return pd.DataFrame(columns, index=utc_index(times))


def _parse_csv(content: bytes) -> pd.DataFrame:
    """Every cell as text, so that one set of rules converts files and frames alike."""
    if not content.endswith((b"\n", b"\r")):
        content += b"\n"  # Arrow finds no header in a lone line that has no end.
    options = csv.ReadOptions(use_threads=False)  # Only then do its errors give the line.
    names = csv.open_csv(pa.py_buffer(content), options).schema.names
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()), strings_can_be_null=True
    )
    table = csv.read_csv(pa.py_buffer(content), options, convert_options=as_text)
    frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype)
    return frame


def _parse_parquet(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(pa.BufferReader(content))


def _find_columns(frame: pd.DataFrame, name: str) -> dict[str, pd.Series]:
    """The frame's columns under the standard names. The index may hold the times."""
    labels = [str(label).strip().lower() for label in frame.columns]
    if labels[:1] == [""] and not set(labels) & set(TIME_NAMES):
        labels[0] = "time"  # as pandas writes an index that has no name
    found = {}
    for column in ("time", *COLUMNS):
        aliases = TIME_NAMES if column == "time" else (column,)
        places = [place for place, label in enumerate(labels) if label in aliases]
        if column == "time" and (
            isinstance(frame.index, pd.DatetimeIndex)
            or (not places and str(frame.index.name).lower() in TIME_NAMES)
        ):
            found[column] = frame.index.to_series()
        elif len(places) > 1:
            raise InputError(
                f"{name} has {len(places)} columns that could be the {column}: "
                f"{_listed(frame.columns[places])}. Make them one."
            )
        elif places:
            found[column] = frame.iloc[:, places[0]]
    if missing := [column for column in ("time", *PRICES) if column not in found]:
        raise InputError(
            f"{name} has no column for {', '.join(missing)}; "
            f"it has {_listed(frame.columns) or 'none'}. {_LAYOUT}"
        )
    return found


def _listed(labels: Iterable[object]) -> str:
    text = ", ".join(repr(label) for label in labels)
    return text if len(text) <= 200 else text[:200] + "..."


def _parse_times(values: pd.Series) -> tuple[Integers, bool]:
    """The instants, and whether they came with a zone."""
    if (absent := values.isna().to_numpy()).any():
        raise RowError(int(absent.argmax()), "the time is missing. Fill it in or remove the row.")
    if values.dtype.kind == "M" and not isinstance(values.dtype, pd.ArrowDtype):
        cells = pa.array(values)
        zoned = cells.type.tz is not None
    else:
        cells = _as_text(values)
        zoned = _can_cast(cells[:1], pa.timestamp("ns", "UTC"))
    target = pa.timestamp("ns", "UTC" if zoned else None)
    instants = _cast(cells, target, "cannot read the time {cell}. " + _ISO).cast(pa.int64())
    return np.asarray(instants, dtype=np.int64), zoned


def _parse_numbers(values: pd.Series, column: str) -> Floats:
    if values.dtype.kind in "fiu":
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    # Arrow rounds correctly, where some versions of pandas are off in the last digit.
    fault = f"the {column} {{cell}} is not a number. Write it like 1234.5."
    return np.asarray(_cast(_as_text(values), pa.float64(), fault), dtype=np.float64)


def _as_text(values: pd.Series) -> pa.Array:
    if values.dtype != pd.ArrowDtype(pa.large_string()):
        values = values.astype("string")
    return pc.ascii_trim_whitespace(pa.array(values))


def _cast(cells: pa.Array, target: pa.DataType, fault: str) -> pa.Array:
    try:
        return cells.cast(target)
    except pa.ArrowInvalid:
        pass
    # Arrow does not say where it failed, so halve the range until one cell is left.
    first, last = 0, len(cells)
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if _can_cast(cells[first:middle], target) else (first, middle)
    cell = cells[first : first + 1].cast(pa.large_string())[0].as_py()
    raise RowError(first, fault.format(cell=repr(cell[:60])))


def _can_cast(cells: pa.Array, target: pa.DataType) -> bool:
    try:
        cells.cast(target)
    except pa.ArrowInvalid:
        return False
    return True
