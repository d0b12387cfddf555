"""What a portfolio's result has beyond one symbol's: each symbol's part, and its baseline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from backtest.records import (
    FILL,
    HELD_BAR,
    SIDE_NAMES,
    TALLY,
    TRADE,
    FillKind,
    Reason,
    Records,
    Replay,
)
from backtest.window import Window
from features.series import Series, constant
from ohlcv.panel import Panel
from ohlcv.support.notices import name_some
from ohlcv.timeframes import format_instant
from strategy.rules import Rules

_MUCH, _MANY = 0.9, 0.1  # a trade is cut if it got less than this; a notice takes so many of them
_ENOUGH = 20  # trades or signals; fewer may be chance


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


def describe_account(replay: Replay, panel: Panel, window: Window) -> Iterator[str]:
    """What must be said of a portfolio's trades."""
    trades, names = replay.trades, list(panel.members)
    early = [
        (names[symbol], panel.members[names[symbol]].times[bar])
        for symbol, bar in trades[trades["reason"] == Reason.END][["symbol", "exit_bar"]].tolist()
        if panel.places[names[symbol]][bar] < window.last
    ]
    if early:
        listed = name_some([f"{name} at {format_instant(time)}" for name, time in early])
        yield (
            "a position left at its symbol's last close while the account went on: "
            f"{listed}. A trader would not have known that it was the last, and a "
            "delisting can cost more."
        )


def describe_slots(rules: Rules, replay: Replay, panel: Panel, slots: int) -> Iterator[str]:
    """If the number of slots or the symbols' names shaped the figures, and not the rules."""
    count = len(panel.members)
    if slots > count and not all(side.given_size or side.units for side in rules.sides):
        yield (
            f"there are {slots:,} slots and only {count:,} {'symbols' if count > 1 else 'symbol'}. "
            f"A position takes 1/{slots} of the equity, so about {1 - count / slots:.0%} of the "
            "money or more stays idle. Lower max_positions, or give a size."
        )
    dropped = sum(int(book.position["no_slot"]) for book in replay.books)
    if dropped > max(len(replay.trades), _ENOUGH) and not any(s.priority for s in rules.sides):
        resting = " An entry order holds its slot even if it does not fill."
        yield (
            f"{dropped:,} signals found no slot, and with no priority the symbols whose names come "
            f"first get the slots.{resting if any(s.order_price for s in rules.sides) else ''} "
            "Give each side a priority."
        )


def describe_idle_rungs(rules: Rules, replay: Replay) -> Iterator[str]:
    """If the figures are those of a side without its adds, or without its reductions."""
    for side in rules.sides:
        own = replay.trades["direction"] == side.direction
        kinds = replay.fills["kind"][own[replay.fills["trade"]]] if side.rungs else ()
        for kind, adds in ((FillKind.ADD, True), (FillKind.REDUCE, False)):
            amounts = [rung.amount for rung in side.rungs if rung.adds == adds]
            # A reduction of everything is recorded as the trade's exit.
            seen = adds or all((constant(Series(each)) or 1) < 1 for each in amounts)
            if amounts and seen and own.sum() >= _ENOUGH and kind not in kinds:
                cause = "the entry leaves no money free" if adds else "it comes to less than a lot"
                yield (
                    f"no {kind.name.title()} filled in the {own.sum():,} "
                    f"{SIDE_NAMES[side.direction]} trades, as happens if {cause} or its price is "
                    "out of reach. check tells why."
                )


def describe_cuts(rules: Rules, trades: Records) -> tuple[str, str] | None:
    """Where orders claim money: if many entries got much less than they asked for, with the remedy.

    An equal share of the account is cut whenever the other positions have won, which is no news.
    """
    sized = [side.direction for side in rules.sides if side.given_size or side.units]
    granted = trades["granted"][np.isin(trades["direction"], sized)]
    cut = granted < _MUCH
    if not len(granted) or cut.mean() < _MANY:
        return None
    text = (
        f"{cut.mean():.0%} of the entries were cut, on average to {granted[cut].mean():.0%} of "
        "what they asked for: by the money that was free, by max_leverage or the margin, or to "
        "whole lots."
    )
    return text, "Ask for less, use more capital, or to borrow, give max_leverage."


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
