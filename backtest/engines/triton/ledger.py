"""A lane's open trade and its tally. The arithmetic is that of the numba engine's `settle`."""

from typing import NamedTuple

import triton
import triton.language as tl

from backtest.engines.triton.orders import BY_RUIN, Bar, Exit, Levels, Offer, Terms, higher
from backtest.records import TRADE

_RECORD = tl.constexpr(len(TRADE.names or ()))


class Trade(NamedTuple):
    """What is fixed at the fill. For each unit traded there is `stake` of equity."""

    side: tl.tensor
    signal: tl.tensor
    stop: tl.tensor
    target: tl.tensor
    trail: tl.tensor
    max_bars: tl.tensor
    cooldown: tl.tensor
    size: tl.tensor
    price: tl.tensor
    fee: tl.tensor
    cash: tl.tensor
    stake: tl.tensor
    accrued: tl.tensor


class Tally(NamedTuple):
    """The sums that change only when a trade ends."""

    trades: tl.tensor
    wins: tl.tensor
    equity: tl.tensor
    gross_profit: tl.tensor
    gross_loss: tl.tensor
    trade_returns: tl.tensor
    bars_held: tl.tensor
    fees: tl.tensor
    holding_cost: tl.tensor


@triton.jit
def open_trade(
    opens: tl.tensor, trade: Trade, levels: Levels, offer: Offer, bar: Bar, side: tl.tensor
) -> Trade:
    """The trade, replaced in the lanes that open one."""
    cost = offer.paid * (1 + offer.fee)
    cash = (cost / levels.size - cost) + offer.paid * (1 - side)
    return Trade(
        tl.where(opens, side, trade.side),
        tl.where(opens, bar.index - 1, trade.signal),
        tl.where(opens, levels.stop, trade.stop),
        tl.where(opens, levels.target, trade.target),
        tl.where(opens, levels.trail, trade.trail),
        tl.where(opens, levels.max_bars, trade.max_bars),
        tl.where(opens, levels.cooldown, trade.cooldown),
        tl.where(opens, levels.size, trade.size),
        tl.where(opens, offer.paid, trade.price),
        tl.where(opens, offer.fee, trade.fee),
        tl.where(opens, cash, trade.cash),
        tl.where(opens, (cash + side * offer.paid) + (cost - offer.paid), trade.stake),
        tl.where(opens, bar.at_open, trade.accrued),
    )


@triton.jit
def holding_cost(trade: Trade, accrued: tl.tensor, terms: Terms) -> tl.tensor:
    return tl.where(trade.side < 0, terms.short_rate, terms.long_rate) * (accrued - trade.accrued)


@triton.jit
def settle(
    ends: tl.tensor,
    ruined: tl.tensor,
    trade: Trade,
    end: Exit,
    tally: Tally,
    bar: Bar,
    terms: Terms,
    log: tl.tuple,
) -> tl.tuple:
    """The tally with the trades of these lanes in it, and what each unit was worth as it left.

    `log` is where trades are recorded, and for how many there is room.
    """
    holding = holding_cost(trade, end.accrued, terms)
    worth = trade.cash + trade.side * end.price - end.fee * end.price - holding
    worth = tl.where(ruined, 0.0, higher(worth, 0.0))
    growth, equity = tl.where(ends, worth / trade.stake, 1.0), tally.equity
    fees = (trade.fee * trade.price + end.fee * end.price) / trade.stake

    records, room = log
    if room > 0:
        fields = (
            trade.side,
            trade.signal + 1,
            bar.index,
            end.last_held,
            tl.where(worth > 0, end.reason, BY_RUIN),
            trade.price,
            end.price,
            trade.stop,
            trade.target,
            trade.size,
            trade.fee,
            end.fee,
            equity,
            equity * growth,
        )
        place = tally.trades.to(tl.int64)
        for field in tl.static_range(_RECORD):
            value = fields[field].to(tl.float64)
            tl.store(records + place * _RECORD + field, value, ends & (place < room))
    counted = Tally(
        tally.trades + ends.to(tl.float64),
        tally.wins + (growth > 1).to(tl.float64),
        equity * growth,
        tally.gross_profit + equity * higher(growth - 1, 0.0),
        tally.gross_loss + equity * higher(1 - growth, 0.0),
        tally.trade_returns + (growth - 1),
        tally.bars_held + tl.where(ends, end.last_held - trade.signal, 0).to(tl.float64),
        tally.fees + tl.where(ends, equity * fees, 0.0),
        tally.holding_cost + tl.where(ends, equity * (holding / trade.stake), 0.0),
    )
    return counted, worth
