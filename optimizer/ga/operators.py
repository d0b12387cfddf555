"""Children from parents: by DEAP's operators on plain lists, and by steps on whole arrays.

DEAP's `creator` classes are not used: they need `deepcopy`, and do not survive pickling.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from deap import tools
from numpy.random import Generator

from ohlcv.candles import Floats
from optimizer.ga.space import Space
from optimizer.options import SearchOptions

_CROWDING = 2.0  # the higher, the nearer a child's gene lies to one parent's
_MIN_SHIFT = 0.1  # of the difference between two members; the most is all of it
_SPREAD = 4.0  # a child's mutations are up to this many times longer or shorter than sigma

_global_random = threading.Lock()


@contextmanager
def drawing_from(source: random.Random) -> Iterator[None]:
    """Lend `source` to the `random` module, which DEAP draws from, and put the caller's back."""
    with _global_random:
        callers = random.getstate()
        try:
            random.setstate(source.getstate())
            yield
            source.setstate(random.getstate())
        finally:
            random.setstate(callers)


class _Parent(NamedTuple):
    fitness: int  # minus its rank, so DEAP never has to compare a NaN


@lru_cache(maxsize=8)
def _parents(count: int) -> list[_Parent]:
    return [_Parent(-rank) for rank in range(count)]


def tournament_winners(population: int, count: int, size: int) -> list[int]:
    """Their ranks. Call it inside `drawing_from`."""
    return [-parent.fitness for parent in tools.selTournament(_parents(population), count, size)]


class Operators:
    """Makes children of a population, whose positions are given from best to worst."""

    def __init__(self, space: Space, options: SearchOptions) -> None:
        self._options = options
        self._is_choice = np.array([bool(gene.options) for gene in space.genes], dtype=bool)
        self._sizes = np.array([gene.size for gene in space.genes], dtype=np.float64)

    def crossed(self, population: Floats, count: int) -> Floats:
        """Children of pairs that won tournaments. Call it inside `drawing_from`."""
        size = self._options.tournament_size
        children = population[tournament_winners(len(population), count + count % 2, size)]
        bounded = partial(tools.cxSimulatedBinaryBounded, eta=_CROWDING, low=0.0, up=1.0)
        uniform = partial(tools.cxUniform, indpb=0.5)
        for columns, cross in ((~self._is_choice, bounded), (self._is_choice, uniform)):
            if columns.any():
                genes = children[:, columns].tolist()
                for first in range(0, count, 2):
                    cross(genes[first], genes[first + 1])
                children[:, columns] = genes
        return children[:count]

    def shifted(self, population: Floats, count: int, draws: Generator) -> Floats:
        """Leaders, with some genes moved by a share of the difference between two members.

        Such steps shrink as the population gathers, and follow the ridges that it lies along.
        """
        # Each doubling of the rank is as likely, so the very best get many children, but not all.
        ranks = ((len(population) + 1) ** draws.random(count)).astype(np.intp) - 1
        leaders = population[np.minimum(ranks, len(population) - 1)]
        one, other = population[draws.integers(len(population), size=(2, count))]
        shares = _MIN_SHIFT ** draws.random((count, 1))
        moved = np.where(self._is_choice, one, leaders + shares * (one - other))
        return np.where(draws.random(moved.shape) < draws.random((count, 1)), moved, leaders)

    def mutated(self, children: Floats, scale: float, draws: Generator) -> Floats:
        """With mutations of mixed lengths, which `scale` stretches, and within bounds."""
        lengths = self._options.sigma * _SPREAD ** draws.uniform(-1, 1, (len(children), 1))
        # A gene with few values needs a longer step, or a mutation would seldom change it.
        deviations = scale * np.sqrt(lengths**2 + (0.5 / self._sizes) ** 2)
        rows, columns = np.nonzero(draws.random(children.shape) < self._options.mutation_rate)
        steps = deviations[rows, columns] * draws.standard_normal(len(rows))
        mutants = children.copy()
        mutants[rows, columns] = np.where(
            self._is_choice[columns], draws.random(len(rows)), children[rows, columns] + steps
        )
        return mutants.clip(0.0, 1.0)
