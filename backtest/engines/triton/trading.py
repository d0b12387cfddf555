"""The trading rules for all lanes at once: entries, exits, and the totals of closed trades.

Prices are signed: a short trade is a long one on negated prices.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from backtest.records import TRADE_ENDS, Reason

MARKET_ORDER, STOP_ORDER, LIMIT_ORDER = tl.constexpr(0), tl.constexpr(1), tl.constexpr(-1)
BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END, _ = (tl.constexpr(int(r)) for r in Reason)
_RECORD = tl.constexpr(len(TRADE_ENDS.names or ()))


class CostRates(NamedTuple):
    maker_fee: tl.tensor
    taker_fee: tl.tensor
    slippage: tl.tensor
    long_rate: tl.tensor
    short_rate: tl.tensor
    close_fills: tl.tensor


class Bar(NamedTuple):
    """The bar after the close that is read. It is the same in every lane."""

    index: tl.tensor
    before: tl.tensor  # that close
    open: tl.tensor
    high: tl.tensor
    low: tl.tensor
    close: tl.tensor
    at_open: tl.tensor  # the `Accrual`
    at_close: tl.tensor


class Levels(NamedTuple):
    """What a side declares at a signal, unsigned."""

    confirmed: tl.tensor
    stop: tl.tensor
    target: tl.tensor
    trail: tl.tensor
    max_bars: tl.tensor
    cooldown: tl.tensor
    size: tl.tensor
    price: tl.tensor


class EntryFill(NamedTuple):
    """What would become of one side's order."""

    valid: tl.tensor
    filled: tl.tensor
    inside: tl.tensor  # whether it fills after the open
    opening: tl.tensor  # the open and the high of what is left of the bar
    top: tl.tensor
    expected: tl.tensor
    paid: tl.tensor  # unsigned
    fee: tl.tensor


class Exit(NamedTuple):
    last_held: tl.tensor
    reason: tl.tensor
    price: tl.tensor  # unsigned, after slippage
    fee: tl.tensor
    accrued: tl.tensor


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


class Totals(NamedTuple):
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
def higher(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """`b` where `a` is missing."""
    return tl.where(a > b, a, b)


@triton.jit
def lower(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(a < b, a, b)


@triton.jit
def fill_entry(
    wanted: tl.tensor,
    levels: Levels,
    bar: Bar,
    rates: CostRates,
    side: tl.constexpr,
    kind: tl.constexpr,
) -> EntryFill:
    zero = tl.zeros(wanted.shape, tl.float64)
    before, opening, close = side * bar.before + zero, side * bar.open + zero, side * bar.close
    top, bottom = higher(side * bar.high, side * bar.low), lower(side * bar.high, side * bar.low)
    top += zero
    valid = wanted & levels.confirmed & (levels.trail > 0) & (levels.size > 0)
    expected, reached, inside, price = before, wanted, zero != 0, side * levels.price
    if kind != MARKET_ORDER:
        valid &= levels.price > 0
        expected = tl.where(kind * (price - before) > 0, price, before)
        inside = kind * (opening - price) < 0
        opening = tl.where(inside, price, opening)
        if kind == STOP_ORDER:
            reached = ~inside | (top >= price)
        else:  # the high may have come before the fill, but not the close
            reached = ~inside | (bottom <= price)
            top = tl.where(inside, higher(price, close), top)
    valid &= (side * levels.stop < expected) & (side * levels.target > expected)

    fill = tl.where(inside & rates.close_fills, close, opening)
    paid, fee = fill * (1 + side * rates.slippage), rates.taker_fee + zero
    if kind == LIMIT_ORDER:
        rested = inside | (price < before)
        paid = tl.where(rested, fill, lower(paid, price))
        fee = tl.where(rested, rates.maker_fee, fee)
    return EntryFill(valid, valid & reached, inside, opening, top, expected, side * paid, fee)


@triton.jit
def choose(
    long: EntryFill, short: EntryFill, close: tl.tensor, both_priced: tl.constexpr
) -> tl.tuple:
    """The lanes that go long, and those that go short."""
    if both_priced:
        stands_worse = -close - short.opening < close - long.opening
        displaces = tl.where(short.inside != long.inside, long.inside, stands_worse)
        sells = short.filled & (~long.filled | displaces)
        buys = long.filled & ~sells
    else:
        buys, sells = long.filled & ~short.valid, short.filled & ~long.valid
    return buys, sells


@triton.jit
def due_exit(side: tl.tensor, by_signal: tl.tensor, bar: Bar, rates: CostRates) -> Exit:
    reason, price = tl.where(by_signal, BY_SIGNAL, BY_TIME), bar.open * (1 - side * rates.slippage)
    return Exit(bar.index - 1, reason, price, rates.taker_fee, bar.at_open)


@triton.jit
def exit_in_bar(
    side: tl.tensor,
    opening: tl.tensor,
    top: tl.tensor,
    bottom: tl.tensor,
    stop: tl.tensor,
    target: tl.tensor,
    bar: Bar,
    rates: CostRates,
) -> Exit:
    """At the stop or the target, or at the close if the bar touches neither."""
    touched, gapped = (bottom <= stop) | (top >= target), (opening <= stop) | (opening >= target)
    stopped = tl.where(gapped, opening <= stop, bottom <= stop)
    reason = tl.where(touched, tl.where(stopped, BY_STOP, BY_TARGET), BY_END)
    price = tl.where(gapped, opening, tl.where(stopped, stop, target))
    price = tl.where(touched & ~rates.close_fills, price, side * bar.close)
    slipped = price * (1 - side * rates.slippage)
    rested = (reason == BY_TARGET) & (~gapped | (target > side * bar.before))
    slipped = tl.where(reason == BY_TARGET, higher(slipped, lower(target, price)), slipped)
    fee = tl.where(rested, rates.maker_fee, rates.taker_fee)
    return Exit(bar.index, reason, side * tl.where(rested, price, slipped), fee, bar.at_close)


@triton.jit
def open_trade(
    opens: tl.tensor, trade: Trade, levels: Levels, entry: EntryFill, bar: Bar, side: tl.tensor
) -> Trade:
    """The trade, replaced in the lanes that open one."""
    cost = entry.paid * (1 + entry.fee)
    cash = (cost / levels.size - cost) + entry.paid * (1 - side)
    return Trade(
        tl.where(opens, side, trade.side),
        tl.where(opens, bar.index - 1, trade.signal),
        tl.where(opens, levels.stop, trade.stop),
        tl.where(opens, levels.target, trade.target),
        tl.where(opens, levels.trail, trade.trail),
        tl.where(opens, levels.max_bars, trade.max_bars),
        tl.where(opens, levels.cooldown, trade.cooldown),
        tl.where(opens, levels.size, trade.size),
        tl.where(opens, entry.paid, trade.price),
        tl.where(opens, entry.fee, trade.fee),
        tl.where(opens, cash, trade.cash),
        tl.where(opens, (cash + side * entry.paid) + (cost - entry.paid), trade.stake),
        tl.where(opens, bar.at_open, trade.accrued),
    )


@triton.jit
def holding_cost(trade: Trade, accrued: tl.tensor, rates: CostRates) -> tl.tensor:
    return tl.where(trade.side < 0, rates.short_rate, rates.long_rate) * (accrued - trade.accrued)


@triton.jit
def settle(
    ends: tl.tensor,
    ruined: tl.tensor,
    trade: Trade,
    end: Exit,
    totals: Totals,
    bar: Bar,
    rates: CostRates,
    log: tl.tuple,
) -> tl.tuple:
    """The totals with the trades of these lanes in it, and what each unit was worth as it left.

    `log` is where trades are recorded, and for how many there is room.
    """
    holding = holding_cost(trade, end.accrued, rates)
    worth = trade.cash + trade.side * end.price - end.fee * end.price - holding
    worth = tl.where(ruined, 0.0, higher(worth, 0.0))
    growth, equity = tl.where(ends, worth / trade.stake, 1.0), totals.equity
    units = equity * (1 / trade.stake)  # a GPU divides a zero many times as slowly
    fees = trade.fee * trade.price + end.fee * end.price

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
        index = totals.trades.to(tl.int64)
        for field in tl.static_range(_RECORD):
            value = fields[field].to(tl.float64)
            tl.store(records + index * _RECORD + field, value, ends & (index < room))
    counted = Totals(
        totals.trades + ends.to(tl.float64),
        totals.wins + (growth > 1).to(tl.float64),
        equity * growth,
        totals.gross_profit + equity * higher(growth - 1, 0.0),
        totals.gross_loss + equity * higher(1 - growth, 0.0),
        totals.trade_returns + (growth - 1),
        totals.bars_held + tl.where(ends, end.last_held - trade.signal, 0).to(tl.float64),
        totals.fees + tl.where(ends, units * fees, 0.0),
        totals.holding_cost + tl.where(ends, units * holding, 0.0),
    )
    return counted, worth
