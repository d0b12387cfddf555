"""What a whole `validate` takes, in searches of the default budget."""

import statistics
from functools import partial
from time import perf_counter

import evobt
from benchmarks.calibration.evidence import Journal, Record
from benchmarks.tables import print_table

SERIES = ("demo:edge", "demo:noise")


def measure_overhead(journal: Journal) -> None:
    rows = []
    for name in SERIES:
        if record := journal.get(f"{name} time", partial(_measure, name)):
            whole, search = record["seconds"], record["search_seconds"]
            figures = f"{whole:.1f}", f"{whole / search:.1f}"
            rows.append([f"`{name}`", f"`{record['verdict']}`", *figures])
    header = ["Series", "Verdict", "Seconds", "In default searches"]
    print_table("A default `validate`", header, rows, text_columns=2)


def _measure(name: str) -> Record:
    """Runs that are not stored have no earlier runs."""
    # A machine compiles once, which is not the cost of a validation.
    small = evobt.optimize(data=name, population=32, generations=2, seed=1)
    evobt.validate(small, permutations=1, folds=1)
    searches = []
    for seed in (3, 2, 1):
        began = perf_counter()
        run = evobt.optimize(data=name, seed=seed)
        searches.append(perf_counter() - began)
    began = perf_counter()
    verdict = evobt.validate(run).verdict
    seconds = perf_counter() - began
    return {"seconds": seconds, "search_seconds": statistics.median(searches), "verdict": verdict}
