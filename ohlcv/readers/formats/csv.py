"""CSV and its relatives. A sample settles the dialect, and then Arrow parses the rest."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ohlcv.candles import Integers
from ohlcv.readers.cells import Cells
from ohlcv.readers.files import decoding
from ohlcv.readers.layout.column_names import prices_named
from ohlcv.readers.layout.header import Header, find_header, is_bar, prices_in_row, resembles_data
from ohlcv.readers.table import SAMPLE, Body, Row, Table, check_rows, clipped
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SAMPLE_BYTES = 2**18
_MAX_ODD_LINES = 50_000


def read_delimited(content: bytes, name: str, encoding: str) -> Table:
    """`content` is UTF-8 with plain line ends."""
    count = _count_lines(content)
    check_rows(count, name)
    lines = _first_lines(content)
    if declared := re.match(r'"?sep=(.)', lines[0], re.IGNORECASE):
        separator: str | None = declared[1] if declared[1].isascii() else None
    else:
        separator = _find_separator(lines)
    described = _SEPARATORS.get(separator or ",", repr(separator))
    if separator is None:
        content, separator, described = _rewrite(content, lines)
        lines = _first_lines(content)
    header = find_header([_split(line, separator) for line in lines], name, "line")
    fetch = partial(_parse, content, count, name, separator, header)
    table = header.table(name, f"text in {encoding}, separated by {described}", fetch)
    return replace(table, unit="line", separator=separator)


def _count_lines(content: bytes) -> int:
    data, step = np.frombuffer(content, np.uint8), 2**18  # several times as fast as bytes.count
    ends = sum(np.count_nonzero(data[at : at + step] == 10) for at in range(0, len(data), step))
    return int(ends) + (not content.endswith(b"\n"))


def _first_lines(content: bytes) -> list[str]:
    return content[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")[:SAMPLE]


def _split(line: str, separator: str) -> Row:
    try:
        cells = next(csv.reader([line], delimiter=separator), [])
    except (csv.Error, ValueError):
        cells = [line]
    return [cell.strip() for cell in cells]


def _score(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """How well a separator does: the prices that a header names, and the rows that are bars."""
    rows = [_split(line, separator) for line in lines if line.count(separator) >= 3]
    named = max((prices_in_row(row) for row in rows[:5]), default=0)
    return sum(map(is_bar, rows[:5] + rows[5:][-5:])), named if named >= 3 else 0


def _find_separator(lines: Sequence[str]) -> str | None:
    scores = {separator: _score(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best]) else None


def _rewrite(content: bytes, lines: Sequence[str]) -> tuple[bytes, str, str]:
    """Text that no separator splits, in a form that one does, line for line."""
    sample = "\n".join(lines).encode()
    if separator := _find_separator(_first_lines(_unquote_lines(sample))):
        return _unquote_lines(content), separator, f"{_SEPARATORS[separator]}, each line in quotes"
    spaced = _first_lines(_tabs_for_spaces(sample, split_times=True))
    if any(_score(spaced, "\t")):
        # A date and its time of day are one cell where the header has one name for them.
        rows = [_split(line, "\t") for line in spaced]
        header = max(rows, key=prices_named)
        split = prices_named(header) < 3 or any(is_bar(r) and len(r) == len(header) for r in rows)
        return _tabs_for_spaces(content, split_times=split), "\t", "spaces"
    return content, max(_SEPARATORS, key=lambda mark: sample.count(mark.encode())), "commas"


def _unquote_lines(content: bytes) -> bytes:
    """A spreadsheet that took each line for one cell saves it so."""
    return re.sub(rb'(?m)^"(.*)"$', lambda line: line[1].replace(b'""', b'"'), content)


def _tabs_for_spaces(content: bytes, *, split_times: bool) -> bytes:
    content = re.sub(rb"[ \t]+", b"\t", content)
    content = content.replace(b"\n\t", b"\n").replace(b"\t\n", b"\n").strip(b"\t")
    return content if split_times else re.sub(rb"(?<=\d)\t(?=\d\d?:\d\d)", b" ", content)


def _parse(
    content: bytes, count: int, name: str, separator: str, header: Header, wanted: Sequence[int]
) -> Body:
    start, end, facts = 0, len(content), {}
    for _ in range(header.start):
        start = content.find(b"\n", start) + 1 or end
    if start < end and not content.endswith(b"\n"):
        last = content.rfind(b"\n") + 1
        if _is_cut(content[last:].decode(), separator, header, wanted):
            notify(f"{name}, line {count:,}: the file ends in mid-line, so that line is left out.")
            facts["last line"] = f"cut short, and left out (line {count:,})"
            end, count = last, count - 1
        else:
            facts["last line"] = "has no line end, and is taken to be whole"
    if start >= end:
        return Body({place: pa.array([], pa.string()) for place in wanted}, np.empty(0, np.int64))

    body = pa.py_buffer(content)[start:end]
    unquoted = separator == "," and content.find(b'"', start) < 0
    if unquoted and (clean := _parse_clean(body, header, wanted, count - header.start)):
        return Body(clean, np.arange(header.start + 1, count + 1, dtype=np.int64), [], facts)

    odd: list[tuple[int, str]] = []  # records of another width, by their number in the body

    def set_aside(row: Any) -> str:
        odd.append((row.number - 1, row.text))
        return "skip" if len(odd) < _MAX_ODD_LINES else "error"

    names = [str(place) for place in range(header.width)]
    with decoding(name, "CSV"):
        table = arrow_csv.read_csv(
            body,
            # Only without threads does Arrow number the rows.
            arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,
                newlines_in_values=b'"' in content,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in wanted],
                check_utf8=False,
            ),
        )
        lines: Integers = np.arange(header.start + 1, count + 1, dtype=np.int64)
        if table.num_rows + len(odd) != len(lines):
            text = body.to_pybytes().decode()
            lines = np.fromiter(_record_lines(text, separator, header.start, name), np.int64)
        skipped = [(int(lines[number]), text) for number, text in odd]
    for line, text in skipped:
        if resembles_data(cells := _split(text, separator)):
            raise InputError(
                f"{name}, line {line:,}: there are {len(cells)} cells where the other rows have "
                f"{header.width}: {clipped(text)!r}. Correct or remove the line."
            )
    if odd:
        lines = np.delete(lines, [number for number, _ in odd])
    if len(lines) != table.num_rows:
        raise InputError(f"{name} has quotes that do not pair up. Correct or remove them.")
    columns = {place: table[names[place]] for place in wanted}
    return Body(columns, lines, [line for line, text in skipped if text.strip()], facts)


def _parse_clean(
    body: pa.Buffer, header: Header, wanted: Sequence[int], rows: int
) -> dict[int, Cells] | None:
    """The columns of a file with a bar on every line, parsed on all cores; or else None.

    Those whose sample can only be prices with a decimal point are parsed straight to floats.
    """
    types = {}
    for place in wanted:
        cells = [row[place] for row in header.sample if place < len(row)]
        plain = all(re.fullmatch(r"\d{1,7}(\.\d+)?", cell) for cell in cells)
        settled = {_decimal_places(cell) for cell in cells} - {0, 3}  # 1.234 may be thousands
        types[str(place)] = pa.float64() if plain and settled else pa.string()
    try:
        table = arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(column_names=[str(place) for place in range(header.width)]),
            arrow_csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[], check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    floats = [column for column in table.columns if column.type == pa.float64()]
    if table.num_rows != rows or not all(pc.all(pc.is_finite(c)).as_py() for c in floats):
        return None
    return {place: table[str(place)] for place in wanted}


def _is_cut(line: str, separator: str, header: Header, wanted: Sequence[int]) -> bool:
    """Whether a last line with no line end shows that it was broken off."""
    cells = _split(line, separator)
    if not resembles_data(cells) or len(cells) > header.width:
        return False
    if len(cells) < header.width or line.count('"') % 2:
        return True
    above = [row[-1] for row in header.sample if row != cells]
    if header.width - 1 not in wanted or not above:
        return False
    if not cells[-1]:
        return all(above)
    places = {_decimal_places(cell) for cell in above}
    return len(above) >= 10 and len(places) == 1 and _decimal_places(cells[-1]) < min(places)


def _decimal_places(cell: str) -> int:
    found = re.fullmatch(r"\d+[.,](\d+)", cell)
    return len(found[1]) if found else 0


def _record_lines(text: str, separator: str, before: int, name: str) -> Iterator[int]:
    """The line on which each record starts, where quoted cells run over several lines."""
    lines = text.split("\n")
    reader, done = csv.reader(io.StringIO(text), delimiter=separator), 0
    while done < len(lines):
        try:
            if next(reader, None) is None:
                return
            swallowed = any(
                is_bar(_split(line.replace('"', ""), separator))
                for line in lines[done + 1 : reader.line_num]
            )
        except csv.Error:
            swallowed = True
        if swallowed:
            raise InputError(
                f"{name}, line {before + done + 1:,}: a quote is opened and not closed. "
                "Correct or remove the line."
            )
        yield before + done + 1
        done = reader.line_num
