"""How long a worker may take. Work is counted in cells: one individual on one bar."""

from __future__ import annotations

import threading
from dataclasses import dataclass

LEAST = 120.0  # seconds, for the smallest request
MARGIN = 50  # times what the work should take
UNMEASURED = 2e-6  # seconds a cell until one is measured: ten times what torch needs on one core
WARM_UP = 1800.0  # further seconds for importing, building features and compiling

TICK = 0.2  # seconds between looks at a worker
SIGN_OF_LIFE = 0.05  # seconds of processor time


class Pace:
    """The seconds that a cell has taken of late."""

    def __init__(self) -> None:
        self._seconds = self._cells = 0.0
        self._lock = threading.Lock()

    def record(self, cells: int, seconds: float) -> None:
        with self._lock:
            self._seconds = 0.9 * self._seconds + seconds
            self._cells = 0.9 * self._cells + cells

    def expect(self, cells: int) -> float:
        with self._lock:
            return cells * (self._seconds / self._cells if self._cells else UNMEASURED)


def default_timeout(expected: float, attempt: int) -> float:
    """It doubles with each attempt, in case the work was only slow."""
    return (LEAST + MARGIN * expected) * 2.0**attempt


@dataclass
class Vigil:
    """The wait for one answer.

    A worker that is warming up may overrun the timeout, as long as it is seen to be working.
    """

    timeout: float
    warming_up: bool
    seen: float  # the clock at the last look
    used: float | None = None  # the worker's processor time at its last sign of life
    waited: float = 0.0
    stalled: float = 0.0

    def overdue(self, now: float, used: float) -> bool:
        # A long gap between looks means that we were not running either: the machine slept, or
        # the job was suspended.
        step = min(max(now - self.seen, 0.0), 2 * TICK)
        self.seen = now
        self.waited += step
        self.stalled += step
        if self.used is None or used - self.used >= SIGN_OF_LIFE:
            self.used, self.stalled = used, 0.0
        if self.warming_up:
            return self.stalled > self.timeout or self.waited > self.timeout + WARM_UP
        return self.waited > self.timeout
