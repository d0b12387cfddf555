"""What an engine returns: a tally for each individual, and for a replay its trades.

Money is in units of the initial capital. Metrics are derived from tallies in one place, so every
engine has the same definitions.
"""

from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Records: TypeAlias = NDArray[np.void]


class Reason(IntEnum):
    """Why a trade ended."""

    SIGNAL = 0
    TIME = 1
    STOP = 2
    TARGET = 3
    RUIN = 4
    END = 5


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

TRADE = np.dtype(
    [
        ("direction", "i8"),
        ("entry_bar", "i8"),  # a position in the candles; the signal came one bar earlier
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


class Replay(NamedTuple):
    tally: Records  # one TALLY
    trades: Records  # a TRADE each
