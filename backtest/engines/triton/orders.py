"""From a signal to a fill, and from a level to an exit, for all lanes at once.

Prices are signed, as in the numba engine: a short trade is a long one on negated prices.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from backtest.records import Reason

MARKET_ORDER, STOP_ORDER, LIMIT_ORDER = tl.constexpr(0), tl.constexpr(1), tl.constexpr(-1)
BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END = (tl.constexpr(int(r)) for r in Reason)


class Terms(NamedTuple):
    maker_fee: tl.tensor
    taker_fee: tl.tensor
    slippage: tl.tensor
    long_rate: tl.tensor
    short_rate: tl.tensor
    close_fills: tl.tensor


class Bar(NamedTuple):
    """The bar after the close that is read. It is the same in every lane."""

    index: tl.tensor
    before: tl.tensor  # that close
    open: tl.tensor
    high: tl.tensor
    low: tl.tensor
    close: tl.tensor
    at_open: tl.tensor  # the `Accrual`
    at_close: tl.tensor


class Levels(NamedTuple):
    """What a side declares at a signal, unsigned."""

    confirmed: tl.tensor
    stop: tl.tensor
    target: tl.tensor
    trail: tl.tensor
    max_bars: tl.tensor
    cooldown: tl.tensor
    size: tl.tensor
    price: tl.tensor


class Offer(NamedTuple):
    """What would become of one side's order."""

    sound: tl.tensor
    filled: tl.tensor
    inside: tl.tensor  # whether it fills after the open
    opening: tl.tensor  # the open and the high of what is left of the bar
    top: tl.tensor
    expected: tl.tensor
    paid: tl.tensor  # unsigned
    fee: tl.tensor


class Exit(NamedTuple):
    last_held: tl.tensor
    reason: tl.tensor
    price: tl.tensor  # unsigned, after slippage
    fee: tl.tensor
    accrued: tl.tensor


@triton.jit
def higher(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """`b` where `a` is missing."""
    return tl.where(a > b, a, b)


@triton.jit
def lower(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(a < b, a, b)


@triton.jit
def offer(
    wanted: tl.tensor,
    levels: Levels,
    bar: Bar,
    terms: Terms,
    side: tl.constexpr,
    kind: tl.constexpr,
) -> Offer:
    zero = tl.zeros(wanted.shape, tl.float64)
    before, opening, close = side * bar.before + zero, side * bar.open + zero, side * bar.close
    top, bottom = higher(side * bar.high, side * bar.low), lower(side * bar.high, side * bar.low)
    top += zero
    sound = wanted & levels.confirmed & (levels.trail > 0) & (levels.size > 0)
    expected, reached, inside, price = before, wanted, zero != 0, side * levels.price
    if kind != MARKET_ORDER:
        sound &= levels.price > 0
        expected = tl.where(kind * (price - before) > 0, price, before)
        inside = kind * (opening - price) < 0
        opening = tl.where(inside, price, opening)
        if kind == STOP_ORDER:
            reached = ~inside | (top >= price)
        else:  # the high may have come before the fill, but not the close
            reached = ~inside | (bottom <= price)
            top = tl.where(inside, higher(price, close), top)
    sound &= (side * levels.stop < expected) & (side * levels.target > expected)

    fill = tl.where(inside & terms.close_fills, close, opening)
    paid, fee = fill * (1 + side * terms.slippage), terms.taker_fee + zero
    if kind == LIMIT_ORDER:
        rested = inside | (price < before)
        paid = tl.where(rested, fill, lower(paid, price))
        fee = tl.where(rested, terms.maker_fee, fee)
    return Offer(sound, sound & reached, inside, opening, top, expected, side * paid, fee)


@triton.jit
def choose(long: Offer, short: Offer, close: tl.tensor, both_priced: tl.constexpr) -> tl.tuple:
    """The lanes that go long, and those that go short."""
    if both_priced:
        stands_worse = -close - short.opening < close - long.opening
        displaces = tl.where(short.inside != long.inside, long.inside, stands_worse)
        sells = short.filled & (~long.filled | displaces)
        buys = long.filled & ~sells
    else:
        buys, sells = long.filled & ~short.sound, short.filled & ~long.sound
    return buys, sells


@triton.jit
def due_exit(side: tl.tensor, by_signal: tl.tensor, bar: Bar, terms: Terms) -> Exit:
    reason, price = tl.where(by_signal, BY_SIGNAL, BY_TIME), bar.open * (1 - side * terms.slippage)
    return Exit(bar.index - 1, reason, price, terms.taker_fee, bar.at_open)


@triton.jit
def exit_in_bar(
    side: tl.tensor,
    opening: tl.tensor,
    top: tl.tensor,
    bottom: tl.tensor,
    stop: tl.tensor,
    target: tl.tensor,
    bar: Bar,
    terms: Terms,
) -> Exit:
    """At the stop or the target, or at the close if the bar touches neither."""
    touched, gapped = (bottom <= stop) | (top >= target), (opening <= stop) | (opening >= target)
    stopped = tl.where(gapped, opening <= stop, bottom <= stop)
    reason = tl.where(touched, tl.where(stopped, BY_STOP, BY_TARGET), BY_END)
    price = tl.where(gapped, opening, tl.where(stopped, stop, target))
    price = tl.where(touched & ~terms.close_fills, price, side * bar.close)
    slipped = price * (1 - side * terms.slippage)
    rested = (reason == BY_TARGET) & (~gapped | (target > side * bar.before))
    slipped = tl.where(reason == BY_TARGET, higher(slipped, lower(target, price)), slipped)
    fee = tl.where(rested, terms.maker_fee, terms.taker_fee)
    return Exit(bar.index, reason, side * tl.where(rested, price, slipped), fee, bar.at_close)
