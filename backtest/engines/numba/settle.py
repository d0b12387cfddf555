"""A finished trade's part in the tally.

Each trade is worked out on an equity of 1 and then compounded, so a long run of losses cannot round
to ruin.
"""

import math
from typing import Any

from backtest.engines.numba.exits import BY_RUIN, BY_TIME, INF, Exit, exit_terms
from backtest.engines.numba.intrinsics import greater, inlined, lesser, select
from backtest.engines.numba.layout import ENTRY_PRICE, SIZE, STOP, TARGET
from backtest.engines.numba.market import Prices, Setup
from backtest.engines.numba.returns import Sums, follow_drawdown, order_matters, sum_returns
from backtest.records import Records


@inlined
def _add_return(tally: Any, change: float) -> None:
    fall = lesser(change, 0.0)
    tally.returns += change
    tally.squares += change * change
    tally.downside_squares += fall * fall


@inlined
def _add_trade(tally: Any, growth: float, fees: float, holding: float, bars: int) -> None:
    tally.trades += 1
    tally.wins += growth > 1
    tally.gross_profit += tally.equity * greater(growth - 1, 0.0)
    tally.gross_loss += tally.equity * greater(1 - growth, 0.0)
    tally.trade_returns += growth - 1
    tally.bars_held += bars
    tally.fees += tally.equity * fees
    tally.holding_cost += tally.equity * holding
    tally.equity *= growth


@inlined
def mark_last_exit(account: Any, tally: Any) -> None:
    """Count the close at which the last exit's equity stood."""
    _add_return(tally, account.exit_step - 1)
    account.kept = lesser(account.kept, 1 / account.peak)
    account.exit_step, account.peak = 1.0, greater(account.peak, 1.0)


@inlined
def settle(
    setup: Setup, prices: Prices, account: Any, levels: Any, end: Exit, tally: Any, trades: Records
) -> bool:
    """Book the account's trade, and say whether any equity is left."""
    side, bar, entry_price = float(account.side), account.signal + 1, levels[ENTRY_PRICE]
    if bar > account.exit_bar:
        mark_last_exit(account, tally)

    # For each unit traded there is `stake` of equity, which is then `base + side * marks`.
    marks = prices.short_marks if side < 0 else prices.long_marks
    rate = select(side < 0, setup.short_rate, setup.long_rate)
    cost = entry_price * (1 + account.entry_fee)
    cash = (cost / levels[SIZE] - cost) + entry_price * (1 - side)
    # Rounded as its worth will be, so that a trade that breaks even is no win and no loss.
    stake = (cash + side * entry_price) + (cost - entry_price)
    base = cash + rate * prices.at_open[bar]

    peak, leave = account.peak * stake, end.last_held + (end.reason <= BY_TIME)
    sums = Sums(0.0, 0.0, 0.0, 0.0, 0.0)
    while leave > bar:  # a second time only for the closes before a ruin
        sums, ruin = sum_returns(marks, side, base, bar, leave), leave
        if order_matters(sums.least, sums.most, peak, account.kept):
            ruin, peak, account.kept = follow_drawdown(
                marks, side, base, bar, leave, peak, account.kept
            )
        else:
            account.kept = lesser(account.kept, sums.least / peak)
            peak = greater(peak, sums.most)
        if ruin == leave:
            break
        end, leave = Exit(ruin, BY_RUIN, 0.0, INF), ruin

    leave, price, exit_fee = exit_terms(setup, prices, account.side, end)
    accrued = prices.at_open if leave > end.last_held else prices.at_close
    holding = rate * (accrued[leave] - prices.at_open[bar])
    worth = cash + side * price - exit_fee * price - holding
    worth = select(end.reason == BY_RUIN, 0.0, greater(worth, 0.0))
    growth = worth / stake
    if leave > bar:
        _add_return(tally, account.exit_step * (base + side * marks[bar]) / stake - 1)
        tally.returns += sums.returns
        tally.squares += sums.squares
        tally.downside_squares += sums.downside_squares
        account.exit_step = worth / (base + side * marks[leave - 1])
    else:
        account.exit_step *= growth
    account.exit_bar = leave

    if tally.trades < len(trades):
        record = trades[int(tally.trades)]
        record.direction, record.reason = account.side, end.reason if worth > 0 else BY_RUIN
        record.entry_bar, record.last_held, record.exit_bar = bar, end.last_held, leave
        record.entry_price, record.exit_price = entry_price, price
        record.stop = levels[STOP] if abs(levels[STOP]) < INF else math.nan
        record.target = levels[TARGET] if abs(levels[TARGET]) < INF else math.nan
        record.size, record.entry_fee, record.exit_fee = levels[SIZE], account.entry_fee, exit_fee
        record.equity_before, record.equity_after = tally.equity, tally.equity * growth
    fees = (account.entry_fee * entry_price + exit_fee * price) / stake
    _add_trade(tally, growth, fees, holding / stake, end.last_held - account.signal)
    if worth == 0:
        account.kept = 0.0
        return False
    account.peak = peak / worth
    return True
