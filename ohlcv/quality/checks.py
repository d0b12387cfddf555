"""What must hold of any series of bars before an engine may read it, and how it is repaired."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ohlcv.candles import PRICES, Flags, Floats, Integers, usual_spacing
from ohlcv.quality.problems import Problem, Rows
from ohlcv.timeframes import DAY, HOUR

# A high or low is off by rounding if the excess is the noise of float32 and of adjusted prices,
# or if it is one unit of the file's last decimal and that unit is a small share of the price.
_NOISE = 1e-5
_COARSEST_ROUNDING = 1e-3

_MANY = 0.2  # of the bars
_RARE = 0.02  # more bars than this that lack one price are real bars
_STRETCH = 10  # bars in a row


class Cause(NamedTuple):
    """Why many bars are impossible, where a repair is no remedy."""

    text: str  # with the remedy
    repairable: bool = False  # whether --repair, if it is given anyway, leaves only true bars


def clean(rows: Rows, *, repair: bool, legacy: bool) -> tuple[Rows, list[Problem]]:
    """Sound bars in order of time, and what it took.

    The bars are the same with or without `repair`, so that one pass finds every problem. Without
    it, the problems that need it are errors. So are those whose repair would make false bars or
    delete real ones, though runs of format 1 were allowed that.
    """
    cleaner = _Cleaner(repair, legacy)
    # Duplicates come after prices, so that of two bars with one time a sound one is kept.
    for step in (cleaner.prices, cleaner.ranges, cleaner.volume, cleaner.order, cleaner.duplicates):
        rows = step(rows) if len(rows) else rows
    return rows, cleaner.problems


class _Cleaner:
    def __init__(self, repair: bool, legacy: bool) -> None:
        self.repair = repair
        self.legacy = legacy
        self.problems: list[Problem] = []

    def prices(self, rows: Rows) -> Rows:
        # A NaN spreads to the minimum, so this settles a clean file without a mask.
        if all(rows.columns[n].min() > 0 and rows.columns[n].max() < np.inf for n in PRICES):
            return rows
        values = np.array([rows.columns[name] for name in PRICES])
        absent = np.isnan(values)
        unsound = ~((values > 0) & (values < np.inf))
        empty, bad = absent.all(axis=0), unsound.any(axis=0)

        def describe(row: int) -> str:
            column = int(unsound[:, row].argmax())
            name, time = PRICES[column], rows.time(row)
            if absent[column, row]:
                return f"the {name} at {time} is missing"
            return f"the {name} at {time} is {rows.value(name, row)}, not a price above zero"

        def describe_empty(row: int) -> str:
            return f"the row at {rows.time(row)} has no prices"

        self._fixed("empty", rows, empty, describe_empty, "Such rows are left out.")
        cause = _why_no_prices(values, bad & ~empty)
        self._impossible("price", rows, bad & ~empty, describe, "drops such bars", cause)
        return rows.take(np.flatnonzero(~bad))

    def ranges(self, rows: Rows) -> Rows:
        opens, high, low, close = (rows.columns[name] for name in PRICES)
        bad = (opens > high) | (close > high) | (opens < low) | (close < low)
        if not bad.any():
            return rows
        top = np.maximum(np.maximum(opens, close), np.maximum(high, low))
        bottom = np.minimum(np.minimum(opens, close), np.minimum(high, low))
        excess = np.maximum(top - high, low - bottom)
        step = max(1, len(rows) // 1000)  # a sample will do
        unit = 1.001 * max(last_decimal(rows.columns[name][::step]) for name in PRICES)
        slight = excess <= np.clip(unit, _NOISE * bottom, _COARSEST_ROUNDING * bottom)

        def describe(row: int) -> str:
            if high[row] < low[row]:
                edge, side, other = "high", "below", "low"
            elif high[row] < top[row]:
                edge, side, other = "high", "below", "close" if close[row] == top[row] else "open"
            else:
                edge, side, other = "low", "above", "close" if close[row] == bottom[row] else "open"
            return (
                f"the {edge} {rows.value(edge, row)} at {rows.time(row)} is {side} the {other} "
                f"{rows.value(other, row)}"
            )

        widened = "That is only rounding, so the high or low is moved to fit."
        self._fixed("rounding", rows, bad & slight, describe, widened)
        action = "sets the high and low of such bars to the highest and lowest of their prices"
        cause = _why_outside(rows, bad & ~slight)
        self._impossible("range", rows, bad & ~slight, describe, action, cause)
        return rows.changed(high=top, low=bottom)

    def volume(self, rows: Rows) -> Rows:
        volume = rows.columns.get("volume")
        if volume is None or not (bad := (volume < 0) | (volume == np.inf)).any():
            return rows

        def describe(row: int) -> str:
            value = rows.value("volume", row)
            return f"the volume at {rows.time(row)} is {value}, not an amount of zero or more"

        self._impossible("volume", rows, bad, describe, "makes such volumes missing")
        return rows.changed(volume=np.where(bad, np.nan, volume))

    def order(self, rows: Rows) -> Rows:
        times = rows.times
        early = np.append(False, times[1:] < times[:-1])
        if not early.any():
            return rows
        newest_first = not (times[1:] > times[:-1]).any()
        if newest_first:  # one fact about the file, not one for each row
            early[int(early.argmax()) + 1 :] = False

        def describe(row: int) -> str:
            fault = "the bars run newest first" if newest_first else "out of order"
            return f"{fault}, as {rows.time(row)} follows {rows.time(row - 1)}"

        self._fixed("order", rows, early, describe, "The bars are sorted by time, oldest first.")
        return rows.take(np.argsort(times, kind="stable"))

    def duplicates(self, rows: Rows) -> Rows:
        repeats = np.append(False, rows.times[1:] == rows.times[:-1])
        if not repeats.any():
            return rows
        exact = repeats.copy()
        for values in rows.columns.values():
            after, before = values[1:], values[:-1]
            exact[1:] &= (after == before) | (np.isnan(after) & np.isnan(before))

        def describe(row: int) -> str:
            kind = "an exact" if exact[row] else "a conflicting"
            return f"the bar at {rows.time(row)} is {kind} duplicate of {rows.place(row - 1)}"

        self._fixed("duplicate", rows, exact, describe, "Exact duplicates are dropped.")
        action = "keeps the last row of each time and drops the others"
        cause = _why_repeated(rows, repeats, repeats & ~exact)
        self._impossible("conflict", rows, repeats & ~exact, describe, action, cause)
        return rows.take(~np.append(repeats[1:], False))

    def _fixed(
        self, kind: str, rows: Rows, flags: Flags, describe: Callable[[int], str], outcome: str
    ) -> None:
        if len(found := np.flatnonzero(flags)):
            self.problems.append(Problem(kind, "mended", rows, found, describe, outcome))

    def _impossible(
        self,
        kind: str,
        rows: Rows,
        flags: Flags,
        describe: Callable[[int], str],
        action: str,
        cause: Cause | None = None,
    ) -> None:
        if self.repair and (self.legacy or not cause or cause.repairable):
            outcome = f"Repaired: --repair {action}. {cause.text if cause else ''}"
            self._fixed(kind, rows, flags, describe, outcome.strip())
        elif len(found := np.flatnonzero(flags)):
            remedy = cause.text if cause else f"Correct the data, or use --repair, which {action}."
            self.problems.append(Problem(kind, "error", rows, found, describe, remedy))


def last_decimal(prices: Floats) -> float:
    """The unit to which prices are rounded, or zero if they are not."""
    for decimals in range(9):
        if np.allclose(prices.round(decimals), prices, rtol=1e-13, atol=0):
            return 10.0**-decimals
    return 0.0


def _why_no_prices(prices: Floats, bad: Flags) -> Cause | None:
    """`prices` has a row for each of the four."""
    opens, high, low, close = prices[:, bad]
    sound = (high >= np.maximum(opens, close)) & (low <= np.minimum(opens, close)) & (high > low)
    # A provider marks a missing price with one number, such as -1. Real ones differ.
    real = prices[:, bad][:, sound]
    if len(np.unique(real[(real < 0) & np.isfinite(real)])) > 1:
        return Cause(
            "These look like real prices below zero, as crude oil had in April 2020, or a "
            "back-adjusted future. Returns are undefined there, so evobt cannot trade them, and "
            "dropping those bars would hide the fall. Give it only the bars before or after, or a "
            "series that is adjusted by ratio."
        )
    if np.count_nonzero(bad) < max(3, _RARE * len(bad)) and not _is_common(bad):
        return None
    name = PRICES[int((~(prices[:, bad] > 0)).sum(axis=1).argmax())]
    return Cause(
        f"The {name} is missing on so many bars that the source may not have recorded it then. "
        "Remove those rows, or use a source that has it, or name its column with --columns.",
        repairable=True,
    )


def _why_outside(rows: Rows, bad: Flags) -> Cause | None:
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


def _why_repeated(rows: Rows, repeats: Flags, conflicts: Flags) -> Cause | None:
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


def _is_common(flags: Flags) -> bool:
    """Whether many bars are flagged, or a long stretch of them."""
    found = np.flatnonzero(flags)
    in_a_row = found[_STRETCH - 1 :] - found[: max(0, len(found) - _STRETCH + 1)] == _STRETCH - 1
    return len(found) >= max(3, _MANY * len(flags)) or bool(in_a_row.any())


def _clocks_went_back(times: Integers, repeats: Flags) -> bool:
    """Whether all that repeats is an hour of a weekend, in a month when summer time ends."""
    spacing, repeated = usual_spacing(times[~repeats]), times[repeats]
    days = repeated.astype("datetime64[ns]").astype("datetime64[D]")
    months = days.astype("datetime64[M]").astype(np.int64) % 12 + 1
    if np.is_busday(days).any() or not np.isin(months, (3, 4, 10, 11)).all():
        return False
    runs = np.split(repeated, np.flatnonzero(np.diff(repeated) > DAY) + 1)
    return all(HOUR / 2 < run[-1] - run[0] + spacing <= HOUR for run in runs)
