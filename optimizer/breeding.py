"""Children from parents, by DEAP's operators on plain lists.

DEAP's `creator` classes are not used: they need `deepcopy`, and do not survive pickling.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from deap import tools

from ohlcv.candles import Floats
from optimizer.options import SearchOptions
from optimizer.space import Space

_CROSSOVER_RATE = 0.9
_CROWDING = 2.0  # the higher, the nearer a child's gene lies to one parent's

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
    fitness: int  # from its rank, so DEAP never has to compare a NaN
    ordered: list[float]  # the positions of genes whose values have an order
    choices: list[int]  # the options that its Choice genes have


class Breeder:
    """Makes children of one population, whose positions are given from best to worst."""

    def __init__(self, space: Space, options: SearchOptions, positions: Floats) -> None:
        self._options = options
        self._is_choice = np.array([bool(gene.options) for gene in space.genes], dtype=bool)
        sizes = np.array([gene.size for gene in space.genes], dtype=np.float64)
        self._counts = sizes[self._is_choice].astype(np.int64)
        # A gene with few values needs a longer step, or a mutation would seldom change it.
        self._sigmas = np.hypot(options.sigma, 0.5 / sizes[~self._is_choice])
        ordered = positions[:, ~self._is_choice].tolist()
        choices = np.minimum(positions[:, self._is_choice] * self._counts, self._counts - 1)
        pairs = zip(ordered, choices.astype(np.int64).tolist(), strict=True)
        self._parents = [_Parent(-rank, *genes) for rank, genes in enumerate(pairs)]

    def children(self, count: int, reach: float) -> Floats:
        """Their positions. `reach` stretches the mutations. Call it inside `drawing_from`."""
        chosen = tools.selTournament(
            self._parents, count + count % 2, self._options.tournament_size
        )
        crossed = [first for first in range(0, count, 2) if random.random() < _CROSSOVER_RATE]
        rate = self._options.mutation_rate
        children = np.empty((len(chosen), len(self._is_choice)))
        if len(self._sigmas):
            ordered = [parent.ordered.copy() for parent in chosen]
            zeros, ones = [0.0] * len(self._sigmas), [1.0] * len(self._sigmas)
            sigmas = (reach * self._sigmas).tolist()
            for first in crossed:
                tools.cxSimulatedBinaryBounded(*ordered[first : first + 2], _CROWDING, zeros, ones)
            for genes in ordered:
                tools.mutGaussian(genes, zeros, sigmas, rate)
            children[:, ~self._is_choice] = np.clip(ordered, 0.0, 1.0)
        if len(self._counts):
            choices = [parent.choices.copy() for parent in chosen]
            firsts, lasts = [0] * len(self._counts), (self._counts - 1).tolist()
            for first in crossed:
                tools.cxUniform(*choices[first : first + 2], 0.5)
            for options in choices:
                tools.mutUniformInt(options, firsts, lasts, rate)
            children[:, self._is_choice] = (np.array(choices) + 0.5) / self._counts
        return children[:count]
