"""One bar, in the order of docs/trading.md. The numbered lines are those of its table "Leaving".

1. `at_open`: an exit that came due fills, and then `enter` fills an entry order. The caller reads
   the moving levels at that fill, and gives them to `move_levels`.
2. `in_bar`: the position meets the bar's range.
3. `at_close`: the position is valued, and the strategy's reading applies to the next bar. Then, if
   `may_enter`, the caller reads the entry rules for `place_orders`.

After the window's last close comes `at_end`. A portfolio takes each phase for all its symbols, has
their orders claim in `portfolio` before they enter, and is valued as a whole.
"""

import math
from typing import Any

from backtest.broker.account import close_position, is_ruin, open_position, open_profit, whole_lots
from backtest.broker.fills import (
    Trigger,
    entry_fill,
    expected_price,
    facing,
    level_fill,
    market_exit,
    on_tick,
    short_is_first,
    touch,
    trigger,
)
from backtest.broker.state import (
    BY_END,
    BY_RUIN,
    BY_SIGNAL,
    BY_STOP,
    BY_TIME,
    FOREVER,
    MARKET,
    NOT_DUE,
    Bar,
    Book,
    Reading,
    Terms,
)


def at_open(book: Book, terms: Terms, bar: Bar) -> None:
    """Line 1, for an open position. On a filler bar the exit waits."""
    position = book.position
    if position.due != NOT_DUE and not math.isnan(bar.open):
        opening = position.side * bar.open
        see_open(position, opening)
        fill = market_exit(terms, position.side, opening)
        close_position(book, terms, fill, position.due, bar.number, bar.before, bar.accrued_at_open)


def enter(book: Book, terms: Terms, bar: Bar, equity: float) -> bool:
    """Says whether an order filled. One that does not lapses, as on a filler bar."""
    long, short = book.long, book.short
    buys, sells = long.placed != 0, short.placed != 0
    long.placed = short.placed = 0.0
    if not (buys or sells) or math.isnan(bar.open) or equity <= 0:
        return False
    if buys and sells:  # the first to fill cancels the other
        up, down = trigger(long, 1, facing(bar, 1)), trigger(short, -1, facing(bar, -1))
        sells = short_is_first(up, down, bar.close)
    side, order = (-1, short) if sells else (1, long)
    bar = facing(bar, side)
    reached = trigger(order, side, bar)
    if not reached.reached:
        return False
    fill = entry_fill(terms, order, side, bar, reached)
    share, units, cost = order.share, order.fixed_units, side * fill.price * (1 + fill.fee)
    if units > 0 or terms.lot > 0:
        units = units if units > 0 else whole_lots(terms, share * equity / cost)
        if units == 0:
            return False
        share = units * cost / equity
    else:
        units = share * equity / cost
    book.position.share, book.position.equity_before = share, equity
    open_position(book, terms, side, units, bar, fill)
    _guard(book.position, order, bar, reached)
    return True


def in_bar(book: Book, terms: Terms, bar: Bar) -> None:
    """Lines 2 to 5, for an open position."""
    position, side = book.position, book.position.side
    if not reaches_level(position, terms, bar):
        see_high(position, bar)
        return
    bar = held_part(position, facing(bar, side))
    stop, target = levels_in_force(position, terms, bar.previous_close)
    touched = touch(bar, stop, target)
    fill, number = level_fill(terms, side, bar, touched, target), bar.number
    close_position(book, terms, fill, touched.reason, number, number, bar.accrued_at_close)


def levels_in_force(position: Any, terms: Terms, close: float) -> tuple[float, float]:
    """The stop and the target, for the bar after this signed close."""
    return on_tick(terms, position.stop, close), on_tick(terms, position.target, close)


def reaches_level(position: Any, terms: Terms, bar: Bar) -> bool:
    bar = held_part(position, facing(bar, position.side))
    stop, target = levels_in_force(position, terms, bar.previous_close)
    return bool((bar.low <= stop) | (bar.high >= target))


def see_high(position: Any, bar: Bar) -> None:
    """All that a bar does to a position whose levels it does not reach."""
    position.high = max(position.high, held_part(position, facing(bar, position.side)).high)


def worst_price(position: Any, terms: Terms, bar: Bar) -> float:
    """The worst that the position may see of a bar, signed. On a filler that is the close."""
    own = held_part(position, facing(bar, position.side))
    if not reaches_level(position, terms, bar):
        return min(own.low, own.close)
    # On its way from the open to a target, the price may first have fallen.
    touched = touch(own, *levels_in_force(position, terms, own.previous_close))
    return touched.price if touched.at_open or touched.reason == BY_STOP else own.low


def see_extremes(position: Any, terms: Terms, bar: Bar) -> None:
    """Before `in_bar`, for the trade's record alone."""
    opening = held_part(position, facing(bar, position.side)).open
    _see(position, -math.inf if math.isnan(opening) else opening, worst_price(position, terms, bar))


def see_open(position: Any, opening: float) -> None:
    """Before a sale that may end the trade there. The price is signed."""
    _see(position, opening, opening)


def at_close(book: Book, terms: Terms, bar: Bar, reading: Reading) -> None:
    """For an open position."""
    if is_ruin(book.account, closing_profit(book.position, bar)):  # line 6
        leave_at_close(book, terms, bar, BY_RUIN)
    else:
        apply_reading(book.position, bar.number, reading)


def apply_reading(position: Any, bar: int, reading: Reading) -> None:
    if position.due == NOT_DUE:
        move_levels(position, reading.moving_stop, reading.moving_target)
        if reading.exit:
            position.due = BY_SIGNAL
        elif bar >= position.last_allowed:
            position.due = BY_TIME


def at_end(book: Book, terms: Terms, bar: Bar) -> None:
    """Line 7. The orders for a next bar stay in the book."""
    if book.position.side != 0:
        leave_at_close(book, terms, bar, BY_END)


def leave_at_close(book: Book, terms: Terms, bar: Bar, reason: int) -> None:
    side = book.position.side
    fill = market_exit(terms, side, side * bar.close)
    close_position(book, terms, fill, reason, bar.number, bar.number, bar.accrued_at_close)


def may_enter(book: Book, bar: int) -> bool:
    """Whether an order may be placed at this close."""
    account, position = book.account, book.position
    if position.side == 0:
        return bool(not account.ruined and bar >= position.free_from)
    return bool(position.due != NOT_DUE and position.cooldown == 0)


def place_orders(
    book: Book, terms: Terms, close: float, long_signal: bool, short_signal: bool
) -> None:
    """A side that has a signal has its order in the book. Two are placed only if both rest."""
    long, short = book.long, book.short
    if terms.tick > 0:
        long.price, short.price = (
            on_tick(terms, long.price, close),
            on_tick(terms, short.price, close),
        )
    buys = long_signal and _is_sound(long, 1, close)
    sells = short_signal and _is_sound(short, -1, close)
    if buys and sells and (long.kind == MARKET or short.kind == MARKET):
        return
    long.placed, short.placed = buys, sells


def move_levels(position: Any, moving_stop: float, moving_target: float) -> None:
    """Set the levels for the next bar. The stop only tightens, and a missing level is none."""
    moving_stop, moving_target = position.side * moving_stop, position.side * moving_target
    stop = max(position.stop, trailing_stop(position, position.high))
    fixed = position.initial_target
    position.stop = moving_stop if moving_stop > stop else stop
    position.target = moving_target if moving_target < fixed else fixed


def trailing_stop(position: Any, high: float) -> float:
    stop: float = max(position.trail_from, high) - position.trail
    return stop


def best_price(position: Any) -> float:
    """`trade.best`, signed."""
    best: float = max(position.first_price, position.high)
    return best


def held_part(position: Any, bar: Bar) -> Bar:
    """Of the entry bar, only what came after the fill."""
    first = bar.number == position.entry_bar
    return Bar(
        bar.number,
        position.first_open if first else bar.open,
        position.first_high if first else bar.high,
        bar.low,
        bar.close,
        bar.previous_close,
        bar.accrued_at_open,
        bar.accrued_at_close,
        bar.before,
    )


def closing_profit(position: Any, bar: Bar) -> float:
    if position.side == 0:
        return 0.0
    return open_profit(position, position.side * bar.close, bar.accrued_at_close)


def _is_sound(order: Any, side: int, close: float) -> bool:
    expected = expected_price(order, side, side * close)
    guarded = (side * order.stop < expected) & (expected < side * order.target)
    priced = (order.kind == MARKET) | (order.price > 0)
    return bool(guarded & priced & (order.trail > 0) & (order.share > 0))


def _guard(position: Any, order: Any, bar: Bar, reached: Trigger) -> None:
    """Give a new position the levels of its order."""
    side = position.side
    position.initial_stop, position.initial_target = side * order.stop, side * order.target
    position.last_allowed = bar.before + int(min(order.max_bars, FOREVER))
    position.cooldown, position.due = int(min(order.cooldown, FOREVER)), NOT_DUE
    position.trail = order.trail
    position.trail_from = expected_price(order, side, bar.previous_close)
    position.first_open, position.first_high = reached.price, reached.high
    position.high, position.low, position.wipeout_bar = -math.inf, math.inf, -1
    position.stop = max(position.initial_stop, trailing_stop(position, -math.inf))
    position.target = position.initial_target


def _see(position: Any, high: float, low: float) -> None:
    position.high, position.low = max(position.high, high), min(position.low, low)
