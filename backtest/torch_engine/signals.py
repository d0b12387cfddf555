"""The candidates: every close at which exactly one side wants to enter, position or none."""

from typing import NamedTuple

import torch
from torch import Tensor

from backtest.torch_engine.prices import SidePrices
from backtest.torch_engine.series import Batch, sources
from backtest.torch_engine.tensors import pad, pick, positions
from backtest.window import Window
from features.graph import Node
from strategy.rules import Rules, Side


class Candidates(NamedTuple):
    """One side's, in order of individual and bar."""

    who: Tensor  # the individual's place in the batch
    bar: Tensor  # the signal's
    levels: dict[str, Tensor]  # those that the side declares, as `SidePrices` would see them

    def where(self, mask: Tensor) -> "Candidates":
        kept = positions(mask)
        levels = {name: pick(values, kept) for name, values in self.levels.items()}
        return Candidates(pick(self.who, kept), pick(self.bar, kept), levels)


def whole_series(rules: Rules) -> list[Node]:
    """What must be computed at every bar. The rest of a level is computed only at candidates."""
    conditions = [node for side in rules.sides for node in (side.enter, side.exit) if node]
    return conditions + sources(node for side in rules.sides for node in _levels(side).values())


def find_candidates(
    batch: Batch, sides: tuple[Side, ...], prices: tuple[SidePrices, ...], window: Window
) -> list[Candidates]:
    """Each side's candidates."""
    found = [_wanted(batch, *pair, window) for pair in zip(sides, prices, strict=True)]
    if len(found) == 1:
        return found
    # Each list is sorted, so a clash with the other side is a binary search away.
    keys = [each.who * batch.bars + each.bar for each in found]
    others = [pad(other, 0, 1, batch.size * batch.bars) for other in reversed(keys)]
    return [
        each.where(pick(other, torch.searchsorted(other, own)) != own)
        for each, own, other in zip(found, keys, others, strict=True)
    ]


def _levels(side: Side) -> dict[str, Node]:
    return {name: node for name, node in side.nodes.items() if name in ("stop", "target", "trail")}


def _wanted(batch: Batch, side: Side, prices: SidePrices, window: Window) -> Candidates:
    fillable = slice(window.first, window.last)  # an order needs a next bar
    wants = batch.each(side.enter)[:, fillable]
    if side.exit:
        wants = wants & ~batch.each(side.exit)[:, fillable]
    who, offset = wants.nonzero().unbind(1)
    who, bar = who.contiguous(), offset + window.first
    if not (nodes := _levels(side)):
        return Candidates(who, bar, {})

    values = batch.sample(nodes.values(), who, bar)
    levels = {
        name: values[node] if name == "trail" or side.direction > 0 else -values[node]
        for name, node in nodes.items()
    }
    close = pick(prices.close, bar)
    sound = torch.ones_like(bar, dtype=torch.bool)
    if side.stop:
        sound &= levels["stop"] < close
    if side.target:
        sound &= levels["target"] > close
    if side.trail:
        sound &= levels["trail"] > 0
    return Candidates(who, bar, levels).where(sound)
