"""The check that the peers are given the signals on which evobt trades."""

import numpy as np
import pandas as pd

import evobt
from benchmarks.signals import Signals, open_maker
from benchmarks.tables import print_table
from benchmarks.workloads import Workload

INDIVIDUALS = 8
# With prices in ticks an oscillator can land on its threshold, and then rounding decides.
TOLERANCE = 0.01


def compare(signals: Signals, trades: pd.DataFrame, times: pd.Index) -> tuple[int, int]:
    """How many entries and exits on a signal evobt made, and at how many bars the signals differ.

    TA-Lib starts an EMA differently, so only the later half of the bars is compared.
    """
    entered, left = (times.get_indexer(trades[c]) for c in ("entry_time", "exit_time"))
    never = np.zeros(len(times), dtype=bool)
    sides = {
        "long": (signals.entries, signals.exits),
        "short": (signals.short_entries, signals.short_exits),
    }
    missed = signals.entries | (never if signals.short_entries is None else signals.short_entries)
    wrong, made = never.copy(), never.astype(int)
    for first, last, side, reason in zip(
        entered, left, trades["side"], trades["reason"], strict=True
    ):
        entries, exits = (never if each is None else each for each in sides[side])
        missed[first - 1 : last + signals.cooldown] = False
        made[first - 1] += 1
        wrong[first - 1] |= not entries[first - 1]
        if reason == "signal":
            made[last - 1] += 1
            wrong[last - 1] |= not exits[last - 1]
        if not signals.exits_need_profit:
            wrong[first : last - 1] |= exits[first : last - 1]
    later = slice(len(times) // 2, -1)
    return int(made[later].sum()), int((wrong | missed)[later].sum())


def check(workload: Workload) -> tuple[int, int]:
    make, counts = open_maker(workload), np.zeros(2, dtype=int)
    for genes in workload.draw(INDIVIDUALS, seed=0).itertuples(index=False):
        result = evobt.backtest(
            workload.strategy, workload.bars, params=genes._asdict(), others=workload.others
        )
        counts += compare(make(genes), result.trades, workload.bars.index)
    made, differing = counts.tolist()
    where = f"for {workload.name} on {workload.source}"
    if not made:
        raise SystemExit(f"No trade was made {where}. Give other bars, or leave the strategy out.")
    if differing > TOLERANCE * made:
        raise SystemExit(f"The peers' signals differ from evobt's {where}: {differing} of {made}.")
    return made, differing


def report(workloads: list[Workload]) -> None:
    rows = [
        [f"`{each.name}`", str(each.source), *(f"{n:,}" for n in (len(each.bars), *check(each)))]
        for each in workloads
    ]
    print_table(
        "The same signals",
        ["Strategy", "Series", "Bars", "Signals traded", "Differing"],
        rows,
        text_columns=2,
        note=f"The peers' signals against evobt's trades, for {INDIVIDUALS} candidates on the "
        "later half of the bars. Rounding decides where an indicator lands on its threshold; the "
        f"run stops if more than {TOLERANCE:.0%} differ.",
    )
