"""Filling the gaps of a shelf, and counting as covered no more than the source really served."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ohlcv.download.cache import BarCache, bar_frame, instants, within
from ohlcv.download.provider import Habits, NotInPlanError, Provider
from ohlcv.download.ranges import TimeRange, missing
from ohlcv.timeframes import DAY


@dataclass
class Filler:
    shelf: BarCache
    vendor: Provider
    habits: Habits
    progress: Callable[[int, int], None]
    now: int
    count: int = 0
    known: bool = False  # whether the ticker has ever had a bar

    def fill(self, wanted: Sequence[TimeRange]) -> list[NotInPlanError]:
        """Download what the shelf lacks, and return the refusals of gaps that the plan excludes."""
        held, refusals = self.shelf.read(), []
        self.known = not held.bars.empty
        for gap in (gap for span in wanted for gap in missing(span, held.covered)):
            before = self.count
            try:
                self._download(gap)
            except NotInPlanError as error:
                if self.count > before:
                    raise
                refusals.append(error)  # the plan may still cover the other gaps
        if not refusals:
            for span in wanted:
                self._bridge(span)
        return refusals

    def _bridge(self, wanted: TimeRange) -> None:
        """Tell a long halt from withheld bars: it is one if the bars on both sides come at once."""
        held = self.shelf.read()
        times = instants(held.bars)
        for gap in missing(wanted, held.covered):
            after = int(np.searchsorted(times, gap.start))
            if not 0 < after < len(times):
                continue
            span = TimeRange(int(times[after - 1]), int(times[after]) + self.shelf.grid)
            if missing(span, held.covered) == [gap]:
                self._download(span, new=gap)

    def _download(self, span: TimeRange, new: TimeRange | None = None) -> None:
        length, grid, habits = self.shelf.bar_length, self.shelf.grid, self.habits
        quiet = habits.quiet + length - grid
        closed = TimeRange(span.start, min(span.stop, self.now - habits.lag - length + 1))
        reached: int | None = None
        for page in self.vendor.pages(span):
            bars = within(page, TimeRange(span.start if reached is None else reached, closed.stop))
            if len(times := instants(bars)):
                if reached is None:
                    late = int(times[0]) - span.start
                    idle = late < length or (late <= quiet and self._remembers(span.start))
                    reached = span.start if idle else int(times[0])
                stop = min(int(times[-1]) + grid, span.stop)
                self.shelf.add(bars, TimeRange(reached, stop))
                self.count += len(within(bars, new or span))
                reached, self.known = stop, True
            self.progress(self.count, reached or span.start)
        start = reached or span.start
        rest = TimeRange(start, min(span.stop, (self.now - habits.settle - length) // grid * grid))
        short = self.known and rest.start < rest.stop and span.stop - start <= quiet
        if short and (reached or self._remembers(start)):
            self.shelf.add(bar_frame([], []), rest)

    def _remembers(self, instant: int) -> bool:
        """Whether the source's history reaches back to then, so that no bar means no trade."""
        if not self.habits.forgets:
            return True
        before = TimeRange(max(instant - DAY - self.shelf.bar_length, 0), instant)
        return any(len(within(page, before)) for page in self.vendor.pages(before))
