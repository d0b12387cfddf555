"""A winner since its run, inside the range that was to be expected of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from backtest.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    Trace,
    chart,
    instants,
    line,
    numbers,
    stamps,
    titled,
)

if TYPE_CHECKING:
    from optimizer.monitoring.status import Status

_RANGE = "rgba(140, 147, 156, 0.2)"
_PERCENT = ",.1~%"


def monitor_chart(status: Status) -> Chart:
    """The return, the drawdown and the count of trades, each with its range and its limits."""
    history = status.history
    x, drawdown = stamps(instants(history.index)), history["max_drawdown"]
    # The drawdown of each day, under the range of the largest so far.
    depths = -drawdown.assign(value=drawdown["drawdown"], low=0.0, expected=float("nan"))
    traces = [
        *_pane(x, history["total_return"], "y", _PERCENT),
        *_pane(x, depths, "y2", _PERCENT),
        *_pane(x, history["trades"], "y3", ",.0f"),
    ]
    marks = []
    if status.broken_at:
        (when,) = stamps([pd.Timestamp(status.broken_at).value])
        place = {"type": "line", "x0": when, "x1": when, "y0": 0, "y1": 1, "yref": "paper"}
        label = {"text": "Broken", "textposition": "end", "font": {"size": 11}}
        marks.append(place | {"line": {"color": ORANGE, "width": 1}, "label": label})
    return chart(
        traces,
        600,
        xaxis=titled("Time (UTC)", type="date", anchor="y3"),
        yaxis=titled("Return", domain=[0.52, 1], tickformat=_PERCENT),
        yaxis2=titled("Drawdown", domain=[0.26, 0.48], tickformat=_PERCENT),
        yaxis3=titled("Trades", domain=[0, 0.22]),
        shapes=marks,
    )


def _pane(x: list[str], figure: pd.DataFrame, axis: str, digits: str) -> list[Trace]:
    edge, limit = {"line": {"width": 0}}, {"line": {"dash": "dash"}}
    styles = [
        ("low", "Expected range", GREY, edge | {"showlegend": False}),
        ("high", "Expected range", GREY, edge | {"fill": "tonexty", "fillcolor": _RANGE}),
        ("expected", "Expected", GREY, {"line": {"dash": "dot"}}),
        ("broken_below", "Limit", ORANGE, limit),
        ("broken_above", "Limit", ORANGE, limit),
        ("value", "Since the run", BLUE, {"line": {"width": 2}}),
    ]
    hover = f"%{{x}}<br>%{{y:{digits}}}"
    return [
        line(name, x, numbers(figure[part], 5), colour, yaxis=axis, legendgroup=name, **more)
        | {"hovertemplate": hover, "showlegend": axis == "y" and more.get("showlegend", True)}
        for part, name, colour, more in styles
        if figure[part].notna().any()
    ]
