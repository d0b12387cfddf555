"""The kernel. Each step reads one close, and carries out on the next bar what follows from it.

A block is one warp, so a branch that no lane takes costs it next to nothing. A launch lasts
as long as one warp takes over all the bars, so each step asks memory for what the next will read.
"""

import triton
import triton.language as tl

from backtest.engines.triton.series import Pointers, any_of
from backtest.engines.triton.trading import (
    MARKET_ORDER,
    Bar,
    CostRates,
    Totals,
    Trade,
    choose,
    due_exit,
    exit_in_bar,
    fill_entry,
    higher,
    holding_cost,
    lower,
    open_trade,
    settle,
)
from backtest.records import TALLY

LANES = tl.constexpr(32)
# A fused multiply-add would round otherwise than the CPU does, and so decide ties differently.
# With 168 registers a lane, a multiprocessor holds 12 warps and not 8, for a few spilled values.
OPTIONS = {"num_warps": 1, "enable_fp_fusion": False, "maxnreg": 168}
SIZES = ("count", "scalar_count", "width", "first", "last", "room")
# A `Totals`, and then the sums that change at every close; and the place of each in a tally.
_SUMS = (*Totals._fields, "returns", "squares", "downside_squares", "max_drawdown")
_PLACES = tl.constexpr(tuple(map((TALLY.names or ()).index, _SUMS)))
_BY_TRADE, _TALLY = tl.constexpr(len(Totals._fields)), tl.constexpr(len(_SUMS))


@triton.jit
def _bar(bars: tl.tensor, index: tl.tensor, before: tl.tensor) -> Bar:
    """`bars` has a row for each, and a spare one: four prices and the accrual."""
    row = bars + 6 * index.to(tl.int64)
    open_, high, low, close = tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
    return Bar(index, before, open_, high, low, close, tl.load(row + 4), tl.load(row + 5))


@triton.jit
def _cost_rates(costs: tl.tensor, zero: tl.tensor) -> CostRates:
    maker, taker, slippage = tl.load(costs), tl.load(costs + 1), tl.load(costs + 2)
    long, short = tl.load(costs + 3), tl.load(costs + 4)
    # For each lane, because the interpreter cannot spread a single truth value over them.
    return CostRates(maker, taker, slippage, long, short, tl.load(costs + 5) + zero != 0)


@triton.jit
def _either(
    buys: tl.tensor, long: tl.tensor, sells: tl.tensor, short: tl.tensor, otherwise: tl.tensor
) -> tl.tensor:
    return tl.where(buys, long, tl.where(sells, short, otherwise))


@triton.jit(do_not_specialize=SIZES)
def simulate(
    bars: tl.tensor,
    costs: tl.tensor,  # in memory, because a float argument would be single precision
    scalars: tl.tensor,
    columns: tl.tensor,
    tables: tl.tensor,
    notes: tl.tensor,
    tallies: tl.tensor,
    records: tl.tensor,
    count: tl.tensor,
    scalar_count: tl.tensor,
    width: tl.tensor,
    first: tl.tensor,
    last: tl.tensor,
    room: tl.tensor,
    recording: tl.constexpr,
    start: tl.constexpr,
    fetch: tl.constexpr,
    smooth: tl.constexpr,
    flags: tl.constexpr,
    order: tl.constexpr,
    manage: tl.constexpr,
    smooths: tl.constexpr,
    managed: tl.constexpr,
    long_kind: tl.constexpr,
    short_kind: tl.constexpr,
) -> None:
    lane = tl.program_id(0).to(tl.int64) * LANES + tl.arange(0, LANES)
    alive = lane < count
    own = tl.minimum(lane, count - 1)  # so that a spare lane reads nothing out of bounds
    memory = Pointers(
        scalars + own * scalar_count,
        columns + own,
        notes + own,
        count.to(tl.int64),
        tables,
        width.to(tl.int64),
    )
    zero = tl.zeros([LANES], tl.float64)
    rates, log = _cost_rates(costs, zero), (records, room if recording else room * 0)

    fixed, state = start(memory, zero)
    t = first * 0 if smooths else first
    values = fetch(memory, fixed, t)
    while t < first:
        coming = fetch(memory, fixed, t + 1)
        state = smooth(fixed, values, state, t)
        values = coming
        t += 1
    bar = _bar(bars, t + 1, tl.load(bars + 6 * t.to(tl.int64) + 3))

    # Each part starts as a side without it would set it. It is then a constant, in no register.
    far, one, never = zero + float("inf"), zero + 1, tl.zeros([LANES], tl.int32)
    trade = Trade(one, never, zero - far, far, far, far, zero, one, one, zero, zero, one, zero)
    totals = Totals(zero, zero, zero + 1, zero, zero, zero, zero, zero, zero)
    held, ready = lane < 0, zero  # `ready` is the first close at which a signal counts
    waiting, signalled = lane < 0, lane < 0  # whether an exit is due, and by its signal
    stop, trailed, best, worth = zero, zero, zero, one  # `worth` is a unit's, at the last close
    returns, squares, downside = zero, zero, zero
    level, kept = zero + 1, zero + 1  # equity as a share of its peak: now, and at the least
    while t < last:
        coming, next_bar = fetch(memory, fixed, t + 1), _bar(bars, t + 2, bar.close)
        state, step = smooth(fixed, values, state, t), zero + 1
        long, short, long_exit, short_exit = flags(fixed, values, state, t)

        target = trade.side * trade.target
        by_signal = held & tl.where(trade.side > 0, long_exit, short_exit)
        if managed:
            exits, moving_stop, moving_target = manage(
                memory, fixed, values, state, t, trade, trade.side * best
            )
            by_signal |= held & exits
            stop = higher(trade.side * moving_stop, stop)
            target = lower(trade.side * moving_target, target)
        due = by_signal | held & ((t - trade.signal).to(tl.float64) >= trade.max_bars)
        # A filler bar has no open. An exit waits, with its first reason, and an entry lapses.
        trading = bar.open + zero > 0
        by_signal = tl.where(waiting, signalled, by_signal)
        due |= waiting
        waiting, signalled, due = due & ~trading, by_signal, due & trading
        if any_of(due):
            at_open = due_exit(trade.side, by_signal, bar, rates)
            totals, left = settle(due, lane < 0, trade, at_open, totals, bar, rates, log)
            step = tl.where(due, left / worth, step)
            ready = tl.where(due, t.to(tl.float64) + trade.cooldown, ready)
            held, alive = held & ~due, alive & ~(due & (left == 0))

        opening, top = trade.side * bar.open, higher(trade.side * bar.high, trade.side * bar.low)
        free = alive & trading & ~held & (t.to(tl.float64) >= ready)
        long, short = free & long & ~long_exit, free & short & ~short_exit
        if any_of(long | short):
            long_levels, short_levels = order(memory, state, t, long, short)
            buy = fill_entry(long, long_levels, bar, rates, 1, long_kind)
            sell = fill_entry(short, short_levels, bar, rates, -1, short_kind)
            buys, sells = choose(buy, sell, bar.close, long_kind * short_kind != MARKET_ORDER)
            trade = open_trade(buys, trade, long_levels, buy, bar, zero + 1)
            trade = open_trade(sells, trade, short_levels, sell, bar, zero - 1)
            opening = _either(buys, buy.opening, sells, sell.opening, opening)
            top = _either(buys, buy.top, sells, sell.top, top)
            trailed = _either(buys, buy.expected, sells, sell.expected, trailed)
            opens = buys | sells
            stop = tl.where(opens, trade.side * trade.stop, stop)
            target = tl.where(opens, trade.side * trade.target, target)
            best = tl.where(opens, trade.side * trade.price, best)
            worth, held = tl.where(opens, trade.stake, worth), held | opens
            if managed:
                at_fill = manage(memory, fixed, values, state, t, trade, trade.price)
                stop = tl.where(opens, higher(trade.side * at_fill[1], stop), stop)
                target = tl.where(opens, lower(trade.side * at_fill[2], target), target)

        if any_of(held):
            bottom = lower(trade.side * bar.high, trade.side * bar.low)
            stop = higher(trailed - trade.trail, stop)
            mark = trade.cash + trade.side * bar.close - holding_cost(trade, bar.at_close, rates)
            touched = (bottom <= stop) | (top >= target)
            ruined = ~touched & (mark <= 0)
            ends = held & (touched | ruined | (t + 1 + never == last))
            if any_of(ends):
                in_bar = exit_in_bar(trade.side, opening, top, bottom, stop, target, bar, rates)
                totals, leaving = settle(ends, ruined, trade, in_bar, totals, bar, rates, log)
                mark = tl.where(ends, leaving, mark)
                ready = tl.where(ends, (t + 1).to(tl.float64) + trade.cooldown, ready)
                alive &= ~(ends & (leaving == 0))
            step = tl.where(held, step * (mark / worth), step)
            worth, held, waiting = mark, held & ~ends, waiting & ~ends
            trailed, best = higher(top, trailed), higher(top, best)

        change, level = step - 1, lower(level * step, 1.0)
        returns, squares = returns + change, squares + change * change
        downside += tl.where(change < 0, change * change, 0.0)
        kept = lower(level, kept)
        values, bar = coming, next_bar
        t += 1

    by_close = returns, squares, downside, 1 - kept
    tally = tallies + lane * _TALLY
    for part in tl.static_range(_BY_TRADE):
        tl.store(tally + _PLACES[part], totals[part], lane < count)
    for part in tl.static_range(_TALLY - _BY_TRADE):
        tl.store(tally + _PLACES[_BY_TRADE + part], by_close[part], lane < count)
