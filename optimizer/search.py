"""A search in progress, which its owner takes a generation at a time. It needs no terminal.

1. `step` asks the genetic algorithm for candidates, has the evaluator score them on each symbol's
   training bars, and tells the algorithm their metrics. No held-out bar reaches the evaluator.
2. Between generations, the run store takes a checkpoint whenever one is due.
3. `finish` picks the winner in float64, replays it on both windows, and stores the run.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Self

import numpy as np

from backtest.result import buy_and_hold
from backtest.signal_funnel import explain_no_trades
from features.genes.domain import Param
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError, NoResultError
from ohlcv.support.notices import collecting, notify
from optimizer.discovered import Discovered
from optimizer.discovery.algorithm import RuleSearch
from optimizer.evaluators.base import Job
from optimizer.evaluators.factory import open_evaluator
from optimizer.evaluators.failover import FailoverEvaluator
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.trials import Trials, join, rescore_finalists
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration
from optimizer.pareto import front_of
from optimizer.replays import Replays
from optimizer.run import Run, candidate_notices, on_both_windows, replay_on
from optimizer.storage.holdout_reuse import find_overlap, folders_around
from optimizer.storage.run_store import Resumed, RunStore
from optimizer.study import Solution, Study
from optimizer.wipeouts import Wipeouts

_RECHECKED = 8  # trials of a checkpoint's first generation, and of its last, beside the leader


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Given once before the first generation, with `generation` 0, and then after each."""

    generation: int  # how many are finished
    generations: int  # how many there will be: fewer than asked for if the search ends early
    seed: int
    objective: str
    engine: str  # this and the next two say what scores now, which a fallback changes
    device: str
    workers: int
    best: float | None  # on the training bars; None until a candidate qualifies
    evaluations: int
    seconds: float
    rate: float | None  # backtests a second
    seconds_left: float | None  # None after the first generation, which may include compiling


class Search:
    """Call `step` as often as wanted, then `finish`, or `run` for both. Always `close` it.

    Any thread may call it, but one at a time. One that is closed unfinished can be resumed from
    its folder, if it has one. So can one that has raised an error, and it is good for nothing else.
    """

    def __init__(
        self,
        study: Study,
        algorithm: GeneticSearch,
        evaluator: Acceleration | FailoverEvaluator,
        store: RunStore | None = None,
        *,
        runs_dir: str | os.PathLike[str] | None = None,
        progress: Callable[[Progress], object] | None = None,
    ) -> None:
        """It closes the `store`, and an evaluator that it has opened itself.

        Runs that have seen the held-out bars are looked for beside this one, and in `runs_dir`.
        """
        self.study, self.runs_dir = study, runs_dir
        self._algorithm, self._store, self._on_progress = algorithm, store, progress
        self._resumed = resumed = store.resumed if store else Resumed()
        self.notices = list(dict.fromkeys([*study.notices, *resumed.notices, *resumed.transient]))
        self._precision: str = resumed.notes.get("precision", "float64")
        self._veto = Wipeouts(study.rules, list(study.parts.values()), study.costs)
        self._jobs: list[Job] = []
        self._between_generations = True  # whatever has been raised
        self._untold = 0.0  # seconds since the last `tell`. A pause between steps is not counted
        self._began = algorithm.seconds
        # The rate is measured from here. The first generation may include compiling, so once that
        # is over, the mark moves past it.
        self._mark, self._warm = (algorithm.seconds, len(algorithm.trials)), False
        self._run: Run | None = None
        self._closed = False
        self._resources = ExitStack()
        if store:
            self._resources.callback(store.close)
        try:
            with self._working():
                if isinstance(evaluator, Acceleration):
                    opened = open_evaluator(study.rules, study.costs, evaluator)
                    evaluator = self._resources.enter_context(opened)
                self._evaluator = evaluator
                if store and resumed.notes:
                    _check_unchanged(study, algorithm.trials, store.folder, self._precision)
                if store:
                    store.begin(study)
        except BaseException:
            self._resources.close()
            raise

    @property
    def folder(self) -> Path | None:
        return self._store.folder if self._store else None

    @property
    def trials(self) -> Trials:
        return self._algorithm.trials

    @property
    def leader(self) -> Mapping[str, Param] | None:
        """The best parameters so far, on the training bars. None until a candidate qualifies."""
        if self.trials.best_score is None:
            return None
        return self.study.rules.decode(self.trials.leader.values[0])

    @property
    def progress(self) -> Progress:
        algorithm, now = self._algorithm, self._algorithm.seconds
        options, evaluations = algorithm.options, len(algorithm.trials)
        since, before = self._mark
        rate = (evaluations - before) / (now - since) if evaluations > before and now > since else 0
        generation, ended = algorithm.generation, algorithm.ended
        forecasts = rate > 0 and bool(self._warm or ended)
        if rate and not self._warm:
            self._mark, self._warm = (now, evaluations), True
        planned = (options.generations - generation) * options.population
        if options.time_limit and rate:
            in_time = min((options.time_limit - algorithm.seconds) * rate, planned)
            planned = math.ceil(in_time / options.population) * options.population
        left = 0 if ended else int(min(planned, algorithm.space.size - evaluations))
        return Progress(
            generation=generation,
            generations=generation + math.ceil(left / options.population),
            seed=algorithm.seed,
            objective=options.objective_name,
            engine=self._evaluator.engine,
            device=self._evaluator.device,
            workers=self._evaluator.workers,
            best=algorithm.trials.best_score,
            evaluations=evaluations,
            seconds=now - self._began,
            rate=rate or None,
            seconds_left=left / rate if forecasts else None,
        )

    def step(self) -> bool:
        """Score one more generation. False, with nothing done, once the search is over."""
        with self._working():
            stepped = self._score_generation()
            if stepped and self._store and self._store.checkpoints.due:
                self._save()
        return stepped

    def run(self) -> Run:
        while self.step():
            pass
        return self.finish()

    def finish(self) -> Run:
        """End now, and give the run that asking for this many generations would have given.

        It has at least one generation, and as many as a stored result that it replaces. If no
        candidate qualifies yet, this raises `NoResultError`, and the search can go on.
        """
        if self._run is None:
            while self._algorithm.generation < max(self._resumed.generations, 1) and self.step():
                pass
            with self._working():
                self._run = self._finish()
            self._run = replace(self._run, notices=tuple(self.notices))
        return self._run

    def close(self) -> None:
        """Save what can be saved, and free the workers and the folder."""
        if not self._closed:
            self._closed = True
            with self._resources, suppress(OSError):
                if self._run is None and self._between_generations:
                    self._checkpoint()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _score_generation(self) -> bool:
        algorithm, evaluator = self._algorithm, self._evaluator
        finished, mark = algorithm.generation, perf_counter() - self._untold
        if not self._jobs:
            self._report()
            population = algorithm.ask()
            for part in self.study.parts.values():
                series = evaluator.load(part.seen)
                self._resources.callback(evaluator.drop, series)
                self._jobs.append(Job(series, part.train, population))
            if len(population):
                evaluator.choose(self._jobs, max(algorithm.options.generations - finished, 1))
        while algorithm.generation == finished and len(population := algorithm.ask()):
            jobs = [Job(series, window, population) for series, window, _ in self._jobs]
            metrics = np.array(evaluator.score(jobs))
            before, mark, self._between_generations = mark, perf_counter(), False
            algorithm.tell(metrics, seconds=mark - before, veto=self._veto)
        self._between_generations = True
        if stepped := algorithm.generation > finished:
            self._report()
        self._untold = perf_counter() - mark
        return stepped

    def _report(self) -> None:
        progress = self.progress  # which also moves the rate's mark
        if self._on_progress is not None:
            self._on_progress(progress)

    def _finish(self) -> Run:
        algorithm, store = self._algorithm, self._store
        done, planned = algorithm.generation, self.study.options.generations
        if stopped := len(algorithm.ask()):
            algorithm.trials.winner()  # which raises if there is none to stop with
            algorithm.options = replace(self.study.options, generations=done)
            self.study = replace(self.study, options=algorithm.options)
        self._save()  # before what is said of this ending, which an extension leaves behind
        if stopped:
            notify(f"The search was stopped after {done:,} of {planned:,} generations.")
        with collecting() as winner_notices:
            run = self._conclude(self._finalists())
        if store and run.holdout and not self._resumed.finished:
            folders = folders_around(store.path, self.runs_dir)
            if seen := find_overlap(self.study.parts.values(), folders, store.path).reuse.notice():
                notify(seen)
        run = replace(run, notices=tuple(self.notices))
        if store:
            try:
                store.finish(self.study, run, winner_notices)
            except OSError as error:
                raise InputError(
                    f"Cannot write the run to {store.folder}: {error.strerror or error}. Make "
                    f"room, and resume it. Its winner was {json.dumps(dict(run.params))}."
                ) from None
        return run

    def _finalists(self) -> Trials:
        """Trials with float64 scores, which have a winner."""
        study, finalists = self.study, self.trials
        try:
            if self._lowest_precision() != "float64":
                score = Replays.on_training(study).metrics
                finalists = rescore_finalists(finalists, score, self._veto)
            finalists.winner()
        except NoResultError as error:
            if self._store:
                self._store.discard()
            trades = self.trials.everything().metrics[..., COLUMN["trades"]]
            idle = (name for name, own in zip(study.parts, trades, strict=True) if not own.any())
            causes = [_explain_idle(study, name) for name in idle]
            raise NoResultError(
                "\n".join([f"{error} The seed was {study.seed}.", *causes])
            ) from None
        return finalists

    def _conclude(self, finalists: Trials) -> Run:
        study, algorithm, winner = self.study, self._algorithm, finalists.winner()
        assert algorithm.ended is not None
        best, trials = replay_on(study, winner), self.trials.to_frame()
        for notice in candidate_notices(best):
            notify(notice)
        timed_out = algorithm.generation if algorithm.ended == "time_limit" else None
        solution = Solution(
            study=replace(study, options=algorithm.options.untimed(timed_out)),
            winner=winner,
            trials=trials.copy(deep=False),  # the user may change the run's own
        )
        strategies = self._shortlist(finalists)
        return Run(
            params=dict((strategies[0] if strategies else best.train).params),
            seed=study.seed,
            **vars(replace(self._evaluator.placement, precision=self._lowest_precision())),
            evaluations=len(trials),
            seconds=algorithm.seconds,
            ended=algorithm.ended,
            options=algorithm.options,
            train=best.train,
            holdout=best.holdout,
            defaults=replay_on(study, study.rules.defaults),
            buy_and_hold=on_both_windows(study, partial(buy_and_hold, costs=study.costs)),
            history=self.trials.history(),
            trials=trials,
            genes=study.genes,
            front=front_of(finalists, study.rules, self._describe),
            strategies=strategies,
            folder=self.folder,
            _solution=solution,
            _fingerprints=tuple(candles.fingerprint for candles in study.symbols.values()),
        )

    def _describe(self, individual: Floats) -> str | None:
        if not isinstance(self._algorithm, RuleSearch):
            return None
        from optimizer.discovery.writing import describe_candidate

        return describe_candidate(self.study.rules, individual)

    def _shortlist(self, finalists: Trials) -> tuple[Discovered, ...]:
        if not isinstance(self._algorithm, RuleSearch):
            return ()
        from optimizer.discovery.shortlist import shortlist

        return shortlist(self.study, self._algorithm, finalists.leader, self._veto, self.folder)

    @contextmanager
    def _working(self) -> Iterator[None]:
        if self._closed:
            raise ValueError("The search is closed.")
        with collecting() as said:
            said += self.notices
            self.notices = said
            try:
                yield
            except Exception:
                if self._store and not len(self.trials):
                    self._store.discard()
                raise

    def _save(self) -> None:
        try:
            self._checkpoint()
        except OSError as error:
            notify(
                f"A checkpoint could not be written to {self.folder}: {error.strerror or error}. "
                "The search goes on, and tries again. Make room there."
            )

    def _checkpoint(self) -> None:
        if self._store:
            notes = {"precision": self._lowest_precision(), "notices": self.notices}
            self._store.save(self._algorithm, notes)

    def _lowest_precision(self) -> str:
        return min(self._precision, self._evaluator.placement.precision)  # float32 comes first


def _explain_idle(study: Study, name: str) -> str:
    rules, part = study.rules, study.parts[name]
    which = f"No candidate traded on {name}. " if len(study.parts) > 1 else ""
    cause = explain_no_trades(rules, part.seen, rules.defaults, part.train, study.costs)
    return f"{which}With the default parameters:\n{cause}"


def _check_unchanged(study: Study, trials: Trials, folder: Path, precision: str) -> None:
    """Refuse unless a checkpoint's trials would score the same today.

    The rules' digest cannot see into an objective, or into all that an @indicator calls.
    """
    ends = [trials.generations[place].take(slice(_RECHECKED)) for place in (0, -1)]
    then, rules = join([trials.leader, *ends]), study.rules
    # A candidate that was wiped out inside a bar has lost its score.
    scores = np.where(np.isnan(then.scores), np.nan, trials.objective.scores(then.metrics))
    if not np.allclose(scores, then.scores, rtol=1e-8, atol=1e-10, equal_nan=True):
        raise InputError(
            f"The objective {study.options.objective_name} does not score as it did in the run in "
            f"{folder}. Restore it, name it with --objective, or run the search again."
        )
    now = Replays.on_training(study).metrics(then.values)
    place = COLUMN["total_return"]
    # In float32, rounding can move a trade, so only most of the sample need agree.
    tolerance, share = (1e-8, 1.0) if precision == "float64" else (1e-2, 0.5)
    same = np.isclose(now[..., place], then.metrics[..., place], tolerance, tolerance, True)
    if same.mean() < share:
        raise InputError(
            f"The candidates of the run in {folder} no longer earn what they did, so something "
            f"that {rules.name} uses has changed since. Restore it, or run the search again."
        )
