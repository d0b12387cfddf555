"""Ranges of time, and which of them are still missing."""

from collections.abc import Iterable
from typing import NamedTuple

from ohlcv.timeframes import DAY, SECOND, format_instant

MILLISECOND = SECOND // 1000


class TimeRange(NamedTuple):
    """The bars that open at `start` or later, and before `stop`."""

    start: int
    stop: int

    def bounds(self) -> tuple[str, str]:
        """As `--from` and `--to`, which include both ends. Whole days are written as dates."""
        first = format_instant(self.start).removesuffix("T00:00:00Z")
        last = format_instant(max(self.start, (self.stop - 1) // SECOND * SECOND))
        return first, last if self.stop % DAY else last.partition("T")[0]

    def __str__(self) -> str:
        return "from {} to {}".format(*self.bounds())


def merge_ranges(periods: Iterable[TimeRange]) -> list[TimeRange]:
    """In order, with those that touch made one."""
    result: list[TimeRange] = []
    for period in sorted(period for period in periods if period.start < period.stop):
        if result and period.start <= result[-1].stop:
            result[-1] = TimeRange(result[-1].start, max(result[-1].stop, period.stop))
        else:
            result.append(period)
    return result


def missing(wanted: TimeRange, covered: Iterable[TimeRange]) -> list[TimeRange]:
    gaps, start = [], wanted.start
    for period in merge_ranges(covered):
        gaps.append(TimeRange(start, min(period.start, wanted.stop)))
        start = max(start, period.stop)
    return merge_ranges([*gaps, TimeRange(start, wanted.stop)])
