"""The searches that a validation is made of, as plain data, and what runs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import TypeAlias

import numpy as np

from backtest.window import Window
from ohlcv.candles import Candles
from optimizer.discovery.algorithm import algorithm_for
from optimizer.evaluators.factory import open_evaluator
from optimizer.evaluators.failover import FailoverEvaluator
from optimizer.holdout import Part
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration
from optimizer.search import Search
from optimizer.study import Study


@dataclass(frozen=True)
class SearchTask:
    """A repeat of a study's search. It starts with no defaults, which may be an earlier winner."""

    seed: int
    windows: tuple[Window, ...]  # each symbol's training bars; it sees none after them


@dataclass(frozen=True)
class Outcome:
    """What a search found. The first three are None if no candidate qualified."""

    winner: tuple[float, ...] | None
    score: float | None
    sharpe: float | None  # the winner's, as the mean over the symbols
    evaluations: int
    seconds: float


# Gives the outcomes in order, and does no more work once the generator is closed.
Searcher: TypeAlias = Callable[[Sequence[SearchTask]], Generator[Outcome, None, None]]
OpenSearcher: TypeAlias = Callable[[Study], AbstractContextManager[Searcher]]


def derive_seed(seed: int, *purpose: int) -> int:
    """A seed that is independent of those for other purposes."""
    return int(
        np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1, np.uint64)[0] >> 11
    )


@contextmanager
def open_searcher(study: Study, acceleration: Acceleration) -> Iterator[Searcher]:
    """Side by side on a cluster. Here, one after another, on workers that are started once."""
    rules, costs, symbols = study.rules, study.costs, study.symbols
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_cluster_mapper

        function = partial(run_task, replace(study, parts={}, strategy=None))  # bars travel apart
        with open_cluster_mapper(function, rules, costs, symbols, acceleration) as searcher:
            yield searcher
    else:
        with open_evaluator(rules, costs, acceleration) as evaluator:
            yield lambda tasks: (run_task(study, symbols, evaluator, task) for task in tasks)


def run_task(
    study: Study, symbols: Mapping[str, Candles], evaluator: FailoverEvaluator, task: SearchTask
) -> Outcome:
    began = perf_counter()
    windows = dict(zip(symbols, task.windows, strict=True))
    seen = {name: symbols[name].head(window.last + 1) for name, window in windows.items()}
    parts = {name: Part(seen[name], windows[name], None) for name in seen}
    rules = study.rules
    algorithm = algorithm_for(rules)(rules, study.options, task.seed, from_defaults=False)
    study = replace(study, parts=parts, seed=task.seed, notices=())
    with Search(study, algorithm, evaluator) as search:
        while search.step():
            pass

    trials, winner, sharpe = search.trials, None, math.nan
    if trials.best_score is not None:
        winner = tuple(trials.winner().tolist())
        sharpe = float(trials.leader.metrics[:, 0, COLUMN["sharpe"]].mean())
    known = None if math.isnan(sharpe) else sharpe
    return Outcome(winner, trials.best_score, known, len(trials), perf_counter() - began)
