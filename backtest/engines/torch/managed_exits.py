"""Exits that read the open trade. No table can answer for them, so a trade is read bar by bar.

To read every possible trade to its end would take the bars times the length of a trade. But most
are never taken. So a round reads on in only a few of those that overlap, and then chains them as
if the rest ended where the reading stopped. The next round reads the unfinished ones of that chain.
Each round settles at least an individual's first such trade, and usually most of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from backtest.engines.torch.exits import fill_at_level
from backtest.engines.torch.range_tables import SidePrices
from backtest.engines.torch.series import Batch, remembered
from backtest.engines.torch.signals import Signals
from backtest.engines.torch.tensors import pad, pick, positions
from backtest.engines.torch.trades import Trades
from backtest.records import Reason
from backtest.window import Window
from features.graph.node import BARS_HELD, BEST_PRICE, ENTRY_PRICE, Node
from strategy.rules import Side

# The closes in a trade's first chunk, and so how many times over a chunk may cover the bars.
_OVERLAP = 4
_FEWEST_CELLS = 1 << 13  # to read fewer closes at once would save no memory worth having


@dataclass(frozen=True)
class ManagedSide:
    """A side's signals, which are the joined trades from `offset` on."""

    batch: Batch
    side: Side
    prices: SidePrices
    signals: Signals
    window: Window
    slippage: float
    offset: int

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + len(self.signals.bar))

    def follow(self, rows: Tensor, trades: Trades, reached: Tensor, unfinished: Tensor) -> None:
        """Read some signals' trades in ever longer chunks, and write the ends that are found."""
        who, signal = self.signals.who, self.signals.bar
        cells = max(self.batch.size * self.batch.bars // 2, _FEWEST_CELLS)
        highs = self.prices.close.new_full(rows.shape, -math.inf)
        stops = self._level("stop", rows, -math.inf)[:, 0]
        begin, width = 0, _OVERLAP
        while len(rows):
            step = max(1, cells // width)
            parts = zip(*(torch.split(each, step) for each in (rows, highs, stops)), strict=True)
            ended = torch.cat([self._read(trades, begin, width, *part) for part in parts])
            begin, width = begin + width, 2 * width
            indices = rows + self.offset
            unfinished[indices] = ~ended
            so_far = pick(signal, rows) + begin
            reached[indices] = torch.where(ended, pick(trades.last_held, indices), so_far)
            # Only the first that is still open in each block of bars goes on.
            blocks = pick(who, rows) * self.batch.bars + so_far // (width // _OVERLAP)
            blocks.masked_fill_(ended, -1)
            kept = positions(blocks > pad(blocks.cummax(0).values[:-1], 1, 0, -1))
            rows, highs, stops = pick(rows, kept), pick(highs, kept), pick(stops, kept)

    def _read(
        self, trades: Trades, begin: int, width: int, rows: Tensor, highs: Tensor, stops: Tensor
    ) -> Tensor:
        """Read `width` closes, each with the bar after it, and say which trades end there.

        `highs` and `stops` carry each trade's highest high and its stop on to the next chunk.
        """
        side, prices, last = self.side, self.prices, self.window.last
        orders, indices = self.signals.orders, rows + self.offset
        signal = pick(self.signals.bar, rows)[:, None]
        held = torch.arange(begin, begin + width, device=rows.device)
        bar = (signal + held).clamp_(max=last)
        after = (bar + 1).clamp_(max=last)
        opening, top, bottom = (pick(of, after) for of in (prices.open, prices.high, prices.low))
        del after
        if orders and begin == 0:
            opening[:, 0], top[:, 0] = pick(orders.opening, rows), pick(orders.top, rows)
        high = torch.cat([highs[:, None], top], dim=1).cummax(1).values
        highs.copy_(high[:, -1])
        high = high[:, :-1]
        values = self._values(trades, rows, bar, held, high)

        stop, target = stops[:, None], self._level("target", rows, math.inf)
        if side.moving_stop:
            moving = values[side.moving_stop] * side.direction
            stop = torch.where(moving > stop, moving, stop).cummax(1).values
            stops.copy_(stop[:, -1])
        if side.trail:
            start = pick(orders.expected, rows)[:, None] if orders else pick(prices.close, signal)
            trailing = torch.maximum(start, high) - self._level("trail", rows, math.inf)
            stop = torch.where(trailing > stop, trailing, stop)
        if side.moving_target:
            moving = values[side.moving_target] * side.direction
            target = torch.where(moving < target, moving, target)

        signalled = torch.zeros_like(bar, dtype=torch.bool)
        if side.exit and side.exit.reads_trade:
            signalled = values[side.exit] & (held > 0) & (bar < last)
        due = pick(trades.last_held, indices)
        ends = (bottom <= stop) | (torch.maximum(opening, top) >= target)
        ends |= signalled | (bar >= due[:, None])
        first = torch.where(ends, held - begin, width).amin(1, keepdim=True)
        ended = first[:, 0] < width
        first.clamp_(max=width - 1)
        read = bar, signalled, opening, bottom, stop, target
        at_end = (each.expand(-1, width).gather(1, first)[:, 0] for each in read)
        self._write(trades, indices, ended, *at_end)
        return ended

    def _values(
        self, trades: Trades, rows: Tensor, bar: Tensor, held: Tensor, high: Tensor
    ) -> dict[Node, Tensor]:
        """The side's managing parts at some closes of each trade."""
        direction, roots = self.side.direction, self.side.managing.values()
        who, signal = (pick(of, rows)[:, None] for of in (self.signals.who, self.signals.bar))
        if self.signals.orders and trades.order_price is not None:
            entry = pick(trades.order_price, rows + self.offset)[:, None]
        else:
            entry = pick(self.prices.open, signal + 1) * (direction + self.slippage)
        frozen = remembered(roots)
        then = self.batch.sample([node.args[0] for node in frozen], who, signal)
        trade = {node: then[node.args[0]] for node in frozen} | {
            ENTRY_PRICE: entry,
            BARS_HELD: held.to(entry.dtype).expand_as(bar),
            BEST_PRICE: torch.maximum(entry * direction, high).mul_(direction),
        }
        return self.batch.sample(roots, who, bar, trade)

    def _write(self, trades: Trades, indices: Tensor, ended: Tensor, *at_end: Tensor) -> None:
        """Replace the ends that came due without these parts, where a trade ends sooner."""
        bar, signalled, opening, bottom, stop, target = at_end
        signalled = signalled & ended
        touched = ended & ~signalled & (bar < pick(trades.last_held, indices))
        stopped, fill = fill_at_level(opening, bottom, stop, target)
        reason = torch.full_like(bar, Reason.TARGET, dtype=trades.reason.dtype)
        reason.masked_fill_(stopped, Reason.STOP).masked_fill_(signalled, Reason.SIGNAL)
        price = torch.where(signalled, opening, fill) * self.side.direction
        changes = [
            (trades.last_held, bar + touched),
            (trades.exit_bar, bar + 1),
            (trades.reason, reason),
            (trades.exit_price, price),
        ]
        if trades.exit_limit is not None:
            crossed = (opening >= target) & (pick(self.prices.close, bar) >= target)
            limit = (target * self.side.direction).masked_fill_(~crossed, math.nan)
            changes.append((trades.exit_limit, limit))
        sooner = signalled | touched
        for column, values in changes:
            column[indices] = torch.where(sooner, values, pick(column, indices))

    def _level(self, name: str, rows: Tensor, otherwise: float) -> Tensor:
        """A frozen level, as a column."""
        if name in self.signals.levels:
            return pick(self.signals.levels[name], rows)[:, None]
        return self.prices.close.new_full((len(rows), 1), otherwise)


def chain_managed(
    chain: Callable[[Trades], tuple[Tensor, Tensor]], trades: Trades, sides: Sequence[ManagedSide]
) -> tuple[Tensor, Tensor]:
    """As `chain`, after finding the ends of the trades that are taken, which go into `trades`."""
    reached = trades.last_held.clone()
    unfinished = torch.zeros_like(reached, dtype=torch.bool)
    wanted = torch.ones_like(unfinished)
    while True:
        for side in sides:
            side.follow(positions(wanted[side.span]), trades, reached, unfinished)
        chosen, taken = chain(trades._replace(last_held=reached))
        pending = positions(taken & pick(unfinished, chosen))
        if not len(pending):
            return chosen, taken
        wanted.zero_().index_fill_(0, pick(chosen.reshape(-1), pending), True)
