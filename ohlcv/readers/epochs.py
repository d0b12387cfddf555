"""Times that are numbers: unix times, a spreadsheet's days, and digits such as 20251120."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import Floats, Integers
from ohlcv.readers.dates import Wall, missing, read_dates, unreadable
from ohlcv.readers.patterns import Cells, first, is_text
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND, YEAR

_UNIT_NAMES = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_UNITS = np.array([SECOND, 10**6, 10**3, 1])
_REACH = 170 * YEAR  # either side of 1970, which is back to 1800
_SERIALS = (10_000, 73_051)  # 1927 to 2099. Smaller numbers are more likely years or row numbers.
_SERIAL_OF_1970 = 25_569
_ROUNDED = (
    "it looks rounded, as a spreadsheet does to long numbers, and the lost digits cannot be "
    "restored. Use the file as it was before the spreadsheet saved it"
)


def read_numbers(numbers: Cells, cells: Cells) -> Wall:
    """Read integers or floats, which were written as `cells`."""
    values = np.asarray(numbers.cast(pa.float64(), safe=False), dtype=np.float64)
    if (row := first(np.isnan(values))) is not None:
        raise missing(row)
    if (row := first(np.abs(values) > _REACH)) is not None:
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
        return Wall(seconds * SECOND, "a spreadsheet's serial days")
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


def _read_unix(whole: Integers, fraction: Floats | None, cells: Cells) -> Wall:
    size = np.abs(whole)
    units = np.searchsorted(_REACH // _UNITS, size)  # the longest unit that each cell fits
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
    return Wall(instants, f"unix {' and '.join(names)}", zoned=True)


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
