"""Adds each trade that the broker closes to the tally: its result, its returns and its drawdown.

At each close that it is open, a trade has an equity of `base + side * mark` for each of its units.
The closes are summed a whole trade at a time, so the sums do not depend on which bars were skipped.
"""

from typing import Any, NamedTuple

from backtest.broker.state import Terms
from backtest.engines.numba.intrinsics import advance, greater, inlined, lesser, routine
from backtest.engines.numba.market import Prices
from backtest.engines.numba.simd import WIDTH, add_up, higher, lane, load, load_some, lower, spread

STRETCH = 64  # closes whose drawdown is followed in one step


class Sums(NamedTuple):
    returns: float
    squares: float
    downside_squares: float
    least: float  # the trade's worth at its worst close and its best
    most: float


@inlined
def add_trade(terms: Terms, prices: Prices, trade: Any, progress: Any, tally: Any) -> None:
    side, bar, leave = float(trade.direction), trade.entry_bar, trade.exit_bar
    stake, growth, profit = trade.stake, trade.growth, trade.equity_after - trade.equity_before
    if bar > progress.exit_bar:
        _add_last_exit(progress, tally)
    peak, worth = progress.peak * stake, growth * stake
    if leave > bar:
        marks = prices.short_marks if side < 0 else prices.long_marks
        rate = terms.short_rate if side < 0 else terms.long_rate
        entered = stake - trade.entry_price * trade.entry_fee
        entry_mark = side * trade.entry_price - rate * prices.at_open[bar]
        base = entered - entry_mark
        sums = _sum_returns(marks, side, base, bar, leave)
        if _order_matters(sums.least, sums.most, peak, progress.kept):
            peak, progress.kept = _follow_drawdown(
                marks, side, base, bar, leave, peak, progress.kept
            )
        else:
            progress.kept = lesser(progress.kept, sums.least / peak)
            peak = greater(peak, sums.most)
        # From the entry's mark and not from `base`, so that an unchanged price returns exactly 0.
        first = entered + (side * marks[bar] - entry_mark)
        final = entered + (side * marks[leave - 1] - entry_mark)
        _add_return(tally, progress.exit_step * first / stake - 1)
        tally.returns += sums.returns
        tally.squares += sums.squares
        tally.downside_squares += sums.downside_squares
        progress.exit_step = worth / final
    else:
        progress.exit_step *= growth
    progress.exit_bar, progress.peak = leave, peak / worth

    tally.trades += 1
    tally.wins += growth > 1
    tally.gross_profit += greater(profit, 0.0)
    tally.gross_loss += greater(-profit, 0.0)
    tally.trade_returns += growth - 1
    tally.bars_held += trade.last_held - bar + 1
    tally.fees += trade.fees
    tally.holding_cost += trade.holding_cost
    tally.equity = trade.equity_after


@inlined
def finish(progress: Any, tally: Any) -> None:
    _add_last_exit(progress, tally)
    tally.max_drawdown = 1 - progress.kept


@inlined
def _add_last_exit(progress: Any, tally: Any) -> None:
    """Count the close at which the last exit's equity stood."""
    _add_return(tally, progress.exit_step - 1)
    progress.kept = lesser(progress.kept, 1 / progress.peak)
    progress.exit_step, progress.peak = 1.0, greater(progress.peak, 1.0)


@inlined
def _add_return(tally: Any, change: float) -> None:
    fall = lesser(change, 0.0)
    tally.returns += change
    tally.squares += change * change
    tally.downside_squares += fall * fall


@inlined
def _sum_returns(close: Any, side: float, base: float, begin: int, end: int) -> Sums:
    """Over the returns from each of these closes to the next. There is at least one close."""
    offset, zero, final = spread(side * base), spread(0.0), spread(close[end - 1])
    rest = end - 1 - (end - 1 - begin) % WIDTH
    tail = advance(close, rest)
    before = load_some(tail, 0, 0, end - rest, final)
    changes = (load_some(tail, 1, 0, end - rest, final) - before) / (offset + before)
    falls = lower(changes, zero)
    totals, squares, downsides, lows, highs = (
        changes,
        changes * changes,
        falls * falls,
        before,
        before,
    )
    for t in range(begin, rest, WIDTH):
        before = load(close, t)
        changes = (load(close, t + 1) - before) / (offset + before)
        falls = lower(changes, zero)
        totals += changes
        squares += changes * changes
        downsides += falls * falls
        lows, highs = lower(lows, before), higher(highs, before)
    low = lesser(lesser(lane(lows, 0), lane(lows, 2)), lesser(lane(lows, 1), lane(lows, 3)))
    high = greater(greater(lane(highs, 0), lane(highs, 2)), greater(lane(highs, 1), lane(highs, 3)))
    at_low, at_high = base + side * low, base + side * high
    least, most = lesser(at_low, at_high), greater(at_low, at_high)
    return Sums(add_up(totals), add_up(squares), add_up(downsides), least, most)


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
