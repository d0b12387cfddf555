"""A backtest as a notebook shows it. Every text is escaped where it enters the markup."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

from backtest.metrics import METRICS, format_metric, shown_metrics
from backtest.plots import as_figure, symbols_chart
from backtest.plots.equity import results_chart
from backtest.result import Result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

LEGEND = (
    "All figures are after costs. Sharpe, Sortino and CAGR are annualised. Exposure is a share of "
    "the bars, and costs paid are a share of the starting capital."
)


def result_html(result: Result) -> str:
    return block(
        heading(result),
        metric_table(describe_window(result), {"Result": result}, shown_metrics(result.costs)),
        parameter_table({"Value": result}),
        footnotes(result, result.notices),
    )


def plot_result(result: Result) -> Figure:
    return plot_windows([result])


def plot_windows(results: Sequence[Result], benchmarks: Sequence[Result] = ()) -> Figure:
    """One window, or a run's two. Of several symbols, each one's equity."""
    first = results[0]
    each = {name: [result.symbols[name] for result in results] for name in first.symbols}
    shown = symbols_chart(each) if each else results_chart(results, benchmarks)
    where = f"{'each symbol' if each else first.source}{' (simulated)' * first.simulated}"
    return as_figure(shown, f"{first.strategy} on {where}")


def describe_window(result: Result) -> str:
    return f"{result.start} to {result.end} ({len(result.equity):,} bars)"


def block(*markup: str) -> str:
    # The classes keep a notebook from reading a name with dollar signs as a formula.
    return f'<div class="evobt tex2jax_ignore mathjax_ignore">{"".join(markup)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def heading(result: Result) -> str:
    simulated = " (simulated)" if result.simulated else ""
    return f"<p><b>{escape(result.strategy)}</b> on {escape(result.source)}{simulated}</p>"


def table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Rows whose first cell names them."""
    head = "".join(f'<th scope="col">{escape(text)}</th>' for text in headings)
    body = "".join(
        f'<tr><th scope="row" style="text-align:left">{escape(name)}</th>'
        + "".join(f'<td style="text-align:right">{escape(cell)}</td>' for cell in cells)
        + "</tr>"
        for name, *cells in rows
    )
    title = f'<caption style="caption-side:top;text-align:left">{escape(caption)}</caption>'
    return f"<table>{title}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def metric_table(caption: str, columns: Mapping[str, Result], names: Sequence[str]) -> str:
    rows = (
        [METRICS[name].label, *(format_metric(name, r.metrics[name]) for r in columns.values())]
        for name in names
    )
    return table(caption, ["", *columns], rows)


def parameter_table(columns: Mapping[str, Result]) -> str:
    names = next(iter(columns.values())).params
    rows = ([name, *(str(result.params[name]) for result in columns.values())] for name in names)
    return table("Parameters (durations in bars)", ["", *columns], rows) if names else ""


def footnotes(result: Result, notices: Iterable[str]) -> str:
    costs = result.costs
    paid = f"Costs: {costs.describe()}. Capital: {costs.capital:,.12g}."
    return "".join(map(paragraph, [f"{paid} {LEGEND}", *(f"Note: {text}" for text in notices)]))
