"""Small tools on tensors that the steps have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


@dataclass(frozen=True)
class Backend:
    """Where tensors live, and the precision of their floats."""

    device: torch.device
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "Backend":
        return cls(tensor.device, tensor.dtype)

    def put(self, values: ArrayLike) -> Tensor:
        """A copy of host values. Integers and booleans keep their type."""
        host = torch.from_numpy(np.array(values, order="C"))
        # Rounded before it travels, since MPS takes no float64.
        return (host.to(self.dtype) if host.is_floating_point() else host).to(self.device)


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


def rare_positions(mask: Tensor) -> Tensor:
    """`positions` for a mask that is mostly false, which a CPU skips eight at a time."""
    if mask.device.type != "cpu" or not (size := mask.numel()):
        return positions(mask)
    flat = mask.new_zeros(size + -size % 8)
    flat[:size].view(mask.shape).copy_(mask)
    words = flat.view(torch.int64)
    used = positions(words)
    if 4 * len(used) > len(words):
        return positions(flat)
    found = positions(pick(words, used).view(torch.uint8))
    return (found & 7).add_(pick(used, found >> 3), alpha=8)


def running_sum(values: Tensor) -> Tensor:
    """`cumsum_` of floats along the last axis, in an order that the shape does not change."""
    return values.cumsum_(-1) if _scans_in_order(values) else scan(values, Tensor.add_)


def running_product(values: Tensor) -> Tensor:
    """The same for `cumprod_`."""
    return values.cumprod_(-1) if _scans_in_order(values) else scan(values, Tensor.mul_)


def _scans_in_order(values: Tensor) -> bool:
    """A GPU's own scans follow the shape, and some vary from run to run.

    The CPU's would carry float32 in float64, and so flatter the path that MPS takes.
    """
    return values.device.type == "cpu" and values.dtype == torch.float64


def scan(values: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Sklansky's scan, in place: the later half of each aligned block takes in the earlier half.

    The order depends on the column alone, and neutral padding repeats the last result exactly.
    """
    width = values.shape[-1]
    for half in (1 << level for level in range((width - 1).bit_length())):
        whole = width - width % (2 * half)
        parts = [values[..., :whole].view(*values.shape[:-1], -1, 2 * half)] if whole else []
        if width - whole > half:
            parts.append(values[..., whole:])
        for blocks in parts:
            combine(blocks[..., half:], blocks[..., half - 1 : half].clone())
    return values


def total(values: Tensor) -> Tensor:
    """Each row's sum, pairwise in an order that trailing zeros do not change. Spoils `values`."""
    while (width := values.shape[-1]) > 1:
        half = 1 << ((width - 1).bit_length() - 1)
        values[..., : width - half].add_(values[..., half:])
        values = values[..., :half]
    return values[..., 0] + 0.0  # a copy, and never minus zero
