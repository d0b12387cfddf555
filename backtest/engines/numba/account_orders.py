"""The orders of all symbols at one open, or with `fill="close"` at one close: they are read, claim
slots and money, and fill.

An order is read only when it is about to claim, at the close before. Nothing that it reads has
changed since, as the account's figures were written down there, and most signals come while no slot
is free. Claims are skipped if no order can fill.
"""

import math
from typing import Any

from backtest.broker import account, portfolio, rungs, step
from backtest.broker.portfolio import Funds
from backtest.broker.state import MARKET, NOT_DUE
from backtest.engines.numba import layout
from backtest.engines.numba.account_state import (
    Context,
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
from backtest.engines.numba.intrinsics import call, floats_at, floats_of, inlined, routine
from backtest.engines.numba.market import FLAGGED, SIGNALLED
from backtest.engines.numba.reading import read_at_fill, read_entry, write_trade_facts
from backtest.engines.numba.scan import has_signal
from backtest.engines.numba.tally import count_trade


@inlined
def fill_orders(context: Context, u: int, awake: int, held: int, slots: int, at_close: bool) -> int:
    """`awake` and `held` are the lengths of those lists. Gives how many entries filled."""
    state, traits = context.state, context.market.traits
    skipping, enters = len(context.log.equity) == 0, at_close == traits.fills_at_close
    adding = signalled = False
    for i in range(awake):
        s = listed(context, state.awake, i)
        position, t = position_of(context, s), progress_of(context, s).bar
        if position.side != 0:
            adding |= _leave_or_reduce(context, s, t, at_close)
        signal = t - 1 + at_close
        if position.side == 0 and enters and signal >= symbol_of(context, s).first:
            signalled |= has_signal(view_at(context, s, traits.waking), signal)
    placed = 0
    if enters and (not skipping or (signalled and state.account.positions < slots)):
        placed = _place_entries(context, u, awake, at_close)
    if placed == 0 and not adding:
        return 0

    funds = _find_funds(context, u, held, slots, at_close)
    if traits.rungs > 0:
        funds = _claim_adds(context, u, held, funds, at_close)
    for i in range(placed):
        s = state.ranked[i] = listed(context, state.placed, i)
        state.priorities[s] = portfolio.priority_of(book_of(context, s))
    if placed > 1:
        _rank(state.ranked, placed, state.priorities)
    for i in range(placed):
        s = listed(context, state.ranked, i)
        signal = latest_bar(context, s, u) - 1 + at_close
        terms, close = terms_at(context, s, signal), prices_of(context, s).close[signal]
        funds = portfolio.claim(book_of(context, s), terms, close, funds)

    for i in range(awake if at_close and adding else 0):
        s = listed(context, state.awake, i)
        if position_of(context, s).side != 0:
            t = progress_of(context, s).bar
            terms, bar = terms_at(context, s, t), bar_of(context, s, t, True)
            rungs.add_at_market(book_of(context, s), rungs_of(context, s), terms, bar)
    entered = 0
    for i in range(placed):
        entered += _enter(context, listed(context, state.placed, i), u, funds, at_close)
    return entered


@inlined
def place_entry(context: Context, s: int, t: int) -> bool:
    """Read a symbol's entry rules at its close `t`, and say whether it then has an order."""
    book, view = book_of(context, s), view_at(context, s, SIGNALLED)
    if not (has_signal(view, t) and step.may_enter(book, t)):
        return False
    sides, progress = sides_of(context.state, s), context.state.progress
    long = read_entry(context.setup, view, 1, sides[0], progress, t)
    short = read_entry(context.setup, view, -1, sides[1], progress, t)
    step.place_orders(book, terms_at(context, s, t), prices_of(context, s).close[t], long, short)
    return portfolio.has_order(book)


@inlined
def place_rungs(context: Context, s: int, t: int) -> None:
    """Read the rungs of a position at its close `t`, unless that has been done."""
    if progress_of(context, s).rungs_read != t:
        _read_rungs(context, s, t)
        rungs.place(rungs_of(context, s), terms_at(context, s, t), prices_of(context, s).close[t])


@inlined
def update_facts(context: Context, s: int, t: int) -> None:
    """If a rung has filled, what was read ahead of the trade no longer holds."""
    position, own = position_of(context, s), progress_of(context, s)
    filled = position.adds + position.reductions
    if filled != own.rungs_filled or not symbol_of(context, s).skips:
        own.rungs_filled, own.stretch = filled, layout.UNREAD
        levels, its = levels_of(context.state, s, position.side), rungs_of(context, s)
        if levels[layout.INFORMED] != 0:
            write_trade_facts(levels, position, terms_at(context, s, t))
        for rung in range(len(its)):
            levels[layout.UNFILLED + rung] = 1 - its[rung].filled


@inlined
def count_if_closed(context: Context, s: int) -> None:
    """After the broker has had a position."""
    book = book_of(context, s)
    if book.position.side == 0:
        count_trade(book, context.state.tally)
        if context.market.traits.reads_account:
            portfolio.remember_trade(book)


@inlined
def _leave_or_reduce(context: Context, s: int, t: int, at_close: bool) -> bool:
    """Says whether an add may then fill."""
    book, bar = book_of(context, s), bar_of(context, s, t, at_close)
    position, terms, funding = (
        book.position,
        terms_at(context, s, bar.before),
        symbol_of(context, s).funding,
    )
    if funding != 0 and not (at_close or context.market.simple):
        price = bar.close if math.isnan(bar.open) else bar.open
        account.pay_funding(position, position.side * price, floats_at(funding)[t])
    step.at_open(book, terms, bar)
    adding = False
    if context.market.traits.rungs > 0 and position.side != 0:
        place_rungs(context, s, bar.before)
        rungs.reduce_at_market(book, rungs_of(context, s), terms, bar)
        if position.side != 0:
            adding = at_close or rungs.reaches_add(rungs_of(context, s), position.side, bar)
    count_if_closed(context, s)
    return adding


@inlined
def _read_rungs(context: Context, s: int, t: int) -> None:
    position, its, view = (
        position_of(context, s),
        rungs_of(context, s),
        view_at(context, s, FLAGGED),
    )
    progress_of(context, s).rungs_read = t
    if len(its) > 0:
        levels = levels_of(context.state, s, position.side)
        levels[layout.BARS] = t - position.signal_bar
        levels[layout.BEST_PRICE] = position.side * step.best_price(position)
        arguments = view.tables, view.scalars, t, position.side, levels, floats_of(its[0])
        call(context.setup.read_rungs, arguments)
    for rung in range(len(its) if position.due != NOT_DUE else 0):
        its[rung].amount = 0.0  # a position that is to leave has no rungs


@inlined
def _place_entries(context: Context, u: int, awake: int, at_close: bool) -> int:
    """Symbols whose orders would lapse are not awake, but those orders claim too."""
    state, filtered, placed = context.state, context.market.traits.filtered, 0
    for i in range(context.market.size if filtered else awake):
        s = i if filtered else listed(context, state.awake, i)
        t, its = latest_bar(context, s, u), symbol_of(context, s)
        signal = t - 1 + at_close
        flat = position_of(context, s).side == 0 and t > latest_bar(context, s, u - 1)
        if flat and its.first <= signal != its.end and place_entry(context, s, signal):
            state.placed[placed] = s
            placed += 1
    return placed


@inlined
def _find_funds(context: Context, u: int, held: int, slots: int, at_close: bool) -> Funds:
    funds = Funds(context.state.account.cash, 0.0, slots)
    for i in range(held):
        s = listed(context, context.state.held, i)
        position, prices = position_of(context, s), prices_of(context, s)
        if position.side != 0:
            t, before = latest_bar(context, s, u), latest_bar(context, s, u - 1 + at_close)
            opens = t > before and not math.isnan(prices.open[t])
            price = prices.open[t] if opens else prices.close[before]
            accrued = position.accrued
            if position.rate != 0:
                accrued = prices.at_open[t] if opens else prices.at_close[before]
            funds = portfolio.with_position(funds, position, price, accrued)
    return funds


@inlined
def _claim_adds(context: Context, u: int, held: int, funds: Funds, at_close: bool) -> Funds:
    state, most, count = context.state, context.market.traits.rungs, 0
    for i in range(held):
        s = listed(context, state.held, i)
        side, t = position_of(context, s).side, latest_bar(context, s, u)
        has_bar = state.wake[s] == u if at_close else t > latest_bar(context, s, u - 1)
        if side == 0 or not has_bar:
            continue
        place_rungs(context, s, t - 1 + at_close)
        its, close = rungs_of(context, s), prices_of(context, s).close[t - 1 + at_close]
        for number in range(len(its)):
            rung = its[number]
            if rung.adds != 0 and rung.placed != 0 and (rung.kind == MARKET or not at_close):
                state.ranked[count] = s * most + number
                state.priorities[s * most + number] = -portfolio.distance_of(rung, side, close)
                count += 1
    if count > 1:
        _rank(state.ranked, count, state.priorities)
    for i in range(count):
        s = 0 if context.market.simple else state.ranked[i] // most
        number = state.ranked[i] - s * most
        t = latest_bar(context, s, u) - 1 + at_close
        terms, close = terms_at(context, s, t), prices_of(context, s).close[t]
        rung = rungs_of(context, s)[number]
        funds = portfolio.claim_add(position_of(context, s), rung, terms, close, funds)
    return funds


@inlined
def _enter(context: Context, s: int, u: int, funds: Funds, at_close: bool) -> bool:
    book, bar = book_of(context, s), bar_of(context, s, latest_bar(context, s, u), at_close)
    setup, own = setup_at(context, s, bar.before), progress_of(context, s)
    if not portfolio.enter(book, setup.terms, bar, funds):
        return False
    own.rungs_filled, its = 0, rungs_of(context, s)
    for rung in range(len(its)):
        levels_of(context.state, s, book.position.side)[layout.UNFILLED + rung] = 1
    view, sides = view_at(context, s, FLAGGED), sides_of(context.state, s)
    read_at_fill(setup, prices_of(context, s), view, book.position, sides, own)
    if len(its) > 0:
        if at_close or its[len(its) - 1].adds == 0:  # or else none can be live on the entry bar
            _read_rungs(context, s, bar.before)
        rungs.place_at_fill(its, setup.terms, book.position, bar)
    return True


@routine
def _rank(orders: Any, count: int, priorities: Any) -> None:
    """Shell's sort, by falling priority and then by number."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, count):
            order, j = orders[i], i
            while j >= gap:
                other = orders[j - gap]
                tied = priorities[other] == priorities[order]
                if priorities[other] > priorities[order] or (tied and other < order):
                    break
                orders[j], j = other, j - gap
            orders[j] = order
