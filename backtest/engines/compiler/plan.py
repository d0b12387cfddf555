"""How a graph is split for a compiled engine.

A *scalar* is a number for each individual. A *table* is a series in memory, of floats, or of bits
for a condition. `enter` and `exit` are tables of bits, the *flags*. Levels are computed only at a
signal, by generated code that joins tables and scalars.

So is any part of `enter` that needs a mean or a deviation of several genes: few individuals could
share its table, so it is a *probe*, worked out for that one bar.

A plan depends on the graph alone, so the same individual is always computed in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

from features.graph.node import (
    BASIC_STATE,
    FALSE,
    ONE,
    TRUE,
    WINDOWS,
    ZERO,
    Node,
    Op,
    apply,
    const,
    state,
    state_read,
    walk,
)
from strategy.rules import Side

SMOOTHERS = frozenset({Op.EMA, Op.WILDER})

# How far up and down the next bar goes. No strategy can read them: they only pass over the entry
# orders that would lapse.
NEXT_TOP, NEXT_BOTTOM = Node(Op.COLUMN, value=1.0), Node(Op.COLUMN, value=-1.0)


@dataclass(frozen=True)
class Signals:
    """A side, with `enter` split into what is flagged on every bar and what is then confirmed."""

    side: Side
    flagged: Node
    confirmed: Node  # by probes, and by the account
    probed: bool

    @cached_property
    def managing(self) -> dict[str, Node]:
        """The side's, and the signed prices between which the next bar can fill no rung."""
        if not self.side.rungs:
            return self.side.managing
        upper, lower = const(math.inf), const(-math.inf)
        for number, rung in enumerate(self.side.rungs):
            live = _all([apply(Op.LT, ZERO, unfilled(number)), *filter(None, [rung.when])])
            level = const(-math.inf)  # a market order fills whatever the bar
            if rung.price:
                level = apply(Op.MUL, rung.price, const(self.side.direction))
            if rung.adds and rung.kind == "limit":
                lower = apply(Op.SELECT, _all([live, apply(Op.LT, lower, level)]), level, lower)
            else:
                upper = apply(Op.SELECT, _all([live, apply(Op.LT, level, upper)]), level, upper)
        return self.side.managing | {"upper": upper, "lower": lower}


@dataclass(frozen=True)
class ExecutionPlan:
    signals: tuple[Signals, ...]
    flags: tuple[Node, ...]  # enter long, enter short, exit long, exit short
    signalled: tuple[Node, ...]  # the first two flags, with any orders that would lapse
    scalars: tuple[Node, ...]
    tables: tuple[Node, ...]  # those that generated code reads
    probes: frozenset[Node]
    summaries: tuple[Node, ...]  # the tables that probes read; they follow `tables` in the slots
    remembered: tuple[Node, ...]  # the series as they stood at the signal
    roots: tuple[Node, ...]

    @property
    def confirms(self) -> bool:
        return any(signals.probed for signals in self.signals)

    @cached_property
    def most_rungs(self) -> int:
        return max(len(signals.side.rungs) for signals in self.signals)

    @cached_property
    def reads_facts(self) -> bool:
        """Whether it reads more of the trade and the account than every engine knows."""
        return not set(state_read(self.roots)) <= set(BASIC_STATE)


def unfilled(rung: int) -> Node:
    """1 until this rung of the open trade has filled."""
    return state(f"unfilled {rung}")


def plan(
    sides: Sequence[Side],
    *,
    confirming: bool = True,
    fused: bool = False,
    slots: Node | None = None,
) -> ExecutionPlan:
    """Without `confirming`, all of `enter` is flagged.

    In a `fused` plan, generated code goes through every bar. So it also works out the flags, and
    the smoothers that genes affect, which need only a few numbers of state. `slots` is a
    portfolio's `max_positions`.
    """
    signals = tuple(_split(side, confirming) for side in sides)
    enters = {each.side.direction: each.flagged for each in signals}
    signalled = [_delayed(enters.get(side, FALSE)) for side in (1, -1)]
    # With a market order on one side, even an order that lapses can block it.
    by_bars = not any(
        node.reads_trade
        for each in signals
        for node in (each.confirmed, each.side.order_price or TRUE)
    )
    if not fused and by_bars and all(side.order_price for side in sides):
        enters = {side.direction: _if_filled(enters[side.direction], side) for side in sides}
    exits = {side.direction: side.flat_exit or FALSE for side in sides}
    flags = [part.get(side, FALSE) for part in (enters, exits) for side in (1, -1)]
    flags = flags if fused else list(map(_delayed, flags))
    if not slots:  # where an order that lapses takes no slot from another
        signalled = flags[:2]
    managing = [node for each in signals for node in each.managing.values()]
    levels = [node for side in sides for node in side.nodes.values() if not node.is_condition]
    levels += [rung.when for side in sides for rung in side.rungs if rung.when]
    generated = [*managing, *(each.confirmed for each in signals), *levels, *flags * fused]
    roots = (*flags, *signalled, *generated, TRUE, *filter(None, [slots]))

    sources = [arg for node in walk(roots) if _needs_table(node) for arg in node.args]
    often = set(walk([*flags, *managing, *sources], lambda node: node.op is not Op.AT_SIGNAL))
    probes = _costly(generated) - often
    # A smoother that a table is made from is read from a table too. Worked out a second way, it
    # would round otherwise, and never equal its own highest.
    made = (node for node in walk(roots) if _needs_table(node) and node.op not in SMOOTHERS)
    under_tables = set(walk(made))
    tabled: set[Node] = set()
    probing = set(probes)
    for node in walk(generated):
        if node in probing or node.reads_trade or not probing.isdisjoint(node.args):
            probing.add(node)
        elif fused and node.op in SMOOTHERS and node.genes and node not in under_tables:
            continue
        elif node.varies and _suits_table(node, tabled, often=fused or node in often):
            tabled.add(node)

    def is_table(node: Node) -> bool:
        return node in tabled and not node.is_condition

    joined = walk(generated, lambda node: node.varies and not is_table(node) and node not in probes)
    summaries = tuple(dict.fromkeys(node.args[0] for node in joined if node in probes))
    return ExecutionPlan(
        signals=signals,
        flags=tuple(flags),
        signalled=tuple(signalled),
        scalars=tuple(node for node in walk(roots, lambda node: node.varies) if not node.varies),
        tables=tuple(dict.fromkeys([*filter(is_table, joined), *summaries])),
        probes=frozenset(probes),
        summaries=summaries,
        remembered=tuple(node for node in joined if node.op is Op.AT_SIGNAL),
        roots=roots,
    )


def holds_bits(node: Node) -> bool:
    return node.is_condition or (node.op is Op.AGO and node.args[0].is_condition)


def _split(side: Side, confirming: bool) -> Signals:
    parts = [n for n in walk([side.enter], lambda node: node.op is Op.AND) if n.op is not Op.AND]
    of_account = [part for part in parts if part.reads_trade]
    if blocking := side.account_exit:  # as a number, since an exit that is unknown blocks nothing
        of_account.append(apply(Op.LT, ZERO, apply(Op.SELECT, blocking, ZERO, ONE)))
    parts = [part for part in parts if not part.reads_trade]
    costly = [part for part in parts if confirming and _costly([part])]
    cheap = [part for part in parts if part not in costly]
    if not any(part.varies for part in cheap):
        cheap, costly = parts, []
    # A later part is tested only where the earlier ones hold, so the most widely shared go first.
    cheap.sort(key=lambda part: (len(_own_windows(part)), len(part.genes)))
    return Signals(side, _all(cheap), _all([*of_account, *costly]), bool(costly))


def _if_filled(flagged: Node, side: Side) -> Node:
    price = side.order_price
    if price is None or _costly([price]):
        return flagged
    above = (side.direction > 0) == bool(side.enter_stop)
    reached = apply(Op.LE, price, NEXT_TOP) if above else apply(Op.LE, NEXT_BOTTOM, price)
    return apply(Op.AND, flagged, reached)


def _all(conditions: list[Node]) -> Node:
    return reduce(partial(apply, Op.AND), conditions) if conditions else TRUE


def _delayed(condition: Node) -> Node:
    """The condition with each comparison of equally shifted series made a shifted comparison.

    Bits are shifted 64 at a time, and a crossing then compares the same two tables twice.
    """
    rebuilt: dict[Node, Node] = {}
    for node in walk([condition], lambda node: node.op in (Op.AND, Op.OR)):
        shifts = {arg.args[1] if arg.op is Op.AGO else None for arg in node.args if arg.varies}
        if node.op in (Op.AND, Op.OR):
            rebuilt[node] = apply(node.op, *(rebuilt[arg] for arg in node.args))
        elif len(shifts) == 1 and (bars := shifts.pop()):
            now = apply(node.op, *(arg.args[0] if arg.varies else arg for arg in node.args))
            rebuilt[node] = apply(Op.AGO, now, bars)
        else:
            rebuilt[node] = node
    return rebuilt[condition]


def _outer_windows(roots: Iterable[Node]) -> list[Node]:
    return list(filter(_needs_table, walk(roots, descend=lambda node: not _needs_table(node))))


def _own_windows(root: Node) -> set[tuple[Node, ...]]:
    """The windows that genes affect. A mean and its deviation count as one."""
    return {node.args for node in _outer_windows([root]) if node.genes}


def _costly(roots: Iterable[Node]) -> set[Node]:
    return {
        node
        for node in _outer_windows(roots)
        if node.op in (Op.MEAN, Op.STD) and len(node.genes) > 1
    }


def _needs_table(node: Node) -> bool:
    # Only a table may read before the warm-up's end, as FILL does with its first argument.
    return node.op in WINDOWS or node.op in (Op.FILL, Op.TABLE)


def _suits_table(node: Node, tabled: set[Node], *, often: bool) -> bool:
    if _needs_table(node):
        return True
    if node.op is Op.AGO:  # a shift costs nothing where it is read
        return False
    if not node.genes:
        return True
    # Arithmetic that brings in no further gene is shared as widely as the table that it is done on.
    # But at a signal alone, it is quicker to do than to fetch.
    return often and any(arg in tabled and arg.genes == node.genes for arg in node.args)
