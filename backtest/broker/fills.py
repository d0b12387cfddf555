"""Whether an order fills, at which price, and at which rate of fee. No money changes hands here.

Prices are signed, and each bar is one that `facing` has turned to the side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from backtest.broker.state import BY_STOP, BY_TARGET, LIMIT, MARKET, Bar, Terms


class Fill(NamedTuple):
    price: float  # slippage included
    fee: float  # a rate


class Trigger(NamedTuple):
    """Where a bar reaches an entry order, before slippage."""

    reached: bool
    inside: bool  # after the open
    price: float
    high: float  # of what is left of the bar


class Touch(NamedTuple):
    """Where a bar reaches the stop or the target, before slippage."""

    reason: int
    price: float
    at_open: bool


def facing(bar: Bar, side: int) -> Bar:
    """The bar as a side sees it: for a short, negated, with the high and the low swapped."""
    high = bar.high if side > 0 else -bar.low
    low = bar.low if side > 0 else -bar.high
    return Bar(
        bar.number,
        side * bar.open,
        high,
        low,
        side * bar.close,
        side * bar.previous_close,
        bar.accrued_at_open,
        bar.accrued_at_close,
        bar.before,
    )


def closing_bar(bar: Bar) -> Bar:
    """For fills at the close: a bar that opens there, and is over at once."""
    close, accrued = bar.close, bar.accrued_at_close
    opening = math.nan if math.isnan(bar.open) else close
    return Bar(bar.number, opening, close, close, close, close, accrued, accrued, bar.number)


def on_tick(terms: Terms, price: float, close: float) -> float:
    """An order's price, rounded away from the last close. Both are signed, or neither is."""
    if terms.tick == 0:
        return price
    ticks = price / terms.tick
    whole = np.rint(ticks)
    if abs(ticks - whole) > 1e-6:
        whole = np.ceil(ticks) if price > close else np.floor(ticks)
    # Dividing gives the very float that the price has in a file, which a bar can then touch.
    per_point = np.rint(1 / terms.tick)
    return float(
        whole / per_point if abs(per_point * terms.tick - 1) < 1e-12 else whole * terms.tick
    )


def expected_price(order: Any, side: int, close: float) -> float:
    """Where an entry would fill if the next bar opened at this close."""
    price: float = side * order.price
    return price if order.kind * (price - close) > 0 else close


def trigger(order: Any, side: int, bar: Bar) -> Trigger:
    price = side * order.price
    if order.kind == MARKET or order.kind * (bar.open - price) >= 0:
        return Trigger(not math.isnan(bar.open), False, bar.open, bar.high)
    if order.kind == LIMIT:  # the high may have come before the fill, but not the close
        return Trigger(bar.low <= price, True, price, max(price, bar.close))
    return Trigger(bar.high >= price, True, price, bar.high)


def short_is_first(long: Trigger, short: Trigger, close: float) -> bool:
    """Of two entry orders. If the bar cannot tell, the first is the one that stands worse."""
    if not (long.reached and short.reached):
        return short.reached
    if long.inside != short.inside:
        return long.inside
    return -close - short.price < close - long.price


def entry_fill(terms: Terms, order: Any, side: int, bar: Bar, reached: Trigger) -> Fill:
    price = bar.close if terms.close_fills and reached.inside else reached.price
    slipped, limit = price * (1 + side * terms.slippage) + terms.tick_slippage, side * order.price
    if order.kind != LIMIT:
        return Fill(slipped, terms.taker_fee)
    if reached.inside or limit < bar.previous_close:  # it rested in the book
        return Fill(price, terms.maker_fee)
    return Fill(min(slipped, limit), terms.taker_fee)


def touch(bar: Bar, stop: float, target: float) -> Touch:
    """On a bar that reaches either level. If it cannot tell which came first, the stop did."""
    if bar.open <= stop:
        return Touch(BY_STOP, bar.open, True)
    if bar.open >= target:
        return Touch(BY_TARGET, bar.open, True)
    if bar.low <= stop:
        return Touch(BY_STOP, stop, False)
    return Touch(BY_TARGET, target, False)


def level_fill(terms: Terms, side: int, bar: Bar, touched: Touch, target: float) -> Fill:
    price = bar.close if terms.close_fills else touched.price
    taken = market_exit(terms, side, price)
    if touched.reason == BY_STOP:
        return taken
    if not touched.at_open or target > bar.previous_close:  # it rested in the book
        return Fill(price, terms.maker_fee)
    return Fill(max(taken.price, min(target, price)), terms.taker_fee)


def market_exit(terms: Terms, side: int, price: float) -> Fill:
    return Fill(price * (1 - side * terms.slippage) - terms.tick_slippage, terms.taker_fee)
