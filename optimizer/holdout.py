"""Which bars a search may see, and which are held out."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from backtest.window import Moment, Window, find_window
from ohlcv.candles import Candles
from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_instant

_MIN_BARS = 3  # a Sharpe ratio needs two returns


class Part(NamedTuple):
    """One symbol's share of a search."""

    candles: Candles
    train: Window
    held: Window | None

    @property
    def seen(self) -> Candles:
        """All that the search gets of the bars."""
        return self.candles.head(self.train.last + 1)

    @property
    def whole(self) -> Window:
        """The training and the held-out bars together."""
        return Window(self.train.first, (self.held or self.train).last)


def split_window(window: Window, holdout: float) -> tuple[Window, Window | None]:
    """The training bars, and the held-out bars that follow them."""
    held = math.floor(len(window) * holdout + 0.5)
    if len(window) - held < _MIN_BARS or (holdout and held < _MIN_BARS):
        raise InputError(
            f"The window has {len(window):,} bars after the warm-up, and a hold-out of {holdout:g} "
            f"leaves {len(window) - held:,} to train on and {held:,} to hold out. A score needs "
            f"at least {_MIN_BARS}. Give the search more bars, or change the hold-out."
        )
    train = Window(window.first, window.last - held)
    return train, Window(train.last + 1, window.last) if held else None


def split_symbols(
    symbols: Mapping[str, Candles],
    warmup: int,
    start: Moment | None,
    end: Moment | None,
    holdout: float,
) -> dict[str, Part]:
    """Split all at one instant, since markets move together and one would give another away.

    It holds out the last share of the times at which any symbol has a bar in its window.
    """
    symbols = {name: each.warming_up(warmup) for name, each in symbols.items()}
    windows = {name: find_window(each, warmup, start, end) for name, each in symbols.items()}
    if len(symbols) == 1:
        return {n: Part(symbols[n], *split_window(each, holdout)) for n, each in windows.items()}
    starts = {
        name: each.times if each.dates is None else each.dates for name, each in symbols.items()
    }
    traded = {name: starts[name][w.first : w.last + 1] for name, w in windows.items()}
    times = np.unique(np.concatenate(list(traded.values())))
    _, later = split_window(Window(0, len(times) - 1), holdout)
    cut = None if later is None else int(times[later.first])
    parts = {}
    for name, window in windows.items():
        candles, count = symbols[name], len(window)
        if cut is not None:  # a bar that is still open then is held out too
            ends = candles.shared_ends[window.first : window.last + 1]
            count = int(np.searchsorted(ends, cut, side="right"))
        held = len(window) - count
        if count < _MIN_BARS or (cut is not None and held < _MIN_BARS):
            first, last = window.bounds(candles)
            split = "" if cut is None else f", and the hold-out starts at {format_instant(cut)}"
            raise InputError(
                f"After its warm-up, {name} runs from {first} to {last}{split}. That leaves it "
                f"{count:,} bars to train on and {held:,} to hold out, and a score needs at least "
                f"{_MIN_BARS}. Leave it out, or move the split with --from, --to or --holdout."
            )
        train = Window(window.first, window.first + count - 1)
        parts[name] = Part(candles, train, Window(train.last + 1, window.last) if held else None)
    return parts
