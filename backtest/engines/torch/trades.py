"""Possible trades as columns, and which of them are taken.

A column that only some rules need is left out, and then costs nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.engines.torch.tensors import pad, pick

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


def chain(who: Tensor, trades: Trades, size: int, bars: int) -> tuple[Tensor, Tensor]:
    """The indices of those taken, a row for each individual, and a mask that is false on padding.

    An individual takes its first, and then the first after each exit. There must be at least one.
    """
    none = len(who)
    keys, order = (who * bars + trades.entry_bar).sort(stable=True)
    owners = pad(pick(who, order), 0, 1, -1)

    def first_entry(individuals: Tensor, earliest: Tensor | int) -> Tensor:
        found = torch.searchsorted(keys, individuals * bars + earliest)
        return found.masked_fill_(pick(owners, found) != individuals, none)

    free = trades.last_held  # the next signal can come here
    if trades.cooldown is not None:
        free = free + trades.cooldown
    jump = pad(first_entry(owners[:-1], pick(free, order) + 1), 0, 1, none)
    individuals = torch.arange(size + 1, device=who.device)
    path = first_entry(individuals[:-1], 0)[:, None]
    # No path is longer than its individual's trades, so the host need not ask after each round.
    most = int(torch.searchsorted(keys, individuals * bars).diff().max())
    # `jump` leads as many trades ahead as the paths are long, so each round doubles them.
    while (missing := most - path.shape[1]) > 0:
        if path.shape[1] > 1:
            jump = pick(jump, jump)
        path = torch.cat([path, pick(jump, path[:, :missing])], dim=1)
    path = path[:, : int((path != none).sum(1).max())]
    return pick(order, path.clamp(max=none - 1)), path != none
