"""Stretches of time, and which of them are still missing."""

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


def joined(spans: Iterable[TimeRange]) -> list[TimeRange]:
    """In order, with those that touch made one."""
    result: list[TimeRange] = []
    for span in sorted(span for span in spans if span.start < span.stop):
        if result and span.start <= result[-1].stop:
            result[-1] = TimeRange(result[-1].start, max(result[-1].stop, span.stop))
        else:
            result.append(span)
    return result


def missing(wanted: TimeRange, covered: Iterable[TimeRange]) -> list[TimeRange]:
    gaps, start = [], wanted.start
    for span in joined(covered):
        gaps.append(TimeRange(start, min(span.start, wanted.stop)))
        start = max(start, span.stop)
    return joined([*gaps, TimeRange(start, wanted.stop)])


Span = TimeRange  # TRANSITIONAL
