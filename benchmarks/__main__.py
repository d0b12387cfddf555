"""Measure the speed of evobt and of its peers, and print it as Markdown: `make bench`."""

import argparse
import subprocess
import sys

from benchmarks import agreement, launching, machine, scaling, speed, sweep, threads
from benchmarks.contenders import open_contenders
from benchmarks.signals import MAKERS
from benchmarks.tables import print_paragraph
from benchmarks.workloads import BARS, Source, Workload
from ohlcv.support.errors import InputError

SECTIONS = ("large", "torch", "small", "long", "sweep", "threads", "scaling", "launch", "search")


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="torch includes large")
    add("--strategies", nargs="+", choices=MAKERS, default=list(MAKERS))
    add("--data", default="demo:edge", help=f"its last {BARS:,} bars are used")
    add("--session-data", help="hourly New York bars for opening_range; else --data, relabelled")
    add("--btc-data", help="the second symbol of oversold_bounce; else demo:noise, relabelled")
    add("--long-data", help="bars for the sections long and sweep; else simulated")
    add("--population", type=_positive, default=4096)
    add("--repetitions", type=_positive, default=3)
    add("--seconds", type=float, default=0.5, help="how long a slow contender's sample takes")
    add("--long-bars", type=_positive, default=526_834)
    add("--huge-bars", type=_positive, default=5_000_000, help="for the section scaling")
    add("--huge-population", type=_positive, default=256, help="for the section scaling")
    return parser.parse_args()


def _workload(name: str, options: argparse.Namespace) -> Workload:
    source = Source(options.data)
    if name == "opening_range":
        given = options.session_data
        source = Source(given) if given else Source(options.data, clock="new_york")
    return Workload(name, source, options.btc_data)


def run(options: argparse.Namespace) -> None:
    wanted = set(options.sections)
    workloads = [_workload(name, options) for name in options.strategies]
    headline = [each for each in workloads if each.name in speed.HEADLINE]
    long_source = Source(options.long_data, options.long_bars, "quarter_hours")
    long = [Workload(each.name, long_source) for each in headline if "long" in wanted]
    short = workloads if wanted & {"large", "torch", "small"} else []

    print_paragraph(
        f"{machine.describe()} Each contender has all cores, gets fresh, uniformly drawn "
        "candidates for each call, and keeps no indicator between calls. The peers' signals come "
        f"from TA-Lib, cached by window. Figures are medians of at least {options.repetitions} "
        "calls."
    )
    agreement.report(short + long)
    speed.less_work(short or long)
    with open_contenders() as contenders:
        if wanted & {"large", "torch"}:
            speed.large(contenders, short, options)
        if "small" in wanted:
            speed.small(contenders, short, options)
        speed.long(contenders, long, options)
    if "sweep" in wanted:
        sweep.report(Source(options.long_data, sweep.BARS), options.repetitions)
    if "threads" in wanted:
        threads.report(headline, options)
    if "scaling" in wanted:
        scaling.report([each.name for each in headline], options)
    if "launch" in wanted:
        launching.report(options.repetitions)
    if "search" in wanted:
        print("### A search's own time\n", flush=True)
        subprocess.run([sys.executable, "-m", "benchmarks.search_overhead"], check=True)


if __name__ == "__main__":
    try:
        run(parse_options())
    except InputError as error:
        sys.exit(str(error))
