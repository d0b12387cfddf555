"""Adds and reductions that do not fill, or not where they were meant to.

A replay does not say which rung a fill was. So each rung is read in the replay's trades, and the
bar on which it first came due is set against the fills of that bar.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backtest.broker.account import FORGIVEN
from backtest.open_trades import OpenTrades
from backtest.records import FillKind, Reason, Records, Replay
from backtest.signal_funnel import Flags, rung_name, site_of
from features.graph.node import reads_open_trade
from ohlcv.candles import Floats, Integers
from optimizer.audit.findings import Finding
from optimizer.audit.genes import ENOUGH_TRADES
from optimizer.audit.levels import ENOUGH_SIGNALS, FAR, TRIED, typically
from optimizer.audit.orders import NEARLY_ALL
from optimizer.audit.sample import Sample
from strategy.rules import Rung, Side


class _Seen(NamedTuple):
    """What became of one rung in one replay. The counts are of trades."""

    trades: int
    asked: int  # in which its `when` held
    filled: int  # in which it did, or may have
    no_money: int
    no_lot: int
    orders: Floats  # the first of each trade: its price, and the market's then


def check_rungs(sample: Sample) -> list[Finding]:
    found = []
    for side in (side for side in sample.rules.sides if side.rungs):
        seen: list[list[_Seen]] = []
        for replay, held in sample.traded(side):
            seen.append(list(_follow(sample, side, replay, held)))
            each_filled = all(any(one.filled for one in own) for own in zip(*seen, strict=True))
            if len(seen) >= TRIED and each_filled:
                break
        for number, own in enumerate(zip(*seen, strict=True)):
            trades, asked, filled, no_money, no_lot = np.sum([one[:5] for one in own], axis=0)
            orders = np.hstack([one.orders for one in own])
            total = _Seen(trades, asked, filled, no_money, no_lot, orders)
            found.append(_judge(sample, side, number, total))
    return [finding for finding in found if finding]


def _judge(sample: Sample, side: Side, number: int, seen: _Seen) -> Finding | None:
    rung, (prices, market) = side.rungs[number], seen.orders
    upwards, enough = _lies_above(side, rung), bool(seen.trades >= ENOUGH_TRADES)
    example = f"{rung.kind}={1.02 if upwards else 0.98} * trade.first_price"
    as_price = f"It is a price, not a distance or a percentage. Write it like {example}."
    tried = f"in the {seen.trades:,} trades that were tried"

    def finding(kind: str, text: str, remedy: str, *, fault: bool) -> Finding:
        site = site_of(sample.rules, *filter(None, [rung.price, rung.when]), rung.amount)
        return Finding(kind, f"{rung_name(side, number)} {text}", remedy, site, bool(fault))

    if rung.when and not seen.asked:
        if reads_open_trade(rung.when) or not sample.ever(rung.when):
            return None  # `check_conditions` has said so
        text = f"never fills: its when is never true while a trade is open, {tried}."
        remedy = "See whether an exit always comes first."
        return finding("unfilled_rung", text, remedy, fault=enough)
    if not len(prices):
        text = f"never fills: its price or its amount is missing or not above zero, {tried}."
        return finding("unfilled_rung", text, "Keep both above zero, on either side.", fault=enough)
    typical = f": {typically(prices, market)}" if rung.price else "."
    if rung.price and not ((prices > market / FAR) & (prices < market * FAR)).any():
        text = f"has a {rung.kind} that is nowhere near the price{typical}"
        return finding("far_level", text, as_price, fault=True)
    passed = prices < market if upwards else prices > market
    if rung.price and passed.mean() >= NEARLY_ALL:
        text = (
            f"has a {rung.kind} that starts {'below' if upwards else 'above'} the price in "
            f"{passed.mean():.0%} of trades, so it fills at once, as a market order would{typical}"
        )
        remedy = f"Write it like {example}."
        if rung.adds:
            remedy += " A stop adds as the trade wins, and a limit as it loses."
        # With a `when`, the price may only be meant to limit the slippage.
        fault = not rung.when and len(prices) >= ENOUGH_SIGNALS
        return finding("wrong_side", text, remedy, fault=fault)
    due = seen.filled + seen.no_money + seen.no_lot
    of_due = f"of the {due:,} trades in which it came due, with all the parameters tried."
    if seen.no_lot > due / 2:
        text = f"is rounded down to no lot in {seen.no_lot:,} {of_due}"
        remedy = f"Enter with more lots, or raise its {'multiple' if rung.adds else 'share'}."
        return finding("under_lot", text, remedy, fault=not seen.filled)
    if seen.no_money > due / 2:
        text = f"has no money in {seen.no_money:,} {of_due}"
        remedy = (
            "Adds are paid from the money that is free, and an entry with no size takes all that "
            "it may. Give the entry a smaller size, or to borrow, give max_leverage."
        )
        return finding("unfunded_add", text, remedy, fault=not seen.filled)
    if not seen.filled:
        remedy = "Bring it nearer, or see whether a stop, a target or an exit always comes first."
        return finding("unfilled_rung", f"never fills {tried}{typical}", remedy, fault=enough)
    return None


def _lies_above(side: Side, rung: Rung) -> bool:
    """Whether the price must rise to reach it."""
    return (not rung.adds or rung.kind == "stop") == (side.direction > 0)


def _follow(sample: Sample, side: Side, replay: Replay, held: OpenTrades) -> Iterator[_Seen]:
    readings = [_Readings(sample, side, rung, replay, held) for rung in side.rungs]
    trades, fills = replay.trades, replay.fills
    first_units = np.zeros(len(trades))
    entries = fills[fills["kind"] == FillKind.ENTRY]
    first_units[entries["trade"]] = np.abs(entries["units"])
    lots = sample.bars.lot_units[trades["symbol"]] / sample.costs.capital
    for own in readings:
        rung, rows = own.rung, own.first_due
        trade, count = held.trade[rows], own.fill_counts[rows]
        # Where several came due together, too few fills do not tell whose they were.
        rivals = sum(np.isin(rows, r.first_due) for r in readings if r.rung.adds == rung.adds)
        sure = (count >= rivals) | own.ends_trade[rows]
        missed = (count == 0) & ~own.ends_trade[rows]
        units = own.amount[rows] * (first_units if rung.adds else trades["units"])[trade]
        small = missed & (units < lots[trade] * (1 - FORGIVEN))
        starved = missed & ~small & rung.adds
        filled = sure.sum() if (small | starved).any() else (~missed).sum()
        firsts = _first_of_each(own.placed, held.trade)
        yield _Seen(
            int(held.at_fill.sum()),
            len(np.unique(held.trade[own.asked])),
            int(filled),
            int(starved.sum()),
            int(small.sum()),
            np.array([own.price, own.market])[:, firsts],
        )


class _Readings:
    """One rung at each row of an `OpenTrades`, whether or not it has filled by then."""

    def __init__(
        self, sample: Sample, side: Side, rung: Rung, replay: Replay, held: OpenTrades
    ) -> None:
        self.rung, sign, prices = rung, side.direction, sample.bars.tradable
        trades, at_market = replay.trades[held.trade], rung.price is None
        self.market = np.where(held.at_fill, held.entry_price, prices["close"][held.bar])
        self.price = held.read(rung.price) if rung.price else self.market
        self.amount = held.read(rung.amount)
        self.asked = ~(held.at_fill & at_market) & (held.read(rung.when) if rung.when else True)
        self.placed = self.asked & (self.amount > 0) & (self.price > 0)

        bar = held.bar + (not (at_market and side.fills_at_close))
        bar = np.minimum(bar, trades["exit_bar"])
        width = len(prices["close"])
        cells, last = held.trade * width + bar, bar == trades["exit_bar"]
        kind = FillKind.ADD if rung.adds else FillKind.REDUCE
        filled = np.sort(_cells(replay.fills[replay.fills["kind"] == kind], width))
        self.fill_counts = filled.searchsorted(cells, "right") - filled.searchsorted(cells)

        reached = ~np.isnan(prices["open"][bar])
        if not at_market:
            up = _lies_above(side, rung)
            reached = prices["high"][bar] >= self.price if up else prices["low"][bar] <= self.price
        # A reduction may be the trade's exit. Any other end of a trade is no refusal.
        reason = Reason.SIGNAL if at_market else Reason.TARGET
        self.ends_trade = last & (trades["reason"] == reason) & (not rung.adds)
        if not at_market:
            order = np.argsort(bars_held := _cells(replay.held, width))
            found = bars_held.searchsorted(cells, sorter=order).clip(max=len(order) - 1)
            targets = replay.held["target"][order[found]] if len(order) else np.nan
            self.ends_trade &= ~(sign * self.price >= sign * targets)
        live = ~last & (~held.at_fill | side.fills_at_close)
        due = self.placed & reached & (live | self.ends_trade | (self.fill_counts > 0))
        self.first_due = _first_of_each(due, held.trade)


def _cells(records: Records, width: int) -> Integers:
    """One number for each pair of a trade and a bar."""
    return np.asarray(records["trade"] * width + records["bar"])


def _first_of_each(flags: Flags, trade: Integers) -> Integers:
    rows = np.flatnonzero(flags)
    return rows[np.unique(trade[rows], return_index=True)[1]]
