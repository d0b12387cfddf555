"""What the account's simulator works on, and how it reaches one symbol's part of that.

`u` counts the account's bars, `s` the symbols, and `t` a symbol's own bars.
"""

from typing import Any, NamedTuple

import numpy as np

from backtest.broker.fills import closing_bar
from backtest.broker.state import Bar, Book, Terms
from backtest.engines.numba.driver import order_at
from backtest.engines.numba.intrinsics import (
    advance,
    expanded,
    floats_at,
    inlined,
    row_of,
    words_at,
)
from backtest.engines.numba.layout import RUNGS, STRETCH
from backtest.engines.numba.market import Log, Prices, Setup, View, bar_at, point_at, view_of

_PRICES = len(Prices._fields)
OWN_TERMS = Terms._fields[Terms._fields.index("unit") :]

SYMBOL = np.dtype(
    [
        ("first", "i8"),  # its own window
        ("last", "i8"),
        ("end", "i8"),  # where a position must leave: `last`, or -1 if the symbol goes on
        ("bars", "i8"),
        ("offset", "i8"),  # the account's bar of its first, or -1 if it lacks any after that
        # Addresses. The account's bar for each of its own, and its last bar before each of those.
        ("places", "i8"),
        ("latest", "i8"),
        # Its `Prices`' marks at each of the account's bars.
        ("long_marks", "i8"),
        ("short_marks", "i8"),
        # Its instrument's columns, or 0.
        ("spreads", "i8"),
        ("funding", "i8"),
        ("skips", "i8"),  # whether a position's bars can be scanned, and need not each be visited
        ("runs_ahead", "i8"),  # whether its closes can even be read before the account gets there
        *((name, "f8") for name in OWN_TERMS),
    ]
)


class Traits(NamedTuple):
    """What the rules and the instruments use."""

    slots: int  # which scalar is `max_positions`
    sparse: int  # as in a `View`
    waking: int  # the flags by which a symbol with no position wakes: FLAGGED or SIGNALLED
    filtered: bool  # whether those leave out orders that would lapse
    may_give_up: bool
    rungs: int  # the most of a side
    fills_at_close: bool
    reads_account: bool
    liquidates: bool
    goes_on: bool  # whether the orders of the last close are left unfilled, for `signal`
    capital: float


class Market(NamedTuple):
    """What all individuals share."""

    symbols: Any  # a SYMBOL each
    size: int
    prices: Any  # for each symbol, the addresses for `Prices`
    days: Any  # for each of the account's bars, the last of the day before
    traits: Traits
    # One symbol with no instrument, whose rules use only rungs and `units`. As a constant, it lets
    # the compiler drop the rest.
    simple: bool


class State(NamedTuple):
    """One individual's. From `positions` to `wake`, each has a row for each symbol."""

    account: Any
    last_trade: Any
    progress: Any
    tally: Any
    scalars: Any
    equity: Any  # at each of the account's closes
    positions: Any
    progresses: Any
    rungs: Any
    levels: Any
    stretches: Any
    results: Any  # the addresses of its tables
    wake: Any  # the account's next bar on which it must be visited
    # Lists of symbols.
    awake: Any
    held: Any  # those with a position
    placed: Any  # those with an entry order
    # Orders in the order in which they claim, and their priorities by their numbers.
    ranked: Any
    priorities: Any
    levels_width: int
    results_width: int


class Context(NamedTuple):
    setup: Setup
    market: Market
    state: State
    log: Log


@inlined
def listed(context: Context, symbols: Any, i: int) -> int:
    return 0 if context.market.simple else int(symbols[i])


@expanded
def symbol_of(context: Context, s: int) -> Any:
    return row_of(context.market.symbols, s)


@expanded
def position_of(context: Context, s: int) -> Any:
    return row_of(context.state.positions, s)


@expanded
def progress_of(context: Context, s: int) -> Any:
    """Its `bar` is the one at which the symbol wakes."""
    return row_of(context.state.progresses, s)


@expanded
def book_of(context: Context, s: int) -> Book:
    state, log = context.state, context.log
    long, short = order_at(levels_of(state, s, 1)), order_at(levels_of(state, s, -1))
    position = row_of(state.positions, s)
    return Book(state.account, position, long, short, state.last_trade, log.trades, log.fills)


@expanded
def rungs_of(context: Context, s: int) -> Any:
    """Those of the side that it holds."""
    side = row_of(context.state.positions, s).side
    start = (2 * s + (side < 0)) * context.market.traits.rungs
    return context.state.rungs[start : start + int(levels_of(context.state, s, side)[RUNGS])]


@inlined
def levels_of(state: State, s: int, side: int) -> Any:
    return advance(state.levels, (2 * s + (side < 0)) * state.levels_width)


@inlined
def sides_of(state: State, s: int) -> tuple[Any, Any]:
    return levels_of(state, s, 1), levels_of(state, s, -1)


@inlined
def view_at(context: Context, s: int, enters: int) -> View:
    state, end = context.state, symbol_of(context, s).last + 1
    results = advance(state.results, s * state.results_width)
    stretch, sparse = advance(state.stretches, s * STRETCH), context.market.traits.sparse
    return view_of(results, enters, sparse, state.scalars, stretch, 0, end)


@inlined
def prices_of(context: Context, s: int) -> Prices:
    return point_at(advance(context.market.prices, s * _PRICES))


@inlined
def bar_of(context: Context, s: int, t: int, at_close: bool) -> Bar:
    bar = bar_at(prices_of(context, s), t)
    return closing_bar(bar) if at_close else bar


@inlined
def terms_at(context: Context, s: int, t: int) -> Terms:
    """With the spread of the close of bar `t`."""
    its = symbol_of(context, s)
    if context.market.simple:
        return Terms(*context.setup.terms[:6], its.unit, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    half_spread = floats_at(its.spreads)[t] / 2 if its.spreads != 0 else its.half_spread
    sizes, fees = (its.unit, its.lot, its.margin, its.maintenance), (its.unit_fee, its.min_fee)
    return Terms(*context.setup.terms[:6], *sizes, *fees, half_spread, its.tick, its.tick_slippage)


@inlined
def setup_at(context: Context, s: int, t: int) -> Setup:
    """As if the symbol were traded alone."""
    setup, its = context.setup, symbol_of(context, s)
    return Setup(
        setup.order, setup.manage, setup.read_rungs, its.first, its.last, terms_at(context, s, t)
    )


@inlined
def latest_bar(context: Context, s: int, u: int) -> int:
    """The symbol's last bar at or before the account's bar `u`. Before its first it is negative."""
    its = symbol_of(context, s)
    if context.market.simple:
        return u
    if its.offset >= 0:  # which spares a wait for memory
        return int(min(u - its.offset, its.bars - 1))
    return int(words_at(its.latest)[u + 1])


@inlined
def account_bar(context: Context, s: int, t: int) -> int:
    its = symbol_of(context, s)
    if context.market.simple:
        return t
    return int(t + its.offset if its.offset >= 0 else words_at(its.places)[t])
