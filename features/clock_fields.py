"""The wall clock of each bar in a named zone. Nothing here looks at when the next bar comes."""

import re

import numpy as np
import pandas as pd

from features.calls import keyed
from features.mistakes import mistake
from ohlcv.candles import Floats, Integers, utc_index
from ohlcv.clock import DAY, HOUR, MINUTE
from ohlcv.errors import InputError
from ohlcv.reading.zones import find_zone

_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday


def checked_zone(name: object) -> str:
    try:
        find_zone(name := str(name))
    except InputError as error:
        raise mistake(str(error)) from None
    return name


def time_of_day(text: object) -> int:
    """The nanoseconds from midnight to a time such as 09:30."""
    found = re.fullmatch(r"(\d\d?):([0-5]\d)", str(text))
    if not found or (since := int(found[1]) * HOUR + int(found[2]) * MINUTE) > DAY:
        raise mistake(f'{text!r} is not a time of day. Write it like "09:30" or "16:00".')
    return since


def wall_clock(instants: Integers, zone: str) -> Integers:
    """What the zone's clocks show, counted as if it were UTC."""
    shown: pd.DatetimeIndex = utc_index(instants).tz_convert(find_zone(zone)).tz_localize(None)
    return shown.to_numpy(dtype="datetime64[ns]").astype(np.int64)


@keyed("features.clock_fields.since_midnight")
def since_midnight(opens: Integers, zone: str) -> Floats:
    """In minutes."""
    return wall_clock(opens, zone) % DAY / MINUTE


@keyed("features.clock_fields.weekday")
def weekday(opens: Integers, zone: str) -> Integers:
    return (wall_clock(opens, zone) // DAY + _EPOCH_WEEKDAY) % 7


@keyed("features.clock_fields.session_number")
def session_number(opens: Integers, zone: str, start: int) -> Integers:
    # When the clocks go back over the start, the session does not.
    return np.maximum.accumulate((wall_clock(opens, zone) - start) // DAY)


@keyed("features.clock_fields.minutes_to_spare")
def minutes_to_spare(opens: Integers, closes: Integers, zone: str, end: int) -> Floats:
    """From the close of the following bar to the day's `end`; below zero from then to midnight."""
    midnight = wall_clock(opens, zone) // DAY * DAY
    following = wall_clock(2 * closes - opens, zone)
    return (midnight + (end or DAY) - following) / MINUTE
