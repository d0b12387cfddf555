"""Prices as one side sees them, with tables that say whether a range of bars can end a trade."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from backtest.engines.torch.tensors import Backend, pad
from backtest.halts import last_before_trading, tradable_prices
from ohlcv.candles import Candles
from strategy.rules import Side

# Level k has an entry for each aligned block of 2**k bars, so a pyramid is only twice the bars.
Pyramid: TypeAlias = tuple[Tensor, ...]


@dataclass(frozen=True)
class SidePrices:
    """A short side's prices are negated, so that every rule reads as it does for a long one.

    The block that runs past the last bar ends any trade. What no rule reads is left empty.
    """

    open: Tensor
    close: Tensor
    high: Tensor
    low: Tensor
    waits: Tensor  # `last_before_trading`, if there are filler bars
    lowest: Pyramid
    highest: Pyramid
    best: Pyramid  # what a trail follows: the highs alone, even where an open lies above one
    drop: Pyramid  # the widest trail that a block's own highs and later lows would trigger

    @classmethod
    def build(cls, side: Side, candles: Candles, backend: Backend) -> "SidePrices":
        names = ("open", "close", *(("high", "low") if side.direction > 0 else ("low", "high")))
        prices = tradable_prices(candles)
        opens, close, high, low = (backend.put(side.direction * prices[name]) for name in names)
        waits = backend.put([] if candles.halted is None else last_before_trading(candles))
        if side.managing:  # its trades are read bar by bar
            return cls(opens, close, high, torch.fmin(opens, low), waits, (), (), (), ())
        lowest: Pyramid = ()
        if side.stop or side.trail:
            lowest = tuple(-level for level in _peaks(-torch.fmin(opens, low)))
        highest = _peaks(torch.fmax(opens, high)) if side.target else ()
        best = _peaks(high) if side.trail else ()
        if not side.order_price:
            high = low = backend.put([])
        drop = _drops(best, lowest) if best else ()
        return cls(opens, close, high, low, waits, lowest, highest, best, drop)


def _halves(level: Tensor) -> tuple[Tensor, Tensor]:
    """The earlier and later half of each block of the next level."""
    if len(level) % 2:
        level = torch.cat([level, level[-1:]])
    return level[0::2], level[1::2]


def _peaks(values: Tensor) -> Pyramid:
    levels = [pad(values, 0, 1, math.inf)]
    while len(levels[-1]) > 1:
        levels.append(torch.maximum(*_halves(levels[-1])))
    return tuple(levels)


def _drops(best: Pyramid, lowest: Pyramid) -> Pyramid:
    levels = [torch.full_like(best[0], -math.inf)]
    for highs, lows in zip(best[:-1], lowest[:-1], strict=True):
        across = _widest_trail(_halves(highs)[0], _halves(lows)[1])
        levels.append(torch.maximum(torch.maximum(*_halves(levels[-1])), across))
    return tuple(levels)


def _widest_trail(best: Tensor, low: Tensor) -> Tensor:
    """The largest float for which `low <= best - trail` holds as it is rounded.

    `best - low` is not quite that, and on a grid of ticks a low is often exactly on the stop.
    """
    up, down = torch.full_like(low, math.inf), torch.full_like(low, -math.inf)
    trail = (best - low) + (low - low.nextafter(down)) / 2
    trail = trail.nextafter(up).nextafter(up)
    for _ in range(4):  # the estimate was within two floats either way
        trail = torch.where(low <= best - trail, trail, trail.nextafter(down))
    return trail.masked_fill_(low == math.inf, -math.inf)  # filler bars trigger none
