"""Cash and units: what a fill and the time held do to an account."""

from dataclasses import dataclass, field

from tests.reference.expressions import OpenTrade

NANOSECONDS_A_YEAR = 365.25 * 86_400 * 1e9


@dataclass
class Trade:
    order: object
    entry_bar: int
    entry_price: float
    units: float  # negative for a short
    equity_before: float
    trailed: float  # the price that a trail hangs from
    best_price: float
    fills: list  # how it came in and went out, in words
    known: list  # prices that it saw
    possible: list  # prices that it may have seen
    moving_stops: list = field(default_factory=list)
    moving_target: float | None = None
    bars_held: int = 0
    fees: float = 0.0
    holding_cost: float = 0.0
    exit_bar: int | None = None
    exit_price: float | None = None
    reason: str | None = None
    profit: float | None = None

    @classmethod
    def opened(cls, order, bar, fill, price, units, equity):
        """`price` is the fill's, with slippage."""
        prices = {"best_price": price, "known": [price], "possible": [price]}
        return cls(
            order, bar, price, units, equity, order.expected, fills=[fill.describe()], **prices
        )

    def close(self, bar, fill, price):
        self.exit_bar, self.exit_price, self.reason = bar, price, fill.kind
        self.fills.append(fill.describe())
        self.known.append(price)
        self.possible.append(price)

    @property
    def direction(self):
        return self.order.side.direction

    def gain(self, price):
        return self.direction * (price / self.entry_price - 1)

    def as_read(self, close):
        """What the rules see of it at a close, or with None at its fill."""
        price, profit = self.entry_price, 0.0 if close is None else self.gain(close)
        figures = price, self.bars_held, self.best_price, profit, price, price
        return OpenTrade(self.order.signal_bar, *figures, account_at_signal=self.order.account)

    def record(self):
        """Its numbers, named as in `result.trades`."""
        plain = "entry_price", "exit_price", "fees", "holding_cost", "profit"
        return {
            **{name: getattr(self, name) for name in plain},
            **{name: getattr(self.order, name) for name in ("stop", "target", "size")},
            "units": abs(self.units),
            "return": self.profit / self.equity_before,
            "bars": self.bars_held,
            "best": max(map(self.gain, self.known)),
            "worst": min(map(self.gain, self.possible)),
        }


class Tariff:
    """The costs, and the money to start with."""

    def __init__(
        self,
        *,
        fee_bp,
        slippage_bp,
        maker_fee_bp=None,
        taker_fee_bp=None,
        long_rate_pct=0.0,
        short_rate_pct=0.0,
        capital=10_000.0,
        close_fills=False,
    ):
        self.close_fills = close_fills
        self.maker_fee = (fee_bp if maker_fee_bp is None else maker_fee_bp) / 10_000
        self.taker_fee = (fee_bp if taker_fee_bp is None else taker_fee_bp) / 10_000
        self.slippage = slippage_bp / 10_000
        self.rates = {1: long_rate_pct / 100, -1: short_rate_pct / 100}
        self.capital = capital

    def terms(self, buying, fill, more_slippage=0.0):
        """The price and the fee of a fill. `buying` is 1, or -1 for selling."""
        if fill.rested:
            return fill.price, self.maker_fee
        price = fill.price * (1 + buying * self.slippage) + buying * more_slippage
        if fill.limit is not None:
            price = min(price, fill.limit) if buying > 0 else max(price, fill.limit)
        return price, self.taker_fee

    def holding_cost(self, direction, value, nanoseconds):
        return value * self.rates[direction] * nanoseconds / NANOSECONDS_A_YEAR


class Account(Tariff):
    """One position at a time."""

    def __init__(self, **costs):
        super().__init__(**costs)
        self.balance = self.capital
        self.held = None
        self.trades, self.equity = [], []

    def enter(self, order, bar, fill):
        direction = order.side.direction
        price, fee = self.terms(direction, fill)
        units = direction * order.size * self.balance / (price * (1 + fee))
        self.held = Trade.opened(order, bar, fill, price, units, self.balance)
        self.pay_fee(price, fee)

    def leave(self, bar, fill):
        trade = self.held
        price, fee = self.terms(-trade.direction, fill)
        self.balance = self.worth(price)
        self.pay_fee(price, fee)
        trade.close(bar, fill, price)
        if self.balance <= 0:
            self.balance, trade.reason = 0.0, "ruin"
        trade.profit = self.balance - trade.equity_before
        self.trades.append(trade)
        self.held = None

    def pay_fee(self, price, rate):
        fee = abs(self.held.units) * price * rate
        self.balance -= fee
        self.held.fees += fee

    def hold(self, price, nanoseconds):
        cost = self.holding_cost(self.held.direction, abs(self.held.units) * price, nanoseconds)
        self.balance -= cost
        self.held.holding_cost += cost

    def worth(self, price):
        if self.held is None:
            return self.balance
        return self.balance + self.held.units * (price - self.held.entry_price)
