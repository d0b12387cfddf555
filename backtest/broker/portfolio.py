"""Slots and money: which of several symbols' entry orders one account can take.

Each symbol has a `Book`, and all share its `account`. Between the exits at the open and `enter`:

1. `with_position` values each open position, which gives the `Funds`.
2. Each symbol with an order makes its `claim`, by `priority_of` and then by name.

So a slot or money that is freed later in the bar serves only the next.
"""

import math
from typing import Any, NamedTuple

from backtest.broker import step
from backtest.broker.account import open_profit
from backtest.broker.state import Bar, Book, Terms

LEAST_SHARE = 0.1  # of what an order wants; with less room it is dropped


class Funds(NamedTuple):
    equity: float
    tied_up: float  # by positions, and by the orders that have claimed
    free_slots: int


def with_position(funds: Funds, position: Any, bar: Bar, opens_now: bool) -> Funds:
    """`bar` is its symbol's latest. Unless that trades now, its close is the price."""
    trades = opens_now and not math.isnan(bar.open)
    price = bar.open if trades else bar.close
    accrued = bar.accrued_at_open if trades else bar.accrued_at_close
    return Funds(
        funds.equity + open_profit(position, position.side * price, accrued),
        funds.tied_up + position.units * price / position.leverage,
        funds.free_slots - 1,
    )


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


def claim(book: Book, funds: Funds) -> Funds:
    """Cut or drop a symbol's orders. At most one of two can fill, so they share their claim."""
    if funds.free_slots <= 0:
        book.long.placed = book.short.placed = 0.0
        book.position.no_slot += 1
        return funds
    claimed = max(_cut(book.long, funds), _cut(book.short, funds))
    if claimed == 0:
        book.position.no_money += 1
        return funds
    return Funds(funds.equity, funds.tied_up + claimed, funds.free_slots - 1)


def enter(book: Book, terms: Terms, bar: Bar, funds: Funds) -> bool:
    """As `step.enter`, once all have claimed."""
    entered = step.enter(book, terms, bar, funds.equity)
    if entered:
        order = book.long if book.position.side > 0 else book.short
        book.position.leverage, book.position.wanted = order.leverage, order.wanted
    return entered


def _cut(order: Any, funds: Funds) -> float:
    """Fit an order to its room, and give the money that it ties up."""
    wanted = min(order.share, order.leverage)
    room = (1 - funds.tied_up / funds.equity) * order.leverage if funds.equity > 0 else 0.0
    if order.placed == 0 or room < LEAST_SHARE * wanted:
        order.placed = 0.0
        return 0.0
    order.wanted, order.share = order.share, min(wanted, room)
    claimed: float = order.share * funds.equity / order.leverage
    return claimed
