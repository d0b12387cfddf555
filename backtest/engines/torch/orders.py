"""How entry orders fill on the bar after their signal. Prices are as `SidePrices` sees them."""

from typing import NamedTuple

import torch
from torch import Tensor

from backtest.costs import Costs
from backtest.engines.torch.range_tables import SidePrices
from backtest.engines.torch.tensors import pick
from strategy.rules import Side


class Orders(NamedTuple):
    price: Tensor
    expected: Tensor
    filled: Tensor
    inside: Tensor  # whether it did not fill at the open
    opening: Tensor  # the open and the high of what is left of the bar
    top: Tensor


def place_orders(side: Side, prices: SidePrices, signal: Tensor, price: Tensor) -> Orders:
    bar, close = signal + 1, pick(prices.close, signal)
    opening, top = pick(prices.open, bar), pick(prices.high, bar)
    if side.enter_stop:
        expected, inside, reached = torch.maximum(price, close), opening < price, top >= price
    else:
        expected, inside = torch.minimum(price, close), opening > price
        reached = pick(prices.low, bar) <= price
        # The high may have come before the fill, but not the close.
        top = torch.where(inside, torch.maximum(price, pick(prices.close, bar)), top)
    opening = torch.where(inside, price, opening)
    return Orders(price, expected, reached | ~inside, inside, opening, top)


def order_terms(
    side: Side, prices: SidePrices, signal: Tensor, orders: Orders, costs: Costs
) -> tuple[Tensor, Tensor]:
    """The price paid, unsigned, and whether the order rested in the book."""
    price = orders.opening
    if costs.close_fills:
        price = torch.where(orders.inside, pick(prices.close, signal + 1), price)
    paid = price * (1 + side.direction * costs.slippage)
    if side.enter_stop:
        return paid * side.direction, torch.zeros_like(orders.inside)
    rested = orders.inside | (orders.price < pick(prices.close, signal))
    paid = torch.where(rested, price, torch.minimum(paid, orders.price))
    return paid * side.direction, rested


def short_is_first(long: Orders, short: Orders, close: Tensor) -> Tensor:
    """Of two orders that one bar reaches: by the open, or else by which stands worse at `close`."""
    worse = -close - short.opening < close - long.opening
    return torch.where(long.inside == short.inside, worse, long.inside)
