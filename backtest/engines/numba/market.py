"""What the simulator is given: the bars, and the terms on which it trades them."""

from typing import Any, NamedTuple

import numpy as np

from backtest.broker.state import Bar, Terms
from backtest.costs import Costs, accrual
from backtest.engines.numba.intrinsics import advance, floats_at, inlined, words_at
from backtest.halts import tradable_prices
from backtest.records import FACTS, FILL, HELD_BAR, TRADE, Records
from ohlcv.candles import Candles, Floats, Integers

HORIZON = 512  # bars that one scan looks ahead, over which the nearness of ruin can be bounded
# Where a plan's `flags`, its `signalled` and its `tables` begin among the results of its program.
FLAGGED, SIGNALLED, TABLES = 0, 4, 6


class Prices(NamedTuple):
    """Pointers to the bars, as `tradable_prices` has them."""

    open: Any
    high: Any
    low: Any
    close: Any
    # The `Accrual`, and the closes with each side's holding cost worked in. With no rates to pay,
    # all four are the closes.
    at_open: Any
    at_close: Any
    long_marks: Any
    short_marks: Any
    # For each block of HORIZON bars, the lowest low and the highest high of it and the next.
    lowest: Any
    highest: Any


class Setup(NamedTuple):
    """What is the same for every individual of a call."""

    order: int  # the addresses of the strategy's generated functions
    manage: int
    read_rungs: int
    first: int
    last: int
    terms: Terms


class Log(NamedTuple):
    """Where a replay records. Each is empty when a population is only scored."""

    trades: Records  # these two are filled while they have room
    fills: Records
    held: Records
    equity: Floats
    positions: Integers  # of a portfolio
    facts: Floats


class View(NamedTuple):
    """One individual's tables in one chunk. They count bars from its origin."""

    enters: Any  # the flags of the long side and of the short
    exits: Any
    tables: Any  # the addresses that generated code reads
    sparse: int  # how many of the tables are worth fetching ahead of the signals
    scalars: Any
    stretch: Any
    origin: int
    end: int  # the first close that is not read


def new_log(
    trades: int = 0, fills: int = 0, held: int = 0, bars: int = 0, facts: bool = False
) -> Log:
    rows = np.empty(trades, TRADE), np.empty(fills, FILL), np.empty(held, HELD_BAR)
    by_bar = np.zeros(bars), np.zeros(bars, np.int64)  # which stay zero after a ruin
    return Log(*rows, *by_bar, np.empty((held * facts, len(FACTS))))


def series_for(candles: Candles, costs: Costs) -> tuple[Floats, ...]:
    """The arrays that `Prices` points to."""
    bars = tuple(np.require(each, float, ["C"]) for each in tradable_prices(candles).values())
    close, blocks = bars[-1], np.arange(0, len(candles), HORIZON)
    extremes = []
    for extreme, prices in (
        (np.minimum, candles.columns["low"]),
        (np.maximum, candles.columns["high"]),
    ):
        own = extreme.reduceat(prices, blocks)
        extremes.append(extreme(own, np.append(own[1:], own[-1:])))
    if not (costs.has_rates and len(candles)):
        return *bars, close, close, close, close, *extremes
    accrued = accrual(candles)
    marks = (close - side * costs.rate(side) * accrued.at_close for side in (1, -1))
    return *bars, *accrued, *marks, *extremes


@inlined
def point_at(addresses: Any) -> Prices:
    return Prices(
        floats_at(addresses[0]),
        floats_at(addresses[1]),
        floats_at(addresses[2]),
        floats_at(addresses[3]),
        floats_at(addresses[4]),
        floats_at(addresses[5]),
        floats_at(addresses[6]),
        floats_at(addresses[7]),
        floats_at(addresses[8]),
        floats_at(addresses[9]),
    )


@inlined
def view_of(
    results: Any, enters: int, sparse: int, scalars: Any, stretch: Any, origin: int, end: int
) -> View:
    """`results` are the addresses of a program's, and `enters` is FLAGGED or SIGNALLED."""
    flags = words_at(results[enters]), words_at(results[enters + 1])
    exits = words_at(results[2]), words_at(results[3])
    return View(flags, exits, advance(results, TABLES), sparse, scalars, stretch, origin, end)


@inlined
def bar_at(prices: Prices, t: int) -> Bar:
    before, accrued = prices.close[max(t - 1, 0)], (prices.at_open[t], prices.at_close[t])
    return Bar(
        t, prices.open[t], prices.high[t], prices.low[t], prices.close[t], before, *accrued, t - 1
    )
