"""The standard report's own charts. Each takes the windows by their titles, held-out first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from backtest.analysis import Analysis
from backtest.analysis.equity import rolling_returns
from backtest.analysis.window import benchmark_name, paired_of, trades_of
from backtest.plots.equity import held_out_shades, thin
from backtest.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Chart,
    Trace,
    chart,
    line,
    numbers,
    plain_text,
    points,
    stamps,
    titled,
)
from ohlcv.timeframes import DAY, format_span

Windows: TypeAlias = Mapping[str, Analysis]

_BINS = 30
_HEIGHT = 320


def distribution_chart(windows: Windows, key: str) -> Chart:
    """Of the trades' `r` or `return`. The outermost bars also hold what lies beyond them."""
    each = {title: trades_of(own)[key] for title, own in windows.items()}
    each = {title: values[np.isfinite(values)] for title, values in each.items()}
    low, high = np.quantile(np.concatenate(list(each.values())), [0.005, 0.995], method="nearest")
    # Zero is an edge, so that no bar mixes wins and losses.
    width = (max(high, 0) - min(low, 0)) / _BINS or 1.0
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)
    form, middles = (",.2~f" if key == "r" else ",.2~%"), (edges[1:] + edges[:-1]) / 2
    traces: list[Trace] = []
    for (title, values), colour in zip(each.items(), (BLUE, GREY), strict=False):
        counts = np.histogram(values.clip(middles[0], middles[-1]), edges)[0]
        traces.append(
            {
                **{"type": "bar", "name": title, "showlegend": len(each) > 1},
                **{"x": numbers(middles, 6), "y": numbers(counts / max(len(values), 1), 4)},
                **{"customdata": counts.tolist(), "marker": {"color": colour}},
                "hovertemplate": f"%{{customdata}} trades near %{{x:{form}}}<extra></extra>",
            }
        )
    along = titled("R-multiple" if key == "r" else "Return of a trade", tickformat=form)
    return chart(traces, _HEIGHT, xaxis=along, yaxis=titled("Share of trades", tickformat=".1~%"))


def excursion_chart(windows: Windows, most: int) -> Chart:
    """Each trade's MAE against its MFE. Of more than `most` in a window, an even sample."""
    traces, sampled = [], False
    for number, (title, own) in enumerate(windows.items()):
        trades = trades_of(own)
        step = -(-len(trades["profit"]) // most) or 1
        sampled |= step > 1
        worst, best, profit = (trades[key][::step] for key in ("worst", "best", "profit"))
        kinds = (("Gain", profit > 0, "circle", GREEN), ("Loss", profit <= 0, "x", ORANGE))
        for name, chosen, symbol, colour in kinds:
            marker = {"symbol": symbol, "color": colour, "size": 7, "opacity": 0.85}
            traces.append(
                points(
                    f"{name}, {title.lower()}" if len(windows) > 1 else name,
                    numbers(0.0 - worst[chosen], 4),
                    numbers(best[chosen], 4),
                    marker | ({"size": 5, "opacity": 0.3} if number else {}),
                    customdata=numbers(profit[chosen].round(2)),
                    hovertemplate="MAE -%{x:.2%}, MFE %{y:.2%}: %{customdata:+,.2f}<extra></extra>",
                )
            )
    axis = {"tickformat": ",.2~%", "rangemode": "tozero"}
    sample = " · a sample of trades" if sampled else ""
    along = titled(f"MAE: furthest against the trade{sample}", **axis)
    return chart(traces, _HEIGHT, xaxis=along, yaxis=titled("MFE: furthest in favour", **axis))


def rolling_chart(windows: Windows, span: int, stretches: int) -> Chart:
    traces = []
    for title, own in windows.items():
        times, returns = rolling_returns(own.result, span)
        shown = thin(returns, stretches)
        style = {"showlegend": False, "hovertemplate": "%{x}<br>%{y:+,.2%}<extra></extra>"}
        traces.append(line(title, stamps(times[shown]), numbers(returns[shown], 5), BLUE, **style))
    return _over_time(traces, windows, f"Return over {format_span(span)}")


def benchmark_chart(windows: Windows, stretches: int) -> Chart:
    """Both from the first day that they share in each window."""
    traces: list[Trace] = []
    for own in windows.values():
        if own.benchmark is None or (paired := paired_of(own)) is None:
            continue
        curves = (benchmark_name(own), paired.benchmark, GREY), ("Strategy", paired.strategy, BLUE)
        for name, values, colour in curves:
            shown = thin(values, stretches)
            x, y = stamps(paired.ends[shown] - DAY), numbers(values[shown] / values[0] - 1, 5)
            style = {"legendgroup": colour, "showlegend": len(traces) < 2}
            style["hovertemplate"] = "%{x}<br>%{y:+,.2%}<extra></extra>"
            traces.append(line(plain_text(name), x, y, colour, **style))
    return _over_time(traces, windows, "Return")


def _over_time(traces: list[Trace], windows: Windows, said: str) -> Chart:
    return chart(
        traces,
        _HEIGHT,
        xaxis=titled("Time (UTC)", type="date"),
        yaxis=titled(said, tickformat=",.1~%"),
        shapes=held_out_shades([own.result for own in windows.values() if own.train]),
    )
