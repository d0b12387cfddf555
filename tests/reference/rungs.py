"""Adds and reductions: the orders that they become, and which of them a bar fills in turn."""

from typing import NamedTuple

from tests.reference.orders import Fill, furthest


class Rung(NamedTuple):
    action: str  # "add" or "reduce"
    amount: object = 1
    when: object = None
    stop: object = None
    limit: object = None

    @property
    def kind(self):
        return "stop" if self.stop is not None else "market" if self.limit is None else "limit"

    @property
    def trees(self):
        return [tree for tree in self[1:] if tree is not None]


class RungOrder(NamedTuple):
    number: int  # its place in the side's list
    action: str
    kind: str
    amount: float
    price: float | None
    placed_at: float  # the market's price then
    expected: float
    units: float | None = None  # an add's, once it has claimed them


def place_rungs(held, values, t, now, account, market_price):
    """An order for each rung that has not filled and wants to."""
    d, close, orders = held.direction, values.bars["close"][t], []
    for number, rung in enumerate(held.order.side.rungs):
        level = rung.limit if rung.stop is None else rung.stop
        when, amount, price = (
            otherwise if tree is None else values.at(tree, t, now, account)
            for tree, otherwise in ((rung.when, True), (rung.amount, 1), (level, close))
        )
        if number in held.filled or when is not True or min(amount or 0, price or 0) <= 0:
            continue
        price = None if level is None else held.instrument.on_tick(price, close)
        expected = furthest(d if rung.kind == "stop" else -d, [price, close])
        orders.append(
            RungOrder(number, rung.action, rung.kind, amount, price, market_price, expected)
        )
    return orders


def rung_fills(orders, d, bar, ending):
    """Each order that fills and its fill, in turn, unless a reduction ends the trade first.

    `ending` is the fill at the stop or the target, if the bar reaches one.
    """
    if ending and ending.when == "open":
        return []
    early, rising, falling = _reached(orders, d, bar)
    if ending and ending.kind == "stop":
        rising = [order for order in rising if order.action == "add"]
    elif ending:
        falling = []
    return [(order, _at_open(order, d, bar)) for order in early] + [
        (order, _inside(order)) for order in rising + falling
    ]


def adds_at_worst(orders, d, bar, ending):
    """The fills that the test for liquidation assumes: every add in reach, and no reduction."""
    if ending and ending.when == "open":
        return []
    early, rising, falling = _reached([o for o in orders if o.action == "add"], d, bar)
    return [(order, _at_open(order, d, bar)) for order in early] + [
        (order, _inside(order)) for order in rising + falling
    ]


def _reached(orders, d, bar):
    """Those that the open reaches; of the rest, those below the target and those above the stop."""
    early = [order for order in orders if _reaches(bar.open, order, d)]
    later = [order for order in orders if order not in early]
    rising = [
        order
        for order in later
        if _lies_ahead(order)
        and _reaches(bar.best, order, d)
        and (bar.target is None or d * order.price < d * bar.target)
    ]
    falling = [
        order
        for order in later
        if not _lies_ahead(order)
        and _reaches(bar.worst, order, d)
        and (bar.stop is None or d * order.price > d * bar.stop)
    ]
    return (
        sorted(early, key=lambda order: order.action == "add"),
        sorted(rising, key=lambda order: (d * order.price, order.action == "add")),
        sorted(falling, key=lambda order: -d * order.price),
    )


def _lies_ahead(order):
    """Whether the price has to move in the trade's favour to reach it."""
    return order.kind == "stop" or order.action == "reduce"


def _reaches(price, order, d):
    if order.kind == "market":
        return True
    return d * price >= d * order.price if _lies_ahead(order) else d * price <= d * order.price


def _at_open(order, d, bar):
    if order.kind != "limit":
        return Fill(order.kind, bar.open, "open")
    rested = not _reaches(order.placed_at, order, d)
    return Fill(order.kind, bar.open, "open", order.price, rested)


def _inside(order):
    is_limit = order.kind == "limit"
    return Fill(order.kind, order.price, "inside", order.price if is_limit else None, is_limit)
