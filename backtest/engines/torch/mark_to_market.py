"""Equity at the closes that trades are open, relative to the equity that each trade found.

A trade is cut into segments of a fixed number of closes, so that bars out of the market cost
nothing and a trade's terms are looked up once a segment. Segments lie side by side as columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.engines.torch.fills import Fills, Market
from backtest.engines.torch.tensors import pad, pick, total
from backtest.engines.torch.trades import Trades

SEGMENT = 16
_FEWEST_SEGMENTS = 1 << 7  # to mark fewer at once would save no memory worth having


class SegmentStats(NamedTuple):
    """What the segments come to, in a row for each individual. The padding changes nothing."""

    returns: Tensor  # the sum of those from close to close
    squares: Tensor
    downside_squares: Tensor
    highest: Tensor
    lowest: Tensor
    kept: Tensor  # the least that any close keeps of an earlier peak of the same segment


_PADDING = 0, 0, 0, 1, 1, 1


class Segments:
    """The segments of a batch's trades, in order of individual and time."""

    def __init__(
        self, trades: Trades, taken: Tensor, fills: Fills, market: Market, bars: int
    ) -> None:
        self._trades, self._fills, self._market = trades, fills, market
        self._step = max(len(taken) * bars // (SEGMENT // 2), _FEWEST_SEGMENTS)
        counts = (trades.exit_bar - trades.entry_bar + (SEGMENT - 1)) // SEGMENT
        counts = counts.clamp_(min=1).mul_(taken)
        ends = counts.view(-1).cumsum(0).view(counts.shape)
        self._starts = ends - counts
        each = counts.sum(1, keepdim=True)
        count, width = torch.stack([ends[-1, -1], each.max()]).tolist()
        self._trade = torch.repeat_interleave(counts.view(-1), output_size=count)
        columns = torch.arange(width, device=taken.device)
        self._rows = (self._starts[:, :1] + columns).masked_fill_(columns >= each, count)
        # A trade that ends at the open at which the next begins leaves that close to the next.
        joined = taken[:, 1:] & (trades.entry_bar[:, 1:] == trades.exit_bar[:, :-1])
        self._follows, self._followed = pad(joined, 1, 0, False), pad(joined, 0, 1, False)

    def of_trades(self, values: Tensor, padding: float) -> Tensor:
        """Each segment's trade's value, in a row for each individual."""
        return self._in_rows(pick(values.reshape(-1), self._trade), padding)

    def stats(self, *, ruined: bool) -> SegmentStats:
        """`ruined` says that some trade leaves nothing."""
        parts = self._in_parts(lambda segments: self._stats(segments, ruined))
        return SegmentStats._make(map(self._in_rows, parts, _PADDING))

    def ruin_bar(self, never: int) -> Tensor:
        """Each individual's first close with no equity left in an open trade, as a column."""

        def first(segments: slice) -> list[Tensor]:
            bars, marks = self._marks(segments)
            return [torch.where(marks[1:-1] <= 0, bars[1:-1], never).amin(0).long()]

        return self._in_rows(self._in_parts(first)[0], never).amin(1, keepdim=True)

    def _in_rows(self, values: Tensor, padding: float) -> Tensor:
        return pick(pad(values, 0, 1, padding), self._rows)

    def _in_parts(self, work: Callable[[slice], list[Tensor]]) -> list[Tensor]:
        """Short trades leave most of a segment unused, so there can be too many to mark at once."""
        parts = [work(slice(at, at + self._step)) for at in range(0, len(self._trade), self._step)]
        return parts[0] if len(parts) == 1 else list(map(torch.cat, zip(*parts, strict=True)))

    def _marks(self, segments: slice) -> tuple[Tensor, Tensor]:
        """The bars and the equity of each segment: the close before it, its own, and the one after.

        Rows that a segment has no use for repeat the row above, which makes a return of zero.
        """
        trades, fills, market, trade = (
            self._trades,
            self._fills,
            self._market,
            self._trade[segments],
        )

        def own(values: Tensor) -> Tensor:
            return pick(values.reshape(-1), trade)

        device, growth = trade.device, own(fills.growth)
        number = torch.arange(segments.start, segments.start + len(trade), device=device)
        number -= own(self._starts)
        before, last = own(trades.entry_bar) + (number * SEGMENT - 1), own(trades.exit_bar) - 1
        rows = torch.arange(SEGMENT + 2, device=device, dtype=torch.int32).clamp_(max=SEGMENT)
        bars = (rows[:, None] + before.int()).clamp_(max=last.int())
        unmarked = last == before  # it ends on its entry bar
        entry = own(fills.entry_price)
        marks = pick(market.close, bars).sub_(entry).div_(entry)
        marks *= own(fills.exposure).masked_fill_(unmarked, 0)
        if fills.holding and market.accrued:
            owed = pick(market.accrued.at_close, bars).sub_(own(fills.holding.since))
            marks -= owed.mul_(own(fills.holding.rate).masked_fill_(unmarked, 0))
        marks += torch.where(unmarked, growth, own(fills.balance))
        marks[0].masked_fill_(number == 0, 1)
        settles = (before + SEGMENT >= last) & ~own(self._followed)
        marks[-1] = torch.where(settles, growth, marks[-1])
        return bars, marks

    def _stats(self, segments: slice, ruined: bool) -> list[Tensor]:
        # The segment before is marked too, for the close before a trade that follows on another.
        extra = min(segments.start, 1)
        segments = slice(segments.start - extra, segments.stop)
        marks, trade = self._marks(segments)[1], self._trade[segments]
        follows = (trade[1:] != trade[:-1]) & pick(self._follows.view(-1), trade[1:])
        carried = marks[-1, :-1] / pick(self._fills.growth.reshape(-1), trade[:-1])
        marks[0, 1:] = torch.where(follows, carried, marks[0, 1:])
        earlier, marks = marks[:-1], marks[1:]

        sums = marks.new_empty((3, *marks.shape))
        returns, squares, losses = sums
        torch.div(marks, earlier, out=returns).sub_(1)
        if ruined:
            returns.masked_fill_(earlier == 0, 0)
        torch.mul(returns, returns, out=squares)
        torch.clamp(returns, max=0, out=losses).mul_(returns)
        summed = total(sums.transpose(1, 2))

        peaks = returns  # used up. `cummax` would take several times as long as this loop.
        peaks[0] = marks[0]
        for above, row, peak in zip(peaks[:-1], marks[1:], peaks[1:], strict=True):
            torch.maximum(above, row, out=peak)
        highest, lowest = peaks[-1].clone(), marks.amin(0)
        kept = marks.div_(peaks).amin(0)
        if ruined:
            kept.masked_fill_(lowest == 0, 0)
        return [each[extra:] for each in (*summed, highest, lowest, kept)]
