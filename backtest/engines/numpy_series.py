"""Any node's series for one individual, computed on the CPU with no code generated.

The engines read their TABLE nodes from here, so those are the same on every device.
"""

from __future__ import annotations

import struct
import threading
import traceback
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from backtest.engines.alignment import Alignment, align
from features.errors import first_site, user_error
from features.graph.node import WINDOWS, Node, Op, walk
from features.graph.numpy_ops import OPERATIONS, scalar_values
from features.graph.tables import CLOSE_TIME, OPEN_TIME, Aligned, Call, Hop, Picked, Timeline, calls
from features.indicators.calendar import BY_DATE
from features.indicators.cross_section import ACROSS
from ohlcv.candles import Candles, Floats
from ohlcv.panel import Panel
from ohlcv.support.errors import EvobtError

Genes = Mapping[str, float]
Key = tuple[object, ...]

HOST_MEMORY = 256 << 20
# Threads pay only where a loop outlasts the handing over of the GIL, and there are enough of them.
_THREADED_BARS = 20_000
_THREADED_WORK = 400_000  # in bars times variants


class Host:
    """Keeps the series that individuals share, by their arguments' values, in `memory` bytes."""

    def __init__(
        self, candles: Candles, memory: int = HOST_MEMORY, panel: PanelHost | None = None
    ) -> None:
        """`panel` is for the `peers` of the candles, where its members share one."""
        self._size, self._panel = len(candles), panel
        if candles.peers and not panel:
            self._panel = PanelHost(cast(Panel, candles.peers.panel), memory)
        self._alignments: dict[Timeline, Alignment] = {(): Alignment(candles, candles.times[:0])}
        self._kept: LRUCache[Key, Results] = LRUCache(memory, _bytes_of)
        self._packed: LRUCache[Node, Results] = LRUCache(memory, _bytes_of)  # see `_row`
        self._kept_lock = threading.Lock()
        # Not shared between hosts: equal nodes may hold different functions.
        self._programs: dict[Node, tuple[_Step, ...]] = {}
        self._lock = threading.RLock()

    def forget(self) -> None:
        with self._kept_lock:
            self._kept.clear()
            self._packed.clear()

    def series(self, node: Node, genes: Genes) -> NDArray[Any]:
        """A value for each bar: a float, or whether a condition is true. Do not change it."""
        with self._lock:
            return self._each(node, [genes])[0]

    def several(
        self, node: Node, variants: Sequence[Genes], *, threads: int = 1
    ) -> list[NDArray[Any]]:
        """`series` for each set of genes. A user's function runs on the calling thread alone.

        Variants that share the most should be neighbours.
        """
        count = len(variants)
        threads = min(threads, count - 1)
        large = self._size >= _THREADED_BARS and self._size * count >= _THREADED_WORK
        with self._lock:
            plain = threads < 2 or not large or isinstance(node.value, Picked)
            if plain or any(call.custom for call in calls([node])):
                return self._each(node, variants)
            found = self._each(node, variants[:1])  # which leaves what they all share
            edges = [1 + (count - 1) * part // threads for part in range(threads + 1)]
            own, *others = (variants[edges[part] : edges[part + 1]] for part in range(threads))
            with ThreadPoolExecutor(threads - 1) as pool:
                helping = [pool.submit(self._each, node, share) for share in others]
                found += self._each(node, own)
                return found + [values for share in helping for values in share.result()]

    def _each(self, node: Node, variants: Sequence[Genes]) -> list[NDArray[Any]]:
        if node.reads_trade:
            raise TypeError(f"{node} reads the open trade, so only `OpenTrades` has its values")
        with np.errstate(all="ignore"):
            if isinstance(node.value, Picked):
                return [self._row(node.value, genes) for genes in variants]
            found = [self._compute(node, genes, ()) for genes in variants]
        return found if node.varies else [np.full(self._size, value) for value in found]

    def _row(self, picked: Picked, genes: Genes) -> NDArray[Any]:
        """A search asks for hundreds in each generation, so one that is kept is found at once."""
        row = picked.rows[int(genes[picked.index.name])]
        if results := isinstance(row.value, Call) and self._recall((row.value.key, ())):
            return results[0]
        if 2 * 8 * self._size * len(picked.rows) <= self._kept.maxsize:
            return self._compute(row, genes, ())
        # They would push each other out, so they are kept at a quarter of the size.
        if packed := self._packed.get(row):
            return packed[0].astype(np.float64)
        values = self._compute(row, genes, ())
        if values.nbytes // 4 <= self._packed.maxsize:
            self._packed[row] = (values.astype(np.float16),)
        return values

    def _recall(self, key: Key) -> Results | None:
        with self._kept_lock:
            return self._kept.get(key)

    def _compute(self, root: Node, genes: Genes, timeline: Timeline) -> NDArray[Any]:
        if (steps := self._programs.get(root)) is None:
            steps = self._programs[root] = _program(root)
        known: dict[int, NDArray[Any]] = {}
        # From the root down, so that nothing is computed for a series that is already kept.
        wanted, missing = {len(steps) - 1}, []
        for place in reversed(range(len(steps))):
            if place in wanted:
                step = steps[place]
                key = _key(step, genes, timeline) if step.is_kept else None
                if key and (results := self._recall(key)):
                    known[place] = _output(step.node, results)
                else:
                    wanted.update(step.args)
                    missing.append((place, step, key))
        for place, step, key in reversed(missing):
            results = self._run(step.node, [known[arg] for arg in step.args], genes, timeline)
            if key and _bytes_of(results) <= self._kept.maxsize:
                with self._kept_lock:
                    self._kept[key] = results
            known[place] = _output(step.node, results)
            for arg in step.spent:
                del known[arg]
        return known[len(steps) - 1]

    def _run(
        self, node: Node, args: list[NDArray[Any]], genes: Genes, timeline: Timeline
    ) -> Results:
        candles = self._alignments[timeline].candles
        if not node.varies:
            return (_scalar(node, genes),)
        if node.op is Op.COLUMN:
            return (_column(candles, node),)
        if _is_across(node):
            if not (self._panel and candles.peers):
                raise TypeError(
                    f"{node} compares symbols, so it needs the bars of a panel's member"
                )
            return (self._panel.across_for(candles, candles.peers.name, node, genes),)
        if isinstance(inside := node.value, Call):
            inputs = dict(zip(inside.inputs, args, strict=True))
            if candles.dates is not None and inside.function in BY_DATE:
                inputs[OPEN_TIME] = candles.dates.view("datetime64[ns]")
            return run_call(inside, inputs, len(candles))
        if isinstance(inside, Picked):
            return (self._row(inside, genes),)
        if isinstance(inside, Aligned):
            latest = self._alignment(timeline, inside.hop).latest
            values = self._compute(inside.series, genes, (*timeline, inside.hop))
            return (np.append(values, np.nan).take(latest),)
        return (_operate(node.op, args),)

    def _alignment(self, timeline: Timeline, hop: Hop) -> Alignment:
        if (there := (*timeline, hop)) not in self._alignments:
            self._alignments[there] = align(self._alignments[timeline].candles, hop)
        return self._alignments[there]


class PanelHost(Host):
    """A series here is those of all the panel's symbols, end to end."""

    def __init__(self, panel: Panel, memory: int = HOST_MEMORY) -> None:
        cells = int(panel.starts[-1])
        # Each member asks for its part of a cross-section in turn, so a few must always fit.
        super().__init__(panel, max(memory // 2, 4 * 8 * cells))
        self._size, self._bars, self._share = cells, panel, memory // 2 // len(panel.members)
        self._columns: dict[Node, NDArray[Any]] = {}

    @cached_property
    def members(self) -> dict[str, Host]:
        own = weakref.proxy(self)  # a cycle would keep the series until the next collection
        return {
            name: Host(self._bars.member(name), self._share, own) for name in self._bars.members
        }

    def forget(self) -> None:
        super().forget()
        for member in self.members.values():
            member.forget()

    def across_for(self, candles: Candles, name: str, node: Node, genes: Genes) -> Floats:
        """A cross-section at some of one member's bars."""
        start = self._bars.starts[self._numbers[name]]
        own = np.searchsorted(self._bars.members[name].times, candles.times)
        values: Floats = self._compute(node, genes, ())[start + own]
        return values

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._bars.members)}

    @cached_property
    def _cells(self) -> NDArray[np.int64]:
        """Where each bar lies in a flat matrix of the symbols by the account's bars."""
        rows = enumerate(self._bars.places.values())
        return np.concatenate([row * len(self._bars) + places for row, places in rows])

    def _compute(self, root: Node, genes: Genes, timeline: Timeline) -> NDArray[Any]:
        if not root.varies:
            return _scalar(root, genes)
        if root.op is Op.COLUMN:
            if root not in self._columns:
                self._columns[root] = self._joined(root, genes)
            return self._columns[root]
        key = root.digest, *[_scalar(each, genes).tobytes() for each in _parameters(root)]
        if results := self._recall(key):
            return results[0]
        if isinstance(call := root.value, Call) and _is_across(root):
            matrix = np.full((len(self.members), len(self._bars)), np.nan)
            matrix.reshape(-1)[self._cells] = self._joined(call.inputs[0], genes)
            values: Floats = call.function(matrix).reshape(-1)[self._cells]
        else:
            values = self._joined(root, genes)
        with self._kept_lock:
            self._kept[key] = (values,)
        return values

    def _joined(self, node: Node, genes: Genes) -> NDArray[Any]:
        return np.concatenate([each._compute(node, genes, ()) for each in self.members.values()])


def _is_across(node: Node) -> bool:
    return isinstance(node.value, Call) and node.value.function in ACROSS


def _bytes_of(results: Results) -> int:
    return sum(values.nbytes for values in results)


class _Step(NamedTuple):
    node: Node
    args: tuple[int, ...]  # the steps that it reads
    spent: tuple[int, ...]  # those of them that no later step reads
    is_kept: bool
    parameters: tuple[Node, ...]  # of one that is kept


def _program(root: Node) -> tuple[_Step, ...]:
    """A step for each series and number that the root needs on its own bars, the root last."""
    places: dict[Node, int] = {}
    waiting = [root]
    while waiting:
        if unplaced := [arg for arg in _inputs(waiting[-1]) if arg not in places]:
            waiting += reversed(unplaced)
        else:
            places.setdefault(waiting.pop(), len(places))
    last_reader = {arg: node for node in places for arg in _inputs(node)}
    # A series with fewer genes than its reader is the same for many of the reader's variants.
    shared = {arg for node in places for arg in _inputs(node) if arg.genes != node.genes}
    steps = []
    for node in places:
        costly = node.op in WINDOWS or node.op is Op.TABLE
        is_kept = costly or (node in shared and node.varies and node.op is not Op.COLUMN)
        args = tuple(places[arg] for arg in _inputs(node))
        spent = tuple({places[arg] for arg in _inputs(node) if last_reader[arg] == node})
        steps.append(_Step(node, args, spent, is_kept, _parameters(node) if is_kept else ()))
    return tuple(steps)


def _inputs(node: Node) -> tuple[Node, ...]:
    if isinstance(node.value, Call):
        return () if _is_across(node) else node.value.inputs
    return node.args if node.varies and node.op is not Op.TABLE else ()


@lru_cache(256)
def _parameters(root: Node) -> tuple[Node, ...]:
    """The largest expressions of genes under a node. Genes that give them alike share a key."""
    found: list[Node] = []
    inside = root.value.inputs if isinstance(root.value, Aligned | Call) else root.args
    for node in walk(inside, lambda n: n.varies and bool(n.genes) and n.op is not Op.TABLE):
        if node.op is Op.TABLE:
            found += _parameters(node)
        elif node.genes and not node.varies:
            found.append(node)
    return tuple(dict.fromkeys(found))


def _key(step: _Step, genes: Genes, timeline: Timeline) -> Key:
    node = step.node
    what = node.value.key if isinstance(node.value, Call) else node.digest  # one call, all outputs
    return what, timeline, *[_scalar(each, genes).tobytes() for each in step.parameters]


def _scalar(node: Node, genes: Genes) -> NDArray[Any]:
    # As bytes, which tell the two zeros apart.
    values = [genes[name] for name in node.genes]
    return _worked_out(node, struct.pack(f"{len(values)}d", *values))


@lru_cache(4096)
def _worked_out(node: Node, values: bytes) -> NDArray[Any]:
    return scalar_values([node], dict(zip(node.genes, np.frombuffer(values), strict=True)))[node]


def _output(node: Node, results: Results) -> NDArray[Any]:
    if not isinstance(call := node.value, Call) or call.output is None:
        return results[0]
    if not len(results[0]):  # without bars the function was not called, so this is all there is
        return results[0]
    if call.output >= len(results):
        message = f"{call.name} returned {len(results)} arrays, fewer than its outputs."
        raise user_error(f"{message} Make the two agree.", call.site)
    return results[call.output]


def _column(candles: Candles, node: Node) -> NDArray[Any]:
    if node in (OPEN_TIME, CLOSE_TIME):
        return candles.ends if node == CLOSE_TIME else candles.times
    return candles.columns[node.name]


def _operate(op: Op, args: list[NDArray[Any]]) -> NDArray[Any]:
    if op in OPERATIONS:
        return np.asarray(OPERATIONS[op](*args))
    from backtest.engines.numba.series.interpreter import run_window

    return run_window(op, args[0], float(args[1]))


Results: TypeAlias = tuple[NDArray[Any], ...]


def run_call(call: Call, inputs: Mapping[Node, NDArray[Any]], size: int) -> Results:
    positional, named = [], {}
    for keyword, value, kind in call.arguments:
        if isinstance(value, Node):
            if not value.varies:
                value = kind(inputs[value])
            else:  # a user's function may write to what it is given
                value = inputs[value].copy() if call.custom else inputs[value]
        if keyword:
            named[keyword] = value
        else:
            positional.append(value)
    if not size:
        return (np.empty(0),)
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
        raise user_error(
            f"{message}: {type(error).__name__}: {error}", site or call.site
        ) from error
    several = call.output is not None and isinstance(returned, tuple | list)
    return tuple(_checked(call, each, size) for each in (returned if several else [returned]))


def _checked(call: Call, returned: object, size: int) -> Floats:
    try:
        values = np.array(returned, dtype=np.float64, copy=call.custom or None)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.shape != (size,):
        got = f"the shape {values.shape}" if values.shape else f"a {type(returned).__name__}"
        raise user_error(
            f"{call.name} must return an array with a number for each of the {size:,} bars, but it "
            f"returned {got}. Fill the start with NaN. For several arrays, declare "
            "@indicator(outputs=n).",
            call.site,
        )
    return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values
