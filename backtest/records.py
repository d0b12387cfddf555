"""What an engine returns: a tally for each individual, and for a replay all that the broker did.

Money is in units of the initial capital. Metrics are derived from tallies in one place, so every
engine has the same definitions.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

SIDE_NAMES = {1: "long", -1: "short"}

Records: TypeAlias = NDArray[np.void]


class Reason(IntEnum):
    """Why a trade ended."""

    SIGNAL = 0
    TIME = 1
    STOP = 2
    TARGET = 3
    RUIN = 4
    END = 5
    LIQUIDATION = 6


class FillKind(IntEnum):
    ENTRY = 0
    ADD = 1
    REDUCE = 2
    EXIT = 3


TALLY = np.dtype(
    [
        ("trades", "f8"),
        ("wins", "f8"),  # trades that left more equity than they found
        ("equity", "f8"),  # at the last close
        ("max_drawdown", "f8"),
        ("returns", "f8"),  # the sum of the returns from close to close
        ("squares", "f8"),  # the sum of their squares
        ("downside_squares", "f8"),  # the same for those below zero
        ("gross_profit", "f8"),
        ("gross_loss", "f8"),  # positive; a ruin loses the equity that there was, and no more
        ("trade_returns", "f8"),  # the sum of each trade's profit over the equity that it found
        ("bars_held", "f8"),  # from each entry bar to its exit bar, which a due exit does not count
        ("fees", "f8"),
        ("holding_cost", "f8"),
    ]
)

# All that the GPU engines record of a trade.
TRADE_ENDS = np.dtype(
    [
        ("direction", "i8"),
        ("entry_bar", "i8"),  # a position in the candles
        ("exit_bar", "i8"),
        ("last_held", "i8"),  # the exit bar, or the one before a due exit
        ("reason", "i8"),
        ("entry_price", "f8"),  # slippage included
        ("exit_price", "f8"),
        ("stop", "f8"),  # as at the signal; NaN if the side has none
        ("target", "f8"),
        ("size", "f8"),  # units are size * equity_before / (entry_price * (1 + entry_fee))
        ("entry_fee", "f8"),  # the maker's rate or the taker's
        ("exit_fee", "f8"),
        ("equity_before", "f8"),
        ("equity_after", "f8"),
    ]
)
TRADE = np.dtype(
    [
        *TRADE_ENDS.descr,
        ("symbol", "i8"),  # a position in a panel's members, by whose own bars all are counted
        ("signal_bar", "i8"),  # the one before the entry bar, unless it filled at the close
        ("first_price", "f8"),  # the entry's fill; the other two prices are averages by units
        ("granted", "f8"),  # where orders claim money, the share of its size that the entry got
        ("growth", "f8"),  # the one equity over the other, even if both are too small for a float
        ("profit", "f8"),
        ("units", "f8"),  # all that were bought, times the instrument's multiplier
        ("fees", "f8"),
        ("holding_cost", "f8"),
        ("best", "f8"),  # how far the price went for the trade (MFE), from its first price
        ("worst", "f8"),  # and against it (MAE), zero or below
        ("wipeout_bar", "i8"),  # the first with a price that left no equity, or -1
    ]
)

FILL = np.dtype(
    [
        ("bar", "i8"),
        ("trade", "i8"),  # a position in the trades
        ("kind", "i8"),  # a FillKind
        ("units", "f8"),  # below zero for a sale
        ("price", "f8"),  # slippage included
        ("fee", "f8"),
    ]
)

# A bar on which a position was held. A level that it did not have is NaN.
HELD_BAR = np.dtype(
    [
        ("bar", "i8"),
        ("trade", "i8"),
        ("units", "f8"),  # below zero for a short
        ("stop", "f8"),  # in force during the bar
        ("target", "f8"),
        ("best", "f8"),  # `trade.best` at its close; NaN if the position had left by then
    ]
)


# What rules can read of the trade and the account, by the names of their nodes.
FACTS = (
    *("entry_price", "bars", "best", "first_price", "last_price", "adds", "reductions"),
    *("cost_price", "unit_cost", "least_cost"),
    *("maker_fee", "taker_fee", "slippage", "tick_slippage"),
    *("account.equity", "account.drawdown", "account.positions", "account.day_return"),
    *("last_trade.losing_streak", "last_trade.profit", "last_trade.bars_ago"),
)


class Replay(NamedTuple):
    """The GPU engines give only the first two, by which the tests hold them to the broker."""

    tally: Records  # one TALLY
    trades: Records  # in order of entry: a TRADE each, or only its TRADE_ENDS
    fills: Records = np.empty(0, FILL)
    held: Records = np.empty(0, HELD_BAR)
    equity: NDArray[np.float64] = np.empty(0)  # at each close of the window
    # The broker's `Book` for each symbol after the last close. Its orders are whole only if no bar
    # follows.
    books: Sequence[Any] = ()
    positions: NDArray[np.int64] = np.empty(0, np.int64)  # of a portfolio, open after each close
    # The FACTS at the close of each row of `held`, if the rules read any but the first three.
    facts: NDArray[np.float64] = np.empty((0, len(FACTS)))
    rungs: Sequence[Records] = ()  # beside each book, the RUNG orders of its open position
    last_facts: Any = ()  # and the FACTS at its last close, of which those of the account hold
