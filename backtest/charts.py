"""Charts of backtests, as Plotly figures that stay light however many bars there are."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ohlcv.candles import Floats, Integers

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from backtest.result import Result

STRETCHES = 1000  # of each curve, about one to a pixel
MOST_TRADES = 500  # that are marked in one window

# Told apart with any colour vision, on a light page or a dark one.
_STRATEGY, _BENCHMARK, _GAIN, _LOSS = "#0072b2", "#8c8c8c", "#009e73", "#d55e00"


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


def equity_chart(
    results: Sequence[Result],
    *,
    benchmarks: Sequence[Result] = (),
    holdout: Result | None = None,
) -> Figure:
    """Equity over drawdown, for one strategy on windows that each start from the same capital."""
    from plotly.graph_objects import Figure

    traces = [
        *_curves(benchmarks, "Buy-and-hold", _BENCHMARK),
        *_curves(results, "Strategy", _STRATEGY),
        *_marks(results),
    ]
    first = results[0]
    title = f"{first.strategy} on {first.source}{' (simulated)' if first.simulated else ''}"
    figure = Figure(
        traces,
        {
            "template": "plotly_white",
            "title": {"text": plain_text(title)},
            "height": 560,
            "margin": {"t": 70, "r": 30},
            "legend": {"orientation": "h", "y": -0.15},
            "xaxis": {"title": {"text": "Time (UTC)"}, "type": "date", "anchor": "y2"},
            "yaxis": {"title": {"text": "Equity"}, "domain": [0.32, 1], "tickformat": ",.0f"},
            "yaxis2": {"title": {"text": "Drawdown"}, "domain": [0, 0.27], "tickformat": ".1%"},
        },
    )
    if holdout is not None:
        start, end = _times(holdout.equity.index[[0, -1]])
        figure.add_shape(
            {"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"},
            fillcolor="rgba(230, 159, 0, 0.14)",
            line_width=0,
            layer="below",
            label={"text": "Held-out", "textposition": "top left"},
        )
    return figure


def plain_text(text: str) -> str:
    """A user's text, in which Plotly finds no tag and no formula."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _curves(results: Sequence[Result], name: str, colour: str) -> list[dict[str, Any]]:
    traces: list[dict[str, Any]] = []
    for result in results:
        equity = np.asarray(result.equity, dtype=np.float64)
        drawdown = equity / np.maximum.accumulate(equity) - 1
        for values, axis, form in ((equity, "y", ",.2f"), (drawdown, "y2", ".2%")):
            shown = thin(values)
            traces.append(
                {
                    "type": "scatter",
                    "mode": "lines",
                    "name": name,
                    "legendgroup": name,
                    "showlegend": not traces,
                    "x": _times(result.equity.index[shown]),
                    "y": values[shown],
                    "yaxis": axis,
                    "line": {"color": colour, "width": 1.4},
                    "hovertemplate": f"%{{x}}<br>%{{y:{form}}}",
                }
            )
    return traces


def _marks(results: Sequence[Result]) -> list[dict[str, Any]]:
    """Entries and exits, on the equity at their bars' closes. Of too many, the largest."""
    tables = []
    for result in results:
        largest = result.trades["profit"].abs().nlargest(MOST_TRADES).index.sort_values()
        table = result.trades.loc[largest]
        for end in ("entry", "exit"):
            table[f"{end}_equity"] = result.equity.reindex(table[f"{end}_time"]).to_numpy()
        tables.append(table)
    trades, made = pd.concat(tables), sum(len(result.trades) for result in results)
    kinds = (
        ("Long entry", "entry", trades["side"] == "long", "triangle-up", _STRATEGY),
        ("Short entry", "entry", trades["side"] == "short", "triangle-down", _STRATEGY),
        ("Exit with a gain", "exit", trades["profit"] > 0, "circle", _GAIN),
        ("Exit with a loss", "exit", trades["profit"] <= 0, "x", _LOSS),
    )
    part = f" (of the {len(trades):,} largest of {made:,} trades)" if len(trades) < made else ""
    traces: list[dict[str, Any]] = []
    for name, end, chosen, symbol, colour in kinds:
        if chosen.any():
            rows = trades[chosen]
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "name": name + ("" if traces else part),
                    "x": _times(rows[f"{end}_time"]),
                    "y": rows[f"{end}_equity"].to_numpy(),
                    "text": [
                        f"{row['side']} from {row['entry_price']:.8g} to {row['exit_price']:.8g} "
                        f"({row['reason']}): {row['profit']:+,.2f}"
                        for row in rows.to_dict("records")
                    ],
                    "marker": {"symbol": symbol, "color": colour, "size": 7},
                    "hovertemplate": "%{x}<br>%{text}<extra></extra>",
                }
            )
    return traces


def _times(times: Any) -> list[str]:
    """In UTC and with no zone, which is how Plotly takes them."""
    return [str(time) for time in pd.DatetimeIndex(times).tz_localize(None)]
