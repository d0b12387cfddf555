"""Cash and units: opening, changing, valuing and closing a position. Prices are signed.

A trade's costs and gains stay with its position, and reach the cash when it is closed.
"""

from typing import Any

import numpy as np

from backtest.broker.fills import Fill
from backtest.broker.state import ADD, BY_RUIN, ENTRY, EXIT, REDUCE, Bar, Book, Terms

# Less than this share of the cash is the rounding of an exact zero.
ROUNDING = 1e-13
FORGIVEN = 1e-9  # of a lot, or of a whole position


def open_profit(position: Any, price: float, accrued: float) -> float:
    """With the position valued at this price, and held until this `Accrual`."""
    gain = price - position.entry_price - position.rate * (accrued - position.accrued)
    profit: float = position.units * gain + position.realised
    return profit


def is_ruin(account: Any, profit: float) -> bool:
    """Whether no equity is left, if the open positions have made this much together."""
    return bool(account.cash + profit <= ROUNDING * abs(account.cash))


def whole_lots(terms: Terms, units: float) -> float:
    return float(np.floor(units / terms.lot + FORGIVEN) * terms.lot) if terms.lot > 0 else units


def fee_for(terms: Terms, units: float, fill: Fill) -> float:
    """The commission and half the spread."""
    fee = units * abs(fill.price) * fill.fee
    if terms.unit_fee > 0:
        fee += units * terms.unit_fee
    if terms.min_fee > 0:
        fee = max(fee, terms.min_fee)
    if terms.half_spread > 0:
        fee += units * terms.half_spread
    return fee


def cost_price(position: Any) -> float:
    """The average price of the units held, with the fees that they have paid."""
    price: float = position.entry_price + (position.fees - position.sold_fees) / position.units
    return price


def unit_cost(terms: Terms) -> float:
    """What a unit pays to leave, beyond the fee rate."""
    return terms.unit_fee + terms.half_spread


def least_cost(position: Any, terms: Terms) -> float:
    """What a unit pays to leave if the least commission applies, or 0 if there is none."""
    cost: float = terms.min_fee / position.units + terms.half_spread
    return cost if terms.min_fee > 0 else 0.0


def open_position(book: Book, terms: Terms, side: int, units: float, bar: Bar, fill: Fill) -> None:
    position, fee = book.position, fee_for(terms, units, fill)
    position.side, position.units, position.fees, position.realised = side, units, fee, -fee
    position.entry_bar, position.signal_bar = bar.number, bar.before
    position.entry_price = position.first_price = fill.price
    position.entry_fee, position.accrued = fill.fee, bar.accrued_at_open
    position.rate = terms.long_rate if side > 0 else terms.short_rate
    book.account.positions += 1
    if len(book.trades):
        position.trade = book.account.entries
        book.account.entries += 1
        _record_fill(book, ENTRY, bar.number, units, fill, fee)


def add_units(book: Book, terms: Terms, units: float, bar: Bar, fill: Fill) -> None:
    """They pay the holding rate from the bar's open, as an entry does."""
    position, fee = book.position, fee_for(terms, units, fill)
    position.units += units
    weight = units / position.units
    position.entry_price += weight * (fill.price - position.entry_price)
    position.accrued += weight * (bar.accrued_at_open - position.accrued)
    position.share += units * abs(fill.price) * (1 + fill.fee) / position.equity_before
    position.fees += fee
    position.realised -= fee
    position.last_price = fill.price
    position.adds += 1
    if len(book.trades):
        _record_fill(book, ADD, bar.number, units, fill, fee)


def sell_units(
    book: Book, terms: Terms, units: float, bar: int, fill: Fill, accrued: float
) -> None:
    """Some of those held. The average price stays."""
    position, fee = book.position, fee_for(terms, units, fill)
    holding = units * position.rate * (accrued - position.accrued)
    position.sold_fees += fee + (position.fees - position.sold_fees) * units / position.units
    position.units -= units
    position.realised += units * (fill.price - position.entry_price) - holding - fee
    position.fees += fee
    position.holding_cost += holding
    position.sold += units
    position.sold_cost += units * position.entry_price
    position.proceeds += units * fill.price
    position.reductions += 1
    if len(book.trades):
        _record_fill(book, REDUCE, bar, units, fill, fee)


def pay_funding(position: Any, price: float, rate: float) -> None:
    """A long pays this share of its value, and a short receives it."""
    cost = position.units * price * rate
    position.realised -= cost
    position.holding_cost += cost


def close_position(
    book: Book, terms: Terms, fill: Fill, reason: int, bar: int, last_held: int, accrued: float
) -> None:
    """Leave with all the units, and write the trade down as `last_trade`."""
    account, position, trade = book.account, book.position, book.last_trade
    fee = fee_for(terms, position.units, fill)
    profit = open_profit(position, fill.price, accrued) - fee
    cash = account.cash + profit
    account.positions -= 1
    if account.positions == 0 and (reason == BY_RUIN or is_ruin(account, profit)):
        # The last trade loses what there was, and no more.
        profit = -account.cash if account.cash > 0 else max(profit, 0.0)
        cash, reason, account.ruined = 0.0, BY_RUIN, True
    trade.side, trade.exit_bar, trade.last_held = position.side, bar, last_held
    trade.profit, trade.fees = profit, position.fees + fee
    holding = position.units * position.rate * (accrued - position.accrued)
    trade.holding_cost = position.holding_cost + holding
    if len(book.trades):
        _record_fill(book, EXIT, bar, position.units, fill, fee)
        _record_trade(book, fill, reason)
    account.cash = cash
    account.trades += 1
    position.side, position.free_from = 0, last_held + position.cooldown


def _record_trade(book: Book, fill: Fill, reason: int) -> None:
    position, ended, scale = book.position, book.last_trade, book.account.scale
    row, side = book.trades[min(position.trade, len(book.trades) - 1)], position.side
    bought, entry_price, exit_price = (
        position.units + position.sold,
        position.entry_price,
        fill.price,
    )
    if position.sold > 0:
        entry_price = (position.units * entry_price + position.sold_cost) / bought
        exit_price = (position.units * exit_price + position.proceeds) / bought
    row.symbol, row.granted = position.symbol, position.granted
    row.direction, row.reason, row.wipeout_bar = side, reason, position.wipeout_bar
    row.signal_bar, row.entry_bar = position.signal_bar, position.entry_bar
    row.last_held, row.exit_bar = ended.last_held, ended.exit_bar
    row.entry_price, row.entry_fee = side * entry_price, position.entry_fee
    row.exit_price, row.exit_fee = side * exit_price, fill.fee
    row.stop, row.target = side * position.initial_stop, side * position.initial_target
    row["size"], row.units = position.share, scale * bought
    row.equity_before = scale * position.equity_before
    row.equity_after = scale * (position.equity_before + ended.profit)
    row.profit, row.growth = scale * ended.profit, 1 + ended.profit / position.equity_before
    row.fees, row.holding_cost = scale * ended.fees, scale * ended.holding_cost
    row.first_price = side * position.first_price
    row.best = max(max(position.high, fill.price) - position.first_price, 0.0)
    row.worst = min(min(position.low, fill.price) - position.first_price, 0.0)


def _record_fill(book: Book, kind: int, bar: int, units: float, fill: Fill, fee: float) -> None:
    account, side = book.account, book.position.side
    row = book.fills[min(account.fills, len(book.fills) - 1)]
    row.bar, row.trade, row.kind = bar, book.position.trade, kind
    row.units = (side if kind in (ENTRY, ADD) else -side) * account.scale * units
    row.price, row.fee = side * fill.price, account.scale * fee
    account.fills += 1
