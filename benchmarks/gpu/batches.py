"""One population at a time on each engine, and what a GPU engine asks of the card for it."""

import statistics
import sys
import time
from collections.abc import Mapping, Sequence

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import Engine, open_worker_engine
from backtest.hardware.devices import WorkerSpec, first_line
from backtest.metrics import derive_metrics
from backtest.records import Records
from backtest.window import Window, find_window
from benchmarks.tables import format_rate
from benchmarks.torch_work import Work
from ohlcv.candles import Candles, Floats
from ohlcv.support.errors import EvobtError
from optimizer.evaluators.device_check import compare
from optimizer.ga.space import Space
from strategy.base import trace
from strategy.builtin import BUILT_IN

CALLS = 5
ENOUGH = 0.5  # seconds, after which no further call is made

Rows = list[list[str]]


def measure(
    specs: Mapping[str, WorkerSpec], candles: Candles, names: Sequence[str], sizes: Sequence[int]
) -> tuple[Rows, Rows, list[str]]:
    """Rates, counts and failures. An engine whose figures are not numba's gets no rate."""
    rates, counts, failures = [], [], []
    for name in names:
        print(f"Timing {name}", file=sys.stderr)
        rules = trace(BUILT_IN[name], candles.bar_length)
        window, random = find_window(candles, rules.warmup, None, None), np.random.default_rng(0)
        space = Space(rules.genes, rules.constraints)
        drawn = {size: [space.draw(size, random) for _ in range(CALLS + 1)] for size in sizes}
        found: dict[tuple[str, int], float] = {}
        exact: dict[int, Floats] = {}
        for kind, spec in specs.items():
            try:
                engine = open_worker_engine(rules, candles, spec)
                for size, populations in drawn.items():
                    tallies, seconds = _time(engine, populations, window)
                    metrics = derive_metrics(tallies, candles, window, Costs())
                    agreement = compare(metrics, exact.setdefault(size, metrics), "float64")
                    if agreement.passed:
                        found[kind, size] = size / seconds
                    else:
                        failures.append(f"`{name}`, {kind}: {agreement.detail}.")
                if kind != "numba":
                    fresh = space.draw(min(sizes), random)
                    counts.append([f"`{name}`", kind, *_count(engine, fresh, window)])
            except (EvobtError, RuntimeError) as error:
                failures.append(f"`{name}`, {kind}: {first_line(error)}")
        for size in sizes:
            each = {kind: found.get((kind, size)) for kind in specs}
            ratio = f"{each['triton'] / each['numba']:.1f}" if all(each.values()) else ""
            cells = (format_rate(rate) if rate else "failed" for rate in each.values())
            rates.append([f"`{name}`", f"{size:,}", *cells, ratio])
    return rates, counts, failures


def _time(engine: Engine, populations: Sequence[Floats], window: Window) -> tuple[Records, float]:
    """The first population's tallies, and the median seconds of those after it.

    As in a search, the first call compiles and makes tables. If it is slow, it stands for all.
    """
    engine.score(populations[0][:2], window, Costs())
    tallies, seconds = [], []
    for population in populations:
        began = time.perf_counter()
        tallies.append(engine.score(population, window, Costs()))
        seconds.append(time.perf_counter() - began)
        if sum(seconds[1:]) > ENOUGH or seconds[0] > 4 * ENOUGH:
            break
    return tallies[0], statistics.median(seconds[1:] or seconds)


def _count(engine: Engine, population: Floats, window: Window) -> list[str]:
    with Work() as work:
        engine.score(population, window, Costs())
    launches = engine.name == "triton"
    return [f"{n:,}" for n in (work.operations.total() + launches, work.transfers, work.waits)]
