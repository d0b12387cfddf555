"""A backtest as a notebook shows it: its tables as HTML, and its equity as a figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader

from backtest.plots import as_figure, contribution_chart, symbols_chart
from backtest.plots.contributions import MOST_SYMBOLS, best_and_worst
from backtest.plots.equity import account_chart, results_chart
from backtest.plots.monthly import months_chart
from backtest.plots.style import stacked
from backtest.result import Result, account_bars, buy_and_hold
from backtest.tables import (
    ACCOUNT_LEGEND,
    LEGEND,
    Table,
    contribution_table,
    describe_account,
    describe_window,
    explain_combining,
    metric_table,
    parameter_table,
    symbol_table,
)
from backtest.window import find_window
from ohlcv.instrument_tables import describe_tables
from ohlcv.panel import Panel
from ohlcv.support.notices import notify

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PARAMETERS = "Parameters (durations in bars)"
_MOST_ROWS = 20  # of symbols
TEMPLATE = Environment(
    loader=PackageLoader("backtest", "plots"), autoescape=True, trim_blocks=True
).get_template("notebook.html")


def result_html(result: Result) -> str:
    """Of a few symbols that were traded apart, each one's own."""
    if 0 < len(result.symbols) <= MOST_SYMBOLS:
        each = (replace(one, notices=result.notices) for one in result.symbols.values())
        return "".join(map(result_html, each))
    tables = [
        (describe_window(result), metric_table({"Result": result.figures()}, result.costs)),
        *symbol_tables({"Result": result}),
        (PARAMETERS, parameter_table({"Value": result.params})),
    ]
    footnotes = footnotes_of(result)
    return TEMPLATE.render(
        result=result, tables=tables, footnotes=footnotes, notices=result.notices
    )


def symbol_tables(windows: Mapping[str, Result]) -> list[tuple[str, Table]]:
    """For each window, the rows of a portfolio's symbols or of many apart, under a caption."""
    tables = []
    for title, result in windows.items():
        lead = f"{title}: " if len(windows) > 1 else ""
        if result.max_positions:
            rows = contribution_table({title: (figures := result.figures())}, _MOST_ROWS)
            tables.append((lead + describe_account(figures), rows))
        elif result.symbols:
            each = {name: one.figures() for name, one in result.symbols.items()}
            tables.append((f"{lead}Each symbol", symbol_table({title: each}, _MOST_ROWS)))
    return tables


def footnotes_of(result: Result) -> list[str]:
    costs = result.costs
    paid = f"Costs: {costs.describe()}. Capital: {costs.capital:,.12g}. {LEGEND}"
    if result.instruments:
        paid = f"Traded as: {describe_tables(result.instruments)}. {paid}"
    if result.combine:
        return [explain_combining(result.combine), paid]
    return [paid, ACCOUNT_LEGEND] if result.max_positions else [paid]


def plot_result(result: Result) -> Figure:
    return plot_windows([result])


def plot_windows(results: Sequence[Result], benchmarks: Sequence[Result] = ()) -> Figure:
    """One window, or a run's two. Of several symbols, each one's equity."""
    first = results[0]
    if (panel := account_bars(first)) is not None:
        return _plot_account(results, benchmarks or _held_equally(first, panel), panel)
    names = best_and_worst(results[-1].symbols)
    each = {name: [result.symbols[name] for result in results] for name in names}
    chart = symbols_chart(each) if each else results_chart(results, benchmarks)
    where = "each symbol" if each else first.source
    if len(each) < len(first.symbols):
        where = f"the {len(each)} best and worst of {len(first.symbols):,} symbols"
    return as_figure(chart, _title(first, where))


def _title(result: Result, where: str) -> str:
    return f"{result.strategy} on {where}{' (simulated)' if result.simulated else ''}"


def _plot_account(results: Sequence[Result], benchmarks: Sequence[Result], panel: Panel) -> Figure:
    charts = {
        "The account": account_chart(results, benchmarks),
        "Each symbol's contribution": contribution_chart(results),
        "Monthly returns": months_chart(results, panel),
    }
    figure = as_figure(stacked(charts), _title(results[0], results[0].source))
    return figure.update_layout(margin_t=44)


def _held_equally(result: Result, panel: Panel) -> list[Result]:
    """Buy-and-hold, unless the bars share their memory with a DataFrame that has changed."""
    held = buy_and_hold(panel, find_window(panel, 0, result.start, result.end), result.costs)
    now, then = held.metrics["total_return"], result.metrics["buy_and_hold"]
    if math.isclose(now or 0, then or 0, rel_tol=1e-9, abs_tol=1e-9):
        return [held]
    notify("The bars have been changed in place since this backtest, so buy-and-hold is not drawn.")
    return []
