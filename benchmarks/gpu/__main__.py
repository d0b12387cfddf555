"""Tests the trading rules on an NVIDIA card, times it against the CPU, and writes one report."""

import argparse
import platform
import sys
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import evobt
from backtest.hardware.allocation import allocate
from backtest.hardware.devices import GB, Hardware, WorkerSpec, check_triton, find_hardware
from benchmarks.gpu import searches, testing
from benchmarks.machine import processor
from benchmarks.tables import print_paragraph, print_table
from benchmarks.workloads import BARS, last_bars
from ohlcv.loader import open_candles
from ohlcv.support.errors import EvobtError
from strategy.builtin import BUILT_IN

PARTS = ("tests", "batches", "searches")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", default="demo:edge", help="the bars of the batches")
    parser.add_argument("--bars", type=int, default=BARS, help="how many of the last of them")
    parser.add_argument("--strategies", nargs="+", choices=list(BUILT_IN), default=list(BUILT_IN))
    parser.add_argument("--sizes", nargs="+", type=int, default=[256, 4_096, 50_000])
    parser.add_argument("--test-seconds", type=float, default=240, help="the tests' time limit")
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    options = parser.parse_args(arguments)
    if min(options.sizes) < 1:
        parser.error("sizes must be at least 1")

    hardware, began = find_hardware(), time.perf_counter()
    try:
        specs = {"numba": allocate(hardware, engine="numba").specs[0]}
        for engine in testing.ENGINES:
            specs[engine] = allocate(hardware, engine=engine, device="cuda", workers=1).specs[0]
        check_triton()
    except EvobtError as error:
        print(f"Nothing was run. {error}", file=sys.stderr)
        return 1

    with redirect_stdout(report := StringIO()):
        print_paragraph(_describe(hardware, specs["triton"]))
        failures = _run(options, hardware.cores, specs)
        print(*(f"- {each}" for each in failures or ["Nothing failed."]), sep="\n")
        print(f"- It took {time.perf_counter() - began:.0f} s.")
    print(report.getvalue())
    options.out.write_text(report.getvalue(), encoding="utf-8")
    print(f"This report is in {options.out}.", file=sys.stderr)
    return int(bool(failures))


def _describe(hardware: Hardware, spec: WorkerSpec) -> str:
    import triton

    card = next(gpu for gpu in hardware.gpus if gpu.visible == spec.visible)
    versions = {"evobt": evobt.__version__, "Python": platform.python_version()}
    versions |= {**hardware.versions, "Triton": triton.__version__}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    return (
        f"{card.name}, {card.total / GB:.0f} GB. {hardware.cores} cores of {processor()}, "
        f"{platform.system()}. {listed}."
    )


def _run(options: argparse.Namespace, cores: int, specs: dict[str, WorkerSpec]) -> list[str]:
    from benchmarks.gpu import batches

    evobt.backtest("ema_cross", "demo:sp500", device="cpu")  # compiles what all that follows needs
    failures: list[str] = []
    if "tests" in options.parts:
        rows, failed = testing.run_tests(cores, options.test_seconds)
        print_table("Tests on the card", ["Tests", *map(str.title, testing.OUTCOMES)], rows)
        failures += failed
    if "searches" in options.parts:
        rows, failed = searches.measure()
        print_table(
            "Whole searches, from launch to exit",
            ["Search", "Engine", "Ended on", "Backtests", "Seconds", "Backtests a second"],
            rows,
            text_columns=3,
            note=f"The large one is of `breakout` on {searches.LARGE_BARS:,} simulated bars, with "
            f"{searches.LARGE_GENERATIONS} generations of {searches.LARGE_POPULATION:,}. On torch "
            f"it starts no generation after {searches.TIME_LIMIT} s.",
        )
        failures += failed
    if "batches" in options.parts:  # last, since this process then holds memory on the card
        candles = open_candles(last_bars(options.data, options.bars))
        rates, counts, failed = batches.measure(specs, candles, options.strategies, options.sizes)
        print_table(
            f"Backtests a second, on {len(candles):,} bars of {Path(options.data).name}",
            ["Strategy", "Population", *specs, "triton / numba"],
            rates,
        )
        print_table(
            f"Work for one more population of {min(options.sizes):,}",
            ["Strategy", "Engine", "Operations", "Transfers", "Other waits"],
            counts,
            text_columns=2,
        )
        failures += failed
    return failures


if __name__ == "__main__":
    sys.exit(main())
