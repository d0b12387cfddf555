"""The standard report as titled sections of charts, tables and notes.

The report file, the app and notebooks each draw these with one loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from backtest.analysis import Analysis, equity, tables
from backtest.analysis.benchmark import FEWEST_RETURNS
from backtest.analysis.monte_carlo import FEWEST_TRADES
from backtest.analysis.tables import by_column, by_row
from backtest.analysis.window import (
    DRAWDOWNS,
    benchmark_name,
    drawdowns_of,
    groups_of,
    own_benchmark,
    windows_of,
)
from backtest.plots.analysis import (
    Windows,
    benchmark_chart,
    distribution_chart,
    excursion_chart,
    rolling_chart,
)
from backtest.plots.contributions import extremes
from backtest.plots.monthly import months_chart
from backtest.plots.positions import positions_chart
from backtest.plots.style import Chart
from backtest.tables import Table, exact_values
from ohlcv.timeframes import format_span

_MOST_ROWS = 20  # of a group
_POINTS, _STRETCHES = 1200, 400  # in a chart of one window's trades, and of its curve
_ENOUGH_TRADES = 30
_GROUPS = {
    "side": "Side",
    "reason": "Exit reason",
    "entry_name": "Entry name",
    "exit_name": "Exit name",
    "symbol": "Symbol",
}


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    notes: Sequence[str] = ()
    tables: Sequence[tuple[str, Table]] = ()  # each with its caption, which may be empty
    charts: Mapping[str, Chart] = field(default_factory=dict)  # by their labels

    def to_dict(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "title": self.title,
            "notes": list(self.notes),
            "charts": [{"label": label, "figure": chart} for label, chart in self.charts.items()],
            "tables": [
                {"caption": caption, "rows": rows, "exact": exact_values(rows)}
                for caption, rows in self.tables
            ],
        }


def report_sections(analysis: Analysis, sharing: int = 1) -> list[Section]:
    """The charts are thinned so that so many symbols can be `sharing` one file."""
    windows, stretches = windows_of(analysis), max(_STRETCHES // sharing, 60)
    results = [own.result for own in reversed(windows.values())]
    sections = []
    if any(len(result.trades) for result in results):
        if analysis.result.max_positions or analysis.symbols:
            timeline = {"Positions over time": positions_chart(results)}
            sections.append(Section("positions", "Positions over time", charts=timeline))
        sections += [_statistics(windows), _groups(windows), _excursions(windows, sharing)]
    if analysis.symbols:
        return [*sections, _benchmark_of_each(windows, analysis)]
    years = [by_row("Year", equity.yearly_returns(r), tables.OF_A_YEAR) for r in results[::-1]]
    periods = Section(
        "periods",
        "Returns by year and month",
        ["A window's first and last year and month may be partial."],
        _captioned(windows, years),
        {"Monthly returns": months_chart(results)},
    )
    return [
        *sections,
        periods,
        _drawdowns(windows),
        *_rolling(windows, analysis, stretches),
        _monte_carlo(analysis),
        _benchmark(windows, analysis, stretches),
    ]


def _captioned(windows: Windows, each: Sequence[Table]) -> list[tuple[str, Table]]:
    """A table for each window, but for those with no rows."""
    pairs = zip(windows, each, strict=True)
    return [(title if len(windows) > 1 else "", rows) for title, rows in pairs if rows[1:]]


def _has_stops(windows: Windows) -> bool:
    return any(own.statistics["trades_with_stop"] for own in windows.values())


def _statistics(windows: Windows) -> Section:
    columns = {title: own.statistics for title, own in windows.items()}
    result, stops = next(iter(windows.values())).result, _has_stops(windows)
    capital = f"{result.costs.capital:,.12g}{' for each symbol' if result.symbols else ''}"
    notes = [
        f"Money is after costs, from a capital of {capital}. Expectancy is the mean profit of a "
        "trade. Holding times run from the entry's bar to the exit's."
    ]
    if stops:
        notes.append(
            "An R-multiple is a trade's profit over the money between its first fill and its "
            "first stop. Adds do not count towards that risk."
        )
    if result.symbols:
        notes.append("The symbols' trades are pooled, and a streak is the longest of any symbol.")
    kinds = tables.MONEY, tables.TIMES + tables.R_MULTIPLES * stops
    return Section(
        "statistics", "Trade statistics", notes, [("", by_column(columns, k)) for k in kinds]
    )


def _groups(windows: Windows) -> Section:
    found, notes = [], []
    for key, heading in _GROUPS.items():
        each = [groups_of(own)[key] for own in windows.values()]
        names = {name for rows in each for name in rows}
        if key == "side" and len(names) < 2:
            notes.append(f"Every trade was {names.pop()}.")
        elif names:
            shown = [{n: rows[n] for n in extremes(list(rows), _MOST_ROWS)} for rows in each]
            found += _captioned(windows, [by_row(heading, s, tables.OF_A_GROUP) for s in shown])
            if any(len(rows) > _MOST_ROWS for rows in each):
                notes.append(f"By {heading.lower()}, the {_MOST_ROWS} best and worst are listed.")
    return Section("groups", "Trades by side, exit, name and symbol", notes, found)


def _excursions(windows: Windows, sharing: int) -> Section:
    label, key = ("R-multiples", "r") if _has_stops(windows) else ("Returns of trades", "return")
    outcomes = [
        by_row(
            "", {n.title(): r for n, r in groups_of(own)["outcome"].items()}, tables.OF_AN_OUTCOME
        )
        for own in windows.values()
    ]
    note = (
        "MAE and MFE are how far the price went against a trade and in its favour, from its first "
        "fill. The outermost bars also hold the trades beyond them."
    )
    charts = {
        label: distribution_chart(windows, key),
        "MAE against MFE": excursion_chart(windows, _POINTS // sharing),
    }
    return Section("excursions", "Wins and losses", [note], _captioned(windows, outcomes), charts)


def _drawdowns(windows: Windows) -> Section:
    each = [drawdowns_of(own).deepest(DRAWDOWNS) for own in windows.values()]
    note = (
        "Measured at closes. The length runs from the peak to the recovery, or else to the "
        "window's end. The time to recover counts from the trough."
    )
    found = _captioned(windows, [tables.drawdown_table(rows) for rows in each])
    return Section("drawdowns", "Worst drawdowns", [note if found else "There was none."], found)


def _rolling(windows: Windows, analysis: Analysis, stretches: int) -> Iterator[Section]:
    if span := equity.rolling_span(analysis.result):
        rows = {title: equity.rolling_summary(own.result, span) for title, own in windows.items()}
        table = by_row(f"Over {format_span(span)}", rows, tables.ROLLING)
        charts = {"Rolling returns": rolling_chart(windows, span, stretches)}
        yield Section("rolling", "Rolling returns", (), [("", table)], charts)


def _monte_carlo(analysis: Analysis) -> Section:
    key, title, held_out = "monte_carlo", "Monte Carlo", analysis.window == "holdout"
    whose = "out-of-sample trades" if held_out else "trades"
    if analysis.window == "train":
        return Section(key, title, ["It needs out-of-sample trades, and these are in-sample bars."])
    if (figures := analysis.monte_carlo) is None:
        made = analysis.statistics["trades"]
        return Section(key, title, [f"It needs {FEWEST_TRADES} {whose} or more, not {made}."])
    count, block = figures["trades"], figures["block"]
    runs = f", in runs of {block} that closed one after another" if block > 1 else ""
    notes = [
        f"{figures['paths']:,} sequences of {count:,} trades, drawn at random from the {count:,} "
        f"{whose}{runs}. At most one in twenty was worse than the 95th percentile. A drawdown by "
        "trades leaves out the swings of open positions, and no sequence has a worse trade than "
        "these."
    ]
    if not held_out:
        notes.append("If the parameters were chosen with these bars in view, expect worse.")
    if count < _ENOUGH_TRADES:
        notes.append("So few trades give only a rough range.")
    return Section(key, title, notes, [("", tables.monte_carlo_table(figures))])


def _benchmark(windows: Windows, analysis: Analysis, stretches: int) -> Section:
    rows = {title: tables.benchmark_row(own) for title, own in windows.items()}
    title, chosen = f"Against {benchmark_name(analysis)}", bool(own_benchmark(analysis))
    if not any(rows.values()):
        return Section("benchmark", title, [f"It needs over {FEWEST_RETURNS} days of bars."])
    # Buy-and-hold has its return and its curve beside the strategy's already.
    table = by_column(rows, ("benchmark_return",) * chosen + tables.ALPHA)
    charts = {title: benchmark_chart(windows, stretches)} if chosen else {}
    return Section("benchmark", title, _about_alpha(analysis), [("", table)], charts)


def _benchmark_of_each(windows: Windows, analysis: Analysis) -> Section:
    found = _captioned(windows, [tables.symbol_benchmark_table(own) for own in windows.values()])
    title = f"Each symbol against {benchmark_name(analysis)}"
    return Section("benchmark", title, _about_alpha(analysis), found)


def _about_alpha(analysis: Analysis) -> list[str]:
    return [
        "From daily returns, or those of longer bars, with a risk-free rate of zero. Beta is how "
        "much of the benchmark's move the equity follows, and alpha is the mean return beyond "
        "that. It is not compounded, so wild swings can give alpha to a strategy that lost money. "
        "A t-value between -2 and 2 is easily luck.",
        *(text for text in analysis.notices if text.startswith("The benchmark")),
    ]
