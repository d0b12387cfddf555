"""One spawned process: the pipe to it, and the watchdog that times out its answers.

This uses loky's processes and not its executor, whose queues take named semaphores that a killed
process cannot remove, and which has no timeout for a task.
"""

from __future__ import annotations

import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from pathlib import Path

import psutil
from loky.backend import get_context
from loky.backend import resource_tracker as loky_tracker

from backtest.hardware.devices import WorkerSpec
from optimizer.evaluators.pool.protocol import Reply, WorkerError

LEAST = 120.0  # seconds, for the smallest request
MARGIN = 50  # times what the work should take
UNMEASURED = 2e-6  # seconds a cell until one is measured: ten times what torch needs on one core
WARM_UP = 1800.0  # further seconds for importing, building features and compiling

TICK = 0.2  # seconds between polls of a worker
LEAST_PROGRESS = 0.05  # seconds of processor time that show that it is working

BOOTSTRAP = Path(__file__).resolve().with_name("bootstrap.py")
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)

# multiprocessing's list of children is not safe for threads.
_CHILDREN = threading.Lock()


class Throughput:
    """The seconds that a cell, as `Evaluator.cells` counts them, has taken of late."""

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
class Watchdog:
    """The wait for one answer.

    A worker that is warming up may overrun the timeout, as long as it is seen to be working.
    """

    timeout: float
    warming_up: bool
    seen: float  # the clock at the last poll
    used: float | None = None  # the worker's processor time when it last made progress
    waited: float = 0.0
    stalled: float = 0.0

    def overdue(self, now: float, used: float) -> bool:
        # A long gap between polls means that we were not running either: the machine slept, or
        # the job was suspended.
        step = min(max(now - self.seen, 0.0), 2 * TICK)
        self.seen = now
        self.waited += step
        self.stalled += step
        if self.used is None or used - self.used >= LEAST_PROGRESS:
            self.used, self.stalled = used, 0.0
        if self.warming_up:
            return self.stalled > self.timeout or self.waited > self.timeout + WARM_UP
        return self.waited > self.timeout


class LostError(Exception):
    """The process died or hung. The message completes "the worker ..."."""


class Process:
    """One thread asks and ends it. Any thread may watch or kill it."""

    def __init__(self, spec: WorkerSpec) -> None:
        context = get_context("loky")
        self._connection, theirs = context.Pipe()
        parent_pipe, self._parent_pipe = context.Pipe(duplex=False)
        self._process = context.Process(
            target=runpy.run_path,
            args=(
                str(BOOTSTRAP),
                {"arguments": (theirs, parent_pipe, _import_path())},
                "__worker__",
            ),
            env=_environment(spec),
            daemon=True,
        )
        with theirs, parent_pipe, _CHILDREN, _sigint_blocked():
            self._process.start()
            self.pid: int = self._process.pid
            self._handle = psutil.Process(self.pid)
        self._watchdog: Watchdog | None = None
        self._hung: str | None = None
        self._watching = threading.Lock()

    def ask(self, request: bytes, timeout: float, *, warming_up: bool) -> Reply:
        """Sending can block as well as receiving, so another thread must `watch`."""
        self._watchdog = Watchdog(timeout, warming_up, time.monotonic())
        try:
            self._connection.send_bytes(request)
            reply: Reply | str = self._connection.recv()
        except (EOFError, OSError):
            self.end()
            raise LostError(self._hung or _describe_exit(self._process.exitcode)) from None
        finally:
            self._watchdog = None
        if isinstance(reply, str):
            raise WorkerError(f"Worker {self.pid} could not start:\n{reply.rstrip()}")
        return reply

    def watch(self) -> None:
        """Kill it if its answer is overdue."""
        with self._watching, suppress(psutil.Error):
            if watchdog := self._watchdog:
                used = self._handle.cpu_times()
                if watchdog.overdue(time.monotonic(), used.user + used.system):
                    self._hung = f"gave no answer in {watchdog.waited:.0f} s"
                    self.kill()

    def kill(self) -> None:
        # A worker holds nothing that needs saving, and a hung one would hear nothing gentler.
        with suppress(psutil.NoSuchProcess):
            self._handle.kill()

    def end(self) -> None:
        self.kill()
        with _CHILDREN:
            self._process.join(10)  # one that is stuck in a driver may never go
        self._connection.close()
        self._parent_pipe.close()


def _environment(spec: WorkerSpec) -> dict[str, str]:
    """What must be set before the libraries are imported."""
    variables = dict.fromkeys(THREAD_COUNTS, str(spec.threads))
    variables["OMP_WAIT_POLICY"] = os.environ.get("OMP_WAIT_POLICY", "PASSIVE")
    variables["PYTHONSAFEPATH"] = "1"  # no imports from the working folder while Python starts
    if spec.visible is not None:
        variables["CUDA_VISIBLE_DEVICES"] = spec.visible
    return variables


def _import_path() -> list[str]:
    """Ours, but with the working folder last: it may have changed since we did our imports."""
    return sorted(sys.path, key=lambda entry: entry == "")


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """A child inherits this, and so prints no traceback if Ctrl-C comes while Python starts."""
    if sys.platform == "win32":
        yield
        return
    # loky needs both, and starting either lets Ctrl-C through again.
    loky_tracker.ensure_running()
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "stopped answering"
    return f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
