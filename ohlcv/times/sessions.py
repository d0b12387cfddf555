"""When a market trades, as its own bars show it. No exchange's calendar is needed.

A stretch with no bars is compared with the same stretch in the weeks around it.
"""

import numpy as np

from ohlcv.candles import Flags, Integers
from ohlcv.timeframes import DAY, HOUR, MINUTE, WEEK
from ohlcv.times.periods import MONDAY, SUNDAY, most_common, weekdays
from ohlcv.timezones import Session, find_zone, wall_clock

_SHORTEST_CLOSURE = 45 * MINUTE
_SHORTEST_BREAK = 15 * MINUTE  # between two days of a market that trades nearly all the time
# A zone for each way in which markets change their clocks.
_SUMMER_TIMES = ("UTC", "America/New_York", "Europe/London", "Australia/Sydney")
_LONGEST_HOLIDAY = 2.75  # in sessions: two days and an early close


def find_session(times: Integers, bar_length: int, tz: str | None) -> Session | None:
    """A time at which the market is closed every day, if it trades through midnight in UTC."""
    opens, closes = trading_periods(times, bar_length, _SHORTEST_BREAK)
    days = len(np.unique(np.append(opens, closes - 1) // DAY))
    across = int(((closes - 1) // DAY - opens // DAY).sum())
    # With many holes a day, bars are too sparse to show a closure. With few, there is none.
    if not across or len(opens) > 4 * days or len(opens) < max(2, across / 2):
        return None
    cuts = np.arange(0, DAY, _SHORTEST_BREAK)[:, None]
    for zone in filter(None, (tz, *_SUMMER_TIMES)):
        first, last = (wall_clock(each, find_zone(zone)) - cuts for each in (opens, closes - 1))
        cut_open = (last // DAY - first // DAY).sum(axis=1)
        if len(free := cuts[cut_open <= min(days // 50, across // 10), 0]):
            return Session.closing_at(int(free[np.minimum(free, DAY - free).argmin()]), zone)
    return None


def find_week_start(times: Integers, bar_length: int) -> Session | None:
    """The hour of Sunday at which a market with no daily break opens, as currencies do."""
    opens = trading_periods(times, bar_length, DAY)[0][1:]
    if not len(opens) or (weekdays(opens) == SUNDAY).mean() < 0.5:
        return None
    clocks = {zone: wall_clock(opens, find_zone(zone)) % DAY for zone in _SUMMER_TIMES[:3]}
    zone = max(clocks, key=lambda zone: (clocks[zone] == most_common(clocks[zone])).sum())
    return Session.closing_at(most_common(clocks[zone]), zone)


def trading_periods(times: Integers, bar_length: int, pause: int) -> tuple[Integers, Integers]:
    """When each stretch of bars opens and closes, between pauses of at least this length."""
    last = np.flatnonzero(np.diff(times) >= bar_length + pause)
    return times[np.append(0, last + 1)], times[np.append(last, -1)] + bar_length


def find_gaps(times: Integers, bar_length: int) -> tuple[Integers, Integers]:
    """The positions of the bars that follow a gap, and about how many bars each gap lacks."""
    # Half a bar of slack allows for daylight saving in daily bars, and for short months.
    after = np.flatnonzero(np.diff(times) > bar_length + bar_length // 2) + 1
    last, resumed = times[after - 1], times[after]
    lacking = np.rint((resumed - last) / bar_length).astype(np.int64) - 1
    long = resumed - last - bar_length >= _SHORTEST_CLOSURE
    if bar_length > DAY or not long.any():
        return after, lacking

    start, end = last + bar_length // 2, resumed - bar_length // 2
    usual = _usual_count(times, start, end, WEEK)
    if (unknown := usual < 0).any():  # too few weeks to compare
        by_day = _usual_count(times, start, end, DAY)
        night = (by_day < 0) & (end - start > 6 * HOUR) & (end - start < DAY) & (bar_length < DAY)
        by_day = np.where(by_day < 0, lacking, by_day)
        usual[unknown] = np.where(night | _is_weekend(last + bar_length, resumed), 0, by_day)[
            unknown
        ]
    weeks = (int(times[-1]) - int(times[0])) / WEEK
    if np.count_nonzero(long & (usual == 0)) < max(1, weeks // 2):
        return after, lacking  # this market never closes

    session = len(times) / (np.count_nonzero(np.diff(times // DAY)) + 1)
    holiday = long & (usual < _LONGEST_HOLIDAY * session)
    if bar_length < DAY:
        # A holiday ends at an hour when the market opens on other days too.
        opens = np.zeros(len(after), dtype=np.bool_)
        for days in (1, 2, 3, 4, 7):
            for shift in (days * DAY, -days * DAY):
                opens[long] |= np.isin(resumed[long] + shift, resumed[long])
        holiday &= opens | _is_year_end(last + (resumed - last) // 2)
    gaps = (usual > 0) & ~holiday
    return after[gaps], usual[gaps]


def closed_until(times: Integers, end: int) -> bool:
    """Whether the market is usually closed from the last bar's close until `end`."""

    def was_closed(days: int) -> bool | None:
        """None if that day tells nothing, because it has no bar at the last one's hour."""
        then = int(times[-1]) - days * DAY
        position = int(np.searchsorted(times, then))
        if times[position] != then:
            return None
        return bool(times[position + 1] >= end - days * DAY)

    # Yesterday knows of a change of the clocks; last week knows of the weekend.
    answers = (was_closed(days) for days in (7, 14, 1, 2, 3, 4))
    return bool(was_closed(1) or next((a for a in answers if a is not None), False))


def _usual_count(times: Integers, start: Integers, end: Integers, period: int) -> Integers:
    """How many bars each stretch holds one and two periods away, or -1 if the data is too short.

    It is the lower median, so that a change of the clocks or one holiday does not sway it.
    """
    shifts = period * np.array([[-2], [-1], [1], [2]])
    starts, ends = start + shifts, end + shifts
    known = (starts >= times[0]) & (ends <= times[-1])
    counts = np.searchsorted(times, ends) - np.searchsorted(times, starts)
    ranked = np.sort(np.where(known, counts, len(times)), axis=0)
    middle = ranked[np.maximum(known.sum(axis=0) - 1, 0) // 2, np.arange(len(start))]
    return np.where(known.any(axis=0), middle, -1)


def _is_weekend(closed: Integers, resumed: Integers) -> Flags:
    """From Friday to Monday in any zone, with a holiday on either side at most."""
    since_monday = (closed - MONDAY) % WEEK
    until = since_monday + resumed - closed
    starts = (since_monday >= 3 * DAY + 12 * HOUR) & (since_monday <= 5 * DAY + 6 * HOUR)
    return starts & (until >= 6 * DAY + 12 * HOUR) & (until < 9 * DAY)


def _is_year_end(times: Integers) -> Flags:
    """Christmas and New Year, the only holidays of markets that trade through the night."""
    days = (times // DAY + 8).astype("datetime64[D]")
    since_christmas_eve = (days - days.astype("datetime64[Y]")).astype(np.int64)
    return np.isin(since_christmas_eve, (0, 1, 2, 7, 8, 9))
