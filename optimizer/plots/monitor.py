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
    x = stamps(instants(status.history.index))
    change, drawdown, trades = (pd.DataFrame(status.history[name]) for name in status.figures)
    # The drawdown of each day, under the range of the largest so far.
    depths = -drawdown.assign(value=drawdown["drawdown"], low=0.0, expected=float("nan"))
    traces = [
        *_pane(x, change, "y", _PERCENT),
        *_pane(x, depths, "y2", _PERCENT),
        *_pane(x, trades, "y3", ",.0f"),
    ]
    # A range that compounds would flatten all else, and its top decides nothing.
    lines = change.drop(columns="high")
    floor, top = float(lines.min().min()), float(lines.max().max())
    highest, margin = max(top, float(change["high"].max())), (top - floor) / 20
    span = [floor - margin, min(highest, 2 * top - floor) + margin]
    marks = []
    if status.broken_at:
        (when,) = stamps([pd.Timestamp(status.broken_at).value])
        place = {"type": "line", "x0": when, "x1": when, "y0": 0, "y1": 1, "yref": "paper"}
        label = {"text": " Broken", "textposition": "end", "textangle": 0, "font": {"size": 11}}
        label |= {"xanchor": "left", "yanchor": "top"}
        marks.append(place | {"line": {"color": ORANGE, "width": 1}, "label": label})
    return chart(
        traces,
        600,
        xaxis=titled("Time (UTC)", type="date", anchor="y3"),
        yaxis=titled("Return", domain=[0.52, 1], range=span, tickformat=_PERCENT),
        yaxis2=titled("Drawdown", domain=[0.26, 0.48], tickformat=_PERCENT),
        yaxis3=titled("Trades", domain=[0, 0.22]),
        shapes=marks,
    )


def _pane(x: list[str], figure: pd.DataFrame, axis: str, digits: str) -> list[Trace]:
    edge, limit = {"line": {"width": 0}}, {"line": {"dash": "dash"}}
    styles: list[tuple[str, str, str, Trace]] = [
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
