"""A few closes of a series, by which it is known again when trimmed, resampled or renamed."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ohlcv.candles import Candles, Floats
from ohlcv.resample import on_utc_grid
from ohlcv.timeframes import DAY, HOUR, MINUTE, WEEK, format_instant
from ohlcv.times.periods import bar_starts

_SIZE = 64
_MIN_CLOSES = 4  # closes to tell by, since one may be of a bar that was unfinished
_AGREEMENT = 0.75  # the share that must agree, since vendors correct bars
_ROUNDING = 1e-6  # of a price, which float32 keeps
_BASIS = 0.003  # of a price, by which two exchanges may differ
_MOVE_ERROR = 0.02  # of a usual move between two closes of the sample


def sample_closes(candles: Candles) -> dict[str, float]:
    """Closes by their bars' times. They end at round times, where longer bars end too."""
    times = on_utc_grid(candles.times, candles.bar_length)
    spacing = int(times[-1] - times[0]) // (_SIZE - 1)
    unit = next((unit for unit in (WEEK, DAY, HOUR, MINUTE) if unit <= spacing), 1)
    ends = bar_starts(times[0] + spacing * np.arange(1, _SIZE - 1), unit)
    bars = np.unique([0, *np.maximum(np.searchsorted(times, ends) - 1, 0), len(times) - 1])
    closes = candles.columns["close"]
    return {format_instant(int(times[bar])): float(closes[bar]) for bar in bars}


class SeriesMatcher:
    """Tells whether samples were taken from the series that these bars are of."""

    def __init__(self, candles: Candles) -> None:
        self._candles = candles
        self._times = on_utc_grid(candles.times, candles.bar_length)

    def matches(self, sample: Mapping[str, float], bar_length: int) -> bool | None:
        """None if too little of the sample lies among these bars to say no."""
        opens = np.array([time.removesuffix("Z") for time in sample], dtype="datetime64[ns]")
        ends = opens.astype(np.int64) + bar_length
        bars = np.searchsorted(self._times, ends) - 1
        own_ends = self._times[bars] + self._candles.bar_length
        shared = (bars >= 0) & (own_ends > ends - bar_length)
        theirs = np.array(list(sample.values()), dtype=np.float64)[shared]
        low, high, close = (
            self._candles.columns[name][bars[shared]] for name in ("low", "high", "close")
        )
        # A bar that ends later has another close, but has been at that price.
        later = (own_ends > ends)[shared]
        # Two quiet series may be near each other, but not nearer than they are to their own means.
        basis = np.minimum(_BASIS * close, close.std() / 4 if len(close) >= _MIN_CLOSES else 0)
        slack = np.maximum(basis, _ROUNDING * close)
        agree = (theirs >= np.where(later, low, close) - slack) & (
            theirs <= np.where(later, high, close) + slack
        )
        if len(theirs) < _MIN_CLOSES:
            return True if agree.any() else None
        return bool(agree.mean() >= _AGREEMENT) or _move_alike(theirs, close)


def _move_alike(theirs: Floats, ours: Floats) -> bool:
    """Prices that were rounded, or adjusted for a split, are still the same series."""
    with np.errstate(all="ignore"):
        moves = np.diff(np.log(ours))
        errors = np.abs(np.diff(np.log(theirs)) - moves)
    return bool(np.mean(errors < _MOVE_ERROR * np.median(np.abs(moves))) >= _AGREEMENT)
