"""Where the generated functions and the simulator leave things for each other."""

import numpy as np

from backtest.broker.state import LIMIT, ORDER, STOP, new_order
from backtest.engines.compiler.plan import ExecutionPlan, Signals
from backtest.engines.numba.simd import WIDTH
from backtest.records import Records
from features.graph.node import TRUE, Node, walk
from ohlcv.candles import Floats

# What the simulator carries for an individual from one chunk to the next, beside the broker's book.
RUNNING, DONE, GAVE_UP = range(3)
PROGRESS = np.dtype(
    [
        ("lanes", "f8", 3 * WIDTH),  # the tally's sums of returns, which are added up at the end
        ("state", "i8"),
        ("bar", "i8"),  # the next one, whose open the broker has had
        ("refused", "i8"),  # signals that a probe did not confirm
        ("long_exit", "i8"),  # each side's next exit signal
        ("short_exit", "i8"),
        ("stretch", "i8"),  # the first of the closes that `manage` last read
        ("held", "i8"),  # rows that a replay has recorded
        # For the tally.
        ("trades", "i8"),
        ("peak", "f8"),  # in the account's cash
        ("kept", "f8"),  # the least share of an earlier peak
        ("exit_bar", "i8"),  # of the last exit
        ("last_close", "f8"),  # the equity at the last close that has been counted
    ]
)

# A side's row of levels begins with the broker's ORDER. At a signal, the generated `order` writes
# the parts that the side declares.
_FIELDS = list(ORDER.names or ())
SLOTS = {name: slot for slot, name in enumerate(_FIELDS)}
SLOTS |= {"size": SLOTS["share"], "enter_stop": SLOTS["price"], "enter_limit": SLOTS["price"]}
SLOTS |= {"max_leverage": SLOTS["leverage"]}
# Then come a probe's answer, three flags that never change, the fill for `manage`, and from there
# on the values of `trade.at_signal`.
CONFIRMED, GUARDED, MANAGED, ORDERED, ENTRY_PRICE, REMEMBERED = (len(_FIELDS) + i for i in range(6))

# `manage` reads a stretch of up to this many closes at once. It has a run of floats for each part:
# the best price from the simulator, three from `manage`, and three for the scan alone.
CLOSES = 16
BEST, MOVING_STOP, MOVING_TARGET, EXITS, TOPS, REACHED, STOPS, STRETCH = range(
    0, 8 * CLOSES, CLOSES
)


def blank_levels(plan: ExecutionPlan) -> Floats:
    """A row for the long side and one for the short, as if neither declared a level."""
    levels = np.zeros((2, REMEMBERED + len(plan.remembered)))
    for signals in plan.signals:
        side = signals.side
        row = levels[int(side.direction < 0)]
        kind = STOP if side.enter_stop else LIMIT * bool(side.enter_limit)
        row[: len(_FIELDS)] = new_order(side.direction, kind).item()
        row[CONFIRMED], row[MANAGED] = 1, bool(side.managing)
        row[GUARDED] = bool(side.stop or side.target or side.trail or side.managing)
        row[ORDERED] = bool(order_slots(signals, plan))
    return levels


def order_slots(signals: Signals, plan: ExecutionPlan) -> dict[int, Node]:
    """What `order` writes for a side."""
    named, used = signals.side.nodes, set(walk(signals.side.managing.values()))
    slots = {SLOTS[name]: node for name, node in named.items() if name in SLOTS}
    if signals.confirmed != TRUE:
        slots[CONFIRMED] = signals.confirmed
    remembered = enumerate(plan.remembered, REMEMBERED)
    return slots | {slot: node.args[0] for slot, node in remembered if node in used}


def new_progress(count: int, first: int) -> Records:
    progress = np.zeros(1, PROGRESS)
    progress["bar"], progress["exit_bar"] = first, -1
    progress["peak"] = progress["kept"] = progress["last_close"] = 1
    return progress.view(np.int64)[None].repeat(count, axis=0).view(PROGRESS)[:, 0]
