"""What is possible but suspect in sound bars: gaps, bad prints, splits, overlaps and halts."""

from collections.abc import Mapping

import numpy as np

from ohlcv.candles import PRICES, Flags, Floats, Integers
from ohlcv.quality.prints import find_prints, usual_move
from ohlcv.quality.problems import Problem, Rows
from ohlcv.timeframes import format_duration
from ohlcv.times.sessions import find_gaps

# Real markets have a few prices that look like bad prints. Fewer than these get no notice.
_FEW_PRINTS, _RARE_PRINTS = 5, 0.002  # a count, and a share of the bars
_SPLITS = np.array([1.5, *range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])
_SPLIT_SLACK = 0.06  # the market moves on the day of a split too
_SPLIT_MOVES = 4


def find_anomalies(rows: Rows, bar_length: int, halted: Flags | None) -> list[Problem]:
    found = [_gaps(rows, bar_length), *_prints(rows), _splits(rows)] if len(rows) > 2 else []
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


def _prints(rows: Rows) -> list[Problem]:
    """The spikes, and the lesser bad prints of other bars."""
    prints, close = find_prints(rows.columns), rows.columns["close"]
    spikes = np.unique(prints.bars[prints.spike])
    lesser = ~prints.echo & ~np.isin(prints.bars, spikes)

    def furthest(row: int, chosen: Flags) -> tuple[str, float]:
        """The name of a bar's bad price, and the sound one. It may have a bad print each way."""
        cases = range(*np.searchsorted(prints.bars, [row, row + 1]))
        named = [(PRICES[prints.price[at]], prints.sound[at]) for at in cases if chosen[at]]
        return max(named, key=lambda each: abs(np.log(rows.columns[each[0]][row] / each[1])))

    def describe_spike(row: int) -> str:
        name, _ = furthest(row, prints.spike)
        return (
            f"a spike at {rows.time(row)}, whose {name} is {rows.value(name, row)} beside a close "
            f"of {close[row - 1 if row else 1]:.12g}"
        )

    def describe(row: int) -> str:
        name, sound = furthest(row, lesser)
        share = rows.columns[name][row] / sound - 1
        return (
            f"the {name} {rows.value(name, row)} at {rows.time(row)} looks like a bad print, "
            f"{abs(share):.1%} {'above' if share > 0 else 'below'} the prices around it"
        )

    found = np.unique(prints.bars[lesser])
    few = len(found) < max(_FEW_PRINTS, _RARE_PRINTS * len(rows))
    kept = "Spikes are kept, and can fill stops and targets. Correct those that are bad ticks."
    outcome = "Orders can fill at such prints, so correct those that are wrong."
    return [
        Problem("spike", "warning", rows, spikes, describe_spike, kept),
        Problem("print", "warning", rows, found, describe, outcome, quiet=few),
    ]


def _splits(rows: Rows) -> Problem:
    """A split opens at a simple fraction or multiple of the last close, and stays there."""
    opens, close = rows.columns["open"], rows.columns["close"]
    ratios = opens[1:] / close[:-1]
    found = np.flatnonzero((ratios > 1.4) | (ratios < 1 / 1.4)) + 1
    jump = np.log(opens[found] / close[found - 1])
    size = np.abs(jump)
    simple = np.abs(size[:, None] - np.log(_SPLITS)).min(axis=1) < _SPLIT_SLACK
    likely = (simple | (size > np.log(2))) & (size > _SPLIT_MOVES * usual_move(rows.columns, found))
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
