"""Trades as columns. A column that only some rules need is left out, and then costs nothing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.engines.torch.tensors import pick

# What stands in an optional column for a side that has no use for it.
_BLANKS = {
    "order_price": math.nan,
    "order_rested": False,
    "exit_limit": math.nan,
    "size": 1,
    "cooldown": 0,
}


class Trades(NamedTuple):
    """Trades before costs, in tensors of one shape."""

    direction: Tensor
    entry_bar: Tensor
    last_held: Tensor  # the exit bar, or the one before a due exit
    exit_bar: Tensor
    reason: Tensor
    exit_price: Tensor
    stop: Tensor
    target: Tensor
    order_price: Tensor | None = None  # what an entry order paid, slippage included
    order_rested: Tensor | None = None  # whether it filled as a maker
    exit_limit: Tensor | None = None  # a target that did not rest in the book; otherwise NaN
    size: Tensor | None = None
    cooldown: Tensor | None = None

    @classmethod
    def join(cls, sides: Sequence["Trades"]) -> "Trades":
        def joined(name: str) -> Tensor | None:
            parts = [getattr(side, name) for side in sides]
            if (model := next((part for part in parts if part is not None), None)) is None:
                return None
            for at, side in enumerate(sides):
                if parts[at] is None:
                    parts[at] = model.new_full(side.direction.shape, _BLANKS[name])
            return torch.cat(parts)

        return cls._make(map(joined, cls._fields))

    def at(self, index: Tensor) -> "Trades":
        return Trades._make(None if column is None else pick(column, index) for column in self)
