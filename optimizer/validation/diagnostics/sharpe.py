"""How sure a Sharpe ratio is, after Bailey and López de Prado (2012 and 2014).

Every ratio here is per period, not yearly, and kurtosis is raw: 3 for normal returns.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ohlcv.candles import Floats

_NORMAL = NormalDist()


class Moments(NamedTuple):
    sharpe: float
    periods: int
    skew: float = 0.0
    kurtosis: float = 3.0

    @property
    def variance(self) -> float:
        """Of the measured ratio, times the periods less one. Two-valued returns can make it 0."""
        return max(1 - self.skew * self.sharpe + (self.kurtosis - 1) / 4 * self.sharpe**2, 1e-12)


def moments_of(returns: Floats) -> Moments | None:
    """None if the returns are all the same."""
    if len(returns) < 2 or not (deviation := float(returns.std())) > 1e-6 * abs(returns.mean()):
        return None
    scaled = (returns - returns.mean()) / deviation
    squares = scaled * scaled
    sharpe = float(returns.mean() / returns.std(ddof=1))
    return Moments(
        sharpe, len(returns), float(np.mean(squares * scaled)), float(np.mean(squares**2))
    )


def probabilistic_sharpe(record: Moments, benchmark: float = 0.0) -> float:
    """The confidence that the true ratio is above the benchmark."""
    error = math.sqrt(record.variance / (record.periods - 1))
    return _NORMAL.cdf((record.sharpe - benchmark) / error)


def minimum_track_record(
    record: Moments, benchmark: float = 0.0, *, confidence: float = 0.95
) -> float:
    """The periods that such returns need to reach that confidence. Infinite if they never do."""
    if record.sharpe <= benchmark:
        return math.inf
    return 1 + record.variance * (_NORMAL.inv_cdf(confidence) / (record.sharpe - benchmark)) ** 2


def expected_maximum(trials: float, variance: float = 1.0) -> float:
    """The best ratio to expect of so many independent trials with no skill."""
    if trials <= 1:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    # The approximation dips below zero just above one trial.
    return math.sqrt(variance) * max(0.0, (1 - np.euler_gamma) * near + np.euler_gamma * far)
