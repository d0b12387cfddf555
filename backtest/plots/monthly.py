"""Returns by calendar month: in UTC, or for bars of a day or more by their trading dates."""

from __future__ import annotations

import calendar
from collections.abc import Sequence

import numpy as np

from backtest.analysis.equity import monthly_returns
from backtest.plots.style import DIVERGING, Chart, chart, numbers
from backtest.result import Result

_LEAST_WIDTH = 780  # pixels, below which the figures would overprint


def months_chart(results: Sequence[Result]) -> Chart:
    """A row for each year. Held-out months have rows of their own, so no figure mixes the two."""
    rows = {
        f"{year} out-of-sample" if window else str(year): returns
        for window, result in enumerate(results)
        for year, returns in monthly_returns(result).items()
    }
    table = np.array(list(rows.values()))
    reach = float(np.nanmax(np.abs(table))) or 1.0
    table = np.column_stack([table, np.nanprod(1 + table, axis=1) - 1])
    headings = [*calendar.month_abbr[1:], "Year"]
    cells = {
        **{"type": "heatmap", "x": headings, "y": list(rows), "xgap": 2, "ygap": 2},
        "z": [numbers(row) for row in table],
        "text": [["" if np.isnan(each) else f"{each:+,.1%}" for each in row] for row in table],
        **{"colorscale": DIVERGING, "zmin": -reach, "zmax": reach, "showscale": False},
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
        meta={"min_width": _LEAST_WIDTH},
    )
