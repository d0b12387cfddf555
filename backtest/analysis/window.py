"""`Analysis`: all the standard report's figures of one window."""

from __future__ import annotations

import calendar
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from backtest.analysis import benchmark as benchmarks
from backtest.analysis import equity, trades
from backtest.analysis.benchmark import BenchmarkSpec, Curve, Paired
from backtest.analysis.monte_carlo import monte_carlo
from backtest.analysis.trades import GROUPS, Columns, Row
from backtest.result import Result, bars_of, held_beside
from backtest.tables import BUY_AND_HOLD, WINDOWS
from ohlcv.candles import Candles, utc_index
from ohlcv.panel import Panel, each_symbol
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import collecting, name_some, notify
from ohlcv.timeframes import DAY, format_instant, parse_duration

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

DRAWDOWNS = 5  # that are listed

_COVERED = 0.9  # the share of a window below which a benchmark falls short of it


@dataclass(frozen=True, eq=False, kw_only=True)
class Analysis:
    """Of a backtest, or of a run's held-out window with the training window's as `train`.

    Symbols that were traded apart share no equity. Their trades are pooled here, and all that is
    read off an equity curve is in `symbols`.
    """

    result: Result
    window: Literal["train", "holdout"] | None = None  # None for a backtest that is not a run's
    train: Analysis | None = field(default=None, repr=False)
    symbols: Mapping[str, Analysis] = field(default_factory=dict, repr=False)
    notices: tuple[str, ...] = ()
    _chosen: Curve | None = field(default=None, repr=False)  # the user's benchmark
    _held: Result | None = field(default=None, repr=False)  # buy-and-hold, if it is at hand

    @cached_property
    def statistics(self) -> Row:
        """Of the trades: expectancy, wins and losses, streaks, holding times, R, MAE and MFE."""
        return trades.statistics(self._trades)

    @property
    def r_multiples(self) -> pd.Series[float]:
        """For each row of `result.trades`, its profit over the money that its first stop risked."""
        each = [own.result for own in self.symbols.values()] or [self.result]
        risks = np.concatenate([trades.initial_risks(result) for result in each])
        return (self.result.trades["profit"] / risks).rename("r")

    def by(self, group: str) -> pd.DataFrame:
        """A row for each `side`, `reason`, `entry_name`, `exit_name`, `symbol` or `outcome`."""
        if group not in self._groups:
            raise InputError(f"Trades cannot go by {group!r}. {suggest(group, self._groups)}")
        return pd.DataFrame.from_dict(self._groups[group], "index").rename_axis(group)

    @property
    def monthly(self) -> pd.DataFrame:
        """Returns, with a row for each year and a column for each month."""
        years, months = equity.monthly_returns(self._alone), calendar.month_abbr[1:]
        return pd.DataFrame(list(years.values()), pd.Index(years, name="year"), months)

    @property
    def yearly(self) -> pd.DataFrame:
        rows = equity.yearly_returns(self._alone)
        return pd.DataFrame.from_dict(rows, "index").rename_axis("year")

    def drawdowns(self, count: int = DRAWDOWNS) -> pd.DataFrame:
        """The deepest, with the times of their peak, trough and recovery."""
        keys = ["depth", "loss", "peak", "trough", "recovery", "seconds", "recovery_seconds"]
        table = pd.DataFrame(self._drawdowns.deepest(count), columns=keys)
        times = {key: pd.to_datetime(table[key], utc=True, format="ISO8601") for key in keys[2:5]}
        return table.assign(**times)

    def rolling(self, span: str | timedelta) -> pd.Series[float]:
        """At each close, the return over the last `span`, such as `"90d"`."""
        times, returns = equity.rolling_returns(self._alone, parse_duration(span))
        return pd.Series(returns, utc_index(times), name="return")

    @cached_property
    def monte_carlo(self) -> Row | None:
        """None for training trades, which flatter, and for too few."""
        slots = self._alone.max_positions or 1
        return None if self.window == "train" else monte_carlo(self._trades["return"], slots)

    @cached_property
    def benchmark(self) -> Row | None:
        """Alpha, beta and their kin. None if too few days can be compared."""
        return self._paired and benchmarks.compare(benchmark_name(self), self._paired)

    def to_dict(self) -> dict[str, Any]:
        """Every figure in full, as `report --json` prints it."""
        figures = {"window": self.window, "from": self.result.start, "to": self.result.end}
        document: dict[str, Any] = {**figures, "statistics": self.statistics, "by": self._groups}
        if self.symbols:
            each = {name: replace(own, train=None) for name, own in self.symbols.items()}
            document["symbols"] = {name: own.to_dict() for name, own in each.items()}
        else:
            result, span = self.result, equity.rolling_span(self.result)
            document |= {
                "yearly": {str(year): row for year, row in equity.yearly_returns(result).items()},
                "monthly": {
                    f"{year}-{month:02}": change
                    for year, changes in equity.monthly_returns(result).items()
                    for month, change in enumerate(changes.tolist(), 1)
                    if not np.isnan(change)
                },
                "drawdowns": self._drawdowns.deepest(DRAWDOWNS),
                "longest_drawdown_seconds": self._drawdowns.longest,
                "rolling": span and equity.rolling_summary(result, span),
                "monte_carlo": self.monte_carlo,
                "benchmark": self.benchmark,
            }
        document |= {"notices": list(self.notices)} if self.notices else {}
        return deepcopy(document) | ({"train": self.train.to_dict()} if self.train else {})

    def plot(self) -> Figure:
        """The standard report's charts, one below the other."""
        from backtest.plots.notebook import plot_analysis

        return plot_analysis(self)

    def _repr_html_(self) -> str:
        from backtest.plots.notebook import analysis_html

        return analysis_html(self)

    @cached_property
    def _trades(self) -> Columns:
        return trades.closed_trades(self.result)

    @cached_property
    def _groups(self) -> dict[str, dict[str, Row]]:
        groups = {key: trades.by_group(self._trades, key) for key in GROUPS}
        return groups | {"outcome": trades.by_outcome(self._trades)}

    @cached_property
    def _drawdowns(self) -> equity.Drawdowns:
        return equity.Drawdowns(self._alone)

    @cached_property
    def _paired(self) -> Paired | None:
        own, other = benchmarks.equity_curve(self._alone), self._chosen
        if other is None and (held := self._held or held_beside(self.result)):
            other = benchmarks.equity_curve(held)
        return other and benchmarks.pair(own, other)

    @property
    def _alone(self) -> Result:
        if self.symbols:
            raise InputError(
                "These symbols were traded apart, so they have no equity in common. Take one, as "
                f"in .symbols[{next(iter(self.symbols))!r}], or trade them with max_positions."
            )
        return self.result


def analyze(
    results: Sequence[Result],
    benchmark: BenchmarkSpec = None,
    *,
    searched: bool = False,
    held: Mapping[str, Sequence[Result]] | None = None,
    said: Sequence[str] = (),
) -> Analysis:
    """Of a backtest, or of a training and a held-out window.

    `searched` says that the first window is a run's training bars, even with no second. `held` has
    buy-and-hold on each window by symbol, if that is at hand. `said` are the results' notices.
    """
    names: Sequence[Any] = list(WINDOWS) if searched or results[1:] else [None]

    def of(own: Sequence[Result], holding: Sequence[Result]) -> Analysis:
        found = None
        for number, result in enumerate(own):
            symbols = {n: a if number == len(own) - 1 else a.train or a for n, a in each.items()}
            found = Analysis(
                result=result,
                window=names[number],
                train=found,
                symbols=symbols if result.symbols else {},
                _chosen=chosen,
                _held=holding[number] if holding else None,
            )
        assert found
        return found

    with collecting() as notices:
        chosen, each, held = None, dict[str, Analysis](), held or {}
        if benchmark is not None:
            chosen = benchmarks.open_benchmark(benchmark, _named_bars(results[0]))
        for name in results[0].symbols:
            each[name] = of([result.symbols[name] for result in results], held.get(name, ()))
        whole = of(results, () if each else next(iter(held.values()), ()))
        if chosen:
            _check_coverage(whole, chosen)
    return replace(whole, notices=tuple(dict.fromkeys([*said, *notices])))


def windows_of(analysis: Analysis) -> dict[str, Analysis]:
    """By their titles, the held-out one first."""
    both = filter(None, (analysis, analysis.train))
    return {WINDOWS[each.window] if each.window else "Result": each for each in both}


def trades_of(analysis: Analysis) -> Columns:
    return analysis._trades


def groups_of(analysis: Analysis) -> Mapping[str, Mapping[str, Row]]:
    return analysis._groups


def drawdowns_of(analysis: Analysis) -> equity.Drawdowns:
    return analysis._drawdowns


def paired_of(analysis: Analysis) -> Paired | None:
    return analysis._paired


def own_benchmark(analysis: Analysis) -> Curve | None:
    return analysis._chosen


def benchmark_name(analysis: Analysis) -> str:
    return analysis._chosen.name if analysis._chosen else BUY_AND_HOLD.lower()


def _named_bars(result: Result) -> dict[str, Candles]:
    """The symbols that it traded or consulted."""
    traded = {name: bars_of(own) for name, own in result.symbols.items()}
    first = next(iter(traded.values())) if traded else bars_of(result)
    members = first.members if isinstance(first, Panel) else traded
    return {**each_symbol(first)[0].others, **members}


def _check_coverage(analysis: Analysis, chosen: Curve) -> None:
    """Refuse a benchmark of other dates, and say where one covers only a part."""
    short, compared = [], False
    for window in windows_of(analysis).values():
        for own in window.symbols.values() or [window]:
            result, ends = own.result, own._paired.ends if own._paired else ()
            compared |= own.benchmark is not None
            length = np.ptp(benchmarks.equity_curve(result).ends)
            lacks = own.benchmark is None or np.ptp(ends) + 2 * chosen.length < _COVERED * length
            if lacks and result.equity.iloc[-1] > 0:
                short.append(f"{result.start[:10]} to {result.end[:10]}")
    first, last = (format_instant(end - DAY)[:10] for end in chosen.ends[[0, -1]].tolist())
    runs = f"The benchmark runs from {first} to {last}"
    if not compared:
        start = (analysis.train or analysis).result.start
        raise InputError(
            f"{runs}, and the backtest from {start[:10]} to {analysis.result.end[:10]}. Alpha and "
            f"beta need over {benchmarks.FEWEST_RETURNS} days, or longer bars, that both have. "
            "Give a benchmark of the same dates."
        )
    if short:
        listed = name_some(list(dict.fromkeys(short)))
        notify(f"{runs}, and covers too little of {listed}. Only shared days are compared.")
