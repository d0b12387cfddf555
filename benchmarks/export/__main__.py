"""python -m benchmarks.export: the figures of docs/export.md. It needs `make peers`."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import evobt
from benchmarks.export.compare import UNEXPLAINED, compare_all
from benchmarks.export.strategies import draw, known
from benchmarks.export.tools import TOOLS, Case

COINS = ("ETH", "BTC", "ADA", "LINK")


def report(title, found):
    ran = [each for each in found if each]

    def total(name):
        return sum(getattr(each, name) for each in ran)

    print(f"{title}: {len(ran)} strategies ran, and {len(found) - len(ran)} were refused")
    print(
        f"  {total('other_signals'):,} of {total('signals'):,} signals differ, {total('ties'):,} "
        f"of them after a tie, and {total('other_levels'):,} levels"
    )
    share = total("same") / max(total("trades"), 1)
    print(f"  {total('same'):,} of {total('trades'):,} trades have the same bars: {share:.1%}")
    print(f"  trades that only one has: {dict(sum((each.causes for each in ran), Counter()))}")
    for each in ran:
        if each.causes or each.other_signals or each.other_levels:
            odd = [
                found
                for found in each.first_differences
                if found[0] not in each.causes or found[0] == UNEXPLAINED
            ]
            print(
                f"    {each.case.name}: {each.same} of {each.trades}", dict(each.causes), *odd[:2]
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data/coins"), help="hourly coins"
    )
    parser.add_argument("--bars", type=int, default=3000)
    parser.add_argument(
        "--graphs", type=int, default=30, help="random strategies, on a third of the bars"
    )
    parser.add_argument("--seed", type=int, default=1000, help="that of the first")
    parser.add_argument("--to", choices=TOOLS)
    parser.add_argument("--only", choices=("examples", "random"))
    args = parser.parse_args()
    files = {f"{coin}USDT": next(args.data.glob(f"{coin}*")) for coin in COINS}
    coins = {n: evobt.load(file).loc["2025-01-01":].iloc[: args.bars] for n, file in files.items()}
    short = {name: bars.iloc[: args.bars // 3] for name, bars in coins.items()}
    with tempfile.TemporaryDirectory() as folder:
        drawn = []
        for seed in range(args.seed, args.seed + args.graphs):
            file, symbol = draw(seed, folder), ("ETHUSDT", "ADAUSDT", "LINKUSDT")[seed % 3]
            others = (
                {"btc": ("BTCUSDT", short["BTCUSDT"])} if '"btc"' in Path(file).read_text() else {}
            )
            drawn.append(Case(f"seed {seed}", file, {symbol: short[symbol]}, others=others))
        groups = {"examples": known({"ETHUSDT": coins["ETHUSDT"]}, coins), "random": drawn}
        for tool in [args.to] if args.to else TOOLS:
            for group in [args.only] if args.only else groups:
                report(f"{tool}, {group}", compare_all(tool, groups[group]))


if __name__ == "__main__":
    main()
