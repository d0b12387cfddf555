"""A `Heatmap` as a section of the standard report."""

from __future__ import annotations

import numpy as np
import pandas as pd

from backtest.metrics import METRICS, format_metric
from backtest.plots.sections import Section
from backtest.plots.style import (
    DIVERGING,
    GREY,
    ORANGE,
    Chart,
    chart,
    numbers,
    plain_text,
    points,
    titled,
)
from backtest.tables import format_value
from optimizer.heatmap import Heatmap
from optimizer.plots.axes import score_format
from optimizer.validation.diagnostics.sensitivity import BREAK_EVEN

_MOST_TICKS = 16


def heatmap_section(heatmap: Heatmap) -> Section:
    title = f"{METRICS[heatmap.metric].label} by {heatmap.x} and {heatmap.y}"
    note = (
        "Each cell is a new backtest on the in-sample bars only, with any other parameters at the "
        "chosen values. Blue is better. Trust a broad region more than a lone cell. A blank cell "
        "breaks a constraint or has no score, and a faded one misses min_trades or a limit."
    )
    return Section("heatmap", title, [note], charts={title: heatmap_chart(heatmap)})


def heatmap_chart(heatmap: Heatmap) -> Chart:
    """Cells go by their places, so that they are even on a log scale and for a choice."""
    metric, table, scores = heatmap.metric, heatmap.scores, heatmap.scores.to_numpy()
    qualified = heatmap.qualified.to_numpy()
    # A few trades can give any score, which would drown the colours of the rest.
    counted = scores[qualified] if qualified.any() else scores[np.isfinite(scores)]
    middle = BREAK_EVEN.get(metric, float(np.median(counted)) if len(counted) else 0.0)
    reach = float(np.abs(counted - middle).max(initial=0)) or 1.0
    texts = [
        [
            "<br>".join(plain_text(f"{n} = {v}") for n, v in ((heatmap.x, x), (heatmap.y, y)))
            + f"<br>{METRICS[metric].label}: {format_metric(metric, score)}"
            for x, score in zip(table.columns, row, strict=True)
        ]
        for y, row in zip(table.index, map(numbers, scores), strict=True)
    ]
    cells = {
        **{"type": "heatmap", "x": [*range(table.shape[1])], "y": [*range(len(table))]},
        **{
            "z": [*map(numbers, np.where(qualified, scores, np.nan))],
            "hovertext": texts,
            "hoverinfo": "text",
        },
        **{"colorscale": DIVERGING, "zmin": middle - reach, "zmax": middle + reach},
        "reversescale": METRICS[metric].better < 0,
        "colorbar": {"thickness": 12, "outlinewidth": 0, "tickformat": score_format(metric)},
        **{"xgap": 1, "ygap": 1, "hoverongaps": False},
    }
    chosen = [[axis.tolist().index(heatmap.params[str(axis.name)])] for axis in table.axes[::-1]]
    star = {"color": ORANGE, "size": 15, "symbol": "star", "line": {"color": "white", "width": 1}}
    traces = [
        cells,
        points("Chosen", chosen[0], chosen[1], star, hoverinfo="skip", showlegend=True),
    ]
    if len((failed := np.nonzero(~qualified & np.isfinite(scores)))[0]):
        cross, at = {"color": GREY, "size": 6, "symbol": "x"}, [a.tolist() for a in failed]
        faded = {"z": [*map(numbers, np.where(qualified, np.nan, scores))], "opacity": 0.25}
        traces.insert(0, cells | faded | {"showscale": False})
        traces.append(points("Does not qualify", at[1], at[0], cross, hoverinfo="skip"))
    return chart(traces, 460, xaxis=_axis(table.columns), yaxis=_axis(table.index))


def _axis(values: pd.Index) -> dict[str, object]:
    places = [*range(0, len(values), -(-len(values) // _MOST_TICKS))]
    texts = [plain_text(format_value(values[place])) for place in places]
    bare = {"showgrid": False, "zeroline": False, "fixedrange": True}
    ticks = {"tickvals": places, "ticktext": texts, "range": [-0.5, len(values) - 0.5]}
    return titled(plain_text(str(values.name)), **bare, **ticks)
