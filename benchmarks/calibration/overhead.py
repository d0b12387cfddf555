"""What a whole `validate` takes, over the sum of its searches."""

from functools import partial
from time import perf_counter

import evobt
from benchmarks.calibration.evidence import Journal, Record
from benchmarks.tables import VERDICT, Target, print_table

TARGET = Target(1.2, at_most=True)
# The permutation test runs to its end on the first. It stops early on the second, so the rest
# weighs more.
SERIES = ("demo:edge", "demo:noise")


def measure_overhead(journal: Journal) -> None:
    rows = []
    for name in SERIES:
        if record := journal.get(f"{name} time", partial(_measure, name)):
            whole, searching = record["seconds"], record["search_seconds"]
            figures = f"`{record['verdict']}`", str(record["searches"]), f"{whole:.0f}"
            rows.append([f"`{name}`", *figures, *TARGET.cells(whole / searching)])
    header = ["Series", "Verdict", "Searches", "Seconds", *VERDICT]
    print_table("A whole `validate` over the sum of its searches", header, rows, text_columns=2)


def _measure(name: str) -> Record:
    """At the default budget. Runs that are not stored have no earlier runs."""
    # A machine compiles once, which is not the cost of a validation.
    small = evobt.optimize(data=name, population=32, generations=2, seed=1)
    evobt.validate(small, permutations=1, folds=1)
    run = evobt.optimize(data=name, seed=1)
    began = perf_counter()
    validation = evobt.validate(run)
    return {
        "seconds": perf_counter() - began,
        "search_seconds": validation.search_seconds,
        "searches": validation.searches,
        "verdict": validation.verdict,
    }
