"""The life of a run's folder: made before the search, checkpointed, finished, and reopened."""

from __future__ import annotations

import inspect
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from ohlcv.errors import InputError
from ohlcv.notices import notify
from optimizer.front import FILE as FRONT
from optimizer.genetic import GeneticSearch
from optimizer.members import FOLDER as MEMBERS
from optimizer.plan import Plan
from optimizer.run import Run
from optimizer.store.checkpoints import CHECKPOINTS, Checkpoints
from optimizer.store.folder import PLAN, remove_scratch, replace_files, sync_folder, write_folder
from optimizer.store.locking import LOCK, locked
from optimizer.store.writing import encode_plan, run_files
from strategy.loader import Loaded

SOURCE = "strategy.py.txt"  # no name that Python would import

# What is said of a winner, and so no longer holds once the search goes on.
_OF_THE_WINNER = (
    "run.json",  # first, because it marks a whole run
    "best.json",
    "history.csv",
    FRONT,
    "trials.parquet",
    "validation.json",
    "walk_forward.parquet",
    "report.html",
)


class Keeper:
    """The one writer of a run's folder, until it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder.resolve()  # the working folder may change
        self.checkpoints = Checkpoints(self._path)
        self.notes: Mapping[str, Any] = {}  # of the checkpoint that the search goes on from
        self.finished = False  # whether the folder holds the very run that the search will give
        self._plan: Plan | None = None  # as it is stored
        self._made: list[Path] | None = None  # the folders that were made for a new run
        self._discarded = False
        self._lock = ExitStack()
        self._lock.enter_context(locked(self._path))

    @classmethod
    def create(cls, folder: Path, plan: Plan) -> Self:
        target, source = folder.resolve(), _source_of(plan.strategy)
        made = [path for path in (target, *target.parents) if not path.exists()]
        files = {} if source is None else {SOURCE: source}
        try:
            written = write_folder(folder, files | {PLAN: encode_plan(plan)})
        except OSError as error:
            raise InputError(
                f"Cannot write a run to {folder}: {error.strerror or error}. Make room, or name "
                "another folder."
            ) from None
        keeper = cls(written)
        keeper._plan, keeper._made = plan, made if written == folder else [keeper._path]
        return keeper

    def begin(self, plan: Plan) -> None:
        """Ready an earlier run's folder for more, once nothing is found to have changed."""
        if self._plan or self.finished:
            self._plan = plan
            return
        try:
            remove_scratch(self._path)
            # While run.json stands, it must agree with the plan, and one of the two must exist.
            if (self._path / PLAN).exists():
                (self._path / "run.json").unlink(missing_ok=True)
            self._store(plan)
            members = self._path / MEMBERS  # whose numbers will be others'
            if (self._path / "validation.json").exists() or members.exists():
                notify("The stored verdict was of the run as it was, so it is removed.")
            for name in _OF_THE_WINNER:
                (self._path / name).unlink(missing_ok=True)
            if members.exists():
                shutil.rmtree(members)
            sync_folder(self._path)
        except OSError as error:
            raise InputError(
                f"Cannot write to the run in {self.folder}: {error.strerror or error}. Make room, "
                "or resume a copy of it in a folder that you can write to."
            ) from None

    def save(self, search: GeneticSearch, notes: Mapping[str, Any]) -> None:
        # A folder whose plan is not in place belongs to the run as it was.
        if self._plan and not self._discarded:
            self.checkpoints.save(search, notes)

    def finish(self, plan: Plan, run: Run) -> None:
        if not self.finished:
            if plan is not self._plan:
                self._store(plan)
            replace_files(self._path, run_files(run, plan.origin))
            self._made = None

    def discard(self) -> None:
        """Have `close` remove a new run, of which nothing came. One that was resumed stays."""
        self._discarded = self._made is not None

    def close(self) -> None:
        with self._lock:
            if self._discarded:
                shutil.rmtree(self._path / CHECKPOINTS, ignore_errors=True)
                self._remove(PLAN, SOURCE)
        if self._discarded:
            self._remove(LOCK)
            with suppress(OSError):
                for folder in self._made or ():
                    folder.rmdir()

    def _store(self, plan: Plan) -> None:
        replace_files(self._path, {PLAN: encode_plan(plan)})
        self._plan = plan

    def _remove(self, *names: str) -> None:
        for name in names:
            with suppress(OSError):
                (self._path / name).unlink()


def _source_of(loaded: Loaded) -> bytes | None:
    """The strategy's whole file if it was named, else its class, if Python still has the text."""
    with suppress(OSError, TypeError):
        if file := (loaded.spec or "").rpartition(":")[0]:
            return Path(file).read_bytes()
        return inspect.getsource(loaded.strategy).encode()
    return None
