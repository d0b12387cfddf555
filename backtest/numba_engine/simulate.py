"""The trading rules, compiled. It goes from signal to signal, and skips the flat bars between.

A short trade is a long one on negated prices. Each trade is worked out on an equity of 1 and then
compounded, so a long run of losses cannot round to ruin.
"""

import math
from typing import Any, NamedTuple

from backtest.numba_engine.lanes import WIDTH, add_up, load, negative_part, spread
from backtest.numba_engine.native import (
    call,
    greater,
    lesser,
    pointer,
    routine,
    select,
    trailing_zeros,
    word_at,
)
from backtest.records import Reason, Records

# The bits of a bar's flags, for the long side and the short one.
ENTER = (1, 2)
EXIT = (4, 8)
PADDING = 8  # flags are read eight at a time
EACH_BYTE = 0x0101010101010101

# The slots into which a strategy's `order` writes those of its levels that it declares.
LEVELS = ("confirmed", "stop", "target", "trail", "max_bars")
CONFIRMED, STOP, TARGET, TRAIL, MAX_BARS = range(len(LEVELS))

STRETCH = 128  # closes whose drawdown is followed in one step

INF = math.inf
BY_SIGNAL, BY_TIME, BY_STOP, BY_TARGET, BY_RUIN, BY_END = map(int, Reason)


class Prices(NamedTuple):
    """Pointers to the bars."""

    open: Any
    high: Any
    low: Any
    close: Any


class Setup(NamedTuple):
    """What is the same for every individual of a call."""

    scan: int  # the addresses of the strategy's generated functions
    order: int
    first: int
    last: int
    fee: float
    slippage: float


@routine
def _next_flag(flags: Any, bits: int, start: int, end: int) -> int:
    """The first bar from `start` on that has one of the bits, or `end`."""
    mask = bits * EACH_BYTE
    for t in range(start, end, 8):
        found = word_at(flags, t) & mask
        if found != 0:
            return int(min(t + (trailing_zeros(found) >> 3), end))
    return end


@routine
def _read_levels(order: int, inputs: Any, t: int, side: int, close: float, levels: Any) -> bool:
    """Fill in a side's levels at a signal, and say whether it stands and they are sound."""
    levels[STOP], levels[TARGET], levels[TRAIL], levels[MAX_BARS] = (
        -side * INF,
        side * INF,
        INF,
        INF,
    )
    call(order, (inputs[0], inputs[1], t, side, levels))
    below, above = side * levels[STOP] < side * close, side * levels[TARGET] > side * close
    return bool(below & above & (levels[TRAIL] > 0) & (levels[CONFIRMED] != 0))


@routine
def _first_touch(
    prices: Prices, side: int, levels: Any, entry: int, end: int
) -> tuple[int, float, int]:
    """The first bar before `end` that reaches the stop or the target, with its fill and reason."""
    fixed, target, trail = side * levels[STOP], side * levels[TARGET], levels[TRAIL]
    if fixed > -INF or target < INF or trail < INF:
        good, bad = (prices.high, prices.low) if side > 0 else (prices.low, prices.high)
        best = side * prices.close[entry - 1]
        for t in range(entry, end):
            stop = select(best - trail > fixed, best - trail, fixed)
            opening, top, bottom = side * prices.open[t], side * good[t], side * bad[t]
            if (bottom <= stop) | (top >= target):
                if opening <= stop:
                    return t, side * opening, BY_STOP
                if opening >= target:
                    return t, side * opening, BY_TARGET
                if bottom <= stop:
                    return t, side * stop, BY_STOP
                return t, side * target, BY_TARGET
            best = select(top > best, top, best)
    return end, 0.0, BY_END


@routine
def _sum_returns(close: Any, side: float, base: float, begin: int, end: int) -> tuple[Any, ...]:
    """Sums over the returns into each close, for a trade that is worth `base + side * close`."""
    rest = end - (end - begin) % WIDTH
    sides, bases = spread(side), spread(base)
    totals = all_squares = downsides = spread(0.0)
    for t in range(begin, rest, WIDTH):
        before = load(close, t - 1)
        changes = sides * (load(close, t) - before) / (bases + sides * before)
        falls = negative_part(changes)
        totals += changes
        all_squares += changes * changes
        downsides += falls * falls
    total, squares, downside = add_up(totals), add_up(all_squares), add_up(downsides)
    for t in range(rest, end):
        change = side * (close[t] - close[t - 1]) / (base + side * close[t - 1])
        fall = select(change < 0, change, 0.0)
        total += change
        squares += change * change
        downside += fall * fall
    return total, squares, downside


@routine
def _extremes(close: Any, side: float, begin: int, end: int) -> tuple[float, float]:
    least = most = side * close[begin]
    for t in range(begin, end):
        least, most = lesser(least, side * close[t]), greater(most, side * close[t])
    return least, most


@routine
def _follow_drawdown(
    close: Any, side: float, base: float, begin: int, end: int, peak: float, kept: float
) -> tuple[int, float, float]:
    """Carry the peak, and the least share of it that was kept, over a trade's closes.

    Stops at the first close at which the trade is worth nothing, and returns that bar, or `end`.
    """
    for start in range(begin, end, STRETCH):
        stop = min(start + STRETCH, end)
        least, most = _extremes(close, side, start, stop)
        least, most = base + least, base + most
        # The order of the closes matters only if they hold both a new peak and a deep enough fall.
        if least > 0 and (most <= peak or least > most * kept):
            peak, kept = max(peak, most), min(kept, least / peak)
            continue
        for t in range(start, stop):
            worth = base + side * close[t]
            if worth <= 0:
                return t, peak, kept
            peak = max(peak, worth)
            kept = min(kept, worth / peak)
    return end, peak, kept


@routine
def _add_return(tally: Any, change: float) -> None:
    tally.returns += change
    tally.squares += change * change
    if change < 0:
        tally.downside_squares += change * change


@routine
def _add_trade(tally: Any, growth: float, fees: float, bars: int) -> None:
    tally.trades += 1
    tally.wins += growth > 1
    tally.gross_profit += tally.equity * max(growth - 1, 0.0)
    tally.gross_loss += tally.equity * max(1 - growth, 0.0)
    tally.trade_returns += growth - 1
    tally.bars_held += bars
    tally.fees += tally.equity * fees
    tally.equity *= growth


@routine
def trade(
    setup: Setup, prices: Prices, inputs: Any, flags: Any, levels: Any, tally: Any, trades: Records
) -> None:
    """Run one individual through the window."""
    last, close = setup.last, prices.close
    next_exit = (-1, -1)  # each side's next exit signal, found once however many trades precede it
    peak, kept = 1.0, 1.0  # the peak as a multiple of the present equity; the least share kept
    # The last exit's bar, and its equity over the close before. A reversal adds to that return.
    exit_bar, exit_step = -1, 1.0
    tally.equity = 1.0
    call(setup.scan, (inputs[0], inputs[1], setup.first, last, flags))

    signal = setup.first
    while True:
        signal = _next_flag(flags, ENTER[0] | ENTER[1], signal, last)
        if signal == last:
            break
        side = wanting = 0
        for short in range(2):
            if flags[signal] & ENTER[short]:
                tried = 1 - 2 * short
                slots = pointer(levels, len(LEVELS) * short)
                if _read_levels(setup.order, inputs, signal, tried, close[signal], slots):
                    side, wanting = tried, wanting + 1
        if wanting != 1:
            signal += 1
            continue
        short, entry = int(side < 0), signal + 1
        slots = pointer(levels, len(LEVELS) * short)

        if next_exit[short] < entry:
            found = _next_flag(flags, EXIT[short], entry, last)
            next_exit = (next_exit[0], found) if short else (found, next_exit[1])
        due = min(next_exit[short], signal + int(min(slots[MAX_BARS], last)))
        leave, price, reason = _first_touch(prices, side, slots, entry, due + 1)
        at_open = due < leave <= last
        if at_open:
            price, reason = prices.open[leave], BY_SIGNAL if due == next_exit[short] else BY_TIME
        elif leave > last:
            leave, price = last, close[last]

        if entry > exit_bar:  # the last exit's equity stood at a close
            _add_return(tally, exit_step - 1)
            exit_step, peak, kept = 1.0, max(peak, 1.0), min(kept, 1 / peak)

        # In units of price, the trade costs `stake` and is then worth `base + side * close`.
        entry_price = prices.open[entry] * (1 + side * setup.slippage)
        stake, base = entry_price * (1 + setup.fee), entry_price * (1 - side)
        sign = float(side)
        ruin, peak, kept = _follow_drawdown(close, sign, base, entry, leave, peak * stake, kept)
        if ruin < leave:
            leave, price, reason, at_open = ruin, close[ruin], BY_RUIN, False
        if reason != BY_TARGET:
            price *= 1 - side * setup.slippage
        worth = max(base + side * price - setup.fee * price, 0.0)

        if leave > entry:
            _add_return(tally, exit_step * (base + side * close[entry]) / stake - 1)
            total, squares, downside = _sum_returns(close, sign, base, entry + 1, leave)
            tally.returns += total
            tally.squares += squares
            tally.downside_squares += downside
            exit_step = worth / (base + side * close[leave - 1])
        else:
            exit_step *= worth / stake
        exit_bar = leave

        if tally.trades < len(trades):
            record = trades[int(tally.trades)]
            record.direction, record.entry_bar, record.exit_bar = side, entry, leave
            record.reason = reason if worth > 0 else BY_RUIN
            record.entry_price, record.exit_price = entry_price, price
            record.stop = slots[STOP] if abs(slots[STOP]) < INF else math.nan
            record.target = slots[TARGET] if abs(slots[TARGET]) < INF else math.nan
            record.equity_before, record.equity_after = tally.equity, tally.equity * (worth / stake)
        fees = setup.fee * (entry_price + price) / stake
        _add_trade(tally, worth / stake, fees, leave - entry + 1 - at_open)
        if worth == 0:
            kept = 0.0
            break
        peak /= worth
        signal = leave - at_open
    _add_return(tally, exit_step - 1)
    tally.max_drawdown = 1 - min(kept, 1 / peak)
