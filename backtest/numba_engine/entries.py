"""From a signal to a fill. Prices are signed: a short trade is a long one on negated prices."""

from typing import Any, NamedTuple

from backtest.numba_engine.layout import (
    CONFIRMED,
    ENTER,
    LIMIT_ORDER,
    MARKET_ORDER,
    ORDER_KIND,
    ORDER_PRICE,
    SIZE,
    STOP,
    TARGET,
    TRAIL,
)
from backtest.numba_engine.market import Prices, Setup
from backtest.numba_engine.native import call, pointer, routine


class Entry(NamedTuple):
    side: int  # 0 if nothing filled
    inside: bool  # whether it filled after the open
    opening: float  # the open and the high of what is left of the bar
    top: float
    expected: float


@routine
def enter(setup: Setup, prices: Prices, inputs: Any, flags: int, signal: int, levels: Any) -> Entry:
    """Place the orders of a signal, and fill at most one on the next bar."""
    chosen = Entry(0, False, 0.0, 0.0, 0.0)
    wanting = priced = 0
    for short in range(2):
        if not flags & ENTER[short]:
            continue
        side, row = 1 - 2 * short, pointer(levels, short * levels.shape[1])
        call(setup.order, (inputs[0], inputs[1], signal, side, row))
        expected = _expected_price(side, side * prices.close[signal], row)
        if _is_sound(side, expected, row):
            wanting, priced = wanting + 1, priced + (row[ORDER_KIND] != MARKET_ORDER)
            filled = _fill(prices, side, signal + 1, expected, row)
            if chosen.side == 0 or _displaces(filled, chosen, prices.close[signal + 1]):
                chosen = filled
    return chosen if wanting < 2 or priced == 2 else Entry(0, False, 0.0, 0.0, 0.0)


@routine
def entry_terms(setup: Setup, entry: Entry, close: float, levels: Any) -> tuple[float, float]:
    """The price paid, unsigned, and the rate of the fee. `close` is the signal bar's."""
    slipped, limit = entry.opening * (1 + entry.side * setup.slippage), levels[ORDER_PRICE]
    if levels[ORDER_KIND] != LIMIT_ORDER:
        return entry.side * slipped, setup.taker_fee
    if entry.inside or entry.side * limit < entry.side * close:
        return entry.side * entry.opening, setup.maker_fee
    return entry.side * min(slipped, entry.side * limit), setup.taker_fee


@routine
def _expected_price(side: int, close: float, levels: Any) -> float:
    price = side * levels[ORDER_PRICE]
    return float(price if levels[ORDER_KIND] * (price - close) > 0 else close)


@routine
def _is_sound(side: int, expected: float, levels: Any) -> bool:
    below, above = side * levels[STOP] < expected, side * levels[TARGET] > expected
    priced = (levels[ORDER_KIND] == MARKET_ORDER) | (levels[ORDER_PRICE] > 0)
    positive = (levels[TRAIL] > 0) & (levels[SIZE] > 0)
    return bool(below & above & priced & positive & (levels[CONFIRMED] != 0))


@routine
def _fill(prices: Prices, side: int, bar: int, expected: float, levels: Any) -> Entry:
    good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
    kind, price = levels[ORDER_KIND], side * levels[ORDER_PRICE]
    opening, top = side * prices.open[bar], side * good[bar]
    if kind == MARKET_ORDER or kind * (opening - price) >= 0:
        return Entry(side, False, opening, top, expected)
    if kind == LIMIT_ORDER:  # the high may have come before the fill, but not the close
        reached, top = side * bad[bar] <= price, max(price, side * prices.close[bar])
    else:
        reached = top >= price
    return Entry(side if reached else 0, True, price, top, expected)


@routine
def _displaces(short: Entry, long: Entry, close: float) -> bool:
    """Whether the short order filled first, or if the bar cannot tell, stands worse."""
    if short.side == 0 or short.inside != long.inside:
        return short.side != 0 and long.inside
    return -close - short.opening < close - long.opening
