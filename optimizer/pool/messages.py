"""What the pool and its workers tell each other."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle

from backtest.devices import DeviceError
from backtest.window import Window
from ohlcv.candles import Floats
from ohlcv.errors import EvobtError, InputError


class WorkerError(EvobtError):
    """A worker raised an exception, or the same work kept killing or hanging workers."""


@dataclass(frozen=True)
class WorkerReport:
    """What a worker really got, as it sees that itself."""

    pid: int
    engine: str
    device: str
    visible: str | None  # its CUDA_VISIBLE_DEVICES
    threads: int


class Part(NamedTuple):
    """Some of one job's individuals. A batch is a list of these."""

    series: str
    window: Window
    population: Floats


class Failure(NamedTuple):
    """An exception as text, because not every exception survives pickling."""

    kind: type[EvobtError]
    message: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        expected = (kind for kind in (DeviceError, InputError) if isinstance(error, kind))
        trace = "".join(traceback.format_exception(error)).rstrip()
        return cls(next(expected, WorkerError), str(error), trace)

    def exception(self, worker: int | str) -> EvobtError:
        """An expected failure reads as it would without workers. Any other shows its traceback."""
        account = f"Worker {worker} failed:\n{self.traceback}"
        if self.kind is WorkerError:
            return WorkerError(account)
        error = self.kind(self.message)
        error.add_note(account)
        return error


class Reply(NamedTuple):
    value: Any  # a Failure, if the request failed
    notices: list[str]


def request(method: str, *arguments: object) -> bytes:
    """A call of a Worker's method. What a script or a notebook defined travels by value."""
    return bytes(cloudpickle.dumps((method, arguments)))
