"""Cash and units: opening, valuing and closing a position. Prices are signed."""

from typing import Any

from backtest.broker.fills import Fill
from backtest.broker.state import BY_RUIN, Bar, Book, Terms

# Less than this share of the equity that a trade began with is the rounding of an exact zero.
ROUNDING = 1e-13
# Thousands of trades in a row can take the cash out of a float's range, which would look like ruin.
_LEAST_CASH, _MOST_CASH = 1e-100, 1e100


def equity(account: Any, position: Any, price: float, accrued: float) -> float:
    """With the position valued at this price, and held until this `Accrual`."""
    gain = price - position.entry_price - position.rate * (accrued - position.accrued)
    value: float = account.cash + position.units * gain
    return value


def is_ruin(position: Any, value: float) -> bool:
    return bool(value <= ROUNDING * position.equity_before)


def bankruptcy_price(position: Any, accrued: float) -> float:
    """Until this `Accrual`, no price above this one is a ruin."""
    holding = max(position.rate * (accrued - position.accrued), 0.0)
    bearable = position.stake - abs(position.entry_price) * position.entry_fee - holding
    price: float = position.entry_price - bearable + 1e-9 * (position.stake + abs(bearable))
    return price


def open_position(book: Book, terms: Terms, side: int, size: float, bar: Bar, fill: Fill) -> None:
    """Take `size` times the equity, the fee included."""
    account, position, price = book.account, book.position, side * fill.price
    if not _LEAST_CASH < account.cash < _MOST_CASH:
        account.scale, account.cash = account.scale * account.cash, 1.0
    position.side, position.share, position.equity_before = side, size, account.cash
    position.stake = price * (1 + fill.fee) / size
    position.units = account.cash / position.stake
    position.entry_bar, position.entry_price, position.entry_fee = bar.number, fill.price, fill.fee
    position.rate = terms.long_rate if side > 0 else terms.short_rate
    position.accrued = bar.accrued_at_open
    account.cash -= position.units * price * fill.fee
    _record_fill(book, bar.number, fill, False)


def close_position(
    book: Book, fill: Fill, reason: int, bar: int, last_held: int, accrued: float
) -> None:
    """Leave with all the units, and write the trade down as `last_trade`."""
    account, position, trade = book.account, book.position, book.last_trade
    side, units, scale = position.side, position.units, account.scale
    entry_price, exit_price = side * position.entry_price, side * fill.price
    cash = equity(account, position, fill.price, accrued) - units * exit_price * fill.fee
    if reason == BY_RUIN or is_ruin(position, cash):
        cash, reason = 0.0, BY_RUIN
    _record_fill(book, bar, fill, True)

    trade.direction, trade.reason, trade.wipeout_bar = side, reason, position.wipeout_bar
    trade.entry_bar, trade.last_held, trade.exit_bar = position.entry_bar, last_held, bar
    trade.entry_price, trade.exit_price = entry_price, exit_price
    trade.entry_fee, trade.exit_fee = position.entry_fee, fill.fee
    trade.stop, trade.target = side * position.initial_stop, side * position.initial_target
    trade.size, trade.stake, trade.units = position.share, position.stake, scale * units
    trade.equity_before, trade.equity_after = scale * position.equity_before, scale * cash
    trade.growth = cash / position.equity_before
    trade.fees = scale * units * (entry_price * position.entry_fee + exit_price * fill.fee)
    trade.holding_cost = scale * units * position.rate * (accrued - position.accrued)
    trade.best = max(max(position.high, fill.price) - position.entry_price, 0.0)
    trade.worst = min(min(position.low, fill.price) - position.entry_price, 0.0)

    account.cash, account.free_from = cash, last_held + position.cooldown
    account.trades += 1
    position.side = 0


def _record_fill(book: Book, bar: int, fill: Fill, is_exit: bool) -> None:
    account, position = book.account, book.position
    if account.fills < len(book.fills):
        row, side = book.fills[account.fills], position.side
        row["bar"], row["trade"], row["is_exit"] = bar, account.trades, is_exit
        row["units"] = (-side if is_exit else side) * account.scale * position.units
        row["price"], row["fee"] = side * fill.price, abs(row["units"] * fill.price) * fill.fee
    account.fills += 1
