"""Equity at every close, ruin and the tally, for trades in a row for each individual.

Each trade is worked out relative to the equity that it found. Returns and ruin are read from that,
so compounded equity that underflows spoils neither.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from backtest.records import Reason
from backtest.torch_engine.fills import Fills, Market, fill
from backtest.torch_engine.tensors import pad, pick, running_product, total
from backtest.torch_engine.trades import Trades
from backtest.window import Window


class Account(NamedTuple):
    trades: Trades
    taken: Tensor
    fills: Fills
    settled: Tensor  # the equity before each trade, and in a last column after them all
    returns: Tensor  # at each close of the window; zero at the first
    equity: Tensor


def mark_equity(trades: Trades, taken: Tensor, market: Market, window: Window) -> Account:
    fills = fill(trades, taken, market)
    stretch = _stretches(trades, taken, window)
    marks = _marks(fills, stretch, market, window)
    # Nothing follows a ruin, so what comes before it stands and the rest is cut off.
    if any_ruin := bool(torch.minimum(marks.min(), fills.growth.min()) <= 0):
        trades, taken, fills = _end_at_ruin(trades, taken, marks, market, window)
        stretch = _stretches(trades, taken, window)
        marks = _marks(fills, stretch, market, window)

    returns = _ratios(marks, fills.growth, (trades.entry_bar - window.first) * taken).sub_(1)
    if any_ruin:
        returns[:, 1:].masked_fill_(marks[:, :-1] == 0, 0)
    settled = running_product(pad(fills.growth, 1, 0, 1))
    found = settled[:, :-1]
    equity = marks.mul_(_by_stretch(1, found, found, stretch))
    return Account(trades, taken, fills, settled, returns, equity)


def tally(account: Account) -> dict[str, Tensor]:
    """The fields of a TALLY. The account's returns and equity are used up."""
    trades, taken, fills, settled, returns, equity = account
    found, gain = settled[:, :-1], fills.growth - 1
    profit = found * gain
    losses = returns.clamp(max=0)
    columns = {
        "trades": taken.sum(1),
        "wins": (gain > 0).sum(1),
        "equity": settled[:, -1],
        "max_drawdown": 1 - equity.div_(equity.cummax(1).values).amin(1),
        "downside_squares": total(losses.mul_(losses)),
        "squares": total(torch.mul(returns, returns, out=losses)),
        "returns": total(returns),
        "gross_profit": total(torch.where(gain > 0, profit, 0)),
        "gross_loss": total(torch.where(gain < 0, -profit, 0)),
        "trade_returns": total(gain),
        "bars_held": ((trades.last_held - trades.entry_bar + 1) * taken).sum(1),
        "fees": total(torch.where(taken, found * fills.fees, 0)),
    }
    if fills.holding:
        columns["holding_cost"] = total(torch.where(taken, found * fills.holding.cost, 0))
    return columns


def _stretches(trades: Trades, taken: Tensor, window: Window) -> Tensor:
    """The fills so far at each close: 2k + 1 while trade k is open, and 2k + 2 after it."""
    count = taken.long()
    fills = count.new_zeros((len(taken), len(window)))
    fills.scatter_add_(1, trades.entry_bar - window.first, count)
    fills.scatter_add_(1, trades.exit_bar - window.first, count)
    return fills.cumsum_(1)


def _by_stretch(before: float, during: Tensor, after: Tensor, stretch: Tensor) -> Tensor:
    """At each close, the latest trade's value while it is open or after it, or else `before`."""
    return pad(torch.stack([during, after], dim=2).flatten(1), 1, 0, before).gather(1, stretch)


def _marks(fills: Fills, stretch: Tensor, market: Market, window: Window) -> Tensor:
    """Equity at each close, relative to what the latest trade found."""
    bars = slice(window.first, window.last + 1)
    entry = _by_stretch(1, fills.entry_price, fills.entry_price, stretch)
    marks = (market.close[bars] - entry).div_(entry)
    del entry
    marks *= _by_stretch(0, fills.exposure, torch.zeros_like(fills.exposure), stretch)
    if fills.holding and market.accrued:
        since, rate, _ = fills.holding
        owed = market.accrued.at_close[bars] - _by_stretch(0, since, since, stretch)
        marks -= owed.mul_(_by_stretch(0, rate, torch.zeros_like(rate), stretch))
    return marks.add_(_by_stretch(1, fills.balance, fills.growth, stretch))


def _ratios(marks: Tensor, growth: Tensor, entries: Tensor) -> Tensor:
    """Each close's equity over the one before. The padding's `entries` are column 0."""
    ratios = torch.empty_like(marks)
    torch.div(marks[:, 1:], marks[:, :-1], out=ratios[:, 1:])
    # On an entry bar the marks change their base, and the trade before may end at that very open.
    rest = pad(growth[:, :-1], 1, 0, 1) / marks.gather(1, (entries - 1).clamp_(min=0))
    ratios.scatter_(1, entries, rest * marks.gather(1, entries))
    ratios[:, 0] = 1
    return ratios


def _end_at_ruin(
    trades: Trades, taken: Tensor, marks: Tensor, market: Market, window: Window
) -> tuple[Trades, Tensor, Fills]:
    bars = torch.arange(window.first, window.last + 1, device=marks.device)
    broke = torch.where(marks <= 0, bars, window.last).amin(1, keepdim=True)
    cut = (trades.entry_bar <= broke) & (broke < trades.exit_bar)
    trades = trades._replace(
        last_held=torch.where(cut, broke, trades.last_held),
        exit_bar=torch.where(cut, broke, trades.exit_bar),
        exit_price=torch.where(cut, pick(market.close, broke), trades.exit_price),
        reason=trades.reason.masked_fill(cut, Reason.RUIN),
    )
    fills = fill(trades, taken, market)
    ruins = taken & (cut | (fills.growth <= 0))
    taken = taken & (ruins.cumsum(1) == ruins.long())
    growth = fills.growth.masked_fill(ruins, 0).masked_fill_(~taken, 1)
    trades = trades._replace(reason=trades.reason.masked_fill(ruins, Reason.RUIN))
    return trades, taken, fills._replace(growth=growth)
