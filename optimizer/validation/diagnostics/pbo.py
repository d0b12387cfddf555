"""The probability of backtest overfitting, by combinatorially symmetric cross-validation.

The method is that of Bailey, Borwein, López de Prado and Zhu (2017).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ohlcv.candles import Floats
from optimizer.validation.diagnostics.sample import BLOCKS, Sample

_HALF = BLOCKS // 2


@dataclass(frozen=True, kw_only=True)
class Overfitting:
    """The shares are of the splits. They are None with nothing to choose from, or too few bars."""

    pbo: float | None  # where the best on one half is no better than the median on the other
    loss_probability: float | None  # where it makes no profit on the other
    candidates: int
    splits: int


def cross_validate(sample: Sample) -> Overfitting:
    slices, candidates = sample.sums.shape
    alike = (sample.sums == sample.sums[:, :1]).all()
    if alike or slices < BLOCKS:
        return Overfitting(pbo=None, loss_probability=None, candidates=candidates, splits=0)
    choices = np.arange(1 << BLOCKS)  # with a bit for each block
    halves = choices[sum(choices >> bit & 1 for bit in range(BLOCKS)) == _HALF]
    sharpes = _sharpes(sample, halves)
    # In this order, the other half of each split stands as far from the end as it from the start.
    others = sharpes[::-1]
    chosen = np.take_along_axis(others, sharpes.argmax(axis=1)[:, None], axis=1)
    ranks = (others < chosen).sum(axis=1) + ((others == chosen).sum(axis=1) + 1) / 2
    return Overfitting(
        pbo=float(np.mean(ranks <= (candidates + 1) / 2)),
        loss_probability=float(np.mean(chosen <= 0)),
        candidates=candidates,
        splits=len(halves),
    )


def _sharpes(sample: Sample, halves: np.ndarray) -> Floats:
    """In proportion to each candidate's Sharpe ratio on each half. With no trade there, it is 0."""

    def on_halves(values: np.ndarray) -> Floats:
        blocks = values.reshape(BLOCKS, len(values) // BLOCKS, -1).sum(axis=1)
        # Not a product of matrices, whose rounding could part candidates that are tied.
        early, late = _subset_sums(blocks[:_HALF]), _subset_sums(blocks[_HALF:])
        total: Floats = early[halves % len(early)] + late[halves >> _HALF]
        return total

    sums = on_halves(sample.sums)
    spread = on_halves(sample.squares) - sums * sums / on_halves(sample.counts)
    sharpes: Floats = sums / np.sqrt(np.maximum(spread, 1e-30))
    return sharpes


def _subset_sums(rows: np.ndarray) -> Floats:
    """The sum of each subset of the rows, at the index whose bits choose it."""
    sums = np.zeros((1, rows.shape[1]))
    for row in rows:
        sums = np.concatenate([sums, sums + row])
    return sums
