"""Where the generated functions and the simulator leave things for each other."""

import math

import numpy as np

from backtest.engines.compiler.plan import Plan, Signals
from backtest.records import Records
from features.graph.node import TRUE, Node, walk
from ohlcv.candles import Floats

# An individual's account, which is carried from one chunk to the next. Prices are signed.
RUNNING, DONE, GAVE_UP = range(3)
ACCOUNT = np.dtype(
    [
        ("state", "i8"),
        ("bar", "i8"),  # the next close to read
        ("refused", "i8"),  # signals that a probe did not confirm
        ("peak", "f8"),  # as a multiple of the present equity
        ("kept", "f8"),  # the least share of an earlier peak
        ("exit_bar", "i8"),  # of the last exit
        ("exit_step", "f8"),  # its equity over the close before; a reversal adds to that return
        # The open trade.
        ("side", "i8"),
        ("signal", "i8"),
        ("opening", "f8"),  # the open and the high of what was left of the entry bar
        ("top", "f8"),
        ("entry_fee", "f8"),
        ("stop", "f8"),
        ("trailed", "f8"),  # the best price as `trail` counts it
        ("best", "f8"),  # and as `trade.best` does
    ]
)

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
ORDER_KIND, MANAGED, ORDERED = 8, 9, 10  # these never change
ENTRY_PRICE = 11  # from the simulator, for `manage`
REMEMBERED = 12  # from here on, the values of `trade.at_signal`

MARKET_ORDER, STOP_ORDER, LIMIT_ORDER = 0.0, 1.0, -1.0

# `manage` reads up to this many closes at once. Their course has a run of floats for each part:
# the best price from the simulator, three from `manage`, and two for the simulator alone.
CLOSES = 16
BEST, MOVING_STOP, MOVING_TARGET, EXITS, TOPS, REACHED = (CLOSES * part for part in range(6))
COURSE = 6 * CLOSES


def blank_levels(plan: Plan) -> Floats:
    """A row for the long side and one for the short, as if neither declared a level."""
    levels = np.zeros((2, REMEMBERED + len(plan.remembered)))
    for signals in plan.signals:
        side = signals.side
        row, far = levels[int(side.direction < 0)], side.direction * math.inf
        row[[CONFIRMED, STOP, TARGET, TRAIL, MAX_BARS, SIZE]] = 1, -far, far, math.inf, math.inf, 1
        row[ORDER_KIND] = STOP_ORDER if side.enter_stop else LIMIT_ORDER * bool(side.enter_limit)
        row[MANAGED] = bool(side.managing)
        row[ORDERED] = bool(order_slots(signals, plan))
    return levels


def order_slots(signals: Signals, plan: Plan) -> dict[int, Node]:
    """What `order` writes for a side."""
    named, used = signals.side.nodes, set(walk(signals.side.managing.values()))
    slots = {SLOTS[name]: node for name, node in named.items() if name in SLOTS}
    if signals.confirmed != TRUE:
        slots[CONFIRMED] = signals.confirmed
    remembered = enumerate(plan.remembered, REMEMBERED)
    return slots | {slot: node.args[0] for slot, node in remembered if node in used}


def new_accounts(count: int, first: int) -> Records:
    account = np.zeros(1, ACCOUNT)
    account["bar"], account["exit_bar"] = first, -1
    account["peak"] = account["kept"] = account["exit_step"] = 1
    return account.view(np.int64)[None].repeat(count, axis=0).view(ACCOUNT)[:, 0]
