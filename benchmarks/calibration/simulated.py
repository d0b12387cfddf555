"""False alarms and power, on markets whose truth is known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from scipy.stats import binomtest

from benchmarks.calibration.cases import (
    CASES,
    NARROW,
    NO_EDGE,
    PLANTED,
    Case,
    future_of,
    true_sharpe,
)
from benchmarks.calibration.evidence import Budget, Evidence, Journal, Record, examine
from benchmarks.tables import print_paragraph, print_table
from optimizer.options import SearchOptions

BUDGET, NARROW_BUDGET = Budget(64, 3), Budget(64, 8)
DEFAULT_BUDGET = Budget(SearchOptions.population, SearchOptions.generations)
# The rule may be changed in the light of the first seeds. If it is changed in the light of the
# second, they have become tuning seeds too, and the confirmation needs new ones.
FIRST_SEED = {"tuning": 0, "confirmation": 30_000}
TUNING_SHARE = 0.2  # of each case's series
# The market that is also searched at the default budget, and how often.
AT_DEFAULT = "clustered", 60

_COLUMNS = ["Series", "`edge`", "`inconclusive`", "Interval covers"]


def calibrate(journal: Journal, purpose: str, part: tuple[int, int] = (0, 1)) -> None:
    """Of `part`'s second number of processes, this is the first. All add to one journal."""
    share = TUNING_SHARE if purpose == "tuning" else 1
    counts = {(n, NARROW_BUDGET if n in NARROW else BUDGET): c.series for n, c in CASES.items()}
    counts[AT_DEFAULT[0], DEFAULT_BUDGET] = AT_DEFAULT[1]
    # In step, so that an unfinished run has some of every case.
    turns = sorted(
        (n / count, *kind, FIRST_SEED[purpose] + n)
        for kind, count in counts.items()
        for n in range(round(share * count))
    )[part[0] :: part[1]]
    found: dict[tuple[str, Budget], list[Evidence]] = {kind: [] for kind in counts}
    seconds = 0.0
    for _, name, budget, seed in turns:
        key = f"{name} {budget.population}x{budget.generations} {seed}"
        if record := journal.get(key, partial(_examine, name, budget, seed)):
            found[name, budget].append(Evidence.read(record))
            seconds += record["cpu_seconds"]

    print_paragraph(
        f"The {purpose} seeds, from {FIRST_SEED[purpose]:,}: {sum(map(len, found.values()))} of "
        f"{len(turns)} series, in {seconds / 60:.0f} CPU minutes."
    )
    nulls = {case.title: found[name, BUDGET] for name, case in NO_EDGE.items()}
    nulls["All"] = [each for own in nulls.values() for each in own]
    nulls[f"The first, at {DEFAULT_BUDGET}"] = found[AT_DEFAULT[0], DEFAULT_BUDGET]
    nulls[NARROW["noise"].title] = found["noise", NARROW_BUDGET]
    _print("With no edge", "Market", nulls)

    edges = {}
    for name, case in PLANTED.items():
        if truth := journal.get(f"{name} truth", partial(_truth, case)):
            true = f"{truth['sharpe']:.2f} \N{PLUS-MINUS SIGN} {truth['error']:.2f}"
            edges[f"A true Sharpe ratio of {true}"] = found[name, BUDGET]
    edges |= {NARROW[name].title: found[name, NARROW_BUDGET] for name in ("narrow", "weak")}
    _print("With a planted edge", "Edge", edges)


def _examine(name: str, budget: Budget, seed: int) -> Record:
    case = CASES[name]
    return examine(case.strategy, case.simulate(seed), case.costs, budget, seed, future_of(name))


def _truth(case: Case) -> Record:
    return dict(zip(("sharpe", "error"), true_sharpe(case), strict=True))


def _print(title: str, heading: str, found: Mapping[str, Sequence[Evidence]]) -> None:
    rows = [[label, *_cells(own)] for label, own in found.items() if own]
    print_table(title, [heading, *_COLUMNS], rows)


def _cells(found: Sequence[Evidence]) -> list[str]:
    count, words = len(found), Counter(each.verdict.word for each in found)
    covered = [
        expected.low <= each.true_sharpe <= expected.high
        for each in found
        if (expected := each.verdict.expected_sharpe) and each.true_sharpe is not None
    ]
    return [
        f"{count:,}",
        format_share(words["edge"], count),
        f"{words['inconclusive'] / count:.0%}",
        format_share(sum(covered), len(covered)) if covered else "",
    ]


def format_share(hits: int, count: int) -> str:
    """With Wilson's 95% interval."""
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return f"{hits / count:.1%} ({100 * low:.1f} to {100 * high:.1f})".replace(".0%", "%")
