"""Rules on `account` or `last_trade` that keep a strategy out of the market for good.

Without a trade the equity, the drawdown and the last trade stay as they are. So a rule that waits
for one of them to change waits for ever.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backtest.signal_funnel import REQUIRED, Flags, Reader, site_of
from features.describe import clauses, describe
from features.graph.node import Node, negate, when_flat
from ohlcv.candles import Floats
from optimizer.audit.findings import Finding
from optimizer.audit.levels import ENOUGH_SIGNALS, TRIED
from optimizer.audit.sample import Sample
from strategy.rules import Side


class _Lockout(NamedTuple):
    lost: int  # signals
    signals: int
    traded: bool
    rule: Node


def find_lockout(sample: Sample) -> list[Finding]:
    if not any(map(_gates, sample.rules.sides)):
        return []
    tried = [_lockout(sample, individual) for individual in sample.individuals[:TRIED]]
    if not (first := next(filter(None, tried), None)):
        return []
    which = "the default parameters" if tried[0] else "some parameters"
    if first.traded:
        text = (
            f"keeps the strategy out for good: with {which}, {first.lost:,} of "
            f"{first.signals:,} signals come after that. Only a trade could change what it reads."
        )
        remedy = (
            "Unless that is meant, let the pause end, as with | (last_trade.bars_ago >= 50), or "
            "trade smaller instead."
        )
    else:
        text = f"keeps the strategy from ever making a first trade, with {which}."
        remedy = (
            "Before the first trade last_trade.profit is missing, and the account has not moved. "
            "To skip after a loss, write (last_trade.losing_streak == 0) | "
            "(last_trade.bars_ago >= 50)."
        )
    site = site_of(sample.rules, first.rule, *first.rule.args[:1], sample.rules.sides[0].enter)
    fault = all(each and each.lost > each.signals / 2 for each in tried)
    return [Finding("locked_out", f"{describe(first.rule)} {text}", remedy, site, fault)]


def _gates(side: Side) -> list[Node]:
    """The parts that read the account and can keep a side from entering."""
    parts = [*clauses(side.enter), side.account_exit, *map(side.nodes.get, REQUIRED)]
    return [part for part in parts if part and part.reads_trade]


def _lockout(sample: Sample, individual: Floats) -> _Lockout | None:
    history, sides = sample.history(individual), sample.rules.sides
    trades = history.replay.trades
    if not history.replay.equity[-1] > 0:
        return None
    real = Reader(sample.bars, sample.rules.values_of(individual), history)
    later = replace(real, figures=history.for_good)
    symbols = np.arange(len(history.lengths)).repeat(history.lengths)[sample.bars.places]
    last_exit = np.full(len(history.lengths), -1)
    np.maximum.at(
        last_exit, trades["symbol"], history.starts[trades["symbol"]] + trades["exit_bar"]
    )
    after = np.arange(history.lengths.sum())[sample.bars.places] >= last_exit[symbols]

    free = np.any([later.wants(side) | (real.wants(side) & after) for side in sides], axis=0)
    signals = np.any([_whatever_the_account(real, side) for side in sides], axis=0)
    lost = signals & after & ~np.isin(symbols, symbols[free])
    if lost.sum() < (ENOUGH_SIGNALS if len(trades) else 1):
        return None
    gates = [(side, gate) for side in sides for gate in _gates(side)]
    _, rule = max(gates, key=lambda pair: _blocks(later, *pair)[lost].sum())
    return _Lockout(int(lost.sum()), int(signals.sum()), bool(len(trades)), rule)


def _whatever_the_account(reader: Reader, side: Side) -> Flags:
    """Where a side wants to enter, as far as the parts that do not read the account can tell."""
    wanting = np.ones(len(reader.close), bool)
    for part in clauses(side.enter):
        unknown = part.reads_trade
        wanting &= ~reader.holds(when_flat(negate(part))) if unknown else reader.holds(part)
    if side.flat_exit:
        wanting &= ~reader.holds(side.flat_exit)
    for level in side.nodes.keys() & set(REQUIRED):
        if not side.nodes[level].reads_trade:
            wanting &= reader.sound(side, level)
    return wanting


def _blocks(reader: Reader, side: Side, gate: Node) -> Flags:
    if gate.is_condition:
        return reader.holds(gate) if gate == side.account_exit else ~reader.holds(gate)
    return ~reader.sound(side, next(name for name in REQUIRED if side.nodes.get(name) == gate))
