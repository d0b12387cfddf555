"""How often the verdict is wrong, and what it says of the built-in series and of real bars.

    python -m benchmarks.calibration --data ADA.csv BTC.csv

Each finished series is kept, so the script goes on where it was stopped. The verdict is worked
out afresh, so a change to its rule needs no new searches. After a change to the search, the null or
the markets, delete the journal. See docs/methods.md.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from backtest.engines.numba.cache import cache_folder
from benchmarks.calibration.evidence import Journal
from benchmarks.calibration.overhead import measure_overhead
from benchmarks.calibration.simulated import FIRST_SEED, calibrate
from benchmarks.calibration.verdicts import on_demos, on_real_bars
from optimizer.validation.verdict import RULE

_USUAL = ("confirmation", "demos", "real", "time")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=("tuning", *_USUAL), default=_USUAL)
    parser.add_argument("--data", nargs="+", default=(), metavar="FILE", help="real bars")
    parser.add_argument(
        "--journal", type=Path, default=cache_folder() / f"calibration-{RULE}.jsonl"
    )
    parser.add_argument("--tables", action="store_true", help="print what is done, and run nothing")
    parser.add_argument(
        "--part",
        type=int,
        nargs=2,
        default=(0, 1),
        metavar=("I", "N"),
        help="do the I-th of every N series, from 0",
    )
    options = parser.parse_args(arguments)
    journal = Journal(options.journal, read_only=options.tables)
    for section in options.only:
        if section in FIRST_SEED:
            calibrate(journal, section, tuple(options.part))
        elif section == "demos":
            on_demos(journal)
        elif section == "real":
            on_real_bars(journal, options.data)
        else:
            measure_overhead(journal)


if __name__ == "__main__":
    main()
