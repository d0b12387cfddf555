"""How near `ema_cross` is to the work that it cannot avoid: `python -m benchmarks.limits`."""

import argparse
import time
from collections.abc import Callable

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import open_engine
from benchmarks.contenders import forget_indicators
from benchmarks.workloads import BARS, draw_genes, last_bars, prepare

POPULATION, ROUNDS = 4096, 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo:edge", help=f"its last {BARS:,} bars are used")
    bars = last_bars(parser.parse_args().data)
    rules, candles, window = prepare("ema_cross", bars)
    population = draw_genes(rules, POPULATION, seed=1)

    # A series for each window, and each individual's two, sorted so that neighbours share one.
    windows, places = np.unique(population, return_inverse=True)
    pairs = sorted(places.reshape(population.shape).tolist())
    series = 1 + np.random.default_rng(1).random((len(windows), len(bars)))
    flags, quotients = np.empty(len(bars), bool), np.empty(len(bars))

    def compare() -> None:
        for fast, slow in pairs:
            np.less(series[fast], series[slow], out=flags)

    def divide() -> None:
        for _ in pairs:
            np.divide(series[0], series[1], out=quotients)

    def score() -> None:
        forget_indicators()
        open_engine(rules, candles, engine="numba", threads=1).score(population, window, Costs())

    works = {
        "NumPy compares the two averages": compare,
        "NumPy divides once, as for a return": divide,
        "The whole backtest, the averages included": score,
    }
    rounds = [[_seconds(work) for work in works.values()] for _ in range(ROUNDS)]
    print("| On one thread | ns a bar and candidate |\n|---|--:|")
    for name, seconds in zip(works, np.min(rounds, axis=0), strict=True):
        print(f"| {name} | {1e9 * seconds / POPULATION / len(bars):.2f} |")


def _seconds(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
