"""Takes one individual through a chunk: it reads the strategy, and calls the broker.

To score, it skips to the next bar on which something may happen. A replay is the same loop with
recording on. It visits every bar, and must come to the same tally, to the bit.
"""

import math
from inspect import getmembers, isfunction
from typing import Any

from backtest.broker import account, fills, step
from backtest.broker.state import NOT_DUE, Bar, Book, Reading
from backtest.engines.numba.bitset import is_set, next_set
from backtest.engines.numba.intrinsics import (
    call,
    inlined,
    likely,
    make_callable,
    routine,
)
from backtest.engines.numba.layout import (
    CLOSES,
    CONFIRMED,
    DONE,
    GAVE_UP,
    GUARDED,
    MANAGED,
    ORDERED,
)
from backtest.engines.numba.market import HORIZON, Log, Prices, Setup, View, bar_at
from backtest.engines.numba.scan import fetch_levels, has_signal, next_ruin, next_signal, next_touch
from backtest.engines.numba.scan_managed import next_managed_event, read_stretch, reading_at
from backtest.engines.numba.tally import add_trade, finish

for _module in (fills, account, step):
    for _, _rule in getmembers(_module, isfunction):
        if _rule.__module__ == _module.__name__:
            make_callable(_rule)

# An individual whose probes refuse more signals than these, and one more for every few bars, is
# quicker with tables.
REFUSALS, BARS_PER_REFUSAL = 200, 16
NEAR_RUIN = 0.99  # if the bars ahead could take this share of the equity, each close is tested


@routine
def simulate(
    setup: Setup,
    prices: Prices,
    view: View,
    book: Book,
    sides: Any,
    progress: Any,
    tally: Any,
    log: Log,
) -> None:
    """`sides` are the rows of levels that hold the book's two orders."""
    terms, position, t = setup.terms, book.position, progress.bar
    skipping = len(log.equity) == 0
    progress.stretch, progress.long_exit, progress.short_exit = -2 * CLOSES, -1, -1
    if view.sparse:
        fetch_levels(view, t)
    while t < view.end:
        if position.side != 0:
            if likely(skipping):
                t = _next_event(setup, prices, view, book, sides, progress, t)
            else:
                _record_bar(log, book, progress, bar_at(prices, t))
            if (sides[0] if position.side > 0 else sides[1])[GUARDED] != 0:
                step.in_bar(book, terms, bar_at(prices, t))

        if position.side != 0:
            reading = _read_position(setup, prices, view, position, sides, progress, t)
            if not likely(skipping):
                log.held[progress.held - 1].best = position.side * step.best_price(position)
            step.at_close(book, terms, bar_at(prices, t), reading)
        elif skipping:
            t = min(next_signal(view, max(position.free_from, t)), view.end - 1)
        if has_signal(view, t) and step.may_enter(book, t):
            long = _read_entry(setup, view, 1, sides[0], progress, t)
            short = _read_entry(setup, view, -1, sides[1], progress, t)
            limit = REFUSALS + (t - setup.first) // BARS_PER_REFUSAL
            if not (long or short) and progress.refused > limit:
                progress.state = GAVE_UP
                return
            step.place_orders(book, prices.close[t], long, short)
        if not likely(t < setup.last):
            step.at_end(book, terms, bar_at(prices, t))
        if not likely(skipping):
            closing = book.account.cash + step.closing_profit(position, bar_at(prices, t))
            log.equity[t - setup.first] = book.account.scale * closing

        t += 1
        if position.side != 0:
            step.at_open(book, terms, bar_at(prices, t))
        if book.account.trades > progress.trades:
            add_trade(prices, book, progress, tally)
            if book.account.cash == 0:
                t = setup.last + 1
        if t <= setup.last and step.enter(book, terms, bar_at(prices, t), book.account.cash):
            _read_at_fill(setup, prices, view, position, sides, progress)
    progress.bar = t
    if t > setup.last:
        progress.state = DONE
        finish(book.account, progress, tally)


@inlined
def _next_event(
    setup: Setup, prices: Prices, view: View, book: Book, sides: Any, progress: Any, t: int
) -> int:
    """The first bar from `t` on whose range or close may matter to the open position."""
    position, side, origin = book.position, book.position.side, view.origin
    if position.due != NOT_DUE:  # and waits for a halt to end
        return t
    # Each side's next exit signal is found once for all the trades before it.
    signal = progress.long_exit if side > 0 else progress.short_exit
    if signal < t:
        exits = view.exits[0] if side > 0 else view.exits[1]
        signal = origin + next_set(exits, t - origin, view.end - 1 - origin)
        progress.long_exit = signal if side > 0 else progress.long_exit
        progress.short_exit = progress.short_exit if side > 0 else signal
    end: int = min(position.last_allowed, signal, t + HORIZON)

    worst = side * (prices.lowest if side > 0 else prices.highest)[t // HORIZON]
    price = abs(position.entry_price)
    loss = position.entry_price - worst + price * position.entry_fee
    if position.rate > 0:
        loss += position.rate * (prices.at_close[end] - position.accrued)
    if position.share * loss >= NEAR_RUIN * price:
        end = next_ruin(prices.close, prices.at_close, book.account, position, t, end)
    levels = sides[0] if side > 0 else sides[1]
    if levels[MANAGED] != 0:
        return next_managed_event(setup, prices, view, position, levels, progress, t, end)
    return next_touch(prices, position, t, end)


@inlined
def _read_entry(setup: Setup, view: View, side: int, levels: Any, progress: Any, t: int) -> bool:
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
def _read_at_fill(
    setup: Setup, prices: Prices, view: View, position: Any, sides: Any, progress: Any
) -> None:
    levels = sides[0] if position.side > 0 else sides[1]
    if levels[MANAGED] != 0:
        read_stretch(setup, prices, view, position, levels, progress, position.entry_bar - 1)
        reading = reading_at(view, 0)
        step.move_levels(position, reading.moving_stop, reading.moving_target)


@inlined
def _read_position(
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
def _record_bar(log: Log, book: Book, progress: Any, bar: Bar) -> None:
    row, position, side = log.held[progress.held], book.position, book.position.side
    if account.is_ruin(book.account, step.see_extremes(position, bar)) and position.wipeout_bar < 0:
        position.wipeout_bar = bar.number
    row.bar, row.trade = bar.number, book.account.trades
    row.units = side * book.account.scale * position.units
    row.stop, row.target, row.best = side * position.stop, side * position.target, math.nan
    progress.held += 1
