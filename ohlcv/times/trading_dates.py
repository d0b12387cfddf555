"""The trading date and the end of each bar of a day or more.

Providers stamp such a bar at midnight in any zone, at the opening bell, on the evening before, or
at the close; and they date a week or a month by its first day or by its last. The pattern of
weekends tells most of these apart.
"""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np

from ohlcv.candles import Integers, Spans
from ohlcv.timeframes import DAY, HOUR, MINUTE, WEEK, months_in
from ohlcv.times.periods import (
    FRIDAY,
    SUNDAY,
    bar_stops,
    month_numbers,
    month_starts,
    most_common,
    on_weekend,
    trading_weekdays,
    weekdays,
)
from ohlcv.times.stamps import Stamps, Timing
from ohlcv.timezones import Session, latest_instants, wall_clock

_EARLIEST_EVE = 11 * HOUR  # midnight in Auckland, in UTC
_LATEST_MIDNIGHT = 8 * HOUR  # and in Los Angeles
_LATEST_OPEN = 19 * HOUR  # no market opens later than this on its own date, in UTC
_LONGEST_SESSION = 9 * HOUR  # of a stock exchange
_MONTHS_END = 25  # a month's last trading day is seldom earlier
_DRIFT = 4 * HOUR  # a stamp further than this from the usual time of day is a quote's own


@dataclass(frozen=True, eq=False)
class _Days:
    """The stamps as days on their own clock, and the usual time of day."""

    times: Integers
    zone: tzinfo
    local: Integers
    time_of_day: int

    @classmethod
    def of(cls, times: Integers, zone: tzinfo | None) -> "_Days":
        local = wall_clock(times, zone := zone or UTC)
        # Midnight in UTC is a plain date in whichever zone it is shown, but for Tokyo's bell.
        if not (times % DAY).any() and local[0] % DAY != 9 * HOUR:
            zone, local = UTC, times
        # A fixed offset meets the market's midnight for only a part of the year.
        midnight = zone is not UTC and (local % DAY == 0).mean() > 0.1
        return cls(times, zone, local, 0 if midnight else most_common(local % DAY))

    def dates(self, shift: int = 0) -> Integers:
        """If each stamp lies `shift` days before its trading date."""
        # A change of the clocks must not move a stamp to another day.
        start = self.time_of_day - 2 * HOUR
        if shift <= 0:
            start = min(max(0, self.time_of_day + 2 * HOUR - DAY), start)
        return (self.local - start) // DAY * DAY + shift * DAY

    def stamps(self, shift: int) -> Integers:
        """The stamps, with any that is far from the usual time of day moved to that."""
        usual = self.dates(shift) - shift * DAY + self.time_of_day
        return np.where(
            abs(self.local - usual) > _DRIFT, self.times + usual - self.local, self.times
        )

    def later(self, instants: Integers, days: Integers | int) -> Integers:
        """The same time of day, so many nanoseconds of whole days later."""
        return latest_instants(wall_clock(instants, self.zone) + days, self.zone)

    @property
    def offset(self) -> int:
        return int(self.local[-1] - self.times[-1])

    @property
    def may_be_eve(self) -> bool:
        """Whether the stamps may lie on the day before their dates."""
        # East of Europe that is a bell, and some markets there do trade from Sunday to Thursday.
        by_day = self.offset >= 2 * HOUR and self.time_of_day < 18 * HOUR
        return self.time_of_day >= _EARLIEST_EVE and not by_day and not self.is_at_days_end

    @property
    def is_at_days_end(self) -> bool:
        return self.time_of_day >= DAY - MINUTE

    @property
    def is_too_late_to_open(self) -> bool:
        return most_common(self.times - self.dates()) >= _LATEST_OPEN


class _Convention(NamedTuple):
    """How a provider stamps its bars."""

    shift: int  # days from a stamp to its date
    at: str  # "open", "close", or "last day": a close that names only its day
    evidence: str | None = None
    closes_at_weekends: bool = False
    or_else: "_Convention | None" = None  # another that nothing rules out


def time_dated_bars(times: Integers, length: int, stamps: Stamps) -> Timing:
    days = _Days.of(times, stamps.zone)
    at = stamps.at or ("close" if stamps.closes_because else None)
    if length == DAY:
        convention = _daily_convention(days, at, stamps.dates_only)
    else:
        convention = _longer_convention(days, length, at, stamps.dates_only)
    spans, overlaps = _spans(days, length, convention, stamps.session)
    if convention.at == "open":
        return Timing(times, length, spans, overlaps, "open")
    evidence = None if stamps.at else stamps.closes_because or convention.evidence
    return Timing(times, length, spans, overlaps, "close", evidence)


def _spans(
    days: _Days, length: int, convention: _Convention, session: Session | None
) -> tuple[Spans, Integers]:
    """And the bars that begin inside the one before."""
    dates = days.dates(convention.shift)
    stops = _stops(dates, length, convention)
    ends, known = (session.starts(stops),) * 2 if session else _ends(days, dates, stops, convention)
    overlaps = np.flatnonzero(_overlapping(dates, stops, length, convention)) + 1
    if convention.at == "open":
        ends = ends.copy()
        ends[overlaps - 1] = np.minimum(ends[overlaps - 1], days.times[overlaps])
    spans = Spans(
        np.minimum.accumulate(ends[::-1])[::-1].copy(),
        np.maximum.accumulate(known),
        np.maximum.accumulate(dates),
        np.maximum.accumulate(stops),
        convention.closes_at_weekends,
        _opens_at(days, dates, convention),
        None if days.zone is UTC else days.offset,
        convention.or_else and _spans(days, length, convention.or_else, session)[0],
    )
    return spans, overlaps


def _opens_at(days: _Days, dates: Integers, convention: _Convention) -> int | None:
    """A stamp is the open, unless it may be some zone's midnight in a market that closes."""
    since = int(days.stamps(convention.shift)[-1] - dates[-1])
    midnight = not days.time_of_day or (days.zone is UTC and since <= _LATEST_MIDNIGHT)
    if convention.at != "open" or (midnight and convention.closes_at_weekends):
        return None
    return since


def _daily_convention(days: _Days, at: str | None, dates_only: bool) -> _Convention:
    dates, time = days.dates(), days.time_of_day
    # In a market that closes, the right date is the one that puts no bar on a weekend.
    shifts = [0]
    if days.may_be_eve:
        shifts.append(1)
    if time < DAY // 2 and at != "open" and not dates_only:
        shifts.append(-1)
    weekend = {shift: on_weekend(dates + shift * DAY).mean() for shift in shifts}
    shift = min(shifts, key=weekend.__getitem__)
    # Six days a week or more is a market that trades round the clock.
    closes = trading_weekdays(dates).sum() <= 5
    if not closes or (shift < 0 and weekend[shift] > 0.05):
        shift = int(time >= DAY // 2 and not days.is_at_days_end)
        if at == "close" and not dates_only and not closes:
            # Midnight ends the day before, unless it only names the day.
            named = None if time else _Convention(0, "open")
            return _Convention(0 if time >= DAY // 2 else -1, "close", or_else=named)
    if days.is_at_days_end:
        return _Convention(0, "close", "each is the last moment of its day", bool(closes))
    if shift < 0 and (at or not time):
        return _Convention(-1, "close", "they run from Tuesday to Saturday", True)
    if shift == 0 and time and closes and at != "open" and (at or days.is_too_late_to_open):
        return _Convention(0, "close", "no market opens at that hour of its own date", True)
    opening = _Convention(shift, "open", None, bool(closes))
    # The flag may be meant for another file, and these be midnights in the east.
    return _Convention(0, "close", None, True, opening) if at == "close" and shift > 0 else opening


def _longer_convention(days: _Days, length: int, at: str | None, dates_only: bool) -> _Convention:
    shift = _shift_of_longer_bars(days, length)
    dates = days.dates(shift)
    if months_in(length):
        found = _months_convention(dates)
    else:
        found = _Convention(0, "open") if length % WEEK else _weeks_convention(dates)
    closes = found.closes_at_weekends
    if days.is_at_days_end:
        return _Convention(0, "close", "each is the last moment of a day", closes)
    if at is None:
        return found._replace(
            shift=shift, or_else=found.or_else and found.or_else._replace(shift=shift)
        )
    if at == "open":
        return _Convention(shift, "open", None, closes)
    named = _Convention(shift, "last day", None, closes)
    exact = _Convention(0 if days.time_of_day >= DAY // 2 else -1, "close", None, closes)
    if dates_only or (found.at == "last day" and not found.or_else):
        return named
    if days.time_of_day and days.zone is not UTC:  # a bell
        return exact
    # A midnight may name the bar's last day, or be the moment at which it ends.
    usual = most_common(weekdays(dates))
    if months_in(length) or (length % WEEK == 0 and usual == 0):
        return exact
    likely_named = length % WEEK == 0 and usual in (FRIDAY, SUNDAY)
    return named._replace(or_else=exact) if likely_named else exact._replace(or_else=named)


def _shift_of_longer_bars(days: _Days, length: int) -> int:
    """1 for midnights east of Greenwich and for evenings before, and 0 for bells."""
    dates = days.dates()
    if not days.may_be_eve:
        return 0
    if length % WEEK == 0:
        return int(most_common(weekdays(dates)) not in (0, FRIDAY))
    eves_of_firsts = (month_numbers(dates + DAY) != month_numbers(dates)).all()
    return int(on_weekend(dates).any() or eves_of_firsts)


def _weeks_convention(dates: Integers) -> _Convention:
    usual = most_common(weekdays(dates))
    # A holiday makes a week's first trading day later, and its last one earlier.
    moved = (weekdays(dates[1:-1]) - usual + 3) % 7 - 3
    later, earlier = np.count_nonzero(moved > 0), np.count_nonzero(moved < 0)
    if usual == 0 or later > earlier:
        return _Convention(0, "open", None, bool(later))
    if earlier > later:
        return _Convention(0, "last day", "a holiday makes some of them earlier", True)
    if usual == FRIDAY:
        return _Convention(0, "last day", "each is a Friday", True, _Convention(0, "open"))
    return _Convention(0, "open", or_else=_Convention(0, "last day"))


def _months_convention(dates: Integers) -> _Convention:
    first, last = (month_numbers(dates + step) != month_numbers(dates) for step in (-DAY, DAY))
    by_trading_day = not on_weekend(dates).any() and not (first | last)[1:-1].all()
    if _day_of_month(dates) >= _MONTHS_END:
        return _Convention(0, "last day", "each lies at the end of its month", by_trading_day)
    return _Convention(0, "open", None, by_trading_day)


def _day_of_month(dates: Integers) -> int:
    """The usual one."""
    return int(np.median(dates - month_starts(month_numbers(dates)))) // DAY + 1


def _stops(dates: Integers, length: int, convention: _Convention) -> Integers:
    """The date after each bar's last."""
    if convention.at == "open":
        return _full_stops(dates, length, convention)
    stops = dates + DAY
    if convention.at == "last day":  # The latest may be dated by the day that it has reached.
        stops[-1:] = np.maximum(stops[-1:], _full_stops(dates, length, convention)[-1:])
    return stops


def _full_stops(dates: Integers, length: int, convention: _Convention) -> Integers:
    """The date after the last of the week or month that holds each date."""
    opens = convention.at == "open"
    if months_in(length):
        if not opens:
            stops = month_starts(month_numbers(dates) + 1)
        else:
            day = _day_of_month(dates)
            # A stamp that is a day early must not end its month at once.
            stops = bar_stops(dates + DAY, length) + (day - 1 if day > 10 else 0) * DAY
        if convention.closes_at_weekends:
            stops -= np.maximum(weekdays(stops - DAY) - FRIDAY, 0) * DAY
        return stops
    if length % WEEK:
        return dates + (length if opens else DAY)
    usual = most_common(weekdays(dates))
    if opens:
        return dates - ((weekdays(dates) - usual + 1) % 7 - 1) * DAY + length
    return dates + (usual - weekdays(dates)) % 7 * DAY + DAY


def _ends(
    days: _Days, dates: Integers, stops: Integers, convention: _Convention
) -> tuple[Integers, Integers]:
    """The earliest and the latest moment at which each bar may have ended."""
    if convention.at == "close":
        ends = days.times + -days.times % MINUTE
        return ends, ends
    stamps = days.stamps(convention.shift)
    if convention.at == "last day" and not convention.shift and days.is_too_late_to_open:
        ends = days.later(stamps, stops - dates - DAY)
        return ends, ends
    ends = days.later(stamps, stops - dates)
    known = ends.copy()
    if days.zone.utcoffset(None) is not None:
        # The clocks may have changed before the next stamp, and a fixed offset does not say when.
        by_next = stops[:-1] + (stamps - dates)[1:]
        follows = dates[1:] == stops[:-1]
        ends[:-1] = np.where(follows, by_next, np.minimum(ends[:-1], by_next))
        known[:-1] = np.where(follows, by_next, np.maximum(known[:-1], by_next))
    by_day = convention.at == "last day" or (stops - dates == DAY).all()
    if not (
        by_day and days.time_of_day and convention.shift <= 0 and convention.closes_at_weekends
    ):
        return ends, known
    # A bell may be the open or the close. Either way, the session is over before the next opens.
    if convention.shift < 0:
        return stamps, np.maximum(known, stamps + DAY)
    over = np.maximum(latest_instants(stops, days.zone), stamps + _LONGEST_SESSION)
    return np.minimum(over, ends), known


def _overlapping(
    dates: Integers, stops: Integers, length: int, convention: _Convention
) -> np.ndarray:
    """For each bar but the first, whether it lies in the day, week or month of the one before."""
    if convention.at == "open":
        return np.asarray(dates[1:] < stops[:-1])
    return np.asarray(np.diff(_full_stops(dates, length, convention)) == 0)
