"""A few closes of a series, by which it is known again when trimmed, resampled or renamed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ohlcv.candles import Candles, Flags, Floats, Integers
from ohlcv.resample import on_utc_grid
from ohlcv.timeframes import DAY, HOUR, MINUTE, WEEK, format_instant
from ohlcv.times.periods import bar_starts

SAMPLE = 64  # closes
_MIN_CLOSES = 4  # closes to tell by, since one may be of a bar that was unfinished
_AGREEMENT = 0.75  # the share that must agree, since vendors correct bars
_ROUNDING = 1e-6  # of a price, which float32 keeps
_BASIS = 0.003  # of a price, by which two exchanges may differ
_MOVE_ERROR = 0.02  # of a usual move between two closes of the sample


def sample_closes(candles: Candles, size: int = SAMPLE) -> dict[str, float]:
    """Closes by their bars' times. They end at round times, where longer bars end too."""
    times = on_utc_grid(candles.times, candles.bar_length)
    spacing = int(times[-1] - times[0]) // (size - 1)
    unit = next((unit for unit in (WEEK, DAY, HOUR, MINUTE) if unit <= spacing), 1)
    ends = bar_starts(times[0] + spacing * np.arange(1, size - 1), unit)
    bars = np.unique([0, *np.maximum(np.searchsorted(times, ends) - 1, 0), len(times) - 1])
    closes = candles.columns["close"]
    return {format_instant(int(times[bar])): float(closes[bar]) for bar in bars}


class Samples:
    """Many series' samples, a row for each, since a universe is compared with other universes."""

    def __init__(self, samples: Sequence[tuple[Mapping[str, float], int]]) -> None:
        """Each comes with the length of its bars."""
        shape = len(samples), max([2, *(len(sample) for sample, _ in samples)])
        self.opens, self.closes = np.zeros(shape, np.int64), np.full(shape, np.nan)
        for row, (sample, _) in enumerate(samples):
            opens = np.array([time.removesuffix("Z") for time in sample], dtype="datetime64[ns]")
            self.opens[row, : len(sample)] = opens.astype(np.int64)
            self.closes[row, : len(sample)] = list(sample.values())
        self.ends = self.opens + np.array([length for _, length in samples], np.int64)[:, None]


class SeriesMatcher:
    """Tells whether samples were taken from the series that these bars are of."""

    def __init__(self, candles: Candles) -> None:
        self._candles = candles
        self._times = on_utc_grid(candles.times, candles.bar_length)

    def matches(self, sample: Mapping[str, float], bar_length: int) -> bool | None:
        """None if too little of the sample lies among these bars to say no."""
        (same,), (unsure,) = self.match_each(Samples([(sample, bar_length)]))
        return None if unsure else bool(same)

    def match_each(self, samples: Samples) -> tuple[Flags, Flags]:
        """Which are of this series, and of which too little lies among these bars to say no."""
        bars = np.searchsorted(self._times, samples.ends) - 1
        own_ends = self._times[bars] + self._candles.bar_length
        shared = (bars >= 0) & (own_ends > samples.opens) & ~np.isnan(samples.closes)
        count, theirs = shared.sum(axis=1), samples.closes
        low, high, close = (self._candles.columns[name][bars] for name in ("low", "high", "close"))
        # A bar that ends later has another close, but has been at that price.
        later, few = own_ends > samples.ends, count < _MIN_CLOSES
        # Two quiet series may be near each other, but not nearer than they are to their own means.
        spread = np.where(few, 0, close.std(axis=1, where=shared | few[:, None]) / 4)
        slack = np.maximum(np.minimum(_BASIS * close, spread[:, None]), _ROUNDING * close)
        agree = (theirs >= np.where(later, low, close) - slack) & (
            theirs <= np.where(later, high, close) + slack
        )
        agreeing = (agree & shared).sum(axis=1)
        alike = (agreeing >= _AGREEMENT * count) | _move_alike(theirs, close, shared, count)
        return np.where(few, agreeing > 0, alike), few & (agreeing == 0)


def _move_alike(theirs: Floats, ours: Floats, shared: Flags, count: Integers) -> Flags:
    """Prices that were rounded, or adjusted for a split, are still the same series."""
    order = np.argsort(~shared, axis=1, kind="stable")

    def moves_of(closes: Floats) -> Floats:
        """From each shared close to the next, and then NaN."""
        logs: Floats = np.log(np.take_along_axis(np.where(shared, closes, np.nan), order, 1))
        return np.diff(logs)

    with np.errstate(all="ignore"):
        moves = moves_of(ours)
        errors = np.abs(moves_of(theirs) - moves)
    middle = np.stack([count - 2, count - 1], axis=1).clip(min=0) // 2
    median = np.take_along_axis(np.sort(np.abs(moves)), middle, 1).mean(axis=1, keepdims=True)
    alike: Flags = (errors < _MOVE_ERROR * median).sum(axis=1) >= _AGREEMENT * (count - 1)
    return alike
