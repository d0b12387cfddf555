"""Adds each trade that the broker closes to the tally: its result, its returns and its drawdown.

At each close that it is open, a trade has an equity of `base + side * mark` for each of its units.
The closes are summed a whole trade at a time, so the sums do not depend on which bars were skipped.
"""

from typing import Any

from backtest.broker.state import Book
from backtest.engines.numba.intrinsics import advance, floats_of, greater, inlined, lesser, routine
from backtest.engines.numba.market import Prices
from backtest.engines.numba.simd import (
    WIDTH,
    add_up,
    higher,
    lane,
    load,
    load_some,
    lower,
    shuffler,
    spread,
    store,
)

STRETCH = 64  # closes whose drawdown is followed in one step
# Thousands of trades in a row can take the cash out of a float's range, which would look like ruin.
LEAST_CASH, MOST_CASH = 1e-100, 1e100

_halves = shuffler(2, 3, 0, 1)


@inlined
def add_trade(prices: Prices, book: Book, progress: Any, tally: Any) -> None:
    """Before the next entry, while the book still has the position that was closed."""
    account, position, trade = book.account, book.position, book.last_trade
    side, bar, leave = float(trade.side), position.entry_bar, trade.exit_bar
    before, after, units = position.equity_before, account.cash, position.units
    if bar > progress.exit_bar:
        _add_last_exit(before, progress, tally)
    if leave > bar:
        marks = prices.short_marks if side < 0 else prices.long_marks
        # The equity for each unit. Worked out from prices, it need not wait for the cash.
        price, fee = abs(position.entry_price), position.entry_fee
        entered = price * ((1 + fee) / position.share - fee)
        entry_mark = position.entry_price - position.rate * position.accrued
        base = entered - entry_mark
        worst, best = _sum_returns(marks, side, base, bar, leave, floats_of(progress))
        # From the entry's mark and not from `base`, so that an unchanged price changes nothing.
        paid = before + position.realised
        least, most = paid + units * (worst - entry_mark), paid + units * (best - entry_mark)
        if _order_matters(least, most, progress.peak, progress.kept):
            peak, progress.kept = _follow_drawdown(
                marks, side, base, bar, leave, progress.peak / units, progress.kept
            )
            progress.peak = units * peak
        else:
            _see_equity(progress, least, most)
        first = paid + units * (side * marks[bar] - entry_mark)
        final = paid + units * (side * marks[leave - 1] - entry_mark)
        _add_return(tally, first / progress.last_close - 1)
        progress.last_close = final
    progress.exit_bar = leave

    progress.trades += 1
    count_trade(book, tally)
    tally.bars_held += trade.last_held - bar + 1
    if not LEAST_CASH < after < MOST_CASH and after > 0:
        progress.peak, progress.last_close = progress.peak / after, progress.last_close / after
        account.scale, account.cash = account.scale * after, 1.0


@inlined
def count_trade(book: Book, tally: Any) -> None:
    """The sums over trades, for the one that has just ended."""
    trade, scale = book.last_trade, book.account.scale
    tally.wins += trade.profit > 0
    tally.gross_profit += scale * greater(trade.profit, 0.0)
    tally.gross_loss += scale * greater(-trade.profit, 0.0)
    tally.trade_returns += trade.profit / book.position.equity_before
    tally.fees += scale * trade.fees
    tally.holding_cost += scale * trade.holding_cost


@inlined
def finish(account: Any, progress: Any, tally: Any) -> None:
    _add_last_exit(account.cash, progress, tally)
    _add_up(account, progress, tally)


@inlined
def finish_curve(
    account: Any, equity: Any, first: int, end: int, progress: Any, tally: Any
) -> None:
    """For a portfolio, from its equity at these closes. A ruin comes at the close after them."""
    _sum_returns(equity, 1.0, 0.0, first, end, floats_of(progress))
    _, progress.kept = _follow_drawdown(equity, 1.0, 0.0, first, end, 1.0, 1.0)
    if account.ruined:
        _add_return(tally, -1.0)
        progress.kept = 0.0
    _add_up(account, progress, tally)


@inlined
def _add_up(account: Any, progress: Any, tally: Any) -> None:
    lanes = floats_of(progress)
    tally.returns += add_up(load(lanes, 0))
    tally.squares += add_up(load(lanes, WIDTH))
    tally.downside_squares += add_up(load(lanes, 2 * WIDTH))
    tally.trades, tally.equity = account.trades, account.scale * account.cash
    tally.max_drawdown = 1 - progress.kept


@inlined
def _add_last_exit(equity: float, progress: Any, tally: Any) -> None:
    """Count the close at which the last exit's equity stood."""
    _add_return(tally, equity / progress.last_close - 1)
    _see_equity(progress, equity, equity)
    progress.last_close = equity


@inlined
def _see_equity(progress: Any, least: float, most: float) -> None:
    """For closes whose order does not matter."""
    progress.kept = lesser(progress.kept, least / progress.peak)
    progress.peak = greater(progress.peak, most)


@inlined
def _add_return(tally: Any, change: float) -> None:
    fall = lesser(change, 0.0)
    tally.returns += change
    tally.squares += change * change
    tally.downside_squares += fall * fall


@inlined
def _sum_returns(
    close: Any, side: float, base: float, begin: int, end: int, lanes: Any
) -> tuple[float, float]:
    """Add the returns from each of these closes to the next, and give the worst and the best."""
    offset, zero, final = spread(side * base), spread(0.0), spread(close[end - 1])
    rest = end - 1 - (end - 1 - begin) % WIDTH
    tail = advance(close, rest)
    before = load_some(tail, 0, 0, end - rest, final)
    changes = (load_some(tail, 1, 0, end - rest, final) - before) / (offset + before)
    falls = lower(changes, zero)
    totals, squares = load(lanes, 0) + changes, load(lanes, WIDTH) + changes * changes
    downsides, lows, highs = load(lanes, 2 * WIDTH) + falls * falls, before, before
    for t in range(begin, rest, WIDTH):
        before = load(close, t)
        changes = (load(close, t + 1) - before) / (offset + before)
        falls = lower(changes, zero)
        totals += changes
        squares += changes * changes
        downsides += falls * falls
        lows, highs = lower(lows, before), higher(highs, before)
    lows, highs = lower(lows, _halves(lows, lows)), higher(highs, _halves(highs, highs))
    low, high = lesser(lane(lows, 0), lane(lows, 1)), greater(lane(highs, 0), lane(highs, 1))
    at_low, at_high = side * low, side * high
    store(lanes, 0, totals)
    store(lanes, WIDTH, squares)
    store(lanes, 2 * WIDTH, downsides)
    return lesser(at_low, at_high), greater(at_low, at_high)


@inlined
def _order_matters(least: float, most: float, peak: float, kept: float) -> bool:
    """Whether some closes may hold both a new peak and a deep enough fall."""
    return (most > peak) & (least <= most * kept)


@routine
def _extremes(close: Any, side: float, begin: int, end: int) -> tuple[float, float]:
    least = most = side * close[begin]
    for t in range(begin, end):
        least, most = lesser(least, side * close[t]), greater(most, side * close[t])
    return least, most


@routine
def _follow_drawdown(
    close: Any, side: float, base: float, begin: int, end: int, peak: float, kept: float
) -> tuple[float, float]:
    """Carry the peak, and the least share of it that was kept, over a trade's closes."""
    for start in range(begin, end, STRETCH):
        stop = min(start + STRETCH, end)
        least, most = _extremes(close, side, start, stop)
        least, most = base + least, base + most
        if not _order_matters(least, most, peak, kept):
            peak, kept = max(peak, most), min(kept, least / peak)
            continue
        for t in range(start, stop):
            worth = base + side * close[t]
            peak = max(peak, worth)
            kept = min(kept, worth / peak)
    return peak, kept
