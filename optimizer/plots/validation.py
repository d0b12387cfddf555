"""A validation's charts. Each is None where the validation has no such evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from backtest.metrics import format_metric
from backtest.plots.equity import thin
from backtest.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    chart,
    instants,
    line,
    numbers,
    plain_text,
    points,
    shade,
    stamps,
    titled,
)
from optimizer.plots.axes import Cell, grid, score_axis, score_format

if TYPE_CHECKING:
    from optimizer.validation.validate import Evidence, Validation

_BINS = 20
_BAND = "rgba(43, 143, 208, 0.4)"
_STRIPES = ("rgba(140, 147, 156, 0.14)", "rgba(140, 147, 156, 0.04)")


def expectation_chart(validation: Validation) -> Chart | None:
    """The verdict's range: the Sharpe ratio to expect, in its interval, against zero."""
    if (expected := validation.expected_sharpe) is None:
        return None
    low, value, high = (expected[key] for key in ("low", "value", "high"))
    room, still = 0.15 * (high - low), {"hoverinfo": "x", "cliponaxis": False}
    ends = {
        "text": [f"{low:z.1f} ", f" {high:z.1f}"],
        "textposition": ["middle left", "middle right"],
    }
    band = {"mode": "lines+text", "line": {"width": 10}, **ends, **still}
    dot = {"color": BLUE, "size": 14, "symbol": "diamond"}
    traces = [
        line(f"{expected['confidence']:.0%} interval", [low, high], [0, 0], _BAND, **band),
        points(f"Expected: {value:z.1f}", [value], [0], dot, **still),
    ]
    along = {"range": [min(low, 0) - room, max(high, 0) + room], "fixedrange": True}
    return chart(
        traces,
        130,
        xaxis=titled("Sharpe ratio to expect", zerolinecolor=GREY, zerolinewidth=2, **along),
        yaxis={"visible": False, "fixedrange": True, "range": [-1, 1]},
        margin={"l": 16, "r": 16, "t": 30, "b": 44},
    )


def permutation_chart(validation: Validation) -> Chart | None:
    """The score on the real bars, among those of the permutations."""
    test, first_rule = validation.luck, validation.rule == 1
    objective = validation.objective if first_rule else "sharpe"  # for its digits
    if test is None or test["score"] is None:
        return None
    permuted = [score for score in test["lucky_scores"] if score is not None]
    counts, edges = np.histogram(
        permuted, np.histogram_bin_edges([*permuted, test["score"]], _BINS)
    )
    bars = {
        **{"type": "bar", "x": numbers((edges[1:] + edges[:-1]) / 2), "y": counts.tolist()},
        "name": f"Permutations ({len(permuted):,})",
        "marker": {"color": GREY},
        "hovertemplate": "%{y} near %{x}<extra></extra>",
    }
    name, top = f"Real bars: {format_metric(objective, test['score'])}", int(counts.max()) + 1
    real = line(name, [test["score"]] * 2, [0, top], ORANGE, line={"width": 3}, hoverinfo="name")
    up = titled("Permutations", **({"dtick": 1} if top <= 8 else {}))
    along = (
        score_axis(objective) if first_rule else titled("Score of the timing (higher is better)")
    )
    return chart([bars, real], 320, xaxis=along, yaxis=up, bargap=0.08)


def walk_forward_chart(validation: Validation) -> Chart | None:
    """The stitched equity, over the windows that each fold searched and then traded."""
    walk, equity = validation.walk_forward, validation.equity
    if walk is None or equity is None:
        return None
    shown = thin(values := np.asarray(equity, dtype=np.float64))
    x, y = stamps(instants(equity.index)[shown]), numbers(values[shown] - 1, 7)
    traces = [line("Stitched return", x, y, BLUE, hovertemplate="%{x}<br>%{y:,.2%}<extra></extra>")]
    stripes = []
    for number, fold in enumerate(walk["folds"], 1):
        for part, name, colour in (("train", "Searched", GREY), ("test", "Traded", BLUE)):
            span = stamps([pd.Timestamp(fold[part][end]).value for end in ("from", "to")])
            metrics = fold[part]["metrics"] or {}
            change = format_metric("total_return", metrics.get("total_return"))
            style = {"yaxis": "y2", "legendgroup": name, "showlegend": number == 1}
            style["hovertemplate"] = f"Fold {number}, {name.lower()}: {change}<extra></extra>"
            traces.append(line(name, span, [number] * 2, colour, line={"width": 8}, **style))
        stripes.append(shade(span[0], span[1], str(number), _STRIPES[(number - 1) % 2]))
    folds = {"range": [len(stripes) + 0.7, 0.3], "tick0": 1, "dtick": -(-len(stripes) // 6)}
    return chart(
        traces,
        400,
        xaxis=titled("Time (UTC)", type="date", anchor="y2"),
        yaxis=titled("Return out of sample", domain=[0.34, 1], tickformat=",.1~%"),
        yaxis2=titled("Fold", domain=[0, 0.28], showgrid=False, **folds),
        shapes=stripes,
    )


def sensitivity_chart(validation: Validation) -> Chart | None:
    """The training score as each gene moves, with the others at the winner's values."""
    cells = [_sensitivity(curve, validation.objective) for curve in validation.fragility["curves"]]
    return grid(cells) if cells else None


def _sensitivity(curve: Evidence, objective: str) -> Cell:
    values, scores = curve["values"], curve["scores"]
    named = any(isinstance(value, str | bool) for value in values)
    x = [plain_text(str(value)) for value in values] if named else values
    hover = {"hovertemplate": f"%{{x}}: %{{y:{score_format(objective)}}}<extra></extra>"}
    mode = "markers" if named else "lines+markers"
    traces = [line("In-sample score", x, scores, BLUE, mode=mode, marker={"size": 4}, **hover)]
    unqualified = [place for place, qualified in enumerate(curve["qualified"]) if not qualified]
    for name, places, marker in (
        ("Does not qualify", unqualified, {"color": GREY, "size": 8, "symbol": "x"}),
        ("Chosen", [values.index(curve["value"])], {"color": ORANGE, "size": 12, "symbol": "star"}),
    ):
        if places:
            at = [x[place] for place in places], [scores[place] for place in places]
            traces.append(points(name, *at, marker, **hover))
    title = curve["gene"] + (f": {curve['shape']}" if curve["shape"] else "")
    along = {"type": "category"} if named else {}
    return Cell(title, traces, along, {"tickformat": score_format(objective)})
