"""Any node's series for one individual, computed on the CPU with no code generated.

The engines read their TABLE nodes from here, so those are the same on every device.
"""

from __future__ import annotations

import threading
import traceback
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.alignment import Alignment, align
from features.arithmetic import OPERATIONS, scalar_values
from features.calls import CLOSE_TIME, OPEN_TIME, Call
from features.graph import WINDOWS, Node, Op, walk
from features.mistakes import first_site, mistake
from features.timeline import Aligned, Hop, Timeline
from ohlcv.candles import Candles, Floats
from ohlcv.errors import EvobtError

Genes = Mapping[str, float]
Results = tuple[NDArray[Any], ...]


class Host:
    """Keeps windows and functions' results, by their arguments' values, within `memory` bytes."""

    def __init__(self, candles: Candles, memory: int = 256 << 20) -> None:
        self._alignments: dict[Timeline, Alignment] = {(): Alignment(candles, candles.times[:0])}
        self._room = memory
        self._kept: OrderedDict[tuple[object, ...], Results] = OrderedDict()
        self._parameters: dict[Node, tuple[Node, ...]] = {}
        self._lock = threading.RLock()

    def series(self, node: Node, genes: Genes) -> NDArray[Any]:
        """A value for each bar: a float, or whether a condition is true. Do not change it."""
        if node.reads_trade:
            raise TypeError(f"{node} reads the open trade, so only a Course has its values")
        with self._lock, np.errstate(all="ignore"):
            values = self._compute(node, genes, ())
        return values if node.varies else np.full(len(self._alignments[()].candles), values)

    def _compute(self, root: Node, genes: Genes, timeline: Timeline) -> NDArray[Any]:
        known: dict[Node, NDArray[Any]] = {}

        def is_wanted(node: Node) -> bool:
            if node.op in WINDOWS and (kept := self._recall(self._key(node, genes, timeline))):
                known[node] = kept[0]
            return node.varies and node not in known and node.op is not Op.TABLE

        nodes = [node for node in walk([root], descend=is_wanted) if node not in known]
        known |= scalar_values((node for node in nodes if not node.varies), genes)
        last_use = {arg: node for node in nodes if node.varies for arg in node.args}
        for node in nodes:
            if node.op is Op.TABLE:
                known[node] = self._table(node, genes, timeline)
            elif node.op is Op.COLUMN:
                known[node] = _column(self._alignments[timeline].candles, node)
            elif node.varies:
                known[node] = _operate(node.op, [known[arg] for arg in node.args])
                if node.op in WINDOWS:
                    self._keep(self._key(node, genes, timeline), (known[node],))
                for arg in node.args:
                    if arg.varies and last_use[arg] is node:
                        known.pop(arg, None)
        return known[root]

    def _table(self, node: Node, genes: Genes, timeline: Timeline) -> Floats:
        inside, key = node.value, self._key(node, genes, timeline)
        if not (results := self._recall(key)):
            if isinstance(inside, Aligned):
                latest = self._alignment(timeline, inside.hop).latest
                values = self._compute(inside.series, genes, (*timeline, inside.hop))
                results = (np.append(values, np.nan)[latest],)
            elif isinstance(inside, Call):
                inputs = {arg: self._compute(arg, genes, timeline) for arg in inside.inputs}
                results = _call(inside, inputs, len(self._alignments[timeline].candles))
            else:
                raise TypeError(f"{node} holds no table")
            self._keep(key, results)
        if not isinstance(inside, Call) or inside.output is None:
            return results[0]
        if inside.output >= len(results):
            message = f"{inside.name} returned {len(results)} arrays, fewer than its outputs."
            raise mistake(f"{message} Make the two agree.", inside.site)
        return results[inside.output]

    def _alignment(self, timeline: Timeline, hop: Hop) -> Alignment:
        if (there := (*timeline, hop)) not in self._alignments:
            self._alignments[there] = align(self._alignments[timeline].candles, hop)
        return self._alignments[there]

    def _key(self, node: Node, genes: Genes, timeline: Timeline) -> tuple[object, ...]:
        parameters = self._parameters_of(node)
        values = scalar_values(parameters, genes)
        what = node.value.key if isinstance(node.value, Call) else node  # one call, all outputs
        return what, timeline, *(values[parameter].tobytes() for parameter in parameters)

    def _parameters_of(self, root: Node) -> tuple[Node, ...]:
        """The largest expressions of genes under a node. Genes that give them alike share a key."""
        if root not in self._parameters:
            found: list[Node] = []
            inside = root.value.inputs if isinstance(root.value, Aligned | Call) else root.args
            for node in walk(inside, lambda node: node.varies and node.op is not Op.TABLE):
                if node.op is Op.TABLE:
                    found += self._parameters_of(node)
                elif node.genes and not node.varies:
                    found.append(node)
            self._parameters[root] = tuple(dict.fromkeys(found))
        return self._parameters[root]

    def _recall(self, key: tuple[object, ...]) -> Results | None:
        if key in self._kept:
            self._kept.move_to_end(key)
        return self._kept.get(key)

    def _keep(self, key: tuple[object, ...], results: Results) -> None:
        if key not in self._kept:
            self._kept[key] = results
            self._room -= sum(values.nbytes for values in results)
        while self._room < 0 and self._kept:
            self._room += sum(values.nbytes for values in self._kept.popitem(last=False)[1])


def _column(candles: Candles, node: Node) -> NDArray[Any]:
    if node in (OPEN_TIME, CLOSE_TIME):
        return candles.times + (candles.bar_length if node == CLOSE_TIME else 0)
    return candles.columns[node.name]


def _operate(op: Op, args: list[NDArray[Any]]) -> NDArray[Any]:
    if op in OPERATIONS:
        return np.asarray(OPERATIONS[op](*args))
    from backtest.numba_engine.interpreter import run_window

    return run_window(op, args[0], float(args[1]))


def _call(call: Call, inputs: Mapping[Node, NDArray[Any]], size: int) -> Results:
    positional, named = [], {}
    for keyword, value, kind in call.arguments:
        if isinstance(value, Node):
            # A copy, because a function may write to what it is given.
            value = inputs[value].copy() if value.varies else kind(inputs[value])
        if keyword:
            named[keyword] = value
        else:
            positional.append(value)
    if not size:
        return (np.empty(0),) * ((call.output or 0) + 1)
    try:
        returned = call.function(*positional, **named)
    except Exception as error:
        if not call.custom or isinstance(error, EvobtError | MemoryError):
            raise
        frames = list(traceback.walk_tb(error.__traceback__))[1:]
        site = first_site(
            f for f in reversed(frames) if "site-packages" not in f[0].f_code.co_filename
        )
        given = [repr(v) for v in (*positional, *named.values()) if not isinstance(v, np.ndarray)]
        message = f"{call.name} failed with {', '.join(given) or 'these bars'}"
        raise mistake(f"{message}: {type(error).__name__}: {error}", site or call.site) from error
    several = call.output is not None and isinstance(returned, tuple | list)
    return tuple(_checked(call, each, size) for each in (returned if several else [returned]))


def _checked(call: Call, returned: object, size: int) -> Floats:
    try:
        values = np.array(returned, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.shape != (size,):
        got = f"the shape {values.shape}" if values.shape else f"a {type(returned).__name__}"
        raise mistake(
            f"{call.name} must return an array with a number for each of the {size:,} bars, but it "
            f"returned {got}. Fill the start with NaN. For several arrays, declare "
            "@indicator(outputs=n).",
            call.site,
        )
    values[np.isinf(values)] = np.nan
    return values
