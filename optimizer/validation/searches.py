"""The searches that a validation is made of, as plain data, and what runs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TypeAlias

import numpy as np

from backtest.costs import Costs
from backtest.window import Window
from ohlcv.candles import Candles
from optimizer.evaluators.base import open_evaluator
from optimizer.evaluators.failover import Supervisor
from optimizer.ga.algorithm import GeneticSearch
from optimizer.holdout import Part
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration, SearchOptions
from optimizer.tuning import run_search
from optimizer.validation.sign_flips import scramble
from optimizer.wipeouts import Wipeouts
from strategy.rules import Rules


@dataclass(frozen=True, eq=False)
class Ground:
    """What a number of searches have in common."""

    rules: Rules
    options: SearchOptions
    costs: Costs
    symbols: Mapping[str, Candles]


@dataclass(frozen=True)
class Search:
    """One search. It starts with no defaults, which an earlier winner may have been copied into."""

    seed: int
    windows: tuple[Window, ...]  # each symbol's training bars; it sees none after them
    coins: int | None = None  # the seed with which those bars are scrambled, if they are


@dataclass(frozen=True)
class Outcome:
    """What a search found. The first three are None if no candidate qualified."""

    winner: tuple[float, ...] | None
    score: float | None
    sharpe: float | None  # the winner's, as the mean over the symbols
    evaluations: int
    seconds: float


# Gives the outcomes in order, and does no more work once the generator is closed.
Searcher: TypeAlias = Callable[[Sequence[Search]], Generator[Outcome, None, None]]
OpenSearcher: TypeAlias = Callable[[Ground], AbstractContextManager[Searcher]]


def derive_seed(seed: int, *purpose: int) -> int:
    """A seed that is independent of those for other purposes."""
    return int(
        np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1, np.uint64)[0] >> 11
    )


@contextmanager
def open_searcher(ground: Ground, acceleration: Acceleration) -> Iterator[Searcher]:
    """Side by side on a cluster. Here, one after another, on workers that are started once."""
    if acceleration.cluster:
        from optimizer.evaluators.ray.searcher import open_cluster_searcher

        with open_cluster_searcher(ground, acceleration, acceleration.cluster) as remote:
            yield remote
        return
    with open_evaluator(ground.rules, ground.costs, acceleration) as evaluator:

        def searcher(searches: Sequence[Search]) -> Generator[Outcome, None, None]:
            yield from map(partial(conduct, ground, evaluator), searches)

        yield searcher


def conduct(ground: Ground, evaluator: Supervisor, search: Search) -> Outcome:
    began = perf_counter()
    windows = dict(zip(ground.symbols, search.windows, strict=True))
    seen = {name: ground.symbols[name].head(window.last + 1) for name, window in windows.items()}
    if search.coins is not None:
        seen = scramble(seen, windows, search.coins)
    genetic = GeneticSearch(ground.rules, ground.options, search.seed, from_defaults=False)
    parts = [Part(seen[name], windows[name], None) for name in seen]
    run_search(genetic, evaluator, parts, Wipeouts(ground.rules, parts, ground.costs))

    trials, winner, sharpe = genetic.trials, None, math.nan
    if trials.best_score is not None:
        winner = tuple(trials.winner().tolist())
        sharpe = float(trials.leader.metrics[:, 0, COLUMN["sharpe"]].mean())
    known = None if math.isnan(sharpe) else sharpe
    return Outcome(winner, trials.best_score, known, len(trials), perf_counter() - began)
