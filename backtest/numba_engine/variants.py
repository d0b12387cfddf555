"""Numbers for the variants of each stage, and the order in which individuals share most of them.

A *variant* is a stage's results for one value of each of its genes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from backtest.numba_engine.stages import MOST_VARIANTS, Genes
from features.domain import Domain
from ohlcv.candles import Floats, Integers


class Numbering:
    """Numbers below `total` mean the same in every call. Those from it on belong to one row."""

    def __init__(self, sets: Sequence[Genes], genes: Sequence[Domain]) -> None:
        self._grids = {
            column: gene.spread(MOST_VARIANTS)
            for column, gene in enumerate(genes)
            if gene.size == 1 or any(gene.name in (names or ()) for names in sets)
        }
        # The columns of the genes that tell no variants apart, those with the fewest values first.
        rest = (column for column in range(len(genes)) if column not in self._grids)
        self.unshared = sorted(rest, key=lambda column: genes[column].size)
        self._weights = np.zeros((len(genes), len(sets)), dtype=np.int64)
        self.counts = np.zeros(len(sets), dtype=np.int64)
        for place, names in enumerate(sets):
            columns = [column for column, gene in enumerate(genes) if gene.name in (names or ())]
            sizes = [len(self._grids[column]) for column in columns]
            self._weights[columns, place] = [math.prod(sizes[:i]) for i in range(len(sizes))]
            self.counts[place] = 0 if names is None else math.prod(sizes)
        self._starts = np.cumsum(self.counts) - self.counts
        self.total = int(self.counts.sum())

    def number(self, population: Floats) -> Integers:
        """For each row and each set of genes, the number of its variant."""
        steps = np.zeros(population.shape, dtype=np.int64)
        on_grid = np.ones(len(population), dtype=np.bool_)
        for column, grid in self._grids.items():
            steps[:, column] = step = grid[:-1].searchsorted(population[:, column])
            on_grid &= grid[step] == population[:, column]
        shared = steps @ self._weights + self._starts
        private = self.total + np.arange(shared.size).reshape(shared.shape)
        return np.where(on_grid[:, None] & (self.counts > 0), shared, private)


def sharing_order(variants: Integers, counts: Integers, cycles: Floats, others: Floats) -> Integers:
    """The rows sorted first by the stage that would cost most to keep, among those that recur.

    Columns of `others` break the ties. Neighbours then trade alike, and the processor guesses more
    of their branches.
    """
    worth = np.where(counts <= len(variants), counts * cycles, 0)
    leading = [place for place in np.argsort(-worth)[:3].tolist() if counts[place] > 1]
    key = np.zeros(len(variants), dtype=np.int64)
    for place in leading:
        key = key << 21 | variants[:, place] & (1 << 21) - 1
    return np.lexsort([*others.T[::-1], key])
