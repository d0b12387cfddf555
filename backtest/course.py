"""What happens inside trades: the stop and target in force on each bar, worked out on the host.

An engine reports only how each trade began and ended. The rest follows from those and the rules.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from backtest.engines.numpy_series import Host
from features.graph.node import BARS_HELD, BEST_PRICE, ENTRY_PRICE, Node, Op, walk
from features.graph.numpy_ops import OPERATIONS
from ohlcv.candles import Candles, Floats, Integers, utc_index
from strategy.rules import Rules, Side

SIDE_NAMES = {1: "long", -1: "short"}


@dataclass(frozen=True)
class Course:
    """Trades of one side, with a row for each close from a trade's signal to its last bar held.

    The signal's row is the reading at the fill. A row's levels are in force on the bar after it.
    """

    host: Host
    candles: Candles
    genes: Mapping[str, float]
    side: Side
    trade: Integers  # which of the trades each row belongs to
    signal: Integers
    bar: Integers
    entry_price: Floats
    _known: dict[Node, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)

    @property
    def at_fill(self) -> NDArray[np.bool_]:
        return np.equal(self.bar, self.signal)

    def read(self, root: Node) -> NDArray[Any]:
        """A value for each row, of any node, whether or not it reads the trade."""
        known = self._known
        for node in walk([root], lambda node: node.reads_trade and node.op in OPERATIONS):
            if node not in known:
                known[node] = self._compute(node)
        return known[root]

    @cached_property
    def stop(self) -> Floats:
        """The tightest of `stop`, the trail and all that `moving_stop` has been. NaN if none."""
        side, sign = self.side, self.side.direction
        stops = [np.full(len(self.bar), np.nan)]
        if side.stop:
            stops.append(sign * self._frozen(side.stop))
        if side.trail:
            close = self.candles.columns["close"][self.signal]
            price = self._frozen(order) if (order := side.order_price) else close
            best = self._best_from(sign * expected_price(side, close, price))
            stops.append(best - self._frozen(side.trail))
        if side.moving_stop:
            stops.append(self._highest_so_far(sign * self.read(side.moving_stop)))
        return _present(sign * np.fmax.reduce(stops))

    @cached_property
    def target(self) -> Floats:
        """The nearer of `target` and the latest `moving_target`. NaN if none."""
        side, sign = self.side, self.side.direction
        targets = [np.full(len(self.bar), np.nan)]
        if side.target:
            targets.append(sign * self._frozen(side.target))
        if side.moving_target:
            targets.append(sign * self.read(side.moving_target))
        return _present(sign * np.fmin.reduce(targets))

    def _compute(self, node: Node) -> NDArray[Any]:
        if not node.reads_trade:
            return self.host.series(node, self.genes)[self.bar]
        if node.op is Op.AT_SIGNAL:
            return self._frozen(node.args[0])
        if node == ENTRY_PRICE:
            return self.entry_price
        if node == BARS_HELD:
            return (self.bar - self.signal).astype(np.float64)
        if node == BEST_PRICE:
            sign = self.side.direction
            return sign * self._best_from(sign * self.entry_price)
        with np.errstate(all="ignore"):
            return np.asarray(OPERATIONS[node.op](*(self._known[arg] for arg in node.args)))

    def _frozen(self, node: Node) -> Floats:
        return self.host.series(node, self.genes)[self.signal]

    def _best_from(self, start: Floats) -> Floats:
        """The best price so far. It and `start` are negated for a short."""
        sign, columns = self.side.direction, self.candles.columns
        tops = sign * columns["high" if sign > 0 else "low"][self.bar]
        if self.side.enter_limit:  # the high of its bar may have come before the fill
            limit = sign * self._frozen(self.side.enter_limit)
            inside = (self.bar == self.signal + 1) & (sign * columns["open"][self.bar] > limit)
            tops = np.where(inside, np.maximum(limit, sign * columns["close"][self.bar]), tops)
        return self._highest_so_far(np.where(self.at_fill, start, tops))

    def _highest_so_far(self, values: Floats) -> Floats:
        known = pd.Series(np.where(np.isnan(values), -np.inf, values))
        return np.asarray(known.groupby(self.trade, sort=False).cummax(), dtype=np.float64)


def follow(
    host: Host,
    candles: Candles,
    genes: Mapping[str, float],
    side: Side,
    *,
    entry_bars: ArrayLike,
    entry_prices: ArrayLike,
    last_held: ArrayLike,
) -> Course:
    """The course of these trades. One whose `last_held` is its signal has only its fill's row."""
    signals = np.asarray(entry_bars, dtype=np.int64) - 1
    rows = np.asarray(last_held, dtype=np.int64) - signals + 1
    trade = np.repeat(np.arange(len(rows)), rows)
    bars = signals[trade] + np.arange(len(trade)) - (np.cumsum(rows) - rows)[trade]
    prices = np.asarray(entry_prices, dtype=np.float64)[trade]
    return Course(host, candles, genes, side, trade, signals[trade], bars, prices)


def levels_in_force(
    rules: Rules, candles: Candles, individual: Floats, trades: pd.DataFrame
) -> pd.DataFrame:
    """A row for each bar that each of a result's trades was held, in order.

    The columns are `trade` (its position in `trades`), `time`, `stop` and `target`. A level that
    the trade did not have on that bar is NaN.
    """
    host, genes, tables = Host(candles), gene_values(rules, individual), []
    entries = bars_of(candles, trades["entry_time"])
    last_held = entries + trades["bars"].to_numpy() - 1
    for side in rules.sides:
        own = np.flatnonzero(trades["side"] == SIDE_NAMES[side.direction])
        course = follow(
            host,
            candles,
            genes,
            side,
            entry_bars=entries[own],
            entry_prices=trades["entry_price"].to_numpy()[own],
            last_held=last_held[own] - 1,  # what the last close sets is never in force
        )
        times = utc_index(candles.times[course.bar + 1])
        levels = {"stop": course.stop, "target": course.target}
        tables.append(pd.DataFrame({"trade": own[course.trade], "time": times, **levels}))
    return pd.concat(tables).sort_values("trade", kind="stable", ignore_index=True)


def expected_price(side: Side, close: Floats, order_price: Floats) -> Floats:
    """Where an entry would fill if the next bar opened at this close."""
    upwards = (side.enter_limit is None) == (side.direction > 0)
    expected: Floats = (np.fmax if upwards else np.fmin)(close, order_price)
    return expected


def gene_values(rules: Rules, individual: Floats) -> dict[str, float]:
    return dict(zip(rules.domains, individual.tolist(), strict=True))


def bars_of(candles: Candles, times: pd.Series[Any]) -> Integers:
    instants = times.to_numpy("datetime64[ns]").view(np.int64)
    return np.searchsorted(candles.times, instants)


def _present(levels: Floats) -> Floats:
    return np.where(np.isfinite(levels), levels, np.nan)
