"""Memory over two million evaluations of one stored search: `python -m benchmarks.soak`.

The bars are few, so that the time goes into the search and its checkpoints. The last line is the
peak, which comes when the finished run is given its table of all the trials.
"""

import argparse
import math
import tempfile
from pathlib import Path
from time import perf_counter

import psutil

import evobt
from benchmarks.memory import peak_memory
from evobt import Float, Int, Long, Strategy
from optimizer.search import Progress

MB = 1 << 20
ROWS = 10


class Dip(Strategy):
    """Its reals never run out, and its few windows keep the engine's tables small."""

    window = Int(5, 20, default=10)
    depth = Float(0.2, 2.0, default=1.0)
    leave = Float(-0.2, 2.0, default=0.0)
    risk = Float(0.005, 0.05, default=0.02)

    def rules(self, bars):  # type: ignore[no-untyped-def]
        score = bars.close.zscore(self.window)
        stop = bars.close * (1 - self.risk)
        return Long(enter=score < -self.depth, exit=score > self.leave, stop=stop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=2_000_000)
    parser.add_argument("--population", type=int, default=2_000)
    parser.add_argument("--bars", type=int, default=400)
    options = parser.parse_args()
    generations = math.ceil(options.evaluations / options.population)
    sizes: list[tuple[int, int]] = []

    def watch(progress: Progress) -> None:
        if progress.generation and progress.generation % max(1, generations // ROWS) == 0:
            sizes.append((progress.evaluations, psutil.Process().memory_info().rss))
            print(f"| {sizes[-1][0]:,} | {sizes[-1][1] / MB:.0f} |", flush=True)

    print("| Evaluations | Resident MB |\n|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = Path(scratch) / "run", perf_counter()
        run = evobt.optimize(
            Dip,
            evobt.load("demo:edge").iloc[-options.bars :],
            population=options.population,
            generations=generations,
            min_trades=1,
            seed=1,
            device="cpu",
            out=folder,
            progress=watch,
        )
        stored = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    (first, then), (last, now) = sizes[(len(sizes) - 1) // 2], sizes[-1]
    print(f"\n{run.evaluations:,} evaluations in {perf_counter() - began:.0f} s.")
    print(f"Growth in the second half: {(now - then) / max(1, last - first):.1f} bytes each.")
    print(f"Stored: {stored / MB:.0f} MB. Peak: {peak_memory() / MB:.0f} MB.")


if __name__ == "__main__":
    main()
