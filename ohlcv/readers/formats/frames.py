"""Tables whose columns have types: DataFrames, Parquet and Feather."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ohlcv.readers.cells import Cells
from ohlcv.readers.files import MAX_BYTES, check_size, decoding
from ohlcv.readers.layout.column_names import prices_named
from ohlcv.readers.layout.header import tickers_under
from ohlcv.readers.table import MAX_ROWS, Body, Row, Table, as_cells, cell_text, check_rows

_SAMPLE = 30


def read_parquet(content: bytes, name: str) -> Table:
    from pyarrow import parquet

    with decoding(name, "Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        about = file.metadata
        check_rows(about.num_rows, name)
        stated = sum(about.row_group(each).total_byte_size for each in range(about.num_row_groups))
        check_size(max(stated, 8 * about.num_rows * about.num_columns), name, MAX_BYTES)
        return _from_arrow(file.read(), name, "Parquet")


def read_feather(content: bytes, name: str) -> Table:
    from pyarrow import dataset

    with decoding(name, "Feather"):
        fragment = dataset.IpcFileFormat().make_fragment(pa.py_buffer(content))
        check_rows(rows := fragment.count_rows(), name)
        check_size(8 * rows * len(fragment.physical_schema), name, MAX_BYTES)
        return _from_arrow(pa.ipc.open_file(pa.py_buffer(content)).read_all(), name, "Feather")


def _from_arrow(table: pa.Table, name: str, kind: str) -> Table:
    table.validate(full=True)
    check_size(table.nbytes, name, MAX_BYTES)
    return read_frame(table.to_pandas(), name, kind)  # pandas restores the index and the levels


def read_frame(frame: pd.DataFrame, name: str, kind: str = "DataFrame") -> Table:
    """The index counts as columns, unless it merely numbers the rows."""
    labels, tickers = _labels(frame)
    series = [frame.iloc[:, place] for place in range(frame.shape[1])]
    # pandas makes a range of any evenly spaced integers, such as unix times.
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.start > MAX_ROWS:
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        series = [pd.Series(level) for level in levels] + series
        if labels is not None:
            labels = [_index_label(level) for level in levels] + labels
            tickers = tickers and [""] * len(levels) + tickers

    def fetch(wanted: Sequence[int]) -> Body:
        columns = {place: _cells(series[place]) for place in wanted}
        return Body(columns, np.arange(1, len(frame) + 1, dtype=np.int64))

    heads = [_texts(values.iloc[:_SAMPLE]) for values in series]
    sample = [list(row) for row in zip(*heads, strict=True)]
    return Table(name, {"format": kind}, labels, sample, fetch, tickers=tickers)


def _index_label(level: pd.Index) -> str:
    return cell_text(level.name) or ("datetime" if level.dtype.kind == "M" else "")


def _labels(frame: pd.DataFrame) -> tuple[Row | None, Row | None]:
    """Each column's label, and its ticker if the frame has a level of those."""
    columns = frame.columns
    if not isinstance(columns, pd.MultiIndex):
        unnamed = len(columns) and columns.equals(pd.RangeIndex(len(columns)))
        return None if unnamed else [cell_text(label) for label in columns], None
    # yfinance has a level of prices and a level of tickers, in either order.
    levels = [[cell_text(label[level]) for label in columns] for level in range(columns.nlevels)]
    labels = max(levels, key=prices_named)
    rest = [level for level in levels if level is not labels]
    whole = [
        label or next(filter(None, each), "") for label, *each in zip(labels, *levels, strict=True)
    ]
    return whole, tickers_under(labels, rest)


def _texts(values: pd.Series) -> Row:
    return [cell_text(cell).removesuffix(".0") for cell in _objects(values)]


def _cells(values: pd.Series) -> Cells:
    if values.dtype.kind in "fiuM" or isinstance(values.dtype, pd.StringDtype):
        return pa.array(values)
    return as_cells(_objects(values))


def _objects(values: pd.Series) -> list[object]:
    """With None for whatever is missing."""
    cells = values.to_numpy(object)
    return [None if absent else cell for cell, absent in zip(cells, pd.isna(cells), strict=True)]
