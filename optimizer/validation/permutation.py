"""The permutation test, which users know as the luck test.

The bars stay real, so every rule keeps its meaning. Candidates that were drawn blindly trade them
all, and the walk-forward's winners trade the later ones. What their timing earned is then ranked
among the same returns with each bar's sign flipped at random, for all of them at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from backtest.window import Window
from ohlcv.candles import Floats
from optimizer.discovery.genome import Genomes
from optimizer.ga.space import Space
from optimizer.replays import Replays
from optimizer.study import Study
from optimizer.validation.fills import at_next_open
from optimizer.validation.searches import derive_seed
from optimizer.validation.timing import Timing

CANDIDATES = 128
PERMUTATIONS = 999
MAX_PERMUTATIONS = 19_999  # that are run unasked

# Chosen on the calibration's tuning seeds: the walk-forward's weight beside the two figures of the
# blind candidates, and its handicap in standard errors when it counts alone.
_WALK_WEIGHT, _WALK_HANDICAP = 0.7, 1.0
_DRAWS, _FLIPS = range(2)  # the purposes of the seeds
_BATCH = 250  # permutations at a time


@dataclass(frozen=True, kw_only=True)
class PermutationTest:
    p_value: float
    corrected_p_value: float  # for the other attempts on these bars
    permutations: int  # that were run
    planned: int
    as_good: int  # how many of them scored at least as well
    score: float | None  # on the real returns, as a Sharpe ratio; None if nothing traded
    lucky_scores: list[float]
    lucky_sharpes: list[float]  # of the best candidate's timing
    candidates: int  # of the blind ones, those that traded
    walk_t: float  # of the walk-forward's timing
    years: float


def permutations_for(attempts: int) -> int:
    """Enough to tell a significant p-value once it is corrected."""
    return min(max(PERMUTATIONS, 200 * attempts - 1), MAX_PERMUTATIONS)


class Traded:
    """A study's training and held-out bars together, and what timing earns on them."""

    def __init__(self, study: Study) -> None:
        self._rules = at_next_open(study.rules)
        bars = {name: (part.candles, part.whole) for name, part in study.parts.items()}
        self._replays = Replays(self._rules, list(bars.values()), study.costs)
        self._timing, self.years = Timing(self._rules, study.costs, bars), self._replays.years

    def blindly(self, seed: int, report: Callable[[int, int], None]) -> Floats:
        """A row for each candidate. No bar has a say in which they are, and nor do the defaults."""
        space = Space(self._rules.genes, self._rules.constraints)
        random = np.random.default_rng(derive_seed(seed, _DRAWS))
        drawn = space.everything() if space.size <= CANDIDATES else space.draw(CANDIDATES, random)
        if self._rules.grammar:  # most of whose genes, drawn evenly, spell rules that never trade
            genomes = Genomes(self._rules)
            drawn = genomes.values(genomes.drawn(2 * CANDIDATES, random)[:CANDIDATES])
        returns = np.empty((len(drawn), self._timing.periods))
        for done, individual in enumerate(drawn):
            if done % 16 == 0:
                report(done, len(drawn))
            returns[done] = self.throughout(individual)
        return returns

    def throughout(self, individual: Floats) -> Floats:
        return self.in_turn([(individual, [window for _, window in self._replays.bars])])

    def in_turn(self, stretches: Sequence[tuple[Floats, Sequence[Window]]]) -> Floats:
        """Each individual trades its own window of each symbol."""
        costs = self._replays.costs
        return self._timing.returns(
            [
                [
                    (own[symbol], engine.replay(genes, own[symbol], costs))
                    for genes, own in stretches
                ]
                for symbol, engine in enumerate(self._replays.engines)
            ]
        )


def run_permutation_test(
    blind: Floats,
    walked: Floats,
    *,
    years: float,
    seed: int,
    permutations: int,
    attempts: int,
    discovery: bool = False,
) -> PermutationTest:
    """Few of a `discovery`'s blind candidates meet its edge, so its walk-forward counts in full."""
    blind = blind[blind.any(axis=1)]
    t_values = _t_values(np.vstack([blind, walked]), permutations, derive_seed(seed, _FLIPS))
    ranked, walk = np.sort(t_values[:-1], axis=0), t_values[-1]
    if not len(ranked):
        ranked = np.zeros((1, len(walk)))
    # The best tenth finds an edge that is broad, and the best one an edge that few candidates meet.
    # One that only breeding finds is left to the walk-forward.
    together = (
        ranked[-math.ceil(len(ranked) / 10) :].mean(axis=0) + ranked[-1] + _WALK_WEIGHT * walk
    )
    evidence = np.maximum(_z(together), _z(walk) - (0 if discovery else _WALK_HANDICAP))
    # On the scale of the best candidate's Sharpe ratio, which changes no rank. Rounded, so that the
    # order in which a machine adds up decides no tie.
    best = (ranked[-1] if len(blind) else walk) / math.sqrt(years)
    real, *lucky = (best.mean() + best.std() * evidence).round(6).tolist()
    as_good = sum(score >= real for score in lucky)
    p_value = (as_good + 1) / (permutations + 1)
    return PermutationTest(
        p_value=p_value,
        corrected_p_value=min(1.0, round(p_value * attempts, 12)),  # Bonferroni's bound
        permutations=permutations,
        planned=permutations,
        as_good=as_good,
        score=real if t_values.any() else None,
        lucky_scores=lucky,
        lucky_sharpes=best[1:].round(6).tolist(),
        candidates=len(blind),
        walk_t=round(float(walk[0]), 6),
        years=years,
    )


def _t_values(returns: Floats, permutations: int, seed: int) -> Floats:
    """Each row's sum in standard errors: as it is, and then for each permutation."""
    random, periods = np.random.default_rng(seed), returns.shape[1]
    sums = [returns.sum(axis=1, keepdims=True)]
    for start in range(0, permutations, _BATCH):
        flips = random.integers(2, size=(periods, min(_BATCH, permutations - start)), dtype=bool)
        sums.append(returns @ np.where(flips, -1.0, 1.0))
    errors = np.linalg.norm(returns, axis=1, keepdims=True)
    return np.asarray(np.hstack(sums) / np.where(errors > 0, errors, np.inf))


def _z(values: Floats) -> Floats:
    """The real value counts in the mean and the deviation, so it is treated like any other."""
    return np.asarray((values - values.mean()) / (values.std() or 1))
