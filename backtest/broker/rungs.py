"""Adding to a position and reducing it. The letters are those of the table in docs/positions.md.

A side's rungs are an array of RUNG. The caller has the strategy write each one's `when`, `price`
and `amount`, and then calls `place`. An add fills only the `units` that `claim_add` has given it.

Prices are signed, but for a rung's own, and a bar is turned to the side where it is called `own`.
"""

import math
from typing import Any

from backtest.broker import step
from backtest.broker.account import (
    FORGIVEN,
    add_units,
    close_position,
    fee_for,
    open_profit,
    sell_units,
    whole_lots,
)
from backtest.broker.fills import (
    Fill,
    Touch,
    Trigger,
    entry_fill,
    facing,
    level_fill,
    market_exit,
    on_tick,
    trigger,
)
from backtest.broker.state import (
    BY_LIQUIDATION,
    BY_SIGNAL,
    BY_TARGET,
    LIMIT,
    MARKET,
    STOP,
    Bar,
    Book,
    Terms,
)


def place(rungs: Any, terms: Terms, close: float) -> None:
    """Make orders for the next bar of the rungs as they were read at this close."""
    for i in range(len(rungs)):
        rung = rungs[i]
        rung.price, rung.units = on_tick(terms, rung.price, close), 0.0
        sound = rung.amount > 0 and (rung.kind == MARKET or rung.price > 0)
        rung.placed = sound and rung.when != 0 and rung.filled == 0


def place_at_fill(rungs: Any, terms: Terms, position: Any, bar: Bar) -> None:
    """Those with a price. On the entry bar only reductions are live, after a fill at its open."""
    at_close, at_open = bar.before == bar.number, position.first_open == position.side * bar.open
    for i in range(len(rungs)):
        rungs[i].filled = 0.0
    place(rungs, terms, bar.previous_close)
    for i in range(len(rungs)):
        rung = rungs[i]
        if rung.kind == MARKET or not (at_close or (at_open and rung.adds == 0)):
            rung.placed = 0.0


def reduce_at_market(book: Book, rungs: Any, terms: Terms, bar: Bar) -> None:
    for i in range(len(rungs)):
        rung, side = rungs[i], book.position.side
        if side != 0 and rung.placed != 0 and rung.adds == 0 and rung.kind == MARKET:
            rung.placed = 0.0
            if not math.isnan(bar.open):
                step.see_open(book.position, side * bar.open)
                reduce(book, rung, terms, bar, market_exit(terms, side, side * bar.open))


def add_at_market(book: Book, rungs: Any, terms: Terms, bar: Bar) -> None:
    """For fills at the close. Otherwise a market add waits for line b."""
    own = facing(bar, book.position.side)
    for i in range(len(rungs)):
        rung = rungs[i]
        if rung.kind == MARKET:
            if rung.units > 0 and not math.isnan(bar.open):
                _add(book, rung, terms, own)
            rung.placed = rung.units = 0.0


def reaches_add(rungs: Any, side: int, bar: Bar) -> bool:
    """If not, the adds need claim only against other orders that may fill."""
    own = facing(bar, side)
    for i in range(len(rungs)):
        if rungs[i].placed != 0 and rungs[i].adds != 0 and trigger(rungs[i], side, own).reached:
            return True
    return False


def in_bar(book: Book, rungs: Any, terms: Terms, bar: Bar) -> None:
    """In place of `step.in_bar`."""
    position, own = book.position, _own_bar(book.position, bar)
    stop, target = step.levels_in_force(position, terms, position.side * bar.previous_close)
    if stop < own.open < target:  # and otherwise line a
        _reduce_at_open(book, rungs, terms, own)
        _add_at_open(book, rungs, terms, own)
    if position.side != 0 and len(book.trades):
        step.see_extremes(position, terms, bar)
    if stop < own.open < target:
        stopped = own.low <= stop
        _fill_upwards(book, rungs, terms, own, target, not stopped)
        if stopped or own.high < target:
            _fill_downwards(book, rungs, terms, own, stop)
    if position.side != 0:
        step.in_bar(book, terms, bar)


def worst_case(position: Any, rungs: Any, terms: Terms, bar: Bar) -> tuple[float, float]:
    """Its profit and value at the bar's worst price, after every add and before any reduction."""
    price = step.worst_price(position, terms, bar)
    profit, units = open_profit(position, price, bar.accrued_at_close), position.units
    for i in range(len(rungs)):
        reached = _add_before_worst(position, rungs[i], terms, bar)
        if reached.reached:
            fill = entry_fill(terms, rungs[i], position.side, _own_bar(position, bar), reached)
            profit += rungs[i].units * (price - fill.price) - fee_for(terms, rungs[i].units, fill)
            units += rungs[i].units
    return profit, units * abs(price)


def liquidate(book: Book, rungs: Any, terms: Terms, bar: Bar) -> None:
    """As `worst_case` has it."""
    position, side = book.position, book.position.side
    price = side * bar.close if terms.close_fills else step.worst_price(position, terms, bar)
    own = _own_bar(position, bar)
    stop, target = step.levels_in_force(position, terms, side * bar.previous_close)
    if stop < own.open < target:
        _add_at_open(book, rungs, terms, own)
        _fill_upwards(book, rungs, terms, own, target, False)
        _fill_downwards(book, rungs, terms, own, stop)
    step.see_extremes(position, terms, bar)
    fill, number = market_exit(terms, side, price), bar.number
    close_position(book, terms, fill, BY_LIQUIDATION, number, number, bar.accrued_at_close)


def _own_bar(position: Any, bar: Bar) -> Bar:
    """For a rung that was read at the fill, that fill stands for the close before."""
    own = step.held_part(position, facing(bar, position.side))
    before = own.open if bar.number == position.entry_bar else own.previous_close
    accrued = own.accrued_at_open, own.accrued_at_close
    return Bar(own.number, own.open, own.high, own.low, own.close, before, *accrued, own.before)


def _add_before_worst(position: Any, rung: Any, terms: Terms, bar: Bar) -> Trigger:
    own = _own_bar(position, bar)
    stop, target = step.levels_in_force(position, terms, position.side * bar.previous_close)
    reached = trigger(rung, position.side, own)
    live = rung.units > 0 and stop < own.open < target and stop < reached.price < target
    return Trigger(reached.reached and live, reached.inside, reached.price, reached.high)


def _reduce_at_open(book: Book, rungs: Any, terms: Terms, own: Bar) -> None:
    """The first half of line b."""
    position, side = book.position, book.position.side
    for i in range(len(rungs)):
        rung, level = rungs[i], side * rungs[i].price
        if position.side != 0 and _is_limit_reduction(rung) and own.open >= level:
            fill = level_fill(terms, side, own, Touch(BY_TARGET, own.open, True), level)
            step.see_open(position, own.open)
            reduce(book, rung, terms, own, fill)


def _add_at_open(book: Book, rungs: Any, terms: Terms, own: Bar) -> None:
    position, side = book.position, book.position.side
    for i in range(len(rungs)):
        if position.side != 0 and rungs[i].units > 0 and not trigger(rungs[i], side, own).inside:
            _add(book, rungs[i], terms, own)


def _fill_upwards(
    book: Book, rungs: Any, terms: Terms, own: Bar, target: float, reducing: bool
) -> None:
    """Stop adds and reductions, from the lowest. At one price a reduction goes first."""
    side = book.position.side
    while book.position.side != 0:
        first, lowest = -1, target
        for i in range(len(rungs)):
            rung, level = rungs[i], side * rungs[i].price
            reduces = reducing and _is_limit_reduction(rung)
            if (reduces or (rung.units > 0 and rung.kind == STOP)) and level <= own.high:
                before_add = reduces and first >= 0 and rungs[first].adds != 0
                if level < lowest or (level == lowest and before_add):
                    first, lowest = i, level
        if first < 0:
            return
        if rungs[first].adds != 0:
            _add(book, rungs[first], terms, own)
        else:
            fill = level_fill(terms, side, own, Touch(BY_TARGET, lowest, False), lowest)
            reduce(book, rungs[first], terms, own, fill)


def _fill_downwards(book: Book, rungs: Any, terms: Terms, own: Bar, stop: float) -> None:
    """Limit adds, from the highest."""
    side = book.position.side
    while book.position.side != 0:
        first, highest = -1, stop
        for i in range(len(rungs)):
            rung, level = rungs[i], side * rungs[i].price
            if rung.units > 0 and rung.kind == LIMIT and level >= own.low and level > highest:
                first, highest = i, level
        if first < 0:
            return
        _add(book, rungs[first], terms, own)


def _is_limit_reduction(rung: Any) -> bool:
    return bool(rung.placed != 0 and rung.adds == 0 and rung.kind == LIMIT)


def _add(book: Book, rung: Any, terms: Terms, own: Bar) -> None:
    side = book.position.side
    add_units(
        book, terms, rung.units, own, entry_fill(terms, rung, side, own, trigger(rung, side, own))
    )
    rung.placed, rung.units, rung.filled = 0.0, 0.0, 1.0


def reduce(book: Book, rung: Any, terms: Terms, bar: Bar, fill: Fill) -> None:
    """Sell a share of all that was bought. One that comes to no lot stays unfilled."""
    position, at_market = book.position, rung.kind == MARKET
    units = whole_lots(terms, rung.amount * (position.units + position.sold))
    accrued = bar.accrued_at_open if at_market else bar.accrued_at_close
    rung.placed = 0.0
    if max(position.sold_share + rung.amount, units / position.units) >= 1 - FORGIVEN:
        reason, last_held = (BY_SIGNAL, bar.before) if at_market else (BY_TARGET, bar.number)
        close_position(book, terms, fill, reason, bar.number, last_held, accrued)
        # No exit was due at the close before, so no entry order can have been placed there.
        position.free_from = max(position.free_from, bar.before + 1)
    elif units > 0:
        sell_units(book, terms, units, bar.number, fill, accrued)
        position.sold_share += rung.amount
        rung.filled = 1.0
