"""The genetic algorithm for rules.

A good rule's conditions are each worth little alone, and less than a long rule that fits the noise.
So parents are not simply the best. Of the rules with one idea only the best lives on, and it
competes with those that have as many conditions and trade about as often, and so pay as much.
An idea that has had many children gives way to others, so no one peak uses the search up.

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

POPULATION, GENERATIONS, MIN_TRADES = 1024, 64, 30  # the defaults, where other searches differ

# Chosen on the benchmark's tuning seeds.
DOUBT = 25  # trades, with which a score counts for half: so few seldom earn it but by luck
_IMMIGRANTS, _CROSSED = 0.25, 0.05  # of a generation
_KINDS = 2  # the best of a kind stands level with this rank among all, and its next best with twice
_BUSY = 600  # trades, from which all rules are of one kind
_LEADERS = 10  # so many of the first members are about as likely to be parents
_TIRING = 60  # children, after which an idea's chance of more is halved
_INHERITED = 0.5  # of that count, by a better rule with the same idea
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
        """The scores, each made worse by what its rule's parts must earn, and for few trades."""
        trades = batch.metrics[..., COLUMN["trades"]].sum(axis=0).clip(min=1)
        hurdles = self.genomes.hurdles(self.genomes.of(batch.values)) * (1 + DOUBT / trades)
        better = [each.better for each in self.trials.objective.objectives]
        scores = batch.scores.reshape(len(hurdles), len(better))
        return np.reshape(scores / hurdles[:, None] ** np.sign(scores * better), batch.scores.shape)

    def _untried_simplifications(self) -> Floats:
        genomes = self.genomes
        values = genomes.values(genomes.simplified(genomes.of(self.trials.leader.values)[0]))
        return values[self.trials.seen.new_rows(digests_of(values))]

    def _select_survivors(self, batch: Batch, begins: bool) -> None:
        size, genomes, old = self.options.population, self.genomes, self._population
        if begins and len(old.values):
            values = old.values.copy()
            values[:, -1] += size * _chances(values[:, -1])
            kept = math.ceil(self.options.elite_fraction * size)
            old = old._replace(values=values).take(slice(kept))
        # A member has one more column than a candidate: how many children its idea has had.
        pool = join([old, batch._replace(values=np.pad(batch.values, ((0, 0), (0, 1))))])
        order, _ = self.trials.objective.rank(pool.metrics, self._merits(pool))
        spelled = genomes.of(pool.values[order])
        _, best, ideas = np.unique(genomes.ideas(spelled), return_index=True, return_inverse=True)
        inherited = np.bincount(ideas, pool.values[order, -1]) * _INHERITED
        pool.values[order[best], -1] = np.maximum(pool.values[order[best], -1], inherited)
        order, spelled = order[np.sort(best)], spelled[np.sort(best)]

        trades = pool.metrics[:, order, COLUMN["trades"]].mean(axis=0)
        kinds = 64 * genomes.sizes(spelled) + np.log2(1 + trades.clip(max=_BUSY)).astype(np.int64)
        ranks = np.arange(len(order))
        qualified = self.trials.objective.qualified(pool.metrics[:, order], pool.scores[order])
        standing = np.where(qualified, np.minimum(ranks, _KINDS * (1 + _ranks_in(kinds))), np.inf)
        self._population = pool.take(order[np.argsort(standing, kind="stable")[:size]])
        self._unfilled = len(self._untried_simplifications())

    def _breed(self, candidates: Candidates, draws: Generator) -> None:
        if self._unfilled:
            return candidates.offer(simpler := self._untried_simplifications(), simpler)
        genomes, options, members = self.genomes, self.options, self._population.values
        parents, chances = genomes.of(members), _chances(members[:, -1])
        places = candidates.size - round(_IMMIGRANTS * candidates.size)
        with drawing_from(candidates.source):
            crossed = self._crossed(parents, math.ceil(_CROSSED * places))
        for _ in range(_ROUNDS):
            if (wanted := places - len(candidates.values)) <= 0:
                break
            chosen = draws.choice(len(parents), 3 * wanted // 2 + 16, p=chances)
            children = genomes.mutated(parents[chosen], options.sigma, draws)
            again = draws.random(len(children)) < 1 - (1 - options.mutation_rate) ** genomes.entries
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
                values = self.genomes.values(
                    self.genomes.drawn(3 * candidates.missing // 2 + 16, draws)
                )
                candidates.offer(values, values)


def _chances(children: Floats) -> Floats:
    """Of being a parent, for members from first to last that have had so many children."""
    weights = 0.5 ** np.minimum(children / _TIRING, 30) / (np.arange(len(children)) + _LEADERS)
    return np.asarray(weights / weights.sum())


def _ranks_in(groups: Integers) -> Integers:
    """For each element, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks
