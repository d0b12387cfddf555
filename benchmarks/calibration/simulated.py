"""False alarms and power, on markets whose truth is known."""

import statistics
from collections import Counter
from collections.abc import Sequence
from functools import partial

from scipy.stats import binomtest

from benchmarks.calibration.cases import CASES, NO_EDGE, PLANTED, Case, true_sharpe
from benchmarks.calibration.evidence import Budget, Evidence, Journal, Record, examine
from benchmarks.tables import print_paragraph, print_table
from optimizer.validation.permutation import LEVEL
from optimizer.validation.verdict import passes

BUDGET = Budget(80, 5)
# The rule may be changed in the light of the first seeds. If it is changed in the light of the
# second, they have become tuning seeds too, and the confirmation needs new ones.
FIRST_SEED = {"tuning": 0, "confirmation": 20_000}
TUNING_SHARE = 0.2  # of each case's series

_COLUMNS = ["Series", "Luck test passed", "Walk-forward passed", "`inconclusive`", "`edge`"]


def calibrate(journal: Journal, purpose: str) -> None:
    share = TUNING_SHARE if purpose == "tuning" else 1
    # In step, so that an unfinished run has some of every case.
    turns = sorted(
        (n / case.series, name, FIRST_SEED[purpose] + n)
        for name, case in CASES.items()
        for n in range(round(share * case.series))
    )
    found: dict[str, list[Evidence]] = {name: [] for name in CASES}
    seconds = 0.0
    for _, name, seed in turns:
        key = f"{name} {BUDGET.population}x{BUDGET.generations} {seed}"
        if record := journal.get(key, partial(_examine, CASES[name], seed)):
            found[name].append(Evidence.read(record))
            seconds += record["cpu_seconds"]

    print_paragraph(
        f"The {purpose} seeds, from {FIRST_SEED[purpose]:,}: {sum(map(len, found.values()))} of "
        f"{len(turns)} series, at {BUDGET} candidates a search, in {seconds / 60:.0f} CPU minutes."
    )
    rows = [[c.title, f"`{c.strategy}`", *_cells(found[n])] for n, c in NO_EDGE.items() if found[n]]
    if rows:
        rows.append(["All", "", *_cells([each for name in NO_EDGE for each in found[name]])])
    print_table("With no edge", ["Market", "Strategy", *_COLUMNS], rows, text_columns=2)

    rows = []
    for name, case in PLANTED.items():
        truth = journal.get(f"{name} truth", partial(_truth, case))
        if truth and found[name]:
            kept = statistics.median(each.walk.sharpe or 0 for each in found[name])
            true = f"{truth['sharpe']:.2f} \N{PLUS-MINUS SIGN} {truth['error']:.2f}"
            rows.append([true, f"{kept:.1f}", *_cells(found[name])])
    header = ["True Sharpe ratio", "Walk-forward's, median", *_COLUMNS]
    print_table("With a planted edge", header, rows, text_columns=0)


def _examine(case: Case, seed: int) -> Record:
    return examine(case.strategy, case.simulate(seed), case.costs, BUDGET, seed)


def _truth(case: Case) -> Record:
    return dict(zip(("sharpe", "error"), true_sharpe(case), strict=True))


def _cells(found: Sequence[Evidence]) -> list[str]:
    count, words = len(found), Counter(each.verdict.word for each in found)
    return [
        str(count),
        format_share(sum(each.luck.p_value <= LEVEL for each in found), count),
        f"{sum(passes(each.walk) for each in found) / count:.0%}",
        f"{words['inconclusive'] / count:.0%}",
        format_share(words["edge"], count),
    ]


def format_share(hits: int, count: int) -> str:
    """With Wilson's 95% interval."""
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return f"{hits / count:.1%} ({100 * low:.1f} to {100 * high:.1f})".replace(".0%", "%")
