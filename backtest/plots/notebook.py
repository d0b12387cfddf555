"""A backtest as a notebook shows it: its tables as HTML, and its equity as a figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader

from backtest.costs import Costs
from backtest.plots import as_figure, symbols_chart
from backtest.plots.equity import results_chart
from backtest.result import Result
from backtest.tables import LEGEND, describe_window, metric_table, parameter_table

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PARAMETERS = "Parameters (durations in bars)"
TEMPLATE = Environment(
    loader=PackageLoader("backtest", "plots"), autoescape=True, trim_blocks=True
).get_template("notebook.html")


def result_html(result: Result) -> str:
    tables = [
        (describe_window(result), metric_table({"Result": result.figures()}, result.costs)),
        (PARAMETERS, parameter_table({"Value": result.params})),
    ]
    footnotes = [costs_footnote(result.costs)]
    return TEMPLATE.render(
        result=result, tables=tables, footnotes=footnotes, notices=result.notices
    )


def costs_footnote(costs: Costs) -> str:
    return f"Costs: {costs.describe()}. Capital: {costs.capital:,.12g}. {LEGEND}"


def plot_result(result: Result) -> Figure:
    return plot_windows([result])


def plot_windows(results: Sequence[Result], benchmarks: Sequence[Result] = ()) -> Figure:
    """One window, or a run's two. Of several symbols, each one's equity."""
    first = results[0]
    each = {name: [result.symbols[name] for result in results] for name in first.symbols}
    chart = symbols_chart(each) if each else results_chart(results, benchmarks)
    where = f"{'each symbol' if each else first.source}{' (simulated)' if first.simulated else ''}"
    return as_figure(chart, f"{first.strategy} on {where}")
