"""The trading rules, compiled. It goes from signal to signal, and skips the flat bars between.

Each trade is worked out on an equity of 1 and then compounded, so a long run of losses cannot round
to ruin.
"""

import math
from typing import Any

from backtest.numba_engine.entries import enter, entry_terms
from backtest.numba_engine.equity import follow_drawdown, sum_returns
from backtest.numba_engine.exits import (
    BY_END,
    BY_RUIN,
    BY_SIGNAL,
    BY_TIME,
    INF,
    Exit,
    exit_terms,
    fixed_exit,
    managed_exit,
)
from backtest.numba_engine.layout import (
    COOLDOWN,
    EACH_BYTE,
    ENTER,
    ENTRY_PRICE,
    EXIT,
    MANAGED,
    MAX_BARS,
    SIZE,
    STOP,
    TARGET,
)
from backtest.numba_engine.market import Prices, Setup
from backtest.numba_engine.native import call, pointer, routine, trailing_zeros, word_at
from backtest.records import Records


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
def _add_return(tally: Any, change: float) -> None:
    tally.returns += change
    tally.squares += change * change
    if change < 0:
        tally.downside_squares += change * change


@routine
def _add_trade(tally: Any, growth: float, fees: float, holding: float, bars: int) -> None:
    tally.trades += 1
    tally.wins += growth > 1
    tally.gross_profit += tally.equity * max(growth - 1, 0.0)
    tally.gross_loss += tally.equity * max(1 - growth, 0.0)
    tally.trade_returns += growth - 1
    tally.bars_held += bars
    tally.fees += tally.equity * fees
    tally.holding_cost += tally.equity * holding
    tally.equity *= growth


@routine
def _due(signal: int, exit_signal: int, max_bars: float, last: int) -> Exit:
    """The end of a trade that touches no level."""
    bar = min(exit_signal, signal + int(min(max_bars, last)))
    reason = BY_END if bar == last else BY_SIGNAL if bar == exit_signal else BY_TIME
    return Exit(bar, reason, 0.0, INF)


@routine
def trade(
    setup: Setup, prices: Prices, inputs: Any, space: Any, tally: Any, trades: Records
) -> None:
    """Run one individual through the window."""
    last, flags = setup.last, pointer(space.flags, 0)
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
        entry = enter(setup, prices, inputs, flags[signal], signal, space.levels)
        side, short, bar = entry.side, int(entry.side < 0), signal + 1
        if side == 0:
            signal += 1
            continue
        levels = pointer(space.levels, short * space.levels.shape[1])
        entry_price, entry_fee = entry_terms(setup, entry, prices.close[signal], levels)

        if next_exit[short] < bar:
            found = _next_flag(flags, EXIT[short], bar, last)
            next_exit = (next_exit[0], found) if short else (found, next_exit[1])
        end = _due(signal, next_exit[short], levels[MAX_BARS], last)
        if levels[MANAGED] != 0:
            levels[ENTRY_PRICE], course = entry_price, pointer(space.course, 0)
            end = managed_exit(setup, prices, inputs, entry, levels, course, bar, end)
        else:
            end = fixed_exit(prices, entry, levels, bar, end)

        if bar > exit_bar:  # the last exit's equity stood at a close
            _add_return(tally, exit_step - 1)
            exit_step, peak, kept = 1.0, max(peak, 1.0), min(kept, 1 / peak)

        # For each unit traded there is `stake` of equity, which is then `base + side * marks`.
        marks = prices.short_marks if short else prices.long_marks
        rate, sign = setup.short_rate if short else setup.long_rate, float(side)
        cost = entry_price * (1 + entry_fee)
        cash = (cost / levels[SIZE] - cost) + entry_price * (1 - side)
        # Rounded as its worth will be, so that a trade that breaks even is no win and no loss.
        stake = (cash + side * entry_price) + (cost - entry_price)
        base = cash + rate * prices.at_open[bar]

        leave = end.last_held + (end.reason <= BY_TIME)
        ruin, peak, kept = follow_drawdown(marks, sign, base, bar, leave, peak * stake, kept)
        if ruin < leave:
            end = Exit(ruin, BY_RUIN, 0.0, INF)
        leave, price, exit_fee = exit_terms(setup, prices, side, end)
        accrued = prices.at_open[leave] if leave > end.last_held else prices.at_close[leave]
        holding = rate * (accrued - prices.at_open[bar])
        worth = cash + side * price - exit_fee * price - holding
        worth = 0.0 if end.reason == BY_RUIN else max(worth, 0.0)

        if leave > bar:
            _add_return(tally, exit_step * (base + side * marks[bar]) / stake - 1)
            total, squares, downside = sum_returns(marks, sign, base, bar + 1, leave)
            tally.returns += total
            tally.squares += squares
            tally.downside_squares += downside
            exit_step = worth / (base + side * marks[leave - 1])
        else:
            exit_step *= worth / stake
        exit_bar = leave

        if tally.trades < len(trades):
            record = trades[int(tally.trades)]
            record.direction, record.reason = side, end.reason if worth > 0 else BY_RUIN
            record.entry_bar, record.last_held, record.exit_bar = bar, end.last_held, leave
            record.entry_price, record.exit_price = entry_price, price
            record.stop = levels[STOP] if abs(levels[STOP]) < INF else math.nan
            record.target = levels[TARGET] if abs(levels[TARGET]) < INF else math.nan
            record.size, record.entry_fee, record.exit_fee = levels[SIZE], entry_fee, exit_fee
            record.equity_before, record.equity_after = tally.equity, tally.equity * (worth / stake)
        fees = (entry_fee * entry_price + exit_fee * price) / stake
        _add_trade(tally, worth / stake, fees, holding / stake, end.last_held - signal)
        if worth == 0:
            kept = 0.0
            break
        peak /= worth
        signal = end.last_held + int(min(levels[COOLDOWN], last))
    _add_return(tally, exit_step - 1)
    tally.max_drawdown = 1 - min(kept, 1 / peak)
