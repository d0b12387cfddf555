"""What each trade pays and makes, relative to the equity that it found."""

from typing import NamedTuple

import torch
from torch import Tensor

from backtest.costs import Costs
from backtest.engines.torch.tensors import pick
from backtest.engines.torch.trades import Trades
from backtest.records import Reason


class Accrued(NamedTuple):
    """An `Accrual` on the device."""

    at_open: Tensor
    at_close: Tensor


class Market(NamedTuple):
    open: Tensor
    close: Tensor
    costs: Costs
    accrued: Accrued | None  # only with a holding rate


class Holding(NamedTuple):
    since: Tensor  # what had accrued by the entry
    rate: Tensor  # the side's, times the units held
    cost: Tensor  # by the exit


class Fills(NamedTuple):
    """Trades after costs."""

    entry_price: Tensor
    exit_price: Tensor
    balance: Tensor  # after the entry's fee
    exposure: Tensor  # the position's value at its entry price, negative if short
    fees: Tensor
    growth: Tensor  # the equity that it leaves; 1 on the padding
    entry_fee: Tensor | None  # the rates, unless every one is the taker's
    exit_fee: Tensor | None
    holding: Holding | None


def fill(trades: Trades, taken: Tensor, market: Market) -> Fills:
    costs = market.costs
    if costs.close_fills:
        trades = _levels_at_close(trades, market.close)
    direction = trades.direction.to(market.open.dtype)
    slip = direction * costs.slippage
    entry = pick(market.open, trades.entry_bar) * (1 + slip)
    if trades.order_price is not None:
        entry = torch.where(trades.order_price.isnan(), entry, trades.order_price)
    leaving, rested = _leave(trades, direction, slip)
    del slip

    entry_rate, exit_rate = (_rates(maker, entry, costs) for maker in (trades.order_rested, rested))
    if entry_rate is None:
        stake = torch.full_like(entry, 1 / (1 + costs.taker_fee))
    else:
        stake = (1 + entry_rate).reciprocal_()
    if trades.size is not None:
        stake *= trades.size
    entry_fee = stake * (costs.taker_fee if entry_rate is None else entry_rate)
    # If all of the equity goes on the position and its fee, the balance equals the position.
    balance = stake if trades.size is None else 1 - entry_fee
    exit_fee = (entry_fee if exit_rate is None else stake * exit_rate) * (leaving / entry)
    exposure = direction * stake
    growth = balance + exposure * ((leaving - entry) / entry) - exit_fee
    holding = _holding(trades, stake / entry, market.accrued, costs) if market.accrued else None
    if holding:
        growth -= holding.cost
    growth.masked_fill_(~taken, 1)
    fees = entry_fee + exit_fee
    return Fills(entry, leaving, balance, exposure, fees, growth, entry_rate, exit_rate, holding)


def _levels_at_close(trades: Trades, closes: Tensor) -> Trades:
    """The same trades, with stops and targets filled at the close of the bar that touches them."""
    close, limit = pick(closes, trades.exit_bar), trades.exit_limit
    touched = (trades.reason == Reason.STOP) | (trades.reason == Reason.TARGET)
    if limit is not None:
        limit = torch.where(close * trades.direction < limit * trades.direction, close, limit)
    price = torch.where(touched, close, trades.exit_price)
    return trades._replace(exit_price=price, exit_limit=limit)


def _leave(trades: Trades, direction: Tensor, slip: Tensor) -> tuple[Tensor, Tensor]:
    """The price received, and whether the order rested in the book."""
    target = trades.reason == Reason.TARGET
    if (limit := trades.exit_limit) is None:
        return trades.exit_price * (1 - slip.masked_fill(target, 0)), target
    rested = target & limit.isnan()
    price = trades.exit_price * (1 - slip.masked_fill(rested, 0))
    return torch.where(target & (price * direction < limit * direction), limit, price), rested


def _rates(maker: Tensor | None, like: Tensor, costs: Costs) -> Tensor | None:
    if maker is None or costs.maker_fee == costs.taker_fee:
        return None
    return torch.full_like(like, costs.taker_fee).masked_fill_(maker, costs.maker_fee)


def _holding(trades: Trades, units: Tensor, accrued: Accrued, costs: Costs) -> Holding:
    rate = torch.full_like(units, costs.rate(1)).masked_fill_(trades.direction < 0, costs.rate(-1))
    rate *= units
    since = pick(accrued.at_open, trades.entry_bar)
    at_open, at_close = (pick(sums, trades.exit_bar) for sums in accrued)
    until = torch.where(trades.exit_bar > trades.last_held, at_open, at_close)
    return Holding(since, rate, until.sub_(since).mul_(rate))
