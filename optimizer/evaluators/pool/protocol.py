"""What travels between a search and its workers, in the pool or on a cluster."""

from __future__ import annotations

import pickle
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd

from backtest.hardware.devices import DeviceError, WorkerSpec
from ohlcv.candles import Candles, utc_index
from ohlcv.panel import Panel
from ohlcv.support.errors import EvobtError, InputError
from ohlcv.support.notices import collecting, notify


class WorkerError(EvobtError):
    """A worker raised an exception, or the same work kept killing or hanging workers."""


@dataclass(frozen=True)
class WorkerReport(WorkerSpec):
    """What a worker really got, as it sees that itself."""

    pid: int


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

    def result(self, worker: int | str) -> Any:
        """Give the worker's notices here, and return its value or raise its failure."""
        for notice in self.notices:
            notify(notice)
        if isinstance(self.value, Failure):
            raise self.value.exception(worker)
        return self.value


def reply_to(request: bytes, worker: object) -> Reply:
    with collecting() as notices:
        try:
            method, arguments = pickle.loads(request)
            return Reply(getattr(worker, method)(*arguments), notices)
        except (Exception, SystemExit) as error:  # a call of sys.exit needs its traceback too
            return Reply(Failure.of(error), notices)


def request(method: str, *arguments: object) -> bytes:
    """A call of a Worker's method. What a script or a notebook defined travels by value."""
    return bytes(cloudpickle.dumps((method, arguments)))


@dataclass(frozen=True, eq=False)
class Payload:
    """Bars on their way to a worker, which rebuilds them as a frame and checks that.

    Times travel as nanoseconds since 1970, which no zone, unit or daylight-saving change can alter.
    """

    candles: Candles  # a copy that has cached nothing, so the worker computes its own fingerprint
    others: Mapping[str, Payload]
    members: Mapping[str, Payload]  # a panel's, each of which is checked on its own

    # As the sender sees them.
    rows: int
    zone: str
    fingerprint: str

    @classmethod
    def pack(cls, candles: Candles) -> Payload:
        bare, members = replace(candles, columns=dict(candles.columns), options={}, others={}), {}
        if isinstance(bare, Panel):
            members = {name: cls.pack(each) for name, each in bare.members.items()}
            bare = replace(bare, members={})
        return cls(
            bare,
            {name: cls.pack(other) for name, other in candles.others.items()},
            members,
            rows=len(candles),
            zone=str(utc_index(candles.times[:1]).tz),
            fingerprint=candles.fingerprint,
        )

    def unpack(self) -> Candles:
        return self.accept(self.frame())

    def frame(self) -> pd.DataFrame:
        index = utc_index(self.candles.times)
        return pd.DataFrame(dict(self.candles.columns), index=index, copy=False)

    def accept(self, frame: pd.DataFrame) -> Candles:
        """The frame as candles, if it is what was sent."""
        index = pd.DatetimeIndex(frame.index)
        times = index.to_numpy(dtype="datetime64[ns]").astype(np.int64)
        columns = {str(name): np.array(frame[name], dtype=np.float64) for name in frame.columns}
        others = {name: other.unpack() for name, other in self.others.items()}
        candles = replace(self.candles, times=times, columns=columns, others=others)
        if isinstance(candles, Panel):
            members = {name: each.unpack() for name, each in self.members.items()}
            candles = replace(candles, members=members)
        for what, arrived, sent in (
            ("number of rows", len(frame), self.rows),
            ("time zone", str(index.tz), self.zone),
            ("fingerprint", candles.fingerprint, self.fingerprint),
        ):
            if arrived != sent:
                raise WorkerError(
                    f"The bars of {candles.source} changed on their way to a worker: their {what} "
                    f"is {arrived}, not {sent}. Use one worker, which needs no copy of them."
                )
        return candles
