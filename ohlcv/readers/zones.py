"""Time zones by name, and the instants that their clocks mean."""

from datetime import timedelta, timezone, tzinfo

import numpy as np

from ohlcv.candles import Integers
from ohlcv.readers.patterns import RowError, first
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, HOUR, format_instant
from ohlcv.timezones import find_zone, localize

_NAT = np.iinfo(np.int64).min
_HOURS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "MSK": 3},
    **{"CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "SAST": 2},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "BRT": -3},
    **{"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_ALL_YEAR = ("HKT", "SGT", "JST", "KST", "MSK")  # no summer time
SHARED_NAMES = ("CST", "IST", "AST")  # each stands for several zones


def zone_in_cell(name: str) -> tzinfo:
    """The zone written after a time. There CET is the winter's offset, and not the region."""
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    return find_zone(name)


def zone_of_file(name: str) -> tzinfo | None:
    """The zone that a header or metadata names for all times, or None if that leaves it open."""
    if name.upper() in _ALL_YEAR:
        return zone_in_cell(name)
    if name.upper() in ("EST", "MST"):  # fixed offsets, but often written for the whole year
        return None
    try:
        return find_zone(name)
    except InputError:
        return None


def to_instants(wall: Integers, zone: tzinfo) -> Integers:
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
