"""Excel workbooks, and any other rows of Python values that may have a header."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ohlcv.readers.files import decoding
from ohlcv.readers.formats.csv import read_delimited
from ohlcv.readers.layout.header import find_header
from ohlcv.readers.table import (
    LAYOUT,
    SAMPLE,
    Body,
    NoTableError,
    Table,
    as_cells,
    cell_text,
    listed,
)
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify

_MAX_ROWS = 2**20  # as in Excel
_MAX_CELLS = 20_000_000


def read_workbook(content: bytes, name: str) -> Table:
    """The first sheet that holds bars."""
    import openpyxl

    tables = {}
    with decoding(name, "a workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {sheet.title: _rows(sheet, name) for sheet in book.worksheets}
    for title, rows in sheets.items():
        try:
            tables[title] = _read_sheet(rows, name)
        except NoTableError:
            continue
    if not tables:
        raise NoTableError(f"{name} holds no table of bars in {listed(sheets)}. {LAYOUT}")
    title, *others = tables
    if others:
        notify(
            f"{name} has bars in several sheets. {title!r} is read, and not {listed(others)}. "
            "To read another, save it as a file of its own."
        )
    facts = {"format": f"xlsx, sheet {title!r}"}
    return replace(tables[title], facts=tables[title].facts | facts)


def _rows(sheet: Any, name: str) -> list[Sequence[object]]:
    sheet.reset_dimensions()  # some programs state them wrongly, which would hide rows
    rows: list[Sequence[object]] = []
    cells = 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(row)
        cells += len(row)
        if len(rows) > _MAX_ROWS or cells > _MAX_CELLS:
            raise InputError(f"{name} is too large for a workbook. Save it as CSV.")
    return rows


def _read_sheet(rows: list[Sequence[object]], name: str) -> Table:
    width = max(map(len, rows), default=0)
    if width == 1:  # a CSV file that the spreadsheet did not split
        text = "".join(f"{cell_text(row[0]) if row else ''}\n" for row in rows)
        return replace(read_delimited(text.encode(), name, "UTF-8"), unit="row")
    return read_rows(rows, width, name)


def read_rows(rows: Sequence[Sequence[object]], width: int, name: str) -> Table:
    """Rows that are shorter than `width` end in empty cells."""
    head = [[*map(cell_text, row), *[""] * (width - len(row))] for row in rows[:SAMPLE]]
    header = find_header(head, name, "row")
    body = rows[header.start :]

    def fetch(wanted: Sequence[int]) -> Body:
        columns = {
            place: as_cells([row[place] if place < len(row) else None for row in body])
            for place in wanted
        }
        return Body(columns, np.arange(header.start + 1, len(rows) + 1, dtype=np.int64))

    # Beside a footer or a null word, true numbers become text, and their point must stay one.
    typed = any(isinstance(cell, float) for row in body[:SAMPLE] for cell in row)
    commas = any("," in cell for row in header.sample for cell in row)
    decimal = "." if typed and not commas else None
    return replace(header.table(name, "rows", fetch), decimal=decimal)
