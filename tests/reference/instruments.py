"""A broker's terms for one symbol."""

import math
from itertools import chain
from typing import NamedTuple

FORGIVEN = 1e-9  # of a lot or a tick


class Instrument(NamedTuple):
    multiplier: float = 1.0
    lot: float | None = None
    margin: float | None = None
    maintenance_margin: float | None = None
    fee_per_unit: float = 0.0
    min_fee: float = 0.0
    spread: float | str = 0.0
    spread_unit: float | None = None
    funding: str | None = None
    tick: float | None = None
    slippage_ticks: float = 0.0

    @property
    def slippage(self):
        """In price."""
        return self.slippage_ticks * (self.tick or 0.0)

    def value(self, units, price):
        return abs(units) * self.multiplier * price

    def in_lots(self, units):
        return math.floor(units / self.lot + FORGIVEN) * self.lot if self.lot else units

    def on_tick(self, price, close):
        """The nearest tick on the far side from the close, as a file of prices would spell it."""
        if price is None or not self.tick:
            return price
        ticks = price / self.tick
        whole = math.ceil(ticks - FORGIVEN) if price > close else math.floor(ticks + FORGIVEN)
        return round(whole * self.tick, 12)

    def spread_at(self, bars, t):
        if not isinstance(self.spread, str):
            return self.spread
        column = bars[self.spread]
        latest_first = chain((column[earlier] for earlier in range(t, -1, -1)), column)
        known = next((value for value in latest_first if value is not None), 0.0)
        return known * (self.spread_unit or 1)

    def funding_at(self, bars, t):
        return (self.funding and bars[self.funding][t]) or 0.0

    def fee(self, units, price, rate, spread):
        commission = self.value(units, price) * rate + abs(units) * self.fee_per_unit
        if self.min_fee > 0:
            commission = max(commission, self.min_fee)
        return commission + self.value(units, spread / 2)


PLAIN = Instrument()
