"""Whole processes, from launch to exit, over one that only imports pandas and numba."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from benchmarks.tables import format_ratio, print_table

_IMPORT = ["-c", "import pandas, numba"]
_BACKTEST = ["-m", "evobt", "backtest"]
_EVALUATE = [
    "-c",
    "import sys, evobt, pandas;"
    "evobt.evaluate(sys.argv[1], None, pandas.DataFrame({'window': range(10, 34)}))",
]
# Each depth is another graph, whose code no earlier run can have compiled.
_STRATEGY = """
from evobt import Int, Long, Strategy

class Dip(Strategy):
    window = Int(5, 50, default=14)

    def rules(self, bars):
        price = bars.close
        for _ in range({depth}):
            price = (price + bars.high) / 2
        rsi, atr = bars.close.rsi(self.window), bars.atr(self.window)
        enter = (rsi < 40) & (price > bars.close.ema(10 * self.window))
        return Long(enter=enter, exit=rsi > 60, stop=bars.close - 2 * atr, max_bars=48)
"""


def _seconds(folder: Path, arguments: list[str]) -> float:
    """Compiled code is kept only in this folder."""
    caches = {"EVOBT_CACHE_DIR": str(folder / "evobt"), "NUMBA_CACHE_DIR": str(folder / "numba")}
    work = folder / "work"
    work.mkdir(exist_ok=True)
    command, started = [sys.executable, *arguments], time.perf_counter()
    subprocess.run(
        command, cwd=work, env=os.environ | caches, stdout=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - started


def report(repetitions: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, depths = Path(name), count(1)

        def run_new(command: list[str]) -> float:
            depth = next(depths)
            path = folder / f"dip{depth}.py"
            path.write_text(_STRATEGY.format(depth=depth))
            return _seconds(folder, [*command, str(path)])

        very_first = run_new([*_BACKTEST, "--strategy"])
        first_evaluate = run_new(_EVALUATE)
        _seconds(folder, _BACKTEST)
        rounds = [
            (
                _seconds(folder, _IMPORT),
                _seconds(folder, _BACKTEST),
                run_new([*_BACKTEST, "--strategy"]),
                run_new(_EVALUATE),
            )
            for _ in range(repetitions)
        ]
    base, second, new, evaluated = map(statistics.median, zip(*rounds, strict=True))
    times = {
        "A second `backtest`": second,
        "First `backtest` of a new strategy": new,
        "First `evaluate` of a new strategy": evaluated,
        "The very first `backtest` on a machine": very_first,
        "The very first `evaluate`, after that": first_evaluate,
    }
    print_table(
        "Whole processes",
        ["Process", "Time", "Ratio"],
        [[label, f"{taken:.2f} s", format_ratio(taken / base)] for label, taken in times.items()],
        note=f'On demo:edge, over `python -c "{_IMPORT[1]}"`, which took {base:.2f} s. A new '
        "strategy compiles its own code; the very first runs also compile what all share.",
    )
