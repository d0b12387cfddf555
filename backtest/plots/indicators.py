"""A strategy's indicators, read off its graph: the series that its entries and exits compare."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from backtest.engines.numpy_series import Host
from features.describe import compared, describe
from features.graph.node import WINDOWS, Node, Op, walk
from features.graph.numpy_ops import scalar_values
from features.graph.tables import Aligned, Call, Other
from features.indicators.cross_section import ACROSS
from ohlcv.candles import PRICES, Candles, Floats
from strategy.rules import Rules

_NEAR = 2.0  # a line over the candles is mostly within this factor of the close


@dataclass(frozen=True)
class Pane:
    """Series on one scale, by name, and the numbers that they are compared with."""

    lines: dict[str, Floats] = field(default_factory=dict)
    thresholds: set[float] = field(default_factory=set)


def read_indicators(
    rules: Rules, candles: Candles, individual: Floats, host: Host | None = None
) -> list[Pane]:
    """The first pane is the price's. Series that are compared with each other share one."""
    host, genes = host or Host(candles), rules.values_of(individual)
    pairs = [
        pair
        for side in rules.sides
        for condition in filter(None, (side.enter, side.exit, *(r.when for r in side.rungs)))
        for pair in compared(condition)
    ]
    orders = (side.order_price for side in rules.sides)
    pairs += [(order, order) for order in orders if order]
    operands = dict.fromkeys(node for pair in pairs for node in pair)
    panes, places = [Pane()], dict[Node, Pane]()
    for node in operands:
        if not node.varies or node.reads_trade or _is_price(node, operands):
            continue
        values = host.series(node, genes)
        rivals = [other for pair in pairs if node in pair for other in pair]
        if _dimension(node) == 1 and _follows(values, candles.columns["close"]):
            pane = panes[0]
        elif shared := [places[other] for other in rivals if other in places]:
            pane = shared[0]
        else:
            panes.append(pane := Pane())
        if pane is not panes[0]:
            places[node] = pane
            fixed = [other for other in rivals if not other.varies]
            found = scalar_values(fixed, rules.by_gene(individual))
            pane.thresholds.update(float(found[n]) for n in fixed if np.isfinite(found[n]))
        name = _name(node, {n: value for n, value in genes.items() if n not in rules.columns})
        while name in pane.lines:  # they differ deeper down than a name goes
            name += "'"
        pane.lines[name] = values
    return panes


def _is_price(node: Node, operands: Mapping[Node, None]) -> bool:
    """Whether the candles show it already, or it is only another line some bars earlier."""
    source = node.args[0] if node.op is Op.AGO else node
    return (source.op is Op.COLUMN and source.name in PRICES) or (
        source is not node and source in operands
    )


def _dimension(root: Node) -> float:
    """1 for what is measured as the price is, 0 for a pure number, and NaN for anything else.

    It keeps an RSI off the candles of a share that happens to cost about 50.
    """
    found: dict[Node, float] = {}
    for node in walk([root]):
        of, inside = [found[arg] for arg in node.args], node.value
        if not node.varies or node.op in (Op.LOG, Op.EXP) or node.is_condition:
            power = 0.0
        elif node.op is Op.COLUMN:
            power = 1.0 if node.name in PRICES else 0.0 if node.name == "volume" else np.nan
        elif isinstance(inside, Aligned):
            power = np.nan if isinstance(inside.hop, Other) else _dimension(inside.series)
        elif isinstance(inside, Call) and inside.function in ACROSS:  # a rank, or other prices
            power = np.nan
        elif isinstance(inside, Call):  # a guess, which its values must bear out
            power = float(any(_dimension(each) == 1 for each in inside.inputs))
        elif node.op in (Op.MUL, Op.DIV):
            power = of[0] + (of[1] if node.op is Op.MUL else -of[1])
        elif node.op is Op.SQRT:
            power = of[0] / 2
        else:
            power = of[0] if node.op in WINDOWS else float(np.max(of))
        found[node] = power
    return found[root]


def _follows(values: Floats, close: Floats) -> bool:
    step = len(close) // 2000 + 1
    ratios = values[::step] / close[::step]
    known = ratios[np.isfinite(ratios)]
    return not len(known) or bool(np.mean((known > 1 / _NEAR) & (known < _NEAR)) > 0.8)


def _name(node: Node, genes: Mapping[str, float]) -> str:
    """As the user wrote it, with each gene's value in place of its name."""

    def value(name: re.Match[str]) -> str:
        return f"{round(genes[name[0]], 4):.8g}" if name[0] in genes else name[0]

    return re.sub(r"(?<![\w.@])\w+\b(?!\()", value, describe(node))
