"""The candidates that a strategy's genes and constraints allow.

A search moves through positions from 0 to 1, one for each gene, and each gene's domain says what
value a position stands for. So the operators know nothing of ranges, steps or scales.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from features.genes.constraints import Constraint, Mask, all_hold, clauses, genes_of, tied_to
from features.genes.domain import Domain
from features.graph.node import Node
from ohlcv.candles import Floats

_LISTED = 1 << 21  # the most combinations of tied genes that are gone through one by one
# Beyond that, they are drawn until enough are allowed: in rounds, each of which combines a few
# values of each gene in many ways.
_ROUNDS, _VALUES, _COMBINATIONS = 16, 1 << 10, 1 << 15
_TABULATED = 1 << 12  # the most values of a gene with steps that are looked up, not computed
_BLOCK = 1 << 10

T = TypeVar("T", bound=np.generic)


@dataclass(frozen=True)
class _Group:
    """Genes that constraints tie together, or one that is free. Groups are independent."""

    genes: tuple[Domain, ...]
    conditions: tuple[Node, ...]

    @cached_property
    def size(self) -> float:
        """Exact, unless its genes are tied and have too many values to go through."""
        return float(len(self.rows)) if self._listed else self._combinations

    @cached_property
    def rows(self) -> Floats:
        """Every combination that is allowed."""
        axes = np.meshgrid(*(g.spread(int(g.size)) for g in self.genes), indexing="ij", copy=False)
        allowed = self._allows(axes)
        return np.column_stack([axis[allowed] for axis in axes])

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Allowed combinations, with repeats. There are none if none were found."""
        found = self.rows if self._listed else self._find(count, random)
        if self._listed or len(found) < count:
            return found[random.integers(len(found), size=count)] if len(found) else found
        return found[:count]

    @property
    def _combinations(self) -> float:
        return math.prod(float(gene.size) for gene in self.genes)

    @property
    def _listed(self) -> bool:
        return bool(self.conditions) and self._combinations <= _LISTED

    def _allows(self, columns: Sequence[Floats]) -> Mask:
        by_name = {gene.name: column for gene, column in zip(self.genes, columns, strict=True)}
        return np.broadcast_to(all_hold(self.conditions, by_name), columns[0].shape)

    def _find(self, count: int, random: np.random.Generator) -> Floats:
        def values(gene: Domain, size: int) -> Floats:
            return _values(gene, random.random(size))

        if not self.conditions:
            return np.column_stack([values(gene, count) for gene in self.genes])
        found = np.empty((0, len(self.genes)))
        for _ in range(_ROUNDS):
            if len(found) < count:
                tried = [random.choice(values(g, _VALUES), _COMBINATIONS) for g in self.genes]
                found = np.concatenate([found, np.column_stack(tried)[self._allows(tried)]])
        return found


@dataclass(frozen=True)
class Space:
    genes: tuple[Domain, ...]
    constraints: tuple[Constraint, ...] = ()

    @cached_property
    def size(self) -> float:
        """How many candidates there are, or at most, where tied genes have very many values."""
        sizes = [group.size for group in self._groups]
        return math.prod(sizes) if all(sizes) else 0

    @property
    def defaults(self) -> Floats:
        """A population of one."""
        return self.matrix([[gene.default for gene in self.genes]])

    def matrix(self, rows: Sequence[Sequence[float]]) -> Floats:
        """Rows as a matrix, of the right shape even with no rows or no genes."""
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self.genes))

    def values(self, positions: Floats) -> Floats:
        """Each gene's `from_unit` of positions from 0 to 1."""
        values = in_blocks(self._even_values, positions)
        for column, gene in self._uneven:
            values[:, column] = _values(gene, positions[:, column])
        return values

    def positions(self, values: Floats) -> Floats:
        positions = np.empty_like(values)
        for column, gene in enumerate(self.genes):
            positions[:, column] = _positions(gene, values[:, column])
        return positions

    def allows(self, values: Floats) -> Mask:
        """Which of these candidates meet the constraints."""
        by_name = {gene.name: values[:, column] for column, gene in enumerate(self.genes)}
        return np.broadcast_to(all_hold((c.node for c in self.constraints), by_name), len(values))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Uniform draws from the allowed candidates, or no rows if none can be found."""
        values = np.empty((count, len(self.genes)))
        for group in self._groups:
            if not len(rows := group.draw(count, random)):
                return values[:0]
            values[:, self._columns(group)] = rows
        return values

    def everything(self) -> Floats:
        """Every allowed candidate of a space that is small enough to list."""
        if not self.size:  # though a free gene may have endless values
            return self.matrix([])
        values = np.zeros((1, len(self.genes)))
        for group in self._groups:
            rows = np.tile(group.rows, (len(values), 1))
            values = np.repeat(values, len(group.rows), axis=0)
            values[:, self._columns(group)] = rows
        return values

    def explain_emptiness(self) -> str:
        """That no candidate meets the constraints, and what to do."""
        names = genes_of(each.node for each in self.constraints)
        ranges = "; ".join(f"{g.name} is {g.describe()}" for g in self.genes if g.name in names)
        return (
            f"No values of the parameters {'were found to ' if self.size else ''}meet the "
            f"constraints ({'; '.join(each.text for each in self.constraints)}), where {ranges}. "
            "Widen the ranges, or loosen the constraints."
        )

    def _even_values(self, positions: Floats) -> Floats:
        lows, spans, highs, counted = self._scales
        values = positions * spans
        values = np.where(counted, np.floor(values), values)
        values += lows
        np.minimum(values, highs, out=values)
        np.copyto(values, highs, where=positions >= 1)
        return values

    @cached_property
    def _scales(self) -> tuple[Floats, Floats, Floats, Mask]:
        """What `_values` works out for a gene with evenly spread values, for all genes at once."""
        lows, highs, sizes = (
            np.array([(g.low, g.high, g.size) for g in self.genes]).reshape(-1, 3).T
        )
        counted = sizes < math.inf
        return lows.copy(), np.where(counted, sizes, highs - lows), highs.copy(), counted

    @cached_property
    def _uneven(self) -> list[tuple[int, Domain]]:
        return [(column, g) for column, g in enumerate(self.genes) if g.step or g.kept or g.log]

    @cached_property
    def _groups(self) -> list[_Group]:
        conditions = clauses(self.constraints)
        groups: list[_Group] = []
        for gene in self.genes:
            if not any(gene in group.genes for group in groups):
                tied = tied_to([gene.name], conditions)
                names = genes_of(tied) | {gene.name}
                groups.append(_Group(tuple(g for g in self.genes if g.name in names), tuple(tied)))
        return groups

    def _columns(self, group: _Group) -> list[int]:
        return [self.genes.index(gene) for gene in group.genes]


def in_blocks(function: Callable[[Floats], NDArray[T]], rows: Floats) -> NDArray[T]:
    """`function(rows)`, a few at a time, so that its arrays stay in the processor's cache."""
    if len(rows) <= _BLOCK:
        return function(rows)
    return np.concatenate([function(rows[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK)])


def _values(gene: Domain, positions: Floats) -> Floats:
    """`gene.from_unit` of many positions from 0 to 1."""
    if gene.size == math.inf and not gene.log:
        values = np.minimum(gene.low + positions * (gene.high - gene.low), gene.high)
        return np.where(positions < 1, values, gene.high)
    if gene.size < math.inf:
        places = np.minimum(np.floor(positions * gene.size), gene.size - 1)
        if not (gene.step or gene.kept):
            return gene.low + places
        if gene.size <= _TABULATED:
            return _table(gene)[places.astype(np.intp)]
        return np.array(list(map(gene.from_unit, positions.tolist())), dtype=np.float64)
    # NumPy's `exp` rounds differently on different processors.
    low, high = math.log(gene.low), math.log(gene.high)
    powers = (low + positions * (high - low)).tolist()
    values = np.fromiter(map(math.exp, powers), np.float64, len(powers)).clip(gene.low, gene.high)
    return np.where(positions <= 0, gene.low, np.where(positions < 1, values, gene.high))


def _positions(gene: Domain, values: Floats) -> Floats:
    """`gene.to_unit` of many values."""
    if gene.kept or gene.log:
        return np.array(list(map(gene.to_unit, values.tolist())), dtype=np.float64)
    if gene.size < math.inf:
        return (np.rint((values - gene.low) / (gene.step or 1)) + 0.5) / gene.size
    return (values - gene.low) / (gene.high - gene.low)


@lru_cache(maxsize=256)
def _table(gene: Domain) -> Floats:
    return gene.spread(_TABULATED)
