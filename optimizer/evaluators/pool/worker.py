"""What runs in a worker: it answers one request after another."""

from __future__ import annotations

import os
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection

from backtest.costs import Costs
from backtest.engines.base import Engine, open_worker_engine
from backtest.hardware.devices import WorkerSpec
from ohlcv.candles import Candles, Floats
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool.protocol import Payload, WorkerReport, reply_to
from strategy.rules import Rules


class Worker:
    def __init__(self) -> None:
        self._series: dict[str, tuple[Candles, Engine]] = {}

    def open(self, rules: Rules, costs: Costs, spec: WorkerSpec) -> None:
        self._rules, self._costs, self._spec = rules, costs, spec
        if spec.engine != "numba":
            import_module("torch")  # takes seconds, so do it while the parent builds the features

    def load(self, payload: Payload, shared: object | None) -> WorkerReport:
        candles = payload.unpack()
        engine = open_worker_engine(self._rules, candles, self._spec, shared)
        self._series[candles.key] = candles, engine
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        got = replace(self._spec, device=engine.device, visible=visible, threads=_threads(engine))
        return WorkerReport(**vars(got), pid=os.getpid())

    def drop(self, series: str) -> None:
        del self._series[series]

    def score(self, batch: list[Job]) -> list[Floats]:
        return [job.score(*self._series[job.series], self._costs) for job in batch]


def serve(connection: Connection) -> None:
    worker = Worker()
    while True:
        connection.send(reply_to(connection.recv_bytes(), worker))


def _threads(engine: Engine) -> int:
    """How many threads the engine's library believes that it has."""
    if engine.name == "numba":
        return int(import_module("numba").config.NUMBA_NUM_THREADS)
    return int(import_module("torch").get_num_threads())
