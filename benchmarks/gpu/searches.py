"""`evobt optimize` as a whole process, with no flag for the hardware and on each engine."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import series
from benchmarks.gpu.testing import ROOT
from benchmarks.tables import format_rate

LARGE_BARS, LARGE_POPULATION, LARGE_GENERATIONS = 200_000, 50_000, 20
TIME_LIMIT = 15  # seconds, after which the large search starts no further generation
PATIENCE = 45  # seconds for a whole process
CHOICES = {
    "The default": [],
    **{name: ["--engine", name, "--no-fallback"] for name in ("numba", "torch", "triton")},
}


def measure() -> tuple[list[list[str]], list[str]]:
    """A row for each search and choice, and a line for each failure."""
    rows, failures = [], []
    with TemporaryDirectory() as folder:
        series.simulated(LARGE_BARS).to_parquet(Path(folder, "bars.parquet"))
        large = ["--strategy", "breakout", "--data", "bars.parquet"]
        large += ["--population", str(LARGE_POPULATION), "--generations", str(LARGE_GENERATIONS)]
        for search, flags in (("Default", []), ("Large", large)):
            for choice, hardware in CHOICES.items():
                print(f"{search} search, {choice}", file=sys.stderr)
                limit = ["--time-limit", str(TIME_LIMIT)] if choice == "torch" else []
                try:
                    cells = _search([*flags, *hardware, *limit], folder)
                except subprocess.TimeoutExpired:
                    cells = ["", "", f"over {PATIENCE}", ""]
                except subprocess.CalledProcessError as error:
                    cells = ["", "", "failed", ""]
                    cause = " ".join(error.stderr.rpartition("Error: ")[2].split())[-300:]
                    failures.append(f"{search} search, {choice}: {cause}")
                rows.append([search, choice, *cells])
    return rows, failures


def _search(flags: Sequence[str], folder: str) -> list[str]:
    command = [sys.executable, "-m", "evobt", "optimize", "--seed", "7", "--json", *flags]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    began = time.perf_counter()
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    seconds, run = time.perf_counter() - began, json.loads(done.stdout)
    count = run["evaluations"]
    where = f"{run['engine']} on {run['device']}"
    return [where, f"{count:,}", f"{seconds:.1f}", format_rate(count / seconds)]
