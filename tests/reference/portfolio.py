"""Several symbols in one account: one pass over the union of their times.

Every fill goes through `Portfolio.deal`, and every position and order is priced by `value`.
"""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from tests.reference.account import Tariff, Trade
from tests.reference.orders import Fill, first_fill, furthest, place_orders
from tests.reference.trading import (
    as_paid,
    cooldown,
    due_exit,
    go_through_bar,
    read_at_close,
    read_at_fill,
)

LEAST_SHARE = 0.1  # of what an order wants


class Deal(NamedTuple):
    """A row of `result.fills`."""

    symbol: str
    time: int
    side: str
    kind: str
    units: float
    price: float
    fee: float


class Symbol:
    """One symbol's bars, orders and position. Bars are counted as its own."""

    def __init__(self, name, values, warmup, start, end):
        self.name, self.values, self.bars = name, values, values.bars
        self.first = max(warmup, bisect_left(self.bars["time"], start))
        self.last = bisect_right(self.bars["time"], end) - 1
        self.t = self.first - 1  # its latest bar
        self.next_signal = self.first
        self.orders, self.held, self.due = [], None, None
        self.entry = None  # the fill that opened the position on this bar
        self.mark = None  # the price at which the position is valued
        self.trades = []
        self.claims = []  # (bar, "whole", "cut", "no_slot" or "no_money") for each signal

    def has_next_bar_at(self, time):
        return self.t < self.last and self.bars["time"][self.t + 1] == time

    def now(self, column):
        return self.bars[column][self.t]

    def count(self, outcome):
        return sum(what == outcome for _, what in self.claims)

    def value(self, units, price):
        return abs(units) * price


class Portfolio(Tariff):
    def __init__(self, sides, symbols, times, max_positions, **costs):
        super().__init__(**costs)
        self.sides, self.symbols, self.times = sides, symbols, times
        self.max_positions = max_positions
        self.balance, self.ruined = self.capital, False
        self.trades, self.deals = [], []  # both as they happened
        self.equity, self.positions = [], []  # at each close; positions are directions by name
        self.bars_exposed = 0

    @property
    def holders(self):
        return [symbol for symbol in self.symbols if symbol.held]

    def worth(self):
        gains = (s.held.units * (s.mark - s.held.entry_price) for s in self.holders)
        return self.balance + sum(gains)

    def step(self, time):
        acting = [s for s in self.symbols if s.has_next_bar_at(time) and not self.ruined]
        for symbol in acting:
            symbol.t, symbol.entry = symbol.t + 1, None
        for symbol in acting:
            self.at_open(symbol)
        if not self.ruined:
            equity = self.worth()
            self.claim([s for s in acting if s.orders and not s.held], equity)
            for symbol in acting:
                self.enter(symbol, equity)
        self.bars_exposed += bool(self.holders)
        for symbol in acting:
            self.in_bar(symbol)
        for symbol in acting:
            if symbol.held and symbol.t == symbol.last:
                self.leave(symbol, Fill("end", symbol.mark, "close"))
        if self.worth() <= 0:
            for symbol in self.holders:
                self.leave(symbol, Fill("ruin", symbol.mark, "close"))
        self.equity.append(self.worth())
        self.positions.append({symbol.name: symbol.held.direction for symbol in self.holders})
        for symbol in acting:
            self.read_rules(symbol)

    def at_open(self, symbol):
        # A filler has no open to speak of, so its position stands as at the last close.
        if not symbol.held or symbol.now("halted"):
            return
        self.hold_between_bars(symbol)
        symbol.mark = symbol.now("open")
        if symbol.due:
            self.leave(symbol, due_exit(symbol.held, symbol.due, symbol.mark))

    def claim(self, signals, equity):
        """Leaves each symbol the orders that found a slot and money, at the sizes that they got."""
        slots = self.max_positions - len(self.holders)
        tied = sum(s.value(s.held.units, s.mark) / s.held.order.leverage for s in self.holders)
        for symbol in sorted(signals, key=_turn):
            wanted, symbol.orders = symbol.orders, []
            if slots <= 0:
                symbol.claims.append((symbol.t, "no_slot"))
                continue
            for order in wanted if equity > 0 else []:
                room = (equity - tied) * order.leverage / equity
                if room >= LEAST_SHARE * order.size:
                    symbol.orders.append(order._replace(size=min(order.size, room)))
            if not symbol.orders:
                symbol.claims.append((symbol.t, "no_money"))
                continue
            slots -= 1
            tied += max(order.size * equity / order.leverage for order in symbol.orders)
            lost = sum(o.size for o in wanted) - sum(o.size for o in symbol.orders)
            symbol.claims.append((symbol.t, "cut" if lost > 1e-9 else "whole"))

    def enter(self, symbol, equity):
        if symbol.held or symbol.now("halted"):
            return
        if not (filled := first_fill(symbol.orders, symbol.bars, symbol.t)):
            return
        order, symbol.entry = filled
        direction = order.side.direction
        fill = as_paid(symbol.entry, symbol.now("close"), self.close_fills)
        price, rate = self.terms(direction, fill)
        units = direction * order.size * equity / (symbol.value(1, price) * (1 + rate))
        symbol.held = Trade.opened(order, symbol.t, fill, price, units, equity)
        self.deal(symbol, "entry", units, price, rate)
        read_at_fill(symbol.held, symbol.values)

    def in_bar(self, symbol):
        if not (held := symbol.held):
            return
        if symbol.now("halted"):
            self.hold_between_bars(symbol)
        self.hold(symbol, symbol.now("open"), symbol.now("end_time") - symbol.now("time"))
        symbol.mark = symbol.now("close")
        symbol.next_signal = symbol.t + cooldown(held, symbol.values)
        if fill := go_through_bar(held, symbol.bars, symbol.t, symbol.entry, self.close_fills):
            self.leave(symbol, fill)

    def read_rules(self, symbol):
        if symbol.held:
            reason = read_at_close(symbol.held, symbol.values, symbol.t)
            symbol.due = symbol.due or reason
        symbol.orders = []
        if (symbol.due or not symbol.held) and symbol.next_signal <= symbol.t < symbol.last:
            usual_size = 1 / self.max_positions
            symbol.orders = place_orders(self.sides, symbol.values, symbol.t, usual_size)

    def leave(self, symbol, fill):
        trade = symbol.held
        price, rate = self.terms(-trade.direction, fill)
        self.deal(symbol, "exit", trade.units, price, rate)
        gain = trade.units * (price - trade.entry_price)
        self.balance += gain
        trade.close(symbol.t, fill, price)
        trade.profit = gain - trade.fees - trade.holding_cost
        symbol.held = symbol.due = None
        if not self.holders and self.balance <= 0:
            before = self.balance - trade.profit  # the capital, and all the earlier profits
            trade.profit = -before if before > 0 else max(trade.profit, 0.0)
            self.balance, self.ruined, trade.reason = 0.0, True, "ruin"
        self.trades.append(trade)
        symbol.trades.append(trade)

    def deal(self, symbol, kind, units, price, rate):
        fee = symbol.value(units, price) * rate
        self.balance -= fee
        symbol.held.fees += fee
        side = "long" if symbol.held.direction > 0 else "short"
        self.deals.append(Deal(symbol.name, symbol.now("time"), side, kind, abs(units), price, fee))

    def hold_between_bars(self, symbol):
        bars, t = symbol.bars, symbol.t
        self.hold(symbol, bars["close"][t - 1], bars["time"][t] - bars["end_time"][t - 1])

    def hold(self, symbol, price, nanoseconds):
        cost = self.holding_cost(symbol.held, price, nanoseconds)
        self.balance -= cost
        symbol.held.holding_cost += cost

    def listed_trades(self):
        """Each trade after its symbol, by entry time and name."""
        pairs = [(symbol, trade) for symbol in self.symbols for trade in symbol.trades]
        return sorted(pairs, key=lambda pair: pair[0].bars["time"][pair[1].entry_bar])

    def listed_deals(self):
        """By time and name, and then as they happened."""
        return sorted(self.deals, key=lambda deal: (deal.time, deal.symbol))


def trade_portfolio(sides, universe, start, end, *, max_positions, warmup=None, **costs):
    """The account after trading from the time `start` to the time `end`, both included.

    `universe` has an Evaluation for each name. `warmup` is a search's, in place of the trees' own.
    """
    if warmup is None:
        values = next(iter(universe.values()))
        warmup = max(values.warmup(tree) for side in sides for tree in side.parts.values())
    symbols = [Symbol(name, universe[name], warmup, start, end) for name in sorted(universe)]
    warm = [s.bars["time"][warmup] for s in symbols if warmup < len(s.bars["time"])]
    start = max(start, min(warm, default=end + 1))
    times = sorted({time for s in symbols for time in s.bars["time"] if start <= time <= end})
    account = Portfolio(sides, symbols, times, max_positions, **costs)
    for time in times:
        account.step(time)
    return account


def _turn(symbol):
    priority = furthest(1, [order.priority for order in symbol.orders])
    return priority is None, -(priority or 0.0), symbol.name
