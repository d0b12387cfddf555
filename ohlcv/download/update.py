"""Bringing a shelf up to what was asked for, and naming what did not come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import time_ns

import numpy as np
import pandas as pd

from ohlcv.candles import PRICES
from ohlcv.download.cache import BarCache, Holding, bar_frame, instants, within
from ohlcv.download.provider import Habits, NotInPlanError, Provider
from ohlcv.download.ranges import TimeRange, missing
from ohlcv.support.errors import EvobtError, InputError, NoResultError
from ohlcv.support.notices import notify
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


@dataclass(frozen=True, eq=False)
class Fetched:
    bars: pd.DataFrame  # all that the shelf now holds of the asked span
    new: int
    missing: list[TimeRange]
    has_history: bool  # whether it holds bars before these


def update(
    shelf: BarCache,
    vendor: Provider,
    asked: TimeRange,
    *,
    say: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> Fetched:
    """Download what is missing. `progress` gets the bars so far and the instant reached."""
    now, renewed = time_ns(), 0
    wanted = _finished(asked, shelf, vendor.habits.lag, now)
    filler = Filler(shelf, vendor, vendor.habits, progress, now)
    with shelf.locked(lambda: say(f"Waiting for another fetch of {shelf.ticker} to end.")):
        if vendor.habits.splits and missing(wanted, shelf.read().covered):
            renewed = renew_after_split(shelf, vendor, now, say=say, progress=progress)
        _extend(filler, wanted)
        after = shelf.read()
    bars, what = within(after.bars, wanted), f"{shelf.timeframe} bars of {shelf.ticker}"
    gaps = missing(wanted, after.covered)
    if bars.empty and gaps:
        raise NoResultError(f"{vendor.name} sent no {what} {wanted}. {vendor.habits.limit}")
    for gap in gaps:
        late = gap.start >= now - vendor.habits.settle - 2 * shelf.bar_length
        why = "They may not be published yet." if late else vendor.habits.limit
        notify(f"Less came than was asked for: {vendor.name} sent no {what} {gap}. {why}")
    if not gaps and vendor.habits.quiet <= DAY:  # a market that never closes
        expected = (wanted.stop - wanted.start) // shelf.bar_length
        if len(bars) < expected:
            notify(
                f"Less came than was asked for: {vendor.name} has {len(bars):,} of the "
                f"{expected:,} possible {what} {wanted}. A time without trades has no bar."
            )
    earlier = not within(after.bars, TimeRange(0, wanted.start)).empty
    unbroken = not missing(TimeRange(wanted.start - 1, wanted.start), after.covered)
    return Fetched(bars, renewed + filler.count, gaps, earlier and unbroken)


def _finished(asked: TimeRange, shelf: BarCache, lag: int, now: int) -> TimeRange:
    """The span in whole bars, without those that are still forming or yet to come."""
    newest, grid = now - lag - shelf.bar_length, shelf.grid
    stop = min(asked.stop + -asked.stop % grid, newest - newest % grid + grid)
    start = max(asked.start - asked.start % grid, 0)
    if start >= stop:
        raise InputError(
            f"No {shelf.timeframe} bar of those dates has finished yet, or they lie before 1970. "
            "Choose other dates."
        )
    if asked.stop > now + DAY:
        notify("--to is in the future, so the bars end with the last finished one.")
    return TimeRange(start, stop)


def _extend(filler: Filler, wanted: TimeRange) -> None:
    try:
        refusals = filler.fill([wanted])
    except EvobtError as error:
        kept = f"\nThe {filler.count:,} bars that came are stored; the same command goes on."
        raise type(error)(f"{error}{kept if filler.count else ''}") from None
    finally:
        filler.shelf.merge()
    if refusals and not filler.count:
        raise refusals[0]
    for refusal in refusals:
        notify(str(refusal))


_TOLERANCE = 0.002  # a late correction moves one price, and a split all four
_COMPARED = 5  # bars, so that a correction that drops or rewrites one decides nothing


class _NotServedError(InputError):
    """The source withholds stored bars, so trying again will not help."""


def renew_after_split(
    shelf: BarCache,
    vendor: Provider,
    now: int,
    *,
    say: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> int:
    """Bring the stored bars to the source's present scale, and return how many that downloaded."""
    shelf.merge()
    held, replacement = shelf.read(), shelf.replacement
    if not _rescaled(shelf, vendor):
        replacement.clear()
        return 0
    cause = (
        f"{vendor.name}'s prices of {shelf.ticker} differ from the stored ones, as they do after "
        "a split"
    )
    say(f"{cause}. Downloading the stored bars again.")
    # Each span begins and ends with a bar, so no stretch without bars passes for a closed market.
    filler = Filler(replacement, vendor, replace(vendor.habits, quiet=0), progress, now)
    try:
        renewed = _download_again(filler, _traded_spans(held, shelf.grid))
    except _NotServedError as error:
        raise InputError(f"{cause}.\n{error}") from None
    except EvobtError as error:
        raise type(error)(
            f"{error}\n{cause}. The stored bars stay as they are until all have come again; the "
            "same command goes on."
        ) from None
    kept = shelf.supersede(Holding(renewed, held.covered))
    notify(f"{cause}, so all were downloaded again. The old ones are kept in {kept}.")
    if len(dropped := held.bars.index.difference(renewed.index)):
        span = TimeRange(dropped[0].value, dropped[-1].value + shelf.grid)
        notify(f"{vendor.name} has dropped {len(dropped):,} of the old bars, {span}.")
    replacement.clear()
    return filler.count


def _download_again(filler: Filler, spans: list[TimeRange]) -> pd.DataFrame:
    replacement, vendor = filler.shelf, filler.vendor
    if _rescaled(replacement, vendor):  # another split since it was interrupted
        replacement.clear()
    refusals = filler.fill(spans)
    came = replacement.read()
    if gaps := [gap for span in spans for gap in missing(span, came.covered)]:
        raise _not_served(replacement, vendor, gaps[0], *refusals[:1])
    return came.bars


def _rescaled(shelf: BarCache, vendor: Provider) -> bool:
    """Whether the shelf's newest bars, which any later split would change, have changed."""
    held = shelf.read()
    if held.bars.empty:
        return False
    newest = _traded_spans(held, shelf.grid)[-1]
    old = within(held.bars, newest).iloc[-_COMPARED:]
    span = TimeRange(int(instants(old)[0]), newest.stop)
    try:
        new = pd.concat([bar_frame([], []), *vendor.pages(span)])
    except NotInPlanError as refusal:
        raise _not_served(shelf, vendor, span, refusal) from None
    ratios = (new.loc[~new.index.duplicated()] / old)[list(PRICES)].dropna()
    if ratios.empty:
        raise _not_served(shelf, vendor, span)
    return bool(((ratios - 1).abs() > _TOLERANCE).all(axis="columns").mean() >= 0.5)


def _traded_spans(held: Holding, grid: int) -> list[TimeRange]:
    """Each covered span, cut to its first and last bar."""
    found = (instants(within(held.bars, span)) for span in held.covered)
    return [TimeRange(int(times[0]), int(times[-1]) + grid) for times in found if len(times)]


def _not_served(
    shelf: BarCache, vendor: Provider, span: TimeRange, refusal: object = None
) -> InputError:
    why = refusal or f"{vendor.name} sent no bars {span}. {vendor.habits.limit}"
    return _NotServedError(
        f"{why}\nWithout those bars, the stored prices of {shelf.ticker} and new ones could lie on "
        "either side of a split, so the stored bars stay as they are. If your plan no longer "
        f"reaches back to them, rename {replace(shelf, subfolder='').file}, which --data can "
        "still read, and fetch all the dates that you need."
    )
