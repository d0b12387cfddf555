"""The one strategy that a discovery searches, whose genes pick its conditions and its exits.

Each measure is computed once, as a row of *grades*: the place of its value among its levels. A
condition picks a row and compares it with a gene. So all candidates share one compiled strategy.

A run keeps the source that calls `template`, with every block spelled out, and so outlives any
change to the library. That source imports `Block` and `template` from here.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any, cast

import numpy as np

from features import warmup
from features.bars import Bars
from features.genes.types import Choice, Int
from features.graph.node import const, gene, table
from features.graph.tables import Picked, keyed
from features.series import Condition, Series, array_call, as_series, select
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from strategy.base import Strategy
from strategy.grammar import Block, Grammar, Measure
from strategy.sides import Long, Portfolio, Position, Short, only_when

__all__ = ["Block", "template"]

NAME = "Discovery"
NONE = "none"
SIDE, SIDES = "trade_side", ("long", "short", "mirrored")
EXIT = "exit_when"
ATR_WINDOW = 14
# With 0 for none. All but the first are in ATRs.
EXITS: Mapping[str, tuple[float, ...]] = {
    "max_bars": (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 144, 192),
    "stop": (0, 1, 1.5, 2, 3, 4, 6),
    "target": (0, 1, 1.5, 2, 3, 4, 6, 9),
    "trail": (0, 1.5, 2, 3, 4, 6, 8),
}
_DEFAULTS = {"max_bars": 24}
_FOR_EVER = 1_000_000  # bars


def slots(grammar: Grammar) -> list[str]:
    """The genes that pick a measure. Each has two more beside it, as `slot_genes` names them."""
    entries = [f"condition_{number}" for number in range(1, grammar.conditions + 1)]
    return entries if grammar.original else [*entries, EXIT]


def slot_genes(slot: str) -> tuple[str, str, str]:
    return slot, f"{slot}_is", f"{slot}_level"


def exit_name(name: str) -> str:
    """Of the parameter that a written strategy has for one of `EXITS`."""
    return name if name == "max_bars" else f"{name}_atr"


def template(
    namespace: dict[str, Any],
    blocks: Sequence[Block],
    conditions: int,
    original: str | None = None,
) -> type[Strategy]:
    """`namespace` has the functions that the blocks' code calls, and the class to improve."""
    grammar = Grammar(tuple(blocks), conditions, original)
    measures, base = grammar.measures, namespace[original] if original else Strategy
    reach = max(measure.places[-1] for measure in measures) or 1
    genes: dict[str, object] = {SIDE: Choice(SIDES)}
    for slot in slots(grammar):
        picks = Choice([NONE, *(measure.label for measure in measures)])
        declared = picks, Choice(["above", "below"]), Int(-reach, reach, default=0)
        genes |= zip(slot_genes(slot), declared, strict=True)
    if not original:
        genes |= {name: Choice(each, default=_DEFAULTS.get(name)) for name, each in EXITS.items()}
    elif taken := [name for name in genes if hasattr(base, name)]:
        raise InputError(
            f"{original} has a {taken[0]}, and a discovery needs that name. Rename it."
        )

    def rules(self: Any, bars: Bars) -> Position | tuple[Position, ...] | Portfolio:
        pick = _picker(self, grammar, [_row(each, bars, namespace) for each in measures])
        entries = [pick(slot, otherwise=True) for slot in slots(grammar)[:conditions]]
        long, short = (reduce(and_, side) for side in zip(*entries, strict=True))
        side = getattr(self, SIDE)
        if original:
            long, short = (side == "short") | long, (side == "long") | short
            return only_when(cast(Strategy, super(made, self)).rules(bars), long=long, short=short)
        leaves = pick(EXIT, otherwise=False)
        return (
            Long((side != "short") & long, exit=leaves[0], **_exits(self, bars, 1)),
            Short((side != "long") & short, exit=leaves[1], **_exits(self, bars, -1)),
        )

    members = {**genes, "rules": rules, "_grammar": grammar, "__module__": namespace["__name__"]}
    made: Any = type(NAME, (base,), members)
    return cast(type[Strategy], made)


@keyed("discovery.grades")
def grades(values: Floats, levels: tuple[float, ...], first: int) -> Floats:
    """A level's place where the value equals it, and a half more up to the next level."""
    passed = np.zeros(len(values), np.int8)
    for level in levels:
        passed += (values > level).view(np.int8)
        passed += (values >= level).view(np.int8)
    graded: Floats = passed * 0.5 + (first - 0.5)
    graded[np.isnan(values)] = np.nan
    return graded


def _row(measure: Measure, bars: Bars, namespace: dict[str, Any]) -> Series:
    def run(code: str) -> Any:
        return eval(code.format(measure.value), namespace, {"bars": bars})

    series = run(measure.block.code)
    if opposite := measure.block.opposite:
        series = select(series, 1, select(run(opposite[1]), -1, math.nan))
    return array_call(grades, series._on_traded_bars(), measure.levels, measure.places[0])


def _picker(
    genes: Strategy, grammar: Grammar, rows: list[Series]
) -> Callable[..., tuple[Condition, Condition]]:
    nodes = tuple(row._node for row in rows)
    windows = frozenset(use for row in rows for use in row._windows)
    lookback = const(warmup.largest(warmup.warmup(nodes), {}))
    directional = sum(measure.block.directional for measure in grammar.measures)

    def pick(slot: str, *, otherwise: bool) -> tuple[Condition, Condition]:
        """A slot's condition and its mirror image. An empty slot has the first row, unread."""
        index, (_, direction, level) = Series(gene(slot)), slot_genes(slot)
        grade = Series(table(Picked(index._node, (nodes[0], *nodes), lookback)), windows)
        used, above = index > 0, getattr(genes, direction) == "above"
        turn = select(index <= directional, -1, 1)

        def test(sign: Series, place: Series) -> Condition:
            # With the same genes on both sides of each &, only one comparison is worked out.
            low, high = (select(used & (s > 0), place, math.nan) for s in (sign, -sign))
            held = ((low <= low) & (grade > low)) | ((high <= high) & (grade < high))
            return held | ~used if otherwise else held

        sign, place = select(above, 1, -1), getattr(genes, level)
        return test(sign, place), test(sign * turn, place * turn)

    return pick


def _exits(genes: Any, bars: Bars, direction: int) -> dict[str, Any]:
    """An exit that is not wanted is out of reach."""
    atr, far = bars.atr(ATR_WINDOW), as_series(math.inf)
    stop, target, trail = (
        select(multiple > 0, multiple * atr, far)
        for multiple in (genes.stop, genes.target, genes.trail)
    )
    return {
        "stop": bars.close - stop if direction > 0 else bars.close + stop,
        "target": bars.close + target if direction > 0 else bars.close - target,
        "trail": trail,
        "max_bars": select(genes.max_bars > 0, genes.max_bars, _FOR_EVER),
    }
