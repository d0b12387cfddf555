"""Memory of the parent and the workers over 500 generations: `python -m benchmarks.soak_pool`.

Each generation is drawn afresh. The numba engine keeps tables up to its budget, so its workers grow
until that is used or every table is there.
"""

import argparse
from contextlib import closing
from dataclasses import replace

import psutil

from backtest.costs import Costs
from benchmarks.workers import single_thread_worker
from benchmarks.workloads import BARS, draw_genes, last_bars, prepare
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool import PoolEvaluator

POPULATIONS = {"numba": 128, "torch": 8}
MB = 1 << 20


def soak(strategy: str, data: str, engine: str, generations: int, memory: int) -> None:
    rules, candles, window = prepare(strategy, last_bars(data))
    specs = [replace(single_thread_worker(engine), memory=memory)] * 2
    with closing(PoolEvaluator(rules, Costs(), specs)) as pool:
        series = pool.load(candles)
        for generation in range(1, generations + 1):
            pool.score([Job(series, window, draw_genes(rules, POPULATIONS[engine], generation))])
            if generation % max(1, generations // 5) == 0:
                processes = [psutil.Process(), *(psutil.Process(r.pid) for r in pool.reports)]
                sizes = " | ".join(f"{each.memory_info().rss / MB:.1f}" for each in processes)
                print(f"| {engine} | {generation} | {sizes} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help=f"its last {BARS:,} bars are used")
    parser.add_argument("--strategy", default="seller_exhaustion")
    parser.add_argument("--engine", nargs="+", default=list(POPULATIONS), choices=POPULATIONS)
    parser.add_argument("--generations", type=int, default=500)
    parser.add_argument("--memory", type=int, default=256, help="each worker's budget in MB")
    args = parser.parse_args()
    print("Resident memory in MB.\n")
    print("| Engine | Generation | Parent | Worker 1 | Worker 2 |\n|---|--:|--:|--:|--:|")
    for engine in args.engine:
        soak(args.strategy, args.data, engine, args.generations, args.memory * MB)


if __name__ == "__main__":
    main()
