"""The wall clock of each bar in a named zone. Nothing here looks at when the next bar comes."""

import numpy as np

from features.errors import at_users_line
from features.graph.tables import keyed
from ohlcv import timezones
from ohlcv.candles import Floats, Integers
from ohlcv.timeframes import DAY, MINUTE, parse_time_of_day
from ohlcv.times.periods import weekdays


def checked_zone(name: object) -> str:
    with at_users_line():
        timezones.find_zone(name := str(name))
    return name


def time_of_day(text: object) -> int:
    with at_users_line():
        return parse_time_of_day(text)


def wall_clock(instants: Integers, zone: str) -> Integers:
    """Trading dates come as `datetime64`, and are the same in every zone."""
    if instants.dtype.kind == "M":
        return instants.view(np.int64)
    return timezones.wall_clock(instants, timezones.find_zone(zone))


@keyed("features.clock_fields.since_midnight")
def since_midnight(opens: Integers, zone: str) -> Floats:
    """In minutes."""
    return wall_clock(opens, zone) % DAY / MINUTE


@keyed("features.clock_fields.weekday")
def weekday(opens: Integers, zone: str) -> Integers:
    return weekdays(wall_clock(opens, zone))


@keyed("month")
def month(opens: Integers, zone: str) -> Integers:
    return wall_clock(opens, zone).view("M8[ns]").astype("M8[M]").view(np.int64) % 12 + 1


@keyed("day")
def day(opens: Integers, zone: str) -> Integers:
    days = wall_clock(opens, zone).view("M8[ns]").astype("M8[D]")
    passed: Integers = (days - days.astype("M8[M]")).view(np.int64)
    return passed + 1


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


# For bars of a day or more, these are given the trading dates in place of the opens.
BY_DATE = (weekday, month, day, session_number)
