"""The candidates: every close at which a signal would open a trade, position or none."""

from typing import NamedTuple

import torch
from torch import Tensor

from backtest.torch_engine.orders import Orders, place_orders, short_is_first
from backtest.torch_engine.prices import SidePrices
from backtest.torch_engine.series import Batch, beside_trade, sources
from backtest.torch_engine.tensors import pad, pick, positions
from backtest.window import Window
from features.graph import Node
from strategy.rules import Rules, Side

_PRICES = ("stop", "target", "enter_stop", "enter_limit")
_AMOUNTS = ("trail", "size")


class Candidates(NamedTuple):
    """One side's, in order of individual and bar."""

    who: Tensor  # the individual's place in the batch
    bar: Tensor  # the signal's
    levels: dict[str, Tensor]  # those that the side declares, as `SidePrices` would see them
    orders: Orders | None = None

    def where(self, mask: Tensor) -> "Candidates":
        return self.at(positions(mask))

    def at(self, index: Tensor) -> "Candidates":
        levels = {name: pick(values, index) for name, values in self.levels.items()}
        orders = self.orders and Orders(*(pick(column, index) for column in self.orders))
        return Candidates(pick(self.who, index), pick(self.bar, index), levels, orders)


def whole_series(rules: Rules) -> list[Node]:
    """What must be computed at every bar. The rest of a level is computed only at candidates."""
    conditions = [node for side in rules.sides for node in (side.enter, side.flat_exit) if node]
    levels = [node for side in rules.sides for node in _levels(side).values()]
    managing = [node for side in rules.sides for node in side.managing.values()]
    return conditions + sources(levels) + beside_trade(managing)


def find_candidates(
    batch: Batch, sides: tuple[Side, ...], prices: tuple[SidePrices, ...], window: Window
) -> list[Candidates]:
    """Each side's candidates."""
    found = [_wanted(batch, *pair, window) for pair in zip(sides, prices, strict=True)]
    if len(found) == 1:
        return [_filled(found[0])]
    if all(each.orders for each in found):
        long, short = map(_filled, found)
        return _first_to_fill(batch, long, short, prices[0].close)
    # Each list is sorted, so a clash with the other side is a binary search away.
    keys = [each.who * batch.bars + each.bar for each in found]
    others = [pad(other, 0, 1, batch.size * batch.bars) for other in reversed(keys)]
    return [
        _filled(each.where(pick(other, torch.searchsorted(other, own)) != own))
        for each, own, other in zip(found, keys, others, strict=True)
    ]


def _filled(candidates: Candidates) -> Candidates:
    return candidates.where(candidates.orders.filled) if candidates.orders else candidates


def _first_to_fill(
    batch: Batch, long: Candidates, short: Candidates, close: Tensor
) -> list[Candidates]:
    """Where a bar reaches the orders of both sides, one cancels the other."""
    own, other = (each.who * batch.bars + each.bar for each in (long, short))
    found = torch.searchsorted(other, own)
    longs = positions(pick(pad(other, 0, 1, -1), found) == own)
    shorts = pick(found, longs)
    buying, selling = long.at(longs), short.at(shorts)
    if not (buying.orders and selling.orders and len(longs)):
        return [long, short]
    sells = short_is_first(buying.orders, selling.orders, pick(close, buying.bar + 1))
    keep_long, keep_short = (torch.ones_like(keys, dtype=torch.bool) for keys in (own, other))
    keep_long[longs], keep_short[shorts] = ~sells, sells
    return [long.where(keep_long), short.where(keep_short)]


def _levels(side: Side) -> dict[str, Node]:
    return {name: node for name, node in side.nodes.items() if name in _PRICES + _AMOUNTS}


def _wanted(batch: Batch, side: Side, prices: SidePrices, window: Window) -> Candidates:
    fillable = slice(window.first, window.last)  # an order needs a next bar
    wants = batch.each(side.enter)[:, fillable]
    if side.flat_exit:
        wants = wants & ~batch.each(side.flat_exit)[:, fillable]
    who, offset = wants.nonzero().unbind(1)
    who, bar = who.contiguous(), offset + window.first
    if not (nodes := _levels(side)):
        return Candidates(who, bar, {})

    values = batch.sample(nodes.values(), who, bar)
    levels = {
        name: values[node] if name in _AMOUNTS or side.direction > 0 else -values[node]
        for name, node in nodes.items()
    }
    sound = torch.ones_like(bar, dtype=torch.bool)
    orders = None
    if (price := levels.pop("enter_stop", levels.pop("enter_limit", None))) is not None:
        orders = place_orders(side, prices, bar, price)
        sound &= price * side.direction > 0
    expected = orders.expected if orders else pick(prices.close, bar)
    if side.stop:
        sound &= levels["stop"] < expected
    if side.target:
        sound &= levels["target"] > expected
    for name in levels.keys() & _AMOUNTS:
        sound &= levels[name] > 0
    return Candidates(who, bar, levels, orders).where(sound)
