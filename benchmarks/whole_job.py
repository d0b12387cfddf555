"""Whole commands, and the serial time in a generation, beside a checkout of another version."""

import argparse
import compileall
import inspect
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks import machine
from benchmarks.tables import format_ratio, print_table

HERE = Path(__file__).parent.parent
PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer", "evobt")


def serial_seconds(population, generations, bars, seed):
    """The searching thread's CPU time outside the engine's kernel, in a median generation.

    It runs in each checkout, so it finds the kernel by its name.
    """
    import json
    import statistics
    import sys
    import threading
    from itertools import pairwise
    from time import thread_time

    import evobt

    bars, in_kernel, marks = evobt.load("demo:edge").iloc[:bars], [0.0], []
    evobt.evaluate("seller_exhaustion", bars, bars.iloc[:1, :0])

    def timed(work):
        def call(*args):
            began, more = thread_time(), work(*args)
            if threading.current_thread() is threading.main_thread():
                in_kernel[0] += thread_time() - began
            return more

        return call

    for name, module in list(sys.modules.items()):
        if name.startswith("backtest.") and "numba" in name and hasattr(module, "work"):
            module.work = timed(module.work)
    run = evobt.optimize(
        data=bars,
        population=population,
        generations=generations,
        seed=seed,
        min_trades=1,
        device="cpu",
        progress=lambda _: marks.append(thread_time() - in_kernel[0]),
    )
    assert in_kernel[0] > 0, "the kernel was not found"
    # The first five are the opening, in small steps, and the restart after it.
    seconds = statistics.median(b - a for a, b in pairwise(marks[5:]))
    print(json.dumps({"seconds": seconds, "params": dict(run.params)}))


class Version:
    """A checkout, with caches of its own. Each process starts in a folder with no earlier run."""

    def __init__(self, checkout: Path, scratch: str) -> None:
        self._checkout, self._scratch = checkout.resolve(), scratch
        for package in PACKAGES:  # as an install has done
            compileall.compile_dir(self._checkout / package, quiet=2)
        self._caches = mkdtemp(dir=scratch)

    def first_run(self, *, seed: int) -> dict:
        self._caches = mkdtemp(dir=self._scratch)
        return self.command("backtest")

    def search(self, *flags: str, seed: int) -> dict:
        return self.command("optimize", *flags, "--seed", str(seed))

    def serial(self, *sizes: int, seed: int) -> dict:
        code = f"{inspect.getsource(serial_seconds)}\nserial_seconds{(*sizes, seed)!r}"
        return self._python("-c", code)

    def command(self, *words: str) -> dict:
        return self._python(str(self._checkout / "cli.py"), *words, "--device", "cpu", "--json")

    def _python(self, *arguments: str) -> dict:
        """What it prints, with the process's seconds unless it gives its own."""
        caches = dict.fromkeys(("NUMBA_CACHE_DIR", "EVOBT_CACHE_DIR"), self._caches)
        env = os.environ | caches | {"PYTHONPATH": str(self._checkout)}
        folder, started = mkdtemp(dir=self._scratch), time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"It failed in {self._checkout}:\n{done.stderr}")
        printed = json.loads(done.stdout)
        return printed if arguments[0] == "-c" else printed | {"seconds": seconds}


def compare(
    versions: list[Version], turns: int, measure: Callable[..., dict], *given: object
) -> list[str]:
    seeds = range(101, 101 + turns)
    pairs = [[measure(each, *given, seed=seed) for each in versions] for seed in seeds]
    medians = (statistics.median(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
    return [
        *(f"{taken:.1f} s" if taken >= 1 else f"{1e3 * taken:.3g} ms" for taken in medians),
        format_ratio(statistics.median(a["seconds"] / b["seconds"] for a, b in pairs)),
        str(turns),
        "yes" if all(a["params"] == b["params"] for a, b in pairs) else "no",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_job", description=__doc__)
    add = parser.add_argument
    add("checkout", type=Path, help="as made by: git worktree add FOLDER COMMIT")
    add("--data", type=Path, required=True, help="bars for the default search")
    add("--turns", type=int, default=3, help="of the short measures; the long ones get a third")
    options = parser.parse_args()
    data, turns, few = str(options.data.resolve()), options.turns, max(1, options.turns // 3)
    measures = {
        f"`optimize` on {options.data.name}": (turns, Version.search, "--data", data),
        "`optimize --validate` on `demo:edge`": (few, Version.search, "--validate"),
        "Serial time in a generation of 256": (turns, Version.serial, 256, 40, None),
        "Serial time in a generation of 50,000": (few, Version.serial, 50_000, 8, 2500),
    }
    with TemporaryDirectory() as scratch:
        versions = [Version(folder, scratch) for folder in (options.checkout, HERE)]
        rows = [["The first `backtest` on a machine", *compare(versions, few, Version.first_run)]]
        for version in versions:  # compiles the little that only a search's report needs
            version.search("--population", "16", "--generations", "1", seed=1)
        rows += [[label, *compare(versions, *measure)] for label, measure in measures.items()]
    print_table(
        "The whole job",
        ["Measure", "There", "Here", "Times as fast", "Turns", "Same parameters"],
        rows,
        note=f"{machine.describe(['numba'])} The versions take turns, and a ratio is the median of "
        "those turns'. Commands are timed from launch to exit. Serial time is the CPU time that "
        "the searching thread spends outside the engine's kernel, on `seller_exhaustion`.",
    )


if __name__ == "__main__":
    main()
