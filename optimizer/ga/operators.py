"""Children from parents: by DEAP's operators on plain lists, and by steps on whole arrays.

DEAP's `creator` classes are not used: they need `deepcopy`, and do not survive pickling.
Powers are taken with `float_power`: `**` rounds differently on a processor with AVX-512.
"""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from deap import tools
from numpy.random import Generator

from ohlcv.candles import Floats, Integers
from optimizer.ga import bulk
from optimizer.ga.space import Space
from optimizer.options import SearchOptions

_CROWDING = 2.0  # the higher, the nearer a child's gene lies to one parent's
_MIN_SHIFT = 0.1  # of the difference between two members; the most is all of it
_SPREAD = 4.0  # a child's mutations are up to this many times longer or shorter than sigma
# The numbers of children from which on `bulk` stands in for DEAP's loops, with the same result.
_MANY_SELECTED, _MANY_CROSSED = 512, 32

_Cross = Callable[[Floats], Floats]  # of each row and the next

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


def tournament_winners(population: int, count: int, size: int) -> Integers:
    """Their ranks. Call it inside `drawing_from`."""
    if count >= _MANY_SELECTED:
        return bulk.tournaments(population, count, size)
    # An individual is minus its rank, and is its own fitness. So DEAP never compares a NaN.
    winners = tools.selTournament(list(range(0, -population, -1)), count, size, fit_attr="real")
    return -np.fromiter(winners, np.int64, count)


def _in_pairs(cross: Callable[..., object], *settings: object) -> _Cross:
    def crossed(parents: Floats) -> Floats:
        genes = parents.tolist()
        for first in range(0, len(genes), 2):
            cross(genes[first], genes[first + 1], *settings)
        return np.array(genes)

    return crossed


# For numbers, and for options.
_IN_BULK: tuple[_Cross, _Cross] = partial(bulk.cross_bounded, eta=_CROWDING), bulk.cross_uniformly
_IN_PAIRS = (
    _in_pairs(tools.cxSimulatedBinaryBounded, _CROWDING, 0.0, 1.0),
    _in_pairs(tools.cxUniform, 0.5),
)


class Operators:
    """Makes children of a population, whose positions are given from best to worst."""

    def __init__(self, space: Space, options: SearchOptions) -> None:
        self._options = options
        self._is_choice = np.array([bool(gene.options) for gene in space.genes], dtype=bool)
        self._kinds = np.flatnonzero(~self._is_choice), np.flatnonzero(self._is_choice)
        # A gene with few values needs a longer step, or a mutation would seldom change it.
        self._least = (0.5 / np.array([gene.size for gene in space.genes], dtype=np.float64)) ** 2

    def crossed(self, population: Floats, count: int) -> Floats:
        """Children of pairs that won tournaments. Call it inside `drawing_from`."""
        even, size = count + count % 2, self._options.tournament_size
        children = population.take(tournament_winners(len(population), even, size), axis=0)
        crosses = _IN_BULK if count >= _MANY_CROSSED else _IN_PAIRS
        for columns, cross in zip(self._kinds, crosses, strict=True):
            if len(columns):
                children[:, columns] = cross(children.take(columns, axis=1))
        return children[:count]

    def shifted(self, population: Floats, count: int, draws: Generator) -> Floats:
        """Leaders, with some genes moved by a share of the difference between two members.

        Such steps shrink as the population gathers, and follow the ridges that it lies along.
        """
        # Each doubling of the rank is as likely, so the very best get many children, but not all.
        ranks = np.float_power(len(population) + 1, draws.random(count)).astype(np.intp) - 1
        leaders = population.take(ranks, axis=0, mode="clip")
        one, other = population.take(draws.integers(len(population), size=(2, count)), axis=0)
        moved = np.subtract(one, other, out=other)
        moved *= np.float_power(_MIN_SHIFT, draws.random((count, 1)))
        moved += leaders
        moved[:, self._kinds[1]] = one[:, self._kinds[1]]
        return np.where(draws.random(out=one) < draws.random((count, 1)), moved, leaders)

    def mutated(self, children: Floats, scale: float, draws: Generator) -> Floats:
        """With mutations of mixed lengths, which `scale` stretches, and within bounds."""
        lengths = self._options.sigma * np.float_power(_SPREAD, draws.uniform(-1, 1, len(children)))
        mutants = draws.random(children.shape)
        (hit,) = (mutants.ravel() < self._options.mutation_rate).nonzero()
        rows, columns = np.divmod(hit, children.shape[1])
        steps = scale * np.sqrt(lengths[rows] ** 2 + self._least[columns])
        steps *= draws.standard_normal(len(hit))
        mutants[:] = children
        new = np.where(self._is_choice[columns], draws.random(len(hit)), mutants.take(hit) + steps)
        mutants.put(hit, new)
        return mutants.clip(0.0, 1.0, out=mutants)
