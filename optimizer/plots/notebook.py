"""A run as a notebook shows it, the held-out figures first, and a validation, its verdict first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backtest.analysis.tables import brief_table
from backtest.plots import as_figure
from backtest.plots.contributions import MOST_SYMBOLS
from backtest.plots.notebook import (
    IN_BRIEF,
    PARAMETERS,
    TEMPLATE,
    footnotes_of,
    plot_prices,
    plot_windows,
    symbol_tables,
)
from backtest.tables import (
    WINDOWS,
    Table,
    describe_window,
    format_value,
    metric_cell,
    parameter_table,
)
from optimizer.heatmap import Heatmap
from optimizer.monitoring import status as monitoring
from optimizer.pareto import RULE, Front, front_rows
from optimizer.plots.heatmap import heatmap_section
from optimizer.run import Run, results_of
from optimizer.summary import early_end, holdout_warnings, how_to_read, run_tables
from optimizer.validation.summary import LEGEND, sections_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from optimizer.validation.validate import Validation

_RULES = "The winner and others that trade differently, in-sample. .strategies has their code"


def run_html(run: Run) -> str:
    """Of a few symbols that were traded apart, each one's own."""
    if 0 < len(run.train.symbols) <= MOST_SYMBOLS:
        return "".join(map(run_html, run.symbols.values()))
    windows = [
        (f"{title}: {describe_window(result)}", table)
        for (title, table), result in zip(run_tables(run).items(), results_of(run), strict=True)
    ]
    listed = symbol_tables(dict(zip(WINDOWS.values(), results_of(run), strict=False)))
    parameters = parameter_table({"Winner": run.train.params, "Default": run.defaults.train.params})
    rule = [f"Winner: {each.rule}." for each in run.strategies[:1]]
    search = f"{run.evaluations:,} backtests in {len(run.history):,} generations, seed {run.seed}"
    stored = f"stored in {run.folder}" if run.folder else None
    search = ", ".join(filter(None, [search, early_end(run), stored]))
    seen = holdout_warnings(run.notices)
    return TEMPLATE.render(
        result=run.train,
        lead=[*rule, " ".join([how_to_read(held_out=bool(run.holdout)), *seen])],
        tables=[
            *reversed(windows),
            (IN_BRIEF, brief_table(run.analyze())),
            *reversed(listed),
            # A discovery's genes are places in lists, where a level of 4 may be an RSI of 66.
            (_RULES, _rule_table(run)) if run.strategies else (PARAMETERS, parameters),
        ],
        footnotes=[f"{search}.", *footnotes_of(run.train)],
        notices=[text for text in run.notices if text not in seen],
    )


def _rule_table(run: Run) -> Table:
    rows = [["Rule", "Sharpe ratio", "Trades", "File"]]
    for each in run.strategies:
        figures = (metric_cell(name, each.metrics[name]) for name in ("sharpe", "trades"))
        rows.append([each.rule, *figures, str(each.file or "not stored")])
    return rows


def front_html(front: Front) -> str:
    rows = front_rows(front, 25)
    title = (
        f"The Pareto front on the in-sample bars: {len(rows) - 1:,} of its {len(front):,} members"
    )
    return TEMPLATE.render(tables=[(title, rows)], footnotes=[RULE])


def validation_html(validation: Validation) -> str:
    return TEMPLATE.render(
        title=f"Verdict: {validation.verdict}",
        lead=[" ".join(validation.reasons), *(f"Warning: {text}" for text in validation.warnings)],
        sections=sections_of(validation),
        footnotes=[LEGEND],
        notices=validation.notices,
    )


def heatmap_html(heatmap: Heatmap) -> str:
    scores, title = heatmap.to_dict()["scores"], heatmap_section(heatmap).title
    rows = [[f"{heatmap.y} \\ {heatmap.x}", *map(format_value, heatmap.scores.columns)]]
    for value, row in zip(heatmap.scores.index, scores, strict=True):
        rows.append([format_value(value), *(metric_cell(heatmap.metric, each) for each in row)])
    return TEMPLATE.render(tables=[(f"{title}, on the in-sample bars. .plot() draws it", rows)])


def status_html(status: monitoring.Status, notices: Sequence[str]) -> str:
    return TEMPLATE.render(
        title=f"Status: {status.status}",
        lead=[" ".join(status.reasons)],
        tables=[(f"{status.start} to {status.last_bar}", monitoring.figure_table(status))],
        footnotes=[monitoring.LEGEND],
        notices=notices,
    )


def plot_heatmap(heatmap: Heatmap) -> Figure:
    ((title, chart),) = heatmap_section(heatmap).charts.items()
    return as_figure(chart, f"{title}, on the in-sample bars")


def plot_run(run: Run, symbol: str | None = None) -> Figure:
    if symbol is not None:
        return plot_prices(results_of(run), symbol)
    return plot_windows(results_of(run), results_of(run.buy_and_hold))
