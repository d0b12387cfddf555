"""Returns by calendar month: in UTC, or for bars of a day or more by their trading dates."""

from __future__ import annotations

import calendar
from collections.abc import Sequence

import numpy as np

from backtest.plots.data import PlotData
from backtest.plots.style import Chart, chart, instants, numbers
from backtest.result import Result
from ohlcv.candles import Candles, Floats

_SCALE = [
    [0, "rgba(224, 105, 15, 0.7)"],
    [0.5, "rgba(140, 147, 156, 0.1)"],
    [1, "rgba(43, 143, 208, 0.7)"],
]


def monthly_chart(data: PlotData) -> Chart:
    return months_chart(data.results, data.candles)


def months_chart(results: Sequence[Result], candles: Candles) -> Chart:
    """A row for each year. Held-out months have rows of their own, so no figure mixes the two."""
    rows = {
        f"{year}{' held-out' * window}": returns
        for window, result in enumerate(results)
        for year, returns in monthly_returns(result, candles).items()
    }
    table = np.array(list(rows.values()))
    reach = float(np.nanmax(np.abs(table))) or 1.0
    cells = {
        **{"type": "heatmap", "x": calendar.month_abbr[1:], "y": list(rows), "xgap": 2, "ygap": 2},
        "z": [numbers(row) for row in table],
        "text": [["" if np.isnan(each) else f"{each:+,.1%}" for each in row] for row in table],
        **{"colorscale": _SCALE, "zmin": -reach, "zmax": reach, "showscale": False},
        "texttemplate": "%{text}",
        "hovertemplate": "%{x} %{y}: %{z:+,.2%}<extra></extra>",
        "hoverongaps": False,
    }
    bare = {"type": "category", "showgrid": False, "fixedrange": True, "dtick": 1}
    return chart(
        [cells],
        40 + 30 * len(rows),
        xaxis=bare | {"side": "top"},
        yaxis=bare | {"autorange": "reversed"},
        margin={"l": 104, "r": 16, "t": 30, "b": 10},
    )


def monthly_returns(result: Result, candles: Candles) -> dict[int, Floats]:
    """Twelve for each year, NaN where a month has no bar or began with no equity."""
    times = instants(result.equity.index)
    if candles.dates is not None:
        times = candles.dates[np.searchsorted(candles.times, times)]
    first, last = times[[0, -1]].view("datetime64[ns]").astype("datetime64[M]").astype(np.int64)
    months = np.arange(first, last + 1)
    following = (months + 1).astype("datetime64[M]").astype("datetime64[ns]").view(np.int64)
    ends = np.searchsorted(times, following) - 1
    closes = result.equity.to_numpy()[ends]
    opens = np.append(result.costs.capital, closes[:-1])
    traded = (np.diff(ends, prepend=-1) > 0) & (opens > 0)
    years: dict[int, Floats] = {}
    for month, change in zip(months[traded], closes[traded] / opens[traded] - 1, strict=True):
        years.setdefault(1970 + int(month) // 12, np.full(12, np.nan))[month % 12] = change
    return years
