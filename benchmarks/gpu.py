"""The GPU's tests and a benchmark of torch against triton, as tables to paste into a bug report."""

import argparse
import platform
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np

import evobt
from backtest.costs import Costs
from backtest.engines.base import open_engine, open_worker_engine
from backtest.hardware.allocation import allocate
from backtest.hardware.devices import (
    GB,
    DeviceError,
    WorkerSpec,
    check_triton,
    find_hardware,
    first_line,
)
from backtest.metrics import derive_metrics
from backtest.window import find_window
from benchmarks.tables import format_rate, print_paragraph, print_table
from benchmarks.workloads import BARS, draw_genes, last_bars
from ohlcv.loader import open_candles
from ohlcv.support.errors import EvobtError
from optimizer.evaluators.device_check import compare
from strategy.base import trace
from strategy.builtin import BUILT_IN

ROOT = Path(__file__).parent.parent
ENGINES = ("torch", "triton")
SIZES = (256, 1_000, 10_000, 100_000)
COMPARED = 256  # individuals of each population that numba scores too
OUTCOMES = ("passed", "failed", "skipped")


def run_tests(selection: list[str]) -> tuple[list[list[str]], list[str]]:
    """A row for each group of tests, and a line for each failure. pytest talks on stderr."""
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}"]
        status = subprocess.run([*command, *selection], cwd=ROOT, stdout=sys.stderr).returncode
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    counts, failures = defaultdict(Counter), []
    for case in cases:
        name = case.get("name")
        group = "Golden backtests" if "golden" in name else "Other tests"
        engine = "triton" if "triton" in name + case.get("classname") else "torch"
        faults = [*case.iter("failure"), *case.iter("error")]
        outcome = "failed" if faults else "passed" if case.find("skipped") is None else "skipped"
        counts[group, engine][outcome] += 1
        failures += [f"`{name}`: {first_line(Exception(f.get('message')))}" for f in faults[:1]]
    if status and not failures:
        failures.append(f"pytest ended with status {status}.")
    rows = [[*key, *(str(counts[key][each]) for each in OUTCOMES)] for key in sorted(counts)]
    return rows, failures


def measure(spec: WorkerSpec, rules, candles, size: int, repetitions: int) -> float:
    """Median backtests a second, on fresh genes. Figures that differ from numba's get no rate."""
    window, costs = find_window(candles, rules.warmup, None, None), Costs()
    engine, seconds = open_worker_engine(rules, candles, spec), []
    engine.score(draw_genes(rules, 2, 0), window, costs)  # compiles
    for seed in range(1, repetitions + 1):
        population = draw_genes(rules, size, seed)
        began = time.perf_counter()
        tallies = engine.score(population, window, costs)
        seconds.append(time.perf_counter() - began)
    rows = np.linspace(0, size - 1, min(size, COMPARED)).astype(int)
    exact = open_engine(rules, candles, engine="numba").score(population[rows], window, costs)
    metrics = (derive_metrics(each, candles, window, costs) for each in (tallies[rows], exact))
    if not (agreement := compare(*metrics, "float64")).passed:
        raise DeviceError(agreement.detail)
    return size / statistics.median(seconds)


def run_benchmark(spec: WorkerSpec, options) -> tuple[list[list[str]], list[str]]:
    candles, rows, failures = open_candles(last_bars(options.data, options.bars)), [], []
    for name in options.strategies:
        rules = trace(BUILT_IN[name], candles.bar_length)
        for size in options.sizes:
            rates = {}
            for engine in ENGINES:
                print(f"{name}, {size:,} individuals, {engine}", file=sys.stderr)
                worker = replace(spec, engine=engine)
                try:
                    rates[engine] = measure(worker, rules, candles, size, options.repetitions)
                except (EvobtError, RuntimeError) as error:
                    failures.append(f"`{name}`, {size:,}, {engine}: {first_line(error)}")
            cells = [format_rate(rates[each]) if each in rates else "failed" for each in ENGINES]
            ratio = f"{rates['triton'] / rates['torch']:.2f}" if len(rates) == 2 else ""
            rows.append([f"`{name}`", f"{size:,}", *cells, ratio])
    return rows, failures


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo:edge")
    parser.add_argument("--bars", type=int, default=BARS, help="how many of the last bars")
    parser.add_argument("--strategies", nargs="+", choices=list(BUILT_IN), default=list(BUILT_IN))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--only", default="", help="the tests to run, as for pytest's -k")
    parser.add_argument("--device", default="cuda", help="cpu, to try this in Triton's interpreter")
    options = parser.parse_args(arguments)
    if min(*options.sizes, options.repetitions) < 1:
        parser.error("sizes and repetitions must be at least 1")

    hardware = find_hardware(device=options.device)
    try:
        (spec,) = allocate(hardware, engine="triton", device=options.device, workers=1).specs
        check_triton()
    except EvobtError as error:
        print(f"Nothing was run. {error}", file=sys.stderr)
        return 1
    import triton

    tests, failures = run_tests(["-m", "gpu or triton", "-k", options.only])
    speeds, wrong = run_benchmark(spec, options)

    card = next((gpu for gpu in hardware.gpus if gpu.visible == spec.visible), None)
    where = f"{card.name}, {card.total / GB:.0f} GB" if card else "No card: Triton's interpreter"
    versions = {"evobt": evobt.__version__, "Python": platform.python_version()}
    versions |= {**hardware.versions, "Triton": triton.__version__}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print_paragraph(f"{where}. {hardware.cores} cores, {platform.system()}. {listed}.")
    print_table("Tests", ["Tests", "Engine", *map(str.title, OUTCOMES)], tests, text_columns=2)
    print_table(
        f"Backtests a second, on at most {options.bars:,} bars of {Path(options.data).name}",
        ["Strategy", "Population", *ENGINES, "triton / torch"],
        speeds,
    )
    for failure in failures + wrong:
        print(f"- {failure}")
    return int(bool(failures or wrong))


if __name__ == "__main__":
    sys.exit(main())
