"""Walking through an exchange's candles, whatever it makes of ccxt's `since` and `limit`.

Exchanges search a window that is shorter than `limit` bars, keep only the newest bars of a window,
ignore `since`, or refuse old dates. Each of these could leave a hole that looks like a halt.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import time_ns
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd

from ohlcv.download.cache import instants
from ohlcv.download.ranges import TimeRange
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, MINUTE

_EPOCH = re.compile(r"\b\d{10}(?:\d{3}){0,3}\b")  # in seconds, or down to nanoseconds
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")


class RefusedError(InputError):
    """The exchange rejects this request, but may serve other dates."""


class Page(NamedTuple):
    bars: pd.DataFrame
    request: str  # the URL and the body that ccxt sent


@dataclass
class Pager:
    ask: Callable[[int, int], Page]  # from an instant, for a number of bars
    size: int
    length: int
    oldest: int = 0  # the exchange has refused earlier bars

    def pages(self, span: TimeRange) -> Iterator[pd.DataFrame]:
        since, begun = span.start, False
        while (since := max(since, self.oldest)) < span.stop:
            # A page that begins with the bar before `since` shows that it has skipped none.
            start = max(since - self.length, self.oldest)
            try:
                bars, since = self._next(start, since)
            except RefusedError:
                if begun or (oldest := self._find_oldest(start)) is None:
                    raise
                self.oldest = oldest
            else:
                begun = begun or not bars.empty
                yield bars

    def _next(self, start: int, since: int) -> tuple[pd.DataFrame, int]:
        """The first bars from `since` on, and the instant up to which there are no others."""
        page = self.ask(start, self.size)
        if not (instants(page.bars) >= since).any():
            page = self.ask(since, self.size)  # a page that is empty by mistake would leave a hole
            if not (instants(page.bars) >= since).any():
                return page.bars.iloc[:0], self._searched(page.request, since)
        bars = page.bars
        while 0 < (absent := (int(instants(bars)[0]) - since) // self.length) < self.size:
            earlier = self.ask(since, absent + 1).bars  # the exchange may have cut the page's head
            if earlier.empty or earlier.index[0] >= bars.index[0]:
                break
            bars = pd.concat([earlier.loc[earlier.index < bars.index[0]], bars])
        times = instants(bars)
        return bars.loc[times >= since], int(times[-1]) + self.length

    def _searched(self, request: str, since: int) -> int:
        """Where the request's window ends. ccxt works that out for each exchange, and never says.

        An instant that is something else, such as a time stamp, can only make the step shorter.
        """
        text, step = unquote(request), self.length
        named = [int(digits.ljust(19, "0")) for digits in _EPOCH.findall(text)]
        named += [pd.Timestamp(moment).value for moment in _ISO.findall(text)]
        ends = [since + self.size * step, *(at for at in named if at > since + step)]
        if text.rstrip().endswith(f"/{pd.Timestamp(since):%Y%m%d}"):  # one calendar day
            ends.append(since - since % DAY + DAY)
        return since + max((min(ends) - since) // step, 1) * step

    def _find_oldest(self, refused: int) -> int | None:
        """From when the exchange serves bars, if their age is why it refused."""
        starts = range(refused + self.length, time_ns() - self.length, self.length)
        if not starts or not self._serves(starts[-1]):
            return None
        oldest = starts[bisect_left(starts, True, hi=len(starts) - 1, key=self._serves)]
        if self._serves(refused):  # a passing fault, which has misled the search
            return None
        return oldest + MINUTE // self.length * self.length  # the limit moves on with the clock

    def _serves(self, since: int) -> bool:
        try:
            self.ask(since, self.size)
        except RefusedError:
            return False
        return True
