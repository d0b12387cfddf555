"""One pass over the bars of one symbol, and what a bar does to a position."""

from typing import NamedTuple

from tests.reference.account import Account
from tests.reference.instruments import PLAIN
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
    # Only `trade_portfolio` knows these.
    units: object = None
    rungs: tuple = ()
    fill: str = "open"

    @property
    def parts(self):
        named = ((name, getattr(self, name)) for name in (*PARTS, "units"))
        return {name: tree for name, tree in named if tree is not None}

    @property
    def trees(self):
        return [*self.parts.values(), *(tree for rung in self.rungs for tree in rung.trees)]


PARTS = Side._fields[1 : Side._fields.index("units")]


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


def as_received(d, sale, close, close_fills):
    if not close_fills:
        return sale
    limit = None if sale.limit is None else furthest(-d, [sale.limit, close])
    return sale._replace(price=close, limit=limit)


def cooldown(held, values):
    bars = held.order.side.cooldown
    return 0 if bars is None else values.count(bars)


class Bar(NamedTuple):
    """A bar as a position meets it, with the levels that are in force."""

    before: float  # the previous close
    open: float
    best: float
    worst: float
    stop: float | None
    target: float | None


def meet_bar(held, bars, t, entry, instrument=PLAIN):
    """`entry` is a fill on this bar."""
    d, order, before = held.direction, held.order, bars["close"][t - 1]
    open_ = entry.price if entry else bars["open"][t]
    best, worst = extremes(d, bars, t)
    if entry and (entry.kind, entry.when) == ("enter_limit", "inside"):
        best = furthest(d, [open_, bars["close"][t]])
    trailing = None if order.trail is None else held.trailed - d * order.trail
    stop = furthest(d, [order.stop, trailing, *held.moving_stops])
    target = furthest(-d, [order.target, held.moving_target])
    return Bar(before, open_, best, worst, *(instrument.on_tick(x, before) for x in (stop, target)))


def go_through_bar(held, bars, t, entry, close_fills):
    """Lines 2 to 5. Gives the fill that ends the trade, if any. `entry` is a fill on this bar."""
    bar = meet_bar(held, bars, t, entry)
    fill = None if bars["halted"][t] else level_reached(held.direction, bar)
    return finish_bar(held, bars, t, bar, fill, close_fills)


def finish_bar(held, bars, t, bar, fill, close_fills):
    """Notes what the trade has seen up to `fill`, which ends it, and gives that as it is paid."""
    d, close = held.direction, bars["close"][t]
    may_have_seen = list(extremes(d, bars, t))
    held.bars_held += 1
    if fill is None:
        seen = [bar.best]
    elif fill.when == "open":
        seen = may_have_seen = [bar.open]
    elif fill.kind == "target":
        seen = [fill.price]
    else:
        seen, may_have_seen = [bar.open], [fill.price]
    held.known += seen
    held.possible += may_have_seen
    held.trailed = furthest(d, [held.trailed, bar.best])
    held.best_price = furthest(d, [held.best_price, bar.best])
    return fill and as_received(d, fill, close, close_fills)


def read_at_fill(held, values):
    _read_levels(held, values, held.order.signal_bar, held.as_read(None), held.order.account)


def read_at_close(held, values, t, account=None):
    """Moves the levels, and gives the reason of an exit that comes due."""
    side, now = held.order.side, held.as_read(values.bars["close"][t])
    _read_levels(held, values, t, now, account)
    if side.exit is not None and values.at(side.exit, t, now, account) is True:
        return "signal"
    if side.max_bars is not None and held.bars_held >= values.count(side.max_bars):
        return "time"
    return None


def _read_levels(held, values, t, now, account):
    side = held.order.side
    if side.moving_stop is not None:
        held.moving_stops.append(values.at(side.moving_stop, t, now, account))
    if side.moving_target is not None:
        held.moving_target = values.at(side.moving_target, t, now, account)


def level_reached(d, bar):
    """The fill, if the bar reaches the stop or the target."""
    before, open_, best, worst, stop, target = bar
    if stop is not None and d * open_ <= d * stop:
        return Fill("stop", open_, "open")
    if target is not None and d * open_ >= d * target:
        return Fill("target", open_, "open", target, rested=d * before < d * target)
    if stop is not None and d * worst <= d * stop:
        return Fill("stop", stop, "inside")
    if target is not None and d * best >= d * target:
        return Fill("target", target, "inside", target, rested=True)
    return None
