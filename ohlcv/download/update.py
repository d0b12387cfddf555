"""Bringing a shelf up to what was asked for, and naming what did not come."""

from collections.abc import Callable
from dataclasses import dataclass
from time import time_ns

import pandas as pd

from ohlcv.download.cache import BarCache, within
from ohlcv.download.filling import Filler
from ohlcv.download.provider import Provider
from ohlcv.download.ranges import TimeRange, missing
from ohlcv.download.splits import renew_after_split
from ohlcv.support.errors import EvobtError, InputError, NoResultError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY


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
