"""Reads the strategy for one symbol, and finds its position's next event. Both simulators use it.

Importing this lets compiled code call the broker.
"""

import math
from inspect import getmembers, isfunction
from typing import Any

from backtest.broker import account, fills, portfolio, rungs, step
from backtest.broker.state import NOT_DUE, Bar, Book, Reading, Terms
from backtest.engines.numba import layout
from backtest.engines.numba.bitset import is_set, next_set
from backtest.engines.numba.intrinsics import (
    call,
    inlined,
    likely,
    make_callable,
)
from backtest.engines.numba.layout import (
    CLOSES,
    CONFIRMED,
    MANAGED,
    ORDERED,
)
from backtest.engines.numba.market import HORIZON, Log, Prices, Setup, View
from backtest.engines.numba.scan import next_ruin, next_touch
from backtest.engines.numba.scan_managed import next_managed_event, read_stretch, reading_at
from backtest.records import FACTS

for _module in (fills, account, step, rungs, portfolio):
    for _, _rule in getmembers(_module, isfunction):
        if _rule.__module__ == _module.__name__:
            make_callable(_rule)

# An individual whose probes refuse more signals than these, and one more for every few bars, is
# quicker with tables.
REFUSALS, BARS_PER_REFUSAL = 200, 16
NEAR_RUIN = 0.99  # if the bars ahead could take this share of the equity, each close is tested
_FACT_COUNT = len(FACTS)


@inlined
def next_event(
    setup: Setup,
    prices: Prices,
    view: View,
    book: Book,
    sides: Any,
    progress: Any,
    t: int,
    limit: int,
    scales: bool,
    finds_ruin: bool,
) -> tuple[int, bool]:
    """The first bar from `t` on that may matter to the open position, and whether its range may.

    It is no later than `limit`, which is within the HORIZON. An account looks for ruin by itself.
    """
    position, side, origin = book.position, book.position.side, view.origin
    if position.due != NOT_DUE:  # and waits for a halt to end
        return t, True
    # Each side's next exit signal is found once for all the trades before it.
    signal = progress.long_exit if side > 0 else progress.short_exit
    if signal < t:
        exits = view.exits[0] if side > 0 else view.exits[1]
        signal = origin + next_set(exits, t - origin, view.end - 1 - origin)
        progress.long_exit = signal if side > 0 else progress.long_exit
        progress.short_exit = progress.short_exit if side > 0 else signal
    end: int = min(position.last_allowed, signal, limit)

    worst = side * (prices.lowest if side > 0 else prices.highest)[t // HORIZON]
    price = abs(position.entry_price)
    loss = position.entry_price - worst + price * position.entry_fee
    if position.rate > 0:
        loss += position.rate * (prices.at_close[end] - position.accrued)
    if finds_ruin and position.share * loss >= NEAR_RUIN * price:
        end = next_ruin(prices.close, prices.at_close, book.account, position, t, end)
    levels = sides[0] if side > 0 else sides[1]
    if levels[MANAGED] != 0:
        t = next_managed_event(setup, prices, view, position, levels, progress, t, end, scales)
        return t, True
    return next_touch(setup, prices, position, t, end)


@inlined
def read_entry(setup: Setup, view: View, side: int, levels: Any, progress: Any, t: int) -> bool:
    """Whether a side has a signal at this close. If so, its order is written into `levels`."""
    at, which = t - view.origin, int(side < 0)
    if not is_set(view.enters[which], at) & ~is_set(view.exits[which], at):
        return False
    if levels[ORDERED] != 0:
        call(setup.order, (view.tables, view.scalars, at, side, levels))
        if not likely(levels[CONFIRMED] != 0):
            progress.refused += 1
            return False
    return True


@inlined
def read_at_fill(
    setup: Setup, prices: Prices, view: View, position: Any, sides: Any, progress: Any
) -> None:
    levels = sides[0] if position.side > 0 else sides[1]
    if levels[MANAGED] != 0:
        if levels[layout.INFORMED] != 0:
            write_trade_facts(levels, position, setup.terms)
        read_stretch(setup, prices, view, position, levels, progress, position.signal_bar)
        reading = reading_at(view, 0)
        step.move_levels(position, reading.moving_stop, reading.moving_target)


@inlined
def read_position(
    setup: Setup, prices: Prices, view: View, position: Any, sides: Any, progress: Any, t: int
) -> Reading:
    levels, exits = (sides[0], view.exits[0]) if position.side > 0 else (sides[1], view.exits[1])
    flagged = is_set(exits, t - view.origin)
    if levels[MANAGED] == 0:
        return Reading(flagged, math.nan, math.nan)
    if t >= progress.stretch + CLOSES:
        read_stretch(setup, prices, view, position, levels, progress, t)
    reading = reading_at(view, t - progress.stretch)
    return Reading(flagged | reading.exit, reading.moving_stop, reading.moving_target)


@inlined
def write_trade_facts(levels: Any, position: Any, terms: Terms) -> None:
    """Those that change only at a fill."""
    side = position.side
    levels[layout.ENTRY_PRICE] = side * position.entry_price
    levels[layout.FIRST_PRICE] = side * position.first_price
    levels[layout.LAST_PRICE] = side * position.last_price
    levels[layout.ADDS], levels[layout.REDUCTIONS] = position.adds, position.reductions
    levels[layout.COST_PRICE] = side * account.cost_price(position)
    levels[layout.UNIT_COST] = account.unit_cost(terms)
    levels[layout.LEAST_COST] = account.least_cost(position, terms)
    levels[layout.MAKER_FEE], levels[layout.TAKER_FEE] = terms.maker_fee, terms.taker_fee
    levels[layout.SLIPPAGE], levels[layout.TICK_SLIPPAGE] = terms.slippage, terms.tick_slippage


@inlined
def record_levels(row: Any, book: Book, terms: Terms, bar: Bar) -> None:
    """A HELD_BAR, before the bar's range is met."""
    position, side = book.position, book.position.side
    stop, target = step.levels_in_force(position, terms, side * bar.previous_close)
    row.bar, row.trade = bar.number, position.trade
    row.units = side * book.account.scale * position.units
    row.stop, row.target, row.best = side * stop, side * target, math.nan


@inlined
def record_close(log: Log, row: int, position: Any, sides: Any) -> None:
    """The rest of that row, if the position has lasted."""
    log.held[row].best = position.side * step.best_price(position)
    levels = sides[0] if position.side > 0 else sides[1]
    for fact in range(_FACT_COUNT if len(log.facts) else 0):
        log.facts[row, fact] = levels[layout.ENTRY_PRICE + fact]
