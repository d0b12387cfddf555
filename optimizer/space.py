"""The candidates that a strategy's genes allow.

A search moves through positions from 0 to 1, one for each gene, and each gene's domain says what
value a position stands for. So the operators know nothing of ranges, steps or scales.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from features.domain import Domain
from ohlcv.candles import Floats


@dataclass(frozen=True)
class Space:
    genes: tuple[Domain, ...]

    @property
    def size(self) -> float:
        return math.prod(float(gene.size) for gene in self.genes)

    @property
    def defaults(self) -> Floats:
        """A population of one."""
        return self.matrix([[gene.default for gene in self.genes]])

    def matrix(self, rows: Sequence[Sequence[float]]) -> Floats:
        """Rows as a matrix, of the right shape even with no rows or no genes."""
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self.genes))

    def values(self, positions: Floats) -> Floats:
        values = np.empty_like(positions)
        for column, gene in enumerate(self.genes):
            values[:, column] = list(map(gene.from_unit, positions[:, column].tolist()))
        return values

    def positions(self, values: Floats) -> Floats:
        positions = np.empty_like(values)
        for column, gene in enumerate(self.genes):
            positions[:, column] = list(map(gene.to_unit, values[:, column].tolist()))
        return positions

    def everything(self) -> Floats:
        """Every candidate of a space that is small enough to list."""
        axes = [gene.spread(int(gene.size)).tolist() for gene in self.genes]
        return self.matrix(list(itertools.product(*axes)))


def keys(values: Floats) -> list[bytes]:
    """A key for each candidate, equal for equal candidates."""
    return [row.tobytes() for row in values + 0.0]  # adding zero turns -0.0 into 0.0
