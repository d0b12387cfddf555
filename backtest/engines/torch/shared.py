"""What all individuals share. It is built once for a series, and no window or cost enters it.

It passes from one process to another only as host arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from torch import Tensor

from backtest.engines.numpy_series import Host
from backtest.engines.torch import rolling
from backtest.engines.torch.range_tables import SidePrices
from backtest.engines.torch.series import Batch, Features, Schedule
from backtest.engines.torch.tensors import Backend
from features import warmup
from features.graph.node import Node, Op, walk
from ohlcv.candles import Candles
from strategy.rules import Rules

# The most that a table for one span takes, in series.
_TABLE_SIZES = {Op.HIGHEST: 1, Op.MEAN: 3, Op.STD: 6}


@dataclass(frozen=True)
class Shared:
    features: Features
    open: Tensor
    close: Tensor
    sides: tuple[SidePrices, ...]

    @classmethod
    def build(cls, rules: Rules, candles: Candles, backend: Backend, table_memory: int) -> "Shared":
        """Window tables beyond `table_memory` bytes are left for each batch to make."""
        series = _gene_free_series(rules, candles, backend)
        room = table_memory // (len(candles) * backend.dtype.itemsize)
        return cls(
            _with_tables(series, rules, backend, room),
            backend.put(candles.columns["open"]),
            backend.put(candles.columns["close"]),
            tuple(SidePrices.build(side, candles, backend) for side in rules.sides),
        )

    @property
    def nbytes(self) -> int:
        return _nbytes(self)

    def on_host(self) -> "Shared":
        """A copy with an array wherever the device had a tensor."""
        return cast(Shared, _convert(self, Tensor, lambda tensor: tensor.cpu().numpy()))

    def suits(self, backend: Backend) -> bool:
        """Features from another kind of device or precision would change the scores' last bits."""
        origin = self.features.backend
        return (origin.device.type, origin.dtype) == (backend.device.type, backend.dtype)

    def on_device(self, backend: Backend, table_memory: int) -> "Shared":
        """A copy of host arrays, without the window tables beyond `table_memory` bytes."""
        features = replace(self.features, backend=backend, peaks={}, moments={})
        for name in ("peaks", "moments"):
            for source, spans in getattr(self.features, name).items():
                for span, table in spans.items():
                    if (size := _nbytes(table)) <= table_memory:
                        table_memory -= size
                        getattr(features, name).setdefault(source, {})[span] = table
        return cast(Shared, _convert(replace(self, features=features), np.ndarray, backend.put))


def _gene_free_series(rules: Rules, candles: Candles, backend: Backend) -> dict[Node, Tensor]:
    """Those that are read directly by a rule, or by a node that depends on a gene or the trade."""
    outermost = walk(rules.roots, descend=_is_individual)
    roots = [node for node in outermost if node.varies and not _is_individual(node)]
    columns = Features.of_columns(roots, candles, backend)
    batch = Batch(columns, roots, {}, 1, len(candles), Host(candles))
    batch.compute(Schedule.of(roots, columns.series))
    return {root: batch.table(root) for root in roots}


def _is_individual(node: Node) -> bool:
    return bool(node.genes) or node.reads_trade


def _with_tables(series: dict[Node, Tensor], rules: Rules, backend: Backend, room: int) -> Features:
    """Add tables for the spans that the genes' ranges allow, longest and so likeliest first."""
    wanted: set[tuple[int, Op, Node]] = set()
    for node in walk(rules.roots):
        if node.op in _TABLE_SIZES and node.genes and node.args[0] in series:
            source, length = node.args
            shortest, longest = warmup.extent(length, rules.domains)
            spans = (1 << level for level in range(series[source].shape[1].bit_length()))
            wanted |= {(span, node.op, source) for span in spans if shortest / 2 < span <= longest}
    deviating = {node.args[0] for node in walk(rules.roots) if node.op is Op.STD and node.genes}
    wanted = {
        (span, Op.STD if op is Op.MEAN and source in deviating else op, source)
        for span, op, source in wanted
    }
    peaks: dict[Node, dict[int, Tensor]] = {}
    moments: dict[Node, dict[int, rolling.Moments]] = {}
    for span, op, source in sorted(wanted, key=lambda key: (-key[0], key[1], key[2].digest)):
        if _TABLE_SIZES[op] > room:
            continue
        room -= _TABLE_SIZES[op]
        if op is Op.HIGHEST:
            peaks.setdefault(source, {})[span] = rolling.peak_table(series[source], span)
        else:
            table = rolling.moment_table(series[source], span, 2 * span - 1, squares=op is Op.STD)
            moments.setdefault(source, {})[span] = table
    return Features(backend, series, peaks, moments)


def _nbytes(value: object) -> int:
    sizes: list[int] = []
    _convert(value, Tensor | np.ndarray, lambda array: sizes.append(array.nbytes))
    return sum(sizes)


def _convert(value: Any, kind: Any, convert: Callable[[Any], Any]) -> Any:
    """The same nest of containers, with everything of one kind converted."""
    each = partial(_convert, kind=kind, convert=convert)
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, dict):
        return {key: each(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(each, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: each(getattr(value, f.name)) for f in fields(value)})
    return value
