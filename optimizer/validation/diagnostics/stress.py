"""What the winner's profit rests on: its exact genes, low costs, prompt entries and a few fills."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from backtest.metrics import derive_metrics
from backtest.records import Reason, Records, Replay
from backtest.window import Window
from features.genes.constraints import Mask
from features.graph.node import ONE, ZERO, Node, Op, ago, apply, walk
from ohlcv.candles import Candles, Floats
from ohlcv.panel import each_symbol
from optimizer.objectives.constraints import COLUMN
from optimizer.replays import Replays
from optimizer.study import Solution
from optimizer.validation.diagnostics.costs import break_even, cost_of_fill
from optimizer.validation.diagnostics.sensitivity import (
    Sensitivity,
    baseline_score,
    sensitivity_curves,
)
from optimizer.validation.fills import at_next_open
from strategy.rules import Side

LONG_WICK = 2.0  # times the mean range of the bars before it
_RANGE_BARS = 20


@dataclass(frozen=True, kw_only=True)
class StressTest:
    """Of the training bars. Returns are the mean over the symbols, and trades are counted together.

    A share of the profit can exceed 1. It is None if there is no profit, as is `break_even_bp`.
    """

    score: float | None
    baseline_score: float | None  # from which the curves measure the winner's lead
    curves: list[Sensitivity]
    trades: int
    total_return: float
    cost_bp: float  # of a fill, as the run had it
    break_even_bp: float | None  # that cost when the profit is gone
    late_score: float | None  # with every entry one bar late
    late_return: float
    best_trade_share: float | None
    wick_trades: int  # that bought in a long lower wick, or sold in a long upper one
    wick_share: float | None
    ambiguous_exits: int  # by the stop, on a bar that also touched the target
    liquidations: int = 0
    next_open_return: float | None = None  # if the rules fill at the close


def stress_test(solution: Solution) -> StressTest:
    study = solution.study
    replays = Replays.on_training(study)
    score, total_return = _figures(solution, replays.metrics(solution.winner[None]))
    baseline = baseline_score(solution, score)
    replayed = replays.of(solution.winner)
    trades = np.concatenate([replay.trades for replay in replayed])
    pairs = [(replay, each) for replay, (each, _) in zip(replayed, replays.bars, strict=True)]
    profits = trades["profit"]
    in_wicks = np.concatenate([_in_long_wicks(*pair) for pair in pairs])
    profit = total_return * len(replayed)
    cost = cost_of_fill(replays, replayed)
    late_score, late_return = _figures(solution, _late_metrics(solution, replays))
    return StressTest(
        score=score,
        baseline_score=baseline,
        curves=sensitivity_curves(solution, replays, baseline),
        trades=len(trades),
        total_return=total_return,
        cost_bp=cost,
        break_even_bp=break_even(solution, replays, cost) if profit > 0 else None,
        late_score=late_score,
        late_return=late_return,
        best_trade_share=float(profits.max() / profit) if profit > 0 else None,
        wick_trades=int(in_wicks.sum()),
        wick_share=float(profits[in_wicks].sum() / profit) if profit > 0 else None,
        ambiguous_exits=sum(_count_ambiguous(*pair) for pair in pairs),
        liquidations=int((trades["reason"] == Reason.LIQUIDATION).sum()),
        next_open_return=_next_open_return(solution, replays),
    )


def _figures(solution: Solution, metrics: Floats) -> tuple[float | None, float]:
    """One candidate's score and return."""
    score = float(solution.study.options.primary.scores(metrics)[0])
    return None if math.isnan(score) else score, _mean_return(metrics)


def _mean_return(metrics: Floats) -> float:
    return float(metrics[..., COLUMN["total_return"]].mean())


def _next_open_return(solution: Solution, replays: Replays) -> float | None:
    study = solution.study
    if not study.rules.sides[0].fills_at_close:
        return None
    at_open = Replays(at_next_open(study.rules), replays.bars, study.costs)
    return _mean_return(at_open.metrics(solution.winner[None]))


def _late_metrics(solution: Solution, replays: Replays) -> Floats:
    """Trading starts a bar later too, which keeps the signals and covers the longer warm-up."""
    study = solution.study
    rules = replace(study.rules, sides=tuple(map(_delayed, study.rules.sides)))
    bars = [(each.warming_up(study.rules.warmup + 1), window) for each, window in replays.bars]
    late, costs = Replays(rules, bars, study.costs), study.costs
    rows = []
    for engine, (candles, window) in zip(late.engines, replays.bars, strict=True):
        tally = engine.score(solution.winner[None], Window(window.first + 1, window.last), costs)
        rows.append(derive_metrics(tally, candles, window, costs))
    return np.stack(rows)


def _delayed(side: Side) -> Side:
    """Its entries and its market adds. The signals keep their order for slots."""
    # As a number, because an exit that is unknown blocks nothing, and no condition can say that.
    wanted = apply(Op.SELECT, side.enter, ONE, ZERO)
    if side.flat_exit:
        wanted = apply(Op.SELECT, side.flat_exit, ZERO, wanted)
    rungs = tuple(
        replace(rung, when=_late(rung.when)) if rung.adds and rung.when and not rung.price else rung
        for rung in side.rungs
    )
    priority = side.priority and _late(side.priority)
    return replace(side, enter=apply(Op.LT, ZERO, _late(wanted)), priority=priority, rungs=rungs)


def _late(root: Node) -> Node:
    """With the bars as they were one bar ago. The trade and the account have no history."""
    late: dict[Node, Node] = {}
    for node in walk([root], lambda node: node.reads_trade and node.op is not Op.AT_SIGNAL):
        if not node.reads_trade:
            late[node] = ago(node, ONE)
        elif node.op in (Op.TRADE, Op.AT_SIGNAL):
            late[node] = node
        else:
            late[node] = apply(node.op, *(late[arg] for arg in node.args))
    return late[root]


def _by_symbol(replay: Replay, candles: Candles) -> Iterator[tuple[Mask, Candles]]:
    """Each symbol that was traded: which of the trades are its own, and its bars."""
    symbols, traded = each_symbol(candles), replay.trades["symbol"]
    return ((traded == number, symbols[number]) for number in np.unique(traded))


def _in_long_wicks(replay: Replay, candles: Candles) -> Mask:
    """Which trades had a better fill than any price in its bar's body, thanks to a long wick."""
    found = np.zeros(len(replay.trades), bool)
    for own, bars in _by_symbol(replay, candles):
        fills = replay.fills[own[replay.fills["trade"]]]
        found[fills["trade"][_fills_in_long_wicks(fills, bars)]] = True
    return found


def _fills_in_long_wicks(fills: Records, candles: Candles) -> Mask:
    columns = candles.columns
    bars, sells = fills["bar"], np.where(np.signbit(fills["units"]), 1, -1)
    ranges = np.append(0, np.cumsum(columns["high"] - columns["low"]))
    since = np.maximum(bars - _RANGE_BARS, 0)
    usual = (ranges[bars] - ranges[since]) / np.maximum(bars - since, 1)
    # Prices are negated for a purchase, so that higher is better.
    body = np.maximum(sells * columns["open"][bars], sells * columns["close"][bars])
    tip = np.where(sells > 0, columns["high"][bars], -columns["low"][bars])
    in_wick: Mask = (sells * fills["price"] > body) & (tip - body > LONG_WICK * usual)
    return in_wick


def _count_ambiguous(replay: Replay, candles: Candles) -> int:
    return sum(
        _ambiguous_stops(replay.trades[own], replay.held[own[replay.held["trade"]]], bars)
        for own, bars in _by_symbol(replay, candles)
    )


def _ambiguous_stops(trades: Records, held: Records, candles: Candles) -> int:
    trades, columns = trades[trades["reason"] == Reason.STOP], candles.columns
    sign, bars = trades["direction"], trades["exit_bar"]
    levels = held[np.searchsorted(held["bar"], bars)]
    # A trade that began the bar beyond its stop had left before the target was touched.
    began = np.where(bars == trades["entry_bar"], trades["first_price"], columns["open"][bars])
    best = np.where(sign > 0, columns["high"][bars], columns["low"][bars])
    reached = sign * (best - levels["target"]) >= 0
    return int(np.sum(reached & (sign * (began - levels["stop"]) > 0)))
