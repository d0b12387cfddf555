"""One worker slot of the pool. It keeps a process running, and repeats the work of a lost one."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from backtest.hardware.devices import WorkerSpec
from ohlcv.candles import Floats
from ohlcv.support.notices import notify
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool.process import LostError, Process, Throughput, default_timeout
from optimizer.evaluators.pool.protocol import WorkerError, WorkerReport, request

ATTEMPTS = 3
CLOSED = "The pool of workers is closed."
_RETRYING = Retrying(
    retry=retry_if_exception_type(LostError), stop=stop_after_attempt(ATTEMPTS), reraise=True
)

T = TypeVar("T")


class Series(NamedTuple):
    key: str
    bars: int  # of all its symbols
    request: bytes  # that loads it; a replacement worker needs it again


class Slot:
    """`load`, `drop` and `score` block, and belong on its own thread: see `submit`."""

    def __init__(
        self, spec: WorkerSpec, open_request: bytes, throughput: Throughput, timeout: float | None
    ) -> None:
        self.spec = spec
        self.report: WorkerReport | None = None
        self._open_request, self._throughput, self._timeout = open_request, throughput, timeout
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="evobt-pool")
        self._process: Process | None = None
        self._loaded: set[str] = set()
        self._warm = False  # whether this worker has scored, and so has compiled what it needs
        self._attempt = 0
        self._closed = False
        self._lock = threading.Lock()  # so that nothing is spawned after `close`

    def submit(self, task: Callable[..., T], *arguments: object) -> Future[T]:
        """Tasks run in order, and their notices go to whoever submitted them."""
        try:
            return self._thread.submit(copy_context().run, task, *arguments)
        except RuntimeError:
            raise WorkerError(CLOSED) from None

    def load(self, *series: Series) -> None:
        """Start the worker if there is none, and give it those series that it lacks."""
        self._retry(lambda: self._load(series))

    def drop(self, series: str) -> None:
        if series in self._loaded:
            self._loaded.remove(series)
            with suppress(LostError):  # then it holds nothing anyway, and is replaced when needed
                self._ask(request("drop", series))

    def score(self, batch: list[Job], cells: int, series: Mapping[str, Series]) -> list[Floats]:
        scoring = request("score", batch)

        def attempt() -> list[Floats]:
            self._load(series[job.series] for job in batch)
            began = time.monotonic()
            metrics: list[Floats] = self._ask(scoring, cells, warming_up=not self._warm)
            if self._warm:
                self._throughput.record(cells, time.monotonic() - began)
            self._warm = True
            return metrics

        return self._retry(attempt)

    def watch(self) -> None:
        if process := self._process:
            process.watch()

    def kill(self) -> None:
        """Kill the worker for good, without waiting for it."""
        with self._lock:
            self._closed = True
            if process := self._process:
                process.kill()

    def close(self) -> None:
        self.kill()
        self._thread.shutdown()
        self._end_process()

    def _retry(self, work: Callable[[], T]) -> T:
        def before(state: RetryCallState) -> None:
            self._attempt = state.attempt_number - 1

        def announce(state: Any) -> None:
            cause = state.outcome.exception()
            notify(f"A worker {cause}. Another takes its place and redoes its work.")

        try:
            return _RETRYING.copy(before=before, before_sleep=announce)(work)
        except LostError as lost:
            raise WorkerError(
                f"{ATTEMPTS} workers in a row were lost on the same work. The last {lost}. If "
                "memory is short, use fewer workers. With one worker, the work is done in this "
                "process, with no time limit."
            ) from None

    def _spawn(self) -> None:
        with self._lock:
            if self._closed:
                raise WorkerError(CLOSED)
            try:
                self._process = Process(self.spec)
            except (OSError, AssertionError) as error:  # a daemonic process may have no children
                raise WorkerError(
                    f"A worker could not be started: {error}. Use one worker, which needs no "
                    "other process."
                ) from error
        try:
            self._ask(self._open_request, warming_up=True)
        except BaseException:
            self._end_process()
            raise

    def _load(self, needed: Iterable[Series]) -> None:
        if self._process is None:
            self._spawn()
        for series in needed:
            if series.key not in self._loaded:
                self.report = self._ask(series.request, series.bars, warming_up=True)
                self._loaded.add(series.key)

    def _ask(self, message: bytes, cells: int = 0, *, warming_up: bool = False) -> Any:
        if (process := self._process) is None:
            raise LostError("had gone")
        timeout = self._timeout or default_timeout(self._throughput.expect(cells), self._attempt)
        try:
            reply = process.ask(message, timeout, warming_up=warming_up)
        except BaseException:  # the pipe may hold half a message
            self._end_process()
            if self._closed:
                raise WorkerError(CLOSED) from None
            raise
        return reply.result(process.pid)

    def _end_process(self) -> None:
        process, self._process = self._process, None
        self._loaded.clear()
        self._warm = False
        if process:
            process.end()
