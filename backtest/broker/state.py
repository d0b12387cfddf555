"""What the broker is given at each bar, and what it remembers from one bar to the next."""

import math
from typing import Any, NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.records import FILL, TRADE, Reason, Records

BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END = map(int, Reason)
NOT_DUE = -1
FOREVER = 2.0**40  # bars

# The kinds of entry order, by the way that the price must go to reach one.
MARKET, STOP, LIMIT = 0.0, 1.0, -1.0


class Terms(NamedTuple):
    """`Costs` as fractions."""

    maker_fee: float
    taker_fee: float
    slippage: float
    long_rate: float
    short_rate: float
    close_fills: bool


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
        ("priority", "f8"),  # these three count only in a portfolio
        ("leverage", "f8"),
        ("wanted", "f8"),  # the share before it was cut
        ("placed", "f8"),  # whether it is live for the next bar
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
        ("entry_bar", "i8"),
        ("entry_price", "f8"),  # slippage included
        ("entry_fee", "f8"),  # a rate
        ("equity_before", "f8"),
        ("fees", "f8"),  # paid so far
        ("rate", "f8"),  # of holding
        ("accrued", "f8"),  # when it was entered
        # As frozen at the signal.
        ("share", "f8"),
        ("wanted", "f8"),
        ("leverage", "f8"),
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
        # The symbol's orders that a portfolio could not take.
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


def terms_of(costs: Costs) -> Terms:
    fractions = costs.maker_fee, costs.taker_fee, costs.slippage, costs.rate(1), costs.rate(-1)
    maker_fee, taker_fee, slippage, long_rate, short_rate = map(float, fractions)
    return Terms(maker_fee, taker_fee, slippage, long_rate, short_rate, costs.close_fills)


def new_accounts(count: int) -> Records:
    accounts = np.zeros(count, ACCOUNT)
    accounts["cash"] = accounts["scale"] = 1
    return accounts


def new_order(side: int, kind: float = MARKET) -> Any:
    """An order for all the equity, with no level."""
    order = _record(ORDER)
    order.kind, order.share, order.trail, order.max_bars = kind, 1, math.inf, math.inf
    order.stop, order.target = -side * math.inf, side * math.inf
    order.priority, order.leverage = math.nan, 1
    return order


def new_book(long: Any, short: Any, room: int = 0) -> Book:
    """A flat account with these orders, for stepping the broker from Python."""
    account = new_accounts(1).view(np.recarray)[0]
    trades, fills = (np.zeros(room, each).view(np.recarray) for each in (TRADE, FILL))
    return Book(account, _record(POSITION), long, short, _record(LAST_TRADE), trades, fills)


def _record(dtype: np.dtype[np.void]) -> Any:
    return np.zeros(1, dtype).view(np.recarray)[0]
