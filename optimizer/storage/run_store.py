"""The life of a run's folder: made before the search, checkpointed, finished, and reopened."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from features.genes.domain import Param
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.discovered import OTHERS
from optimizer.ga.algorithm import GeneticSearch
from optimizer.run import Run
from optimizer.storage.checkpoints import CHECKPOINTS, Checkpoints
from optimizer.storage.code import INSTRUMENTS, code_files
from optimizer.storage.folder import LOCK, PLAN, locked, remove_scratch, replace_files, write_folder
from optimizer.storage.verdicts import EQUITY, MEMBERS, MONITOR, RECORD, stored_verdict
from optimizer.storage.writing import encode_plan, run_files
from optimizer.study import Study
from strategy.sources import COPY

# What is said of a winner, and so no longer holds of the next. Members get other numbers.
_ABOUT_WINNER = (RECORD, EQUITY, MEMBERS, MONITOR, "report.html")


@dataclass(frozen=True, kw_only=True)
class Resumed:
    """What a folder held when its search was reopened. By default, no result."""

    notes: Mapping[str, Any] = field(default_factory=dict)  # of the checkpoint to go on from
    generations: int = 0  # of the result
    evaluations: int = 0
    params: Mapping[str, Param] | None = None  # None if run.json is lost
    damaged: frozenset[str] = frozenset()  # the files to write again
    finished: bool = False  # whether the search will give that very result
    extending: bool = False  # whether the stored plan asks for more than that, or is about to
    notices: tuple[str, ...] = ()  # that the run has gathered since its plan
    transient: tuple[str, ...] = ()  # notices about this reopening, which the run does not keep


class RunStore:
    """The one writer of a run's folder, until it is closed. A result stays until the next is in."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder.resolve()  # the working folder may change
        self.checkpoints = Checkpoints(self.path)
        self.resumed = Resumed()
        self._study: Study | None = None  # as it is stored
        self._made: list[Path] | None = None  # the folders that were made for a new run
        self._discarded = False
        self._lock = ExitStack()
        self._lock.enter_context(locked(self.path))

    @classmethod
    def create(cls, folder: Path, study: Study) -> Self:
        target = folder.resolve()
        made = [path for path in (target, *target.parents) if not path.exists()]
        try:
            written = write_folder(folder, code_files(study) | {PLAN: encode_plan(study, target)})
        except OSError as error:
            raise InputError(
                f"Cannot write a run to {folder}: {error.strerror or error}. Make room, or name "
                "another folder."
            ) from None
        store = cls(written)
        store._study, store._made = study, made if written == folder else [store.path]
        return store

    def begin(self, study: Study) -> None:
        """Ready an earlier run's folder for more, once nothing is found to have changed."""
        resumed = self.resumed
        if self._study or (resumed.finished and not resumed.extending and not resumed.damaged):
            self._study = study
            return
        try:
            remove_scratch(self.path)
            if resumed.finished and not resumed.extending and PLAN not in resumed.damaged:
                self._study = study
            else:
                self._write_plan(study)
        except OSError as error:
            raise InputError(
                f"Cannot write to the run in {self.folder}: {error.strerror or error}. Make room, "
                "or resume a copy of it in a folder that you can write to."
            ) from None

    def save(self, search: GeneticSearch, notes: Mapping[str, Any]) -> None:
        # A folder whose plan is not in place belongs to the run as it was.
        if self._study and not self._discarded:
            self.checkpoints.save(search, {**notes, "notices": self._persistent(notes["notices"])})

    def finish(self, study: Study, run: Run, winner_notices: Sequence[str]) -> None:
        """Store a new result, or of the one that is there only what is damaged."""
        resumed = self.resumed
        written = (name for each in run.strategies for name in each._files())
        if lost := {name for name in written if not (self.path / name).exists()}:
            resumed = replace(resumed, damaged=resumed.damaged | lost)
        if resumed.finished and not resumed.damaged:
            return
        is_same = run.evaluations == resumed.evaluations
        is_same &= resumed.params in (None, run.train.params)
        if is_same and resumed.extending:  # nothing came of the extension, so it is called off
            study = replace(study, options=replace(study.options, generations=len(run.history)))
        if study is not self._study:
            self._write_plan(study)
        kept = replace(run, notices=self._persistent(run.notices))
        verdict = stored_verdict(self.path) if is_same else None
        files = run_files(kept, study, self.path, winner_notices, verdict)
        if not is_same:
            was_validated = any((self.path / name).exists() for name in (RECORD, MEMBERS))
            code = code_files(study)  # which --strategy or --objective may have replaced
            listed = [file.name for file in self.path.glob(OTHERS) if run.strategies]
            outdated = [*self._stale(code), *listed, *_ABOUT_WINNER]
            replace_files(self.path, code | files, outdated=outdated)
            if was_validated:
                notify("The stored verdict was of the run as it was, so it is removed.")
        elif repaired := {name: files[name] for name in files if name in resumed.damaged}:
            replace_files(self.path, repaired)
        self._made = None

    def discard(self) -> None:
        """Have `close` remove a new run, of which nothing came. One that was resumed stays."""
        self._discarded = self._made is not None

    def close(self) -> None:
        with self._lock:
            if self._discarded:
                shutil.rmtree(self.path / CHECKPOINTS, ignore_errors=True)
                copies = (copy.name for copy in self.path.glob(f"*{COPY}"))
                self._remove(PLAN, INSTRUMENTS, *copies)
        if self._discarded:
            self._remove(LOCK)
            with suppress(OSError):
                for folder in self._made or ():
                    folder.rmdir()

    def _write_plan(self, study: Study) -> None:
        replace_files(self.path, {PLAN: encode_plan(study, self.path)})
        self._study = study

    def _stale(self, code: Mapping[str, bytes]) -> list[str]:
        """The copies of modules that this code no longer imports."""
        stems = {name.partition(".")[0] for name in code}
        modules = (copy.name for stem in stems for copy in self.path.glob(f"{stem}.*{COPY}"))
        return [name for name in modules if name not in code]

    def _persistent(self, notices: Sequence[str]) -> tuple[str, ...]:
        return tuple(text for text in notices if text not in self.resumed.transient)

    def _remove(self, *names: str) -> None:
        for name in names:
            with suppress(OSError):
                (self.path / name).unlink()
