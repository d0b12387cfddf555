"""A GPU for machines with none: a reading of the hardware, and faults to inject."""

import math
import time
from dataclasses import replace

from backtest.engines.base import open_worker_engine
from backtest.hardware.devices import GB, DeviceError, Gpu, Hardware
from optimizer.evaluators import race

CPU_ONLY_TORCH = "There is an NVIDIA card, but torch is built for the CPU only. Run: pip install"


def show_hardware(monkeypatch, *gpus, cause=None, cores=2):
    def find_hardware(*, engine="auto", device="auto"):
        if engine == "numba" or device == "cpu":
            return Hardware(cores)
        return Hardware(cores, gpus, {"torch": "2"}, cause)

    for module in (
        "backtest.hardware.devices",
        "backtest.engines.base",
        "optimizer.evaluators.machine",
    ):
        monkeypatch.setattr(f"{module}.find_hardware", find_hardware)
    monkeypatch.setattr("optimizer.evaluators.machine.has_sign_of_gpu", lambda: bool(gpus))
    # So that `auto` tries torch on the smallest job, and keeps it.
    monkeypatch.setattr(race, "START_SECONDS", {"torch": 0, "triton": math.inf})
    monkeypatch.setattr(race, "CLEARLY_FASTER", math.inf)


def card(kind="cuda", gb=10):
    return Gpu(kind, "Test card", "0" if kind == "cuda" else None, gb * GB, gb * GB)


class FakeGpu:
    """Its workers get a real engine on the CPU, with these faults. It serves this process alone.

    `fail_at` is "load", or the number of the call that fails. `distort` changes tallies in place.
    """

    def __init__(self, monkeypatch, kind="cuda", *, fail_at=None, distort=None, delay=0):
        self.kind, self.fail_at, self.distort, self.delay = kind, fail_at, distort, delay
        self.calls = 0
        show_hardware(monkeypatch, card(kind))
        for module in ("backtest.engines.base", "optimizer.evaluators.base"):
            monkeypatch.setattr(f"{module}.open_worker_engine", self.open)

    def open(self, rules, candles, spec):
        if spec.device == "cpu":
            return open_worker_engine(rules, candles, spec)
        if self.fail_at == "load":
            raise RuntimeError("CUDA error: injected at load")
        on_cpu = replace(spec, engine="numba", device="cpu", precision="float64", memory=GB)
        return _Engine(self, spec.engine, open_worker_engine(rules, candles, on_cpu))

    def use(self):
        self.calls += 1
        time.sleep(self.delay)
        if self.calls == self.fail_at:
            raise DeviceError("Out of memory, injected at a batch of one.")


class _Engine:
    def __init__(self, gpu, name, real):
        self.name, self.device, self._gpu, self._real = name, gpu.kind, gpu, real

    def score(self, population, window, costs):
        self._gpu.use()
        tallies = self._real.score(population, window, costs)
        if self._gpu.distort:
            self._gpu.distort(tallies, self._gpu.calls)
        return tallies

    def replay(self, individual, window, costs):
        self._gpu.use()
        return self._real.replay(individual, window, costs)
