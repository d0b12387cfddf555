"""Work that goes on in the background, whether or not a page is open."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from evobt.web.responses import Outcome, capture
from ohlcv.support.errors import InputError


class Cancelled(BaseException):
    """Ends a task as Ctrl-C would end its command, so that no `except Exception` holds it up."""


class Task:
    def __init__(self, subject: str, work: Callable[[Task], object]) -> None:
        self.subject = subject  # what it works on, by which a page finds it again
        self._progress: dict[str, Any] = {}
        self._outcome: Outcome | None = None
        self._cancelled = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._outcome is None

    def report(self, **progress: Any) -> None:
        """For the work to call now and then. This is also where it is cancelled."""
        self._progress = progress
        if self._cancelled.is_set():
            raise Cancelled

    def cancel(self) -> None:
        self._cancelled.set()

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def describe(self) -> dict[str, Any]:
        outcome = self._outcome
        state = {"subject": self.subject, "running": outcome is None, "progress": self._progress}
        return state | {"cancelled": self._cancelled.is_set(), **(outcome or {})}

    def _run(self, work: Callable[[Task], object]) -> None:
        try:
            self._outcome = capture(lambda: work(self))
        except Cancelled:
            self._outcome = {"result": None, "error": None, "notices": []}


class Tasks:
    """The latest task of each kind."""

    def __init__(self) -> None:
        self._latest: dict[str, Task] = {}
        self._lock = threading.Lock()

    def start(self, kind: str, subject: str, work: Callable[[Task], object]) -> Task:
        with self._lock:
            if (other := self._latest.get(kind)) and other.running:
                raise InputError(f"A {kind} of {other.subject} is under way. Wait, or cancel it.")
            task = self._latest[kind] = Task(subject, work)
        return task

    def latest(self, kind: str) -> Task | None:
        return self._latest.get(kind)

    def close(self) -> None:
        for task in list(self._latest.values()):
            task.cancel()
            task.wait(10)
