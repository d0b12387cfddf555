"""Bringing a shelf up to what was asked for, and no further than the source really went."""

from collections.abc import Callable
from dataclasses import dataclass
from time import time_ns

import numpy as np
import pandas as pd

from ohlcv.candles import PRICES
from ohlcv.clock import DAY
from ohlcv.download.shelf import Holding, Shelf, bar_frame, instants, within
from ohlcv.download.spans import Span, joined, missing
from ohlcv.download.vendor import NotInPlanError, Vendor
from ohlcv.errors import EvobtError, InputError, NoResultError
from ohlcv.notices import notify

_SPLIT_TOLERANCE = 0.002  # a late correction moves one price, and a split all four


@dataclass(frozen=True, eq=False)
class Fetched:
    bars: pd.DataFrame  # all that the shelf now holds of the asked span
    new: int
    missing: list[Span]
    has_history: bool  # whether it holds bars before these


def update(
    shelf: Shelf,
    vendor: Vendor,
    asked: Span,
    *,
    say: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> Fetched:
    """Download what is missing. `progress` gets the bars so far and the instant reached."""
    job = _Job(shelf, vendor, progress, time_ns())
    wanted = job.finished(asked)
    with shelf.locked(lambda: say(f"Waiting for another fetch of {shelf.ticker} to end.")):
        before = shelf.read()
        try:
            job.fill(wanted, before)
        except EvobtError as error:
            kept = f"\nThe {job.count:,} bars that came are stored; the same command goes on."
            raise type(error)(f"{error}{kept if job.count else ''}") from None
        finally:
            shelf.merge()
        after = shelf.read()
    bars, what = within(after.bars, wanted), f"{shelf.timeframe} bars of {shelf.ticker}"
    gaps = missing(wanted, after.covered)
    if bars.empty and gaps:
        raise NoResultError(f"{vendor.name} sent no {what} {wanted}. {vendor.habits.limit}")
    for gap in gaps:
        late = gap.start >= job.now - vendor.habits.settle - 2 * shelf.bar_length
        why = "They may not be published yet." if late else vendor.habits.limit
        notify(f"Less came than was asked for: {vendor.name} sent no {what} {gap}. {why}")
    if not gaps and vendor.habits.quiet <= DAY:  # a market that never closes
        expected = (wanted.stop - wanted.start) // shelf.bar_length
        if len(bars) < expected:
            notify(
                f"Less came than was asked for: {vendor.name} has {len(bars):,} of the "
                f"{expected:,} possible {what} {wanted}. A time without trades has no bar."
            )
    earlier = not within(after.bars, Span(0, wanted.start)).empty
    unbroken = not missing(Span(wanted.start - 1, wanted.start), after.covered)
    return Fetched(bars, job.count, gaps, earlier and unbroken)


@dataclass
class _Job:
    shelf: Shelf
    vendor: Vendor
    progress: Callable[[int, int], None]
    now: int
    count: int = 0
    known: bool = False  # whether the ticker has ever had a bar

    @property
    def grid(self) -> int:
        return min(self.shelf.bar_length, DAY)

    def finished(self, asked: Span) -> Span:
        """The span in whole bars, without those that are still forming or yet to come."""
        newest = self.now - self.vendor.habits.lag - self.shelf.bar_length
        stop = min(asked.stop + -asked.stop % self.grid, newest - newest % self.grid + self.grid)
        start = max(asked.start - asked.start % self.grid, 0)
        if start >= stop:
            raise InputError(
                f"No {self.shelf.timeframe} bar of those dates has finished yet, or they lie "
                "before 1970. Choose other dates."
            )
        if asked.stop > self.now + DAY:
            notify("--to is in the future, so the bars end with the last finished one.")
        return Span(start, stop)

    def fill(self, wanted: Span, held: Holding) -> None:
        self.known = not held.bars.empty
        gaps = missing(wanted, held.covered)
        if gaps and self.known and self.vendor.habits.splits and self._rewritten(held):
            notify(
                f"{self.vendor.name}'s prices of {self.shelf.ticker} differ from the stored ones, "
                "as they do after a split, so all are downloaded again. The old ones are kept in "
                f"{self.shelf.set_aside()}."
            )
            gaps = joined([wanted, *held.covered])
        refusals = []
        for gap in gaps:
            before = self.count
            try:
                self._download(gap)
            except NotInPlanError as error:
                if self.count > before:
                    raise
                refusals.append(error)  # the plan may still cover the other gaps
        if refusals and not self.count:
            raise refusals[0]
        for refusal in refusals:
            notify(str(refusal))
        if not refusals:
            self._bridge(wanted)

    def _bridge(self, wanted: Span) -> None:
        """Tell a long halt from withheld bars: it is one if the bars on both sides come at once."""
        held = self.shelf.read()
        times = instants(held.bars)
        for gap in missing(wanted, held.covered):
            after = int(np.searchsorted(times, gap.start))
            if not 0 < after < len(times):
                continue
            span = Span(int(times[after - 1]), int(times[after]) + self.grid)
            if missing(span, held.covered) == [gap]:
                self._download(span, new=gap)

    def _download(self, span: Span, new: Span | None = None) -> None:
        length, habits = self.shelf.bar_length, self.vendor.habits
        quiet = habits.quiet + length - self.grid
        closed = Span(span.start, min(span.stop, self.now - habits.lag - length + 1))
        reached: int | None = None
        for page in self.vendor.pages(span):
            bars = within(page, Span(span.start if reached is None else reached, closed.stop))
            if len(times := instants(bars)):
                if reached is None:
                    first = int(times[0])
                    reached = span.start if first - span.start <= quiet else first
                stop = min(int(times[-1]) + self.grid, span.stop)
                self.shelf.add(bars, Span(reached, stop))
                self.count += len(within(bars, new or span))
                reached, self.known = stop, True
            self.progress(self.count, reached or span.start)
        start = reached or span.start
        rest = Span(
            start, min(span.stop, (self.now - habits.settle - length) // self.grid * self.grid)
        )
        if self.known and rest.start < rest.stop and span.stop - start <= quiet:
            self.shelf.add(bar_frame([], []), rest)

    def _rewritten(self, held: Holding) -> bool:
        """Whether the newest stored bar, which any later split would change, has changed."""
        old = held.bars.iloc[-1:]
        span = Span(int(instants(old)[0]), int(instants(old)[0]) + self.grid)
        try:
            found = [within(page, span) for page in self.vendor.pages(span)]
        except NotInPlanError:
            found = []
        for bars in found:
            if len(bars):
                ratios = bars[list(PRICES)].to_numpy()[0] / old[list(PRICES)].to_numpy()[0]
                return bool((abs(ratios - 1) > _SPLIT_TOLERANCE).all())
        notify(
            f"{self.vendor.name} no longer serves the newest stored bar of {self.shelf.ticker}, "
            "so a split since then cannot be ruled out. Look for a jump with inspect."
        )
        return False
