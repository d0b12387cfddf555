"""A strategy against a benchmark: alpha and beta, from the returns of the days that both have."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from backtest.analysis.trades import Row
from backtest.result import Result, bars_of
from backtest.trades import instants
from ohlcv.candles import PRICES, Candles, Floats, Integers
from ohlcv.loader import DataSpec, open_candles
from ohlcv.support.errors import InputError
from ohlcv.symbols import without_folders
from ohlcv.timeframes import DAY, YEAR, format_instant

BenchmarkSpec: TypeAlias = "DataSpec | Candles | pd.Series[float] | Curve | None"

FEWEST_RETURNS = 10

_STILL = 1e-12  # returns that vary less than this are the same but for rounding


class Curve(NamedTuple):
    """The last value of each day, or of each longer bar."""

    name: str
    ends: Integers  # the midnight after its trading date
    values: Floats
    length: int  # a day, or a longer bar


class Paired(NamedTuple):
    ends: Integers
    strategy: Floats
    benchmark: Floats


def open_benchmark(spec: BenchmarkSpec, symbols: Mapping[str, Candles]) -> Curve:
    """The closes of bars, of a series of prices, or of one of the `symbols` by its name."""
    if isinstance(spec, Curve):
        return spec
    if isinstance(spec, str) and spec in symbols and not Path(spec).is_file():
        return _curve(spec, symbols[spec], slice(None), symbols[spec].columns["close"])
    bars = pd.DataFrame(dict.fromkeys(PRICES, spec)) if isinstance(spec, pd.Series) else spec
    try:
        candles = open_candles(bars)
    except InputError as error:
        raise InputError(
            f"The benchmark cannot be read. {error}\nA benchmark is a file of bars or the name of "
            "a traded symbol. It takes no reading options: in Python, give it as load(FILE, ...)."
        ) from error
    name = "the benchmark" if isinstance(bars, pd.DataFrame) else without_folders(candles.source)
    return _curve(name, candles, slice(None), candles.columns["close"])


def equity_curve(result: Result, name: str = "") -> Curve:
    candles = bars_of(result)
    first = int(np.searchsorted(candles.times, instants(result.equity.index[:1])[0]))
    equity = np.asarray(result.equity, dtype=np.float64)
    return _curve(name, candles, slice(first, first + len(equity)), equity)


def pair(strategy: Curve, benchmark: Curve) -> Paired:
    """At the ends of the longer one's periods in which the other has a close too, until a ruin."""
    coarse, fine = sorted((strategy, benchmark), key=lambda curve: -curve.length)
    latest = np.searchsorted(fine.ends, coarse.ends, "right") - 1
    shared = (latest >= 0) & (fine.ends[latest] > coarse.ends - coarse.length)
    # A week or a month that goes on after the other's last close would be compared with a part.
    shared &= coarse.ends <= fine.ends[-1] + min(coarse.length - DAY, 2 * DAY)
    values = coarse.values[shared], fine.values[latest[shared]]
    own, other = values if coarse is strategy else values[::-1]
    alive = np.append(True, own[:-1] > 0)[: len(own)]
    return Paired(coarse.ends[shared][alive], own[alive], other[alive])


def compare(name: str, paired: Paired) -> Row | None:
    """The regression of the strategy's returns on the benchmark's, with no risk-free rate."""
    if (count := len(paired.ends) - 1) < FEWEST_RETURNS:
        return None
    own, other = (np.diff(values) / values[:-1] for values in paired[1:])
    a_year = count / (float(paired.ends[-1] - paired.ends[0]) / YEAR)
    figures: Row = dict.fromkeys(("alpha", "alpha_t", "beta", "correlation", "information_ratio"))
    if other.std() > _STILL:
        beta = float(np.cov(own, other)[0, 1] / other.var(ddof=1))
        left = own - beta * other
        figures |= {"alpha": float(left.mean()) * a_year, "beta": beta}
        if (noise := left.std(ddof=2)) > _STILL:
            error = noise * math.sqrt((1 + other.mean() ** 2 / other.var()) / count)
            figures["alpha_t"] = float(left.mean() / error)
        if own.std() > _STILL:
            figures["correlation"] = float(beta * other.std() / own.std())
    if (tracking := (own - other).std(ddof=1)) > _STILL:
        figures["information_ratio"] = float((own - other).mean() / tracking) * math.sqrt(a_year)
    first, last = (format_instant(end - DAY)[:10] for end in paired.ends[[0, -1]].tolist())
    gain = float(paired.benchmark[-1] / paired.benchmark[0] - 1)
    return {"name": name, "from": first, "to": last, "periods": count, "return": gain, **figures}


def _curve(name: str, candles: Candles, bars: slice, values: Floats) -> Curve:
    if candles.dates is not None:
        ends = candles.shared_ends[bars]
    else:
        opens = candles.times[bars]
        ends = ((candles.session.clock(opens) if candles.session else opens) // DAY + 1) * DAY
    lasts = np.append(ends[1:] != ends[:-1], True)
    return Curve(name, ends[lasts], values[lasts], max(candles.bar_length, DAY))
