"""What all charts share. Text, grid and background are left to the page's theme."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from backtest.trades import instants as instants

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Chart: TypeAlias = dict[str, Any]  # "data" and "layout"
Trace: TypeAlias = dict[str, Any]

# After Okabe and Ito, in middle tones that show on a light page and a dark one. Where colour
# carries a meaning, so does a shape or a dash.
BLUE, ORANGE, GREEN, GREY = "#2b8fd0", "#e0690f", "#10a37f", "#8c939c"
LINES = ("#d99a00", "#c46ba0", "#56b4e9", "#8a7be0", GREEN, GREY)
HELD_OUT = "rgba(230, 159, 0, 0.12)"
DIVERGING = [  # from a loss, through nothing, to a gain
    [0, "rgba(224, 105, 15, 0.7)"],
    [0.5, "rgba(140, 147, 156, 0.1)"],
    [1, "rgba(43, 143, 208, 0.7)"],
]

_TITLE_PIXELS = 40


def chart(traces: Sequence[Trace], height: int, **layout: object) -> Chart:
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "uirevision": "kept"}
    frame = {"height": height, "margin": {"l": 64, "r": 16, "t": 36, "b": 44}, "legend": legend}
    return {"data": list(traces), "layout": frame | layout}


def as_figure(shown: Chart, title: str) -> Figure:
    """For a notebook, which has no theme to lend and no heading."""
    from plotly.graph_objects import Figure

    heading = {"text": plain_text(title), "y": 1, "yanchor": "top", "pad": {"t": 16}}
    figure = Figure(shown).update_traces(textfont_color="#17202b", selector={"type": "heatmap"})
    return figure.update_layout(
        template="plotly_white", title=heading, margin_t=100, height=shown["layout"]["height"] + 64
    )


def stacked(charts: Mapping[str, Chart]) -> Chart:
    """One below the other, each under its title, for where only one figure can be shown.

    Each has one x axis, and a legend of its own.
    """
    heights = [each["layout"]["height"] + _TITLE_PIXELS for each in charts.values()]
    total, above, first = sum(heights), 0, 1
    traces: list[Trace] = []
    layout: dict[str, Any] = {"shapes": [], "annotations": []}
    for number, (title, each) in enumerate(charts.items(), 1):
        own, x, legend = each["layout"], _numbered("x", number), _numbered("legend", number)
        top = 1 - (above + _TITLE_PIXELS + own["margin"]["t"]) / total
        floor = 1 - (above + heights[number - 1] - own["margin"]["b"]) / total
        panes = [key for key in own if key.startswith("yaxis")]
        places = {f"y{key[5:]}": first + place for place, key in enumerate(panes)}
        ys = {name: _numbered("y", place) for name, place in places.items()}
        for key, place in zip(panes, places.values(), strict=True):
            domain = [floor + (top - floor) * end for end in own[key].get("domain", (0, 1))]
            layout[_numbered("yaxis", place)] = own[key] | {"domain": domain, "anchor": x}
        anchor = ys[own["xaxis"].get("anchor", "y")]
        layout[_numbered("xaxis", number)] = own["xaxis"] | {"anchor": anchor}
        layout[legend] = own["legend"] | {"y": top}
        layout["shapes"] += [s | {"xref": x, "y0": floor, "y1": top} for s in own.get("shapes", ())]
        layout["annotations"].append(
            caption(plain_text(title), 0, 1 - (above + 12) / total, font={"size": 14})
        )
        traces += [
            trace | {"xaxis": x, "yaxis": ys[trace.get("yaxis", "y")], "legend": legend}
            for trace in each["data"]
        ]
        above, first = above + heights[number - 1], first + len(panes)
    return chart(traces, total, margin={"l": 104, "r": 16, "t": 0, "b": 10}, **layout)


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}{number}"


def plain_text(text: str) -> str:
    """A user's text, in which Plotly finds no tag, no formula and no template."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def line(name: str, x: object, y: object, colour: str, **more: Any) -> Trace:
    pen = {"color": colour, "width": 1.5, **more.pop("line", {})}
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": pen, **more}


def points(name: str, x: object, y: object, marker: dict[str, Any], **more: Any) -> Trace:
    kind = {"type": "scatter", "mode": "markers"}
    return {**kind, "name": name, "x": x, "y": y, "marker": marker, **more}


def titled(text: str, **more: object) -> dict[str, object]:
    """An axis."""
    return {"title": {"text": text}, **more}


def shade(start: str, end: str, label: str, colour: str = HELD_OUT) -> dict[str, object]:
    """A stretch of time, over a chart's whole height."""
    return {
        **{"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"},
        **{"fillcolor": colour, "line": {"width": 0}, "layer": "below"},
        "label": {"text": label, "textposition": "top left", "font": {"size": 11}},
    }


def caption(text: str, x: float, y: float, **more: object) -> dict[str, object]:
    """Small text that hangs from a place on the page, which counts from 0 to 1."""
    place = {"xref": "paper", "yref": "paper", "x": x, "y": y, "xanchor": "left", "yanchor": "top"}
    return {"text": text, "showarrow": False, "font": {"size": 11}, **place, **more}


def stamps(times: ArrayLike) -> list[str]:
    """In UTC and with no zone. Plotly would read a number in the browser's zone."""
    exact = np.asarray(times, dtype=np.int64)
    unit: Any = "ms" if (exact % 10**9).any() else "s" if (exact % (60 * 10**9)).any() else "m"
    texts: list[str] = np.datetime_as_string(exact.view("datetime64[ns]"), unit).tolist()
    return texts


def numbers(values: ArrayLike, digits: int | None = None) -> list[float | None]:
    """For JSON, with None where one is missing. Fewer significant `digits` take less room."""
    shown = np.asarray(values, dtype=np.float64)
    if digits:
        with np.errstate(all="ignore"):
            places = digits - 1 - np.floor(np.log10(np.abs(shown)))
            scale = 10 ** np.clip(places, 0, 22)
            shown = np.round(shown * scale) / scale
    listed: list[float | None] = np.where(np.isfinite(shown), shown, np.array(None)).tolist()
    return listed
