"""Any part of a strategy that reads the open trade, at the closes that a replay recorded.

The engine computes only whole exits and levels. `check` asks about their parts too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.broker.account import cost_price, least_cost, unit_cost
from backtest.broker.state import Terms
from backtest.engines.numpy_series import Host
from backtest.records import FACTS, Replay
from features.graph.node import BARS_HELD, BEST_PRICE, CLOSE, ENTRY_PRICE, Node, Op, walk
from features.graph.numpy_ops import OPERATIONS
from ohlcv.candles import Floats, Integers

_RATES = ("maker_fee", "taker_fee", "slippage", "tick_slippage")
_COSTS = ("unit_cost", "least_cost", *_RATES)

# By the name of a figure's node: its value at every bar, with a panel's symbols end to end.
Figures = Callable[[str], Floats | float]

_BEFORE_ANY = {"last_trade.profit": np.nan, "last_trade.bars_ago": np.inf}


def untouched(capital: float) -> Figures:
    """Those of an account that has made no trade."""
    return lambda name: capital if name == "account.equity" else _BEFORE_ANY.get(name, 0.0)


def read_series(
    root: Node, host: Host, genes: Mapping[str, float], figures: Figures
) -> NDArray[Any]:
    """As `Host.series`, for a node that may read the account, but not the open trade."""
    known: dict[Node, NDArray[Any]] = {}
    for node in walk([root], lambda node: node.reads_trade):
        if not node.reads_trade:
            known[node] = host.series(node, genes)
        elif node.op is Op.TRADE:
            close = host.series(CLOSE, genes)
            known[node] = np.broadcast_to(figures(node.name), close.shape)
        else:
            with np.errstate(all="ignore"):
                known[node] = np.asarray(OPERATIONS[node.op](*(known[arg] for arg in node.args)))
    return known[root]


def facts_at_fill(prices: Floats) -> dict[str, Floats]:
    """Those that follow from the entry's price alone."""
    same, none = ("entry_price", "first_price", "last_price"), ("adds", "reductions")
    return dict.fromkeys(same, prices) | dict.fromkeys(none, np.zeros(len(prices)))


def costs_at_fill(position: Any, terms: Terms) -> dict[str, Floats]:
    """By the broker's own formulas, for a POSITION that has just opened, or an array of them."""
    costs = {
        "cost_price": position.side * cost_price(position),
        "unit_cost": unit_cost(terms),
        "least_cost": least_cost(position, terms),
        **{name: getattr(terms, name) for name in _RATES},
    }
    return {name: np.full(np.size(position.side), value) for name, value in costs.items()}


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
    _: KW_ONLY
    account: Figures | None = None  # also for the fill and the signal, which `facts` lack
    trade: Integers = field(default_factory=lambda: np.empty(0, np.int64))  # in the replay
    _known: dict[Node, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        replay: Replay,
        direction: int,
        host: Host,
        genes: Mapping[str, float],
        account: Figures | None = None,
    ) -> OpenTrades:
        """One side's, each trade's in order. At the fill, costs count as nothing."""
        own = replay.trades["direction"] == direction
        lasted = own[replay.held["trade"]] & ~np.isnan(replay.held["best"])
        closes = replay.held[lasted]
        signals, prices = replay.trades["signal_bar"], replay.trades["first_price"]
        trade = np.append(np.flatnonzero(own), closes["trade"])
        bar, best = np.append(signals[own], closes["bar"]), np.append(prices[own], closes["best"])
        facts = {}
        if len(replay.facts):  # which are not recorded at the fill
            at_fill = facts_at_fill(prices[own]) | {"cost_price": prices[own]}
            at_fill |= dict.fromkeys(_COSTS, np.zeros(own.sum()))
            facts = {
                name: np.append(at_fill.get(name, np.full(own.sum(), np.nan)), values)
                for name, values in zip(FACTS, replay.facts[lasted].T, strict=True)
            }
        entry_price = facts.get("entry_price", prices[trade])
        return cls(
            host, genes, signals[trade], bar, entry_price, best, facts, account=account, trade=trade
        )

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
        if self.account and node.op is Op.AT_SIGNAL:
            return read_series(node.args[0], self.host, self.genes, self.account)[self.signal]
        if self.account and node.op is Op.TRADE and "." in node.name:
            return read_series(node, self.host, self.genes, self.account)[self.bar]
        if node.op is Op.AT_SIGNAL and node.args[0].reads_trade:  # known only at the fill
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
