"""What a backtest's timing earned on each bar, after costs, beyond the market's drift.

If prices cannot be foretold, these returns have a mean of zero whatever the rules read, since each
is a move of the price times a weight that was known before it:

- A market order counts from its open. Any other fill counts from the end of its bar, as a price
  inside a bar may be one that the market jumped over, or a bad print.
- The drift is taken out by a hedge that is also known in advance. Taking out the sample's mean
  return instead would flatter rules that buy after falls, which are part of that mean.

Each bar is then divided by the market's volatility before it, so that a few wild weeks do not drown
the evidence of all the others.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from backtest.broker.state import terms_of
from backtest.costs import Costs
from backtest.records import FillKind, Reason, Replay
from backtest.window import Window, each_window
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.panel import Panel, each_symbol
from strategy.rules import Rules

MOST_PERIODS = 8192  # more bars are added up into this many
_VOLATILITY_BARS = 20
_QUIETEST = 0.5  # of the mean volatility so far, or a bar after a halt would outweigh the rest
_OVERLAP_BARS = 8  # in a period, if the symbols' bars do not end together


class Timing:
    """For replays of some rules inside these windows, by symbol. Symbols apart count equally."""

    def __init__(
        self, rules: Rules, costs: Costs, bars: Mapping[str, tuple[Candles, Window]]
    ) -> None:
        ends = [each.shared_ends[w.first : w.last + 1] for each, w in bars.values()]
        clock = reduce(np.union1d, ends)
        spacing = len(clock) / max(map(len, ends))
        width = max(len(clock) / MOST_PERIODS, _OVERLAP_BARS * spacing if spacing > 1.2 else 1)
        self.periods = int((len(clock) - 1) / width) + 1
        self._accounts = [
            _Account(rules, costs, *own, (np.searchsorted(clock, times) / width).astype(np.int64))
            for own, times in zip(bars.values(), ends, strict=True)
        ]

    def returns(self, replays: Sequence[Sequence[tuple[Window, Replay]]]) -> Floats:
        """For each period. Each symbol has the replays of some stretches that do not overlap."""
        total = np.zeros(self.periods)
        for account, own in zip(self._accounts, replays, strict=True):
            total += np.bincount(account.periods, account.returns(own), self.periods)
        return total / len(replays)


class _Account:
    """A *cell* is a bar of one symbol. Those in the window lie end to end, symbol after symbol."""

    def __init__(
        self, rules: Rules, costs: Costs, candles: Candles, window: Window, periods: Integers
    ) -> None:
        symbols, panel = each_symbol(candles), candles if isinstance(candles, Panel) else None
        windows = each_window(candles, window)
        places = list(panel.places.values()) if panel else [np.arange(len(candles))]
        spans = [slice(own.first, max(own.first, own.last + 1)) for own in windows]
        starts = np.cumsum([0, *(span.stop - span.start for span in spans)])
        self._spans = [slice(*ends) for ends in pairwise(starts.tolist()) if ends[1] > ends[0]]
        self._offsets = starts[:-1] - [span.start for span in spans]
        self._bars = np.concatenate([own[span] for own, span in zip(places, spans, strict=True)])
        self.periods = periods[self._bars - window.first]

        opens, closes = (
            np.concatenate([each.columns[name][s] for each, s in zip(symbols, spans, strict=True)])
            for name in ("open", "close")
        )
        before = np.roll(closes, 1)
        before[[span.start for span in self._spans]] = opens[[span.start for span in self._spans]]
        # A bar has two legs: the gap to its open, and from there to its close.
        self._prices = np.stack([before, opens])
        self._moves = np.stack([opens, closes]) / self._prices - 1
        bars, sizes = self._bars - window.first, np.abs(self._moves).sum(axis=0)
        counts = np.bincount(bars).clip(min=1)
        self._scales = _inverse_volatility(np.bincount(bars, sizes) / counts)[bars]
        terms = [terms_of(costs, each.instrument) for each in symbols]
        self._slippage = costs.slippage, np.array([each.tick_slippage for each in terms])
        self._priced = [side.direction for side in rules.sides if side.order_price]
        self._limits = [side.direction for side in rules.sides if side.enter_limit]

    def returns(self, replays: Sequence[tuple[Window, Replay]]) -> Floats:
        """By cell."""
        weights, paid = np.zeros(self._moves.shape), np.zeros(len(self._bars))
        for window, replay in replays:
            self._add(window, replay, weights, paid)
        weights *= self._prices
        since = min((window.first for window, _ in replays), default=0)
        # A symbol's own mean weight would also take out much of a slow signal that ranks symbols.
        if len(self._spans) > 1:
            weights = self._less_mean_so_far(weights, since) * self._scales
        else:
            weights = self._less_mean_so_far(weights * self._scales, since)
        for span in self._spans:
            own = weights[:, span.start + np.searchsorted(self._bars[span], since) : span.stop]
            if own.size:
                own[:] = hedged(own)
        earned: Floats = np.einsum("ij,ij->j", weights, self._moves) - paid * self._scales
        return earned

    def _less_mean_so_far(self, weights: Floats, since: int) -> Floats:
        """The mean is over all symbols, on the account's earlier bars from `since` on."""
        later, counted = self._bars + 1, self._bars >= since
        counts = np.bincount(later, counted).cumsum().clip(min=1)
        means = [(np.bincount(later, row).cumsum() / counts)[self._bars] for row in weights]
        return np.asarray(weights - np.stack(means))

    def _add(self, window: Window, replay: Replay, units: Floats, paid: Floats) -> None:
        """The units held over each leg and the costs, both over the equity at the close before."""
        trades, held, fills = replay.trades, replay.held, replay.fills
        offsets, equity = self._offsets[trades["symbol"]], np.append(1.0, replay.equity)
        equity[equity <= 0] = np.inf

        def share(cells: Integers, money: Floats) -> Floats:
            return np.asarray(money / equity[self._bars[cells] - window.first])

        cells = offsets[held["trade"]] + held["bar"]
        late = np.where(np.isin(trades["direction"], self._priced), trades["entry_bar"], -1)
        units[1, cells] = share(cells, held["units"] * (held["bar"] != late[held["trade"]]))
        lasted = ~np.isnan(held["best"]) & (trades["reason"] != Reason.RUIN)[held["trade"]]
        lasted &= held["bar"] < trades["exit_bar"][held["trade"]]
        units[0, cells[lasted] + 1] = share(cells[lasted] + 1, held["units"][lasted])

        own, kinds = fills["trade"], fills["kind"]
        makers = (kinds == FillKind.EXIT) & (trades["reason"] == Reason.TARGET)[own]
        makers |= (kinds == FillKind.ENTRY) & np.isin(trades["direction"], self._limits)[own]
        rate, ticks = self._slippage
        slipped = np.abs(fills["units"]) * (rate * fills["price"] + ticks[trades["symbol"]][own])
        # Interest and funding that were received are no skill.
        cells = np.append(offsets[own] + fills["bar"], offsets + trades["exit_bar"])
        money = np.append(fills["fee"] + slipped * ~makers, np.maximum(trades["holding_cost"], 0))
        paid += np.bincount(cells, share(cells, money), len(paid))


def _inverse_volatility(moves: Floats) -> Floats:
    """From the sizes of earlier moves alone. It is 0 until there have been a few."""
    earlier = pd.Series(moves).shift(1)
    recent = earlier.ewm(span=_VOLATILITY_BARS, min_periods=_VOLATILITY_BARS // 4).mean()
    volatility = np.asarray(np.maximum(recent, _QUIETEST * earlier.expanding().mean()))
    return 1 / np.where(volatility > 0, volatility, np.inf)


def hedged(weights: Floats) -> Floats:
    """Rows that add up to zero, so that no drift counts: each weight is offset, in equal parts, on
    the bars after it. The last has none after it, and is dropped."""
    net = weights.copy()
    net[:, -1] = 0
    net[:, 1:] -= (weights[:, :-1] / np.arange(weights.shape[1] - 1, 0, -1)).cumsum(axis=1)
    return net
