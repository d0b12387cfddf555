"""Times that are numbers: unix times, a spreadsheet's days, and dates like 20251120 or 251120."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import Floats, Integers
from ohlcv.readers.cells import Cells, RowError, as_floats, as_text, first, is_text, shown
from ohlcv.readers.times.dates import (
    WallTimes,
    calendar_days,
    full_years,
    missing,
    read_dates,
    unreadable,
)
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND, YEAR

_UNIT_NAMES = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_UNITS = np.array([SECOND, 10**6, 10**3, 1])
_MAX_DISTANCE = 170 * YEAR  # either side of 1970, which is back to 1800
_SERIALS = (10_000, 73_051)  # 1927 to 2099. Smaller numbers are more likely years or row numbers.
_SERIAL_OF_1970 = 25_569
_ROUNDED = (
    "it looks rounded, as a spreadsheet does to long numbers, and the lost digits cannot be "
    "restored. Use the file as it was before the spreadsheet saved it"
)
# Where the year, the month and the day stand.
_ORDERS = {"year-first": (0, 1, 2), "day-first": (2, 1, 0), "month-first": (2, 0, 1)}
_SERIAL_ZERO = date(1899, 12, 30)
_CLEARLY = 5  # times as close together as in any other order


def read_numbers(numbers: Cells, cells: Cells) -> WallTimes:
    """Read integers or floats, which were written as `cells`."""
    values = as_floats(numbers)
    if (row := first(np.isnan(values))) is not None:
        raise missing(row)
    if (row := first(np.abs(values) > _MAX_DISTANCE)) is not None:
        raise _no_unit(cells, row)
    is_float = pa.types.is_floating(numbers.type)
    whole = np.floor(values).astype(np.int64) if is_float else np.asarray(numbers, dtype=np.int64)
    fraction = values - np.floor(values)
    if cells.type == pa.float32() and (row := first(np.abs(values) > 2**24)) is not None:
        raise unreadable(cells, row, "32-bit floats are too coarse for it. Store times in 64 bits")
    if is_float and is_text(cells):
        short = pc.match_substring_regex(cells, r"^-?\d([.,]\d{1,5})?[eE]\+?(0?[7-9]|1\d)$")
        # A program may write 1.7e+09 among longer stamps, and mean it.
        if pc.all(short).as_py():
            raise unreadable(cells, 0, _ROUNDED)
        if (row := first(np.asarray(short, dtype=np.bool_) & (whole % 3 != 0))) is not None:
            raise unreadable(cells, row, _ROUNDED)
    if not fraction.any() and _are_dates(whole):
        if whole.max() < 10**10 and np.median(whole) > 10**9:
            whole = whole * 100  # The hours lack their minutes.
        return read_dates(pa.array(whole).cast(pa.large_string()), None)
    serial = (values >= _SERIALS[0]) & (values < _SERIALS[1])
    if serial.mean() > 0.5:
        if (row := first(~serial)) is not None:
            raise unreadable(cells, row, "the others are a spreadsheet's days. Write them alike")
        seconds = np.rint((values - _SERIAL_OF_1970) * (DAY // SECOND)).astype(np.int64)
        return WallTimes(seconds * SECOND, "a spreadsheet's serial days")
    return _read_unix(whole, fraction if is_float else None, cells)


def _are_dates(values: Integers) -> bool:
    """Whether most spell a date, as 20251120 does, perhaps with hours, minutes and seconds."""
    sample = values[:: len(values) // 1000 + 1]
    for extra, earliest in ((0, 1800), (2, 1990), (4, 1900), (6, 1900)):
        date, clock = np.divmod(sample, 10**extra)
        year, month, day = date // 10_000, date // 100 % 100, date % 100
        valid = (year >= earliest) & (year < 2100) & (month >= 1) & (month <= 12)
        valid &= (day >= 1) & (day <= 31) & (clock * 100 // 10**extra < 24)
        if valid.mean() > (0.9 if extra else 0.5):
            return True
    return False


def _read_unix(whole: Integers, fraction: Floats | None, cells: Cells) -> WallTimes:
    size = np.abs(whole)
    units = np.searchsorted(_MAX_DISTANCE // _UNITS, size)  # the longest unit that each cell fits
    finest = int(units.max())
    fitting = units == finest
    # Around 1970 every unit gives small numbers, so there small ones are no sign of another.
    if fitting.all() or size[fitting].min() * _UNITS[finest] < 3 * YEAR:
        while finest < 3 and _usual_step(whole) * int(_UNITS[finest]) > 2 * YEAR:
            if size.max() * _UNITS[finest + 1] < DAY or (whole % 1000).any():
                break
            finest += 1
        units = np.full(len(whole), finest)
    elif (row := first(whole * _UNITS[units] < 20 * YEAR)) is not None:
        raise unreadable(cells, row, "it fits no unit of the other unix times. Write them alike")
    instants = whole * _UNITS[units]
    if fraction is not None:  # A float holds today's times to a quarter of a microsecond.
        instants += np.rint(fraction * _UNITS[units]).astype(np.int64)
        instants = (instants + 500) // 1000 * 1000
    # Digits too few or too many for their unit give bars that race through the early 1970s.
    if instants.min() >= 0 and (latest := instants.max()) < 10 * YEAR:
        step = _usual_step(instants)
        if step < (DAY - HOUR if latest < 2 * YEAR else MINUTE):
            raise _no_unit(cells, int(fitting.argmax()))
    if len(instants) > 3 and not (instants % (100 * SECOND)).any():
        row = first(instants % MINUTE != 0)
        if row is not None:
            raise unreadable(cells, row, _ROUNDED)
    names = (_UNIT_NAMES[unit] for unit in np.flatnonzero(np.bincount(units)))
    return WallTimes(instants, f"unix {' and '.join(names)}", zoned=True)


def _usual_step(times: Integers) -> float:
    steps = np.abs(np.diff(times[:1000].astype(np.float64)))
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def _no_unit(cells: Cells, row: int) -> Exception:
    return unreadable(
        cells,
        row,
        "no unit makes a likely date of it. Today's unix times have 10 digits in seconds, 13 in "
        "milliseconds, 16 in microseconds and 19 in nanoseconds. Write one of those, or dates "
        "such as 2024-12-10",
    )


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


def read_short_dates(cells: Cells, dates: str | None) -> WallTimes:
    """Which of six digits are the year shows only in the run of the rows."""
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
    others = [
        order
        for order in rest
        if (travel[order] <= _CLEARLY * travel[best] or _are_months(readings[order]))
        and (readings[order] != readings[best]).any()
    ]
    if others:
        raise RowError(
            0,
            f"the date {shown(text, 0)} is ambiguous: the rows do not show which digits are the "
            f"year. Say which with {' or '.join(f'--dates {each}' for each in (best, *others))}.",
        )
    return WallTimes(readings[best], f"six digits, {best.replace('-', ' ')}")


def _are_months(days: Integers) -> bool:
    steps = np.abs(np.diff(days // DAY))
    return len(steps) > 11 and bool(((steps >= 26) & (steps <= 35)).all())


def _digits(cells: Cells) -> pa.Array:
    """A column of floats writes 230201.0."""
    return pc.replace_substring_regex(as_text(cells), r"\.0$", "")
