"""A trial of every device: a small population in a spawned worker, against the CPU engine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from backtest.costs import Costs
from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import Gpu, Hardware
from backtest.window import Window, find_window
from ohlcv.candles import Candles, Floats
from ohlcv.support.errors import EvobtError
from optimizer.evaluators.base import Evaluator, Job, fastest_on_cpu, plan_for, start_evaluator
from optimizer.evaluators.device_check import compare, sample_population
from optimizer.evaluators.placement import describe_worker
from optimizer.options import Acceleration
from strategy.rules import Rules


@dataclass(frozen=True, kw_only=True)
class Check:
    engine: str
    device: str
    name: str  # the hardware's
    passed: bool
    detail: str
    worker: dict[str, Any] | None = None  # what it really got; None if it never scored
    seconds: float | None = None  # for the population, start-up aside


def check_devices(
    hardware: Hardware, acceleration: Acceleration, rules: Rules, candles: Candles
) -> Iterator[Check]:
    """Each engine on the CPU, then torch on each GPU, and triton too if it is the chosen engine.

    One that fails does not stop the rest.
    """
    window = find_window(candles, rules.warmup, None, None)
    population = sample_population(rules.genes, rules.constraints)

    def score(seating: Allocation) -> tuple[Floats, float, dict[str, Any]]:
        timeout = acceleration.worker_timeout
        with closing(start_evaluator(rules, Costs(), seating, timeout=timeout)) as evaluator:
            metrics, seconds = _timed(evaluator, candles, window, population)
            return metrics, seconds, describe_worker(evaluator.reports[0])

    expected, _, _ = score(fastest_on_cpu(hardware))
    places: list[tuple[str, Gpu | None]] = [("numba", None), ("torch", None)]
    places += [("torch", gpu) for gpu in hardware.gpus]
    if acceleration.engine == "triton":
        places += [("triton", gpu) for gpu in hardware.gpus if gpu.kind == "cuda"]
    for engine, gpu in places:
        device, name = (gpu.kind, gpu.name) if gpu else ("cpu", "CPU")
        check = Check(engine=engine, device=device, name=name, passed=False, detail="")
        try:
            seating = plan_for(
                replace(hardware, gpus=(gpu,) if gpu else ()),
                replace(acceleration, engine=engine, device=device, workers=1),
            )
            found, seconds, worker = score(replace(seating, pool=True))
        except (EvobtError, RuntimeError) as error:
            yield replace(check, detail=str(error))
            continue
        agreement = compare(found, expected, seating.seats[0].precision)
        yield replace(check, **vars(agreement), worker=worker, seconds=seconds)


def _timed(
    evaluator: Evaluator, candles: Candles, window: Window, population: Floats
) -> tuple[Floats, float]:
    series = evaluator.load(candles)
    evaluator.score([Job(series, window, population[:1])])
    began = perf_counter()
    (metrics,) = evaluator.score([Job(series, window, population)])
    return metrics, perf_counter() - began
