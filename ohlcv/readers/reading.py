"""The options of a reading, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ohlcv.candles import Floats, Integers
from ohlcv.support.errors import InputError, suggest
from ohlcv.times.stamps import Stamps

# `date` is the day where `time` holds only the time of day.
ROLES = ("time", "date", "open", "high", "low", "close", "volume", "adj_close", "ticker")
DATE_ORDERS = ("day-first", "month-first", "year-first")
DECIMALS = (".", ",")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a user says about a source that does not say it itself.

    `columns` maps our names to a header, or to a position counted from 1. `extra` names further
    columns of numbers to read, by their headers.
    """

    tz: str | None = None
    columns: Mapping[str, str | int] | None = None
    dates: str | None = None
    decimal: str | None = None
    extra: tuple[str, ...] = ()
    adjust: bool = False  # so an adjusted volume is read too
    symbol: str | None = None
    likely_symbol: str | None = None  # taken if there are several, and none is asked for
    legacy: bool = False  # know only the volumes and tickers that runs of format 1 knew

    def __post_init__(self) -> None:
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(
                f"--dates must be day-first, month-first or year-first, not {self.dates!r}."
            )
        if self.decimal not in (None, *DECIMALS):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        for role in self.columns or ():
            if role not in ROLES:
                raise InputError(f"--columns cannot map {role!r}. {suggest(str(role), ROLES)}")


@dataclass(frozen=True)
class Origins:
    """Where each row came from. Lines count from 1, as an editor or a spreadsheet shows them."""

    files: tuple[str, ...]
    units: tuple[str, ...]  # for each file, "line" or "row"
    starts: Integers  # the position of each file's first row
    lines: Integers

    def file(self, position: int) -> str:
        return self.files[self._part(position)]

    def line(self, position: int) -> int:
        return int(self.lines[position])

    def place(self, position: int) -> str:
        """Such as `bars.csv, line 12`."""
        unit = self.units[self._part(position)]
        return f"{self.file(position)}, {unit} {self.line(position):,}"

    def _part(self, position: int) -> int:
        return int(np.searchsorted(self.starts, position, side="right")) - 1


@dataclass(frozen=True)
class Reading:
    """A source's rows in its own order, unchecked. An empty cell is NaN."""

    name: str
    times: Integers  # nanoseconds since 1970, UTC
    columns: dict[str, Floats]  # open, high, low, close, and volume and adjusted ones where present
    origins: Origins
    description: dict[str, str]  # how it was understood, in the order to show it
    extra: dict[str, Floats]
    stamps: Stamps  # as far as the source itself shows
