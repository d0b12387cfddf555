"""What runs in a worker: it answers one request after another."""

from __future__ import annotations

import os
import pickle
from importlib import import_module
from multiprocessing.connection import Connection

from backtest.costs import Costs
from backtest.engines.base import Engine, open_seated
from backtest.hardware.devices import WorkerSpec
from backtest.metrics import derive_metrics
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import collecting
from optimizer.evaluators.pool.protocol import Failure, Part, Payload, Reply, WorkerReport
from strategy.rules import Rules


class Worker:
    def __init__(self) -> None:
        self._series: dict[str, tuple[Candles, Engine]] = {}

    def open(self, rules: Rules, costs: Costs, seat: WorkerSpec) -> None:
        self._rules, self._costs, self._seat = rules, costs, seat
        if seat.engine != "numba":
            import_module("torch")  # takes seconds, so do it while the parent builds the features

    def load(self, parcel: Payload, shared: object | None) -> WorkerReport:
        candles = parcel.accept(parcel.frame())
        engine = open_seated(self._rules, candles, self._seat, shared)
        self._series[candles.key] = candles, engine
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return WorkerReport(os.getpid(), engine.name, engine.device, visible, _threads(engine))

    def drop(self, series: str) -> None:
        del self._series[series]

    def score(self, batch: list[Part]) -> list[Floats]:
        return [self._score(part) for part in batch]

    def _score(self, part: Part) -> Floats:
        candles, engine = self._series[part.series]
        tallies = engine.score(part.population, part.window, self._costs)
        return derive_metrics(tallies, candles, part.window, self._costs)


def serve(connection: Connection) -> None:
    worker = Worker()
    while True:
        connection.send(_answer(worker, connection.recv_bytes()))


def _answer(worker: Worker, request: bytes) -> Reply:
    with collecting() as notices:
        try:
            method, arguments = pickle.loads(request)
            return Reply(getattr(worker, method)(*arguments), notices)
        except BaseException as error:  # a call of sys.exit needs its traceback too
            return Reply(Failure.of(error), notices)


def _threads(engine: Engine) -> int:
    """How many threads the engine's library believes that it has."""
    if engine.name == "numba":
        return int(import_module("numba").config.NUMBA_NUM_THREADS)
    return int(import_module("torch").get_num_threads())
