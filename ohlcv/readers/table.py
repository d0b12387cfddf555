"""One table of cells, whatever held it, before anyone knows what its columns mean."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import pyarrow as pa

from ohlcv.candles import Flags, Integers
from ohlcv.readers.cells import Cells
from ohlcv.support.errors import InputError

Row: TypeAlias = list[str]

SAMPLE = 200  # rows that are looked at to learn a layout
MAX_ROWS = 20_000_000
LAYOUT = "Bars need a time, an open, a high, a low and a close, and may have a volume."


class NoTableError(InputError):
    """Nothing in a file looks like bars. Beside files that do, it may be a mere read-me."""


@dataclass(frozen=True)
class Body:
    columns: dict[int, Cells]  # by position
    lines: Integers
    skipped: list[int] = field(default_factory=list)  # lines of words, left out already
    facts: dict[str, str] = field(default_factory=dict)

    def only(self, rows: Flags) -> Self:
        mask = pa.array(rows)
        columns = {place: cells.filter(mask) for place, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])


@dataclass(frozen=True)
class Table:
    name: str
    facts: dict[str, str]  # for the description
    labels: Row | None  # None where there is no header
    sample: list[Row]  # the first rows as text, all of one width
    fetch: Callable[[Sequence[int]], Body]  # only the columns asked for are paid for
    unit: str = "row"
    separator: str | None = None
    decimal: str | None = None  # where the container settles it
    zone: str | None = None  # named outside the table
    tickers: Row | None = None  # of each column, where a second header names them


def cell_text(value: object) -> str:
    return "" if value is None else str(value).strip()


def as_cells(values: Sequence[object]) -> Cells:
    """Python values as numbers if all are, and else as text, which keeps each cell's offset."""
    if set(map(type, values)) <= {int, float, type(None)}:
        try:
            cells = pa.array(values)
            return cells.cast(pa.float64()) if pa.types.is_null(cells.type) else cells
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([cell_text(value) for value in values], pa.string())


def listed(items: Iterable[object]) -> str:
    return clipped(", ".join(repr(item) for item in items), 200)


def clipped(text: str, length: int = 80) -> str:
    """A file's own text, fit for one line of a message."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[: length + 1])
    return text if len(text) <= length else text[:length] + "..."


def check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise InputError(
            f"{name} has more than {MAX_ROWS:,} rows, which is the limit. "
            "Use a shorter range or longer bars."
        )
