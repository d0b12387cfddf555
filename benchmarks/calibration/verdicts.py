"""The verdicts on the built-in series, and on real bars."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from backtest.costs import Costs
from benchmarks.calibration.evidence import Budget, Evidence, Journal, examine
from benchmarks.tables import print_table
from ohlcv.candles import Candles
from ohlcv.loader import open_candles
from strategy.builtin import BUILT_IN, DEFAULT

BUDGET = Budget(64, 8)
DEMO_SEEDS = range(1, 11)
REAL_SEED = 1


def on_demos(journal: Journal) -> None:
    rows = []
    for name in ("demo:edge", "demo:noise"):
        candles = open_candles(name)
        if found := [
            each for seed in DEMO_SEEDS if (each := _find(journal, DEFAULT, candles, seed))
        ]:
            words = Counter(each.verdict.word for each in found)
            verdicts = ", ".join(f"{count} `{word}`" for word, count in words.most_common())
            p_values = _extent([each.luck.p_value for each in found], ".2g")
            leads = _extent([each.walk.excess_t or 0 for each in found], ".1f")
            trades = _extent([each.walk.trades for each in found], ",")
            rows.append([f"`{name}`", verdicts, p_values, leads, trades])
    header = ["Series", "Verdicts, one a seed", "p", "Lead over the drift, t", "Trades"]
    print_table(f"The built-in series, at a budget of {BUDGET}", header, rows, text_columns=2)


def on_real_bars(journal: Journal, files: Sequence[str]) -> None:
    rows = []
    for file in files:
        candles, symbol = open_candles(file), Path(file).name.split(".")[0]
        for strategy in BUILT_IN:
            if found := _find(journal, strategy, candles, REAL_SEED):
                luck, walk, _ = found
                returns = f"{walk.total_return:+.1%}", f"{walk.drift_return:+.1%}"
                labels = symbol, f"`{strategy}`", f"`{found.verdict.word}`"
                rows.append([*labels, f"{luck.p_value:.2f}", *returns, f"{walk.trades:,}"])
    header = ["Bars", "Strategy", "Verdict", "p", "Walk-forward", "The drift", "Trades"]
    print_table(f"Real bars, at a budget of {BUDGET}", header, rows, text_columns=3)


def _find(journal: Journal, strategy: str, candles: Candles, seed: int) -> Evidence | None:
    key = f"{strategy} {candles.fingerprint} {BUDGET.population}x{BUDGET.generations} {seed}"
    record = journal.get(
        key, partial(examine, BUILT_IN[strategy], {"": candles}, Costs(), BUDGET, seed)
    )
    return Evidence.read(record) if record else None


def _extent(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(each, form) for each in (min(values), max(values))))
