"""How well `discover` finds planted rules, how often its verdict is wrong, and how fast it is.

    python -m benchmarks.discovery --data ADA.csv BTC.csv

Each finished series is kept, so the script goes on where it was stopped. See docs/discovery.md.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import mean, median

from backtest.engines.numba.cache import cache_folder
from benchmarks.calibration.evidence import Budget, Journal, Record
from benchmarks.calibration.simulated import format_share
from benchmarks.discovery import measure
from benchmarks.discovery.planted import PLANTED
from benchmarks.tables import format_rate, print_paragraph, print_table
from optimizer.discovery.algorithm import GENERATIONS, POPULATION

FIRST_SEED = 60_000  # the search was tuned on seeds below 1,000, and again after those from 50,000
SERIES = 3  # for each planted rule
DEFAULT, SMALL = Budget(POPULATION, GENERATIONS), Budget(512, 16)
NO_EDGE = (  # the budget, the strategy to improve, and how many series
    (SMALL, None, 100),
    (SMALL, "rsi_reversion", 20),
)


def planted(journal: Journal) -> None:
    found: list[list[Record]] = [[] for _ in PLANTED]
    for series in range(SERIES):
        for place, rule in enumerate(PLANTED):
            seed = FIRST_SEED + 100 * series + place
            work = partial(measure.on_planted, rule, seed, judged=not series)
            found[place] += filter(None, [journal.get(f"planted {seed}", work)])

    def hits(records: Sequence[Record], kind: str) -> str:
        return f"{sum(each[kind] >= each['true'] / 2 for each in records)} of {len(records)}"

    def cells(records: Sequence[Record]) -> list[str]:
        sharpes = (
            f"{mean(each[kind] for each in records):.1f}" for kind in ("true", "found", "random")
        )
        words = Counter(each["verdict"] for each in records if "verdict" in each)
        verdicts = ", ".join(f"{count} {word}" for word, count in words.most_common())
        return [*sharpes, hits(records, "found"), hits(records, "random"), verdicts]

    groups = {rule.title: own for rule, own in zip(PLANTED, found, strict=True) if own}
    groups["The first series of each"] = [own[0] for own in found if own]
    groups["All"] = [each for own in found for each in own]
    print_table(
        "Planted rules: Sharpe ratios on fresh bars",
        ["Rule", "True", "Discovery", "Random search", "Found", "By random search", "Verdict"],
        [[title, *cells(own)] for title, own in groups.items() if own],
        note="A rule is found if the winner earns at least half of its Sharpe ratio.",
    )


def no_edge(journal: Journal) -> None:
    rows = []
    for number, (budget, improve, count) in enumerate(NO_EDGE, 1):
        first = FIRST_SEED + 1000 * number
        records = (
            journal.get(f"noise {seed}", partial(measure.on_noise, seed, budget, improve))
            for seed in range(first, first + count)
        )
        if words := [each["verdict"] for each in records if each]:
            shares = (
                format_share(words.count(word), len(words)) for word in ("edge", "inconclusive")
            )
            title = f"{budget}, improving {improve}" if improve else str(budget)
            rows.append([title, str(len(words)), *shares])
    print_table("With no edge", ["Search", "Series", "`edge`", "`inconclusive`"], rows)


def speed(journal: Journal) -> None:
    for data in ("demo:noise", "demo:edge"):
        seeds = range(FIRST_SEED, FIRST_SEED + 4)
        found = [journal.get(f"speed {data} {s}", partial(measure.speed, data, s)) for s in seeds]
        if not (records := [each for each in found[1:] if each]):  # the first may have compiled
            continue
        rows = [
            [
                title,
                f"{median(each[name]['seconds'] for each in records):.2f}",
                format_rate(median(each[name]["rate"] for each in records)),
            ]
            for name, title in measure.SEARCHES.items()
        ]
        print_table(f"Speed on {data}", ["Search", "CPU seconds", "Backtests a CPU second"], rows)


def real(journal: Journal, files: Sequence[str]) -> None:
    rows = []
    for file in files:
        name = Path(file).name.partition(".")[0]
        if found := journal.get(f"real {name}", partial(measure.on_real_bars, file, FIRST_SEED)):
            figures = (f"{found[key] or 0:.2f}" for key in ("train", "held", "p_value"))
            rows.append([name, found["rule"], found["verdict"], *figures])
    header = ["Bars", "Winner", "Verdict", "In-sample Sharpe", "Out-of-sample Sharpe", "p"]
    print_table("Real bars", header, rows, text_columns=3)


def main(arguments: Sequence[str] | None = None) -> None:
    sections = ("planted", "speed", "noise", "real")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.discovery", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--data", nargs="+", default=(), metavar="FILE", help="real bars")
    parser.add_argument("--journal", type=Path, default=cache_folder() / "discovery.jsonl")
    parser.add_argument("--tables", action="store_true", help="print what is done, and run nothing")
    options = parser.parse_args(arguments)
    journal = Journal(options.journal, read_only=options.tables)
    print_paragraph(f"Seeds from {FIRST_SEED:,}. A search is {DEFAULT} unless it says otherwise.")
    runs = {"planted": planted, "speed": speed, "noise": no_edge}
    runs["real"] = lambda journal: real(journal, options.data)
    for section in options.only:
        runs[section](journal)


if __name__ == "__main__":
    main()
