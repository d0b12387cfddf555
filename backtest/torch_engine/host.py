"""Shared features as host arrays, in which form alone they pass from one process to another."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from backtest.torch_engine.shared import Shared
from backtest.torch_engine.tensors import Place


@dataclass(frozen=True)
class HostShared:
    arrays: Shared  # with an array wherever the device had a tensor

    @classmethod
    def of(cls, shared: Shared) -> "HostShared":
        return cls(_convert(shared, Tensor, lambda tensor: tensor.cpu().numpy()))

    def suits(self, place: Place) -> bool:
        """Features from another kind of device or precision would change the scores' last bits."""
        origin = self.arrays.features.place
        return (origin.device.type, origin.dtype) == (place.device.type, place.dtype)

    def put(self, place: Place, table_memory: int) -> Shared:
        """A copy on a device, without the window tables beyond `table_memory` bytes."""
        features = replace(self.arrays.features, place=place, peaks={}, moments={})
        sent = self.arrays.features
        for name in ("peaks", "moments"):
            for source, spans in getattr(sent, name).items():
                for span, table in spans.items():
                    if (size := _nbytes(table)) <= table_memory:
                        table_memory -= size
                        getattr(features, name).setdefault(source, {})[span] = table
        shared: Shared = _convert(replace(self.arrays, features=features), np.ndarray, place.put)
        return shared


def _nbytes(table: object) -> int:
    if isinstance(table, tuple):
        return sum(map(_nbytes, table))
    return table.nbytes if isinstance(table, np.ndarray) else 0


def _convert(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """The same nest of containers, with everything of one kind converted."""

    def each(part: Any) -> Any:
        return _convert(part, kind, convert)

    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, dict):
        return {key: each(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(each, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: each(getattr(value, f.name)) for f in fields(value)})
    return value
