"""A backtest's figures as tables of text. The terminal, the app, reports and notebooks show these.

They are made of `Result.figures`, which a stored run holds too, so they need no replay.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from backtest.costs import Costs
from backtest.metrics import METRICS, format_metric, shown_metrics
from backtest.result import Result

Table: TypeAlias = list[list[str]]  # a row of headings, then rows that start with their label
Figures: TypeAlias = Mapping[str, Any]  # as `Result.figures` gives them

WINDOWS = {"train": "In-sample", "holdout": "Out-of-sample"}
BUY_AND_HOLD = "Buy-and-hold"
LEGEND = (
    "All figures are after costs. Sharpe, Sortino and CAGR are annualised. Exposure is a share of "
    "the bars. Commission includes any spread, and costs are shares of the starting capital."
)
ACCOUNT_LEGEND = (
    "A contribution is a symbol's profit as a share of the starting capital, so they add up to the "
    "total return. No slot and no money count the signals that were dropped for lack of either. "
    "Buy-and-hold splits the capital equally among the symbols."
)

# The columns of a row for each symbol: in a portfolio, and of symbols that were traded apart.
CONTRIBUTION_COLUMNS = {
    "trades": "Trades",
    "contribution": "Contribution",
    "win_rate": "Win rate",
    "no_slot": "No slot",
    "no_money": "No money",
}
SYMBOL_COLUMNS = {
    "trades": "Trades",
    "total_return": "Return",
    "max_drawdown": "Drawdown",
    "sharpe": "Sharpe",
    "buy_and_hold": "Buy&hold",
}
_FORMATS = {"contribution": "total_return", "no_slot": "trades", "no_money": "trades"}


class Rounded(str):
    """A number as it is shown, with all its digits at hand."""

    exact: str | None = None


def rounded(text: str, value: object) -> str:
    """`text`, which stands for `value`."""
    if not isinstance(value, float) or str(value) == text:
        return text
    cell = Rounded(text)
    cell.exact = repr(float(value))
    return cell


def exact_values(rows: Sequence[Sequence[str]]) -> list[list[str | None]]:
    """For JSON: the exact value of each cell that was rounded, in the table's shape."""
    return [[getattr(cell, "exact", None) for cell in row] for row in rows]


def metric_cell(name: str, value: float | None) -> str:
    return rounded(format_metric(name, value), value)


def format_value(value: object) -> str:
    """A parameter to four significant digits, unless it looks typed: then it is kept whole."""
    if isinstance(value, str):
        return value
    if not isinstance(value, float) or not math.isfinite(value) or float(f"{value:.7g}") == value:
        return str(value)
    # What matters in a factor such as 0.99973 is how far it is from 1.
    size = min(abs(value), 10 * abs(abs(value) - 1))
    places = min(max(3 - math.floor(math.log10(size)), 0), 8)
    return rounded(f"{value:.4g}" if abs(value) < 1e-4 else f"{value:.{places}f}", value)


def metric_rows(columns: Sequence[Figures], names: Sequence[str]) -> list[list[str]]:
    """A label and the columns' values for each metric.

    Pooled figures take the place of the combined, since a mean of ratios can hide a loss.
    """
    pooled = columns[-1].get("pooled", {})
    shown = [each["metrics"] | each.get("pooled", {}) for each in columns]
    return [
        [
            METRICS[name].label + (", pooled" if name in pooled else ""),
            *(metric_cell(name, each.get(name)) for each in shown),
        ]
        for name in names
    ]


def metric_table(columns: Mapping[str, Figures], costs: Costs) -> Table:
    return _metric_table(columns, shown_metrics(costs, (f["metrics"] for f in columns.values())))


def _metric_table(columns: Mapping[str, Figures], names: Sequence[str]) -> Table:
    """Buy-and-hold's return has a row, unless buy-and-hold has a column."""
    names = [name for name in names if name != "buy_and_hold" or BUY_AND_HOLD not in columns]
    return [["", *columns], *metric_rows(list(columns.values()), names)]


def window_tables(columns: Mapping[str, Sequence[Figures]], costs: Costs) -> dict[str, Table]:
    """A table for each window, by its title. A column has its training figures first."""
    windows = zip(WINDOWS.values(), zip(*columns.values(), strict=True), strict=False)
    names = shown_metrics(costs, (f["metrics"] for own in columns.values() for f in own))
    return {
        title: _metric_table(dict(zip(columns, figures, strict=True)), names)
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
    names = next(iter(columns.values()))
    rows = ([name, *(format_value(values[name]) for values in columns.values())] for name in names)
    return [["Parameter", *columns], *rows]


def contribution_table(figures_by_window: Mapping[str, Figures], most: int | None = None) -> Table:
    """A row for each symbol of a portfolio, and one for all. The windows go by their titles.

    The largest contribution in the last window comes first. Of more than `most` symbols, those
    between the best and the worst are added up in one row.
    """
    windows = [figures["portfolio"]["symbols"] for figures in figures_by_window.values()]

    def row(label: str, names: Sequence[str]) -> list[str]:
        totals = [_added_up([own[name] for name in names if name in own]) for own in windows]
        return [label, *_cells(totals, CONTRIBUTION_COLUMNS)]

    best, between, worst = _ends(windows[-1], "contribution", most)
    return [
        _headings(list(figures_by_window), CONTRIBUTION_COLUMNS),
        *(row(name, [name]) for name in best),
        *([row(f"{len(between):,} others", between)] if between else []),
        *(row(name, [name]) for name in worst),
        row("All", list(windows[-1])),
    ]


def symbol_table(
    figures_by_window: Mapping[str, Mapping[str, Figures]], most: int | None = None
) -> Table:
    """A row for each symbol that was traded apart, from its figures in each window.

    The largest return in the last window comes first. Of more than `most` symbols, those between
    the best and the worst are only counted.
    """
    windows = [{n: f["metrics"] for n, f in own.items()} for own in figures_by_window.values()]
    headings = _headings(list(figures_by_window), SYMBOL_COLUMNS)

    def row(name: str) -> list[str]:
        return [name, *_cells([own[name] for own in windows], SYMBOL_COLUMNS)]

    best, between, worst = _ends(windows[-1], "total_return", most)
    gap = [[f"{len(between):,} others", *["..."] * len(headings[1:])]] if between else []
    return [headings, *map(row, best), *gap, *map(row, worst)]


def describe_account(figures: Figures) -> str:
    """How full a portfolio's slots were, and what it had to pass over."""
    account = figures["portfolio"]
    slots, no_slot, no_money = (account[key] for key in ("max_positions", "no_slot", "no_money"))
    held = (
        f"{slots:,} {'slot' if slots == 1 else 'slots'}, with {account['mean_positions']:,.2f} "
        "positions held on average."
    )
    if not (no_slot or no_money):
        return f"{held} No signal lacked a slot or money."
    signals = "signal" if no_slot == 1 else "signals"
    return f"{held} {no_slot:,} {signals} found no slot, and {no_money:,} no money."


def describe_exit(trade: Mapping[Any, Any]) -> str:
    """A trade's reason, with the kind of its stop and the name of its exit."""
    text, name = describe_reason(trade["reason"], trade["stop_kind"]), trade["exit_name"]
    return f"{text}: {name}" if name else text


def describe_reason(reason: str, stop_kind: str | None) -> str:
    return f"{stop_kind.replace('_', '-')} {reason}" if stop_kind else str(reason)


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


def _headings(windows: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    if len(windows) == 1:
        return ["Symbol", *columns.values()]
    titles = (WINDOWS.get(window, window) for window in windows)
    return ["Symbol", *(f"{title} {text.lower()}" for title in titles for text in columns.values())]


def _cells(windows: Sequence[Figures], columns: Mapping[str, str]) -> list[str]:
    return [metric_cell(_FORMATS.get(key, key), own[key]) for own in windows for key in columns]


def _ends(
    rows: Mapping[str, Figures], key: str, most: int | None
) -> tuple[list[str], list[str], list[str]]:
    """The best names, those between, and the worst. One name alone is never left between."""
    names = sorted(rows, key=lambda name: (-(rows[name][key] or 0), name))
    if most is None or len(names) <= most + 1:
        return names, [], []
    first, last = most - most // 2, len(names) - most // 2
    return names[:first], names[first:last], names[last:]


def _added_up(rows: Sequence[Figures]) -> Figures:
    totals = {key: sum(row[key] or 0 for row in rows) for key in CONTRIBUTION_COLUMNS}
    wins = sum((row["win_rate"] or 0) * row["trades"] for row in rows)
    return totals | {"win_rate": wins / totals["trades"] if totals["trades"] else None}
