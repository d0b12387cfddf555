"""The verdicts on the built-in series, and on real bars."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from backtest.costs import Costs
from benchmarks.calibration.evidence import Budget, Evidence, Journal, examine
from benchmarks.tables import print_table
from ohlcv.candles import Candles
from ohlcv.source import open_candles
from optimizer.options import SearchOptions
from strategy.builtin import BUILT_IN, DEFAULT

SMALL = Budget(64, 8)
FULL = Budget(SearchOptions.population, SearchOptions.generations)
DEMO_SEEDS = {SMALL: range(1, 11), FULL: range(1, 2)}
REAL_SEED = 1


def on_demos(journal: Journal) -> None:
    rows = []
    for budget, seeds in DEMO_SEEDS.items():
        for name in ("demo:edge", "demo:noise"):
            candles = open_candles(name)
            found = [e for seed in seeds if (e := _find(journal, DEFAULT, candles, budget, seed))]
            if found:
                words = Counter(each.verdict.word for each in found)
                verdicts = ", ".join(f"{count} `{word}`" for word, count in words.most_common())
                p_values = _extent([each.luck.p_value for each in found], ".2f")
                leads = _extent([each.walk.excess_t or 0 for each in found], ".1f")
                trades = _extent([each.walk.trades for each in found], ",")
                rows.append([f"`{name}`", str(budget), verdicts, p_values, leads, trades])
    header = ["Series", "Budget", "Verdicts, one a seed", "p", "Lead over the drift, t", "Trades"]
    print_table("The built-in series", header, rows, text_columns=3)


def on_real_bars(journal: Journal, files: Sequence[str]) -> None:
    rows = []
    for file in files:
        candles, symbol = open_candles(file), Path(file).name.split(".")[0]
        for strategy in BUILT_IN:
            if found := _find(journal, strategy, candles, SMALL, REAL_SEED):
                luck, walk, _ = found
                returns = f"{walk.total_return:+.1%}", f"{walk.drift_return:+.1%}"
                labels = symbol, f"`{strategy}`", f"`{found.verdict.word}`"
                rows.append([*labels, f"{luck.p_value:.2f}", *returns, f"{walk.trades:,}"])
    header = ["Bars", "Strategy", "Verdict", "p", "Walk-forward", "The drift", "Trades"]
    print_table(f"Real bars, at a budget of {SMALL}", header, rows, text_columns=3)


def _find(
    journal: Journal, strategy: str, candles: Candles, budget: Budget, seed: int
) -> Evidence | None:
    key = f"{strategy} {candles.fingerprint} {budget.population}x{budget.generations} {seed}"
    record = journal.get(key, partial(examine, strategy, candles, Costs(), budget, seed))
    return Evidence.read(record) if record else None


def _extent(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(each, form) for each in (min(values), max(values))))
