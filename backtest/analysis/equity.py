"""What one equity curve shows: returns by month and year, drawdowns, and rolling returns."""

from __future__ import annotations

import numpy as np

from backtest.analysis.trades import Row
from backtest.result import Result, bars_of
from backtest.trades import instants
from ohlcv.candles import Floats, Integers
from ohlcv.timeframes import DAY, HOUR, format_instant

_ROLLING_SPANS = (365 * DAY, 90 * DAY, 30 * DAY, 7 * DAY, DAY, HOUR)


def monthly_returns(result: Result) -> dict[int, Floats]:
    """Twelve for each year, NaN where a month has no bar or began with no equity."""
    years: dict[int, Floats] = {}
    for month, equity in _periods(result, "M").items():
        change = equity[-1] / equity[0] - 1
        years.setdefault(1970 + month // 12, np.full(12, np.nan))[month % 12] = change
    return years


def yearly_returns(result: Result) -> dict[int, Row]:
    """A year's drawdown counts from the equity that it began with."""
    return {
        1970 + year: {
            "return": float(equity[-1] / equity[0] - 1),
            "profit": float(equity[-1] - equity[0]),
            "max_drawdown": float((1 - equity / np.maximum.accumulate(equity)).max()),
        }
        for year, equity in _periods(result, "Y").items()
    }


class Drawdowns:
    """Each lasts from the last close at a peak to the first back there, or to the window's end."""

    def __init__(self, result: Result) -> None:
        # The capital comes first, since a fill at the first close has already cost something.
        times = instants(result.equity.index)
        self._times = np.append(times[0], times)
        self._equity = np.append(result.costs.capital, result.equity)
        self._falls = 1 - self._equity / np.maximum.accumulate(self._equity)
        self._spans = np.flatnonzero(np.diff(self._falls > 0, append=False)).reshape(-1, 2)
        self._spans[:, 1] = np.minimum(self._spans[:, 1] + 1, len(times))

    @property
    def longest(self) -> float:
        """In seconds, whether or not it has ended."""
        return float(np.diff(self._times[self._spans]).max(initial=0)) / 1e9

    def deepest(self, count: int) -> list[Row]:
        depths = np.maximum.reduceat(self._falls, self._spans[:, 0])
        chosen = self._spans[np.argsort(-depths, kind="stable")[:count]]
        return [self._row(peak, end) for peak, end in chosen.tolist()]

    def _row(self, peak: int, end: int) -> Row:
        equity, times = self._equity, self._times
        trough = peak + int(equity[peak : end + 1].argmin())
        recovered = bool(equity[end] >= equity[peak])
        return {
            "depth": float(self._falls[trough]),
            "loss": float(equity[trough] - equity[peak]),
            "peak": format_instant(times[peak]),
            "trough": format_instant(times[trough]),
            "recovery": format_instant(times[end]) if recovered else None,
            "seconds": float(times[end] - times[peak]) / 1e9,
            "recovery_seconds": float(times[end] - times[trough]) / 1e9 if recovered else None,
        }


def rolling_span(result: Result) -> int | None:
    """The longest usual span that fits in the window three times, and holds several bars."""
    length, bar = np.ptp(instants(result.equity.index[[0, -1]])), bars_of(result).bar_length
    return next((span for span in _ROLLING_SPANS if 2 * bar <= span <= length // 3), None)


def rolling_returns(result: Result, span: int) -> tuple[Integers, Floats]:
    """At each close, the return since the last close that is at least `span` earlier."""
    equity, times = result.equity.to_numpy(), instants(result.equity.index)
    earlier = np.searchsorted(times, times - span, "right") - 1
    known = (earlier >= 0) & (equity[earlier] > 0)
    return times[known], equity[known] / equity[earlier[known]] - 1


def rolling_summary(result: Result, span: int) -> Row | None:
    if not len(returns := rolling_returns(result, span)[1]):
        return None
    return {
        "span_seconds": span / 1e9,
        "worst": float(returns.min()),
        "median": float(np.median(returns)),
        "best": float(returns.max()),
        "share_positive": float((returns > 0).mean()),
    }


def _periods(result: Result, unit: str) -> dict[int, Floats]:
    """The equity before each month or year and at its closes, by its number from 1970.

    They go by UTC, or for bars of a day or more by the trading dates.
    """
    candles, times = bars_of(result), instants(result.equity.index)
    if candles.dates is not None:
        times = candles.dates[np.searchsorted(candles.times, times)]
    kind = f"datetime64[{unit}]"
    first, last = times[[0, -1]].view("datetime64[ns]").astype(kind).astype(np.int64).tolist()
    opens = np.arange(first, last + 2).astype(kind).astype("datetime64[ns]").view(np.int64)
    edges = np.searchsorted(times, opens).tolist()
    equity = np.append(result.costs.capital, result.equity)
    return {
        number: equity[start : stop + 1]
        for number, start, stop in zip(range(first, last + 1), edges, edges[1:], strict=False)
        if start < stop and equity[start] > 0
    }
