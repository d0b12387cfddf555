"""One pass over the bars, with cash and units."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Side(NamedTuple):
    """A side of a strategy. Each part is a tree, or None if it is not declared."""

    direction: int
    enter: object
    exit: object = None
    stop: object = None
    target: object = None
    trail: object = None
    max_bars: object = None

    @property
    def parts(self):
        named = zip(self._fields[1:], self[1:], strict=True)
        return {name: tree for name, tree in named if tree is not None}


class Order(NamedTuple):
    side: Side
    stop: float | None
    target: float | None
    trail: float | None


@dataclass
class Trade:
    order: Order
    entry_bar: int
    entry_price: float
    units: float  # negative for a short
    equity_before: float
    best: float
    bars_held: int = 0
    exit_bar: int | None = None
    exit_price: float | None = None
    reason: str | None = None
    profit: float | None = None


@dataclass
class Account:
    fee: float
    slippage: float
    balance: float
    fees: float = 0.0
    held: Trade | None = None
    trades: list = field(default_factory=list)
    equity: list = field(default_factory=list)

    def enter(self, order, bar, price, signal_close):
        direction = order.side.direction
        price *= 1 + direction * self.slippage
        units = direction * self.balance / (price * (1 + self.fee))
        self.held = Trade(order, bar, price, units, self.balance, best=signal_close)
        self.pay_fee(price)

    def leave(self, bar, price, reason):
        trade = self.held
        if reason != "target":
            price *= 1 - trade.order.side.direction * self.slippage
        self.balance = self.worth(price)
        self.pay_fee(price)
        if self.balance <= 0:
            self.balance, reason = 0.0, "ruin"
        trade.exit_bar, trade.exit_price, trade.reason = bar, price, reason
        trade.profit = self.balance - trade.equity_before
        self.trades.append(trade)
        self.held = None

    def pay_fee(self, price):
        fee = abs(self.held.units) * price * self.fee
        self.balance -= fee
        self.fees += fee

    def worth(self, price):
        if self.held is None:
            return self.balance
        return self.balance + self.held.units * (price - self.held.entry_price)


def trade(sides, values, first, last, *, fee_bp, slippage_bp, capital=10_000.0):
    """The account after trading the bars from `first` to `last`. `values` is an Evaluation."""
    bars = values.bars
    account = Account(fee_bp / 10_000, slippage_bp / 10_000, capital)
    order = due = None
    for t in range(first, last + 1):
        open_, high, low, close = (bars[name][t] for name in ("open", "high", "low", "close"))
        if due:
            account.leave(t, open_, due)
        if order and account.balance > 0:
            account.enter(order, t, open_, bars["close"][t - 1])
        order = due = None

        if held := account.held:
            side = held.order.side
            held.bars_held += 1
            if fill := _level_reached(held, open_, high, low):
                account.leave(t, *fill)
            elif account.worth(close) <= 0:
                account.leave(t, close, "ruin")
            elif t == last:
                account.leave(t, close, "end")
            elif _is_true(side.exit, values, t):
                due = "signal"
            elif side.max_bars is not None and held.bars_held >= values.count(side.max_bars):
                due = "time"
            held.best = max(held.best, high) if side.direction > 0 else min(held.best, low)

        wanted = [order for side in sides if (order := _order(side, values, t))]
        order = wanted[0] if len(wanted) == 1 and (due or not account.held) else None
        account.equity.append(account.worth(close))
    return account


def _is_true(condition, values, t):
    return condition is not None and values(condition)[t] is True


def _order(side, values, t):
    """The order that a side wants at the close of bar t, if any."""
    if not _is_true(side.enter, values, t) or _is_true(side.exit, values, t):
        return None
    close, long = values.bars["close"][t], side.direction > 0
    sound = {
        "stop": lambda stop: stop < close if long else stop > close,
        "target": lambda target: target > close if long else target < close,
        "trail": lambda trail: trail > 0,
    }
    levels = {name: values(tree)[t] for name, tree in side.parts.items() if name in sound}
    if all(level is not None and sound[name](level) for name, level in levels.items()):
        return Order(side, *map(levels.get, sound))
    return None


def _level_reached(trade, open_, high, low):
    """The price and the reason, if the bar reaches the stop or the target."""
    side, stop, target, trail = trade.order
    stops = [] if stop is None else [stop]
    if side.direction > 0:
        stop = max(stops if trail is None else [*stops, trade.best - trail], default=None)
        lines = [
            (stop is not None and open_ <= stop, open_, "stop"),
            (target is not None and open_ >= target, open_, "target"),
            (stop is not None and low <= stop, stop, "stop"),
            (target is not None and high >= target, target, "target"),
        ]
    else:
        stop = min(stops if trail is None else [*stops, trade.best + trail], default=None)
        lines = [
            (stop is not None and open_ >= stop, open_, "stop"),
            (target is not None and open_ <= target, open_, "target"),
            (stop is not None and high >= stop, stop, "stop"),
            (target is not None and low <= target, target, "target"),
        ]
    return next(((price, reason) for applies, price, reason in lines if applies), None)
