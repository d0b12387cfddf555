"""A trade of many fills, in an instrument's units."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.reference.account import Trade
from tests.reference.orders import furthest


class Lot(NamedTuple):
    """Units that changed hands at one fill."""

    units: float
    price: float
    rate: float


@dataclass
class Position(Trade):
    """`units` are those that it still holds, and `entry_price` is their average price."""

    symbol: object = None
    tariff: object = None
    bought: list = field(default_factory=list)
    sold: list = field(default_factory=list)
    cost: float = 0.0  # of the units held, with their fees; for a short, what they brought in
    realized: float = 0.0
    rungs: list = field(default_factory=list)  # its orders for the next bar
    filled: dict = field(default_factory=dict)  # each rung's order, by its number

    @property
    def instrument(self):
        return self.symbol.instrument

    @property
    def units_bought(self):
        return sum(lot.units for lot in self.bought)

    def gain_in_money(self, units, price):
        return self.direction * self.instrument.value(units, price - self.entry_price)

    def buy(self, lot, fee):
        held = abs(self.units)
        if held:
            self.entry_price = _average([Lot(held, self.entry_price, 0), lot])
        self.units += self.direction * lot.units
        self.cost += self.instrument.value(lot.units, lot.price) + self.direction * fee
        self.bought.append(lot)

    def sell(self, lot):
        """Gives the gain."""
        gain = self.gain_in_money(lot.units, lot.price)
        self.realized += gain
        self.cost *= 1 - lot.units / abs(self.units)
        self.units -= self.direction * lot.units
        self.sold.append(lot)
        return gain

    def units_to_sell(self, share):
        """What a reduction sells, or None if that is all."""
        shares = share + sum(o.amount for o in self.filled.values() if o.action == "reduce")
        units = self.instrument.in_lots(share * self.units_bought)
        return None if shares >= 1 - 1e-9 or units >= abs(self.units) * (1 - 1e-12) else units

    def as_read(self, close):
        t = self.order.signal_bar if close is None else self.symbol.t
        spread = self.instrument.spread_at(self.symbol.bars, t)
        read = super().as_read(close)
        return read._replace(
            first_price=self.bought[0].price,
            last_price=self.bought[-1].price,
            adds=len(self.bought) - 1,
            reductions=len(self.sold),
            net_profit=self._net_profit(self.entry_price if close is None else close, spread),
            net_target=lambda profit: self._net_target(profit, spread),
        )

    def _net_profit(self, close, spread):
        d, terms = self.direction, self.instrument
        price = close * (1 - d * self.tariff.slippage) - d * terms.slippage
        fee = terms.fee(self.units, price, self.tariff.taker_fee, spread)
        return (d * (terms.value(self.units, price) - self.cost) - fee) / self.cost

    def _net_target(self, profit, spread):
        """The commission is the rate's or the least, whichever is more, so the further price."""
        d, terms, units = self.direction, self.instrument, abs(self.units)
        wanted = self.cost * (1 + d * profit) + d * terms.value(units, spread / 2)
        by_rate = (wanted + d * units * terms.fee_per_unit) / (1 - d * self.tariff.maker_fee)
        by_least = wanted + d * terms.min_fee if terms.min_fee > 0 else None
        return furthest(d, [by_rate, by_least]) / terms.value(units, 1)

    def record(self):
        first, value = self.bought[0].price, self.instrument.value
        paid = sum(value(lot.units, lot.price) * (1 + lot.rate) for lot in self.bought)
        return super().record() | {
            "entry_price": _average(self.bought),
            "exit_price": _average(self.sold),
            "units": self.units_bought,
            "size": paid / self.equity_before,
            "best": max(self.direction * (price / first - 1) for price in self.known),
            "worst": min(self.direction * (price / first - 1) for price in self.possible),
        }


def _average(lots):
    return sum(lot.units * lot.price for lot in lots) / sum(lot.units for lot in lots)
