"""Trades on a chart: the marks of their entries and exits, and the levels in force between."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from backtest.plots.style import (
    BLUE,
    GREEN,
    ORANGE,
    Trace,
    instants,
    line,
    numbers,
    plain_text,
    points,
    stamps,
)
from backtest.tables import describe_exit

MOST_TRADES = 500  # that are marked in one view

_TOLD = (  # the columns that a hover reads
    *("side", "entry_name", "entry_price", "exit_price", "profit"),
    *("reason", "stop_kind", "exit_name", "averaged", "entry_fill", "exit_fill"),
)


def largest(trades: pd.DataFrame, most: int) -> pd.DataFrame:
    """So many of the largest gains and losses, in their order."""
    return trades.loc[trades["profit"].abs().nlargest(most).index.sort_values()]


def marks(trades: pd.DataFrame, height: str, size: int) -> list[Trace]:
    """They stand at the columns `entry_` and `exit_` + `height`.

    An entry is an arrow that points at its place from a little way off, since a reversal's exit
    stands on that very place.
    """
    called = (trades["reason"] == "liquidation").to_numpy()
    long = (trades["side"] == "long").to_numpy()
    profit, up = trades["profit"].to_numpy(), {"size": size + 3, "standoff": size // 2 + 1}
    kinds: tuple[tuple[str, str, Any, str, str, dict[str, int]], ...] = (
        ("Exit with a gain", "exit", ~called & (profit > 0), "circle", GREEN, {}),
        ("Exit with a loss", "exit", ~called & (profit <= 0), "x", ORANGE, {}),
        ("Liquidation", "exit", called, "star", ORANGE, {}),
        ("Long entry", "entry", long, "arrow", BLUE, up),
        ("Short entry", "entry", ~long, "arrow", BLUE, up | {"angle": 180}),
    )
    texts = _describe_ends(trades)
    return [
        points(
            name,
            stamps(instants(trades[f"{end}_time"])[chosen]),
            numbers(trades[f"{end}_{height}"].to_numpy()[chosen], 8),
            {"symbol": symbol, "color": colour, "size": size, **more},
            uid=name.replace(" ", "-"),
            legendrank=1001 + (end == "exit"),
            text=texts[end][chosen].tolist(),
            hovertemplate="%{x}<br>%{text}<extra></extra>",
        )
        for name, end, chosen, symbol, colour, more in kinds
        if chosen.any()
    ]


def fill_marks(trades: pd.DataFrame, fills: pd.DataFrame, size: int) -> list[Trace]:
    """These trades at their real fills, which differ from their average prices if rungs filled."""
    kinds, owners, prices = (fills[name].to_numpy() for name in ("kind", "trade", "price"))
    ends = {
        f"{kind}_fill": pd.Series(prices[own], owners[own]).reindex(trades.index)
        for kind, own in (("entry", kinds == "entry"), ("exit", kinds == "exit"))
    }
    rungs = fills[np.isin(owners, trades.index) & ((kinds == "add") | (kinds == "reduce"))]
    traces = marks(trades.assign(**ends, averaged=trades.index.isin(rungs["trade"])), "fill", size)
    for name, kind, symbol, colour in (
        ("Add", "add", "cross", BLUE),
        ("Partial exit", "reduce", "diamond", GREEN),
    ):
        if len(rungs) and len(rows := rungs[rungs["kind"] == kind]):
            told = zip(rows["side"], rows["units"], rows["price"], strict=True)
            traces.append(
                points(
                    name,
                    stamps(instants(rows["time"])),
                    numbers(rows["price"], 8),
                    {"symbol": symbol, "color": colour, "size": size - 1},
                    uid=symbol,
                    text=["{}: {:.6g} units at {:.8g}".format(*row) for row in told],
                    hovertemplate="%{x}<br>%{fullData.name}, %{text}<extra></extra>",
                )
            )
    return traces


def _describe_ends(trades: pd.DataFrame) -> dict[str, Any]:
    """A hover finds only one of two marks in one place, so a reversal's both tell of both."""
    told = {name: trades[name].tolist() for name in _TOLD if name in trades}
    rows = (dict(zip(told, row, strict=True)) for row in zip(*told.values(), strict=True))
    exits = np.array([_describe(row) for row in rows], object)
    entries = exits.copy()
    left = np.flatnonzero(instants(trades["exit_time"])[:-1] == instants(trades["entry_time"])[1:])
    entries[left + 1] = exits[left] = "Closed: " + exits[left] + "<br>Opened: " + exits[left + 1]
    return {"entry": entries, "exit": exits}


def _describe(trade: Mapping[Any, Any]) -> str:
    side = f"{trade['side']} ({trade['entry_name']})" if trade["entry_name"] else trade["side"]
    prices = f"from {trade['entry_price']:.8g} to {trade['exit_price']:.8g}"
    if trade.get("averaged"):
        prices += f" on average, first {trade['entry_fill']:.8g}, last {trade['exit_fill']:.8g}"
    return plain_text(f"{side} {prices} ({describe_exit(trade)}): {trade['profit']:+,.2f}")


def level_lines(levels: pd.DataFrame, bar_length: int, width: int) -> list[Trace]:
    """Steps from each trade's entry to its exit, with at most one for each candle of `width`."""
    trade, times = levels["trade"].to_numpy(), instants(levels["time"])
    first, last = np.diff(trade, prepend=-1) != 0, np.diff(trade, append=-1) != 0
    traces = []
    for name, colour, dash in (("stop", ORANGE, "solid"), ("target", GREEN, "dot")):
        values = levels[name].to_numpy()
        if np.isnan(values).all():
            continue
        rows = np.flatnonzero(first | last | (np.diff(times // width, prepend=0) != 0))
        moved = np.diff(np.nan_to_num(values[rows]), prepend=0) != 0
        rows = rows[moved | first[rows] | last[rows]]
        # A trade's last level lasts to the end of its bar, and then the line breaks.
        after = np.repeat(np.flatnonzero(last[rows]) + 1, 2)
        x = np.insert(times[rows], after, np.repeat(times[last] + bar_length, 2))
        ends = np.column_stack([values[last], np.full(last.sum(), np.nan)]).ravel()
        y = numbers(np.insert(values[rows], after, ends), 7)
        pen = {"shape": "hv", "dash": dash, "width": 1.3}
        traces.append(line(name.capitalize(), stamps(x), y, colour, line=pen, uid=name))
    return traces
