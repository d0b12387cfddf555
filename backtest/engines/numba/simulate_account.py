"""Takes one individual through an account's bars: it reads the strategy, and calls the broker.

It serves portfolios, and one symbol with rungs, an instrument, or rules that read the account.

Each symbol *wakes* at the next of the account's bars on which it may matter: with a position at its
next event, and without one at its next signal. Between those bars the account is only valued. A
replay wakes each symbol on all its bars, and must come to the same tally, to the bit.
"""

import math

from backtest.broker import account, portfolio, rungs, step
from backtest.broker.state import BY_END, BY_RUIN, NOT_DUE
from backtest.engines.numba import layout
from backtest.engines.numba.account_orders import (
    count_if_closed,
    fill_orders,
    place_entry,
    place_rungs,
    update_facts,
)
from backtest.engines.numba.account_state import (
    Context,
    account_bar,
    bar_of,
    book_of,
    latest_bar,
    levels_of,
    listed,
    position_of,
    prices_of,
    progress_of,
    rungs_of,
    setup_at,
    sides_of,
    symbol_of,
    terms_at,
    view_at,
)
from backtest.engines.numba.bitset import trailing_zeros
from backtest.engines.numba.intrinsics import floats_at, inlined, likely, prefetch, routine
from backtest.engines.numba.market import FLAGGED, HORIZON, bar_at
from backtest.engines.numba.reading import (
    BARS_PER_REFUSAL,
    REFUSALS,
    next_event,
    read_position,
    record_close,
    record_levels,
)
from backtest.engines.numba.scan import fetch_levels, next_signal
from backtest.engines.numba.simd import WIDTH, at_most, load, spread, store
from backtest.engines.numba.tally import finish_curve

NEVER = 1 << 62
SHORT_HORIZON = 64  # bars that are searched at a time for funding or a margin call


@inlined
def simulate_account(context: Context) -> None:
    setup, market, state, log = context
    traits, progress, tally = market.traits, state.progress, state.tally
    skipping, held, u = len(log.equity) == 0, 0, setup.first
    slots = int(min(state.scalars[traits.slots], market.size))
    _begin(context, skipping)
    while u <= setup.last:
        awake = 0
        for s in range(market.size):
            state.awake[awake] = s
            awake += state.wake[s] == u

        ruined, waits = False, traits.goes_on and u == setup.last
        for phase in range(1 + (traits.fills_at_close and not waits)):
            trades = state.account.trades
            entered = fill_orders(context, u, awake, held, slots, phase == 1)
            if phase == 0:
                tally.bars_held += state.account.positions > 0
                _take_bars(context, u, awake, skipping)
            if entered > 0 or state.account.trades > trades:
                held = _list_held(context)
            if phase == 0 and (traits.fills_at_close or traits.reads_account):
                ruined = _value(context, held, u, u + 1) == u
                if ruined or state.account.ruined:
                    break
                if traits.reads_account:
                    _write_account_facts(context, u, awake)
            if phase == 0:
                _read_closes(context, awake, skipping)
        if state.account.ruined:
            break
        limit = market.size * (REFUSALS + (u - setup.first) // BARS_PER_REFUSAL)
        if progress.refused > limit and skipping and traits.may_give_up:
            progress.state = layout.GAVE_UP
            return

        following = u + 1 if ruined else _schedule(context, u, awake, held, slots, skipping)
        ruin = _value(context, held, u, following)
        if not likely(skipping):
            log.positions[u - setup.first] = held
        tally.bars_held += (min(ruin + 1, following) - u - 1) * (held > 0)
        u = ruin
        if ruin < following:
            for i in range(held):
                _leave(context, listed(context, state.held, i), u, BY_RUIN)
            break

    end = min(u, setup.last + 1)
    finish_curve(state.account, state.equity, setup.first, end, progress, tally)
    progress.state = layout.DONE
    if not skipping:
        _record_end(context, end)


@inlined
def _begin(context: Context, skipping: bool) -> None:
    context.state.progress.exit_bar = context.setup.first
    if context.market.simple and context.market.traits.sparse:
        fetch_levels(view_at(context, 0, FLAGGED), context.setup.first)
    for s in range(context.market.size):
        position, own = position_of(context, s), progress_of(context, s)
        own.stretch, own.long_exit, own.short_exit, own.rungs_read = layout.UNREAD, -1, -1, -1
        position.symbol, position.side, position.free_from = s, 0, 0
        position.losing_streak, position.last_return, position.last_exit = 0, math.nan, -math.inf
        _await_signal(context, s, symbol_of(context, s).first, -1, skipping)


@inlined
def _list_held(context: Context) -> int:
    held = 0
    for s in range(context.market.size):
        context.state.held[held] = s
        held += position_of(context, s).side != 0
    return held


@inlined
def _take_bars(context: Context, u: int, awake: int, skipping: bool) -> None:
    """Each position goes through its bar, and leaves at its close if that is its symbol's last."""
    state, traits = context.state, context.market.traits
    if not likely(skipping and not traits.liquidates):
        _meet_worst_prices(context, u, skipping)
    for i in range(awake):
        s = listed(context, state.awake, i)
        book, t = book_of(context, s), progress_of(context, s).bar
        if book.position.side != 0:
            terms, bar = terms_at(context, s, t - 1), bar_of(context, s, t, False)
            if traits.rungs > 0:
                rungs.in_bar(book, rungs_of(context, s), terms, bar)
            else:
                if not likely(skipping):
                    step.see_extremes(book.position, terms, bar)
                step.in_bar(book, terms, bar)
            count_if_closed(context, s)
    for i in range(awake):
        s = listed(context, state.awake, i)
        ends = progress_of(context, s).bar == symbol_of(context, s).end
        if ends and position_of(context, s).side != 0:
            _leave(context, s, u, BY_END)


@routine
def _meet_worst_prices(context: Context, u: int, skipping: bool) -> None:
    """Liquidate what could not have survived them. A replay records the bar, and any wipeout."""
    state, log, worst, needed = context.state, context.log, 0.0, 0.0
    for s in range(context.market.size):
        position, t = position_of(context, s), latest_bar(context, s, u)
        if position.side == 0:
            continue
        terms, bar = terms_at(context, s, t - 1), bar_of(context, s, t, state.wake[s] != u)
        profit, value = step.closing_profit(position, bar), position.units * bar.close
        if state.wake[s] == u:
            profit, value = rungs.worst_case(position, rungs_of(context, s), terms, bar)
            if not skipping:
                record_levels(log.held[state.progress.held], book_of(context, s), terms, bar)
                progress_of(context, s).held = state.progress.held
                state.progress.held += 1
        worst, needed = worst + profit, needed + terms.maintenance * value
    wiped_out = account.is_ruin(state.account, worst)
    called = portfolio.is_margin_call(state.account, worst, needed)
    for s in range(context.market.size if wiped_out or called else 0):
        book, t = book_of(context, s), progress_of(context, s).bar
        if book.position.side == 0 or state.wake[s] != u:
            continue
        terms, bar = terms_at(context, s, t - 1), bar_of(context, s, t, False)
        if called and terms.maintenance > 0 and not math.isnan(bar.open):
            rungs.liquidate(book, rungs_of(context, s), terms, bar)
            count_if_closed(context, s)
        elif wiped_out and book.position.wipeout_bar < 0:
            book.position.wipeout_bar = t


@inlined
def _write_account_facts(context: Context, u: int, awake: int) -> None:
    """For the symbols that are awake, as they are at this close."""
    setup, market, state, _ = context
    progress, equity, eve = state.progress, state.equity[u], market.days[u]
    for earlier in range(progress.exit_bar, u):
        progress.peak = max(progress.peak, state.equity[earlier])
    progress.exit_bar = u
    day_began = state.equity[eve] if eve >= setup.first else 1.0
    for i in range(awake):
        s = listed(context, state.awake, i)
        position = position_of(context, s)
        for levels in sides_of(state, s):
            levels[layout.EQUITY] = market.traits.capital * equity
            levels[layout.DRAWDOWN] = 1 - equity / max(progress.peak, equity)
            levels[layout.POSITIONS] = state.account.positions
            levels[layout.DAY_RETURN] = equity / day_began - 1
            levels[layout.LOSING_STREAK] = position.losing_streak
            levels[layout.LAST_PROFIT] = position.last_return
            levels[layout.BARS_AGO] = progress_of(context, s).bar - position.last_exit


@inlined
def _read_closes(context: Context, awake: int, skipping: bool) -> None:
    for i in range(awake):
        s = listed(context, context.state.awake, i)
        position, own = position_of(context, s), progress_of(context, s)
        if position.side != 0:
            update_facts(context, s, own.bar)
            _read_close(context, s, own.bar)
            if not likely(skipping):
                record_close(context.log, own.held, position, sides_of(context.state, s))


@inlined
def _read_close(context: Context, s: int, t: int) -> None:
    setup, prices, view = (
        setup_at(context, s, t),
        prices_of(context, s),
        view_at(context, s, FLAGGED),
    )
    position, sides = position_of(context, s), sides_of(context.state, s)
    reading = read_position(setup, prices, view, position, sides, progress_of(context, s), t)
    step.apply_reading(position, t, reading)


@inlined
def _schedule(context: Context, u: int, awake: int, held: int, slots: int, skipping: bool) -> int:
    """Put the symbols to sleep, and give the next bar to visit."""
    setup, market, state, _ = context
    for i in range(awake):
        s = listed(context, state.awake, i)
        if position_of(context, s).side != 0:
            t = progress_of(context, s).bar + 1
            if market.traits.fills_at_close:
                update_facts(context, s, t - 1)
            _sleep(context, s, _next_event(context, s, t) if skipping else t)

    frees = u + 1  # the first bar at which a slot may be free
    if skipping and held >= slots:
        frees = setup.last + 1
        for i in range(held):
            frees = min(frees, state.wake[listed(context, state.held, i)])
    for i in range(awake):
        s = listed(context, state.awake, i)
        position, seen = position_of(context, s), progress_of(context, s).bar
        if position.side == 0:
            start = max(latest_bar(context, s, frees - 1), position.free_from)
            _await_signal(context, s, start, seen, skipping)

    following = setup.last + 1 if skipping else u + 1
    for s in range(market.size):
        following = min(following, state.wake[s])
    return following


@inlined
def _next_event(context: Context, s: int, t: int) -> int:
    """The first bar from `t` on at which the account must have the position."""
    its, book, own = symbol_of(context, s), book_of(context, s), progress_of(context, s)
    prices, view, sides = (
        prices_of(context, s),
        view_at(context, s, FLAGGED),
        sides_of(context.state, s),
    )
    scales = levels_of(context.state, s, book.position.side)[layout.RUNGS] > 0
    while its.skips and t <= its.last and book.position.due == NOT_DUE:
        setup = setup_at(context, s, t - 1)
        limit = (
            t + HORIZON if its.runs_ahead or context.market.simple else _next_charge(context, s, t)
        )
        t, _ = next_event(setup, prices, view, book, sides, own, t, limit, scales, False)
        bar = bar_at(prices, t)
        if (
            not its.runs_ahead
            or t == its.last
            or step.reaches_level(book.position, setup.terms, bar)
        ):
            break
        step.see_high(book.position, bar)
        _read_close(context, s, t)
        t += 1
    return t


@inlined
def _next_charge(context: Context, s: int, begin: int) -> int:
    """The first bar with funding, or on which a lone position may be liquidated, if one is near."""
    its, position, prices = symbol_of(context, s), position_of(context, s), prices_of(context, s)
    if its.funding == 0 and its.maintenance == 0:
        return begin + HORIZON
    end, lows = (
        min(begin + SHORT_HORIZON, its.last),
        prices.low if position.side > 0 else prices.high,
    )
    for t in range(begin, end):
        price = min(position.side * lows[t], position.side * prices.close[t])
        profit = account.open_profit(position, price, prices.at_close[t])
        needed = its.maintenance * position.units * abs(price)
        funded = its.funding != 0 and floats_at(its.funding)[t] != 0
        if funded or portfolio.is_margin_call(context.state.account, profit, needed):
            return t
    return int(end)


@inlined
def _await_signal(context: Context, s: int, start: int, seen: int, skipping: bool) -> None:
    """Sleep until a signal from the close `start` on can be acted on. `seen` has been visited."""
    traits, view = context.market.traits, view_at(context, s, context.market.traits.waking)
    signal = max(start, seen + traits.fills_at_close)
    if skipping and signal < view.end:
        signal = next_signal(view, signal)
    at_signal = (traits.fills_at_close or traits.reads_account) and signal > seen
    _sleep(context, s, signal if at_signal else signal + 1)
    # Many symbols are too many for the processor to read ahead by itself.
    prices = prices_of(context, s)
    for slot in range(view.sparse):
        prefetch(floats_at(view.tables[slot]), signal)
    for ahead in (9, 17):
        prefetch(prices.high, signal + ahead)
        prefetch(prices.low, signal + ahead)


@inlined
def _sleep(context: Context, s: int, t: int) -> None:
    """Until the symbol's bar `t`."""
    its, prices = symbol_of(context, s), prices_of(context, s)
    progress_of(context, s).bar = t
    u = context.state.wake[s] = account_bar(context, s, t) if t <= its.last else NEVER
    if context.market.simple:
        return
    prefetch(prices.open, t)
    prefetch(prices.high, t)
    prefetch(prices.low, t)
    prefetch(prices.close, t - 1)
    prefetch(floats_at(its.long_marks), min(u, context.setup.last))


@inlined
def _value(context: Context, held: int, begin: int, end: int) -> int:
    """Write the equity at these closes. Gives the first that is a ruin, or else `end`."""
    state = context.state
    cash = state.account.cash
    floor = spread(account.ROUNDING * abs(cash))
    for u in range(begin, end, 2 * WIDTH):
        early = late = spread(cash)
        for i in range(held):
            position, its = (
                position_of(context, listed(context, state.held, i)),
                symbol_of(context, listed(context, state.held, i)),
            )
            side = float(position.side)
            marks = floats_at(its.long_marks if side > 0 else its.short_marks)
            prefetch(marks, u + 6 * WIDTH)
            entry = spread(side * (position.entry_price - position.rate * position.accrued))
            units, realised = spread(side * position.units), spread(position.realised)
            early += units * (load(marks, u) - entry) + realised
            late += units * (load(marks, u + WIDTH) - entry) + realised
        store(state.equity, u, early)
        store(state.equity, u + WIDTH, late)
        ruined = at_most(early, floor) | at_most(late, floor) << WIDTH
        if ruined != 0 and held > 0:
            return int(min(u + trailing_zeros(ruined), end))
    return end


@routine
def _leave(context: Context, s: int, u: int, reason: int) -> None:
    """At the symbol's last close so far."""
    t = latest_bar(context, s, u)
    terms, bar = terms_at(context, s, t), bar_of(context, s, t, False)
    step.leave_at_close(book_of(context, s), terms, bar, reason)
    count_if_closed(context, s)


@routine
def _record_end(context: Context, end: int) -> None:
    """The equity, and the orders of the symbols that go on after the window."""
    setup, market, state, log = context
    for u in range(setup.first, end):
        log.equity[u - setup.first] = state.equity[u]
    if end <= setup.last:
        log.positions[end - setup.first] = 0
    for s in range(market.size):
        its = symbol_of(context, s)
        if its.first <= its.last != its.end:
            if market.traits.rungs > 0 and position_of(context, s).side != 0:
                place_rungs(context, s, its.last)
            if not market.traits.fills_at_close or account_bar(context, s, its.last) == setup.last:
                place_entry(context, s, its.last)
