"""The app's one search, which lives on a thread of its own and is controlled from any page."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Literal, TypeAlias

import pandas as pd

from evobt.api.resume import reopen_search
from evobt.config.settings import ENV_FILE, Settings, read_settings
from evobt.reports.run import leave_report_of
from evobt.web.paths import run_sources
from evobt.web.responses import capture
from features.genes.domain import Param
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.options import Acceleration
from optimizer.search import Progress, Search
from optimizer.storage.checkpoints import state_of
from optimizer.study import Study
from optimizer.summary import early_end

Action: TypeAlias = Literal["step", "run", "pause", "stop", "leave"]
Ending: TypeAlias = Literal["finished", "left", "failed"]
OnProgress: TypeAlias = Callable[[Progress], object]
Opener: TypeAlias = Callable[[Settings, OnProgress], Search]

_MIN_INTERVAL = 0.3  # seconds between two readings of a running search's trials
_READING_SHARE = 0.05  # the most of its time that they may take


@dataclass(frozen=True)
class Snapshot:
    """A search between two generations. It holds no figure from the held-out bars."""

    study: Study
    progress: Progress
    leader: Mapping[str, Param] | None
    history: pd.DataFrame  # this and the next lag behind a running search
    trials: pd.DataFrame  # their generations and genes


class SearchThread:
    """Only its thread touches the search. Routes request actions, and read the latest snapshot.

    After a failure, and for another acceleration, the search is closed and then opened again from
    its checkpoint, just as `resume` would.
    """

    def __init__(self, folder: Path, opener: Opener, *, steps: float) -> None:
        self.folder = folder
        self.snapshot: Snapshot | None = None
        self.error: str | None = None
        self.notices: list[str] = []
        self.early_end: str | None = None
        self._opened = threading.Event()
        self._opener = opener
        self._search: Search | None = None
        self._acceleration: Acceleration | None = None
        self._settings: tuple[object, Settings] | None = None
        self._due = 0.0  # when a running search's trials are next read
        self._behind = False  # whether it has moved on since the last
        self._changed = threading.Condition()
        self._steps: float = steps  # that are still wanted
        self._last: Action | None = None  # "stop" or "leave"
        self._busy = True
        self._closing = False
        self._progress: Progress | None = None  # as last reported, and so with its rate
        self._ending: Ending | None = None
        self._thread = threading.Thread(target=self._serve, name="search", daemon=True)
        self._thread.start()

    @property
    def over(self) -> bool:
        return self._ending is not None

    @property
    def state(self) -> str:
        with self._changed:
            if self._ending or self._last:
                return self._ending or "ending"
            if self._steps == math.inf:
                return "running"
            if self._busy or self._steps:
                return "stepping" if self.snapshot else "preparing"
            return "paused"

    def check_opened(self) -> None:
        """Wait until it has been opened. A refusal belongs to the form that asked for it."""
        self._opened.wait()
        if self._ending == "failed":
            for notice in self.notices:
                notify(notice)
            raise InputError(self.error)

    def wait(self) -> None:
        self._thread.join()

    def request(self, action: Action) -> None:
        with self._changed:
            self.error = None
            if action == "step":
                self._steps = 0 if self._steps == math.inf else self._steps + 1
            elif action in ("run", "pause"):
                self._steps = math.inf if action == "run" else 0
            else:
                self._last = action
            self._changed.notify()

    def close(self) -> None:
        """Wait for the generation under way, and leave the run for `resume`."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self.wait()

    def _serve(self) -> None:
        ending = self._guarded(self._begin)
        if ending is None:
            self._opened.set()
        while ending is None:
            with self._changed:
                if not self._behind:
                    self._busy = False
                    self._changed.wait_for(lambda: self._steps or self._last or self._closing)
                    self._busy = True
            ending = self._guarded(self._advance)
        self._guarded(self._release)
        self._ending = ending
        self._opened.set()

    def _guarded(self, work: Callable[[], Ending | None]) -> Ending | None:
        ending: Ending | None = None

        def perform() -> None:
            nonlocal ending
            try:
                ending = work()
            except BaseException:
                self._release()
                raise

        outcome = capture(perform)
        self.notices = list(dict.fromkeys([*self.notices, *outcome["notices"]]))
        if outcome["error"] is None:
            return ending
        with self._changed:
            self.error, self._steps = outcome["error"], 0
            stopped = self._last == "stop"
            self._last = None if stopped else self._last
        if not (self.snapshot and state_of(self.folder)):
            return "failed"
        # With no winner there is nothing to store, and yet the user wants it over.
        return "left" if stopped and self.snapshot.leader is None else None

    def _begin(self) -> None:
        search = self._open()
        if search.progress.generation:
            self._take_snapshot(search)

    def _advance(self) -> Ending | None:
        """One generation at a time, so that an action waits for no more than that."""
        with self._changed:
            if self._last == "leave" or (self._closing and not self._last):
                return "left"
            stepping, stopping = self._steps > 0, self._last == "stop"
            # A step that was asked for before Stop is still taken.
            stopping &= self._steps in (0, math.inf)
            self._steps = max(self._steps - 1, 0)
        search = self._open()
        if stopping or (stepping and not search.step()):
            return self._finish(search)
        progress = search.progress
        if progress.generation >= progress.generations:
            return self._finish(search)
        self._behind = self._steps == math.inf and perf_counter() < self._due
        if self._behind and self.snapshot:
            self.snapshot = replace(self.snapshot, progress=progress, leader=search.leader)
        else:
            self._take_snapshot(search)
        return None

    def _finish(self, search: Search) -> Ending:
        if search.progress.generation:
            self._take_snapshot(search)
        run = search.finish()
        self.early_end = early_end(run)
        leave_report_of(run)
        return "finished"

    def _open(self) -> Search:
        """The search, on the acceleration that the settings now ask for."""
        settings = self._read_settings()
        wanted = settings.acceleration
        if self._search and wanted == self._acceleration:
            return self._search
        self._release()
        self._progress = None
        if self._acceleration is None:
            self._search = self._opener(settings, self._on_progress)
        else:
            # The rules stay those that were loaded, whatever has become of their file.
            loaded = self.snapshot.study.strategy if self.snapshot else None
            self._search = reopen_search(
                self.folder,
                wanted,
                run_sources(loaded),
                runs_dir=settings.runs_dir,
                progress=self._on_progress,
            )
        self._acceleration = wanted
        self.folder = self._search.folder or self.folder
        for notice in self._search.notices:  # with those from before a break
            notify(notice)
        return self._search

    def _read_settings(self) -> Settings:
        """Read again only when the file has changed, since a generation may take a millisecond."""
        text = ENV_FILE.read_bytes() if ENV_FILE.is_file() else None
        if self._settings is None or self._settings[0] != text:
            self._settings = text, read_settings({})
        return self._settings[1]

    def _on_progress(self, progress: Progress) -> None:
        self._progress = progress

    def _take_snapshot(self, search: Search) -> None:
        began, trials = perf_counter(), search.trials
        genes = trials.to_frame().filter(regex="^(generation$|param_)")
        progress = self._progress or search.progress
        self.snapshot = Snapshot(search.study, progress, search.leader, trials.history(), genes)
        now = perf_counter()
        self._due = now + max(_MIN_INTERVAL, (now - began) / _READING_SHARE)

    def _release(self) -> None:
        search, self._search, self._behind = self._search, None, False
        if search:
            search.close()


class Searches:
    """The latest search. Another can begin once it is over."""

    def __init__(self) -> None:
        self.thread: SearchThread | None = None
        self._lock = threading.Lock()

    def begin(self, folder: Path, opener: Opener, *, steps: float) -> SearchThread:
        with self._lock:
            if self.thread and not self.thread.over:
                raise InputError(
                    f"The search {self.thread.folder.name} is under way. Stop it, or set it aside."
                )
            thread = SearchThread(folder, opener, steps=steps)
            thread.check_opened()
            self.thread = thread
            return thread

    def named(self, name: str) -> SearchThread | None:
        """None if the page means a search that another has followed, or a restart has ended."""
        thread = self.thread
        return thread if thread and thread.folder.name == name else None

    def close(self) -> None:
        if self.thread:
            self.thread.close()
