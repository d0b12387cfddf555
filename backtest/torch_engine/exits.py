"""Where each candidate would end if it were taken. Ruin is left to the marking of equity."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.records import Reason
from backtest.torch_engine.prices import SidePrices
from backtest.torch_engine.series import Batch
from backtest.torch_engine.signals import Candidates
from backtest.torch_engine.tensors import pad, pick, positions
from backtest.window import Window
from strategy.rules import Side


class Trades(NamedTuple):
    """Trades before costs, in tensors of one shape."""

    direction: Tensor
    entry_bar: Tensor
    last_held: Tensor  # the exit bar, or the one before a due exit; the next signal can come here
    exit_bar: Tensor
    reason: Tensor
    exit_price: Tensor
    stop: Tensor
    target: Tensor


def find_exits(
    batch: Batch, side: Side, prices: SidePrices, candidates: Candidates, window: Window
) -> Trades:
    due, reason = _due(batch, side, candidates, window)
    leaves = due < window.last
    last_held = due.clamp(max=window.last)
    exit_bar = last_held + leaves
    reason = reason.masked_fill_(~leaves, Reason.END)
    price = torch.where(leaves, pick(prices.open, exit_bar), prices.close[window.last])

    if candidates.levels and len(due):
        longest = int((last_held - candidates.bar).max())
        bar, stop = _first_touch(prices, candidates, longest)
        touched = bar <= last_held
        bar.clamp_(max=window.last)
        stopped, fill = _fill(prices, bar, stop, candidates.levels.get("target"))
        last_held = torch.where(touched, bar, last_held)
        exit_bar = torch.where(touched, bar, exit_bar)
        price = torch.where(touched, fill, price)
        reason.masked_fill_(touched, Reason.TARGET).masked_fill_(touched & stopped, Reason.STOP)

    def declared(name: str) -> Tensor:
        if name in candidates.levels:
            return candidates.levels[name] * side.direction
        return torch.full_like(price, math.nan)

    return Trades(
        direction=torch.full_like(reason, side.direction),
        entry_bar=candidates.bar + 1,
        last_held=last_held,
        exit_bar=exit_bar,
        reason=reason,
        exit_price=price * side.direction,
        stop=declared("stop"),
        target=declared("target"),
    )


def _due(batch: Batch, side: Side, candidates: Candidates, window: Window) -> tuple[Tensor, Tensor]:
    """The close at which an exit comes due, which may lie beyond the window, and its reason."""
    who, bar, _ = candidates
    due = torch.full_like(bar, window.last)
    reason = torch.full_like(bar, Reason.TIME, dtype=torch.int8)
    if side.max_bars:
        due = bar + pick(batch.place.put(batch.counts(side.max_bars)), who)
    if side.exit:
        # `exit` is false at a signal, so only the few bars at which it turns true are searched.
        exits = batch.each(side.exit)[:, window.first :]
        width = len(window) - 1
        turns = pad(positions(exits[:, 1:] & ~exits[:, :-1]), 0, 1, batch.size * width)
        here = who * width + (bar - window.first)
        turn = pick(turns, torch.searchsorted(turns, here))
        signal = bar + 1 + (turn - here)  # past the window if it is another individual's
        reason.masked_fill_(signal <= due, Reason.SIGNAL)
        due = torch.minimum(due, signal)
    return due, reason


def _first_touch(
    prices: SidePrices, candidates: Candidates, longest: int
) -> tuple[Tensor, Tensor | None]:
    """The first bar to touch a level, or one over `longest` bars on, and the stop in force there.

    Each candidate steps over ever larger aligned blocks that touch nothing, then over ever smaller
    ones. One that is held up needs no flag, as every block around a touch has that touch too.
    """
    stop, target, trail = (candidates.levels.get(name) for name in ("stop", "target", "trail"))
    bar = candidates.bar + 1
    best = pick(prices.close, candidates.bar)

    def stop_in_force() -> Tensor | None:
        if trail is None:
            return stop
        return best - trail if stop is None else torch.maximum(stop, best - trail)

    levels = range(longest.bit_length())
    for level, rising in [(k, True) for k in levels] + [(k, False) for k in reversed(levels)]:
        block = bar >> level
        clear = (block & 1).bool() if rising else torch.ones_like(bar, dtype=torch.bool)
        if (floor := stop_in_force()) is not None:
            clear &= pick(prices.lowest[level], block) > floor
        if target is not None:
            clear &= pick(prices.highest[level], block) < target
        if trail is not None:
            clear &= pick(prices.drop[level], block) < trail
            best = torch.where(clear, torch.maximum(best, pick(prices.best[level], block)), best)
        bar.add_(clear, alpha=1 << level)
    return bar, stop_in_force()


def _fill(
    prices: SidePrices, bar: Tensor, stop: Tensor | None, target: Tensor | None
) -> tuple[Tensor, Tensor]:
    """On a bar that touches a level: whether the stop ends the trade, and the price."""
    opening = pick(prices.open, bar)
    if stop is None:
        stop, stopped = opening, torch.zeros_like(bar, dtype=torch.bool)
    else:
        stopped = pick(prices.lowest[0], bar) <= stop
    if target is None:
        return stopped, torch.minimum(opening, stop)
    stopped &= (opening <= stop) | (opening < target)
    fill = torch.where(stopped, torch.minimum(opening, stop), torch.maximum(opening, target))
    return stopped, fill
