"""What is wrong with a source's bars, and where in its files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ohlcv.candles import Flags, Floats, Integers
from ohlcv.readers.reading import Origins
from ohlcv.timeframes import format_instant

# An error stops a run. What is mended has been changed, and a warning changes nothing.
Severity = Literal["error", "mended", "warning"]


@dataclass(frozen=True)
class Rows:
    """Bars that remember the lines they came from."""

    times: Integers
    columns: dict[str, Floats]
    positions: Integers  # in `origins`
    origins: Origins

    def __len__(self) -> int:
        return len(self.times)

    def take(self, chosen: Integers | Flags) -> Rows:
        columns = {name: values[chosen] for name, values in self.columns.items()}
        return Rows(self.times[chosen], columns, self.positions[chosen], self.origins)

    def changed(self, **columns: Floats) -> Rows:
        return replace(self, columns=self.columns | columns)

    def place(self, row: int) -> str:
        return self.origins.place(int(self.positions[row]))

    def time(self, row: int) -> str:
        return format_instant(self.times[row])

    def value(self, column: str, row: int) -> str:
        return f"{self.columns[column][row]:.12g}"


class Case(NamedTuple):
    file: str
    line: int
    time: str
    place: str
    text: str


@dataclass(frozen=True)
class Problem:
    """The cases of one kind, if any. Each is worded only on demand, as there may be millions."""

    kind: str
    severity: Severity
    rows: Rows
    found: Integers  # in `rows`
    describe: Callable[[int], str]
    outcome: str  # what was done about it, or what the user can do
    quiet: bool = False  # too slight for a notice, so that only `inspect` lists it

    def __len__(self) -> int:
        return len(self.found)

    def cases(self, limit: int | None = None) -> Iterator[Case]:
        rows, origins = self.rows, self.rows.origins
        for row in self.found[:limit].tolist():
            position = int(rows.positions[row])
            file, line = origins.file(position), int(origins.lines[position])
            yield Case(file, line, rows.time(row), rows.place(row), self.describe(row))

    @property
    def message(self) -> str:
        """The first case, the number of others, and the outcome."""
        (first,) = self.cases(1)
        others = f" Others like it: {len(self) - 1:,}." if len(self) > 1 else ""
        return f"{first.place}: {first.text}.{others} {self.outcome}"
