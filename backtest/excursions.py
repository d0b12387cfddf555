"""How far the price went for and against each trade.

A bar hides the order of its prices. So `best` counts only those that a trade is known to have
seen, and `worst` all that it may have seen. Prices here are multiplied by the trade's direction,
so that higher is better on either side.
"""

from typing import NamedTuple

import numpy as np

from backtest.records import Reason, Records
from ohlcv.candles import Candles, Floats, Integers

_ROUNDING = 1e-12  # of a price from which the slippage was taken out again


class Excursions(NamedTuple):
    """As fractions of the entry price."""

    best: Floats  # zero or above
    worst: Floats  # zero or below


class _Bars(NamedTuple):
    open: Floats
    best: Floats
    worst: Floats
    close: Floats


def excursions(trades: Records, candles: Candles, slippage: float) -> Excursions:
    side, reason = trades["direction"], trades["reason"]
    entry, leaving = side * trades["entry_price"], side * trades["exit_price"]
    first = _bars(candles, trades["entry_bar"], side)
    last = _bars(candles, trades["exit_bar"], side)
    one_bar = trades["entry_bar"] == trades["exit_bar"]

    # Only a limit order fills better than the open, and then the bar's best may have come first.
    on_limit = entry < first.open
    fill = np.where(on_limit, entry, np.maximum(first.open, entry / (1 + side * slippage)))
    first_best = np.where(on_limit, np.maximum(fill, first.close), first.best)
    opening = np.where(one_bar, fill, last.open)
    last_best = np.where(one_bar, first_best, last.best)

    # Any exit can be a ruin, so only its price tells which it was.
    taken = leaving / (1 - side * slippage)
    at_open, at_close = (
        np.isclose(taken, p, rtol=_ROUNDING, atol=0) for p in (opening, last.close)
    )
    due = trades["last_held"] < trades["exit_bar"]
    ruin = (reason == Reason.RUIN) & ~due
    ended = reason == Reason.END
    saw_all = ended | (ruin & at_close & ~at_open)
    # On its way from the open to a target, the price may first have gone the other way.
    climbed = ((reason == Reason.TARGET) | ruin) & (leaving > opening + _ROUNDING * abs(opening))
    may_have_seen_all = ended | (ruin & at_close) | climbed

    between_best, between_worst = _between(trades, candles)
    best = (
        np.where(one_bar, entry, np.maximum(first_best, between_best)),
        np.where(saw_all, last_best, opening),
    )
    worst = (
        np.where(one_bar, entry, np.minimum(first.worst, between_worst)),
        np.where(may_have_seen_all, last.worst, opening),
    )
    return Excursions(
        (np.max([entry, leaving, *best], axis=0) - entry) / trades["entry_price"],
        (np.min([entry, leaving, *worst], axis=0) - entry) / trades["entry_price"],
    )


def _bars(candles: Candles, bars: Integers, side: Integers) -> _Bars:
    opens, highs, lows, closes = (
        side * candles.columns[name][bars] for name in ("open", "high", "low", "close")
    )
    return _Bars(opens, np.maximum(highs, lows), np.minimum(highs, lows), closes)


def _between(trades: Records, candles: Candles) -> tuple[Floats, Floats]:
    """The best and worst prices of the bars after each entry bar and before its exit bar."""
    side, ends = trades["direction"], trades["exit_bar"]
    starts = np.minimum(trades["entry_bar"] + 1, ends)
    edges = np.column_stack([starts, ends]).ravel()
    highs = side * np.maximum.reduceat(candles.columns["high"], edges)[::2]
    lows = side * np.minimum.reduceat(candles.columns["low"], edges)[::2]
    return (
        np.where(starts < ends, np.maximum(highs, lows), -np.inf),
        np.where(starts < ends, np.minimum(highs, lows), np.inf),
    )
