"""Dates of six digits, such as 230201, whose order only the run of the rows can show."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import Integers
from ohlcv.readers.dates import Wall, calendar_days, full_years, unreadable
from ohlcv.readers.patterns import Cells, RowError, as_text, first, shown
from ohlcv.timeframes import DAY

# Where the year, the month and the day stand.
_ORDERS = {"year-first": (0, 1, 2), "day-first": (2, 1, 0), "month-first": (2, 0, 1)}
_SERIAL_ZERO = date(1899, 12, 30)
_CLEARLY = 5  # times as close together as in any other order


def looks_like_short_date(cell: str) -> bool:
    if not re.fullmatch(r"\d{6}", cell):
        return False
    pairs = int(cell[:2]), int(cell[2:4]), int(cell[4:])
    return any(
        1 <= pairs[month] <= 12 and 1 <= pairs[day] <= 31 for _, month, day in _ORDERS.values()
    )


def are_short_dates(cells: Cells, dates: str | None) -> bool:
    """As numbers, they have lost their zeros, and may look like a spreadsheet's serial days."""
    if len(_digits(cells[:1])[0].as_py()) > 6:  # which spares other columns a pass
        return False
    sample = _digits(cells.take(np.arange(0, len(cells), len(cells) // 200 + 1))).to_pylist()
    dated = [cell for cell in sample if looks_like_short_date(cell.zfill(6))]
    if max(map(len, sample)) == 6:
        return len(dated) > 0.9 * len(sample)
    if len(dated) < len(sample) or min(map(len, dated)) < 3:
        return False
    # Serial days that all spell dates lie within a month, and not in the future.
    numbers, today = np.array(dated, np.int64), (date.today() - _SERIAL_ZERO).days
    in_months = (
        (numbers // 100 % 100 >= 1) & (numbers // 100 % 100 <= 12) & (numbers % 100 <= 31)
    ).all()
    beyond = (np.ptp(numbers) > 100 and len(set(dated)) > 5) or numbers.max() > today + 1
    return bool(in_months and (dates == "year-first" or beyond))


def read_short_dates(cells: Cells, dates: str | None) -> Wall:
    text = _digits(cells)
    if (row := first(~np.asarray(pc.match_substring_regex(text, r"^\d{1,6}$")))) is not None:
        raise unreadable(text, row, "the others are dates of six digits. Write all times alike")
    numbers = np.asarray(pc.cast(text, pa.int64()))
    pairs = numbers // 10_000, numbers // 100 % 100, numbers % 100
    readings: dict[str, Integers] = {}
    errors = []
    for order in [dates] if dates else _ORDERS:
        year, month, day = (pairs[place] for place in _ORDERS[order])
        try:
            readings[order] = calendar_days(full_years(year), month, day, text)
        except RowError as error:
            errors.append(error)
    if not readings:
        raise max(errors, key=lambda error: error.position)
    # Bars follow each other closely, where a wrong order jumps by months or years.
    travel = {order: np.abs(np.diff(days // DAY)).sum() for order, days in readings.items()}
    best, *rest = sorted(readings, key=travel.__getitem__)
    rivals = [
        order
        for order in rest
        if (travel[order] <= _CLEARLY * travel[best] or _are_months(readings[order]))
        and (readings[order] != readings[best]).any()
    ]
    if rivals:
        raise RowError(
            0,
            f"the date {shown(text, 0)} is ambiguous: the rows do not show which digits are the "
            f"year. Say which with {' or '.join(f'--dates {each}' for each in (best, *rivals))}.",
        )
    return Wall(readings[best], f"six digits, {best.replace('-', ' ')}")


def _are_months(days: Integers) -> bool:
    steps = np.abs(np.diff(days // DAY))
    return len(steps) > 11 and bool(((steps >= 26) & (steps <= 35)).all())


def _digits(cells: Cells) -> pa.Array:
    """A column of floats writes 230201.0."""
    return pc.replace_substring_regex(as_text(cells), r"\.0$", "")
