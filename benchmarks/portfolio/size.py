"""Time and peak memory of large portfolios, each in a process of its own."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import evobt
from benchmarks.memory import peak_memory
from benchmarks.tables import print_table
from benchmarks.workloads import EXAMPLES, draw_population

SIZES = ((50, 5_000), (500, 5_000), (5, 100_000), (50, 100_000))
STRATEGIES = {"breakout": "breakout", "rotation": str(EXAMPLES / "portfolios" / "rotation.py")}
POPULATION = 256


def _random_walk(bars: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    close = 100 * np.exp(random.normal(0, 0.005, bars).cumsum())
    opening, (up, down) = np.append(100, close[:-1]), 1 + random.exponential(0.002, (2, bars))
    high, low = np.maximum(opening, close) * up, np.minimum(opening, close) / down
    columns = {"open": opening, "high": high, "low": low, "close": close, "volume": 1.0}
    return pd.DataFrame(columns, pd.date_range("2010-01-01", periods=bars, freq="h", tz="UTC"))


def _measure(strategy: str, symbols: int, bars: int) -> tuple[float, int]:
    frames = {f"S{number}": _random_walk(bars, number) for number in range(symbols)}
    population = draw_population(strategy, frames["S0"], POPULATION, seed=1)
    evobt.evaluate(strategy, dict(list(frames.items())[:2]), population[:2], max_positions=2)
    started, slots = time.perf_counter(), max(1, symbols // 5)
    evobt.evaluate(strategy, frames, population, max_positions=slots)
    seconds = time.perf_counter() - started
    evobt.backtest(strategy, frames, max_positions=slots)
    return seconds, peak_memory()


def report() -> None:
    rows = []
    for name, strategy in STRATEGIES.items():
        for symbols, bars in SIZES:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds, peak = process.submit(_measure, strategy, symbols, bars).result()
            figures = f"{symbols}", f"{bars:,}", f"{seconds:.2f} s", f"{peak / 1e9:.2f} GB"
            rows.append([f"`{name}`", *figures])
    print_table(
        "Large portfolios",
        ["Strategy", "Symbols", "Bars", "Time", "Peak memory"],
        rows,
        note=f"Random walks, with a slot for every five. The time is of one `evaluate` of "
        f"{POPULATION} candidates from DataFrames, and the memory includes a `backtest`.",
    )
