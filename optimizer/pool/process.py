"""One spawned process, and the pipe to it.

This uses loky's processes and not its executor, which cannot address one worker or outlive the
death of one, and whose queues leave named semaphores behind a killed parent.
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
from multiprocessing import resource_tracker
from pathlib import Path

import psutil
from loky.backend import get_context
from loky.backend import resource_tracker as loky_tracker

from backtest.devices import Seat
from optimizer.pool.messages import Reply, WorkerError
from optimizer.pool.patience import Vigil

BOOT = Path(__file__).resolve().with_name("boot.py")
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


class LostError(Exception):
    """The process died or hung. The message completes "the worker ..."."""


class Process:
    """One thread asks and ends it. Any thread may watch or kill it."""

    def __init__(self, seat: Seat) -> None:
        context = get_context("loky")
        self._connection, theirs = context.Pipe()
        lifeline, self._lifeline = context.Pipe(duplex=False)
        self._process = context.Process(
            target=runpy.run_path,
            args=(str(BOOT), {"arguments": (theirs, lifeline, _import_path())}, "__worker__"),
            env=_environment(seat),
            daemon=True,
        )
        with theirs, lifeline, _CHILDREN, _ctrl_c_held_back():
            self._process.start()
            self.pid: int = self._process.pid
            self._handle = psutil.Process(self.pid)
        self._vigil: Vigil | None = None
        self._hung: str | None = None
        self._watching = threading.Lock()

    def ask(self, request: bytes, timeout: float, *, warming_up: bool) -> Reply:
        """Sending can block as well as receiving, so another thread must `watch`."""
        self._vigil = Vigil(timeout, warming_up, time.monotonic())
        try:
            self._connection.send_bytes(request)
            reply: Reply | str = self._connection.recv()
        except (EOFError, OSError):
            self.end()
            raise LostError(self._hung or _describe_exit(self._process.exitcode)) from None
        finally:
            self._vigil = None
        if isinstance(reply, str):
            raise WorkerError(f"Worker {self.pid} could not start:\n{reply.rstrip()}")
        return reply

    def watch(self) -> None:
        """Kill it if its answer is overdue."""
        with self._watching, suppress(psutil.Error):
            if vigil := self._vigil:
                used = self._handle.cpu_times()
                if vigil.overdue(time.monotonic(), used.user + used.system):
                    self._hung = f"gave no answer in {vigil.waited:.0f} s"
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
        self._lifeline.close()


def _environment(seat: Seat) -> dict[str, str]:
    """What must be set before the libraries are imported."""
    variables = dict.fromkeys(THREAD_COUNTS, str(seat.threads))
    variables["OMP_WAIT_POLICY"] = os.environ.get("OMP_WAIT_POLICY", "PASSIVE")
    variables["PYTHONSAFEPATH"] = "1"  # no imports from the working folder while Python starts
    if seat.visible is not None:
        variables["CUDA_VISIBLE_DEVICES"] = seat.visible
    return variables


def _import_path() -> list[str]:
    """Ours, but with the working folder last: it may have changed since we did our imports."""
    return sorted(sys.path, key=lambda entry: entry == "")


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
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
