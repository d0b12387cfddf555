"""Peak memory of one large `evaluate`, in a process of its own: `python -m benchmarks.memory`."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

import evobt
from benchmarks.workloads import draw_population, last_bars


def peak_memory() -> int:
    """The most that this process has ever held, in bytes."""
    if psutil.WINDOWS:
        return psutil.Process().memory_info().peak_wset
    if psutil.LINUX:  # there, ru_maxrss starts at the peak of the parent
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def run(strategy: str, data: str, size: int, engine: str) -> str:
    bars = last_bars(data, None)
    population = draw_population(strategy, bars, size, seed=1)
    started = time.perf_counter()
    evobt.evaluate(strategy, bars, population, engine=engine, device="cpu")
    seconds = time.perf_counter() - started
    peak = peak_memory() / 1e9
    return f"| {strategy} | {engine} | {len(bars):,} | {peak:.2f} GB | {seconds:.0f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a long series, such as a year of minutes")
    parser.add_argument("--population", type=int, default=4096)
    parser.add_argument("--strategy", nargs="+", default=["seller_exhaustion", "ema_cross"])
    parser.add_argument("--engine", nargs="+", default=["numba", "torch"])
    args = parser.parse_args()
    print("| Strategy | Engine | Bars | Peak memory | Time |\n|---|---|--:|--:|--:|")
    for strategy in args.strategy:
        for engine in args.engine:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                row = process.submit(run, strategy, args.data, args.population, engine)
                print(row.result(), flush=True)


if __name__ == "__main__":
    main()
