"""Where a table starts in rows of text, and which of the rows above it is its header."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ohlcv.candles import PRICES
from ohlcv.readers.layout.column_names import prices_named, role_of
from ohlcv.readers.numbers import looks_like_number
from ohlcv.readers.table import LAYOUT, Body, NoTableError, Row, Table, clipped
from ohlcv.readers.times.numeric import looks_like_short_date
from ohlcv.readers.times.timestamps import looks_like_time
from ohlcv.support.errors import InputError

_MAX_CELLS = 60  # cells of a row that are looked at


@dataclass(frozen=True)
class Header:
    labels: Row | None
    start: int  # how many rows come before the body
    width: int
    sample: list[Row]
    facts: dict[str, str]
    tickers: Row | None = None

    def table(self, name: str, kind: str, fetch: Callable[[Sequence[int]], Body]) -> Table:
        facts = {"format": kind, **self.facts}
        return Table(name, facts, self.labels, self.sample, fetch, tickers=self.tickers)


def is_bar(row: Row) -> bool:
    """Whether a row has a time and four numbers beside it."""
    cells = row[:_MAX_CELLS]
    numbers = [looks_like_number(cell) for cell in cells]
    total = sum(numbers)
    return any(
        total - number >= 4 and (looks_like_time(cell) or looks_like_short_date(cell))
        for cell, number in zip(cells, numbers, strict=True)
    )


def resembles_data(row: Row) -> bool:
    """Whether a row may be a damaged bar, and so must not be passed over as words."""
    text = "".join(row)[:2000]
    if sum(map(str.isdigit, text)) > sum(map(str.isalpha, text)):
        return True
    return sum(map(looks_like_number, row[:_MAX_CELLS])) >= 4


def prices_in_row(row: Row) -> int:
    """How many prices a row names. yfinance writes Close for every ticker before the first High."""
    return prices_named(list(dict.fromkeys(row))[:500])


def find_header(rows: Sequence[Row], name: str, unit: str) -> Header:
    first = next((index for index, row in enumerate(rows) if is_bar(row)), len(rows))
    header = _header_row(rows, first)
    if header is None and first == len(rows):
        opening = next((" ".join(row) for row in rows if any(row)), "")
        raise NoTableError(
            f"{name} holds no table of bars; it begins {clipped(opening)!r}. {LAYOUT}"
        )
    widths = Counter(len(row) for row in rows[first : first + 20] if is_bar(row))
    width = widths.most_common(1)[0][0] if widths else len(rows[header or 0])
    if header is None:
        labels = None
        start = next(
            index
            for index, row in enumerate(rows)
            if index == first or (len(row) > 2 and resembles_data(row) and not _counts(row))
        )
    else:
        start = header + 1
        labels = _fit(rows[header], rows[first] if widths else rows[header], width)
        if labels is None:
            raise InputError(
                f"{name}, {unit} {first + 1}: there are {width} cells, but the header names "
                f"{len(rows[header])}. Make them agree; a number that holds the separator must "
                "be in quotes."
            )
    facts = {"header": "none" if header is None else f"{unit} {header + 1}"}
    if titles := [row for row in rows[: start if header is None else header] if any(row)]:
        facts["titles"] = f"{len(titles)} skipped, from {clipped(' '.join(titles[0]).strip())!r}"
    body = rows[first:] if widths else rows[start:]
    sample = [row for row in body if len(row) == width and resembles_data(row)]
    tickers = None
    if labels and header is not None:  # yfinance writes them above the header, or below it
        near = [*rows[max(header - 1, 0) : header], *rows[header + 1 : min(header + 2, first)]]
        tickers = tickers_under(labels, [row for row in near if len(row) == width])
    return Header(labels, start, width, sample, facts, tickers)


def tickers_under(labels: Row, rows: Sequence[Row]) -> Row | None:
    """Each column's ticker, if one of these further headers names one for every price."""
    prices = [place for place, label in enumerate(labels) if role_of(label) in PRICES]
    for row in sorted(rows, key=lambda row: -len(set(row))):
        counts = Counter(row[place] for place in prices)
        if tickers := {cell for cell, count in counts.items() if cell and count >= len(PRICES)}:
            pairs = zip(row, labels, strict=True)
            return [cell if cell in tickers and label else "" for cell, label in pairs]
    return None


def _header_row(rows: Sequence[Row], first: int) -> int | None:
    """The row above the first bar that names most prices, or else the last full row of words."""
    scores = [(prices_in_row(row), index) for index, row in enumerate(rows[:first])]
    if scores and max(scores)[0] >= 3:
        return max(scores)[1]
    for index in reversed(range(first)):
        row = rows[index]
        least = len(rows[first]) - 1 if first < len(rows) else 5
        named = first < len(rows) or any(map(role_of, row[:_MAX_CELLS]))
        if named and sum(map(bool, row)) >= max(least, 4) and not resembles_data(row):
            return index
    return None


def _fit(labels: Row, bar: Row, width: int) -> Row | None:
    """The labels at the width of the bars, or None if the two cannot be lined up."""
    if len(labels) >= width:
        return None if any(labels[width:]) else labels[:width]
    if not any(bar[len(labels) :]):  # a separator ends each row
        return labels + [""] * (width - len(labels))
    if len(labels) == width - 1 and "time" not in map(role_of, labels) and looks_like_time(bar[0]):
        return ["", *labels]  # R gives the column of row names no label
    return None


def _counts(row: Row) -> bool:
    """Whether a row is 0, 1, 2 and so on, which pandas writes for columns with no names."""
    cells = [cell for cell in row if cell]
    return cells == [str(number) for number in range(len(cells))]
