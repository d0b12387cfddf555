"""What a task on a cluster costs, and the scaling that implies: `python -m benchmarks.cluster`."""

import argparse
import math
import statistics
from time import perf_counter

from backtest.costs import Costs
from backtest.window import find_window
from benchmarks import machine
from benchmarks.loopback import open_cluster
from benchmarks.workloads import BARS, draw_genes, last_bars
from ohlcv.loader import open_candles
from optimizer.evaluators.base import Job
from optimizer.evaluators.factory import open_evaluator
from optimizer.evaluators.ray.connection import connect
from optimizer.holdout import split_symbols
from optimizer.options import Acceleration, SearchOptions
from optimizer.study import Study
from optimizer.validation.searches import SearchTask, open_searcher
from strategy.base import trace
from strategy.loader import load_strategy

CORES = (8, 64, 512)
SEARCHES, POPULATION, LARGE_POPULATION = 1000, 256, 16_384


def speedup(tasks: int, seconds: float, overhead: float, cores: int) -> float:
    """Over one core, if the sender pays each task's whole overhead and nothing else is shared."""
    return tasks * seconds / (tasks * overhead + math.ceil(tasks / cores) * seconds)


def time_slices(study: Study, on: Acceleration, rounds: int) -> tuple[float, float]:
    """The seconds of a task that scores one candidate, and those that each further one adds."""
    (candles,) = study.symbols.values()
    window = find_window(candles, study.rules.warmup, None, None)
    with open_evaluator(study.rules, study.costs, on) as evaluator:
        series = evaluator.load(candles)

        def seconds(size: int, seed: int) -> float:
            job = Job(series, window, draw_genes(study.rules, size, seed))
            began = perf_counter()
            evaluator.score([job])
            return perf_counter() - began

        seconds(POPULATION, 0)
        one = statistics.median(seconds(1, seed) for seed in range(10 * rounds))
        many = statistics.median(seconds(POPULATION, 1 + seed) for seed in range(rounds))
    return one, (many - one) / (POPULATION - 1)


def time_searches(study: Study, on: Acceleration, rounds: int) -> tuple[float, float]:
    """The seconds by which a search's round trip outlasts the search, and the search's own."""
    (candles,) = study.symbols.values()
    window = find_window(candles, study.rules.warmup, None, None)
    timings = []
    with open_searcher(study, on) as searcher:
        for seed in range(rounds + 1):
            began = perf_counter()
            (outcome,) = searcher([SearchTask(seed, (window,))])
            timings.append((perf_counter() - began - outcome.seconds, outcome.seconds))
    overhead, own = map(statistics.median, zip(*timings[1:], strict=True))
    return overhead, own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo:edge", help=f"its last {BARS:,} bars are used")
    parser.add_argument("--strategy", default="ema_cross")
    parser.add_argument("--rounds", type=int, default=5, help="timed, after one that warms up")
    args = parser.parse_args()
    candles = open_candles(last_bars(args.data))
    rules = trace(load_strategy(args.strategy).strategy, candles.bar_length)
    parts = split_symbols({args.data: candles}, rules.warmup, None, None, 0)
    study = Study(rules=rules, parts=parts, options=SearchOptions(), costs=Costs(), seed=0)
    with open_cluster("head") as cluster, connect(cluster.address):
        on = Acceleration(device="cpu", cluster=cluster.address)
        per_slice, candidate = time_slices(study, on, args.rounds)
        per_search, search = time_searches(study, on, args.rounds)

    print(f"{machine.describe()} {args.strategy} on {len(candles):,} bars, one node on loopback.\n")
    print("| Measured | Overhead of a task | Work |\n|---|--:|--:|")
    print(f"| A slice | {per_slice * 1e3:.1f} ms | {candidate * 1e3:.2f} ms a candidate |")
    print(f"| A whole search | {per_search * 1e3:.1f} ms | {search:.2f} s |\n")
    print(
        f"| Projected, not measured: times one core | {' | '.join(f'{n} cores' for n in CORES)} |"
    )
    print("|---|" + "--:|" * len(CORES))
    rows = {f"{SEARCHES:,} searches": [speedup(SEARCHES, search, per_search, n) for n in CORES]}
    for size in (POPULATION, LARGE_POPULATION):
        slices = [min(n, size) for n in CORES]
        gains = [speedup(n, size * candidate / n, per_slice, n) for n in slices]
        rows[f"One search, population {size:,}"] = gains
    for name, gains in rows.items():
        print(f"| {name} | {' | '.join(f'{gain:.1f}' for gain in gains)} |")


if __name__ == "__main__":
    main()
