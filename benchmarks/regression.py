"""Each strategy's time here, over its time in a checkout of another version."""

import argparse
import inspect
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.tables import print_table
from benchmarks.workloads import EXAMPLES
from strategy.builtin import BUILT_IN


def serve(data, btc_data, session_data, population):
    """Runs in each checkout, so it uses only what the benchmarks of every release have."""
    import sys

    from benchmarks.contenders import numba_engine
    from benchmarks.timing import time_call
    from benchmarks.workloads import Source, Workload

    sessions = Source(session_data) if session_data else Source(data, clock="new_york")
    for line in sys.stdin:
        name, seed = line.split()
        workload = Workload(name, sessions if name == "opening_range" else Source(data), btc_data)
        print(time_call(numba_engine, workload, population, int(seed)), flush=True)


def time_in(version: subprocess.Popen[str], name: str, seed: int) -> float:
    print(name, seed, file=version.stdin, flush=True)
    return float(version.stdout.readline())


def _absolute(data: str) -> str:
    return str(Path(data).resolve()) if Path(data).exists() else data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*BUILT_IN, *sorted(p.stem for p in EXAMPLES.glob("*.py"))]
    add("checkout", type=Path, help="as made by: git worktree add FOLDER COMMIT")
    add("--strategies", nargs="+", choices=names, default=names)
    add("--data", type=_absolute, default="demo:edge")
    add("--btc-data", type=_absolute)
    add("--session-data", type=_absolute)
    add("--population", type=int, default=4096)
    add("--repetitions", type=int, default=9)
    options = parser.parse_args()
    given = options.data, options.btc_data, options.session_data, options.population
    command = [sys.executable, "-c", f"{inspect.getsource(serve)}\nserve{given!r}"]
    known = {*BUILT_IN, *(path.stem for path in options.checkout.glob("examples/*.py"))}

    rows, ratios = [], []
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        versions = [
            stack.enter_context(subprocess.Popen(command, cwd=folder, **pipes))
            for folder in (options.checkout, EXAMPLES.parent)
        ]
        for name in filter(known.__contains__, options.strategies):
            seeds = range(options.repetitions + 1)  # the first call compiles
            _, *turns = ([time_in(each, name, seed) for each in versions] for seed in seeds)
            ratios.append(statistics.median(here / there for there, here in turns))
            medians = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
            rows.append([f"`{name}`", *(f"{ms:.0f}" for ms in medians), f"{ratios[-1]:.2f}"])
    rows.append(["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    print_table(
        f"{options.population:,} candidates a call",
        ["Strategy", "There, ms", "Here, ms", "Ratio"],
        rows,
        note="The versions take turns on the same candidates. A ratio is the median over turns.",
    )


if __name__ == "__main__":
    main()
