"""Keeping a stock's series at one price scale, though each split rescales the source's history.

1. Before bars are added, the newest stored ones are asked for again (`_rescaled`).
2. If their prices have changed, all stored bars are downloaded into the shelf's replacement, which
   outlasts an interruption (`_download_again`). Readers see the stored series meanwhile.
3. Once the replacement covers the series, it takes its place in one step.

Where the source no longer serves the bars that step 1 or 2 needs, the series stays as it is.
"""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from ohlcv.candles import PRICES
from ohlcv.download.cache import BarCache, Holding, bar_frame, instants, within
from ohlcv.download.filling import Filler
from ohlcv.download.provider import NotInPlanError, Provider
from ohlcv.download.ranges import TimeRange, missing
from ohlcv.support.errors import EvobtError, InputError
from ohlcv.support.notices import notify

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
