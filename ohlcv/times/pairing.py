"""Which bar of a second symbol the rules may see at each close of the traded one."""

from dataclasses import replace
from itertools import product

import numpy as np

from ohlcv.candles import Candles, Floats, Integers, Spans
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, HOUR, WEEK, format_duration
from ohlcv.times.periods import FRIDAY, weekdays
from ohlcv.times.sessions import find_week_start

_FEWEST_BARS = 12  # for a correlation to count
_SURE = 4  # standard errors
_SAME_CUT = 0.995  # a correlation that days cut a quarter of an hour apart do not reach
_GAP = 0.1  # of a day's usual move. A stock's nights move it far more, and a currency's far less
_LOOKAHEAD = 0.1  # no honest lead of one market over another comes near this correlation


def align(traded: Candles, other: Candles, name: str) -> Candles:
    """`other`, with each bar `known` from the traded close at which the rules may first see it."""
    if traded.options.get("legacy"):
        return _with_known(traded, other, _latest_in_format_1(traded, other), other.known)
    which = f"{name} ({other.source})"
    ours, theirs = _resolve_stamps(traded, other, which)
    latest = _latest(ours, theirs)
    _note_lag(ours, theirs, latest, which)
    _note_lead(traded, other, latest, which)
    # The traded bars keep their own ends, so the other's are put on that clock.
    ahead = int(traded.ends[0] - ours.ends[0])
    return _with_known(traded, other, latest, theirs.known + ahead)


def _latest(traded: Candles, other: Candles) -> Integers:
    """For each traded bar, the last of the other's that is over by its end, or -1."""
    latest = np.searchsorted(other.known, traded.ends, side="right") - 1
    if not traded.spans or traded.spans.stops is None:
        return latest
    if other.dates is None:
        return _within_sessions(traded, traded.spans.stops, other, latest)
    by_date = np.searchsorted(other.shared_ends, traded.shared_ends, side="right") - 1
    return np.maximum(latest, by_date) if _share_dates(traded, other) else latest


def _within_sessions(
    traded: Candles, stops: Integers, other: Candles, latest: Integers
) -> Integers:
    """A date does not say that the next opens before midnight, but the other's sessions may."""
    if traded.bar_length == DAY and not (traded.spans and traded.spans.closes_at_weekends):
        return latest
    if not (session := other.session or find_week_start(other.times, other.bar_length)):
        return latest
    sooner = np.minimum(latest, np.searchsorted(other.known, session.starts(stops), "right") - 1)
    # Unless the prices show that the traded days do run on.
    return latest if _fit(traded, other, latest) > _fit(traded, other, sooner) + 1 else sooner


def _share_dates(traded: Candles, other: Candles) -> bool:
    """Whether a date is the same stretch of trading in both, however each is stamped.

    Where markets close overnight, all of one date's sessions are over before any of the next
    opens. A market that trades round the clock is cut at its stamps, so there the hours count.
    """
    ours, theirs = traded.spans, other.spans
    if not ours or not theirs:
        return False
    _, here, there = np.intersect1d(traded.shared_ends, other.shared_ends, return_indices=True)
    closes = traded.columns["close"][here], other.columns["close"][there]
    if len(set(closes[0][:100])) >= 3 and np.allclose(*closes, rtol=1e-6, atol=0):
        return True  # the same closes prove that the days are cut alike
    offsets = [each.utc_offset for each in (ours, theirs) if each.utc_offset is not None]
    if len(offsets) == 2 and offsets[0] - offsets[1] > HOUR:  # it lies further west
        return False
    if not (ours.closes_at_weekends and theirs.closes_at_weekends):
        return False
    if _gaps_overnight(traded) or _gaps_overnight(other):
        return True
    # Currencies close only at weekends. A later cut then gives away what the two have in common.
    correlation, errors = _correlation(*(np.diff(np.log(each)) for each in closes))
    stamped_alike = np.array_equal(traded.times[here], other.times[there])
    return stamped_alike or abs(errors) < _SURE - 1 or abs(correlation) > _SAME_CUT


def _gaps_overnight(candles: Candles) -> bool:
    opens, closes = (np.log(candles.columns[name]) for name in ("open", "close"))
    gaps, bodies = np.abs(opens[1:] - closes[:-1]), np.abs(closes - opens)
    return len(gaps) > 0 and bool(np.median(gaps) > _GAP * np.median(bodies))


def _resolve_stamps(traded: Candles, other: Candles, which: str) -> tuple[Candles, Candles]:
    """Bars whose stamps can be read in two ways, as the prices show them to be."""
    ours, theirs = _readings(traded), _readings(other)
    pairs = list(product(ours, theirs))
    if len(pairs) == 1:
        return traded, other
    alike = len(pairs) == 4 and len(np.intersect1d(traded.times, other.times)) > 0
    alike = alike and traded.bar_length == other.bar_length
    if alike:  # reading both the other way changes nothing between them
        del pairs[-1]
    fits = np.array([_moving_together(*pair) for pair in pairs])
    second, best = np.sort(fits)[-2:]
    if _prices_can_tell(ours, theirs) and best > _SURE and best > second + 1:
        return pairs[int(fits.argmax())]
    if alike:
        return traded, other
    # Weeks that begin on a Friday are too rare to hold back all those that end on one.
    ours, theirs = (each[:1] if _are_fridays(each) else each for each in (ours, theirs))
    for label, readings, flag in (
        (traded.source, ours, "--stamps open or --stamps close"),
        (which, theirs, "--stamps, as in --stamps open,NAME=close"),
    ):
        if _ambiguity(readings) > 2 * DAY:
            notify(
                f"Nothing shows whether the bars of {label} are dated by their first day or their "
                f"last. So that the rules cannot see ahead, {which} may show a bar late. Say "
                f"which with {flag}, or in Python load(stamps=)."
            )
        elif _ambiguity(readings):
            notify(
                f"Nothing shows whether the bars of {label} end at 00:00 of their dates or a day "
                f"later. So that the rules cannot see ahead, {which} may show a day late. To "
                "name each bar's last day, write its date with no time."
            )
    # The reading that ends sooner sees less, and the one that ends later shows less.
    return min(ours, key=_first_end), max(theirs, key=_first_end)


def _prices_can_tell(ours: list[Candles], theirs: list[Candles]) -> bool:
    """Prices fit best where bars end nearest each other, and the nearest may end too late."""
    for own, partner in ((ours, theirs[0]), (theirs, ours[0])):
        if _ambiguity(own) > 2 * DAY and own[0].bar_length < partner.bar_length:
            return False
        if 0 < _ambiguity(own) <= 2 * DAY:
            together = np.intersect1d(own[0].ends, partner.ends)
            if 2 * len(together) < min(len(own[0]), len(partner)):
                return False
    return True


def _readings(candles: Candles) -> list[Candles]:
    """As they were read, and the other way too if nothing rules that out."""
    if not (candles.spans and candles.spans.or_else):
        return [candles]
    return [candles, replace(candles, spans=candles.spans.or_else)]


def _ambiguity(readings: list[Candles]) -> int:
    """How far apart the readings end."""
    return abs(_first_end(readings[0]) - _first_end(readings[-1]))


def _are_fridays(readings: list[Candles]) -> bool:
    dates = readings[0].dates
    weekly = readings[0].bar_length == WEEK
    return dates is not None and weekly and weekdays(dates[:1])[0] == FRIDAY


def _first_end(candles: Candles) -> int:
    return int(candles.ends[0])


def _moving_together(traded: Candles, other: Candles) -> float:
    """How surely the two move together over the longer one's bars, in standard errors."""
    long, short = sorted((traded, other), key=lambda each: -each.bar_length)
    latest = np.searchsorted(short.shared_ends, long.shared_ends, side="right") - 1
    return _fit(long, short, latest)


def _fit(candles: Candles, other: Candles, latest: Integers) -> float:
    """How surely the bars move with the other's `latest` closes, in standard errors."""
    shared = latest >= 0
    closes = candles.columns["close"][shared], other.columns["close"][latest[shared]]
    return abs(_correlation(*(np.diff(np.log(each)) for each in closes))[1])


def _note_lag(traded: Candles, other: Candles, latest: Integers, which: str) -> None:
    if traded.bar_length != other.bar_length:
        return
    waiting = np.flatnonzero(latest + 1 < len(other))
    late = other.known[latest[waiting] + 1] - traded.ends[waiting]
    if len(late) and (usual := int(np.median(late))) < 0.9 * traded.bar_length:
        notify(
            f"The bars of {which} end {format_duration(usual)} after those of {traded.source}, so "
            "the rules see each only at the next close. If their times are misread, see --tz and "
            "--stamps."
        )


def _note_lead(traded: Candles, other: Candles, latest: Integers, which: str) -> None:
    """Wrong times cannot be seen in a file, but they make its prices foretell the next bar."""
    bars = np.flatnonzero((latest[1:-1] > latest[:-2]) & (latest[:-2] >= 0)) + 1
    closes = other.columns["close"]
    ahead = np.sign(traded.columns["close"][bars + 1] - traded.columns["open"][bars + 1])
    # Over its last bar, and since the traded close before. By sign, since one crash that spans two
    # bars would sway a correlation of the moves.
    moves = (closes[latest[bars]] - closes[since] for since in (latest[bars] - 1, latest[bars - 1]))
    correlation, errors = max(_correlation(np.sign(move), ahead) for move in moves)
    if correlation > _LOOKAHEAD and errors > _SURE + 1:
        notify(
            f"The last move of {which} that the rules see foretells the next bar of "
            f"{traded.source}: they go the same way {(1 + correlation) / 2:.0%} of the time. That "
            "is usually look-ahead from misread times, so check --tz, --stamps and "
            "--session-close before you trust these figures."
        )


def _correlation(one: Floats, other: Floats) -> tuple[float, float]:
    """The correlation, and its distance from zero in standard errors."""
    if len(one) < _FEWEST_BARS or not (np.ptp(one) and np.ptp(other)):
        return 0.0, 0.0
    correlation = float(np.corrcoef(one, other)[0, 1])
    return correlation, float(np.arctanh(0.999999 * correlation) * np.sqrt(len(one) - 3))


def _with_known(traded: Candles, other: Candles, latest: Integers, known: Integers) -> Candles:
    """Move each of `known` as little as it takes for its bar to be first seen as `latest` says."""
    first = np.searchsorted(latest, np.arange(len(other)))
    limits = np.iinfo(np.int64)
    ends = np.concatenate([[limits.min], traded.ends, [limits.max]])
    known = np.clip(known, ends[first] + 1, ends[first + 1])
    if np.array_equal(known, other.known):
        return other
    return replace(other, spans=replace(other.spans or Spans(other.ends, known), known=known))


def _latest_in_format_1(traded: Candles, other: Candles) -> Integers:
    """Runs of format 1 took a bar to end after the usual length, or when the next one opens."""
    ours, theirs = (
        np.minimum(each.ends, np.append(each.times[1:], each.ends[-1])) for each in (traded, other)
    )
    latest = np.searchsorted(other.ends, traded.ends, side="right") - 1
    sooner = np.minimum(latest, np.searchsorted(theirs, ours, side="right") - 1)
    return np.maximum.accumulate(np.where(ours < traded.ends, sooner, latest))
