"""What a portfolio's result has beyond one symbol's: each symbol's part, and buy-and-hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from backtest.records import FILL, HELD_BAR, TALLY, TRADE, Records, Replay
from backtest.window import Window
from ohlcv.panel import Panel


def contribution_table(replay: Replay, panel: Panel, capital: float) -> pd.DataFrame:
    """A row for each symbol. Short of a ruin, the contributions add up to the account's return."""
    trades, count = replay.trades, len(panel.members)

    def total(values: Any) -> Any:
        return np.bincount(trades["symbol"], values, count)

    def unfilled(cause: str) -> list[int]:
        return [int(book.position[cause]) for book in replay.books] or [0] * count

    made = total(None)
    columns = {
        "trades": made,
        "profit": capital * total(trades["profit"]),
        "contribution": total(trades["profit"]),
        "win_rate": total(trades["profit"] > 0) / np.where(made > 0, made, np.nan),
        "fees": capital * total(trades["fees"]),
        "no_slot": unfilled("no_slot"),
        "no_money": unfilled("no_money"),
    }
    return pd.DataFrame(columns, pd.Index(list(panel.members), name="symbol"))


def split_equally(replays: Mapping[str, Replay], panel: Panel, window: Window) -> Replay:
    """One account of these symbols' own, each of at most one trade and with an equal share of the
    capital. The share of a symbol that is left out stays in cash."""
    share, numbers = 1 / len(panel.members), {name: n for n, name in enumerate(panel.members)}
    bars, equity = np.arange(window.first, window.last + 1), np.ones(len(window))
    held, positions = np.zeros(len(window), bool), np.zeros(len(window), np.int64)
    rows: list[tuple[int, Records, Records]] = []
    for name, replay in replays.items():
        places = panel.places[name]
        places = places[: np.searchsorted(places, window.last, "right")]
        latest = np.searchsorted(places[-len(replay.equity) :], bars, "right")
        equity += share * (np.append(1.0, replay.equity)[latest] - 1)
        if len(trade := replay.trades.copy()):
            entry, leave = places[[trade["entry_bar"][0], trade["exit_bar"][0]]] - window.first
            held[entry : leave + 1] = True
            positions[entry:leave] += 1
            trade["symbol"] = numbers[name]
            rows.append((entry, trade, replay.fills.copy()))
    rows.sort(key=lambda row: row[0])
    for number, (_, _, own) in enumerate(rows):
        own["trade"] = number
    trades = np.concatenate([np.empty(0, TRADE), *(row[1] for row in rows)])
    fills = np.concatenate([np.empty(0, FILL), *(row[2] for row in rows)])
    for records, names in (
        (trades, ("size", "units", "profit", "fees")),
        (fills, ("units", "fee")),
    ):
        for name in names:
            records[name] *= share
    trades["growth"] = trades["equity_after"] = 1 + trades["profit"]
    tally = _tally(equity, trades, int(held.sum()))
    return Replay(tally, trades, fills, np.empty(0, HELD_BAR), equity, (), positions)


def _tally(equity: Any, trades: Records, bars_held: int) -> Records:
    returns, profits = np.diff(equity) / equity[:-1], trades["profit"]
    sums = {
        "trades": len(trades),
        "wins": (profits > 0).sum(),
        "equity": equity[-1],
        "max_drawdown": (1 - equity / np.maximum.accumulate(equity)).max(),
        "returns": returns.sum(),
        "squares": (returns**2).sum(),
        "downside_squares": (returns.clip(max=0) ** 2).sum(),
        "gross_profit": profits.clip(min=0).sum(),
        "gross_loss": -profits.clip(max=0).sum(),
        "trade_returns": profits.sum(),
        "bars_held": bars_held,
        "fees": trades["fees"].sum(),
        "holding_cost": 0,
    }
    return np.array([tuple(sums[name] for name in TALLY.names or ())], TALLY)
