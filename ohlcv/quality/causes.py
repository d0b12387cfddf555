"""The cause of impossible bars, where it is no stray fault, and a repair is not the remedy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ohlcv.candles import PRICES, Floats, Integers, usual_spacing
from ohlcv.quality.problems import Rows
from ohlcv.timeframes import DAY, HOUR

_MANY = 0.2  # of the bars
_STRAY = 0.02  # more bars than this that lack one price are real bars
_STRETCH = 10  # bars in a row


class Cause(NamedTuple):
    text: str  # with the remedy
    repairable: bool = False  # whether --repair, if it is given anyway, leaves only true bars


def why_no_prices(prices: Floats, bad: NDArray[np.bool_]) -> Cause | None:
    """`prices` has a row for each of the four."""
    opens, high, low, close = prices[:, bad]
    sound = (high >= np.maximum(opens, close)) & (low <= np.minimum(opens, close)) & (high > low)
    # A vendor marks a missing price with one number, such as -1. Real ones differ.
    real = prices[:, bad][:, sound]
    if len(np.unique(real[(real < 0) & np.isfinite(real)])) > 1:
        return Cause(
            "These look like real prices below zero, as crude oil had in April 2020, or a "
            "back-adjusted future. Returns are undefined there, so evobt cannot trade them, and "
            "dropping those bars would hide the fall. Give it only the bars before or after, or a "
            "series that is adjusted by ratio."
        )
    if np.count_nonzero(bad) < max(3, _STRAY * len(bad)) and not _is_common(bad):
        return None
    name = PRICES[int((~(prices[:, bad] > 0)).sum(axis=1).argmax())]
    return Cause(
        f"The {name} is missing on so many bars that the source may not have recorded it then. "
        "Remove those rows, or use a source that has it, or name its column with --columns.",
        repairable=True,
    )


def why_outside(rows: Rows, bad: NDArray[np.bool_]) -> Cause | None:
    opens, high, low, close = (rows.columns[name][bad] for name in PRICES)
    most_closes_low = np.count_nonzero((close < low) & (low <= opens)) > max(1, len(bad) / 2)
    if not (_is_common(bad) or most_closes_low):
        return None
    if ((high <= np.minimum(opens, close)) & (low >= np.maximum(opens, close))).mean() > 0.9:
        return Cause("The high and the low are swapped. Name them with --columns.", repairable=True)
    if ((low <= opens) & (opens <= high)).mean() > 0.9:
        return Cause(
            "The close lies outside so many bars that it is on another scale: it is probably "
            "adjusted for dividends or splits and the other prices are not, or the reverse. A "
            "repair would add that gap to every bar. Get prices that are all adjusted or all "
            "unadjusted, or name the matching close with --columns."
        )
    return Cause(
        "So many bars are impossible that the columns are probably not what they are taken for. "
        "Name them with --columns."
    )


def why_repeated(
    rows: Rows, repeats: NDArray[np.bool_], conflicts: NDArray[np.bool_]
) -> Cause | None:
    """Both flag the rows whose time is that of the row before."""
    if _clocks_went_back(rows.times, repeats):
        return Cause(
            "An hour comes twice, as when clocks go back, so the times are probably local. If so, "
            "name their zone, as in --tz Europe/Athens.",
            repairable=True,
        )
    # Two files that overlap hold two versions of one bar, and the later may well be the better.
    files = np.searchsorted(rows.origins.starts, rows.positions, side="right")
    within = conflicts & np.append(False, files[1:] == files[:-1])
    found, closes = np.flatnonzero(within), np.log(rows.columns["close"])
    apart = len(found) >= _STRETCH and np.median(np.abs(closes[found] - closes[found - 1])) > 0.01
    if len(found) < max(3, _MANY * len(rows)) and not apart:
        return None
    return Cause(
        "So many times repeat that these are different bars, and not corrections. If they are of "
        "several tickers, name their column with --columns ticker=HEADER and one of them with "
        "--symbol. If the times lack their time of day, name its column with --columns "
        "date=HEADER,time=HEADER."
    )


def _is_common(flags: NDArray[np.bool_]) -> bool:
    """Whether many bars are flagged, or a long stretch of them."""
    found = np.flatnonzero(flags)
    in_a_row = found[_STRETCH - 1 :] - found[: max(0, len(found) - _STRETCH + 1)] == _STRETCH - 1
    return len(found) >= max(3, _MANY * len(flags)) or bool(in_a_row.any())


def _clocks_went_back(times: Integers, repeats: NDArray[np.bool_]) -> bool:
    """Whether all that repeats is an hour of a weekend, in a month when summer time ends."""
    spacing, repeated = usual_spacing(times[~repeats]), times[repeats]
    days = repeated.astype("datetime64[ns]").astype("datetime64[D]")
    months = days.astype("datetime64[M]").astype(np.int64) % 12 + 1
    if np.is_busday(days).any() or not np.isin(months, (3, 4, 10, 11)).all():
        return False
    runs = np.split(repeated, np.flatnonzero(np.diff(repeated) > DAY) + 1)
    return all(HOUR / 2 < run[-1] - run[0] + spacing <= HOUR for run in runs)
