"""An `Analysis` as tables of text, in the form that `backtest.tables` describes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from backtest.analysis.monte_carlo import PERCENTILES
from backtest.analysis.trades import Row
from backtest.analysis.window import Analysis, drawdowns_of, own_benchmark, windows_of
from backtest.tables import Table, metric_cell, rounded
from ohlcv.timeframes import SECOND, format_span

_count, _percent, _ratio = (partial(metric_cell, name) for name in ("trades", "cagr", "sharpe"))


def _money(value: float | None) -> str:
    if value is None or abs(value) >= 1e12 or 0 < abs(value) < 0.005:
        return _ratio(value)
    return rounded(f"{value:z,.2f}", value)


def _r(value: float | None) -> str:
    return "n/a" if value is None else rounded(f"{value:+z,.2f} R", value)


def _span(seconds: float | None) -> str:
    """Rounded to its two largest units, or to whole days if there are many."""
    if not seconds:
        return "n/a" if seconds is None else "0"
    if seconds >= 864_000:
        return rounded(f"{seconds / 86_400:,.0f}d", seconds)
    step = 3600 if seconds >= 86_400 else 60 if seconds >= 3600 else 1
    return rounded(format_span(max(round(seconds / step), 1) * step * SECOND), seconds)


_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "trades": ("Trades", _count),
    "win_rate": ("Win rate", _percent),
    "net_profit": ("Net profit", _money),
    "gross_profit": ("Gross profit", _money),
    "gross_loss": ("Gross loss", _money),
    "fees": ("Commission", _money),
    "expectancy": ("Expectancy", _money),
    "profit_factor": ("Profit factor", _ratio),
    "average_win": ("Average win", _money),
    "average_loss": ("Average loss", _money),
    "payoff_ratio": ("Payoff ratio", _ratio),
    "largest_win": ("Largest win", _money),
    "largest_loss": ("Largest loss", _money),
    "winning_streak": ("Longest winning streak", _count),
    "losing_streak": ("Longest losing streak", _count),
    "mean_holding_seconds": ("Mean holding time", _span),
    "median_holding_seconds": ("Median holding time", _span),
    "longest_holding_seconds": ("Longest holding time", _span),
    "trades_with_stop": ("Trades with a stop", _count),
    "mean_r": ("Mean R-multiple", _r),
    "median_r": ("Median R-multiple", _r),
    "best_r": ("Best R-multiple", _r),
    "worst_r": ("Worst R-multiple", _r),
    "mean_mae": ("Mean MAE", _percent),
    "mean_mfe": ("Mean MFE", _percent),
    # Of the equity.
    "return": ("Return", _percent),
    "profit": ("Profit", _money),
    "max_drawdown": ("Max drawdown", _percent),
    "longest_drawdown": ("Longest drawdown", _span),
    "worst": ("Worst", _percent),
    "median": ("Median", _percent),
    "best": ("Best", _percent),
    "share_positive": ("Above zero", _percent),
    "benchmark_return": ("Benchmark's return", _percent),
    "alpha": ("Alpha, yearly", _percent),
    "alpha_t": ("Alpha's t-value", _ratio),
    "beta": ("Beta", _ratio),
    "correlation": ("Correlation", _ratio),
    "information_ratio": ("Information ratio", _ratio),
    "periods": ("Returns compared", _count),
}

MONEY = (
    *("net_profit", "gross_profit", "gross_loss", "fees", "expectancy"),
    *("average_win", "average_loss", "payoff_ratio", "largest_win", "largest_loss"),
)
TIMES = (
    *("winning_streak", "losing_streak"),
    *("mean_holding_seconds", "median_holding_seconds", "longest_holding_seconds"),
)
R_MULTIPLES = ("trades_with_stop", "mean_r", "median_r", "best_r", "worst_r")
OF_A_GROUP = ("trades", "win_rate", "net_profit", "expectancy", "profit_factor")
OF_AN_OUTCOME = ("trades", "mean_mae", "mean_mfe", "mean_holding_seconds")
OF_A_YEAR = ("return", "profit", "max_drawdown")
ROLLING = ("worst", "median", "best", "share_positive")
ALPHA = ("alpha", "alpha_t", "beta", "correlation", "information_ratio", "periods")

_BRIEF = (
    *("net_profit", "expectancy", "mean_r", "average_win", "average_loss", "losing_streak"),
    *("mean_holding_seconds", "longest_drawdown", "benchmark_return", "alpha", "beta"),
)


def by_column(columns: Mapping[str, Row | None], keys: Sequence[str]) -> Table:
    """A row for each of the figures."""
    return [list(row) for row in zip(*by_row("", columns, keys), strict=True)]


def by_row(heading: str, rows: Mapping[Any, Row | None], keys: Sequence[str]) -> Table:
    """A column for each of the figures."""
    return [
        [heading, *(_FIGURES[key][0] for key in keys)],
        *(
            [str(name), *(_FIGURES[key][1]((row or {}).get(key)) for key in keys)]
            for name, row in rows.items()
        ),
    ]


def benchmark_row(analysis: Analysis) -> Row | None:
    found = analysis.benchmark
    return found and found | {"benchmark_return": found["return"]}


def brief_table(analysis: Analysis) -> Table:
    """The few figures that a summary adds to the metrics, with the training window first."""
    columns: dict[str, Row] = {}
    for title, own in reversed(windows_of(analysis).items()):
        columns[title] = dict(own.statistics)
        if not own.symbols:
            columns[title]["longest_drawdown"] = drawdowns_of(own).longest
            columns[title] |= (own_benchmark(own) and benchmark_row(own)) or {}
    keys = [key for key in _BRIEF if any(row.get(key) is not None for row in columns.values())]
    rows = by_column(columns, keys)
    rows[0][0] = "All symbols' trades" if analysis.symbols else ""
    return rows


def symbol_benchmark_table(analysis: Analysis) -> Table:
    """For symbols that were traded apart."""
    rows = {name: own.benchmark for name, own in analysis.symbols.items()}
    return by_row("Symbol", rows, ALPHA[:4])


def drawdown_table(drawdowns: Sequence[Row]) -> Table:
    """Dates have no time of day, unless a drawdown is shorter than two days."""
    length = 16 if any(row["seconds"] < 172_800 for row in drawdowns) else 10

    def when(time: str | None) -> str:
        return "not yet" if time is None else time[:length].replace("T", " ")

    return [
        ["Peak", "Trough", "Recovery", "Depth", "Loss", "Length", "Time to recover"],
        *(
            [
                *(when(row[key]) for key in ("peak", "trough", "recovery")),
                *(_percent(row["depth"]), _money(row["loss"])),
                *(_span(row["seconds"]), _span(row["recovery_seconds"])),
            ]
            for row in drawdowns
        ),
    ]


def monte_carlo_table(figures: Row) -> Table:
    headings = ["Median" if p == 50 else f"{p}th percentile" for p in PERCENTILES]
    labels = {"max_drawdown": "Max drawdown, by trades", "losing_streak": "Longest losing streak"}
    rows = ([text, *map(_FIGURES[key][1], figures[key].values())] for key, text in labels.items())
    return [["", "Measured", *headings], *rows]
