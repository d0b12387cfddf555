"""What the broker is given at each bar, and what it remembers from one bar to the next."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.records import FILL, TRADE, FillKind, Reason, Records
from ohlcv.instruments import Instrument
from strategy.rules import Rung

BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END, BY_LIQUIDATION = map(int, Reason)
ENTRY, ADD, REDUCE, EXIT = map(int, FillKind)
NOT_DUE = -1
FOREVER = 2.0**40  # bars

# The kinds of entry order, by the way that the price must go to reach one.
MARKET, STOP, LIMIT = 0.0, 1.0, -1.0


class Terms(NamedTuple):
    """`Costs` as fractions, and a symbol's `Instrument` in the broker's own money and units.

    Money is counted in capitals, and a unit is worth its price. What the instrument lacks is 0.
    """

    maker_fee: float
    taker_fee: float
    slippage: float
    long_rate: float
    short_rate: float
    close_fills: bool
    unit: float  # how many units one of the instrument's is
    lot: float
    margin: float
    maintenance: float
    unit_fee: float
    min_fee: float
    half_spread: float  # as it is for a fill now
    tick: float
    tick_slippage: float  # in price


class Bar(NamedTuple):
    """A bar as `tradable_prices` has it: a filler has no open, and reaches no price."""

    number: int
    open: float
    high: float
    low: float
    close: float
    previous_close: float
    accrued_at_open: float  # see `Accrual`
    accrued_at_close: float
    before: int  # the bar whose close comes before its open; its own in a `closing_bar`


class Reading(NamedTuple):
    """What the strategy says of the open position at a close. A missing level is NaN."""

    exit: bool
    moving_stop: float
    moving_target: float


# A side's entry order, as the strategy gave it at the signal. Its prices are not signed, and a
# level that the side lacks is infinitely far. All are floats, since generated code writes them.
ORDER = np.dtype(
    [
        ("kind", "f8"),
        ("price", "f8"),
        ("share", "f8"),  # the side's `size`, a name that NumPy's records keep for themselves
        ("stop", "f8"),
        ("target", "f8"),
        ("trail", "f8"),
        ("max_bars", "f8"),
        ("cooldown", "f8"),
        # These five count only where orders claim money.
        ("priority", "f8"),
        ("leverage", "f8"),
        ("units", "f8"),  # of the instrument, or 0 to go by the share
        ("wanted", "f8"),  # the share before it was cut
        ("fixed_units", "f8"),  # the broker's units for those, once they are cut
        ("placed", "f8"),  # whether it is live for the next bar
    ]
)

# An add or a reduction. As with an ORDER, its price is not signed and generated code writes to it.
RUNG = np.dtype(
    [
        ("when", "f8"),
        ("price", "f8"),
        ("amount", "f8"),  # an add's multiple, or a reduction's share
        ("adds", "f8"),
        ("kind", "f8"),
        ("placed", "f8"),
        ("units", "f8"),  # that an add has claimed
        ("filled", "f8"),  # in this trade
    ]
)

ACCOUNT = np.dtype(
    [
        ("cash", "f8"),  # the capital, with the profits of the trades that have ended
        ("scale", "f8"),  # the share of the capital that a cash of 1 stands for
        ("positions", "i8"),  # that are open
        ("trades", "i8"),  # that have ended
        ("ruined", "i8"),
        ("entries", "i8"),  # these two are counted only in a replay
        ("fills", "i8"),
    ]
)

# Prices are signed. Closing a position sets its side to 0, and leaves the rest as it last was.
POSITION = np.dtype(
    [
        ("symbol", "i8"),
        ("trade", "i8"),  # its row in a replay
        ("side", "i8"),
        ("units", "f8"),
        ("signal_bar", "i8"),
        ("entry_bar", "i8"),
        ("entry_price", "f8"),  # the average of the units held, slippage included
        ("first_price", "f8"),
        ("entry_fee", "f8"),  # a rate
        ("equity_before", "f8"),
        ("share", "f8"),  # of that equity, which all its units cost
        ("fees", "f8"),  # paid so far
        ("realised", "f8"),  # what reductions have made, less all that has been paid
        ("rate", "f8"),  # of holding
        ("accrued", "f8"),  # when its units were bought, on average
        ("holding_cost", "f8"),  # paid so far: funding, and the rate on the units sold
        # As frozen at the signal.
        ("initial_stop", "f8"),
        ("initial_target", "f8"),
        ("trail", "f8"),
        ("trail_from", "f8"),  # the expected price
        ("last_allowed", "i8"),  # the bar at whose close `max_bars` is up
        ("cooldown", "i8"),
        # The open and the high of what was left of the entry bar.
        ("first_open", "f8"),
        ("first_high", "f8"),
        # The highest price that it is known to have seen, and the lowest that it may have seen.
        ("high", "f8"),
        ("low", "f8"),
        ("wipeout_bar", "i8"),
        # In force on the next bar.
        ("stop", "f8"),
        ("target", "f8"),
        ("due", "i8"),  # the reason to leave at the next open
        ("free_from", "i8"),  # the first close at which a cooldown lets an order be placed
        # The rest is kept only where orders claim money.
        ("leverage", "f8"),
        ("granted", "f8"),  # the share of its size that the entry got
        ("first_units", "f8"),
        ("last_price", "f8"),
        ("adds", "i8"),
        ("reductions", "i8"),
        # Of the reductions together: units, shares, what those units cost, their fees, and sales.
        ("sold", "f8"),
        ("sold_share", "f8"),
        ("sold_cost", "f8"),
        ("sold_fees", "f8"),
        ("proceeds", "f8"),
        # Of the symbol's closed trades.
        ("losing_streak", "i8"),
        ("last_return", "f8"),
        ("last_exit", "f8"),
        # Its entry orders that the account could not take.
        ("no_slot", "i8"),
        ("no_money", "i8"),
    ]
)

# What the position does not say of the trade that has just ended.
LAST_TRADE = np.dtype(
    [
        ("side", "i8"),
        ("exit_bar", "i8"),
        ("last_held", "i8"),  # the exit bar, or the one before a due exit
        ("profit", "f8"),
        ("fees", "f8"),
        ("holding_cost", "f8"),
    ]
)


class Book(NamedTuple):
    """All that the broker remembers of a symbol. Each part is a record, which it changes in place.

    The symbols of a portfolio share the account, the last trade and the two lists.
    """

    account: Any
    position: Any
    long: Any  # each side's ORDER
    short: Any
    last_trade: Any
    # A replay's room for each TRADE and each FILL. Once that is used up, the last row is reused.
    trades: Records
    fills: Records


def terms_of(costs: Costs, instrument: Instrument | None = None) -> Terms:
    """A spread that is a column counts as none here."""
    its = instrument or Instrument()
    unit, tick = its.multiplier / costs.capital, its.tick or 0
    rates = costs.maker_fee, costs.taker_fee, costs.slippage, costs.rate(1), costs.rate(-1)
    margins = its.margin or 0, its.maintenance_margin or 0
    fees = its.fee_per_unit / its.multiplier, its.min_fee / costs.capital
    half_spread = 0 if isinstance(its.spread, str) else its.spread / 2
    own = unit, (its.lot or 0) * unit, *margins, *fees, half_spread, tick, tick * its.slippage_ticks
    return Terms._make([*map(float, rates), costs.close_fills, *map(float, own)])


def new_accounts(count: int) -> Records:
    accounts = np.zeros(count, ACCOUNT)
    accounts["cash"] = accounts["scale"] = 1
    return accounts


def new_order(side: int, kind: float = MARKET) -> Any:
    """An order for all the equity, with no level."""
    order = _record(ORDER)
    order.kind, order.share, order.trail, order.max_bars = kind, 1, math.inf, math.inf
    order.stop, order.target = -side * math.inf, side * math.inf
    order.priority, order.leverage = math.nan, math.inf
    return order


def new_rungs(given: Sequence[Rung]) -> Records:
    rungs = np.zeros(len(given), RUNG)
    for row, rung in zip(rungs, given, strict=True):
        kind = {"market": MARKET, "stop": STOP, "limit": LIMIT}[rung.kind]
        row["when"], row["adds"], row["kind"] = 1, rung.adds, kind
    return rungs


def new_book(long: Any, short: Any, room: int = 0) -> Book:
    """A flat account with these orders, for stepping the broker from Python."""
    account = new_accounts(1).view(np.recarray)[0]
    trades, fills = (np.zeros(room, each).view(np.recarray) for each in (TRADE, FILL))
    return Book(account, _record(POSITION), long, short, _record(LAST_TRADE), trades, fills)


def _record(dtype: np.dtype[np.void]) -> Any:
    return np.zeros(1, dtype).view(np.recarray)[0]
