"""Time per bar and peak memory on a very long series, each in a process of its own."""

from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.contenders import NUMBA, numba_engine
from benchmarks.memory import peak_memory
from benchmarks.tables import format_ratio, print_table
from benchmarks.timing import first_call, rates
from benchmarks.workloads import Source, Workload


def _measure(name: str, counts: tuple[int, int], size: int, rounds: int) -> tuple[float, ...]:
    """Nanoseconds for one bar of one individual at each length, and then the peak in GB."""
    costs = []
    for count in counts:
        workload = Workload(name, Source(None, count))
        if not costs:
            first_call(numba_engine, workload)
        costs.append(
            1e9 / count / rates({NUMBA: numba_engine}, {NUMBA: size}, workload, rounds)[NUMBA]
        )
    return *costs, peak_memory() / 1e9


def report(names: list[str], options: Namespace) -> None:
    counts, size = (options.long_bars, options.huge_bars), options.huge_population
    times, peaks = [], []
    for name in names:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(_measure, name, counts, size, options.repetitions)
            long, huge, peak = job.result()
        times.append([f"`{name}`", f"{long:.2f} ns", f"{huge:.2f} ns", format_ratio(huge / long)])
        peaks.append([f"`{name}`", f"{peak:.2f} GB"])
    print_table(
        f"Time per bar at {counts[1]:,} bars",
        ["Strategy", *(f"{count:,} bars" for count in counts), "Ratio"],
        times,
        note=f"For one candidate, in calls of {size:,} at both lengths, on simulated bars.",
    )
    print_table(
        f"Memory at {counts[1]:,} bars",
        ["Strategy", "Peak"],
        peaks,
        note="The peak of the whole process that made those calls, the bars included.",
    )
