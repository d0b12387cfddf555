"""What is possible but suspect in sound bars: gaps, spikes, splits, overlaps and halts."""

from collections.abc import Mapping

import numpy as np

from ohlcv.candles import PRICES, Flags, Floats, Integers
from ohlcv.quality.problems import Problem, Rows
from ohlcv.timeframes import format_duration
from ohlcv.times.sessions import find_gaps

# A spike leaves the closes on both sides by this factor, and by this many usual moves.
_SPIKE = 1.05
_SPIKE_MOVES = 15
_SPLITS = np.array([1.5, *range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])
_SPLIT_SLACK = 0.06  # the market moves on the day of a split too
_SPLIT_MOVES = 4


def find_anomalies(rows: Rows, bar_length: int, halted: Flags | None) -> list[Problem]:
    found = [_gaps(rows, bar_length), _spikes(rows), _splits(rows)] if len(rows) > 2 else []
    return found if halted is None else [*found, _halts(rows, halted)]


def find_live_quote(rows: Rows, overlaps: Integers) -> Problem | None:
    """A last row inside the bar before it, which is how providers add the price of the moment."""
    last = len(rows) - 1
    if last < 3 or last not in overlaps[-1:] or len(overlaps) > 1 + len(rows) // 100:
        return None

    def describe(row: int) -> str:
        return f"the last row, at {rows.time(row)}, lies inside the bar of {rows.time(row - 1)}"

    outcome = "It is a quote of the moment, and no bar of its own, so it is left out."
    return Problem("quote", "mended", rows, overlaps[-1:], describe, outcome)


def find_overlaps(rows: Rows, overlaps: Integers, bar_length: int) -> Problem:
    def describe(row: int) -> str:
        return (
            f"the bar at {rows.time(row)} overlaps the {format_duration(bar_length)} bar at "
            f"{rows.time(row - 1)}"
        )

    outcome = (
        "Each counts as a bar, so a move may count twice. Remove the extra rows, or if the file "
        "joins bars of two lengths or two zones, split it."
    )
    return Problem("overlap", "warning", rows, overlaps, describe, outcome)


def find_fillers(columns: Mapping[str, Floats]) -> Flags | None:
    """The bars that have no volume and repeat the last close four times, if there are any."""
    volume = columns.get("volume")
    if volume is None or (traded := volume > 0).all() or not traded.any():
        return None
    idle = np.flatnonzero(~traded[1:]) + 1
    for name in PRICES:
        idle = idle[columns[name][idle] == columns["close"][idle - 1]]
    return np.isin(np.arange(len(volume)), idle) if len(idle) else None


def _halts(rows: Rows, halted: Flags) -> Problem:
    idle = np.flatnonzero(halted)
    firsts, lasts = idle[~halted[idle - 1]], idle[np.diff(idle, append=-1) != 1]

    def describe(row: int) -> str:
        count = int(lasts[np.searchsorted(firsts, row)]) - row + 1
        bars = "1 bar" if count == 1 else f"{count:,} bars"
        return f"nothing was traded in {bars} from {rows.time(row)}"

    outcome = "No order fills on such filler bars: an entry lapses, and an exit waits for a trade."
    return Problem("halt", "warning", rows, firsts, describe, outcome)


def _gaps(rows: Rows, bar_length: int) -> Problem:
    after, lacking = find_gaps(rows.times, bar_length)

    def describe(row: int) -> str:
        count = int(lacking[np.searchsorted(after, row)])
        bars = "1 bar" if count == 1 else f"{count:,} bars"
        return f"a gap of {bars} between {rows.time(row - 1)} and {rows.time(row)}"

    total = f"In all, {int(lacking.sum()):,} bars are missing. " if len(after) > 1 else ""
    return Problem("gap", "warning", rows, after, describe, total + "Gaps are not filled.")


def _spikes(rows: Rows) -> Problem:
    """A bad tick goes far and is back at once. After a real crash the next bars are wild too."""
    high, low, close = (rows.columns[name] for name in ("high", "low", "close"))
    # An end has one neighbour, which stands for both.
    around = np.concatenate([close[1:2], close, close[-2:-1]])
    before, after = around[:-2], around[2:]
    up, down = np.maximum(before, after), np.minimum(before, after)
    np.divide(high, up, out=up)
    np.divide(down, low, out=down)
    found = np.flatnonzero((up > _SPIKE) | (down > _SPIKE))
    size = np.log(np.maximum(up[found], down[found]))
    returned = np.abs(np.log(after[found] / before[found])) < size / 2
    found = found[returned & (size > _SPIKE_MOVES * _usual_move(rows, found))]
    rising = set(found[up[found] > down[found]].tolist())

    def describe(row: int) -> str:
        name = "high" if row in rising else "low"
        return (
            f"a spike at {rows.time(row)}, whose {name} is {rows.value(name, row)} beside a close "
            f"of {before[row]:.12g}"
        )

    outcome = "Spikes are kept, and can fill stops and targets. Correct those that are bad ticks."
    return Problem("spike", "warning", rows, found, describe, outcome)


def _splits(rows: Rows) -> Problem:
    """A split opens at a simple fraction or multiple of the last close, and stays there."""
    opens, close = rows.columns["open"], rows.columns["close"]
    ratios = opens[1:] / close[:-1]
    found = np.flatnonzero((ratios > 1.4) | (ratios < 1 / 1.4)) + 1
    jump = np.log(opens[found] / close[found - 1])
    size = np.abs(jump)
    simple = np.abs(size[:, None] - np.log(_SPLITS)).min(axis=1) < _SPLIT_SLACK
    likely = (simple | (size > np.log(2))) & (size > _SPLIT_MOVES * _usual_move(rows, found))
    for distance in (0, 1):
        later, earlier = (
            close.take(at, mode="clip") for at in (found + distance, found - 1 - distance)
        )
        likely &= np.log(later / earlier) / jump > 0.5

    def describe(row: int) -> str:
        ratio = close[row - 1] / opens[row]
        split = f"{ratio:.1f}-for-1 split" if ratio > 1 else f"1-for-{1 / ratio:.1f} reverse split"
        return (
            f"the price jumps from {rows.value('close', row - 1)} to {rows.value('open', row)} at "
            f"{rows.time(row)}, like an unadjusted {split.replace('.0', '')}"
        )

    outcome = (
        "A backtest takes that for a real move. Use adjusted prices, or --adjust if the data has "
        "an Adj Close."
    )
    return Problem("split", "warning", rows, found[likely], describe, outcome)


def _usual_move(rows: Rows, found: Integers) -> Floats:
    """The median true range, in logarithms, before or after each bar, whichever is larger."""
    high, low, close = (rows.columns[name] for name in ("high", "low", "close"))

    def median(offsets: Integers) -> Floats:
        near = found[:, None] + offsets
        # Past an end, the bars on the other side stand in.
        near = np.where((near < 0) | (near >= len(rows)), found[:, None] - offsets, near)
        near = near.clip(0, len(rows) - 1)
        previous = close[np.maximum(near - 1, 0)]
        ranges = np.maximum(high[near], previous) / np.minimum(low[near], previous)
        moves: Floats = np.log(np.median(ranges, axis=1))
        return moves

    return np.maximum(median(np.arange(-7, 0)), median(np.arange(1, 6)))
