"""The speed and memory of portfolios and scaling: `python -m benchmarks.portfolio FOLDER`."""

import argparse
from pathlib import Path

import evobt
from benchmarks import machine
from benchmarks.portfolio import apart, peers, rungs, size
from benchmarks.tables import print_paragraph
from ohlcv.symbols import name_symbols

SECTIONS = ("apart", "peers", "rungs", "size")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.portfolio", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    add("folder", type=Path, help="has a file of hourly bars for each symbol")
    add("--data", default="demo:edge", help="the one symbol of the section rungs")
    add("--strategies", nargs="+", default=apart.STRATEGIES)
    add("--freqtrade", metavar="PYTHON", help="the Python of an environment that has freqtrade")
    add("--population", type=int, default=4096)
    add("--repetitions", type=int, default=3)
    options = parser.parse_args()

    print_paragraph(machine.describe())
    files = sorted(map(str, options.folder.iterdir()))
    frames = {name: evobt.load(path) for name, path in zip(name_symbols(files), files, strict=True)}
    sizes = options.population, options.repetitions
    if "apart" in options.sections:
        apart.report(frames, options.strategies, *sizes)
    if "peers" in options.sections:
        peers.report(frames, options.freqtrade, *sizes)
    if "rungs" in options.sections:
        rungs.report(evobt.load(options.data), *sizes)
    if "size" in options.sections:
        size.report()


if __name__ == "__main__":
    main()
