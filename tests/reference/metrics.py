"""Every metric, from the equity curve and the list of trades. An undefined one is None."""

import math
from itertools import accumulate, pairwise

from tests.reference.account import NANOSECONDS_A_YEAR
from tests.reference.indicators import deviation, mean


def measure(account, bars, first, last):
    exposed = sum(trade.bars_held for trade in account.trades)
    span = bars["time"][last] - bars["time"][first]
    return _measure(account, span, exposed, _buy_and_hold(account, bars, first, last))


def measure_portfolio(account):
    held = [_buy_and_hold(account, s.bars, s.first, s.last) for s in account.symbols]
    span = account.times[-1] - account.times[0]
    return _measure(account, span, account.bars_exposed, sum(held) / len(held))


def _measure(account, nanoseconds, bars_exposed, buy_and_hold):
    equity, trades = account.equity, account.trades
    years = nanoseconds / NANOSECONDS_A_YEAR
    returns = [now / before - 1 if before else 0.0 for before, now in pairwise(equity)]
    profits = [trade.profit for trade in trades]
    capital = account.capital  # a fill at the first close has already cost something
    peaks = list(accumulate(equity, max, initial=capital))[1:]
    drawdown = max(1 - value / peak for value, peak in zip(equity, peaks, strict=True))
    cagr = _yearly_growth(equity[-1] / capital, years)

    sharpe = sortino = None
    if (count := len(returns)) >= 2:
        yearly_mean = mean(returns) * math.sqrt(count / years)
        sharpe = _ratio(yearly_mean, deviation(returns) * math.sqrt(count / (count - 1)))
        sortino = _ratio(yearly_mean, math.sqrt(mean([min(r, 0.0) ** 2 for r in returns])))
    return {
        "trades": len(trades),
        "total_return": equity[-1] / capital - 1,
        "max_drawdown": drawdown,
        "sharpe": sharpe,
        "cagr": cagr,
        "sortino": sortino,
        "calmar": _ratio(cagr, drawdown),
        "win_rate": _ratio(sum(profit > 0 for profit in profits), len(trades)),
        "profit_factor": _ratio(sum(max(p, 0) for p in profits), sum(max(-p, 0) for p in profits)),
        "mean_trade": _ratio(sum(t.profit / t.equity_before for t in trades), len(trades)),
        "exposure": _ratio(bars_exposed, len(returns)),
        "fees": sum(trade.fees for trade in trades) / capital,
        "holding_cost": sum(trade.holding_cost for trade in trades) / capital,
        "buy_and_hold": buy_and_hold,
    }


def _ratio(top, bottom):
    return None if top is None or bottom == 0 else top / bottom


def _yearly_growth(growth, years):
    try:
        return growth ** (1 / years) - 1
    except (OverflowError, ZeroDivisionError):
        return None


def _buy_and_hold(account, bars, first, last):
    trading = [t for t in range(first + 1, last + 1) if not bars["halted"][t]]
    if not trading:
        return 0.0
    units = 1 / (bars["open"][trading[0]] * (1 + account.slippage) * (1 + account.taker_fee))
    return units * bars["close"][last] * (1 - account.slippage) * (1 - account.taker_fee) - 1
