"""Takes one individual through a chunk of one symbol: it reads the strategy, and calls the broker.

To score, it skips to the next bar on which something may happen. A replay is the same loop with
recording on. It visits every bar, and must come to the same tally, to the bit.
"""

from typing import Any

from numba import from_dtype, int64, typeof, types

from backtest.broker import account, step
from backtest.broker.state import ACCOUNT, LAST_TRADE, ORDER, POSITION, Bar, Book, Terms, terms_of
from backtest.costs import Costs
from backtest.engines.numba.building import part, tuple_of
from backtest.engines.numba.intrinsics import FLOATS, WORDS, inlined, likely
from backtest.engines.numba.layout import DONE, GAVE_UP, PROGRESS, UNREAD
from backtest.engines.numba.market import HORIZON, Log, Prices, Setup, View, bar_at, new_log
from backtest.engines.numba.reading import (
    BARS_PER_REFUSAL,
    REFUSALS,
    next_event,
    read_at_fill,
    read_entry,
    read_position,
    record_close,
    record_levels,
)
from backtest.engines.numba.scan import fetch_levels, has_signal, next_signal
from backtest.engines.numba.tally import add_trade, finish
from backtest.records import TALLY

_LOG, _FLAGS = typeof(new_log()), types.UniTuple(WORDS, 2)
_RECORDS = map(from_dtype, (ACCOUNT, POSITION, ORDER, ORDER, LAST_TRADE))


@part(
    typeof(Setup(0, 0, 0, 0, 0, terms_of(Costs()))),
    tuple_of(Prices, *[FLOATS] * len(Prices._fields)),
    tuple_of(View, _FLAGS, _FLAGS, WORDS, int64, FLOATS, FLOATS, int64, int64),
    tuple_of(Book, *_RECORDS, *_LOG.types[:2]),
    types.UniTuple(FLOATS, 2),
    from_dtype(PROGRESS),
    from_dtype(TALLY),
    _LOG,
)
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
    setup = _without_instrument(setup)
    terms, position, t = setup.terms, book.position, progress.bar
    skipping = len(log.equity) == 0
    progress.stretch, progress.long_exit, progress.short_exit = UNREAD, -1, -1
    if view.sparse:
        fetch_levels(view, t)
    while t < view.end:
        if position.side != 0:
            may_touch = True
            if likely(skipping):
                t, may_touch = next_event(
                    setup, prices, view, book, sides, progress, t, t + HORIZON, False, True
                )
            else:
                _record_bar(log, book, terms, progress, bar_at(prices, t))
            if may_touch:
                step.in_bar(book, terms, bar_at(prices, t))

        if position.side == 0 and skipping:
            signal = next_signal(view, max(position.free_from, t))
            t, signalled = min(signal, view.end - 1), signal < view.end
        else:
            if position.side != 0:
                reading = read_position(setup, prices, view, position, sides, progress, t)
                if not likely(skipping):
                    record_close(log, progress.held - 1, position, sides)
                step.at_close(book, terms, bar_at(prices, t), reading)
            signalled = has_signal(view, t)
        long = short = False
        if signalled and step.may_enter(book, t):
            long = read_entry(setup, view, 1, sides[0], progress, t)
            short = read_entry(setup, view, -1, sides[1], progress, t)
            limit = REFUSALS + (t - setup.first) // BARS_PER_REFUSAL
            if not (long or short):
                if progress.refused > limit:
                    progress.state = GAVE_UP
                    return
                idle = position.side == 0 and book.account.trades == progress.trades
                if idle and skipping and t < setup.last:  # as after most probes
                    t += 1
                    continue
            step.place_orders(book, terms, prices.close[t], long, short)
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
            if book.account.ruined != 0:
                t = setup.last + 1
        ordered = (long or short) and t <= setup.last
        if ordered and step.enter(book, terms, bar_at(prices, t), book.account.cash):
            read_at_fill(setup, prices, view, position, sides, progress)
    progress.bar = t
    if t > setup.last:
        progress.state = DONE
        finish(book.account, progress, tally)


call_simulate = simulate.call


@inlined
def _without_instrument(setup: Setup) -> Setup:
    """The same with constants, so that the compiler drops all that the broker does for one."""
    terms = Terms(*setup.terms[:6], 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    return Setup(setup.order, setup.manage, 0, setup.first, setup.last, terms)


@inlined
def _record_bar(log: Log, book: Book, terms: Terms, progress: Any, bar: Bar) -> None:
    position = book.position
    step.see_extremes(position, terms, bar)
    worst = account.open_profit(
        position, step.worst_price(position, terms, bar), bar.accrued_at_close
    )
    if account.is_ruin(book.account, worst) and position.wipeout_bar < 0:
        position.wipeout_bar = bar.number
    record_levels(log.held[progress.held], book, terms, bar)
    progress.held += 1
