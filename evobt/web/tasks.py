"""Work that goes on in the background. Its outcome is kept until a page has shown it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from evobt.web.responses import Outcome, capture
from ohlcv.support.errors import InputError

_SEEN_KEPT = 5  # for another tab that follows the same task
_NOTHING: Outcome = {"result": None, "error": None, "notices": []}


class Cancelled(BaseException):
    """Ends a task as Ctrl-C would end its command, so that no `except Exception` holds it up."""


class Task:
    def __init__(
        self, kind: str, subject: str, screen: Sequence[object], work: Callable[[Task], object]
    ) -> None:
        self.id, self.kind, self.subject = uuid4().hex, kind, subject
        self.seen = False
        self._screen = list(screen)  # that shows it, as the parts of an address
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
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise Cancelled

    def cancel(self) -> None:
        self._cancelled.set()
        # A vendor may leave a request hanging, and no one need wait for its end.
        if self.kind == "download" and self.running:
            self._outcome = _NOTHING

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def describe(self) -> dict[str, Any]:
        outcome = self._outcome
        return {
            **{"id": self.id, "kind": self.kind, "subject": self.subject, "screen": self._screen},
            **{"running": outcome is None, "seen": self.seen, "progress": self._progress},
            **{"cancelled": self._cancelled.is_set(), **(outcome or {})},
        }

    def _run(self, work: Callable[[Task], object]) -> None:
        try:
            self._outcome = capture(lambda: work(self))
        except Cancelled:
            self._outcome = _NOTHING


class Tasks:
    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._lock = threading.Lock()

    def start(
        self, kind: str, subject: str, screen: Sequence[object], work: Callable[[Task], object]
    ) -> dict[str, Any]:
        """One of each kind at a time. That of a search only waits for it, and is never refused."""
        with self._lock:
            for other in self._tasks.values():
                if other.kind == kind != "search" and other.running:
                    raise InputError(
                        f"A {kind} of {other.subject} is under way. Wait, or cancel it."
                    )
            task = Task(kind, subject, screen, work)
            self._tasks[task.id] = task
            for old in [each for each in self._tasks.values() if each.seen][:-_SEEN_KEPT]:
                del self._tasks[old.id]
        return task.describe()

    def describe(self) -> list[dict[str, Any]]:
        return [task.describe() for task in list(self._tasks.values())]

    def cancel(self, key: str) -> None:
        if task := self._tasks.get(key):
            task.cancel()

    def mark_seen(self, key: str) -> None:
        if (task := self._tasks.get(key)) and not task.running:
            task.seen = True

    def close(self) -> None:
        for task in list(self._tasks.values()):
            task.cancel()
            task.wait(10)
