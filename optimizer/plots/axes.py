"""Axes for scores, and a grid with a small chart for each gene."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from backtest.metrics import METRICS
from backtest.plots.style import Chart, Trace, caption, chart, plain_text, titled

_ACROSS, _ROW_PIXELS, _CELL_PIXELS = 3, 170, 220


class Cell(NamedTuple):
    title: str
    traces: list[Trace]
    xaxis: dict[str, Any]
    yaxis: dict[str, Any]


def score_format(objective: str) -> str:
    return ",.2~%" if objective in METRICS and METRICS[objective].unit == "fraction" else ",.4~g"


def score_axis(objective: str) -> dict[str, object]:
    metric = METRICS.get(objective)
    label = metric.label if metric else plain_text(objective)
    better = "lower" if metric and metric.better < 0 else "higher"
    return titled(f"{label} ({better} is better)", tickformat=score_format(objective))


def grid(cells: Sequence[Cell]) -> Chart:
    """Traces of one name share an entry in the legend."""
    across = min(len(cells), 2 if len(cells) == 4 else _ACROSS) or 1
    down = math.ceil(len(cells) / across) or 1
    traces: list[Trace] = []
    axes, titles = {}, []
    for place, cell in enumerate(cells):
        (row, column), n = divmod(place, across), str(place + 1) if place else ""
        left, top = column / across, 1 - (row + 0.18) / down
        wide = [left + 0.14 / across * bool(column), left + 0.98 / across]
        high = [max(top - 0.66 / down, 0), top]
        axes[f"xaxis{n}"] = {"domain": wide, "anchor": f"y{n}", "fixedrange": True, **cell.xaxis}
        axes[f"yaxis{n}"] = {"domain": high, "anchor": f"x{n}", "fixedrange": True, **cell.yaxis}
        name = f"<b>{plain_text(cell.title)}</b>"
        titles.append(caption(name, wide[0], top, yanchor="bottom", font={"size": 12}))
        for trace in cell.traces:
            fresh = all(other["name"] != trace["name"] for other in traces)
            legend = {"legendgroup": trace["name"], "showlegend": fresh}
            traces.append(trace | legend | {"xaxis": f"x{n}", "yaxis": f"y{n}"})
    margin = {"l": 56, "r": 8, "t": 30, "b": 16}
    frame = {"annotations": titles, "margin": margin, "meta": {"min_width": _CELL_PIXELS * across}}
    return chart(traces, 46 + _ROW_PIXELS * down, **frame, **axes)
