"""Cash and units: opening, valuing and closing a position. Prices are signed.

A trade's costs and gains stay with its position, and reach the cash when it is closed.
"""

from typing import Any

from backtest.broker.fills import Fill
from backtest.broker.state import BY_RUIN, Bar, Book, Terms

# Less than this share of the cash is the rounding of an exact zero.
ROUNDING = 1e-13


def open_profit(position: Any, price: float, accrued: float) -> float:
    """With the position valued at this price, and held until this `Accrual`."""
    gain = price - position.entry_price - position.rate * (accrued - position.accrued)
    profit: float = position.units * gain - position.fees
    return profit


def is_ruin(account: Any, profit: float) -> bool:
    """Whether no equity is left, if the open positions have made this much together."""
    return bool(account.cash + profit <= ROUNDING * abs(account.cash))


def open_position(
    book: Book, terms: Terms, side: int, size: float, equity: float, bar: Bar, fill: Fill
) -> None:
    """Take `size` times the equity, the fee included."""
    position, price = book.position, side * fill.price
    position.side, position.share, position.equity_before = side, size, equity
    position.units = units = size * equity / (price * (1 + fill.fee))
    position.entry_bar, position.entry_price, position.entry_fee = bar.number, fill.price, fill.fee
    position.fees = units * price * fill.fee
    position.rate = terms.long_rate if side > 0 else terms.short_rate
    position.accrued = bar.accrued_at_open
    book.account.positions += 1
    if len(book.trades):
        position.trade = book.account.entries
        book.account.entries += 1
        _record_fill(book, bar.number, fill, False)


def close_position(
    book: Book, fill: Fill, reason: int, bar: int, last_held: int, accrued: float
) -> None:
    """Leave with all the units, and write the trade down as `last_trade`."""
    account, position, trade = book.account, book.position, book.last_trade
    fee = position.units * abs(fill.price) * fill.fee
    profit = open_profit(position, fill.price, accrued) - fee
    cash = account.cash + profit
    account.positions -= 1
    if account.positions == 0 and (reason == BY_RUIN or is_ruin(account, profit)):
        # The last trade loses what there was, and no more.
        profit = -account.cash if account.cash > 0 else max(profit, 0.0)
        cash, reason, account.ruined = 0.0, BY_RUIN, True
    trade.side, trade.exit_bar, trade.last_held = position.side, bar, last_held
    trade.profit, trade.fees = profit, position.fees + fee
    trade.holding_cost = position.units * position.rate * (accrued - position.accrued)
    if len(book.trades):
        _record_fill(book, bar, fill, True)
        _record_trade(book, fill, reason)
    account.cash = cash
    account.trades += 1
    position.side, position.free_from = 0, last_held + position.cooldown


def _record_trade(book: Book, fill: Fill, reason: int) -> None:
    position, ended, scale = book.position, book.last_trade, book.account.scale
    row, side = book.trades[min(position.trade, len(book.trades) - 1)], position.side
    row.symbol, row.wanted = position.symbol, position.wanted
    row.direction, row.reason, row.wipeout_bar = side, reason, position.wipeout_bar
    row.entry_bar, row.last_held, row.exit_bar = position.entry_bar, ended.last_held, ended.exit_bar
    row.entry_price, row.entry_fee = side * position.entry_price, position.entry_fee
    row.exit_price, row.exit_fee = side * fill.price, fill.fee
    row.stop, row.target = side * position.initial_stop, side * position.initial_target
    row["size"], row.units = position.share, scale * position.units
    row.equity_before = scale * position.equity_before
    row.equity_after = scale * (position.equity_before + ended.profit)
    row.profit, row.growth = scale * ended.profit, 1 + ended.profit / position.equity_before
    row.fees, row.holding_cost = scale * ended.fees, scale * ended.holding_cost
    row.best = max(max(position.high, fill.price) - position.entry_price, 0.0)
    row.worst = min(min(position.low, fill.price) - position.entry_price, 0.0)


def _record_fill(book: Book, bar: int, fill: Fill, is_exit: bool) -> None:
    account, position = book.account, book.position
    row, side = book.fills[min(account.fills, len(book.fills) - 1)], position.side
    row.bar, row.trade, row.is_exit = bar, position.trade, is_exit
    row.units = (-side if is_exit else side) * account.scale * position.units
    row.price, row.fee = side * fill.price, abs(row.units * fill.price) * fill.fee
    account.fills += 1
