"""A column of cells as instants. What is in doubt is refused, never guessed."""

from dataclasses import dataclass

import pyarrow as pa

from ohlcv.candles import Integers


@dataclass(frozen=True)
class Times:
    instants: Integers  # nanoseconds since 1970 in UTC, in the order of the cells
    description: str  # such as "day.month.year, in Europe/Berlin"
    utc_assumed: bool  # nothing named a zone: the caller gives the notice
    tz_ignored: bool  # `tz` was given, but the times have a zone: the caller gives the notice


def parse_times(
    cells: pa.Array | pa.ChunkedArray,
    *,
    clock: pa.Array | pa.ChunkedArray | None = None,
    tz: str | None = None,
    dates: str | None = None,
    stated_zone: str | None = None,
) -> Times:
    """Read text, numbers, dates or timestamps. A fault, a missing time too, is a RowError.

    `clock` is a separate column with the time of day. `stated_zone` is one that the file names
    outside the cells, as the header "Gmt time" does. A bad zone name is an InputError.
    """
    raise NotImplementedError


def looks_like_time(cell: str) -> bool:
    """Whether one cell could be a date, with or without a time of day, or a unix time."""
    raise NotImplementedError


def looks_like_clock(cell: str) -> bool:
    """Whether one cell could be a time of day alone: 09:30, 9:30:00 PM or 093000."""
    raise NotImplementedError
