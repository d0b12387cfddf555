"""Where each signal's trade would end if it were taken.

Ruin is left to the marking of equity. For a side that reads the open trade, this is only the latest
possible end, and its levels are left to `managed_exits`.
"""

import math
from functools import reduce

import torch
from torch import Tensor

from backtest.costs import Costs
from backtest.engines.torch.orders import Orders, order_terms
from backtest.engines.torch.range_tables import SidePrices
from backtest.engines.torch.series import Batch
from backtest.engines.torch.shared import Shared
from backtest.engines.torch.signals import Signals
from backtest.engines.torch.tensors import pad, pick, positions, rare_positions
from backtest.engines.torch.trades import Trades
from backtest.records import Reason
from backtest.window import Window
from features.graph.node import Node
from strategy.rules import Side

_SCALES_TOGETHER = 4  # the sizes of block that are tried before those held up are set aside


def find_exits(
    batch: Batch,
    side: Side,
    prices: SidePrices,
    signals: Signals,
    window: Window,
    costs: Costs,
) -> Trades:
    due, reason = _due(batch, side, signals, window)
    leaves = due < window.last
    last_held = due.clamp(max=window.last)
    exit_bar = last_held + leaves
    reason = reason.masked_fill_(~leaves, Reason.END)
    price = torch.where(leaves, pick(prices.open, exit_bar), prices.close[window.last])

    if (side.stop or side.target or side.trail) and not side.managing and len(due):
        scales = range(int((last_held - signals.bar).max()).bit_length())
        levels, start = signals.levels, signals.bar + 1
        if orders := signals.orders:
            best = torch.maximum(orders.expected, orders.top)
            bar, best = _first_touch(prices, levels, start + 1, best, last_held, scales)
        else:
            best = pick(prices.close, signals.bar)
            bar, best = _first_touch(prices, levels, start, best, last_held, scales)
        stop = _stop_in_force(levels, best)
        touched = bar <= last_held
        bar.clamp_(max=window.last)
        bottom = None if stop is None else pick(prices.lowest[0], bar)
        stopped, fill = fill_at_level(pick(prices.open, bar), bottom, stop, levels.get("target"))
        if orders:
            at_once, *end = _rest_of_bar(levels, orders, pick(prices.low, start))
            touched |= at_once
            pairs = zip((start, *end), (bar, stopped, fill), strict=True)
            bar, stopped, fill = (torch.where(at_once, *pair) for pair in pairs)
        last_held = torch.where(touched, bar, last_held)
        exit_bar = torch.where(touched, bar, exit_bar)
        price = torch.where(touched, fill, price)
        reason.masked_fill_(touched, Reason.TARGET).masked_fill_(touched & stopped, Reason.STOP)

    def declared(name: str) -> Tensor:
        if name in signals.levels:
            return signals.levels[name] * side.direction
        return torch.full_like(price, math.nan)

    paid = rested = None
    if signals.orders:
        paid, rested = order_terms(side, prices, signals.bar, signals.orders, costs)
    return Trades(
        direction=torch.full_like(reason, side.direction),
        entry_bar=signals.bar + 1,
        last_held=last_held,
        exit_bar=exit_bar,
        reason=reason,
        exit_price=price * side.direction,
        stop=declared("stop"),
        target=declared("target"),
        order_price=paid,
        order_rested=rested,
        exit_limit=torch.full_like(price, math.nan) if side.moving_target else None,
        size=signals.levels.get("size"),
        cooldown=_bars(batch, side.cooldown, signals.who) if side.cooldown else None,
    )


def after_halts(trades: Trades, shared: Shared, last: int) -> Trades:
    """An exit that comes due waits for a bar that trades, or for the end of the window."""
    if not len(waits := shared.sides[0].waits):
        return trades
    due = trades.reason <= Reason.TIME
    last_held = torch.where(due, pick(waits, trades.last_held).clamp_(max=last), trades.last_held)
    waited_out = due & (last_held == last)
    exit_bar = torch.where(due, last_held + ~waited_out, trades.exit_bar)
    price = torch.where(waited_out, shared.close[last], pick(shared.open, exit_bar))
    return trades._replace(
        last_held=last_held,
        exit_bar=exit_bar,
        reason=trades.reason.masked_fill(waited_out, Reason.END),
        exit_price=torch.where(due, price, trades.exit_price),
    )


def _bars(batch: Batch, count: Node, who: Tensor) -> Tensor:
    return pick(batch.backend.put(batch.counts(count)), who)


def _due(batch: Batch, side: Side, signals: Signals, window: Window) -> tuple[Tensor, Tensor]:
    """The close at which an exit comes due, which may lie beyond the window, and its reason."""
    who, bar = signals.who, signals.bar
    due = torch.full_like(bar, window.last)
    reason = torch.full_like(bar, Reason.TIME, dtype=torch.int8)
    if side.max_bars:
        due = bar + _bars(batch, side.max_bars, who)
    if side.flat_exit:
        # `exit` is false at a signal, so only the few bars at which it turns true are searched.
        exits = batch.table(side.flat_exit).expand(-1, batch.bars)[:, window.first :]
        width = len(window) - 1
        turns = pad(rare_positions(exits[:, 1:] & ~exits[:, :-1]), 0, 1, len(exits) * width)
        here = pick(batch.backend.put(batch.rows(side.flat_exit) * width - window.first), who) + bar
        turn = pick(turns, torch.searchsorted(turns, here))
        signal = bar + 1 + (turn - here)  # past the window if it is another row's
        reason.masked_fill_(signal <= due, Reason.SIGNAL)
        due = torch.minimum(due, signal)
    return due, reason


def _first_touch(
    prices: SidePrices,
    frozen: dict[str, Tensor],
    bar: Tensor,
    best: Tensor,
    until: Tensor,
    scales: range,
) -> tuple[Tensor, Tensor]:
    """The first bar to touch a level, or one after `until`, and what a trail follows by then.

    Each signal steps over ever larger aligned blocks that touch nothing, then over ever smaller
    ones. One that is held up needs no flag, as every block around a touch has that touch too.
    The search uses up `bar`, where it starts, and `best`, the price that a trail follows there.
    """
    target, trail = frozen.get("target"), frozen.get("trail")

    def step(scale: int, *, rising: bool) -> None:
        block = bar >> scale
        tests = [(block & 1).bool()] if rising else []
        if (floor := _stop_in_force(frozen, best)) is not None:
            tests.append(pick(prices.lowest[scale], block) > floor)
        if target is not None:
            tests.append(pick(prices.highest[scale], block) < target)
        if trail is not None and scale:  # one bar has no later low
            tests.append(pick(prices.drop[scale], block) < trail)
        clear = reduce(Tensor.bitwise_and_, tests)
        if trail is not None:
            higher = pick(prices.best[scale], block).clamp_(min=best)
            torch.where(clear, higher, best, out=best)
        bar.add_(clear, alpha=1 << scale)

    near, far = scales[:_SCALES_TOGETHER], scales[_SCALES_TOGETHER:]
    for scale in near:
        step(scale, rising=True)
    # Only those that nothing has held up are aligned with the larger blocks, and go on to them.
    if far and len(on := positions(((bar & (1 << far[0]) - 1) == 0) & (bar <= until))):
        theirs = {name: pick(values, on) for name, values in frozen.items()}
        ends = _first_touch(prices, theirs, pick(bar, on), pick(best, on), pick(until, on), far)
        bar.scatter_(0, on, ends[0])
        best.scatter_(0, on, ends[1])
    for scale in reversed(near):
        step(scale, rising=False)
    return bar, best


def _stop_in_force(frozen: dict[str, Tensor], best: Tensor) -> Tensor | None:
    stop, trail = frozen.get("stop"), frozen.get("trail")
    if trail is None:
        return stop
    return best - trail if stop is None else torch.maximum(stop, best - trail)


def _rest_of_bar(
    frozen: dict[str, Tensor], orders: Orders, low: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Whether a level is touched on the bar of an order's fill, and then as `fill_at_level`."""
    stop, target = _stop_in_force(frozen, orders.expected), frozen.get("target")
    stopped, fill = fill_at_level(orders.opening, low, stop, target)
    return stopped if target is None else stopped | (orders.top >= target), stopped, fill


def fill_at_level(
    opening: Tensor, bottom: Tensor | None, stop: Tensor | None, target: Tensor | None
) -> tuple[Tensor, Tensor]:
    """On a bar that touches a level: whether the stop ends the trade, and the price."""
    if stop is None or bottom is None:
        stop, stopped = opening, torch.zeros_like(opening, dtype=torch.bool)
    else:
        stopped = bottom <= stop
    if target is None:
        return stopped, torch.minimum(opening, stop)
    stopped &= (opening <= stop) | (opening < target)
    fill = torch.where(stopped, torch.minimum(opening, stop), torch.maximum(opening, target))
    return stopped, fill
