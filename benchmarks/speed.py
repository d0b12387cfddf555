"""Backtests a second beside RaptorBT and vectorbt, on all cores: `python -m benchmarks.speed`."""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd

import evobt
from backtest.cores import usable_cores
from backtest.numba_engine.tables import forget_tables
from benchmarks import peers
from benchmarks.signals import MAKERS
from benchmarks.workloads import BARS, draw_population, last_bars

Contender = Callable[[str, pd.DataFrame, pd.DataFrame], object]

SLOW_SAMPLE = 1024  # individuals that are enough to time a slow contender


def check_signals(strategy: str, bars: pd.DataFrame) -> None:
    """Stop unless the peers' signals are the ones on which evobt enters.

    TA-Lib starts an EMA differently, so only the later half of the bars is compared.
    """
    make, half, checked = MAKERS[strategy](bars), len(bars) // 2, 0
    for genes in draw_population(strategy, bars, 8, seed=0).itertuples(index=False):
        trades = evobt.backtest(strategy, bars, params=genes._asdict()).trades
        entered, left = (bars.index.get_indexer(trades[c]) for c in ("entry_time", "exit_time"))
        signals = make(genes)
        wanted = signals.entries | (
            False if signals.short_entries is None else signals.short_entries
        )
        ours, idle = np.zeros(len(bars), dtype=bool), np.ones(len(bars), dtype=bool)
        ours[entered - 1] = True
        for first, last in zip(entered, left, strict=True):
            idle[first:last] = False
        if ((ours != wanted) & (ours | idle))[half:-1].any():
            raise SystemExit(f"The peers' signals differ from evobt's for {strategy}, {genes}.")
        checked += ours[half:].sum()
    print(f"{strategy}: the peers' signals agree with evobt's on {checked:,} entries")


def spread_over(pool: Executor, peer: Contender) -> Contender:
    """A peer with a process on each core, which its signals and its metrics then use too."""

    def run(strategy: str, bars: pd.DataFrame, population: pd.DataFrame) -> object:
        cores = usable_cores()
        shares = [population.iloc[core::cores] for core in range(cores)]
        return list(pool.map(partial(peer, strategy, bars), shares))

    return run


def from_raw_bars(strategy: str, bars: pd.DataFrame, population: pd.DataFrame) -> object:
    """evobt with no indicator left from an earlier call, as the peers have none."""
    forget_tables()
    return evobt.evaluate(strategy, bars, population, engine="numba")


def measure(
    run: Contender, strategy: str, bars: pd.DataFrame, size: int, repetitions: int
) -> tuple[float, float]:
    """The seconds of a first small call, which compiles, and then the median rate."""
    seconds = []
    for seed, count in enumerate([2 * usable_cores(), *[size] * repetitions]):
        population = draw_population(strategy, bars, count, seed)
        started = time.perf_counter()
        run(strategy, bars, population)
        seconds.append(time.perf_counter() - started)
    return seconds[0], size / statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo:edge", help=f"its last {BARS:,} bars are used")
    parser.add_argument("--population", type=int, default=4096)
    parser.add_argument("--repetitions", type=int, default=3)
    args = parser.parse_args()
    bars, sample = last_bars(args.data), min(args.population, SLOW_SAMPLE)
    print(f"{args.data}: {len(bars):,} bars, {usable_cores()} cores")

    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        contenders: dict[str, tuple[Contender, int]] = {
            "vectorbt": (spread_over(pool, peers.vectorbt), sample),
            "RaptorBT, threads": (peers.raptorbt, args.population),
            "RaptorBT, processes": (spread_over(pool, peers.raptorbt), args.population),
            "evobt torch": (partial(evobt.evaluate, engine="torch", device="cpu"), sample),
            "evobt numba": (from_raw_bars, args.population),
        }
        for strategy in MAKERS:
            check_signals(strategy, bars)
            results = {
                name: measure(run, strategy, bars, size, args.repetitions)
                for name, (run, size) in contenders.items()
            }
            best = max(rate for name, (_, rate) in results.items() if "evobt" not in name)
            print("\n| Contender | Backtests a second | Over the best peer | First call |")
            print("|---|--:|--:|--:|")
            for name, (first, rate) in results.items():
                print(f"| {name} | {rate:,.0f} | {rate / best:.2f}x | {first:.1f} s |")
            print(flush=True)


if __name__ == "__main__":
    main()
