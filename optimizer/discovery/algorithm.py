"""The genetic algorithm for rules.

A good rule's conditions are each worth little alone, and less than a long rule that fits the noise.
So parents are not simply the best. Of the rules with one idea only the best lives on, and it
competes with those that have as many conditions and trade about as often, and so pay as much.

A new leader is at once tried without each of its parts, in a further step of its generation. So
whenever the search ends, every part of the winner has earned its place.
"""

from __future__ import annotations

import math

import numpy as np
from deap import tools
from numpy.random import Generator

from ohlcv.candles import Floats, Integers
from ohlcv.support.errors import InputError
from optimizer.discovery.genome import Genomes
from optimizer.ga.algorithm import Candidates, GeneticSearch
from optimizer.ga.operators import drawing_from, tournament_winners
from optimizer.ga.seen import digests_of
from optimizer.ga.trials import Batch, Trials, join
from optimizer.objectives.constraints import COLUMN
from optimizer.options import SearchOptions
from strategy.rules import Rules

POPULATION, MIN_TRADES = 1024, 30  # the defaults that differ from another search's

_IMMIGRANTS, _CROSSED = 0.15, 0.1  # of a generation
_CELLS = 6  # the best of a kind ranks with so many of the best of all
_ROUNDS = 8  # of breeding or drawing, before a generation is left short


def algorithm_for(rules: Rules) -> type[GeneticSearch]:
    return RuleSearch if rules.grammar else GeneticSearch


class RuleSearch(GeneticSearch):
    def __init__(
        self, rules: Rules, options: SearchOptions, seed: int, *, from_defaults: bool = True
    ) -> None:
        super().__init__(rules, options, seed, from_defaults=from_defaults)
        self.genomes = genomes = Genomes(rules)
        self.trials = Trials(self.space, options.ranking, self._merits)
        warm = self.space.matrix(options.warm_values(rules.genes))
        if not np.array_equal(genomes.values(genomes.of(warm)), warm):
            raise InputError(
                "The warm start is no rule of this discovery. Name a discovery with the same "
                "families, blocks and bar length."
            )

    @property
    def _width(self) -> int:
        return self._unfilled or self.options.population

    def _merits(self, batch: Batch) -> Floats:
        """The scores, each made worse by what its rule's parts must earn."""
        hurdles = self.genomes.hurdles(self.genomes.of(batch.values))
        better = [each.better for each in self.trials.objective.objectives]
        scores = batch.scores.reshape(len(hurdles), len(better))
        return np.reshape(scores / hurdles[:, None] ** np.sign(scores * better), batch.scores.shape)

    def _untried_simplifications(self) -> Floats:
        genomes = self.genomes
        values = genomes.values(genomes.simplified(genomes.of(self.trials.leader.values)[0]))
        return values[self.trials.seen.new_rows(digests_of(values))]

    def _select_survivors(self, batch: Batch, begins: bool) -> None:
        size = self.options.population
        share = self.options.elite_fraction if begins else 1
        pool = join([self._population.take(slice(math.ceil(share * size))), batch])
        order, _ = self.trials.objective.rank(pool.metrics, self._merits(pool))
        genomes = self.genomes.of(pool.values[order])
        best = np.sort(np.unique(self.genomes.ideas(genomes), return_index=True)[1])
        order, genomes = order[best], genomes[best]

        trades = pool.metrics[:, order, COLUMN["trades"]].mean(axis=0)
        kinds = 64 * self.genomes.sizes(genomes) + np.log2(1 + trades).astype(np.int64)
        ranks = np.arange(len(order))
        qualified = self.trials.objective.qualified(pool.metrics[:, order], pool.scores[order])
        standing = np.where(qualified, np.minimum(ranks, _CELLS * (1 + _ranks_in(kinds))), np.inf)
        self._population = pool.take(order[np.argsort(standing, kind="stable")[:size]])
        self._unfilled = len(self._untried_simplifications())

    def _breed(self, candidates: Candidates, draws: Generator) -> None:
        if self._unfilled:
            return candidates.offer(simpler := self._untried_simplifications(), simpler)
        genomes, options = self.genomes, self.options
        parents = genomes.of(self._population.values)
        places = candidates.size - round(_IMMIGRANTS * candidates.size)
        with drawing_from(candidates.source):
            crossed = self._crossed(parents, math.ceil(_CROSSED * places))
        for _ in range(_ROUNDS):
            if (wanted := places - len(candidates.values)) <= 0:
                break
            # Each doubling of the rank is as likely.
            ranks = ((len(parents) + 1) ** draws.random(2 * wanted + 16)).astype(np.intp) - 1
            children = genomes.mutated(
                parents[ranks.clip(max=len(parents) - 1)], options.sigma, draws
            )
            again = draws.random(len(children)) < 1 - (1 - options.mutation_rate) ** genomes.side
            children[again] = genomes.mutated(children[again], options.sigma, draws)
            values = genomes.values(genomes.tidied(np.vstack([crossed, children])))
            candidates.offer(values, values, wanted)
            crossed = crossed[:0]

    def _crossed(self, parents: Integers, count: int) -> Integers:
        """Children that have some parts of each of two parents."""
        chosen = tournament_winners(len(parents), count + count % 2, self.options.tournament_size)
        children = parents[chosen].tolist()
        for one, other in zip(children[::2], children[1::2], strict=True):
            # Its entry is turned round, or two short ones would only ever swap their first tests.
            other[: self.genomes.entries] = other[self.genomes.entries - 1 :: -1]
            tools.cxUniform(one, other, 0.5)
        return np.array(children, dtype=np.int64).reshape(-1, parents.shape[1])

    def _immigrate(self, candidates: Candidates, draws: Generator) -> None:
        if self.genomes.grammar.original and not len(self.trials):  # it competes in each fold too
            candidates.offer(self.space.defaults, self.space.defaults)
        for _ in range(_ROUNDS):
            if candidates.missing:
                values = self.genomes.values(self.genomes.drawn(2 * candidates.missing + 16, draws))
                candidates.offer(values, values)


def _ranks_in(groups: Integers) -> Integers:
    """For each element, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks
