"""A search in progress, which its owner takes a generation at a time. It needs no terminal."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from features.genes.domain import Param
from ohlcv.support.errors import InputError, NoResultError
from ohlcv.support.notices import collecting, notify
from optimizer.evaluators.base import open_evaluator
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.trials import Trials
from optimizer.options import Acceleration
from optimizer.plan import Plan
from optimizer.progress import Progress
from optimizer.rechecking import check_unchanged
from optimizer.run import Run
from optimizer.storage.run_store import Resumed, RunStore
from optimizer.tuning import Stepper, conclude
from optimizer.validation.multiple_testing import looks_at
from optimizer.wipeouts import Wipeouts


class Search:
    """Call `step` as often as wanted, then `finish`, or `run` for both. Always `close` it.

    Any thread may call it, but one at a time. One that is closed unfinished can be resumed from
    its folder, if it has one. So can one that has raised an error, and it is good for nothing else.
    """

    def __init__(
        self,
        plan: Plan,
        search: GeneticSearch,
        acceleration: Acceleration,
        keeper: RunStore | None,
        *,
        progress: Callable[[Progress], object] | None = None,
    ) -> None:
        """It takes over the `keeper`, and closes it."""
        self.plan = plan
        self._resumed = resumed = keeper.resumed if keeper else Resumed()
        self.notices = list(dict.fromkeys([*plan.notices, *resumed.notices, *resumed.passing]))
        self.runs_dir: str | None = None  # more runs that may have seen the held-out bars
        self._search, self._keeper = search, keeper
        self._held = ExitStack()
        self._run: Run | None = None
        self._closed = False
        if keeper:
            self._held.callback(keeper.close)
        notes = resumed.notes
        self._precision: str = notes.get("precision", "float64")
        rules, parts = plan.origin.rules, list(plan.parts.values())
        try:
            with self._working():
                evaluator = open_evaluator(rules, plan.costs, acceleration)
                self._evaluator = self._held.enter_context(evaluator)
                veto = Wipeouts(rules, parts, plan.costs)
                self._stepper = Stepper(search, self._evaluator, parts, veto, progress)
                self._held.callback(self._stepper.close)
                if keeper and notes:
                    self._stepper.traded |= notes["traded"]
                    check_unchanged(plan, search.trials, keeper.folder, self._precision)
                if keeper:
                    keeper.begin(plan)
        except BaseException:
            self._held.close()
            raise

    @property
    def folder(self) -> Path | None:
        return self._keeper.folder if self._keeper else None

    @property
    def progress(self) -> Progress:
        return self._stepper.read()

    @property
    def trials(self) -> Trials:
        return self._search.trials

    @property
    def leader(self) -> Mapping[str, Param] | None:
        """The best parameters so far, on the training bars. None until a candidate qualifies."""
        trials = self._search.trials
        if trials.best_score is None:
            return None
        return self.plan.origin.rules.decode(trials.leader.values[0])

    def step(self) -> bool:
        """Score one more generation. False, with nothing done, once the search is over."""
        with self._working():
            stepped = self._stepper.step()
            if stepped and self._keeper and self._keeper.checkpoints.due:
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
            while self._search.generation < max(self._resumed.generations, 1) and self.step():
                pass
            with self._working():
                self._run = self._finish()
            self._run = replace(self._run, notices=tuple(self.notices))
        return self._run

    def close(self) -> None:
        """Save what can be saved, and free the workers and the folder."""
        if not self._closed:
            self._closed = True
            with self._held, suppress(OSError):
                if self._run is None and self._stepper.settled:
                    self._checkpoint()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _finish(self) -> Run:
        search, plan, keeper = self._search, self.plan, self._keeper
        done, planned = search.generation, plan.options.generations
        if stopped := len(search.ask()):
            search.trials.winner()  # which raises if there is none to stop with
            search.options = replace(plan.options, generations=done)
            self.plan = plan = replace(plan, options=search.options)
        self._save()  # before what is said of this ending, which an extension leaves behind
        if stopped:
            notify(f"The search was stopped after {done:,} of {planned:,} generations.")
        placement = replace(self._evaluator.placement, precision=self._lowest_precision())
        try:
            traded = self._stepper.traded.tolist()
            with collecting() as of_the_winner:
                run = conclude(plan.origin.rules, plan.parts, search, placement, plan.costs, traded)
        except NoResultError:
            if keeper:
                keeper.discard()
            raise
        if keeper and run.holdout and not self._resumed.finished:
            looks = looks_at(run._study, keeper.path, self.runs_dir)
            if seen_before := looks.holdout_notice():
                notify(seen_before)
        run = replace(run, genes=plan.genes, notices=tuple(self.notices), folder=self.folder)
        if keeper:
            try:
                keeper.finish(plan, run, of_the_winner)
            except OSError as error:
                raise InputError(
                    f"Cannot write the run to {keeper.folder}: {error.strerror or error}. Make "
                    f"room, and resume it. Its winner was {json.dumps(dict(run.params))}."
                ) from None
        return run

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
                if self._keeper and not len(self._search.trials):
                    self._keeper.discard()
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
        if self._keeper:
            notes = {
                "traded": self._stepper.traded.tolist(),
                "precision": self._lowest_precision(),
                "notices": self.notices,
            }
            self._keeper.save(self._search, notes)

    def _lowest_precision(self) -> str:
        return min(self._precision, self._evaluator.placement.precision)  # float32 comes first
