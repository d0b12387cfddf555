"""Two threads over one, in the numba engine."""

import statistics
import time
from argparse import Namespace

from backtest.costs import Costs
from backtest.engines.base import open_engine
from benchmarks.contenders import forget_indicators
from benchmarks.tables import format_rate, format_ratio, print_table
from benchmarks.workers import busy_rate
from benchmarks.workloads import Workload, draw_genes, prepare


def _row(workload: Workload, size: int, rounds: int) -> list[str]:
    rules, candles, window = prepare(workload.strategy, workload.bars)

    def rate(threads: int, seed: int) -> float:
        population = draw_genes(rules, size, seed)
        forget_indicators()
        started = time.perf_counter()
        engine = open_engine(rules, candles, engine="numba", threads=threads)
        engine.score(population, window, Costs())
        return size / (time.perf_counter() - started)

    rate(2, seed=0)
    pairs = [(rate(1, seed), rate(2, seed)) for seed in range(1, rounds + 1)]
    ratio = statistics.median(two / one for one, two in pairs)
    medians = map(statistics.median, zip(*pairs, strict=True))
    return [f"`{workload.name}`", *map(format_rate, medians), format_ratio(ratio)]


def report(workloads: list[Workload], options: Namespace) -> None:
    rows = [_row(each, options.population, 2 * options.repetitions - 1) for each in workloads]
    plain = statistics.median(busy_rate(2) / busy_rate(1) for _ in range(options.repetitions))
    print_table(
        "Two threads over one",
        ["Strategy", "One thread", "Two threads", "Ratio"],
        rows,
        note=f"Backtests a second in the engine, indicators included, {options.population:,} a "
        f"call. Two busy processes that share nothing did {plain:.2f} times the work of one.",
    )
