"""Candles with the trades and the strategy's indicators, as fine as the range in view allows."""

from __future__ import annotations

from datetime import datetime
from itertools import cycle
from typing import Any

import numpy as np

from backtest.plots.candles import between, candlesticks, find_view, fitted
from backtest.plots.data import PlotData, Prices
from backtest.plots.style import (
    GREY,
    LINES,
    Chart,
    caption,
    chart,
    instants,
    line,
    numbers,
    plain_text,
    shade,
    stamps,
    titled,
)
from backtest.plots.trades import MOST_TRADES, fill_marks, largest, level_lines
from ohlcv.timeframes import format_duration

MOST_CANDLES = 1500
MOST_PANES = 5  # below the candles

_PRICE_PIXELS, _PANE_PIXELS, _GAP_PIXELS = 380, 96, 14
_CHOSEN = "rgba(43, 143, 208, 0.16)"


def price_chart(
    shown: PlotData | Prices,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    *,
    most_candles: int = MOST_CANDLES,
    most_trades: int = MOST_TRADES,
    chosen: int | None = None,
) -> Chart:
    """From `start` to `end`, in UTC unless they have a zone. The default is all that was traded.

    `chosen` is a trade to pick out, by its position in `PlotData.trades`.
    """
    data = shown.prices if isinstance(shown, PlotData) else shown
    view = find_view(data.candles, data.traded, start, end, most_candles)
    opening, closing, since, until, width, opens, closes, prices, seen = view
    x, bar = stamps(opens), data.candles.bar_length

    trades = data.trades
    there = (instants(trades["exit_time"]) >= since) & (instants(trades["entry_time"]) <= until)
    marked = largest(trades[there], most_trades)
    picked = trades[there & (trades.index == chosen)]
    marked = trades.loc[marked.index.union(picked.index)] if len(picked) else marked
    levels = data.levels
    levels = levels[np.isin(levels["trade"], marked.index)]
    levels = levels[between(instants(levels["time"]), since, until)]
    traces = [candlesticks(x, prices)]

    panes = data.panes[: MOST_PANES + 1]
    height = _PRICE_PIXELS + _PANE_PIXELS * (len(panes) - 1)
    bounds = [prices["low"][seen], prices["high"][seen]]
    axes: dict[str, Any] = {}
    shapes, notes, colours = _shades(data), [], cycle(LINES)
    for entry, leave in zip(
        *(instants(picked[f"{e}_time"]) for e in ("entry", "exit")), strict=True
    ):
        since_until = stamps([entry - bar // 2, leave + bar // 2])
        shapes.append(shade(since_until[0], since_until[1], "", _CHOSEN) | {"name": "chosen"})
    for number, pane in enumerate(panes):
        axis = f"y{number + 1}" if number else "y"
        floor = 1 - (_PRICE_PIXELS + _PANE_PIXELS * number) / height
        top = floor + (_PANE_PIXELS - _GAP_PIXELS) / height if number else 1
        axes[f"yaxis{axis[1:]}"] = {"domain": [max(floor, 0), top], "fixedrange": True}
        for name, values in pane.lines.items():
            y, style = numbers(values[closes], 7), {"yaxis": axis, "uid": f"line{len(traces)}"}
            traces.append(line(plain_text(name), x, y, next(colours), line={"width": 1.2}, **style))
            traces[-1]["hovertemplate"] = "%{x}<br>%{fullData.name}: %{y:,.7~g}<extra></extra>"
            traces[-1]["showlegend"] = not number or len(pane.lines) > 1
            bounds += [] if number else [values[closes][seen]]
        shapes += [_threshold(value, axis) for value in sorted(pane.thresholds)]
        notes += [caption(plain_text(" · ".join(pane.lines)), 0, top)] if number else []
    traces += [*level_lines(levels, bar, width), *fill_marks(marked, data.fills, 9)]
    in_view = levels[between(instants(levels["time"]), opening, closing)]
    bounds += [in_view["stop"].to_numpy(), in_view["target"].to_numpy()]
    axes["yaxis"] |= titled("Price", tickformat=",.8~g", **fitted(np.concatenate(bounds)))

    said = f"Time (UTC) · candles of {format_duration(width)}"
    if width > bar:
        said += f", merged from bars of {format_duration(bar)}"
    if len(marked) < there.sum():
        said += f" · the {len(marked):,} largest of {there.sum():,} trades are marked"
    if len(panes) < len(data.panes):
        said += f" · {MOST_PANES} of {len(data.panes) - 1} panes of indicators"
    along = titled(said, type="date", range=stamps([opening, closing]), anchor=axis)
    return chart(
        traces,
        height + 90,
        xaxis=along | {"rangeslider": {"visible": False}},
        shapes=shapes,
        annotations=notes,
        dragmode="pan",
        meta={"candle_ms": width / 10**6, "merged": width > bar},
        **axes,
    )


def _shades(data: Prices) -> list[dict[str, object]]:
    if (held := data.held_out) is None:
        return []
    start, end = stamps(data.candles.times[[held.first, held.last]])
    return [shade(start, end, "Out-of-sample")]


def _threshold(value: float, axis: str) -> dict[str, object]:
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": value, "y1": value}
    return across | {"yref": axis, "line": {"color": GREY, "width": 1, "dash": "dot"}}
