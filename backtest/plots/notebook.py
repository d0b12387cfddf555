"""A backtest as a notebook shows it: its tables as HTML, and its equity as a figure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader

from backtest.analysis import Analysis, analyze
from backtest.analysis.tables import brief_table
from backtest.plots import PlotData, as_figure, contribution_chart, price_chart, symbols_chart
from backtest.plots.contributions import MOST_SYMBOLS, best_and_worst
from backtest.plots.equity import account_chart, results_chart
from backtest.plots.monthly import months_chart
from backtest.plots.positions import positions_chart
from backtest.plots.sections import report_sections
from backtest.plots.style import Chart, stacked
from backtest.result import Result, bars_of, held_beside, rules_of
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
from ohlcv.instrument_tables import describe_tables
from ohlcv.support.errors import InputError, suggest
from ohlcv.symbols import name_symbols, without_folders

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PARAMETERS = "Parameters (durations in bars)"
IN_BRIEF = "In brief. .analyze() has the whole report"
_FLATTERED = "Only out-of-sample figures count. In-sample figures look good even with no edge."
_MOST_ROWS = 20  # of symbols
_MOST_CANDLES = 5000  # since a zoom in a notebook cannot ask for finer ones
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
        (IN_BRIEF, brief_table(analyze([result]))),
        *symbol_tables({"Result": result}),
        (PARAMETERS, parameter_table({"Value": result.params})),
    ]
    footnotes = footnotes_of(result)
    return TEMPLATE.render(
        result=result, tables=tables, footnotes=footnotes, notices=result.notices
    )


def analysis_html(analysis: Analysis) -> str:
    sections = [each for each in report_sections(analysis) if each.tables or each.notes]
    lead = [_FLATTERED] if analysis.window else []
    lead += [f"Note: {text}" for text in analysis.notices if text not in sections[-1].notes]
    apart = ["Each symbol's equity is analysed in .symbols."] if analysis.symbols else []
    footnotes = [*apart, ".plot() draws the charts, and .to_dict() has every figure in full."]
    return TEMPLATE.render(result=analysis.result, lead=lead, report=sections, footnotes=footnotes)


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


def plot_result(result: Result, symbol: str | None = None) -> Figure:
    return plot_windows([result]) if symbol is None else plot_prices([result], symbol)


def plot_analysis(analysis: Analysis) -> Figure:
    charts = {k: chart for each in report_sections(analysis) for k, chart in each.charts.items()}
    return _one_figure(charts, analysis.result)


def plot_prices(results: Sequence[Result], symbol: str) -> Figure:
    """The candles, fills and indicators of one of the symbols, in one window or a run's two."""
    own = [result.symbols.get(symbol, result) for result in results]
    if own[0].symbols:
        raise _no_symbol(symbol, own[0].symbols)
    rules, individual = rules_of(own[0])
    data = PlotData(rules, bars_of(own[-1]), individual, own[0], own[1] if own[1:] else None)
    names = data.members or [*name_symbols([own[0].source]), *own[0].fills["symbol"][:1]]
    if symbol not in names and not results[0].symbols:
        raise _no_symbol(symbol, names)
    prices = data.member(symbol) if data.is_portfolio else data.prices
    return as_figure(price_chart(prices, most_candles=_MOST_CANDLES), _title(own[0], symbol))


def plot_windows(results: Sequence[Result], benchmarks: Sequence[Result] = ()) -> Figure:
    """One window, or a run's two. Of several symbols, each one's equity."""
    if (first := results[0]).max_positions:
        return _plot_account(results, benchmarks or [*filter(None, [held_beside(first)])])
    names = best_and_worst(results[-1].symbols)
    each = {name: [result.symbols[name] for result in results] for name in names}
    chart = symbols_chart(each) if each else results_chart(results, benchmarks)
    where = "each symbol" if each else first.source
    if len(each) < len(first.symbols):
        where = f"the {len(each)} best and worst of {len(first.symbols):,} symbols"
    return as_figure(chart, _title(first, where))


def _title(result: Result, where: str) -> str:
    simulated = " (simulated)" if result.simulated else ""
    return f"{result.strategy} on {without_folders(where)}{simulated}"


def _no_symbol(symbol: object, names: Iterable[str]) -> InputError:
    return InputError(f"No symbol {symbol!r} has bars here. {suggest(str(symbol), names)}")


def _plot_account(results: Sequence[Result], benchmarks: Sequence[Result]) -> Figure:
    charts = {
        "The account": account_chart(results, benchmarks),
        "Positions over time": positions_chart(results),
        "Each symbol's contribution": contribution_chart(results),
        "Monthly returns": months_chart(results),
    }
    return _one_figure(charts, results[0])


def _one_figure(charts: Mapping[str, Chart], result: Result) -> Figure:
    return as_figure(stacked(charts), _title(result, result.source)).update_layout(margin_t=44)
