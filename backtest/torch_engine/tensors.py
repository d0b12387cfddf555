"""Small tools on tensors that the steps have in common."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


@dataclass(frozen=True)
class Place:
    """Where tensors live, and the precision of their floats."""

    device: torch.device
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "Place":
        return cls(tensor.device, tensor.dtype)

    def put(self, values: ArrayLike) -> Tensor:
        """A copy of host values. Integers and booleans keep their type."""
        host = np.array(values, order="C")
        dtype = self.dtype if host.dtype.kind == "f" else None
        return torch.as_tensor(host, dtype=dtype, device=self.device)


def pad(values: Tensor, before: int, after: int, fill: float = math.nan) -> Tensor:
    """A copy with more columns at either end."""
    rows = values.shape[:-1]
    parts = values.new_full((*rows, before), fill), values, values.new_full((*rows, after), fill)
    return torch.cat(parts, dim=-1)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]` for a vector, by a route that is several times faster on the CPU."""
    return values.index_select(0, index.reshape(-1)).view(index.shape)


def positions(mask: Tensor) -> Tensor:
    """Where a mask is true, counting along its rows. The host waits for the device."""
    return mask.reshape(-1).nonzero().view(-1)


def total(values: Tensor) -> Tensor:
    """Each row's sum, pairwise in an order that trailing zeros do not change. Spoils `values`."""
    while (width := values.shape[-1]) > 1:
        half = 1 << ((width - 1).bit_length() - 1)
        values[..., : width - half].add_(values[..., half:])
        values = values[..., :half]
    return values[..., 0] + 0.0  # a copy, and never minus zero
