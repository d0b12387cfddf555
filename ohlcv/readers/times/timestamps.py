"""A column of cells as instants: its format, a separate time of day, and its zone."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import Integers
from ohlcv.readers.cells import (
    Cells,
    RowError,
    as_text,
    first,
    is_numeric,
    is_text,
    shown,
    try_cast,
    without_zone,
)
from ohlcv.readers.numbers import is_blank
from ohlcv.readers.times.dates import (
    FIRST_YEAR,
    LAST_YEAR,
    WallTimes,
    is_date,
    is_time_of_day,
    missing,
    out_of_range,
    read_dates,
    read_times_of_day,
    unreadable,
)
from ohlcv.readers.times.numeric import are_short_dates, read_numbers, read_short_dates
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND, format_instant
from ohlcv.times.periods import most_common
from ohlcv.timezones import find_zone, localize

_TICKS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_ISO = "ISO 8601"
_GROUPED = r"-?\d{1,3}(?:[,.' \xa0]\d{3}){2,}"
_NUMBER = rf"^(?:-?\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?|{_GROUPED})$"
_NAT = np.iinfo(np.int64).min
_HOURS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "MSK": 3},
    **{"CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "SAST": 2},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "BRT": -3},
    **{"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_ALL_YEAR = ("HKT", "SGT", "JST", "KST", "MSK")  # no summer time
_SHARED_NAMES = ("CST", "IST", "AST")  # each stands for several zones


@dataclass(frozen=True)
class Times:
    instants: Integers  # nanoseconds since 1970 in UTC, in the order of the cells
    description: str  # such as "day first, in Europe/Berlin"
    utc_assumed: bool  # nothing named a zone: the caller gives the notice
    tz_ignored: bool  # `tz` was given, but the times have a zone: the caller gives the notice
    zone: tzinfo | None = None  # the clock on which they were written, if it is not UTC's
    dates_only: bool = False


def parse_times(
    cells: Cells,
    *,
    clock: Cells | None = None,
    tz: str | None = None,
    dates: str | None = None,
    stated_zone: str | None = None,
) -> Times:
    """Read text, numbers, dates or timestamps. A fault, a missing time too, is a RowError.

    `clock` is a separate column with the time of day. `stated_zone` is one that the file names
    outside the cells, as the header "Gmt time" does. A bad zone name is an InputError.
    """
    given = find_zone(tz) if tz else None
    wall = _read(cells, dates)
    if clock is not None and not is_blank(clock).all():
        wall = _with_clock(wall, clock, cells)
    instants = wall.times - wall.offsets
    naive = ~np.broadcast_to(wall.zoned, len(cells))
    tz_used = False
    for name, rows in wall.zones.items():
        shared = name.upper() in _SHARED_NAMES
        tz_used |= shared
        zone = given if given and shared else _named_zone(name, wall, cells)
        instants[rows] = _in_zone(wall.times, rows, zone)
        naive[rows] = False
    if not naive.any():
        description, ignored = f"{wall.description}, with a zone", bool(tz and not tz_used)
        return Times(instants, description, False, ignored, _own_zone(cells, wall, instants))
    stated = _zone_of_file(stated_zone) if stated_zone else None
    named = stated or given
    if stated_zone and not named:
        raise InputError(
            f"its times are in {stated_zone[:60]!r}, which does not say which zone is meant, or "
            "whether summer time applies. Name the zone with --tz, such as America/New_York, or "
            "a fixed offset such as UTC-5."
        )
    if naive.all():
        instants = _to_instants(instants, named or UTC)
    elif named:
        instants[naive] = _in_zone(wall.times, np.flatnonzero(naive), named)
    else:
        row = int((naive != naive[0]).argmax())
        raise RowError(
            row,
            f"the time {shown(cells, row)} has {'no' if naive[row] else 'a'} zone, unlike those "
            "before it. Write all times alike, or name the missing zone with --tz.",
        )
    description = f"{wall.description}, " + (f"in {named}" if named else "no zone, read as UTC")
    dates_only = clock is None and not pa.types.is_timestamp(cells.type)
    dates_only = dates_only and ":" not in shown(cells, 0) and not (wall.times % DAY).any()
    return Times(instants, description, named is None, bool(tz and stated), named, dates_only)


def looks_like_time(cell: str) -> bool:
    """Whether one cell could be a date, with or without a time of day, or a unix time."""
    cell = cell.strip()
    return is_date(cell) or bool(re.fullmatch(r"-?\d{8,19}(\.\d*)?|\d([.,]\d+)?[eE]\+?\d\d", cell))


def looks_like_clock(cell: str) -> bool:
    """Whether one cell could be a time of day alone: 09:30, 9:30:00 PM or 093000."""
    cell = cell.strip()
    return is_time_of_day(cell) or bool(re.fullmatch(r"([01]\d|2[0-3])[0-5]\d[0-5]\d", cell))


def _own_zone(cells: Cells, wall: WallTimes, instants: Integers) -> tzinfo | None:
    """The zone of a column's type, or else the offset that most of its cells state."""
    if pa.types.is_timestamp(cells.type):
        with suppress(InputError):
            return find_zone(cells.type.tz or "UTC")
        return None
    rows = np.arange(0, len(cells), len(cells) // 100 + 1)
    local = wall.times[rows]
    if wall.description == _ISO:  # whose offsets Arrow has taken off already
        local = read_dates(as_text(cells.take(rows)), None).times
    offset = round(most_common(local - instants[rows]) / MINUTE)
    return timezone(timedelta(minutes=offset)) if offset else None


def _read(cells: Cells, dates: str | None) -> WallTimes:
    if cells.null_count:
        raise missing(int(is_blank(cells).argmax()))
    if pa.types.is_date(cells.type):
        return _from_timestamps(cells.cast(pa.timestamp("ms")), cells, "stored as dates")
    if pa.types.is_timestamp(cells.type):
        return _from_timestamps(cells, cells, "stored as times")
    if are_short_dates(cells, dates):
        return read_short_dates(cells, dates)
    if is_numeric(cells):
        return read_numbers(cells, cells)
    if is_text(cells):
        # Not nanoseconds, in which some versions of Arrow let a far year overflow.
        for target in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
            if (stamps := try_cast(cells, target)) is not None:
                return _from_timestamps(stamps, cells, _ISO)
        if (numbers := try_cast(cells, pa.int64())) is not None:
            return read_numbers(numbers, cells)
    text = as_text(cells)
    if pc.mean(pc.match_substring_regex(text[:101], _NUMBER)).as_py() > 0.5:
        return read_numbers(_as_numbers(text), text)
    return read_dates(text, dates)


def _from_timestamps(stamps: Cells, cells: Cells, description: str) -> WallTimes:
    ticks = np.asarray(stamps.cast(pa.int64()), dtype=np.int64)
    unit = stamps.type.unit
    start, end = np.array([str(FIRST_YEAR), str(LAST_YEAR + 1)], f"M8[{unit}]").astype(np.int64)
    if (row := first((ticks < start) | (ticks >= end))) is not None:
        raise out_of_range(cells if is_text(cells) else stamps.cast(pa.timestamp(unit)), row)
    return WallTimes(ticks * _TICKS[unit], description, zoned=stamps.type.tz is not None)


def _as_numbers(text: pa.Array) -> Cells:
    if (row := first(~np.asarray(pc.match_substring_regex(text, _NUMBER)))) is not None:
        if is_blank(text[row : row + 1])[0]:
            raise missing(row)
        raise unreadable(text, row, "the others are numbers. Write all times alike")
    grouped = pc.match_substring_regex(text, f"^{_GROUPED}$")
    if pc.any(grouped).as_py():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, r"[^-\d]", ""), text)
    if (integers := try_cast(text, pa.int64())) is not None:
        return integers
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


def _with_clock(days: WallTimes, clock: Cells, cells: Cells) -> WallTimes:
    if (row := first(is_blank(clock))) is not None:
        raise missing(row)
    of_day = _read_clock(clock)
    own = days.times % DAY
    if (row := first((own != 0) & (own != of_day.times))) is not None:
        raise RowError(
            row,
            f"the date {shown(cells, row)} has a time of day other than {shown(clock, row)}. "
            "Name the one column that holds the times with --columns.",
        )
    return replace(
        of_day if np.any(of_day.zoned) or of_day.zones else days,
        times=days.times - own + of_day.times,
        description=f"{days.description}, time of day in its own column",
    )


def _read_clock(clock: Cells) -> WallTimes:
    if pa.types.is_timestamp(clock.type):  # A spreadsheet puts a time of day on some first day.
        clock = without_zone(clock).cast(pa.time64("ns"))
    text = as_text(clock)
    if try_cast(text, pa.int64()) is not None:
        # Read as numbers, 093000 and 0930 lose their zeros. The longest shows what they were.
        width = pc.max(pc.utf8_length(text)).as_py()
        text = pc.utf8_lpad(text, width + width % 2, "0")
        if width <= 2:
            return read_times_of_day(pc.utf8_rpad(text, 4, "0"))
    elif (numbers := try_cast(pc.replace_substring(text, ",", "."), pa.float64())) is not None:
        share = np.asarray(numbers, dtype=np.float64)
        if ((share >= 0) & (share < 1)).all():  # of a day, as a spreadsheet keeps it
            return WallTimes(np.rint(share * (DAY // SECOND)).astype(np.int64) * SECOND, "")
    return read_times_of_day(text)


def _named_zone(name: str, wall: WallTimes, cells: Cells) -> tzinfo:
    row = int(wall.zones[name][0])
    if name == "CST" and "CDT" in wall.zones:
        return find_zone("UTC-6")
    if name.upper() in _SHARED_NAMES:
        raise unreadable(cells, row, f"several zones are called {name}. Name the one with --tz")
    try:
        return _zone_in_cell(name)
    except InputError:
        cause = f"{name!r} is not a known zone. Write an offset such as +02:00"
        raise unreadable(cells, row, cause) from None


def _in_zone(wall: Integers, rows: Integers, zone: tzinfo) -> Integers:
    try:
        return _to_instants(wall[rows], zone)
    except RowError as error:
        raise RowError(int(rows[error.position]), str(error)) from None


def _zone_in_cell(name: str) -> tzinfo:
    """The zone written after a time. There CET is the winter's offset, and not the region."""
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    return find_zone(name)


def _zone_of_file(name: str) -> tzinfo | None:
    """The zone that a header or metadata names for all times, or None if that leaves it open."""
    if name.upper() in _ALL_YEAR:
        return _zone_in_cell(name)
    if name.upper() in ("EST", "MST"):  # fixed offsets, but often written for the whole year
        return None
    try:
        return find_zone(name)
    except InputError:
        return None


def _to_instants(wall: Integers, zone: tzinfo) -> Integers:
    """The instants at which the zone's clocks showed these times, which are in the rows' order."""
    if (offset := zone.utcoffset(None)) is not None:
        return wall - offset // timedelta(microseconds=1) * 1000 if offset else wall
    instants = localize(wall, zone, None)
    doubtful = np.flatnonzero(instants == _NAT)
    if not len(doubtful):
        return instants
    if not (wall % DAY).any():  # Dates alone: a day starts somewhere, even if not at 00:00.
        instants[doubtful] = localize(wall[doubtful], zone, True, "shift_forward")
        return instants
    readings = [localize(wall[doubtful], zone, summer) for summer in (True, False)]
    early, late = np.minimum(*readings), np.maximum(*readings)
    if (place := first(early == _NAT)) is not None:
        raise RowError(
            int(doubtful[place]),
            f"the time {_clock(wall[doubtful[place]])} does not exist in {zone}, where the clocks "
            "went forward then. Give --tz the zone that the times are in, or a fixed offset "
            "such as UTC-5.",
        )
    direction = int(np.sign(np.sign(np.diff(wall)).sum()))
    breaks = (np.diff(doubtful) > 1) | (np.abs(np.diff(early)) > 3 * HOUR)
    for run in np.split(np.arange(len(doubtful)), np.flatnonzero(breaks) + 1):
        run = run[:: direction or 1]
        turn = _turn(early[run])
        instants[doubtful[run]] = np.append(early[run[:turn]], late[run[turn:]])
        start, end = doubtful[run].min(), doubtful[run].max()
        around = instants[max(start - 1, 0) : end + 2]
        if not turn or not direction or (np.diff(around[around != _NAT]) * direction < 0).any():
            raise RowError(
                int(start),
                f"the time {_clock(wall[start])} came twice in {zone}, where the clocks went back "
                "then, and the order of the rows does not say which is meant. Write the times "
                "with their offsets, or give --tz a fixed offset such as UTC-5.",
            )
    return instants


def _turn(times: Integers) -> int:
    """Where the second pass through a repeated hour begins, or 0 if that cannot be told."""
    if len(times) == 2 and times[0] == times[1]:
        return 1
    back = np.flatnonzero(np.diff(times) < 0)
    return int(back[0]) + 1 if len(back) == 1 else 0


def _clock(wall: int) -> str:
    return format_instant(wall).replace("T", " ").removesuffix("Z")
