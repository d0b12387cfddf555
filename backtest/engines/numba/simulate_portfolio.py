"""Takes one individual through a portfolio's bars: it reads the strategy, and calls the broker.

Each symbol *wakes* at the next of the account's bars on which it may matter: with a position at its
next event, and without one on the bar after its next signal. Between those bars the account is only
valued. A replay wakes each symbol on all its bars, and must come to the same tally, to the bit.

An entry order is read when it is about to claim, at the close before. Nothing that it reads can
have changed since, and most signals come while no slot is free.

`u` counts the account's bars, and `t` a symbol's own.
"""

from typing import Any, NamedTuple

from backtest.broker import account, portfolio, step
from backtest.broker.portfolio import Funds
from backtest.broker.state import BY_RUIN, NOT_DUE, Bar, Book
from backtest.engines.numba.bitset import trailing_zeros
from backtest.engines.numba.driver import order_at
from backtest.engines.numba.intrinsics import (
    advance,
    expanded,
    floats_at,
    inlined,
    routine,
    words_at,
)
from backtest.engines.numba.layout import CLOSES, DONE, GAVE_UP, GUARDED, STRETCH
from backtest.engines.numba.market import (
    FLAGGED,
    SIGNALLED,
    Log,
    Prices,
    Setup,
    View,
    bar_at,
    point_at,
    view_of,
)
from backtest.engines.numba.reading import (
    BARS_PER_REFUSAL,
    REFUSALS,
    next_event,
    read_at_fill,
    read_entry,
    read_position,
    record_levels,
)
from backtest.engines.numba.scan import has_signal, next_signal
from backtest.engines.numba.simd import WIDTH, at_most, load, spread, store
from backtest.engines.numba.tally import count_trade, finish_curve

NEVER = 1 << 62
PRICES = len(Prices._fields)


class Market(NamedTuple):
    """What all individuals share. The first three have a row for each symbol."""

    symbols: Any  # a SYMBOL each
    prices: Any  # the addresses for `Prices`
    latest: Any  # its last bar before each of the account's and after the last, or -1
    size: int  # the number of symbols
    width: int  # of a row of `latest`
    filtered: bool  # whether the flags leave out orders that would lapse


class State(NamedTuple):
    """One individual's state, with a row for each symbol but for the first four."""

    account: Any
    last_trade: Any
    scalars: Any
    equity: Any  # at each of the account's closes
    positions: Any
    progress: Any
    levels: Any
    stretches: Any
    results: Any  # the addresses of its tables
    wake: Any
    priorities: Any
    # Lists of symbols.
    acting: Any  # those that are awake
    held: Any  # those with a position
    placed: Any  # those with an order
    ranked: Any  # the same, in the order in which they claim
    # The widths of the rows above.
    levels_width: int
    results_width: int


class Context(NamedTuple):
    setup: Setup
    market: Market
    state: State
    log: Log


@routine
def simulate_portfolio(context: Context, slots: int, progress: Any, tally: Any) -> None:
    setup, market, state, log = context
    skipping, held, u = len(log.equity) == 0, 0, setup.first
    for s in range(market.size):
        symbol = market.symbols[s]
        state.progress[s].stretch = -2 * CLOSES
        state.progress[s].long_exit = state.progress[s].short_exit = -1
        position = state.positions[s]
        position.symbol, position.side, position.free_from = s, 0, 0
        _sleep(context, s, _next_signal(context, s, symbol.first, skipping) + 1)

    while u <= setup.last:
        acting, trades = 0, state.account.trades
        for s in range(market.size):
            state.acting[acting] = s
            acting += state.wake[s] == u

        signalled = False
        for i in range(acting):
            s = state.acting[i]
            book, t = _book(context, s), state.progress[s].bar
            if book.position.side != 0:
                step.at_open(book, setup.terms, _bar(market, s, t))
                if book.position.side == 0:
                    count_trade(book, tally)
            signalled |= book.position.side == 0 and has_signal(_view(context, s, FLAGGED), t - 1)
        entered = 0
        if not skipping or (signalled and state.account.positions < slots):
            entered = _enter(context, u, acting, held, slots, progress)
            limit = market.size * (REFUSALS + (u - setup.first) // BARS_PER_REFUSAL)
            if skipping and progress.refused > limit:
                progress.state = GAVE_UP
                return
        tally.bars_held += state.account.positions > 0

        if not skipping:
            _record_bars(context, u, progress)
        for i in range(acting):
            s = state.acting[i]
            book = _book(context, s)
            if book.position.side != 0 and _levels(state, s, book.position.side)[GUARDED] != 0:
                step.in_bar(book, setup.terms, _bar(market, s, state.progress[s].bar))
                if book.position.side == 0:
                    count_trade(book, tally)
        for i in range(acting):
            s = state.acting[i]
            if state.positions[s].side != 0 and state.progress[s].bar == market.symbols[s].end:
                _leave(context, s, u, False, tally)
        if state.account.ruined:
            break

        if entered > 0 or state.account.trades > trades:
            held = 0
            for s in range(market.size):
                state.held[held] = s
                held += state.positions[s].side != 0
        following = _read_closes(context, u, acting, held, slots, skipping)
        ruin = _value(context, held, u, following)
        if not skipping:
            log.positions[u - setup.first] = held
        tally.bars_held += (min(ruin + 1, following) - u - 1) * (held > 0)
        u = ruin
        if ruin < following:
            for i in range(held):
                _leave(context, state.held[i], u, True, tally)
            break

    end = min(u, setup.last + 1)
    finish_curve(state.account, state.equity, setup.first, end, progress, tally)
    progress.state = DONE
    if not skipping:
        _record_end(context, end, progress)


@inlined
def _enter(context: Context, u: int, acting: int, held: int, slots: int, progress: Any) -> int:
    """Orders are placed, claim and fill. Gives how many filled."""
    setup, market, state, _ = context
    placed = 0
    for i in range(market.size if market.filtered else acting):
        s = i if market.filtered else state.acting[i]
        t = _latest(market, s, u)
        waits = t == _latest(market, s, u - 1) or t <= market.symbols[s].first
        if state.positions[s].side == 0 and not waits and _place(context, s, t - 1, progress):
            state.priorities[s] = portfolio.priority_of(_book(context, s))
            state.placed[placed] = state.ranked[placed] = s
            placed += 1
    if placed == 0:
        return 0

    funds = Funds(state.account.cash, 0.0, slots)
    for i in range(held):
        s = state.held[i]
        if state.positions[s].side != 0:
            t = _latest(market, s, u)
            opens_now = t > _latest(market, s, u - 1)
            funds = portfolio.with_position(
                funds, state.positions[s], _bar(market, s, t), opens_now
            )
    if placed > 1:
        _rank(state.ranked, placed, state.priorities)
    for i in range(placed):
        funds = portfolio.claim(_book(context, state.ranked[i]), funds)

    entered = 0
    for i in range(placed):
        s = state.placed[i]
        book = _book(context, s)
        if portfolio.enter(book, setup.terms, _bar(market, s, _latest(market, s, u)), funds):
            prices, view = _prices(market, s), _view(context, s, FLAGGED)
            sides, own = _sides(state, s), state.progress[s]
            read_at_fill(_setup(context, s), prices, view, book.position, sides, own)
            entered += 1
    return entered


@inlined
def _place(context: Context, s: int, t: int, progress: Any) -> bool:
    """Read a symbol's entry rules at its close `t`, and say whether it then has an order."""
    book, view, sides = _book(context, s), _view(context, s, SIGNALLED), _sides(context.state, s)
    if not (has_signal(view, t) and step.may_enter(book, t)):
        return False
    long = read_entry(context.setup, view, 1, sides[0], progress, t)
    short = read_entry(context.setup, view, -1, sides[1], progress, t)
    step.place_orders(book, _prices(context.market, s).close[t], long, short)
    return portfolio.has_order(book)


@routine
def _rank(symbols: Any, count: int, priorities: Any) -> None:
    """Shell's sort, by falling priority and then by name."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, count):
            s, j = symbols[i], i
            while j >= gap:
                other = symbols[j - gap]
                if priorities[other] > priorities[s] or (
                    priorities[other] == priorities[s] and other < s
                ):
                    break
                symbols[j], j = other, j - gap
            symbols[j] = s


@inlined
def _read_closes(
    context: Context, u: int, acting: int, held: int, slots: int, skipping: bool
) -> int:
    """Read the positions that are awake, put the symbols to sleep, and give the next bar."""
    setup, market, state, log = context
    for i in range(acting):
        s = state.acting[i]
        book, own = _book(context, s), state.progress[s]
        position, t = book.position, own.bar
        if position.side != 0:
            its, prices, sides = _setup(context, s), _prices(market, s), _sides(state, s)
            view = _view(context, s, FLAGGED)
            reading = read_position(its, prices, view, position, sides, own, t)
            if not skipping:
                log.held[own.held].best = position.side * step.best_price(position)
            step.apply_reading(position, t, reading)
            t += 1
            if skipping and t <= its.last and position.due == NOT_DUE:
                t = next_event(its, prices, view, book, sides, own, t)
            _sleep(context, s, t)

    frees = u + 1  # the first bar at which a slot may be free
    if skipping and held >= slots:
        frees = setup.last + 1
        for i in range(held):
            frees = min(frees, state.wake[state.held[i]])
    for i in range(acting):
        s = state.acting[i]
        if state.positions[s].side == 0:
            t = max(_latest(market, s, frees - 1), state.positions[s].free_from)
            _sleep(context, s, _next_signal(context, s, t, skipping) + 1)

    following = setup.last + 1 if skipping else u + 1
    for s in range(market.size):
        following = min(following, state.wake[s])
    return following


@inlined
def _next_signal(context: Context, s: int, t: int, skipping: bool) -> int:
    if not skipping or t >= context.market.symbols[s].last:
        return t
    return next_signal(_view(context, s, FLAGGED), t)


@inlined
def _sleep(context: Context, s: int, t: int) -> None:
    """Until the symbol's bar `t`."""
    symbol, state = context.market.symbols[s], context.state
    state.progress[s].bar = t
    state.wake[s] = words_at(symbol.places)[t] if t <= symbol.last else NEVER


@inlined
def _value(context: Context, held: int, begin: int, end: int) -> int:
    """Write the equity at these closes. Gives the first that is a ruin, or else `end`."""
    _, market, state, _ = context
    cash = state.account.cash
    floor = spread(account.ROUNDING * abs(cash))
    for u in range(begin, end, 2 * WIDTH):
        early = late = spread(cash)
        for i in range(held):
            position, symbol = state.positions[state.held[i]], market.symbols[state.held[i]]
            marks = floats_at(symbol.long_marks if position.side > 0 else symbol.short_marks)
            entry = position.side * (position.entry_price - position.rate * position.accrued)
            units, fees = spread(position.side * position.units), spread(position.fees)
            early += units * (load(marks, u) - spread(entry)) - fees
            late += units * (load(marks, u + WIDTH) - spread(entry)) - fees
        store(state.equity, u, early)
        store(state.equity, u + WIDTH, late)
        ruined = at_most(early, floor) | at_most(late, floor) << WIDTH
        if ruined != 0 and held > 0:
            return int(min(u + trailing_zeros(ruined), end))
    return end


@routine
def _leave(context: Context, s: int, u: int, ruined: bool, tally: Any) -> None:
    """At the symbol's last close so far."""
    book, bar = _book(context, s), _bar(context.market, s, _latest(context.market, s, u))
    if ruined:
        step.leave_at_close(book, context.setup.terms, bar, BY_RUIN)
    else:
        step.at_end(book, context.setup.terms, bar)
    count_trade(book, tally)


@routine
def _record_bars(context: Context, u: int, progress: Any) -> None:
    """Each position's levels, and whether all their worst prices together leave any equity."""
    _, market, state, log = context
    worst = 0.0
    for s in range(market.size):
        position, t = state.positions[s], _latest(market, s, u)
        if position.side != 0 and state.wake[s] == u:
            worst += step.see_extremes(position, _bar(market, s, t))
            record_levels(log.held[progress.held], _book(context, s), t)
            state.progress[s].held = progress.held
            progress.held += 1
        elif position.side != 0:
            worst += step.closing_profit(position, _bar(market, s, t))
    if account.is_ruin(state.account, worst):
        for s in range(market.size):
            if state.wake[s] == u and state.positions[s].wipeout_bar < 0:
                state.positions[s].wipeout_bar = state.progress[s].bar


@routine
def _record_end(context: Context, end: int, progress: Any) -> None:
    """The equity, and the orders of the symbols that go on after the window."""
    setup, market, state, log = context
    for u in range(setup.first, end):
        log.equity[u - setup.first] = state.equity[u]
    if end <= setup.last:
        log.positions[end - setup.first] = 0
    for s in range(market.size):
        symbol = market.symbols[s]
        if symbol.first <= symbol.last != symbol.end:
            _place(context, s, symbol.last, progress)


@inlined
def _latest(market: Market, s: int, u: int) -> int:
    """The symbol's last bar at or before the account's bar `u`, which may be -1."""
    return int(market.latest[s * market.width + u + 1])


@inlined
def _prices(market: Market, s: int) -> Prices:
    return point_at(advance(market.prices, s * PRICES))


@inlined
def _bar(market: Market, s: int, t: int) -> Bar:
    return bar_at(_prices(market, s), t)


@inlined
def _setup(context: Context, s: int) -> Setup:
    setup, symbol = context.setup, context.market.symbols[s]
    return Setup(setup.order, setup.manage, symbol.first, symbol.last, setup.terms)


@inlined
def _view(context: Context, s: int, enters: int) -> View:
    state, end = context.state, context.market.symbols[s].last + 1
    results = advance(state.results, s * state.results_width)
    stretch = advance(state.stretches, s * STRETCH)
    return view_of(results, enters, 0, state.scalars, stretch, 0, end)


@inlined
def _levels(state: State, s: int, side: int) -> Any:
    return advance(state.levels, (2 * s + (side < 0)) * state.levels_width)


@inlined
def _sides(state: State, s: int) -> tuple[Any, Any]:
    return _levels(state, s, 1), _levels(state, s, -1)


@expanded
def _book(context: Context, s: int) -> Book:
    state, log = context.state, context.log
    long, short = order_at(_levels(state, s, 1)), order_at(_levels(state, s, -1))
    return Book(
        state.account, state.positions[s], long, short, state.last_trade, log.trades, log.fills
    )
