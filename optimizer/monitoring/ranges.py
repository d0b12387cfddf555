"""The range to expect on each day after a run, and the limits beyond which a winner is broken.

Both are read off simulated futures of a winner that is as good as its evidence says:

1. A future is made of four-week blocks of the winner's own days in its run, less their mean, which
   the search has inflated. They lend it the volatility, the tails and the rate of trades.
2. It earns a Sharpe ratio that is drawn about the out-of-sample one, with that figure's error. Its
   volatility and its rate of trades are drawn too, since a market does not stay as it was.
3. A limit lies where only a small share of the futures ever cross it in a year. So the false
   alarms are the same however often anybody looks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ohlcv.candles import Flags, Floats
from ohlcv.timeframes import DAY, YEAR
from optimizer.monitoring.track_record import Days, TrackRecord
from optimizer.validation.verdict import CONFIDENCE

MIN_DAYS = 14  # of a winner's own record

_FUTURES = 2000
_SINGLE = np.float32  # which is ample for them, and twice as quick
_BLOCK = 28 * DAY  # whole weeks, so that each has as many weekends
# The shares of the futures that cross each limit in a year. They add up to less than 5%, since
# people trade the winners whose evidence was lucky, and real markets have wilder years.
_RETURN_ALARMS, _DRAWDOWN_ALARMS, _TRADE_ALARMS = 0.016, 0.01, 0.004
# How far the volatility and the rate of trades drift from a run's own, as deviations of their logs.
_VOLATILITY_DRIFT, _RATE_DRIFT = 0.35, 0.45
# Limits start as wide as this many years make them, or one early stop would use up all the alarms.
_HEAD_START = 1 / 6


class Course(NamedTuple):
    """Where the days have led, with a row for each. All but `trades` are logarithms."""

    level: Floats
    lowest: Floats  # inside the day
    peak: Floats
    drawdown: Floats  # the deepest inside the day
    max_drawdown: Floats
    trades: Floats


class Limits(NamedTuple):
    """For each day."""

    level: Floats
    drawdown: Floats
    fewest_trades: Floats
    most_trades: Floats

    def crossed(self, course: Course) -> dict[str, Flags]:
        """By figure, the days on which the course is beyond them."""
        days = len(course.level)
        level, drawdown, fewest, most = (each[:days] for each in self)
        too_few = course.trades < fewest
        too_few[-1:] = False  # that day may not be over
        return {
            "total_return": course.lowest < level,
            "max_drawdown": course.drawdown > drawdown,
            "trades": too_few | (course.trades > most),
        }


@dataclass(frozen=True, eq=False)
class Ranges:
    """The first three have a row for each day: the low end, the median and the high end."""

    level: Floats
    max_drawdown: Floats
    trades: Floats
    limits: Limits
    power: float  # the chance that a winner which earns nothing crosses a limit in its first year


def follow(days: Days, before: Course | None = None) -> Course:
    """Along the first axis, going on from the last row of `before`."""
    start = Course(*np.zeros((len(Course._fields), 1), days.change.dtype))
    if before:
        start = Course(*(each[-1] for each in before))
    level = start.level + days.change.cumsum(axis=0)
    opening = level - days.change
    peak = np.maximum(start.peak, np.maximum.accumulate(opening + days.high))
    earlier = np.concatenate([np.broadcast_to(start.peak, peak[:1].shape), peak[:-1]])
    drawdown = np.maximum(earlier - opening - days.low, days.fall)
    deepest = np.maximum(start.max_drawdown, np.maximum.accumulate(drawdown))
    trades = start.trades + days.trades.cumsum(axis=0)
    return Course(level, opening + days.low, peak, drawdown, deepest, trades)


def expect_ranges(
    winners: Sequence[tuple[int, TrackRecord]], sharpe: float, error: float, days: int
) -> Ranges:
    """For whole years that hold so many days. Later years change nothing of the earlier ones.

    Each winner comes with the day from which it trades, and its record on the bars of its own run.
    """
    futures = _Futures(winners)
    sharpes = sharpe + error * futures.luck
    bands, limits, course, power = [], [], None, 0.0
    head_start = (0.0, 0.0)
    for year in range(max(1, math.ceil(days / futures.a_year))):
        drawn = futures.draw(year)
        course = follow(drawn.earning(sharpes), course)
        roots = np.sqrt(course.trades)  # whose scatter is the same at any count
        if not year:
            early = round(_HEAD_START * (futures.a_year - 1))
            head_start = float(course.level[early].var()), float(roots[early].var()) + 0.25
        middle, reach = _reach(course.level, course.lowest, head_start[0], _RETURN_ALARMS)
        deepest = np.quantile(course.drawdown.max(axis=0), 1 - _DRAWDOWN_ALARMS)
        usual, fewer = _reach(roots, roots, head_start[1], _TRADE_ALARMS / 2)
        _, more = _reach(-roots, -roots, head_start[1], _TRADE_ALARMS / 2)
        fewest, most = np.maximum(usual - fewer, 0) ** 2, (usual + more) ** 2
        limits.append(Limits(middle - reach, np.full(len(middle), deepest), fewest, most))
        bands.append([_band(each) for each in (course.level, course.max_drawdown, course.trades)])
        if not year:
            dead = follow(drawn.earning(np.zeros_like(sharpes)))
            crossed = Limits(*(each[:, None] for each in limits[0])).crossed(dead)
            power = float(np.any([*crossed.values()], axis=(0, 1)).mean())
    level, max_drawdown, trades = _join(bands)
    return Ranges(level, max_drawdown, trades, Limits(*_join(limits)), power)


def _join(years: Sequence[Sequence[Floats]]) -> list[Floats]:
    return [np.concatenate(each, dtype=np.float64) for each in zip(*years, strict=True)]


def _reach(
    values: Floats, lowest: Floats, head_start: float, share: float
) -> tuple[Floats, Floats]:
    """Each day's mean, and how far below it lies the line that this share of the futures cross."""
    middle, width = values.mean(axis=1), np.sqrt(values.var(axis=1) + head_start)
    furthest = ((middle[:, None] - lowest) / width[:, None]).max(axis=0)
    return middle, np.quantile(furthest, 1 - share) * width


def _band(values: Floats) -> Floats:
    tail = round(_FUTURES * (1 - CONFIDENCE) / 2)
    return np.sort(values, axis=1)[:, [tail, _FUTURES // 2, -1 - tail]]


class _Drawn(NamedTuple):
    """A year of futures that earn nothing."""

    days: Days
    volatility: Floats  # of a year
    a_day: float  # in years

    def earning(self, sharpes: Floats) -> Days:
        days, volatility = self.days, self.volatility
        change = days.change + (sharpes - volatility / 2) * volatility * self.a_day
        low, high = np.minimum(days.low, change), np.maximum(days.high, change)
        return Days(change, low, high, days.fall, days.trades)


class _Futures:
    """The seeds are fixed, so the same run gets the same limits on every day."""

    def __init__(self, winners: Sequence[tuple[int, TrackRecord]]) -> None:
        self._firsts, self._records = zip(*winners, strict=True)
        self._a_day = self._records[0].day_length / YEAR
        self.a_year = math.ceil(1 / self._a_day)
        draws = np.random.default_rng(0).standard_normal((3, _FUTURES), _SINGLE)
        self.luck, self._wildness, self._haste = draws

    def draw(self, year: int) -> _Drawn:
        """With a row for each day, and a column for each future."""
        picks = np.random.default_rng([1, year]).random((self.a_year, _FUTURES))
        days = np.arange(self.a_year)
        owners = np.searchsorted(self._firsts, year * self.a_year + days, side="right") - 1
        parts = [self._of(self._records[n], days[owners == n], picks) for n in np.unique(owners)]
        *columns, volatility = map(np.concatenate, zip(*parts, strict=True))
        return _Drawn(Days(*columns), volatility, self._a_day)

    def _of(self, record: TrackRecord, days: np.ndarray, picks: Floats) -> list[Floats]:
        own = record.by_day()
        count, change = len(own.change), own.change - own.change.mean()
        block = max(1, min(_BLOCK // record.day_length, count // 8))
        starts = (picks[days // block] * count).astype(np.int64)
        rows = (starts + (days % block)[:, None]) % count

        def sums(values: Floats) -> Floats:
            """Of the block that begins on each day."""
            return np.convolve(np.append(values, values[: block - 1]), np.ones(block), "valid")

        def log_error(values: Floats) -> float:
            """Of their mean."""
            blocks = sums(values)
            return float(blocks.std() / (blocks.mean() or 1)) * math.sqrt(block / count)

        # A search favours losses that were soon made good, which the future need not repeat.
        smoothed = float(sums(change).std()) / math.sqrt(block * self._a_day)
        stretch = max(1.0, record.volatility / (smoothed or record.volatility))
        wild = np.exp(self._wildness * math.hypot(_VOLATILITY_DRIFT, log_error(change**2) / 2))
        hasty = np.exp(self._haste * math.hypot(_RATE_DRIFT, log_error(own.trades)))
        *moves, trades = (each.astype(_SINGLE)[rows] for each in own._replace(change=change))
        volatility = np.broadcast_to(record.volatility * wild, rows.shape)
        return [*(each * (stretch * wild) for each in moves), trades * hasty, volatility]
