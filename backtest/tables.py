"""A backtest's figures as tables of text. The terminal, the app, reports and notebooks show these.

They are made of `Result.figures`, which a stored run holds too, so they need no replay.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from backtest.costs import Costs
from backtest.metrics import METRICS, format_metric, shown_metrics
from backtest.result import Result

Table: TypeAlias = list[list[str]]  # a row of headings, then rows that start with their label
Figures: TypeAlias = Mapping[str, Any]  # as `Result.figures` gives them

WINDOWS = {"train": "Training", "holdout": "Held-out"}
BUY_AND_HOLD = "Buy-and-hold"
LEGEND = (
    "All figures are after costs. Sharpe, Sortino and CAGR are annualised. Exposure is a share of "
    "the bars, and costs paid are a share of the starting capital."
)


def metric_rows(columns: Sequence[Figures], names: Sequence[str]) -> list[list[str]]:
    """A label and the columns' values for each metric.

    Pooled figures take the place of the combined, since a mean of ratios can hide a loss.
    """
    pooled = columns[-1].get("pooled", {})
    shown = [each["metrics"] | each.get("pooled", {}) for each in columns]
    return [
        [
            METRICS[name].label + (", pooled" if name in pooled else ""),
            *(format_metric(name, each.get(name)) for each in shown),
        ]
        for name in names
    ]


def metric_table(columns: Mapping[str, Figures], costs: Costs) -> Table:
    """Buy-and-hold's return has a row, unless buy-and-hold has a column."""
    names = [n for n in shown_metrics(costs) if n != "buy_and_hold" or BUY_AND_HOLD not in columns]
    return [["", *columns], *metric_rows(list(columns.values()), names)]


def window_tables(columns: Mapping[str, Sequence[Figures]], costs: Costs) -> dict[str, Table]:
    """A table for each window, by its title. A column has its training figures first."""
    windows = zip(WINDOWS.values(), zip(*columns.values(), strict=True), strict=False)
    return {
        title: metric_table(dict(zip(columns, figures, strict=True)), costs)
        for title, figures in windows
    }


def side_by_side(tables: Sequence[Table]) -> Table:
    """The tables of several windows as one, with headings short enough for a terminal."""
    headings, *rows = (
        [parts[0][0], *(cell for part in parts for cell in part[1:])]
        for parts in zip(*tables, strict=True)
    )
    return [["Buy&hold" if text == BUY_AND_HOLD else text for text in headings], *rows]


def parameter_table(columns: Mapping[str, Mapping[str, object]]) -> Table:
    """Values are in full, so that they can be copied into `--set`."""
    names = next(iter(columns.values()))
    rows = ([name, *(str(values[name]) for values in columns.values())] for name in names)
    return [["Parameter", *columns], *rows]


def describe_window(result: Result) -> str:
    bars = f"{len(result.equity):,} bars{' in all' if result.symbols else ''}"
    return f"{result.start} to {result.end} ({bars})"


def explain_combining(combine: str) -> str:
    """How the figures of several symbols are to be read."""
    return (
        "All symbols: the number of trades and the pooled figures are of all their trades "
        f"together. Each other figure is the {combine} of the symbols'. This is not a portfolio's "
        "result."
    )
