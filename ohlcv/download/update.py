"""Downloading what the cache lacks, and naming what did not come.

A range counts as covered only as far as the provider really served it.

Each split of a stock rescales the provider's history, so the series is kept at one price scale:

1. Before bars are added, the newest stored ones are asked for again (`_rescaled`).
2. If their prices have changed, all stored bars are downloaded into the cache's replacement, which
   outlasts an interruption (`_download_again`). Readers see the stored series meanwhile.
3. Once the replacement covers the series, it takes its place in one step.

Where the provider no longer serves the bars that step 1 or 2 needs, the series stays as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import time_ns

import numpy as np
import pandas as pd

from ohlcv.candles import PRICES
from ohlcv.download.cache import BarCache, CachedBars, bar_frame, instants, within
from ohlcv.download.provider import NotInPlanError, Profile, Provider
from ohlcv.download.ranges import TimeRange, missing
from ohlcv.support.errors import EvobtError, InputError, NoResultError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY

_TOLERANCE = 0.002  # a late correction moves one price, and a split all four
_COMPARED = 5  # bars, so that a correction that drops or rewrites one decides nothing


class _NotServedError(InputError):
    """The provider withholds stored bars, so trying again will not help."""


@dataclass
class _Downloader:
    cache: BarCache
    provider: Provider
    profile: Profile
    progress: Callable[[int, int], None]
    now: int
    count: int = 0
    known: bool = False  # whether the ticker has ever had a bar

    def fill(self, wanted: Sequence[TimeRange]) -> list[NotInPlanError]:
        """Download what the cache lacks, and return the refusals of gaps that the plan excludes."""
        stored, refusals = self.cache.read(), []
        self.known = not stored.bars.empty
        for gap in (gap for period in wanted for gap in missing(period, stored.covered)):
            before = self.count
            try:
                self._download(gap)
            except NotInPlanError as error:
                if self.count > before:
                    raise
                refusals.append(error)  # the plan may still cover the other gaps
        if not refusals:
            for period in wanted:
                self._confirm_halts(period)
        return refusals

    def _confirm_halts(self, wanted: TimeRange) -> None:
        """Tell a long halt from withheld bars: it is one if the bars on both sides come at once."""
        stored = self.cache.read()
        times = instants(stored.bars)
        for gap in missing(wanted, stored.covered):
            after = int(np.searchsorted(times, gap.start))
            if not 0 < after < len(times):
                continue
            period = TimeRange(int(times[after - 1]), int(times[after]) + self.cache.grid)
            if missing(period, stored.covered) == [gap]:
                self._download(period, new=gap)

    def _download(self, period: TimeRange, new: TimeRange | None = None) -> None:
        length, grid, profile = self.cache.bar_length, self.cache.grid, self.profile
        max_gap = profile.max_gap + length - grid
        closed = TimeRange(period.start, min(period.stop, self.now - profile.lag - length + 1))
        reached: int | None = None
        for page in self.provider.pages(period):
            bars = within(
                page, TimeRange(period.start if reached is None else reached, closed.stop)
            )
            if len(times := instants(bars)):
                if reached is None:
                    late = int(times[0]) - period.start
                    idle = late < length or (late <= max_gap and self._has_history(period.start))
                    reached = period.start if idle else int(times[0])
                stop = min(int(times[-1]) + grid, period.stop)
                self.cache.add(bars, TimeRange(reached, stop))
                self.count += len(within(bars, new or period))
                reached, self.known = stop, True
            self.progress(self.count, reached or period.start)
        start = reached or period.start
        rest = TimeRange(
            start, min(period.stop, (self.now - profile.publish_delay - length) // grid * grid)
        )
        short = self.known and rest.start < rest.stop and period.stop - start <= max_gap
        if short and (reached or self._has_history(start)):
            self.cache.add(bar_frame([], []), rest)

    def _has_history(self, instant: int) -> bool:
        """Whether the provider's history reaches back to then, so that no bar means no trade."""
        if not self.profile.drops_history:
            return True
        before = TimeRange(max(instant - DAY - self.cache.bar_length, 0), instant)
        return any(len(within(page, before)) for page in self.provider.pages(before))


@dataclass(frozen=True, eq=False)
class Fetched:
    bars: pd.DataFrame  # all that the cache now holds of the asked range
    new: int
    missing: list[TimeRange]
    has_history: bool  # whether it holds bars before these


def update(
    cache: BarCache,
    provider: Provider,
    asked: TimeRange,
    *,
    say: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> Fetched:
    """Download what is missing. `progress` gets the bars so far and the instant reached."""
    now, renewed = time_ns(), 0
    wanted = _finished(asked, cache, provider.profile.lag, now)
    downloader = _Downloader(cache, provider, provider.profile, progress, now)
    with cache.locked(lambda: say(f"Waiting for another fetch of {cache.ticker} to end.")):
        if provider.profile.adjusts_splits and missing(wanted, cache.read().covered):
            renewed = _renew_after_split(downloader, say)
        _extend(downloader, wanted)
        after = cache.read()
    bars, what = within(after.bars, wanted), f"{cache.timeframe} bars of {cache.ticker}"
    gaps = missing(wanted, after.covered)
    if bars.empty and gaps:
        raise NoResultError(f"{provider.name} sent no {what} {wanted}. {provider.profile.hint}")
    for gap in gaps:
        late = gap.start >= now - provider.profile.publish_delay - 2 * cache.bar_length
        why = "They may not be published yet." if late else provider.profile.hint
        notify(f"Less came than was asked for: {provider.name} sent no {what} {gap}. {why}")
    if not gaps and provider.profile.max_gap <= DAY:  # a market that never closes
        expected = (wanted.stop - wanted.start) // cache.bar_length
        if len(bars) < expected:
            notify(
                f"Less came than was asked for: {provider.name} has {len(bars):,} of the "
                f"{expected:,} possible {what} {wanted}. A time without trades has no bar."
            )
    earlier = not within(after.bars, TimeRange(0, wanted.start)).empty
    unbroken = not missing(TimeRange(wanted.start - 1, wanted.start), after.covered)
    return Fetched(bars, renewed + downloader.count, gaps, earlier and unbroken)


def _finished(asked: TimeRange, cache: BarCache, lag: int, now: int) -> TimeRange:
    """The range in whole bars, without those that are still forming or yet to come."""
    newest, grid = now - lag - cache.bar_length, cache.grid
    stop = min(asked.stop + -asked.stop % grid, newest - newest % grid + grid)
    start = max(asked.start - asked.start % grid, 0)
    if start >= stop:
        raise InputError(
            f"No {cache.timeframe} bar of those dates has finished yet, or they lie before 1970. "
            "Choose other dates."
        )
    if asked.stop > now + DAY:
        notify("--to is in the future, so the bars end with the last finished one.")
    return TimeRange(start, stop)


def _extend(downloader: _Downloader, wanted: TimeRange) -> None:
    try:
        refusals = downloader.fill([wanted])
    except EvobtError as error:
        kept = f"\nThe {downloader.count:,} bars that came are stored; the same command goes on."
        raise type(error)(f"{error}{kept if downloader.count else ''}") from None
    finally:
        downloader.cache.merge()
    if refusals and not downloader.count:
        raise refusals[0]
    for refusal in refusals:
        notify(str(refusal))


def _renew_after_split(downloader: _Downloader, say: Callable[[str], None]) -> int:
    """Bring the stored bars to the provider's present scale, and return how many that took."""
    cache, provider = downloader.cache, downloader.provider
    cache.merge()
    stored, replacement = cache.read(), cache.replacement
    if not _rescaled(cache, provider):
        replacement.clear()
        return 0
    cause = (
        f"{provider.name}'s prices of {cache.ticker} differ from the stored ones, as they do after "
        "a split"
    )
    say(f"{cause}. Downloading the stored bars again.")
    # Each range begins and ends with a bar, so no stretch without bars passes for a closed market.
    downloader = replace(
        downloader, cache=replacement, profile=replace(provider.profile, max_gap=0)
    )
    try:
        renewed = _download_again(downloader, _traded_ranges(stored, cache.grid))
    except _NotServedError as error:
        raise InputError(f"{cause}.\n{error}") from None
    except EvobtError as error:
        raise type(error)(
            f"{error}\n{cause}. The stored bars stay as they are until all have come again; the "
            "same command goes on."
        ) from None
    kept = cache.supersede(CachedBars(renewed, stored.covered))
    notify(f"{cause}, so all were downloaded again. The old ones are kept in {kept}.")
    if len(dropped := stored.bars.index.difference(renewed.index)):
        period = TimeRange(dropped[0].value, dropped[-1].value + cache.grid)
        notify(f"{provider.name} has dropped {len(dropped):,} of the old bars, {period}.")
    replacement.clear()
    return downloader.count


def _download_again(downloader: _Downloader, periods: list[TimeRange]) -> pd.DataFrame:
    replacement, provider = downloader.cache, downloader.provider
    if _rescaled(replacement, provider):  # another split since it was interrupted
        replacement.clear()
    refusals = downloader.fill(periods)
    came = replacement.read()
    if gaps := [gap for period in periods for gap in missing(period, came.covered)]:
        raise _not_served(replacement, provider, gaps[0], *refusals[:1])
    return came.bars


def _rescaled(cache: BarCache, provider: Provider) -> bool:
    """Whether the cache's newest bars, which any later split would change, have changed."""
    stored = cache.read()
    if stored.bars.empty:
        return False
    newest = _traded_ranges(stored, cache.grid)[-1]
    old = within(stored.bars, newest).iloc[-_COMPARED:]
    period = TimeRange(int(instants(old)[0]), newest.stop)
    try:
        new = pd.concat([bar_frame([], []), *provider.pages(period)])
    except NotInPlanError as refusal:
        raise _not_served(cache, provider, period, refusal) from None
    ratios = (new.loc[~new.index.duplicated()] / old)[list(PRICES)].dropna()
    if ratios.empty:
        raise _not_served(cache, provider, period)
    return bool(((ratios - 1).abs() > _TOLERANCE).all(axis="columns").mean() >= 0.5)


def _traded_ranges(stored: CachedBars, grid: int) -> list[TimeRange]:
    """Each covered range, cut to its first and last bar."""
    found = (instants(within(stored.bars, period)) for period in stored.covered)
    return [TimeRange(int(times[0]), int(times[-1]) + grid) for times in found if len(times)]


def _not_served(
    cache: BarCache, provider: Provider, period: TimeRange, refusal: object = None
) -> InputError:
    why = refusal or f"{provider.name} sent no bars {period}. {provider.profile.hint}"
    return _NotServedError(
        f"{why}\nWithout those bars, the stored prices of {cache.ticker} and new ones could lie on "
        "either side of a split, so the stored bars stay as they are. If your plan no longer "
        f"reaches back to them, rename {replace(cache, subfolder='').file}, which --data can "
        "still read, and fetch all the dates that you need."
    )
