"""A chart of several symbols' equity. They are never added up, as they share no capital."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

from backtest.charts import equity_chart, plain_text
from backtest.result import Result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def plot_symbols(result: Result, holdout: Result | None = None) -> Figure:
    """The chart of one backtest, with a colour for each symbol and no marks of trades."""
    from plotly.colors import qualitative
    from plotly.graph_objects import Figure

    figure = Figure()
    for (name, own), colour in zip(result.symbols.items(), cycle(qualitative.Safe)):
        held = holdout and holdout.symbols[name]
        chart = equity_chart([own, held] if held else [own], holdout=held)
        label = plain_text(name)
        chart.update_traces(name=label, legendgroup=label, line_color=colour)
        figure.add_traces([trace for trace in chart.data if trace.mode == "lines"])
        figure.update_layout(chart.layout)
    simulated = " (simulated)" if result.simulated else ""
    figure.update_layout(title_text=plain_text(f"{result.strategy} on each symbol{simulated}"))
    return figure
