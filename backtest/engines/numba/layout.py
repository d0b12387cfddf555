"""Where the generated functions and the simulator leave things for each other."""

import numpy as np

from backtest.broker.state import LIMIT, ORDER, RUNG, STOP, new_order, new_rungs
from backtest.engines.compiler.plan import ExecutionPlan, Signals, unfilled
from backtest.engines.numba.simd import WIDTH
from backtest.records import FACTS, Records
from features.graph.node import TRUE, Node, Op, walk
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
        ("rungs_read", "i8"),  # the close at which the rungs were last read
        ("rungs_filled", "i8"),  # as the facts have it
        ("held", "i8"),  # rows that a replay has recorded
        # For the tally.
        ("trades", "i8"),
        ("peak", "f8"),  # in the account's cash
        ("kept", "f8"),  # the least share of an earlier peak
        ("exit_bar", "i8"),  # of the last exit; for an account, the first close that `peak` lacks
        ("last_close", "f8"),  # the equity at the last close that has been counted
    ]
)

# A side's row of levels begins with the broker's ORDER. At a signal, the generated `order` writes
# the parts that the side declares.
_FIELDS = list(ORDER.names or ())
SLOTS = {name: slot for slot, name in enumerate(_FIELDS)}
SLOTS |= {"size": SLOTS["share"], "enter_stop": SLOTS["price"], "enter_limit": SLOTS["price"]}
SLOTS |= {"max_leverage": SLOTS["leverage"]}
# Then come a probe's answer, and four numbers that never change.
CONFIRMED, MANAGED, ORDERED, INFORMED, RUNGS, ENTRY_PRICE = range(len(_FIELDS), len(_FIELDS) + 6)
# The entry price is the first of the FACTS. A plan that is INFORMED has the others too, and then a
# slot for each rung. Last come the values of `trade.at_signal`.
BARS, BEST_PRICE, FIRST_PRICE, LAST_PRICE, ADDS, REDUCTIONS = range(
    ENTRY_PRICE + 1, ENTRY_PRICE + 7
)
COST_PRICE, UNIT_COST, LEAST_COST, MAKER_FEE, TAKER_FEE, SLIPPAGE, TICK_SLIPPAGE = range(
    REDUCTIONS + 1, REDUCTIONS + 8
)
EQUITY, DRAWDOWN, POSITIONS, DAY_RETURN = range(TICK_SLIPPAGE + 1, TICK_SLIPPAGE + 5)
LOSING_STREAK, LAST_PROFIT, BARS_AGO, UNFILLED = range(DAY_RETURN + 1, ENTRY_PRICE + len(FACTS) + 1)

# `manage` reads a stretch of up to this many closes at once. It has a run of floats for each part:
# the best price from the simulator, five from `manage`, and three for the scan alone.
CLOSES = 16
BEST, MOVING_STOP, MOVING_TARGET, EXITS, UPPER, LOWER, TOPS, REACHED, STOPS, STRETCH = range(
    0, 10 * CLOSES, CLOSES
)
UNREAD = -2 * CLOSES  # as the first close of a stretch, it has every close read anew


def blank_levels(plan: ExecutionPlan) -> Floats:
    """A row for the long side and one for the short, as if neither declared a level."""
    levels = np.zeros((2, _first_remembered(plan) + len(plan.remembered)))
    levels[:, INFORMED] = plan.reads_facts
    for signals in plan.signals:
        side = signals.side
        row = levels[int(side.direction < 0)]
        kind = STOP if side.enter_stop else LIMIT * bool(side.enter_limit)
        row[: len(_FIELDS)] = new_order(side.direction, kind).item()
        row[CONFIRMED], row[MANAGED], row[RUNGS] = 1, bool(signals.managing), len(side.rungs)
        row[ORDERED] = bool(order_slots(signals, plan))
    return levels


def blank_rungs(plan: ExecutionPlan) -> Records:
    """A row for the long side and one for the short."""
    rungs = np.zeros((2, plan.most_rungs), RUNG)
    for side in (signals.side for signals in plan.signals):
        rungs[int(side.direction < 0), : len(side.rungs)] = new_rungs(side.rungs)
    return rungs


def slot_of(node: Node, plan: ExecutionPlan) -> int:
    """Where in a row of levels something of the trade or the account is."""
    if node.op is Op.AT_SIGNAL:
        return _first_remembered(plan) + plan.remembered.index(node)
    if node in (rungs := [unfilled(rung) for rung in range(plan.most_rungs)]):
        return UNFILLED + rungs.index(node)
    return ENTRY_PRICE + FACTS.index(node.name.partition("(")[0])


def order_slots(signals: Signals, plan: ExecutionPlan) -> dict[int, Node]:
    """What `order` writes for a side."""
    named = signals.side.nodes
    slots = {SLOTS[name]: node for name, node in named.items() if name in SLOTS}
    if signals.confirmed != TRUE:
        slots[CONFIRMED] = signals.confirmed
    used = set(walk(named.values()))
    return slots | {slot_of(node, plan): node.args[0] for node in plan.remembered if node in used}


def rung_slots(signals: Signals) -> dict[int, Node]:
    """What `read_rungs` writes for a side, counted in floats from its first RUNG."""
    names = list(RUNG.names or ())
    return {
        number * len(names) + names.index(name): node
        for number, rung in enumerate(signals.side.rungs)
        for name in ("when", "price", "amount")
        if (node := getattr(rung, name))
    }


def _first_remembered(plan: ExecutionPlan) -> int:
    return UNFILLED + plan.most_rungs if plan.reads_facts else ENTRY_PRICE + 1


def new_progress(count: int, first: int) -> Records:
    progress = np.zeros(1, PROGRESS)
    progress["bar"], progress["exit_bar"] = first, -1
    progress["peak"] = progress["kept"] = progress["last_close"] = 1
    return progress.view(np.int64)[None].repeat(count, axis=0).view(PROGRESS)[:, 0]
