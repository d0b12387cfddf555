"""Cells grouped by their shape, which is their text with every digit made a 0.

A column of millions of cells has a handful of shapes. So a pattern is matched once for each
shape, and the digits are then taken from all its cells at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ohlcv.candles import Flags, Floats, Integers

Cells: TypeAlias = pa.Array | pa.ChunkedArray

# No time or number is longer, and the limit keeps the patterns quick on a mangled file.
MAX_LENGTH = 100

NULL_WORDS = (
    *("", "null", "none", "nil", "nan", "-nan", "nat", "na", "n/a", "n.a.", "#n/a", "#n/a n/a"),
    *("<na>", "\\n", "missing", ".", "-", "--", "---"),
    *("\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"),
)

_PADDING = " \t\r\n\xa0\u2009\u202f\u200b\u200e\u200f\ufeff"
_ZEROED = np.frombuffer(bytes.maketrans(b"123456789", b"000000000"), np.uint8)


class RowError(Exception):
    """A fault in one row. The reader, which knows the source, makes an InputError of it."""

    def __init__(self, position: int, fault: str) -> None:
        super().__init__(fault)
        self.position = position


@dataclass(frozen=True)
class Shape:
    text: str
    rows: Integers  # the positions of its cells, rising
    bytes: NDArray[np.uint8]  # those cells in UTF-8, one a row

    def part(self, span: tuple[int, int]) -> NDArray[np.uint8]:
        """The bytes of each cell that a span of the shape's characters covers."""
        start, end = (len(self.text[:place].encode()) for place in span)
        return self.bytes[:, start:end]

    def integers(self, span: tuple[int, int]) -> Integers:
        """The value of the digits in a span. A group that did not match gives zeros."""
        values = np.zeros(len(self.rows), np.int64)
        for digits in self.part(span).T:
            values = values * 10 + (digits - ord("0"))
        return values


def shapes(text: pa.Array) -> Iterator[Shape]:
    """The shapes of what `as_text` gave, in the order in which they first appear."""
    if not len(text):
        return
    offsets, content = _buffers(text)
    zeroed = pa.LargeStringArray.from_buffers(
        len(text), pa.py_buffer(offsets), pa.py_buffer(_ZEROED[content])
    ).dictionary_encode()
    codes = zeroed.indices.to_numpy()
    count = len(zeroed.dictionary)
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")  # a radix sort
    start = 0
    for shape, size in zip(zeroed.dictionary, np.bincount(codes), strict=True):
        rows = order[start : start + size]
        start += size
        own = content if count == 1 else _buffers(text.take(rows))[1]
        yield Shape(shape.as_py(), rows, own.reshape(size, len(own) // size))


def without_zone(cells: Cells) -> Cells:
    """Times as UTC shows them. Arrow needs a zone database for any other, and may have none."""
    return cells.cast(pa.timestamp(cells.type.unit)) if pa.types.is_timestamp(cells.type) else cells


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_numeric(cells: Cells) -> bool:
    return bool(pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type))


def as_floats(cells: Cells) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False), dtype=np.float64)


def as_text(cells: Cells) -> pa.Array:
    """One array of trimmed text, in which a null is empty."""
    try:
        text = without_zone(cells).cast(pa.large_string())
    except pa.ArrowException:  # lists, records and stray bytes, which the caller will refuse
        text = pa.array([str(cell) for cell in cells.to_pylist()], pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    return pc.utf8_trim(text.fill_null(""), _PADDING)


def try_cast(cells: Cells, target: pa.DataType) -> Cells | None:
    try:
        cells[:50].cast(target)  # Arrow is slow to fail on a whole column.
        return cells.cast(target)
    except pa.ArrowException:
        return None


def shown(cells: Cells, row: int) -> str:
    """One cell, quoted and cut short for a message."""
    return repr(as_text(cells[row : row + 1])[0].as_py()[:60])


def first(flags: Flags) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def _buffers(text: pa.Array) -> tuple[Integers, NDArray[np.uint8]]:
    _, offsets, content = text.buffers()
    ends = np.frombuffer(offsets, np.int64, len(text) + 1, text.offset * 8)
    return ends - ends[0], np.frombuffer(content or b"", np.uint8)[ends[0] : ends[-1]]
