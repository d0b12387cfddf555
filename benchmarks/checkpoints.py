"""The share of a stored run's time that goes into its checkpoints.

    python -m benchmarks.checkpoints [--seconds 20] [--folder DIR]

Both times are taken within one run, and the last checkpoint counts. A short series is the worst
case, since it makes the most trials to write in each second.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from unittest.mock import patch

import evobt
from optimizer.storage.checkpoints import CHECKPOINTS, Checkpoints

CASES = (("demo:sp500", 256), ("demo:sp500", 4096), ("demo:edge", 256))


def measure(data: str, population: int, seconds: float, out: Path) -> str:
    save, spent = Checkpoints.save, []

    def timed(*args: Any) -> None:
        began = perf_counter()
        save(*args)
        spent.append(perf_counter() - began)

    evobt.optimize("rsi_reversion", data, generations=1, seed=1)  # which compiles
    began = perf_counter()
    with patch.object(Checkpoints, "save", timed):
        run = evobt.optimize(
            "rsi_reversion",
            data,
            population=population,
            generations=10**6,
            time_limit=seconds,
            seed=1,
            out=out,
        )
    share = sum(spent) / (perf_counter() - began)
    sizes = [path.stat().st_size for path in (out / CHECKPOINTS).iterdir()]
    return (
        f"| {data} | {population:,} | {run.evaluations:,} | {len(sizes) // 2} "
        f"| {sum(sizes) / run.evaluations:.0f} | {share:.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of each search")
    parser.add_argument("--folder", default=".", help="on the disk to measure")
    given = parser.parse_args()
    print("| Bars | Population | Trials | Checkpoints | Bytes a trial | Share of the time |")
    print("|---|---|---|---|---|---|")
    for data, population in CASES:
        with TemporaryDirectory(dir=given.folder) as folder:
            print(measure(data, population, given.seconds, Path(folder, "run")), flush=True)


if __name__ == "__main__":
    main()
