"""How well float32, which is all that MPS has, ranks a population. Both sides run on the CPU."""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.engines.base import open_worker_engine
from backtest.hardware.devices import DEFAULT_MEMORY, WorkerSpec, usable_cores
from backtest.metrics import METRICS, derive_metrics
from backtest.window import Window
from benchmarks.workloads import BARS, last_bars
from ohlcv.loader import open_candles
from strategy.base import trace
from strategy.builtin import BUILT_IN


class Agreement(NamedTuple):
    ranked: int  # individuals with a Sharpe ratio in either precision
    spearman: float
    same_trades: float  # the share of individuals with the same number of trades
    winner_rank: int  # where float32 puts the winner of float64


def compare(strategy, candles, size, seed=0):
    """Rank the same individuals by Sharpe ratio in both precisions. An undefined one is last."""
    rules, random = trace(BUILT_IN[strategy], candles.bar_length), np.random.default_rng(seed)
    population = np.array(
        [[gene.from_unit(random.random()) for gene in rules.genes] for _ in range(size)]
    )
    window, costs = Window(rules.warmup, len(candles) - 1), Costs()
    sharpe, trades = pd.DataFrame(), {}
    for precision in ("float32", "float64"):
        spec = WorkerSpec("torch", "cpu", None, usable_cores(), DEFAULT_MEMORY, precision)
        tallies = open_worker_engine(rules, candles, spec).score(population, window, costs)
        metrics = derive_metrics(tallies, candles, window, costs)
        sharpe[precision] = metrics[:, list(METRICS).index("sharpe")]
        trades[precision] = tallies["trades"]
    # Those that never trade would tie in both, and agree for free.
    ranks = sharpe.dropna(how="all").rank(ascending=False, na_option="bottom")
    return Agreement(
        len(ranks),
        ranks["float32"].corr(ranks["float64"]),
        float(np.mean(trades["float32"] == trades["float64"])),
        int(ranks["float32"][ranks["float64"].idxmin()]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["demo:edge"])
    parser.add_argument("--bars", type=int, default=BARS, help="how many of the last bars")
    parser.add_argument("--size", type=int, default=256, help="candidates")
    options = parser.parse_args()
    print("| Bars | Strategy | Ranked | Spearman | Same trade count | Winner's rank |")
    print("|---|---|--:|--:|--:|--:|")
    for data in options.data:
        candles = open_candles(last_bars(data, options.bars))
        for strategy in BUILT_IN:
            found = compare(strategy, candles, options.size)
            print(
                f"| {data} | `{strategy}` | {found.ranked} | {found.spearman:.5f} "
                f"| {found.same_trades:.1%} | {found.winner_rank} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
