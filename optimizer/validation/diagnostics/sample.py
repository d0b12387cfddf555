"""A sample of a run's candidates that was chosen without regard to their returns.

Later generations were bred from what did well on all the training bars, so they do well on any half
of them too, and crowd around the winner. Only the first generation was drawn at random.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ohlcv.candles import Floats, Integers
from optimizer.ga.space import Space
from optimizer.objectives.constraints import COLUMN
from optimizer.replays import Replays, slice_starts
from optimizer.study import Solution
from optimizer.validation.searches import derive_seed

SAMPLE = 200
BLOCKS = 16

_POOL = 1024  # the most candidates that are looked through for those that trade enough
_SLICES = 64 * BLOCKS
_SAMPLING = 3  # the purpose of the seed


@dataclass(frozen=True, eq=False)
class Sample:
    """Returns on the training bars, with a row for each slice of time and a column a candidate."""

    counts: Integers
    sums: Floats
    squares: Floats


def unselected_candidates(solution: Solution) -> Floats:
    """The first generation and then more draws like it, but no more than the run had trials.

    A warm start is left out, and so are the defaults, as they may be an earlier winner too, unless
    every candidate was tried.
    """
    study = solution.study
    rules, trials = study.rules, solution.trials
    space = Space(rules.genes, rules.constraints)
    random = np.random.default_rng(derive_seed(study.seed, _SAMPLING))
    exhausted = len(trials) >= space.size
    unselected = trials if exhausted else trials[trials["generation"] == 1]
    unselected = unselected.iloc[random.permutation(len(unselected))[:_POOL]]
    values = np.empty((len(unselected), len(rules.genes)))
    for column, gene in enumerate(rules.genes):
        values[:, column] = list(map(gene.encode, unselected[f"param_{gene.name}"].tolist()))
    if exhausted:
        return values
    for chosen in (rules.defaults, *study.options.warm_values(rules.genes)):
        values = values[(values != chosen).any(1)]
    values = np.concatenate([values, space.draw(_POOL, random)])
    distinct = dict.fromkeys(map(tuple, values.tolist()))
    return space.matrix(list(distinct)[: min(len(trials), _POOL)])


def sample_of(solution: Solution) -> Sample:
    replays, pool = Replays.on_training(solution.study), unselected_candidates(solution)
    chosen: list[Floats] = []
    for start in range(0, len(pool), SAMPLE):
        batch = pool[start : start + SAMPLE]
        trades = replays.metrics(batch)[..., COLUMN["trades"]]
        chosen += list(batch[(trades.min(0) >= solution.study.options.min_trades) & trades.any(0)])
        if len(chosen) >= SAMPLE:
            break
    del chosen[SAMPLE:]

    periods = replays.periods
    starts = slice_starts(periods, min(_SLICES, periods // BLOCKS * BLOCKS or periods))
    sums, squares = np.empty((2, len(starts), len(chosen)))
    for column, individual in enumerate(chosen):
        returns = replays.returns(replays.of(individual))
        sums[:, column] = np.add.reduceat(returns, starts)
        squares[:, column] = np.add.reduceat(returns * returns, starts)
    return Sample(np.diff(starts, append=periods), sums, squares)
