"""A sweep of the size that Manifold-BT publishes: 10,000 SMA crossovers on 200,000 bars."""

import statistics
import time
from itertools import product

import pandas as pd

import evobt
from benchmarks.contenders import forget_indicators
from benchmarks.tables import format_rate, print_table
from benchmarks.workloads import Source, load_bars

BARS = 200_000


class SmaCross(evobt.Strategy):
    """Long while the fast average is above the slow one."""

    fast = evobt.Int(5, 104)
    slow = evobt.Int(110, 1100, step=10)

    def rules(self, bars):
        fast, slow = bars.close.sma(self.fast), bars.close.sma(self.slow)
        return evobt.Long(enter=fast > slow, exit=fast < slow)


def report(source: Source, repetitions: int) -> None:
    bars, seconds = load_bars(source), []
    grid = pd.DataFrame(product(range(5, 105), range(110, 1101, 10)), columns=["fast", "slow"])
    evobt.evaluate(SmaCross, bars, grid[:8], engine="numba")  # which compiles
    for _ in range(repetitions):
        forget_indicators()
        started = time.perf_counter()
        metrics = evobt.evaluate(SmaCross, bars, grid, engine="numba")
        seconds.append(time.perf_counter() - started)
    taken, trades = statistics.median(seconds), metrics["trades"].mean()
    print_table(
        f"{len(grid):,} SMA crossovers on {len(bars):,} bars",
        ["Bars", "Seconds", "Backtests a second", "Mean trades"],
        [[str(source), f"{taken:.2f}", format_rate(len(grid) / taken), f"{trades:,.0f}"]],
        note="Manifold-BT reports 2.5 to 4.5 s for a sweep of this size on four virtual cores. It "
        "was not run here, and its bars, its windows and its machine are not these.",
    )
