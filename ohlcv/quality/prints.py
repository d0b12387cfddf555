"""Bad prints: prices far from those just before and after, at which nobody could have traded.

These are rules of thumb. A bad print goes far, is the extreme of its bar, and is back at once.
After a real crash the next bars are wild too. A spike is so far out that its shape does not matter.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ohlcv.candles import PRICES, Flags, Floats, Integers

# A spike leaves the closes on both sides by this factor, and by this many usual moves.
_SPIKE = 1.05
_SPIKE_MOVES = 15
# The same for lesser prints. Real markets have many long wicks, and few such opens and closes.
_LEAST = 1.005
_MOVES = {"open": 1.5, "close": 2.0, "wick": 8.0}
_EXTREME = 0.05  # the share of its distance by which other prices may pass a bad open or close
_STRETCH = 20  # bars on either side
_BARE, _BARE_MOVES = 0.75, 2.5


class Prints(NamedTuple):
    """A row for each bar and direction, in order of time."""

    bars: Integers
    rising: Flags  # whether it is too high, or else too low
    price: Integers  # which one is bad, as a position in PRICES
    sound: Floats  # the nearest sound price of its bar
    spike: Flags
    echo: Flags  # an open that only repeats the bad close before it


def find_prints(columns: Mapping[str, Floats]) -> Prints:
    if len(columns["close"]) < 3:
        return _join([])
    return _join([*_one_way(columns, rising=True), *_one_way(columns, rising=False)])


def usual_move(columns: Mapping[str, Floats], found: Integers) -> Floats:
    """The median true range, in logarithms, before or after each bar, whichever is larger."""
    count = len(columns["close"])

    def median(offsets: Integers) -> Floats:
        near = found[:, None] + offsets
        # Past an end, the bars on the other side stand in.
        near = np.where((near < 0) | (near >= count), found[:, None] - offsets, near)
        ranges = np.sort(_true_range(columns, near.clip(0, count - 1)), axis=1)
        moves: Floats = np.log(ranges[:, len(offsets) // 2])
        return moves

    return np.maximum(median(np.arange(-7, 0)), median(np.arange(1, 6)))


def _one_way(columns: Mapping[str, Floats], *, rising: bool) -> Iterator[Prints]:
    """Prices that are too low are found upside down. The first finding for a bar counts."""
    wick = "high" if rising else "low"
    opens, top, close = (columns[n] if rising else 1 / columns[n] for n in ("open", wick, "close"))
    # An end has one neighbour, which stands for both.
    around = np.concatenate([close[1:2], close, close[-2:-1]])
    before, after = around[:-2], around[2:]
    closes, last = np.maximum(before, after), len(close) - 1

    def rows(bars: Integers, name: str, edge: Floats, *, echo: bool = False) -> Prints:
        """`edge` is the furthest sound price nearby. What is over halfway from there is bad too."""
        halfway, sound = np.sqrt(edge * top[bars]), edge
        for own in (opens[bars], close[bars]):
            sound = np.where(own < halfway, np.maximum(sound, own), sound)
        flags = (np.full(len(bars), flag) for flag in (rising, name == "spike", echo))
        up, spike, echoes = flags
        price = np.full(len(bars), PRICES.index(name if name in PRICES else wick))
        return Prints(bars, up, price, sound if rising else 1 / sound, spike, echoes)

    def echoes(bars: Integers) -> Prints:
        bars = bars[bars < last]
        bars = bars[np.minimum(close[bars], opens[bars + 1]) > np.sqrt(closes[bars] * top[bars])]
        return rows(bars + 1, "open", closes[bars], echo=True)

    def far(name: str, price: Floats, edge: Floats, left: Floats, right: Floats) -> Integers:
        """Where the price is far past the edge, and comes back from `left` to near it, `right`."""
        bars = np.flatnonzero(price[1:-1] > _LEAST * edge[1:-1]) + 1
        size = np.log(price[bars] / edge[bars])
        passed = np.maximum(top[bars], top[bars + 1]) if name == "close" else top[bars]
        likely = np.log(passed / price[bars]) <= _EXTREME * size
        likely &= np.abs(np.log(right[bars] / left[bars])) < size
        bars, size = bars[likely], size[likely]
        return bars[_stands_out(columns, bars, size / _MOVES[name])]

    spikes = np.flatnonzero(top > _SPIKE * closes)
    size = np.log(top[spikes] / closes[spikes])
    returned = np.abs(np.log(after[spikes] / before[spikes])) < size / 2
    spikes = spikes[returned & (size > _SPIKE_MOVES * usual_move(columns, spikes))]
    yield rows(spikes, "spike", closes[spikes])
    yield echoes(spikes)

    bars = far("close", close, closes, before, after)
    yield rows(bars, "close", closes[bars])
    yield echoes(bars)

    edge = np.maximum(before, close)
    bars = far("open", opens, edge, before, close)
    yield rows(bars, "open", edge[bars])

    body = np.maximum(opens, close)
    edge = body.copy()
    edge[1:-1] = np.maximum(body[1:-1], np.maximum(top[:-2], top[2:]))
    bars = far("wick", top, edge, before, after)
    yield rows(bars, "wick", body[bars])


def _stands_out(columns: Mapping[str, Floats], bars: Integers, size: Floats) -> Flags:
    """Whether each size is above the usual move, both next to its bar and over a longer stretch."""
    moves, count = usual_move(columns, bars), len(columns["close"])
    if not (left := size > moves).any():
        return left
    near = (bars[left, None] + np.arange(-_STRETCH, _STRETCH + 1)).clip(1, count - 1)
    ranges = np.log(_true_range(columns, near))
    steps = np.abs(np.log(columns["close"][near] / columns["close"][near - 1]))
    usual = np.median(ranges, axis=1)
    # Bars with no wicks understate the range, which is over twice the step from close to close.
    bare = np.median(steps, axis=1) > _BARE * usual
    moves[left] = np.maximum(moves[left], usual) * np.where(bare, _BARE_MOVES, 1)
    if not usual.all():  # most bars are flat, and one tick must not look far
        every = np.log(_true_range(columns, np.arange(count)))
        moves[np.flatnonzero(left)[usual == 0]] = _BARE_MOVES * np.median(every[every > 0])
    return size > moves


def _true_range(columns: Mapping[str, Floats], bars: Integers) -> Floats:
    """As a ratio."""
    previous = columns["close"][np.maximum(bars - 1, 0)]
    high, low = columns["high"][bars], columns["low"][bars]
    ratios: Floats = np.maximum(high, previous) / np.minimum(low, previous)
    return ratios


def _join(parts: list[Prints]) -> Prints:
    none = (np.empty(0, kind) for kind in (np.int64, bool, np.int64, float, bool, bool))
    found = Prints(*map(np.concatenate, zip(none, *parts, strict=True)))
    _, firsts = np.unique(2 * found.bars + found.rising, return_index=True)
    return Prints._make(values[firsts] for values in found)
