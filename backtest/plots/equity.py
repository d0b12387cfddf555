"""Equity over drawdown. Each window starts from the same capital, as in its figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd

from backtest.plots.data import PlotData
from backtest.plots.style import (
    BLUE,
    GREY,
    LINES,
    Chart,
    Trace,
    chart,
    instants,
    line,
    numbers,
    plain_text,
    shade,
    stamps,
    titled,
)
from backtest.plots.trades import MOST_TRADES, largest, marks
from backtest.result import Result
from ohlcv.candles import Floats, Integers

STRETCHES = 1000  # of each curve, about one to a pixel


def equity_chart(data: PlotData, stretches: int = STRETCHES) -> Chart:
    """Against buy-and-hold, with the hold-out shaded."""
    return _frame(_against(data.results, data.benchmarks, stretches), data.results[1:])


def results_chart(results: Sequence[Result], benchmarks: Sequence[Result]) -> Chart:
    """Of a backtest, or of a training and a held-out window. Marks stand in for the candles."""
    return _frame(_against(results, benchmarks, STRETCHES) + _marks(results), results[1:])


def symbols_chart(symbols: Mapping[str, Sequence[Result]], stretches: int = STRETCHES) -> Chart:
    """A colour for each symbol. They are never added up, as they share no capital."""
    traces = [
        trace
        for (name, results), colour in zip(symbols.items(), cycle((BLUE, *LINES)))
        for trace in _curves(results, plain_text(name), colour, stretches)
    ]
    return _frame(traces, [held for results in symbols.values() for held in results[1:]])


def thin(values: Floats, stretches: int = STRETCHES) -> Integers:
    """The positions of the first and last value, and of the lowest and highest in each stretch."""
    count = len(values)
    if count <= 2 * stretches:
        return np.arange(count)
    size = -(-count // stretches)
    rows = np.pad(values, (0, -count % size), mode="edge").reshape(-1, size)
    starts = size * np.arange(len(rows))
    ends = np.array([0, count - 1])
    return np.unique(np.concatenate([ends, starts + rows.argmin(1), starts + rows.argmax(1)]))


def _frame(traces: Sequence[Trace], held_out: Sequence[Result]) -> Chart:
    times = sorted(time for one in held_out for time in stamps(instants(one.equity.index[[0, -1]])))
    return chart(
        traces,
        460,
        xaxis=titled("Time (UTC)", type="date", anchor="y2"),
        yaxis=titled("Equity", domain=[0.32, 1], tickformat=",.6~r"),
        yaxis2=titled("Drawdown", domain=[0, 0.27], tickformat=".1~%"),
        shapes=[shade(times[0], times[-1], "Held-out")] if times else [],
    )


def _against(
    results: Sequence[Result], benchmarks: Sequence[Result], stretches: int
) -> list[Trace]:
    held = _curves(benchmarks, "Buy-and-hold", GREY, stretches)
    return held + _curves(results, "Strategy", BLUE, stretches)


def _curves(results: Sequence[Result], name: str, colour: str, stretches: int) -> list[Trace]:
    traces: list[Trace] = []
    for result in results:
        equity, times = np.asarray(result.equity, dtype=np.float64), instants(result.equity.index)
        drawdown = equity / np.maximum.accumulate(equity) - 1
        for values, axis, form in ((equity, "y", ",.2f"), (drawdown, "y2", ".2%")):
            shown = thin(values, stretches)
            traces.append(
                line(
                    name,
                    stamps(times[shown]),
                    numbers(values[shown]),
                    colour,
                    yaxis=axis,
                    legendgroup=name,
                    showlegend=not traces,
                    hovertemplate=f"%{{x}}<br>%{{y:{form}}}",
                )
            )
    return traces


def _marks(results: Sequence[Result]) -> list[Trace]:
    """On the equity at their bars' closes."""
    tables = []
    for result in results:
        table = largest(result.trades, MOST_TRADES)
        for end in ("entry", "exit"):
            table[f"{end}_equity"] = result.equity.reindex(table[f"{end}_time"]).to_numpy()
        tables.append(table)
    trades, made = pd.concat(tables), sum(len(result.trades) for result in results)
    traces = marks(trades, "equity", 7)
    if len(trades) < made:
        traces[0]["name"] += f" (of the {len(trades):,} largest of {made:,} trades)"
    return traces
