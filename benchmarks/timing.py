"""How a rate is measured: on fresh genes, after compilation, with the contenders taking turns."""

import statistics
import time
from collections.abc import Mapping
from itertools import count

from backtest.hardware.devices import usable_cores
from benchmarks.contenders import Contender
from benchmarks.workloads import Workload

_seeds = count(1)


def time_call(run: Contender, workload: Workload, size: int, seed: int | None = None) -> float:
    population = workload.draw(size, next(_seeds) if seed is None else seed)
    started = time.perf_counter()
    run(workload, population)
    return time.perf_counter() - started


def first_call(run: Contender, workload: Workload) -> float:
    """The seconds of a small call, which imports and compiles what later ones need."""
    return time_call(run, workload, 2 * usable_cores())


def sample_size(run: Contender, workload: Workload, seconds: float, most: int) -> int:
    """How many individuals a warm contender scores in about so many seconds."""
    step = size = 2 * usable_cores()
    while size < most:
        if (taken := time_call(run, workload, size)) > seconds / 3:
            return min(most, step * max(1, round(size * seconds / taken / step)))
        size *= max(2, int(seconds / 3 / taken))
    return most


def rates(
    contenders: Mapping[str, Contender],
    sizes: Mapping[str, int],
    workload: Workload,
    repetitions: int,
) -> dict[str, float]:
    """Median backtests a second, for those that have a size. Taking turns evens out the noise."""
    seconds: dict[str, list[float]] = {name: [] for name in sizes}
    for _ in range(repetitions):
        seed = next(_seeds)
        for name, size in sizes.items():
            seconds[name].append(time_call(contenders[name], workload, size, seed))
    return {name: size / statistics.median(seconds[name]) for name, size in sizes.items()}
