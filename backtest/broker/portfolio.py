"""Slots and money: which orders one account can take, and whether it can keep its positions.

Each symbol has a `Book`, and all share its `account`. Between the exits at the open and `enter`:

1. `with_position` values each open position, which gives the `Funds`.
2. Each add makes its `claim_add`, by `distance_of`, then by symbol, and then as listed.
3. Each symbol with an entry order makes its `claim`, by `priority_of` and then by name.

So a slot or money that is freed later in the bar serves only the next.
"""

import math
from typing import Any, NamedTuple

from backtest.broker import step
from backtest.broker.account import open_profit, whole_lots
from backtest.broker.fills import expected_price
from backtest.broker.state import Bar, Book, Terms

LEAST_SHARE = 0.1  # of what an order wants; with less room it is dropped


class Funds(NamedTuple):
    equity: float
    tied_up: float  # by positions, and by the orders that have claimed
    free_slots: int


def with_position(funds: Funds, position: Any, price: float, accrued: float) -> Funds:
    """At its open, or at its last close if it does not trade now. The price is not signed."""
    return Funds(
        funds.equity + open_profit(position, position.side * price, accrued),
        funds.tied_up + position.units * price / position.leverage,
        funds.free_slots - 1,
    )


def distance_of(rung: Any, side: int, close: float) -> float:
    return abs(expected_price(rung, side, side * close) / (side * close) - 1)


def claim_add(position: Any, rung: Any, terms: Terms, close: float, funds: Funds) -> Funds:
    """Fix an add's units. With none, it is dropped."""
    price = abs(expected_price(rung, position.side, position.side * close))
    wanted = rung.amount * position.first_units * price
    room = (funds.equity - funds.tied_up) * position.leverage
    if room < LEAST_SHARE * wanted:
        return funds
    rung.units = whole_lots(terms, min(wanted, room) / price)
    claimed = rung.units * price / position.leverage
    return Funds(funds.equity, funds.tied_up + claimed, funds.free_slots)


def has_order(book: Book) -> bool:
    return bool(book.long.placed != 0 or book.short.placed != 0)


def priority_of(book: Book) -> float:
    """The higher of the symbol's two orders'. A missing one comes last."""
    long, short, priority = book.long, book.short, -math.inf
    if long.placed != 0 and long.priority > priority:
        priority = long.priority
    if short.placed != 0 and short.priority > priority:
        priority = short.priority
    return priority


def claim(book: Book, terms: Terms, close: float, funds: Funds) -> Funds:
    """Cut or drop a symbol's orders. At most one of two can fill, so they share their claim."""
    if funds.free_slots <= 0:
        book.long.placed = book.short.placed = 0.0
        book.position.no_slot += 1
        return funds
    claimed = max(
        _cut(book.long, 1, terms, close, funds), _cut(book.short, -1, terms, close, funds)
    )
    if claimed == 0:
        book.position.no_money += 1
        return funds
    return Funds(funds.equity, funds.tied_up + claimed, funds.free_slots - 1)


def enter(book: Book, terms: Terms, bar: Bar, funds: Funds) -> bool:
    """As `step.enter`, once all have claimed. The position can then be added to and reduced."""
    if not step.enter(book, terms, bar, funds.equity):
        return False
    position = book.position
    order = book.long if position.side > 0 else book.short
    position.leverage, position.granted = _leverage(order, terms), position.share / order.wanted
    position.first_units, position.last_price = position.units, position.entry_price
    position.adds = position.reductions = 0
    position.sold = position.sold_share = position.sold_cost = position.sold_fees = 0.0
    position.proceeds = position.holding_cost = 0.0
    return True


def remember_trade(book: Book) -> None:
    """For `last_trade`, once a trade has ended."""
    position, trade = book.position, book.last_trade
    position.losing_streak = (position.losing_streak + 1) * (trade.profit < 0)
    position.last_return, position.last_exit = trade.profit / position.equity_before, trade.exit_bar


def is_margin_call(account: Any, profit: float, maintenance: float) -> bool:
    """With all positions at their worst prices. `maintenance` is the margin that they then need."""
    return bool(maintenance > 0 and account.cash + profit <= maintenance)


def _leverage(order: Any, terms: Terms) -> float:
    """The lower of the side's limit and the instrument's, or 1 if neither has one."""
    leverage: float = min(order.leverage, 1 / terms.margin) if terms.margin > 0 else order.leverage
    return leverage if leverage < math.inf else 1.0


def _cut(order: Any, side: int, terms: Terms, close: float, funds: Funds) -> float:
    """Fit an order to its room, and give the money that it ties up. Sizes are shares of equity."""
    if order.placed == 0 or funds.equity <= 0:
        order.placed = 0.0
        return 0.0
    price, leverage = abs(expected_price(order, side, side * close)), _leverage(order, terms)
    if order.units > 0:
        order.share = order.units * terms.unit * price / funds.equity
    wanted, room = min(order.share, leverage), (1 - funds.tied_up / funds.equity) * leverage
    order.wanted, order.share = order.share, min(wanted, room)
    units = whole_lots(terms, order.share * funds.equity / price)
    if room < LEAST_SHARE * wanted or units <= 0:
        order.placed = 0.0
        return 0.0
    order.fixed_units = units if order.units > 0 else 0.0
    claimed: float = order.share * funds.equity / leverage
    return claimed
