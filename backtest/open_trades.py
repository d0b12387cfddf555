"""Any part of a strategy that reads the open trade, at the closes that a replay recorded.

The engine computes only whole exits and levels. `check` asks about their parts too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.engines.numpy_series import Host
from backtest.records import FACTS, Replay
from features.graph.node import BARS_HELD, BEST_PRICE, ENTRY_PRICE, Node, Op, walk
from features.graph.numpy_ops import OPERATIONS
from ohlcv.candles import Floats, Integers


def facts_at_fill(prices: Floats) -> dict[str, Floats]:
    """Those that follow from the entry's price alone."""
    same, none = ("entry_price", "first_price", "last_price"), ("adds", "reductions")
    return dict.fromkeys(same, prices) | dict.fromkeys(none, np.zeros(len(prices)))


@dataclass(frozen=True)
class OpenTrades:
    """A row for each reading: one at a trade's fill, whose bar is its signal, and one a close."""

    host: Host
    genes: Mapping[str, float]
    signal: Integers
    bar: Integers
    entry_price: Floats
    best: Floats
    facts: Mapping[str, Floats] = field(default_factory=dict)  # those of FACTS that are known
    _known: dict[Node, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, replay: Replay, direction: int, host: Host, genes: Mapping[str, float]
    ) -> OpenTrades:
        """One side's, each trade's in order."""
        own = replay.trades["direction"] == direction
        lasted = own[replay.held["trade"]] & ~np.isnan(replay.held["best"])
        closes = replay.held[lasted]
        signals, prices = replay.trades["signal_bar"], replay.trades["first_price"]
        trade = np.append(np.flatnonzero(own), closes["trade"])
        bar, best = np.append(signals[own], closes["bar"]), np.append(prices[own], closes["best"])
        facts = {}
        if len(replay.facts):  # which are not recorded at the fill
            at_fill = facts_at_fill(prices[own])
            facts = {
                name: np.append(at_fill.get(name, np.full(own.sum(), np.nan)), values)
                for name, values in zip(FACTS, replay.facts[lasted].T, strict=True)
            }
        entry_price = facts.get("entry_price", prices[trade])
        return cls(host, genes, signals[trade], bar, entry_price, best, facts)

    @property
    def at_fill(self) -> NDArray[np.bool_]:
        return np.equal(self.bar, self.signal)

    def read(self, root: Node) -> NDArray[Any]:
        known = self._known
        for node in walk([root], lambda node: node.reads_trade and node.op in OPERATIONS):
            if node not in known:
                known[node] = self._compute(node)
        return known[root]

    def _compute(self, node: Node) -> NDArray[Any]:
        if not node.reads_trade:
            return self.host.series(node, self.genes)[self.bar]
        if (
            node.op is Op.AT_SIGNAL and node.args[0].reads_trade
        ):  # later, the account's is not known
            return np.where(self.at_fill, self.read(node.args[0]), np.nan)
        if node.op is Op.AT_SIGNAL:
            return self.host.series(node.args[0], self.genes)[self.signal]
        if node == BARS_HELD:
            return (self.bar - self.signal).astype(np.float64)
        if node in (ENTRY_PRICE, BEST_PRICE):
            return self.entry_price if node == ENTRY_PRICE else self.best
        if node.op is Op.TRADE:
            return self.facts.get(node.name.partition("(")[0], np.full(len(self.bar), np.nan))
        with np.errstate(all="ignore"):
            return np.asarray(OPERATIONS[node.op](*(self._known[arg] for arg in node.args)))
