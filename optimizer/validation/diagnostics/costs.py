"""What a fill costs, and at which cost the winner's profit is gone. Both are in basis points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from backtest.costs import BASIS_POINT, Costs
from backtest.records import Replay
from ohlcv.candles import Candles
from ohlcv.instruments import Instrument
from ohlcv.panel import Panel, each_symbol
from optimizer.objectives.constraints import COLUMN
from optimizer.replays import Replays
from optimizer.study import Solution

_HIGHEST = 9_999.0
_SCALED_SPREAD = "scaled spread"  # a column of its own, since the rules may read the real one


def cost_of_fill(replays: Replays, replayed: Sequence[Replay]) -> float:
    """A taker's fee and slippage. If an instrument charges more, all over the value traded."""
    paid = traded = 0.0
    for replay, (candles, _) in zip(replayed, replays.bars, strict=True):
        fills, units = replay.fills, np.abs(replay.fills["units"])
        slips = np.array([(own.tick or 0) * own.slippage_ticks for own in _instruments(candles)])
        paid += fills["fee"].sum() + units @ slips[replay.trades["symbol"][fills["trade"]]]
        traded += units @ fills["price"]
    fee = replays.costs.in_force()["taker_fee_bp"]
    if traded and _instruments_charge(replays):
        fee = paid / traded / BASIS_POINT
    return float(fee + replays.costs.slippage_bp)


def break_even(solution: Solution, replays: Replays, cost: float) -> float:
    """For a winner that makes a profit at this cost of a fill."""
    study, costs = solution.study, solution.study.costs
    maker, taker = costs.maker_fee / BASIS_POINT, costs.taker_fee / BASIS_POINT

    def earns(of: Replays, at: Costs) -> bool:
        return bool(of.metrics(solution.winner[None], at)[..., COLUMN["total_return"]].mean() > 0)

    def earns_with_fee(extra: float) -> bool:  # unlike slippage, a fee moves no exit
        return earns(
            replays, replace(costs, maker_fee_bp=maker + extra, taker_fee_bp=taker + extra)
        )

    def earns_at(times: float) -> bool:
        bars = [(_scaled(candles, times), window) for candles, window in replays.bars]

        scaled = replace(
            costs,
            maker_fee_bp=max(maker, times * maker),
            taker_fee_bp=times * taker,
            slippage_bp=times * costs.slippage_bp,
        )
        return earns(Replays(study.rules, bars, scaled), scaled)

    if cost <= 0 or not _instruments_charge(replays):
        return cost + _bisect(earns_with_fee, 0, _HIGHEST - max(maker, taker), 0.01)
    # A higher rate would hide under a least commission, so every cost grows in proportion.
    low, most = 1.0, _HIGHEST / max(cost, maker, taker, costs.slippage_bp)
    while 2 * low < most and earns_at(2 * low):
        low *= 2
    return cost * _bisect(earns_at, low, min(2 * low, most), low / 200)


def _bisect(earns: Callable[[float], bool], low: float, high: float, within: float) -> float:
    while high - low > within:
        middle = (low + high) / 2
        low, high = (middle, high) if earns(middle) else (low, middle)
    return (low + high) / 2


def _instruments(candles: Candles) -> list[Instrument]:
    return [each.instrument or Instrument() for each in each_symbol(candles)]


def _instruments_charge(replays: Replays) -> bool:
    return any(own.has_costs for candles, _ in replays.bars for own in _instruments(candles))


def _scaled(candles: Candles, times: float) -> Candles:
    """With its instruments' commission, spread and slippage so many times as high."""
    if isinstance(candles, Panel):
        members = {name: _scaled(each, times) for name, each in candles.members.items()}
        return replace(candles, members=members)
    if not (own := candles.instrument):
        return candles
    columns = dict(candles.columns)
    if isinstance(own.spread, str):
        columns[_SCALED_SPREAD] = times * columns[own.spread]
    dearer = replace(
        own,
        fee_per_unit=times * own.fee_per_unit,
        min_fee=times * own.min_fee,
        spread=_SCALED_SPREAD if isinstance(own.spread, str) else times * own.spread,
        slippage_ticks=times * own.slippage_ticks,
    )
    return replace(candles, columns=columns, instrument=dearer)
