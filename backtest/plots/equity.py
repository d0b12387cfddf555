"""Equity over drawdown, and below them the positions that a portfolio held.

Each window starts from the same capital, as in its figures.
"""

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

_HELD = "rgba(43, 143, 208, 0.55)"


def equity_chart(data: PlotData, stretches: int = STRETCHES) -> Chart:
    """Against buy-and-hold, with the hold-out shaded."""
    if data.is_portfolio:
        return account_chart(data.results, data.benchmarks, stretches)
    return _frame(_against(data.results, data.benchmarks, stretches), data.results[1:])


def results_chart(results: Sequence[Result], benchmarks: Sequence[Result]) -> Chart:
    """Of a backtest, or of a training and a held-out window. Marks stand in for the candles."""
    return _frame(_against(results, benchmarks, STRETCHES) + _marks(results), results[1:])


def account_chart(
    results: Sequence[Result], benchmarks: Sequence[Result], stretches: int = STRETCHES
) -> Chart:
    """Of a portfolio."""
    held = _curves(benchmarks, "Buy-and-hold, equal weights", GREY, stretches)
    traces = held + _curves(results, "Account", BLUE, stretches)
    traces += [
        _positions(each.positions, stretches) for each in results if each.positions is not None
    ]
    slots = results[0].max_positions or 1
    shown = _frame(traces, results[1:])
    layout = shown["layout"]
    layout["height"], layout["xaxis"]["anchor"] = 560, "y3"
    layout["yaxis"]["domain"], layout["yaxis2"]["domain"] = [0.45, 1], [0.2, 0.41]
    ticks = {"tickvals": [0, slots], "range": [0, slots * 1.05]}
    layout["yaxis3"] = titled("Positions", domain=[0, 0.16], fixedrange=True, **ticks)
    return shown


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


def held_out_shades(held_out: Sequence[Result]) -> list[dict[str, object]]:
    times = sorted(time for one in held_out for time in stamps(instants(one.equity.index[[0, -1]])))
    return [shade(times[0], times[-1], "Out-of-sample")] if times else []


def _frame(traces: Sequence[Trace], held_out: Sequence[Result]) -> Chart:
    return chart(
        traces,
        460,
        xaxis=titled("Time (UTC)", type="date", anchor="y2"),
        yaxis=titled("Equity", domain=[0.32, 1], tickformat=",.6~r"),
        yaxis2=titled("Drawdown", domain=[0, 0.27], tickformat=".1~%"),
        shapes=held_out_shades(held_out),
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
        # A fill at the first close has already cost something.
        drawdown = equity / np.maximum.accumulate(equity).clip(result.costs.capital) - 1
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


def _positions(positions: pd.Series[int], stretches: int) -> Trace:
    """Of many bars, each stretch's mean. Its extremes would fill the pane."""
    count = len(positions)
    size = 1 if count <= 2 * stretches else -(-count // stretches)
    starts = np.arange(0, count, size)
    means = np.add.reduceat(positions.to_numpy(), starts) / np.diff(starts, append=count)
    if size > 1:  # so that the last step reaches the last bar
        starts, means = np.append(starts, count - 1), np.append(means, means[-1])
    told = f"%{{y:.1f}} positions, the mean of {size:,} bars" if size > 1 else "%{y} open"
    return line(
        "Positions",
        stamps(instants(positions.index)[starts]),
        numbers(means, 4),
        BLUE,
        line={"shape": "hv", "width": 0},
        **{"yaxis": "y3", "showlegend": False, "fill": "tozeroy", "fillcolor": _HELD},
        hovertemplate=f"%{{x}}<br>{told}<extra></extra>",
    )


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
        traces[-1]["name"] += f" (of the {len(trades):,} largest of {made:,} trades)"
    return traces
