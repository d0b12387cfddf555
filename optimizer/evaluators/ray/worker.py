"""What runs on a node. A process keeps its engines between tasks, but no task counts on that."""

from __future__ import annotations

import os
import pickle
import socket
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any

from backtest.hardware.allocation import allocate
from backtest.hardware.devices import Hardware, find_hardware
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from optimizer.evaluators.base import Job, LocalEvaluator
from optimizer.evaluators.machine import start_on_machine
from optimizer.evaluators.pool.protocol import reply_to
from optimizer.options import Acceleration


class Node:
    """It holds what the latest task needed. A `setup` is the name of a stored value."""

    def __init__(self) -> None:
        self.stored: Mapping[str, Any] = {}
        self._setup: str | None = None
        self._held = ExitStack()
        self._series: set[str] = set()

    def score(
        self, setup: str, jobs: list[Job], payloads: Mapping[str, str], loaded: Collection[str]
    ) -> tuple[list[Floats], float]:
        """The metrics and their seconds. `loaded` is the series that the sender still has."""
        if self._changes_to(setup):
            rules, costs, acceleration = self._read(setup)
            (spec,) = allocate(
                _hardware(acceleration),
                engine=acceleration.engine,
                device=acceleration.device,
                workers=1,
                worker_memory=acceleration.worker_memory,
            ).specs
            self._scorer = self._held.enter_context(closing(LocalEvaluator(rules, costs, spec)))
            self._setup = setup
        for series in self._series.difference(loaded):
            self._scorer.drop(series)
            self._series.remove(series)
        for series in payloads.keys() - self._series:
            self._series.add(self._scorer.load(self._read(payloads[series]).unpack()))
        began = perf_counter()
        return self._scorer.score(jobs), perf_counter() - began

    def apply(self, setup: str, item: object) -> object:
        """One item of `open_cluster_mapper`, such as a whole search."""
        if self._changes_to(setup):
            function, rules, costs, payloads, acceleration = self._read(setup)
            symbols = {name: payload.unpack() for name, payload in payloads.items()}
            evaluator = start_on_machine(rules, costs, acceleration, _hardware(acceleration))
            self._apply = partial(function, symbols, self._held.enter_context(closing(evaluator)))
            self._setup = setup
        return self._apply(item)

    def _changes_to(self, setup: str) -> bool:
        if setup == self._setup:
            return False
        self._setup = None
        self._series.clear()
        self._held.close()
        return True

    def _read(self, name: str) -> Any:
        try:
            return pickle.loads(self.stored[name])
        except ImportError as error:
            raise InputError(
                f"The node {socket.gethostname()} lacks what the strategy or the objective "
                f"imports: {error}. Install it on every node."
            ) from error


_node = Node()


def answer(request: bytes, stored: Mapping[str, Any]) -> bytes:
    """A reply, and who gave it."""
    _node.stored = stored
    try:
        reply = reply_to(request, _node)
    finally:
        _node.stored = {}  # or else the store could not free them
    return pickle.dumps((reply, f"{os.getpid()} on {socket.gethostname()}"))


def _hardware(acceleration: Acceleration) -> Hardware:
    """One core, and the card that Ray gave this process first: CUDA cannot change to another."""
    hardware = _first_hardware(acceleration.engine, acceleration.device)
    if hardware.gpus and (visible := hardware.gpus[0].visible):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    return hardware


@cache
def _first_hardware(engine: str, device: str) -> Hardware:
    return replace(find_hardware(engine=engine, device=device), cores=1)
