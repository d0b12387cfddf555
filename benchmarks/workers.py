"""Two single-thread workers against one, start-up aside: `python -m benchmarks.workers`."""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import numpy as np

from backtest.costs import Costs
from backtest.hardware.devices import DEFAULT_MEMORY, WorkerSpec
from benchmarks.workloads import BARS, draw_genes, last_bars, prepare
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool import PoolEvaluator

POPULATIONS = {"numba": 4096, "torch": 64}
BUSY = "import time; t = time.perf_counter(); sum(range(8_000_000)); print(time.perf_counter() - t)"


def single_thread_worker(engine: str) -> WorkerSpec:
    return WorkerSpec(engine, "cpu", None, 1, DEFAULT_MEMORY, "float64")


def busy_rate(count: int) -> float:
    """Loops a second in plain processes that share nothing: the most that this machine gives."""
    command = [sys.executable, "-S", "-c", BUSY]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    return sum(1 / float(process.communicate()[0]) for process in processes)


def compare(strategy: str, data: str, engine: str, size: int, rounds: int) -> str:
    """The pools take turns on the same fresh populations, so that both meet the same noise."""
    rules, candles, window = prepare(strategy, last_bars(data))
    timings = []
    with ExitStack() as stack:
        pools = [
            stack.enter_context(closing(PoolEvaluator(rules, Costs(), specs)))
            for specs in ([single_thread_worker(engine)] * count for count in (1, 2))
        ]
        for pool in pools:
            pool.load(candles)
        for seed in range(rounds + 1):
            job = Job(candles.key, window, draw_genes(rules, size, seed))
            seconds, results = [], []
            for pool in pools:
                started = time.perf_counter()
                results.append(pool.score([job])[0])
                seconds.append(time.perf_counter() - started)
            np.testing.assert_array_equal(*results)
            one, two = seconds
            timings.append((size / one, size / two, one / two, busy_rate(2) / busy_rate(1)))
    one, two, ratio, plain = map(statistics.median, zip(*timings[1:], strict=True))
    return f"| {engine} | {size:,} | {one:,.0f} | {two:,.0f} | {ratio:.2f} | {plain:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help=f"its last {BARS:,} bars are used")
    parser.add_argument("--strategy", default="seller_exhaustion")
    parser.add_argument("--engine", nargs="+", default=list(POPULATIONS), choices=POPULATIONS)
    parser.add_argument("--population", type=int, help="by default, one that suits the engine")
    parser.add_argument("--rounds", type=int, default=11, help="timed, after one that warms up")
    args = parser.parse_args()
    print("Backtests a second, and ratios of two to one; medians over the rounds.\n")
    print("| Engine | Population | One worker | Two workers | Ratio | Plain processes |")
    print("|---|--:|--:|--:|--:|--:|")
    for engine in args.engine:
        size = args.population or POPULATIONS[engine]
        print(compare(args.strategy, args.data, engine, size, args.rounds), flush=True)


if __name__ == "__main__":
    main()
