"""From a source's time stamps to when each of its bars opened and ended.

Bars within a day are settled here. Days, weeks and months are settled in `trading_dates`.
"""

from dataclasses import replace

import numpy as np

from ohlcv.candles import Integers, Spans, usual_spacing
from ohlcv.timeframes import DAY, HOUR, MINUTE, MONTH, SECOND, WEEK, whole_days
from ohlcv.times.periods import most_common
from ohlcv.times.sessions import find_session, trading_periods
from ohlcv.times.stamps import Stamps, Timing
from ohlcv.times.trading_dates import time_dated_bars
from ohlcv.timezones import wall_clock

_BELL = 9 * HOUR + 30 * MINUTE  # of New York, Toronto, Shanghai, Shenzhen and Hong Kong
_SESSION = 6 * HOUR + 30 * MINUTE  # New York's
_MOST = 0.6  # of sessions, since half days and missing bars spoil some


def time_bars(times: Integers, stamps: Stamps) -> Timing:
    """`times` are in order and distinct, and there is at least one."""
    length = _find_bar_length(times)
    if whole_days(length):
        return time_dated_bars(times, length, stamps)
    evidence = None if stamps.at else _evidence_of_closes(times, length, stamps)
    overlaps = _overlaps(times, length)
    if stamps.at == "close" or evidence:
        ends = times + -times % SECOND if length >= MINUTE else times  # from 09:59:59.999
        ends = ends + SECOND * (ends % MINUTE == MINUTE - SECOND) if length >= MINUTE else ends
        opens = np.maximum(ends - length, np.append(ends[0] - length, ends[:-1]))
        timing = Timing(opens, length, Spans(ends, ends), overlaps, "close")
    else:
        timing = Timing(times, length, _spans(times, length, overlaps), overlaps, "open")
    session, spans = stamps.session, timing.spans
    if session:  # which cuts short a last bar such as that from 15:30 to 16:00
        closes = session.starts(session.clock(timing.times) // DAY * DAY + DAY)
        spans = spans or Spans(timing.times + length, timing.times + length)
        spans = replace(spans, ends=np.minimum(spans.ends, closes))
    elif length < DAY:
        session = find_session(timing.times, length, stamps.tz)
    if spans and all(np.array_equal(e, timing.times + length) for e in (spans.ends, spans.known)):
        spans = None
    return replace(timing, spans=spans, session=session, evidence=evidence)


def _find_bar_length(times: Integers) -> int:
    """The usual distance between bars, allowing for days and months of unequal length."""
    usual = usual_spacing(times)
    if usual < 20 * HOUR or len(times) < 2:
        return usual
    steps = np.diff(times)
    if usual % DAY and len(steps) > 2 and (steps == usual).mean() > 0.5:
        return usual
    days = np.maximum(np.rint(steps / DAY), 1).astype(np.int64)
    likely, middle = most_common(days), float(np.median(days))
    steady = (days == likely).mean()
    if steady < 0.9 or likely in (31, 92, 365) or len(days) == 1:
        for months in (1, 2, 3, 4, 6, 12):
            if abs(middle - months * MONTH / DAY) < 3.5:
                return months * MONTH
    return WEEK if 6 <= middle <= 8 and steady <= 0.5 else likely * DAY


def _spans(times: Integers, length: int, overlaps: Integers) -> Spans | None:
    """A bar ends when the next one opens, unless the market paused between them."""
    steps = np.diff(times)
    odd = np.flatnonzero(steps != length)
    odd = odd[steps[odd] % length != 0]
    if not len(odd):
        return None
    if 2 * len(odd) > len(steps):  # bars of so many ticks or points have no length of their own
        ends = np.append(times[1:], times[-1] + max(length, int(steps.max())))
        return Spans(ends, ends)
    # On a local clock, the bar in which the clocks go back is an hour longer.
    longer = (steps[odd] == length + HOUR) & (length >= 2 * HOUR)
    joined = odd[(steps[odd] < length) | longer]
    ends = times + length
    ends[joined] = times[joined + 1]
    known = ends.copy()
    known[overlaps - 1] = times[overlaps - 1] + length  # it may hold prices of the next one
    return Spans(ends, np.maximum.accumulate(known))


def _overlaps(times: Integers, length: int) -> Integers:
    """The bars that begin inside the one before, and not because that one is short every day."""
    steps = np.diff(times)
    short = np.flatnonzero(steps < length)
    if not len(short) or 2 * np.count_nonzero(steps % length) > len(steps) > 2:
        return short[:0]
    days = len(np.unique(times // DAY))
    # By the minutes alone, since the hour in UTC changes with the season.
    shapes = times[short] % HOUR + HOUR * (steps[short] // SECOND)
    _, shape, counts = np.unique(shapes, return_inverse=True, return_counts=True)
    daily = counts[shape] >= max(2, days / 2)
    daily &= np.count_nonzero(daily) <= 3 * days
    clocks_went_forward = (steps[short] == length - HOUR) & (length >= 2 * HOUR)
    # A quote of the moment may lie seconds before the next bar, but never on the grid.
    on_grid = times[-1] % length == most_common(times[-50:] % length)
    late_by_seconds = (steps[short] > 0.9 * length) & (on_grid | (short < len(steps) - 1))
    return np.asarray(short[~(daily | clocks_went_forward | late_by_seconds)] + 1)


def _evidence_of_closes(times: Integers, length: int, stamps: Stamps) -> str | None:
    """What shows that the times are the bars' ends, if anything does."""
    if stamps.closes_because:
        return stamps.closes_because
    if stamps.named_opens:
        return None
    if length >= MINUTE and (times[:1000] % MINUTE >= MINUTE - SECOND).all():
        return "each lies just before a full minute"
    firsts, lasts = trading_periods(times, length, 45 * MINUTE)
    lasts = lasts - length
    if len(firsts) == 1 and lasts[0] - firsts[0] >= DAY:
        return None
    if length >= 30 * MINUTE and len(firsts) > 1:
        before = times[np.searchsorted(times, lasts) - 1]
        # One more row than a session has bars would be the closing auction's, after opens.
        fits = (lasts > firsts) & (lasts - firsts + length <= _SESSION)
        if (fits & (lasts - before < length)).mean() > _MOST:
            return "each session's last time follows the one before by less than a bar"
    if stamps.zone:
        firsts, lasts = (wall_clock(each, stamps.zone) for each in (firsts, lasts))
    if len(firsts) > 1 or (firsts[0] % DAY == _BELL + length and len(times) >= 20):
        return _evidence_in_sessions(firsts % DAY, lasts % DAY, length)
    return None


def _evidence_in_sessions(firsts: Integers, lasts: Integers, length: int) -> str | None:
    """Sessions open and close at round times. These are the first and last stamp of each."""
    if length <= 10 * MINUTE:
        grid = 15 * MINUTE if length <= 5 * MINUTE else 30 * MINUTE
        fits = ((firsts - length) % grid == 0) & (lasts % grid == 0)
    else:
        # Longer bars lie on round times either way, so only known hours tell.
        fits = (firsts % HOUR == 45 * MINUTE) & ((lasts - firsts) % DAY + length == _SESSION)
        fits &= length == 15 * MINUTE
        for opening in (_BELL, 13 * HOUR):  # the two halves of a day in Shanghai and Shenzhen
            fits |= (firsts == opening + length) & (lasts == opening + 2 * HOUR)
    if fits.mean() > _MOST:
        return "sessions begin one bar after the opening bell, and end on the closing one"
    return None
