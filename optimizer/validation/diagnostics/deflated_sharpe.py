"""The winner's Sharpe ratio, set against the best that its run's trials would show by luck.

The formulas are those of Bailey and López de Prado (2012 and 2014). In them every ratio is per
period, not yearly, and kurtosis is raw: 3 for normal returns.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ohlcv.candles import Floats
from optimizer.replays import Replays
from optimizer.study import Solution
from optimizer.validation.diagnostics.sample import Sample
from optimizer.validation.searches import derive_seed

_NORMAL = NormalDist()
_DRAWS = 2000
_GROUPS = 4  # into which the sample is cut, to see how fast the best grows with the trials
_DEFLATING = 4  # the purpose of the seed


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


def probabilistic_sharpe(moments: Moments, benchmark: float = 0.0) -> float:
    """The confidence that the true ratio is above the benchmark."""
    error = math.sqrt(moments.variance / (moments.periods - 1))
    return _NORMAL.cdf((moments.sharpe - benchmark) / error)


def minimum_track_record(
    moments: Moments, benchmark: float = 0.0, *, confidence: float = 0.95
) -> float:
    """The periods that such returns need to reach that confidence. Infinite if they never do."""
    if moments.sharpe <= benchmark:
        return math.inf
    return 1 + moments.variance * (_NORMAL.inv_cdf(confidence) / (moments.sharpe - benchmark)) ** 2


def expected_maximum(trials: float, variance: float = 1.0) -> float:
    """The best ratio to expect of so many independent trials with no skill."""
    if trials <= 1:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    # The approximation dips below zero just above one trial.
    return math.sqrt(variance) * max(0.0, (1 - np.euler_gamma) * near + np.euler_gamma * far)


@dataclass(frozen=True, kw_only=True)
class Deflation:
    """Sharpe ratios are yearly, and on the training bars."""

    probability: float | None  # the deflated Sharpe ratio; None where `sharpe` is
    sharpe: float | None  # the winner's; None if its returns never vary
    benchmark_sharpe: float  # what the best of the effective trials would show by luck
    trials: int
    effective_trials: float  # as many independent ones
    sharpe_deviation: float  # between the trials, and at least what sampling alone gives


def deflate(solution: Solution, sample: Sample) -> Deflation:
    study = solution.study
    replays = Replays.on_training(study)
    moments = moments_of(replays.returns(replays.of(solution.winner)))
    random = np.random.default_rng(derive_seed(study.seed, _DEFLATING))
    effective = effective_trials(sample.sums, len(solution.trials), random)
    yearly = math.sqrt(replays.periods / replays.years)
    active = solution.trials["trades"] >= study.options.min_trades
    sharpes = solution.trials["sharpe"][active].dropna()
    # Trials that are alike spread less than independent ones would, and `effective` has already
    # allowed for that. So the spread is at least the sampling error of one.
    spread = float(np.var(sharpes / yearly, ddof=1)) if len(sharpes) > 1 else 0.0
    if study.rules.grammar:  # random rules differ mostly in what they pay, which is no luck
        spread = 0.0
    variance = max(spread, 1 / (replays.periods - 1))
    benchmark = expected_maximum(effective, variance)
    return Deflation(
        probability=None if moments is None else probabilistic_sharpe(moments, benchmark),
        sharpe=None if moments is None else moments.sharpe * yearly,
        benchmark_sharpe=benchmark * yearly,
        trials=len(solution.trials),
        effective_trials=effective,
        sharpe_deviation=math.sqrt(variance) * yearly,
    )


def effective_trials(returns: Floats, trials: int, random: np.random.Generator) -> float:
    """How many independent trials would have the same expected best, if none had any skill.

    `returns` has a column for each of a sample of the trials. With no skill their Sharpe ratios are
    jointly normal and correlated as the returns are, so their best can be simulated. From the
    sample to all the trials, the number grows by the power at which it grew from a part of the
    sample to the whole. Growth slows as a space fills up, so that errs towards too many.
    """
    centred = returns - returns.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    centred = centred[:, lengths > 0] / lengths[lengths > 0]
    size = centred.shape[1]
    if size < min(trials, 2 * _GROUPS):  # too few to tell, so each counts in full
        return float(trials)
    null_sharpes = random.standard_normal((_DRAWS, len(centred))) @ centred
    # What all share adds only noise to the mean best.
    null_sharpes -= null_sharpes.mean(axis=1, keepdims=True)
    whole = _trials_for(float(null_sharpes.max(axis=1).mean()), size)
    if size >= trials:
        return whole
    each = size // _GROUPS
    groups = null_sharpes[:, : each * _GROUPS].reshape(_DRAWS, _GROUPS, each)
    part = _trials_for(float(groups.max(axis=2).mean()), each)
    power = min(max(math.log(whole / part) / math.log(size / each), 0.0), 1.0)
    return whole * math.pow(trials / size, power)


def _trials_for(best: float, most: int) -> float:
    """The inverse of `expected_maximum`."""
    low, high = 1.0, float(most)
    while high > low * 1.0001:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if expected_maximum(middle) < best else (low, middle)
    return high if best > 1e-9 else 1.0
