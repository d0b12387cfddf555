"""The permutation test, which users know as the luck test.

It ranks the best score on the real bars among the best scores on sign-flipped bars.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from backtest.window import Window
from optimizer.validation.searches import Outcome, Searcher, SearchTask, derive_seed

ONE_IN = 20  # a result is significant if luck gives it at most once in so many tries
LEVEL = 1 / ONE_IN
PERMUTATIONS = 99
MAX_PERMUTATIONS = 999  # that are run unasked

_SEARCHES, _FLIPS = range(2)


@dataclass(frozen=True, kw_only=True)
class PermutationTest:
    p_value: float
    corrected_p_value: float  # for the other attempts on these bars
    permutations: int  # that were run
    planned: int
    as_good: int  # how many of them scored at least as well
    score: float | None  # the best on the real bars; None if no candidate qualified
    lucky_scores: list[float | None]
    lucky_sharpes: list[float | None]  # of those winners


def permutations_for(attempts: int) -> int:
    """Enough for a p-value that is still significant once it is corrected."""
    return min(max(PERMUTATIONS, ONE_IN * attempts - 1), MAX_PERMUTATIONS)


def run_permutation_test(
    searcher: Searcher,
    windows: tuple[Window, ...],
    *,
    seed: int,
    better: int,
    permutations: int,
    attempts: int,
    report: Callable[[int, int, Outcome], None],
) -> PermutationTest:
    """It stops as Besag and Clifford (1991) do: once h of n were as good, h/n is a valid p-value.

    h is the least count that rules out significance. `report` gets the searches done and planned.
    """
    searches = [
        SearchTask(
            derive_seed(seed, _SEARCHES, n), windows, derive_seed(seed, _FLIPS, n) if n else None
        )
        for n in range(permutations + 1)
    ]
    enough = (permutations + 1) // ONE_IN or math.inf
    permuted: list[Outcome] = []
    as_good = 0

    def merit(outcome: Outcome) -> float:
        return -math.inf if outcome.score is None else better * outcome.score

    with closing(searcher(searches)) as outcomes:
        real = next(outcomes)
        report(1, len(searches), real)
        while as_good < enough and len(permuted) < permutations and real.score is not None:
            permuted.append(next(outcomes))
            as_good += merit(permuted[-1]) >= merit(real)
            report(len(permuted) + 1, len(searches), permuted[-1])
    p_value = as_good / len(permuted) if as_good == enough else (as_good + 1) / (len(permuted) + 1)
    return PermutationTest(
        p_value=p_value,
        corrected_p_value=min(1.0, round(p_value * attempts, 12)),  # Bonferroni's bound
        permutations=len(permuted),
        planned=permutations,
        as_good=as_good,
        score=real.score,
        lucky_scores=[outcome.score for outcome in permuted],
        lucky_sharpes=[outcome.sharpe for outcome in permuted],
    )
