"""One pass over the bars of one symbol, and what a bar does to a position."""

from typing import NamedTuple

from tests.reference.account import Account
from tests.reference.expressions import OpenTrade
from tests.reference.orders import Fill, extremes, first_fill, furthest, place_orders


class Side(NamedTuple):
    """A side of a strategy. Each part is a tree, or None if it is not declared."""

    direction: int
    enter: object
    exit: object = None
    stop: object = None
    target: object = None
    trail: object = None
    max_bars: object = None
    moving_stop: object = None
    moving_target: object = None
    enter_stop: object = None
    enter_limit: object = None
    cooldown: object = None
    size: object = None
    risk: object = None
    max_leverage: object = None
    priority: object = None

    @property
    def parts(self):
        named = zip(self._fields[1:], self[1:], strict=True)
        return {name: tree for name, tree in named if tree is not None}


def trade(sides, values, first, last, **costs):
    """The account after trading the bars from `first` to `last`. `values` is an Evaluation."""
    bars, account = values.bars, Account(**costs)
    orders, due, next_signal = [], None, first
    for t in range(first, last + 1):
        open_ = bars["open"][t]
        if account.held:
            account.hold(bars["close"][t - 1], bars["time"][t] - bars["end_time"][t - 1])
        halted = bars["halted"][t]
        if due and not halted:
            account.leave(t, due_exit(account.held, due, open_))
        entry, due = None, due if halted else None
        if account.balance > 0 and not halted and (filled := first_fill(orders, bars, t)):
            order, entry = filled
            account.enter(order, t, as_paid(entry, bars["close"][t], account.close_fills))
            read_at_fill(account.held, values)

        if held := account.held:
            now_due = _hold_through_bar(account, values, t, entry, is_last=t == last)
            due = (due or now_due) if account.held else None
            next_signal = t + cooldown(held, values)

        free = (due or not account.held) and t >= next_signal
        orders = place_orders(sides, values, t) if free else []
        account.equity.append(account.worth(bars["close"][t]))
    return account


def _hold_through_bar(account, values, t, entry, *, is_last):
    """Lines 2 to 7. Gives the reason of an exit that comes due. `entry` is a fill on this bar."""
    held, bars = account.held, values.bars
    close = bars["close"][t]
    account.hold(bars["open"][t], bars["end_time"][t] - bars["time"][t])
    fill = go_through_bar(held, bars, t, entry, account.close_fills)
    if fill is None and account.worth(close) <= 0:
        fill = Fill("ruin", close, "close")
    if fill is None and is_last:
        fill = Fill("end", close, "close")
    if fill:
        account.leave(t, fill)
        return None
    return read_at_close(held, values, t)


def due_exit(held, reason, open_):
    """Line 1."""
    held.known.append(open_)
    held.possible.append(open_)
    return Fill(reason, open_, "open")


def as_paid(entry, close, close_fills):
    return entry._replace(price=close) if close_fills and entry.when == "inside" else entry


def cooldown(held, values):
    bars = held.order.side.cooldown
    return 0 if bars is None else values.count(bars)


def go_through_bar(held, bars, t, entry, close_fills):
    """Lines 2 to 5. Gives the fill that ends the trade, if any. `entry` is a fill on this bar."""
    d, close = held.direction, bars["close"][t]
    open_ = entry.price if entry else bars["open"][t]
    best, worst = extremes(d, bars, t)
    may_have_seen = [best, worst]
    if entry and (entry.kind, entry.when) == ("enter_limit", "inside"):
        best = furthest(d, [open_, close])
    held.bars_held += 1

    fill = _level_reached(held, bars["close"][t - 1], open_, best, worst)
    if bars["halted"][t]:
        fill = None
    if fill is None:
        seen = [best]
    elif fill.when == "open":
        seen = may_have_seen = [open_]
    elif fill.kind == "stop":
        seen, may_have_seen = [open_], [fill.price]
    else:
        seen = [fill.price]
    held.known += seen
    held.possible += may_have_seen

    if fill and close_fills:
        limit = None if fill.limit is None else furthest(-d, [fill.limit, close])
        fill = fill._replace(price=close, limit=limit)
    held.trailed = furthest(d, [held.trailed, best])
    held.best_price = furthest(d, [held.best_price, best])
    return fill


def read_at_fill(held, values):
    signal = held.order.signal_bar
    _read_levels(held, values, signal, OpenTrade.new(signal, held.entry_price))


def read_at_close(held, values, t):
    """Moves the levels, and gives the reason of an exit that comes due."""
    side, close = held.order.side, values.bars["close"][t]
    figures = held.entry_price, held.bars_held, held.best_price, held.gain(close)
    now = OpenTrade(held.order.signal_bar, *figures)
    _read_levels(held, values, t, now)
    if side.exit is not None and values.at(side.exit, t, now) is True:
        return "signal"
    if side.max_bars is not None and held.bars_held >= values.count(side.max_bars):
        return "time"
    return None


def _read_levels(held, values, t, now):
    side = held.order.side
    if side.moving_stop is not None:
        held.moving_stops.append(values.at(side.moving_stop, t, now))
    if side.moving_target is not None:
        held.moving_target = values.at(side.moving_target, t, now)


def _level_reached(held, previous_close, open_, best, worst):
    """The fill, if the bar reaches the stop or the target."""
    d, order = held.direction, held.order
    trailing = None if order.trail is None else held.trailed - d * order.trail
    stop = furthest(d, [order.stop, trailing, *held.moving_stops])
    target = furthest(-d, [order.target, held.moving_target])
    if stop is not None and d * open_ <= d * stop:
        return Fill("stop", open_, "open")
    if target is not None and d * open_ >= d * target:
        return Fill("target", open_, "open", target, rested=d * previous_close < d * target)
    if stop is not None and d * worst <= d * stop:
        return Fill("stop", stop, "inside")
    if target is not None and d * best >= d * target:
        return Fill("target", target, "inside", target, rested=True)
    return None
