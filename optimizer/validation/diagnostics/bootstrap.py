"""How far the held-out figures could be from the truth, by the stationary bootstrap.

The tests hold `resample` and `block_length` to `arch`, which takes over a second to import.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ohlcv.candles import Floats, Integers
from optimizer.replays import Replays, slice_starts
from optimizer.study import Solution
from optimizer.validation.diagnostics.deflated_sharpe import (
    minimum_track_record,
    moments_of,
    probabilistic_sharpe,
)
from optimizer.validation.searches import derive_seed

CONFIDENCE = 0.95
RESAMPLES = 1000

_SLICES = 2048  # more returns than this are resampled in runs, so that the time is bounded
_MIN_RETURNS = 20
_RESAMPLING = 5  # the purpose of the seed


@dataclass(frozen=True, kw_only=True)
class Interval:
    value: float  # as measured
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Intervals:
    """Of the held-out bars, with symbols that are traded apart weighted equally."""

    confidence: float
    sharpe: Interval  # yearly
    total_return: Interval
    block_bars: float  # the mean length of the stretches that were resampled
    trades: int
    years: float
    probability: float  # the probabilistic Sharpe ratio against zero
    years_needed: float | None  # for that to reach `confidence`; None if the ratio is not positive


def intervals(solution: Solution) -> Intervals | None:
    """None with no hold-out, with one too short to resample, or with no trade in it."""
    study = solution.study
    held = [(part.candles, part.held) for part in study.parts.values() if part.held]
    if not held:
        return None
    replays = Replays(study.rules, held, study.costs)
    replayed = replays.of(solution.winner)
    return bootstrap(
        replays.returns(replayed),
        years=replays.years,
        trades=sum(len(replay.trades) for replay in replayed),
        seed=derive_seed(study.seed, _RESAMPLING),
    )


def bootstrap(returns: Floats, *, years: float, trades: int, seed: int) -> Intervals | None:
    if len(returns) < _MIN_RETURNS or (moments := moments_of(returns)) is None:
        return None
    starts = slice_starts(len(returns), min(len(returns), _SLICES))
    counts = np.diff(starts, append=len(returns))
    sums, squares = np.add.reduceat(returns, starts), np.add.reduceat(returns * returns, starts)
    growths, a_year = np.multiply.reduceat(1 + returns, starts), len(returns) / years

    def figures(rows: np.ndarray) -> Floats:
        count, total = counts[rows].sum(), sums[rows].sum()
        variance = (squares[rows].sum() - total * total / count) / (count - 1)
        sharpe = total / count * math.sqrt(a_year / variance) if variance > 0 else 0.0
        return np.array([sharpe, growths[rows].prod() - 1])

    with np.errstate(all="ignore"):  # a few trades leave stretches with no variance
        length = block_length(sums)
    block, rows = math.ceil(length) if length > 1 else 1, np.arange(len(starts))
    random = np.random.default_rng(seed)
    tail = (1 - CONFIDENCE) / 2
    drawn = [figures(resample(len(rows), block, random)) for _ in range(RESAMPLES)]
    lows, highs = np.quantile(drawn, [tail, 1 - tail], axis=0).tolist()
    sharpe, total_return = (
        Interval(value=value, low=low, high=high)
        for value, low, high in zip(figures(rows).tolist(), lows, highs, strict=True)
    )
    needed = minimum_track_record(moments, confidence=CONFIDENCE) / a_year
    return Intervals(
        confidence=CONFIDENCE,
        sharpe=sharpe,
        total_return=total_return,
        block_bars=block * len(returns) / len(starts),
        trades=trades,
        years=years,
        probability=probabilistic_sharpe(moments),
        years_needed=needed if math.isfinite(needed) else None,
    )


def resample(count: int, block: int, random: np.random.Generator) -> Integers:
    """So many rows, in runs of a mean length that wrap around (Politis and Romano 1994)."""
    jumps, rows = random.integers(count, size=count), np.arange(count)
    starts = np.maximum.accumulate(rows * (random.random(count) <= 1 / block))
    drawn: Integers = (jumps[starts] + rows - starts) % count
    return drawn


def block_length(values: Floats) -> float:
    """The mean length that suits their autocorrelation (Politis and White 2004)."""
    count, x = len(values), values - values.mean()
    run = max(5, int(math.log10(count)))
    most = math.ceil(math.sqrt(count)) + run
    products = np.array([x[lag:] @ x[: count - lag] for lag in range(most + 1)])
    sizes = np.sqrt([(x[n:] @ x[n:]) * (x[:-n] @ x[:-n]) for n in range(1, most + 2)])
    slight = np.abs(products) / sizes < 2 * math.sqrt(math.log10(count) / count)
    # The lags that count end with the first run of slight correlations.
    last = next((lag for lag in range(most - run + 1) if slight[lag : lag + run].all()), most)
    lags = np.arange(1, min(2 * max(last, 1), most) + 1)
    weighted = 2 * np.minimum(1, 2 * (1 - lags / lags[-1])) * products[lags]
    length = (count * (lags @ weighted / (products[0] + weighted.sum())) ** 2) ** (1 / 3)
    return float(min(length, math.ceil(min(3 * math.sqrt(count), count / 3))))
