"""Entry signals: every close at which a side would open a trade, position or none."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.engines.torch.orders import Orders, place_orders, short_is_first
from backtest.engines.torch.range_tables import SidePrices
from backtest.engines.torch.series import Batch, read_in_trade, sampled_moments, sources
from backtest.engines.torch.tensors import pad, pick, positions, rare_positions
from backtest.window import Window
from features.graph.node import Node, Op, walk
from strategy.rules import Side

_PRICES = ("stop", "target", "enter_stop", "enter_limit")
_AMOUNTS = ("trail", "size")


class Signals(NamedTuple):
    """One side's, in order of individual and bar."""

    who: Tensor  # the individual's index in the batch
    bar: Tensor  # the signal's
    levels: dict[str, Tensor]  # those that the side declares, as `SidePrices` would see them
    orders: Orders | None = None

    def where(self, mask: Tensor) -> "Signals":
        kept = positions(mask)
        return self if len(kept) == len(mask) else self.at(kept)

    def at(self, index: Tensor) -> "Signals":
        levels = {name: pick(values, index) for name, values in self.levels.items()}
        orders = self.orders and Orders(*(pick(column, index) for column in self.orders))
        return Signals(pick(self.who, index), pick(self.bar, index), levels, orders)


class EntryConditions(NamedTuple):
    """The conditions that together make a side's `enter`."""

    everywhere: tuple[Node, ...]
    later: tuple[Node, ...]  # costly ones, each tested only where all before it hold

    @staticmethod
    def of(enter: Node) -> "EntryConditions":
        """Not for a cache that outlives an engine: equal nodes may hold different functions."""

        def joins(node: Node) -> bool:
            return node.op is Op.AND and bool(sampled_moments([node]))

        def cost(node: Node) -> tuple[int, int]:
            moments = sampled_moments([node])
            return sum(bool(each.args[0].genes) for each in moments), len(moments)

        parts = sorted((node for node in walk([enter], joins) if not joins(node)), key=cost)
        cheap = sum(not sampled_moments([node]) for node in parts)
        cheap += not any(node.varies for node in parts[:cheap])
        return EntryConditions(tuple(parts[:cheap]), tuple(parts[cheap:]))


def whole_series(sides: Sequence[Side], entries: Sequence[EntryConditions]) -> list[Node]:
    """What must be computed at every bar. The rest is computed only where a side may enter."""
    whole: list[Node] = []
    sampled: list[Node] = []
    for side, entry in zip(sides, entries, strict=True):
        whole += [*entry.everywhere, *read_in_trade(side.managing.values())]
        whole += [side.flat_exit] if side.flat_exit else []
        sampled += [*entry.later, *_levels(side).values()]
    moments = set(sampled_moments(sampled)) - set(walk(whole))
    return whole + [node.args[0] if node in moments else node for node in sources(sampled)]


def find_signals(
    batch: Batch,
    sides: Sequence[Side],
    entries: Sequence[EntryConditions],
    prices: Sequence[SidePrices],
    window: Window,
) -> list[Signals]:
    """Each side's signals."""
    found = [_wanted(batch, *side, window) for side in zip(sides, entries, prices, strict=True)]
    if len(found) == 1:
        return [_filled(found[0])]
    if all(each.orders for each in found):
        long, short = map(_filled, found)
        return _first_to_fill(batch, long, short, prices[0].close)
    # Sides that want the same close cancel each other.
    keys = [each.who * batch.bars + each.bar for each in found]
    kept = []
    for each, own, other in zip(found, keys, reversed(keys), strict=True):
        free = own.new_ones(batch.size * batch.bars, dtype=torch.bool).index_fill_(0, other, False)
        kept.append(_filled(each.where(pick(free, own))))
    return kept


def _filled(signals: Signals) -> Signals:
    return signals.where(signals.orders.filled) if signals.orders else signals


def _first_to_fill(batch: Batch, long: Signals, short: Signals, close: Tensor) -> list[Signals]:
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


def _wanted(
    batch: Batch, side: Side, entry: EntryConditions, prices: SidePrices, window: Window
) -> Signals:
    fillable = slice(window.first, window.last)  # an order needs a next bar
    wants = reduce(torch.bitwise_and, map(batch.each, entry.everywhere))
    if side.flat_exit:
        wants = wants & ~batch.each(side.flat_exit)
    if len(prices.waits):  # an order for a filler bar lapses
        wants = wants & ~prices.open[: batch.bars].roll(-1).isnan()
    bar = rare_positions(wants[:, fillable])
    del wants
    width = max(len(window) - 1, 1)
    who = bar // width
    bar.sub_(who, alpha=width).add_(window.first)
    for condition in entry.later:
        kept = positions(batch.sample([condition], who, bar)[condition])
        who, bar = pick(who, kept), pick(bar, kept)
    if not (nodes := _levels(side)):
        return Signals(who, bar, {})

    values = batch.sample(nodes.values(), who, bar)
    levels = {
        name: values[node] if name in _AMOUNTS or side.direction > 0 else -values[node]
        for name, node in nodes.items()
    }
    valid = torch.ones_like(bar, dtype=torch.bool)
    orders = None
    if (price := levels.pop("enter_stop", levels.pop("enter_limit", None))) is not None:
        orders = place_orders(side, prices, bar, price)
        valid &= price * side.direction > 0
    expected = orders.expected if orders else pick(prices.close, bar)
    if side.stop:
        valid &= levels["stop"] < expected
    if side.target:
        valid &= levels["target"] > expected
    for name in levels.keys() & _AMOUNTS:
        valid &= levels[name] > 0
    return Signals(who, bar, levels, orders).where(valid)
