"""What becomes of an Adj Close column: it scales the bars, or it is set aside aloud."""

from dataclasses import replace

import numpy as np

from ohlcv.candles import PRICES, Floats
from ohlcv.quality.problems import Problem, Rows
from ohlcv.support.errors import InputError

_SAME = 1e-6  # the two columns are often rounded differently
_SLACK = 1e-3  # by which a rounded price may leave its bar
_LEAST_SPLIT = 1.19  # 6-for-5. A dividend moves the adjustment by less
# As new shares for each old one.
_SPLITS = np.array([6 / 5, 5 / 4, 4 / 3, 3 / 2, 5 / 2, *range(2, 101)])
_NEAR = 60  # bars on either side of a split
_SPLIT_SLACK = 0.03  # for a dividend on the same day


def fix_mixed_prices(rows: Rows) -> tuple[Rows, list[Problem]]:
    """Where the open, high and low are adjusted and the Close is not, Adj Close is the close."""
    if "adj_close" not in rows.columns:
        return rows, []
    high, low, adjusted = (rows.columns[name] for name in ("high", "low", "adj_close"))
    plain_outside, adjusted_outside = (
        (close > high * (1 + _SLACK)) | (close < low * (1 - _SLACK))
        for close in (rows.columns["close"], adjusted)
    )
    found = np.flatnonzero(plain_outside & ~adjusted_outside & (adjusted > 0))
    if len(found) < 3 or 10 * np.count_nonzero(adjusted_outside) > len(found):
        return rows, []

    def describe(row: int) -> str:
        return (
            f"the Close {rows.value('close', row)} at {rows.time(row)} lies outside its bar, and "
            f"the Adj Close {rows.value('adj_close', row)} inside"
        )

    outcome = "The open, high and low are adjusted, so Adj Close is read as the close."
    problem = Problem("mixed", "mended", rows, found, describe, outcome)
    return rows.changed(close=adjusted), [problem]


def apply_adjustment(
    rows: Rows, name: str, *, adjust: bool, legacy: bool
) -> tuple[Rows, list[Problem]]:
    """The bars without the adjusted columns. Runs of format 1 left the volume as it was."""
    columns = dict(rows.columns)
    adjusted, volume = columns.pop("adj_close", None), columns.pop("adj_volume", None)
    if adjusted is None:
        if adjust:
            raise InputError(
                f"--adjust needs an Adj Close column, and {name} has none. Leave the flag out, or "
                "name the column with --columns adj_close=HEADER."
            )
        return replace(rows, columns=columns), []
    problems = [_unusable(rows) if adjust else _unused(rows)]
    if adjust and not len(problems[0]):
        factor = adjusted / columns["close"]
        columns |= {price: columns[price] * factor for price in PRICES}
        if volume is not None:
            columns["volume"] = volume
        elif "volume" in columns and not legacy:
            shares, problem = _splits_in_volume(rows, factor)
            columns["volume"] = columns["volume"] * shares
            problems.append(problem)
    return replace(rows, columns=columns), problems


def _splits_in_volume(rows: Rows, factor: Floats) -> tuple[Floats, Problem]:
    """What to multiply each volume by: how many of the last bar's shares one share has become."""
    steps = np.append(1.0, factor[1:] / factor[:-1])
    found = np.flatnonzero(np.abs(np.log(steps)) > np.log(_LEAST_SPLIT))
    sizes = np.abs(np.log(steps[found]))
    nearest = np.log(_SPLITS)[np.abs(sizes[:, None] - np.log(_SPLITS)).argmin(axis=1)]
    sizes = np.where(np.abs(sizes - nearest) < _SPLIT_SLACK, nearest, sizes)
    sizes = np.copysign(sizes, np.log(steps[found]))
    # Some providers adjust the volume and not the Close. Then it does not move with the splits.
    moves = np.array([_volume_step(rows.columns["volume"], row) for row in found.tolist()])
    if not np.sum(moves * sizes) > np.sum(sizes * sizes) / 2:
        found, sizes = found[:0], sizes[:0]
    splits = np.ones(len(rows))
    splits[found] = np.exp(sizes).round(12)

    def describe(row: int) -> str:
        return f"Adj Close shows that a share became {splits[row]:.4g} at {rows.time(row)}"

    outcome = "Earlier volumes are scaled to match, as the data has no Adj Volume."
    later = np.append(splits[:0:-1].cumprod()[::-1], 1.0)
    return later, Problem("adj_volume", "mended", rows, found, describe, outcome)


def _volume_step(volume: Floats, row: int) -> float:
    """From the usual volume before a row to that after it, in logarithms."""
    sides = volume[max(row - _NEAR, 0) : row], volume[row : row + _NEAR]
    before, after = (side[side > 0] for side in sides)
    return float(np.log(np.median(after) / np.median(before))) if len(before) * len(after) else 0


def _unusable(rows: Rows) -> Problem:
    adjusted = rows.columns["adj_close"]
    found = np.flatnonzero(~((adjusted > 0) & (adjusted < np.inf)))

    def describe(row: int) -> str:
        return f"the Adj Close at {rows.time(row)} is missing, or not a price above zero"

    return Problem("adj_close", "error", rows, found, describe, "Correct it, or drop --adjust.")


def _unused(rows: Rows) -> Problem:
    found = np.flatnonzero(np.abs(rows.columns["adj_close"] / rows.columns["close"] - 1) > _SAME)

    def describe(row: int) -> str:
        return (
            f"the Adj Close {rows.value('adj_close', row)} at {rows.time(row)} differs from the "
            f"Close {rows.value('close', row)}"
        )

    outcome = "Close is used. To count splits and dividends, --adjust scales the bars by Adj Close."
    return Problem("adj_close", "warning", rows, found, describe, outcome)
