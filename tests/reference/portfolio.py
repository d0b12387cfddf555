"""One account of one symbol or of several: one pass over the union of their times.

`Portfolio.step` has the steps of a bar, and every fill goes through `Portfolio.deal`.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.reference.account import Tariff
from tests.reference.expressions import subtrees
from tests.reference.instruments import Instrument
from tests.reference.orders import Fill, first_fill, furthest, place_orders
from tests.reference.position import Lot, Position
from tests.reference.rungs import adds_at_worst, place_rungs, rung_fills
from tests.reference.trading import (
    as_paid,
    as_received,
    cooldown,
    due_exit,
    finish_bar,
    level_reached,
    meet_bar,
    read_at_close,
    read_at_fill,
)

DAY_RETURN = "account.day_return "  # and a zone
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

    def __init__(self, name, values, instrument, warmup, start, end):
        self.name, self.values, self.bars = name, values, values.bars
        self.instrument, self.value = instrument, instrument.value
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

    def meet_bar(self):
        """The bar as its position meets it, and the fill at the stop or the target, if any."""
        bar = meet_bar(self.held, self.bars, self.t, self.entry, self.instrument)
        return bar, None if self.now("halted") else level_reached(self.held.direction, bar)

    def live_rungs(self):
        if self.now("halted") or (self.entry and self.entry.when != "open"):
            return []
        return [o for o in self.held.rungs if o.action == "reduce" or not self.entry]

    def last_trade(self):
        last = self.trades[-1] if self.trades else None
        losses = takewhile(lambda trade: trade.profit < 0, reversed(self.trades))
        return {
            "last_trade.losing_streak": len(list(losses)),
            "last_trade.profit": last and last.profit / last.equity_before,
            "last_trade.bars_ago": self.t - last.exit_bar if last else math.inf,
        }


class Portfolio(Tariff):
    def __init__(self, sides, symbols, times, max_positions, **costs):
        super().__init__(**costs)
        self.sides, self.symbols, self.times = sides, symbols, times
        self.max_positions = max_positions
        self.fills_at_close = sides[0].fill == "close"
        self.balance, self.peak, self.ruined = self.capital, self.capital, False
        self.trades, self.deals = [], []  # both as they happened
        self.equity, self.positions = [], []  # at each close; positions are directions by name
        self.bars_exposed = 0
        self.seen = Counter()  # what has happened, in words, for a test to know what it covers
        names = {part for side in sides for tree in side.trees for part in subtrees(tree)}
        self.day_returns = [n for n in names if isinstance(n, str) and n.startswith(DAY_RETURN)]

    @property
    def holders(self):
        return [symbol for symbol in self.symbols if symbol.held]

    def worth(self):
        return self.balance + sum(s.held.gain_in_money(s.held.units, s.mark) for s in self.holders)

    def step(self, time):
        acting = [s for s in self.symbols if s.has_next_bar_at(time) and not self.ruined]
        for symbol in acting:
            symbol.t, symbol.entry = symbol.t + 1, None
            self.carry_to_open(symbol)
        self.trade_orders(acting, "open")
        self.bars_exposed += bool(self.holders)
        in_bar = [symbol for symbol in acting if symbol.held]
        for symbol in in_bar:
            self.hold_in_bar(symbol, symbol.held.units)
        liquidated = self.liquidated(in_bar)
        for symbol in in_bar:
            self.in_bar(symbol, symbol in liquidated)
        for symbol in acting:
            if symbol.held and symbol.t == symbol.last:
                self.leave(symbol, Fill("end", symbol.mark, "close"))
        self.end_if_ruined()
        account = self.figures(time)
        for symbol in acting:
            self.read_rules(symbol, account | symbol.last_trade())
        if self.fills_at_close:
            self.trade_orders(acting, "close")
            self.end_if_ruined()
        self.equity.append(self.worth())
        self.peak = max(self.peak, self.worth())
        self.positions.append({symbol.name: symbol.held.direction for symbol in self.holders})

    def carry_to_open(self, symbol):
        if not (held := symbol.held):
            return
        # A filler has no open to speak of, so its position stands as at the last close.
        if not symbol.now("halted"):
            self.hold_between_bars(symbol)
            symbol.mark = symbol.now("open")
        rate = symbol.instrument.funding_at(symbol.bars, symbol.t)
        self.pay_for_holding(held, held.direction * rate * symbol.value(held.units, symbol.mark))

    def trade_orders(self, acting, when):
        """Steps 1 to 3, at the opens or at the closes."""
        for symbol in acting:
            if symbol.held and not symbol.now("halted"):
                self.sell_at_market(symbol, when)
        if self.ruined:
            return
        equity = self.worth()
        tied = sum(s.value(s.held.units, s.mark) * s.held.order.tied for s in self.holders)
        free = self.claim_for_adds([s for s in acting if s.held], equity - tied, when)
        self.claim_for_entries([s for s in acting if s.orders and not s.held], equity, free)
        for symbol in acting:
            if symbol.held and when == "close":
                self.add_at_close(symbol)
            elif not symbol.held and not symbol.now("halted"):
                self.enter(symbol, equity, when)
            symbol.orders = []

    def sell_at_market(self, symbol, when):
        held = symbol.held
        if symbol.due:
            self.leave(symbol, due_exit(held, symbol.due, symbol.mark)._replace(when=when))
            return
        for order in [o for o in held.rungs if (o.action, o.kind) == ("reduce", "market")]:
            held.rungs.remove(order)
            if self.reduce(symbol, order, Fill("market", symbol.mark, when)):
                self.leave(symbol, due_exit(held, "signal", symbol.mark)._replace(when=when))
                return

    def claim_for_adds(self, holders, free, when):
        """Fixes the adds' units, drops those that get none, and gives the money that is left."""
        waiting = [
            (symbol, order)
            for symbol in holders
            for order in symbol.held.rungs
            if order.action == "add" and (when == "open" or order.kind == "market")
        ]
        for symbol, order in sorted(waiting, key=lambda p: abs(p[1].expected / p[1].placed_at - 1)):
            held, each = symbol.held, symbol.value(1, order.expected)
            wanted = order.amount * held.bought[0].units * each
            value = _granted(symbol, wanted, free / held.order.tied, order.expected)
            place = held.rungs.index(order)
            if value:
                units = symbol.instrument.in_lots(value / each)
                held.rungs[place] = order._replace(units=units)
                free -= units * each * held.order.tied
            else:
                del held.rungs[place]
            self.seen[f"add {'whole' if value == wanted else 'cut' if value else 'dropped'}"] += 1
        return free

    def claim_for_entries(self, signals, equity, free):
        """Leaves each symbol the orders that found a slot and money, at the sizes that they got."""
        slots = self.max_positions - len(self.holders)
        for symbol in sorted(signals, key=_turn):
            wanted, symbol.orders, outcome = symbol.orders, [], "whole"
            if slots <= 0:
                symbol.claims.append((symbol.t, "no_slot"))
                continue
            for order in wanted if equity > 0 else []:
                each = symbol.value(1, order.expected)
                asked = order.size * equity if order.units is None else order.units * each
                asked = min(asked, equity / order.tied)
                if value := _granted(symbol, asked, free / order.tied, order.expected):
                    units = order.units and symbol.instrument.in_lots(value / each)
                    symbol.orders.append(order._replace(size=value / equity, units=units))
                outcome = "cut" if asked - value > 1e-9 * equity else outcome
            symbol.claims.append((symbol.t, outcome if symbol.orders else "no_money"))
            if symbol.orders:
                slots -= 1
                free -= max(order.size * equity * order.tied for order in symbol.orders)

    def enter(self, symbol, equity, when):
        if not symbol.orders:
            return
        if when == "close":
            order, fill = symbol.orders[0], Fill("market", symbol.now("close"), "close")
        elif filled := first_fill(symbol.orders, symbol.bars, symbol.t):
            order, fill = filled
        else:
            return
        paid = as_paid(fill, symbol.now("close"), self.close_fills)
        price, rate = self.terms(order.side.direction, paid, symbol.instrument.slippage)
        affordable = order.size * equity / (symbol.value(1, price) * (1 + rate))
        if not (units := order.units or symbol.instrument.in_lots(affordable)):
            return
        held = symbol.held = Position.opened(order, symbol.t, paid, price, 0.0, equity)
        held.symbol, held.tariff, symbol.entry, symbol.mark = symbol, self, fill, fill.price
        self.deal(symbol, "entry", units, paid)
        read_at_fill(held, symbol.values)
        reading = order.signal_bar, held.as_read(None), order.account, fill.price
        held.rungs = [o for o in place_rungs(held, symbol.values, *reading) if o.kind != "market"]
        if when == "open":  # adds wait for the first close
            held.rungs = [o for o in held.rungs if o.action == "reduce"]

    def add_at_close(self, symbol):
        """On a filler, these orders lapse, as does any market reduction."""
        held = symbol.held
        for order in [o for o in held.rungs if o.kind == "market"]:
            held.rungs.remove(order)
            if not symbol.now("halted"):
                self.add(symbol, order, Fill("market", symbol.mark, "close"))

    def liquidated(self, in_bar):
        """Those that the broker ends, if the account is under its margin at the bar's worst."""
        equity, margin = self.balance, 0.0
        trading = [symbol for symbol in in_bar if not symbol.now("halted")]
        for symbol in self.holders:
            held, worst, units = symbol.held, symbol.mark, abs(symbol.held.units)
            if symbol in trading:
                bar, ending = symbol.meet_bar()
                worst = _at_worst(bar, ending).price
                for order, fill in adds_at_worst(symbol.live_rungs(), held.direction, bar, ending):
                    lot, fee = self.quote(symbol, held.direction, order.units, fill)
                    equity += held.direction * symbol.value(lot.units, worst - lot.price) - fee
                    units += lot.units
            equity += held.gain_in_money(held.units, worst)
            margin += symbol.value(units, worst) * (symbol.instrument.maintenance_margin or 0.0)
        exposed = [s for s in trading if s.instrument.maintenance_margin is not None]
        return exposed if equity <= margin else []

    def in_bar(self, symbol, is_liquidated):
        held, (bar, ending) = symbol.held, symbol.meet_bar()
        if symbol.now("halted"):
            self.hold_between_bars(symbol)
        symbol.mark = symbol.now("close")
        symbol.next_signal = symbol.t + cooldown(held, symbol.values)
        line = "e" if ending is None else "c" if ending.kind == "stop" else "d"
        filling = adds_at_worst if is_liquidated else rung_fills
        fills = filling(symbol.live_rungs(), held.direction, bar, ending)
        if is_liquidated:
            line, ending = "liquidation", _at_worst(bar, ending)
        for order, fill in fills:
            self.seen[f"{order.kind} {order.action}, {'b' if fill.when == 'open' else line}"] += 1
            if order.action == "add":
                self.add(symbol, order, as_paid(fill, symbol.mark, self.close_fills))
                self.hold_in_bar(symbol, order.units)
                continue
            sale = as_received(held.direction, fill, symbol.mark, self.close_fills)
            if self.reduce(symbol, order, sale):
                ending = fill._replace(kind="target")
                break
        if fill := finish_bar(held, symbol.bars, symbol.t, bar, ending, self.close_fills):
            self.leave(symbol, fill)

    def end_if_ruined(self):
        if self.worth() <= 0:
            for symbol in self.holders:
                self.leave(symbol, Fill("ruin", symbol.mark, "close"))

    def figures(self, time):
        equity = self.worth()
        figures = {
            "account.equity": equity,
            "account.drawdown": 1 - equity / max(self.peak, equity),
            "account.positions": len(self.holders),
        }
        for name in self.day_returns:
            zone = ZoneInfo(name.removeprefix(DAY_RETURN))
            today, closes = _date(time, zone), reversed(range(len(self.equity)))
            earlier = (self.equity[u] for u in closes if _date(self.times[u], zone) < today)
            before = next(earlier, self.capital)
            figures[name] = equity / before - 1 if before else None
        return figures

    def read_rules(self, symbol, account):
        t, values, close = symbol.t, symbol.values, symbol.now("close")
        if held := symbol.held:
            reason = read_at_close(held, values, t, account)
            symbol.due = symbol.due or reason
            reading = t, held.as_read(close), account, close
            held.rungs = [] if symbol.due else place_rungs(held, values, *reading)
        symbol.orders = []
        if (symbol.due or not held) and symbol.next_signal <= t < symbol.last:
            terms = 1 / self.max_positions, account, symbol.instrument
            symbol.orders = place_orders(self.sides, values, t, *terms)

    def add(self, symbol, order, fill):
        self.deal(symbol, "add", order.units, fill)
        symbol.held.filled[order.number] = order

    def reduce(self, symbol, order, fill):
        """Gives True, and leaves the sale to the caller, if this reduction ends the trade."""
        units = symbol.held.units_to_sell(order.amount)
        if units:
            self.deal(symbol, "reduce", units, fill)
            symbol.held.filled[order.number] = order
        else:
            self.seen[f"{order.kind} reduce of {'all' if units is None else 'no lot'}"] += 1
        return units is None

    def leave(self, symbol, fill):
        trade = symbol.held
        self.deal(symbol, "exit", abs(trade.units), fill)
        trade.close(symbol.t, fill, trade.sold[-1].price)
        trade.profit = trade.realized - trade.fees - trade.holding_cost
        symbol.held = symbol.due = None
        if not self.holders and self.balance <= 0:
            before = self.balance - trade.profit  # the capital, and all the earlier profits
            trade.profit = -before if before > 0 else max(trade.profit, 0.0)
            self.balance, self.ruined, trade.reason = 0.0, True, "ruin"
        self.trades.append(trade)
        symbol.trades.append(trade)

    def quote(self, symbol, buying, units, fill):
        """What a fill comes to, and its fee."""
        terms = symbol.instrument
        price, rate = self.terms(buying, fill, terms.slippage)
        spread = terms.spread_at(symbol.bars, symbol.t if fill.when == "close" else symbol.t - 1)
        return Lot(units, price, rate), terms.fee(units, price, rate, spread)

    def deal(self, symbol, kind, units, fill):
        held, grows = symbol.held, kind in ("entry", "add")
        lot, fee = self.quote(symbol, held.direction if grows else -held.direction, units, fill)
        if grows:
            held.buy(lot, fee)
        else:
            self.balance += held.sell(lot)
        self.balance -= fee
        held.fees += fee
        side = "long" if held.direction > 0 else "short"
        self.deals.append(Deal(symbol.name, symbol.now("time"), side, kind, units, lot.price, fee))
        self.seen[" ".join((side, kind, *fill.describe()))] += 1

    def hold_between_bars(self, symbol):
        bars, t, held = symbol.bars, symbol.t, symbol.held
        value = symbol.value(held.units, bars["close"][t - 1])
        length = bars["time"][t] - bars["end_time"][t - 1]
        self.pay_for_holding(held, self.holding_cost(held.direction, value, length))

    def hold_in_bar(self, symbol, units):
        value, held = symbol.value(units, symbol.now("open")), symbol.held
        length = symbol.now("end_time") - symbol.now("time")
        self.pay_for_holding(held, self.holding_cost(held.direction, value, length))

    def pay_for_holding(self, held, cost):
        self.balance -= cost
        held.holding_cost += cost

    def listed_trades(self):
        """Each trade after its symbol, by entry time and name."""
        pairs = [(symbol, trade) for symbol in self.symbols for trade in symbol.trades]
        return sorted(pairs, key=lambda pair: pair[0].bars["time"][pair[1].entry_bar])

    def listed_deals(self):
        """By time and name, and then as they happened."""
        return sorted(self.deals, key=lambda deal: (deal.time, deal.symbol))


def trade_portfolio(
    sides, universe, start, end, *, max_positions, warmup=None, instruments=None, **costs
):
    """The account after trading from the time `start` to the time `end`, both included.

    `universe` has an Evaluation for each name. `warmup` is a search's, in place of the trees' own.
    `instruments` has a table of keys for any of the names, which is laid over that of "*".
    """
    if warmup is None:
        values = next(iter(universe.values()))
        warmup = max(values.warmup(tree) for side in sides for tree in side.trees)
    tables = instruments or {}
    terms = {name: Instrument(**tables.get("*", {}) | tables.get(name, {})) for name in universe}
    symbols = [Symbol(n, universe[n], terms[n], warmup, start, end) for n in sorted(universe)]
    warm = [s.bars["time"][warmup] for s in symbols if warmup < len(s.bars["time"])]
    start = max(start, min(warm, default=end + 1))
    times = sorted({time for s in symbols for time in s.bars["time"] if start <= time <= end})
    account = Portfolio(sides, symbols, times, max_positions, **costs)
    for time in times:
        account.step(time)
    return account


def _granted(symbol, wanted, room, price):
    """The value that an order gets, which is 0 if it is dropped."""
    value = min(wanted, room)
    is_enough = value >= LEAST_SHARE * wanted
    return value if is_enough and symbol.instrument.in_lots(value / symbol.value(1, price)) else 0.0


def _at_worst(bar, ending):
    if ending and (ending.kind == "stop" or ending.when == "open"):
        return Fill("liquidation", ending.price, ending.when)
    return Fill("liquidation", bar.worst, "inside")


def _date(time, zone):
    return datetime.fromtimestamp(time // 10**9, zone).date()


def _turn(symbol):
    priority = furthest(1, [order.priority for order in symbol.orders])
    return priority is None, -(priority or 0.0), symbol.name
