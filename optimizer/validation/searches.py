"""The searches that a validation is made of, as plain data, and what runs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from time import perf_counter
from typing import TypeAlias

import numpy as np

from backtest.window import Window
from features.graph.tables import calls
from ohlcv.candles import Candles
from ohlcv.panel import traded_symbols
from ohlcv.support.notices import notify, withholding
from optimizer.discovery.algorithm import algorithm_for
from optimizer.evaluators.factory import open_evaluator
from optimizer.evaluators.failover import FailoverEvaluator
from optimizer.holdout import Part
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration
from optimizer.search import Search
from optimizer.study import Study

_MOST_LANES = 3  # they share the engine's threads and the GIL, and each has its own tables
_BRIEF = 1 << 27  # bars times candidates. In a longer generation, breeding is next to nothing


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
    """On a cluster's nodes, or here, on workers or threads that are started once."""
    rules, costs, symbols = study.rules, study.costs, study.symbols
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_cluster_mapper

        function = partial(run_task, replace(study, parts={}, strategy=None))  # bars travel apart
        with open_cluster_mapper(function, rules, costs, symbols, acceleration) as searcher:
            yield searcher
    else:
        with open_evaluator(rules, costs, acceleration) as evaluator:
            run = partial(run_task, study, symbols, evaluator)
            lanes = _lanes(study, evaluator)

            def searcher_here(tasks: Sequence[SearchTask]) -> Generator[Outcome, None, None]:
                evaluator.searches = len(tasks)
                return _side_by_side(run, lanes, tasks) if lanes > 1 else (run(t) for t in tasks)

            yield searcher_here


def _lanes(study: Study, evaluator: FailoverEvaluator) -> int:
    """How many searches run at once, so that one is scored while another is bred.

    A user's own functions need not be safe in threads, and a time limit would buy less.
    """
    options, (worker, *others) = study.options, evaluator.reports
    bars = sum(map(len, traded_symbols(study.symbols).values()))
    users_code = any(call.custom for call in calls(study.rules.roots)) or not all(
        isinstance(each.measure, str) for each in options.ranking.objectives
    )
    if others or worker.engine != "numba" or users_code or options.time_limit:
        return 1
    return min(worker.threads, _MOST_LANES) if options.population * bars <= _BRIEF else 1


def _side_by_side(
    run: Callable[[SearchTask, Event], Outcome], lanes: int, tasks: Sequence[SearchTask]
) -> Generator[Outcome, None, None]:
    """Their notices are given in the order of the tasks, whichever comes first."""
    abandoned = Event()

    def work(task: SearchTask) -> tuple[Outcome, list[str]]:
        with withholding() as notices:
            return run(task, abandoned), notices

    pool = ThreadPoolExecutor(lanes, thread_name_prefix="evobt-search")
    try:
        for outcome, notices in pool.map(work, tasks):
            for notice in notices:
                notify(notice)
            yield outcome
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def run_task(
    study: Study,
    symbols: Mapping[str, Candles],
    evaluator: FailoverEvaluator,
    task: SearchTask,
    abandoned: Event | None = None,
) -> Outcome:
    """Once it is `abandoned`, it ends with its generation, and its outcome is worth nothing."""
    began = perf_counter()
    windows = dict(zip(symbols, task.windows, strict=True))
    seen = {name: symbols[name].head(window.last + 1) for name, window in windows.items()}
    parts = {name: Part(seen[name], windows[name], None) for name in seen}
    rules = study.rules
    algorithm = algorithm_for(rules)(rules, study.options, task.seed, from_defaults=False)
    study = replace(study, parts=parts, seed=task.seed, notices=())
    with Search(study, algorithm, evaluator) as search:
        while search.step() and not (abandoned and abandoned.is_set()):
            pass

    trials, winner, sharpe = search.trials, None, math.nan
    if trials.best_score is not None:
        winner = tuple(trials.winner().tolist())
        sharpe = float(trials.leader.metrics[:, 0, COLUMN["sharpe"]].mean())
    known = None if math.isnan(sharpe) else sharpe
    return Outcome(winner, trials.best_score, known, len(trials), perf_counter() - began)
