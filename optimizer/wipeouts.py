"""Candidates that no broker would have let finish: a price inside a bar left them no equity.

An engine tests equity only at closes. So each candidate that is about to lead a search is replayed,
unless its leverage and the bars rule a wipeout out. A liquidation at an instrument's maintenance
margin is no such case: its loss is in the score.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import Engine, open_engine
from backtest.trades import first_wipeout
from features import warmup
from features.graph.node import ONE, Node
from ohlcv.candles import Floats
from ohlcv.panel import each_symbol
from optimizer.holdout import Part
from optimizer.objectives.constraints import COLUMN
from strategy.rules import Rules, Side


class Wipeouts:
    """On the training bars of each symbol."""

    def __init__(self, rules: Rules, parts: Sequence[Part], costs: Costs) -> None:
        self._rules, self._parts, self._costs = rules, parts, costs
        self._engines: dict[int, Engine] = {}

    def __call__(self, individual: Floats, metrics: Floats) -> bool:
        """`metrics` has the individual's row for each symbol."""
        drawdowns = enumerate(metrics[:, COLUMN["max_drawdown"]].tolist())
        at_risk = (symbol for symbol, fall in drawdowns if 1 - fall <= self._worst_loss[symbol])
        return any(self._replay(symbol, individual) for symbol in at_risk)

    @cached_property
    def _worst_loss(self) -> list[float]:
        """For each symbol, the most that one bar can take of the equity that a trade began with."""
        sides = self._rules.sides
        return [max(self._loss(side, part) for side in sides) for part in self._parts]

    def _loss(self, side: Side, part: Part) -> float:
        if self._rules.needs_account:
            # Positions that gain or lose can take the account past any bound on its leverage.
            on_margin = any(e.instrument and e.instrument.margin for e in each_symbol(part.candles))
            cap = self._largest(side.given_leverage or ONE)
            borrows = side.direction < 0 or on_margin or cap > 1
            return math.inf if borrows else -math.inf
        # A size is the smaller of what is wanted and the cap.
        leverage = self._largest(side.size.args[1]) if side.size else 1.0
        if side.direction > 0 and leverage <= 1:
            return -math.inf  # it has borrowed nothing
        bars = slice(part.train.first, part.train.last + 1)
        high, low, close = (part.candles.columns[name][bars] for name in ("high", "low", "close"))
        spans = np.maximum(high[1:], close[:-1]) / np.minimum(low[1:], close[:-1])
        # A short that is losing has grown, by at most its equity.
        return (leverage + 1) * float(spans.max(initial=1) - 1)

    def _largest(self, cap: Node) -> float:
        return math.inf if cap.varies else warmup.largest(cap, self._rules.domains)

    def _replay(self, symbol: int, individual: Floats) -> bool:
        part = self._parts[symbol]
        if symbol not in self._engines:
            self._engines[symbol] = open_engine(self._rules, part.seen, engine="numba", threads=1)
        trades = self._engines[symbol].replay(individual, part.train, self._costs).trades
        return first_wipeout(trades, part.candles) is not None
