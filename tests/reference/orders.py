"""Which orders a close places, and which of them the next bar fills.

A price times a side's direction reads as for a long: more is better.
"""

from typing import NamedTuple

from tests.reference.expressions import OpenTrade
from tests.reference.instruments import PLAIN


class Order(NamedTuple):
    side: object
    signal_bar: int
    kind: str  # "market", "enter_stop" or "enter_limit"
    price: float | None
    expected: float
    stop: float | None
    target: float | None
    trail: float | None
    size: float
    tied: float  # the share of its value that it ties up
    priority: float | None
    units: float | None
    account: dict | None  # as it stood at the signal


class Fill(NamedTuple):
    kind: str  # the kind of an entry order, or the reason for an exit
    price: float  # before slippage
    when: str  # "open", "inside" or "close"
    limit: float | None = None  # a limit order's own price
    rested: bool = False  # whether it lay in the book, and so is a maker's

    def describe(self):
        return self.kind, self.when, "maker" if self.rested else "taker"


def furthest(direction, prices):
    """The highest for a long and the lowest for a short, of those that are present."""
    found = None
    for price in prices:
        if price is not None and (found is None or direction * price > direction * found):
            found = price
    return found


def extremes(direction, bars, t):
    """The bar's best price for a side, and its worst."""
    return (bars["high"][t], bars["low"][t])[::direction]


def place_orders(sides, values, t, usual_size=1.0, account=None, instrument=PLAIN):
    orders = (_order(side, values, t, usual_size, account, instrument) for side in sides)
    wanted = [order for order in orders if order]
    return wanted if len(wanted) == 1 or all(o.kind != "market" for o in wanted) else []


def first_fill(orders, bars, t):
    """The order that bar t fills and its fill, or None."""
    filled = [(order, fill) for order in orders if (fill := _fill(order, bars, t))]

    def precedence(pair):
        direction, fill = pair[0].side.direction, pair[1]
        return fill.when != "open", direction * (bars["close"][t] - fill.price), -direction

    return min(filled, key=precedence, default=None)


def _order(side, values, t, usual_size, account, instrument):
    """The order that a side wants at the close of bar t, if any."""
    if values.at(side.enter, t, None, account) is not True:
        return None
    if side.exit is not None and values.at(side.exit, t, None, account) is True:
        return None
    frozen = "stop", "target", "trail", "enter_stop", "enter_limit", "size", "risk", "max_leverage"
    levels = {
        name: values.at(tree, t, None, account)
        for name in (*frozen, "units")
        if (tree := getattr(side, name)) is not None
    }
    if None in levels.values():
        return None

    d, close = side.direction, values.bars["close"][t]
    kind = next((name for name in ("enter_stop", "enter_limit") if name in levels), "market")
    price = levels.get(kind)
    expected = furthest(d if kind == "enter_stop" else -d, [price, close])
    stop, target, trail = map(levels.get, ("stop", "target", "trail"))
    size = levels.get("size", usual_size)
    if "risk" in levels:
        stops = [stop, None if trail is None else expected - d * trail]
        if side.moving_stop is not None:
            entered = OpenTrade.new(t, expected, account)
            stops.append(values.at(side.moving_stop, t, entered, account))
        if (in_force := furthest(d, stops)) is None or d * in_force >= d * expected:
            return None
        size = levels["risk"] * expected / abs(expected - in_force)
    leverage, units = levels.get("max_leverage"), levels.get("units")
    price = instrument.on_tick(price, close)  # `risk` has taken the prices as the rules gave them
    expected = furthest(d if kind == "enter_stop" else -d, [price, close])
    sound = [
        price is None or price > 0,
        stop is None or d * stop < d * expected,
        target is None or d * target > d * expected,
        trail is None or trail > 0,
        size > 0,
        leverage is None or leverage > 0,
        units is None or units > 0,
    ]
    if not all(sound):
        return None
    tied = furthest(1, [instrument.margin, leverage and 1 / leverage]) or 1.0
    priority = None if side.priority is None else values.at(side.priority, t, None, account)
    frozen = stop, target, trail, min(size, 1 / tied), tied, priority, units
    return Order(side, t, kind, price, expected, *frozen, account)


def _fill(order, bars, t):
    d, kind, price, open_ = order.side.direction, order.kind, order.price, bars["open"][t]
    best, worst = extremes(d, bars, t)
    if kind == "market":
        return Fill(kind, open_, "open")
    if kind == "enter_stop":
        if d * open_ >= d * price:
            return Fill(kind, open_, "open")
        return Fill(kind, price, "inside") if d * best >= d * price else None
    if d * open_ <= d * price:
        return Fill(kind, open_, "open", price, rested=d * bars["close"][t - 1] > d * price)
    return Fill(kind, price, "inside", price, rested=True) if d * worst <= d * price else None
