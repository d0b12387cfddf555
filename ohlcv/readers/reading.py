"""The options of a reading, and its result."""

from dataclasses import dataclass

import numpy as np

from ohlcv.candles import Floats, Integers
from ohlcv.options import DataOptions
from ohlcv.times.stamps import Stamps


@dataclass(frozen=True, kw_only=True)
class ReadOptions(DataOptions):
    """The user's options, with what the strategy needs of this source."""

    extra: tuple[str, ...] = ()  # the headers of further columns of numbers
    second: str | None = None  # the second symbol that it is for, which is its likeliest ticker


@dataclass(frozen=True)
class Origins:
    """Where each row came from. Lines count from 1, as an editor or a spreadsheet shows them."""

    files: tuple[str, ...]
    units: tuple[str, ...]  # for each file, "line" or "row"
    starts: Integers  # the position of each file's first row
    lines: Integers

    def file(self, position: int) -> str:
        return self.files[self._part(position)]

    def place(self, position: int) -> str:
        """Such as `bars.csv, line 12`."""
        unit = self.units[self._part(position)]
        return f"{self.file(position)}, {unit} {self.lines[position]:,}"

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
    headers: tuple[str, ...] = ()  # of the columns that are no time, price or volume
