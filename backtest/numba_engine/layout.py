"""Where the generated functions and the simulator leave things for each other."""

import math

import numpy as np

from ohlcv.candles import Floats
from strategy.rules import Side

# The bits of a bar's flags, for the long side and the short one.
ENTER = (1, 2)
EXIT = (4, 8)
PADDING = 8  # flags are read eight at a time
EACH_BYTE = 0x0101010101010101

# A side's row of levels. At a signal, `order` writes those that the side declares.
CONFIRMED, STOP, TARGET, TRAIL, MAX_BARS, COOLDOWN, SIZE, ORDER_PRICE = range(8)
SLOTS = {
    "stop": STOP,
    "target": TARGET,
    "trail": TRAIL,
    "max_bars": MAX_BARS,
    "cooldown": COOLDOWN,
    "size": SIZE,
    "enter_stop": ORDER_PRICE,
    "enter_limit": ORDER_PRICE,
}
ORDER_KIND, MANAGED = 8, 9  # these never change
ENTRY_PRICE = 10  # from the simulator, for `manage`
REMEMBERED = 11  # from here on, the values of `trade.at_signal`

MARKET_ORDER, STOP_ORDER, LIMIT_ORDER = 0.0, 1.0, -1.0

# `manage` reads up to this many closes at once. Their course has a run of floats for each part:
# the best price from the simulator, and the others from `manage`.
CLOSES = 64
BEST, MOVING_STOP, MOVING_TARGET, EXITS = (CLOSES * part for part in range(4))
COURSE = 4 * CLOSES


def blank_levels(sides: list[Side], remembered: int) -> Floats:
    """A row for the long side and one for the short, as if neither declared a level."""
    levels = np.zeros((2, REMEMBERED + remembered))
    for side in sides:
        row, far = levels[int(side.direction < 0)], side.direction * math.inf
        row[[STOP, TARGET, TRAIL, MAX_BARS, SIZE]] = -far, far, math.inf, math.inf, 1
        row[ORDER_KIND] = STOP_ORDER if side.enter_stop else LIMIT_ORDER * bool(side.enter_limit)
        row[MANAGED] = bool(side.managing)
    return levels
