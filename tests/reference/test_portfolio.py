"""The reference's portfolio is itself checked, against the golden portfolios."""

import json
from bisect import bisect_left

import pandas as pd
import pytest

from tests.backtest.support import plain_bars, real_candles
from tests.reference.expressions import Evaluation, together
from tests.reference.metrics import measure_portfolio
from tests.reference.portfolio import trade_portfolio
from tests.reference.trading import Side

HISTORY = 600  # bars kept before a window: enough for every average to forget its start


def basket():
    rsi, atr = ("rsi", "close", "window"), ("atr", "bars", "window")
    return [
        Side(
            direction,
            enter=(beyond, rsi, (away, 50, "band")),
            exit=(back, rsi, 50),
            stop=(away, "close", ("mul", 3, atr)),
            target=(towards, "close", ("mul", 4, atr)),
            max_bars=48,
            priority=("mul", direction, ("sub", 50, rsi)),
        )
        for direction, beyond, back, away, towards in (
            (1, "lt", "gt", "sub", "add"),
            (-1, "gt", "lt", "add", "sub"),
        )
    ]


def rotation():
    momentum = ("sub", ("truediv", "close", ("ago", "close", "lookback")), 1)
    new_month = ("ne", "month", ("ago", "month", 1))
    leads = ("and", ("le", ("cross_rank", momentum), "slots"), ("gt", momentum, 0))
    lags = ("invert", leads)
    return [Side(1, ("and", new_month, leads), exit=("and", new_month, lags), priority=momentum)]


def pair():
    price = ("log", "close")
    z = ("zscore", ("sub", price, ("cross_mean", price)), "window")
    return [
        Side(1, enter=("lt", z, ("neg", "width")), exit=("gt", z, 0)),
        Side(-1, enter=("gt", z, "width"), exit=("lt", z, 0)),
    ]


@pytest.mark.parametrize("strategy", [basket, pair, rotation])
def test_reference_reproduces_a_golden_portfolio(shared, strategy):
    path = shared / "golden-account" / f"{strategy.__name__}-coins.json"
    golden = json.loads(path.read_text(encoding="utf-8"))
    start = pd.Timestamp(golden["from"]).value
    end = (pd.Timestamp(golden["to"]) + pd.Timedelta(days=1)).value - 1
    universe = {}
    for name, file in golden["data"].items():
        candles = real_candles(shared / "data" / file)
        first, stop = (bisect_left(candles.times, time) for time in (start, end))
        bars = plain_bars(candles.take(slice(max(0, first - HISTORY), stop)))
        bars["month"] = pd.DatetimeIndex(bars["time"]).month.tolist()
        universe[name] = Evaluation(bars, golden["params"])

    options = {"max_positions": golden["params"].get("slots", 2), "fee_bp": 5, "slippage_bp": 5}
    account = trade_portfolio(strategy(), together(universe), start, end, **options)

    def stamp(time):
        return f"{pd.Timestamp(time).isoformat()}Z"

    assert [
        {
            "symbol": symbol.name,
            "side": "long" if trade.units > 0 else "short",
            "entry_time": stamp(symbol.bars["time"][trade.entry_bar]),
            "exit_time": stamp(symbol.bars["time"][trade.exit_bar]),
            "reason": trade.reason,
            "profit": pytest.approx(trade.profit, rel=0, abs=1e-9 * account.capital),
        }
        for symbol, trade in account.listed_trades()
    ] == golden["trades"]
    assert [
        deal._asdict()
        | {"time": stamp(deal.time)}
        | {name: pytest.approx(getattr(deal, name), 1e-8) for name in ("units", "price", "fee")}
        for deal in account.listed_deals()
    ] == golden["fills"]
    metrics = measure_portfolio(account)
    assert {name: metrics[name] for name in golden["metrics"]} == pytest.approx(
        golden["metrics"], rel=1e-8
    )
