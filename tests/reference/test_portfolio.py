"""The reference's portfolio is itself checked, against the golden accounts."""

import json
from bisect import bisect_left

import pandas as pd
import pytest

from tests.backtest.support import plain_bars, real_candles
from tests.reference.expressions import Evaluation, together
from tests.reference.metrics import measure_portfolio
from tests.reference.portfolio import trade_portfolio
from tests.reference.rungs import Rung
from tests.reference.trading import Side

HISTORY = 600  # bars kept before a window: enough for every average to forget its start
COLUMNS = {"EURUSD": {"extra": ("spread",)}}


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


def turtle():
    atr = ("atr", "bars", 20)
    unit, sides = ("at_signal", atr), []
    for d, edge, back in (
        (1, ("highest", "high", "channel"), ("lt", "close", ("ago", ("lowest", "low", 20), 1))),
        (-1, ("lowest", "low", "channel"), ("gt", "close", ("ago", ("highest", "high", 20), 1))),
    ):
        steps = (("add", "trade.first_price", ("mul", d * k / 2, unit)) for k in (1, 2, 3))
        side = Side(
            d,
            enter=("gt", ("mul", d, ("sub", "close", ("sma", "close", 200))), 0),
            enter_stop=("add", edge, ("mul", d * 0.1, atr)),
            exit=back,
            stop=("sub", edge, ("mul", d * 1.9, atr)),
            moving_stop=("sub", "trade.last_price", ("mul", d * 2, unit)),
            rungs=tuple(Rung("add", stop=step) for step in steps),
            risk="risk",
            max_leverage=2,
            priority=("truediv", ("neg", ("abs", ("sub", edge, "close"))), atr),
        )
        sides.append(side)
    return sides


def safety_orders():
    def below(price, steps):
        return "mul", price, ("sub", 1, ("mul", steps, "step"))

    side = Side(
        1,
        enter=("lt", ("rsi", "close", 14), 35),
        enter_limit=("mul", "close", 0.99871),
        stop=below("close", 6),
        rungs=tuple(Rung("add", 1.5**k, limit=below("trade.first_price", k)) for k in (1, 2, 3)),
        moving_target=("mul", "trade.entry_price", ("add", 1, "profit")),
        size=0.06,
    )
    return [side]


def scale_out():
    risk = ("mul", "room", ("atr", "bars", 14))
    one, two = ("at_signal", risk), ("mul", 2, ("at_signal", risk))
    side = Side(
        1,
        enter=("gt", "close", ("ago", ("highest", "high", "channel"), 1)),
        stop=("sub", "close", risk),
        trail=("mul", 3, risk),
        rungs=(
            Rung("reduce", 0.5, limit=("add", "trade.entry_price", one)),
            Rung("reduce", 0.25, limit=("add", "trade.entry_price", two)),
            Rung("reduce", 0.25, when=("ge", "trade.bars", 30)),
        ),
        moving_stop=("sub", "trade.entry_price", ("where", ("gt", "trade.reductions", 0), 0, two)),
        risk=0.01,
    )
    return [side]


def rsi2():
    rsi = ("rsi", "close", 2)
    side = Side(
        1,
        enter=("and", ("lt", rsi, "level"), ("gt", "close", ("sma", "close", 200))),
        exit=("gt", "close", ("sma", "close", 5)),
        rungs=(Rung("add", when=("lt", "trade.profit", -0.01)),),
        max_bars=10,
        size=0.25,
        priority=("neg", rsi),
        fill="close",
    )
    return [side]


def cautious():
    z, room = ("zscore", "close", "window"), ("mul", 4, ("atr", "bars", 24))
    rested = ("or", ("lt", "last_trade.losing_streak", 3), ("ge", "last_trade.bars_ago", 100))
    lots = ("where", ("gt", "account.drawdown", 0.03), 0.25, 0.5)
    return [
        Side(1, ("and", ("lt", z, -2), rested), ("gt", z, 0), ("sub", "close", room), units=lots),
        Side(-1, ("and", ("gt", z, 2), rested), ("lt", z, 0), ("add", "close", room), units=lots),
    ]


GOLDEN = {
    "basket-coins": basket,
    "basket-stocks": basket,
    "cautious-euro": cautious,
    "pair-coins": pair,
    "rotation-coins": rotation,
    "rotation-stocks": rotation,
    "rsi2-stocks": rsi2,
    "safety-orders-coins": safety_orders,
    "safety-orders-one": safety_orders,
    "scale-out-one": scale_out,
    "scale-out-stocks": scale_out,
    "turtle-gold-and-euro": turtle,
    "turtle-stocks": turtle,
}


@pytest.mark.parametrize("case", GOLDEN)
def test_reference_reproduces_a_golden_account(shared, case):
    golden = json.loads((shared / "golden-account" / f"{case}.json").read_text(encoding="utf-8"))
    start = pd.Timestamp(golden["from"]).value
    end = (pd.Timestamp(golden["to"]) + pd.Timedelta(days=1)).value - 1
    universe = {}
    for name, file in golden["data"].items():
        candles = real_candles(shared / "data" / file, **COLUMNS.get(name, {}))
        first, stop = (bisect_left(candles.times, time) for time in (start, end))
        bars = plain_bars(candles.take(slice(max(0, first - HISTORY), stop)))
        bars["month"] = pd.DatetimeIndex(bars["time"]).month.tolist()
        universe[name] = Evaluation(bars, golden["params"])

    slots = golden["params"].get("slots", len(universe))
    options = {"max_positions": slots, "fee_bp": 5, "slippage_bp": 5} | golden["options"]
    account = trade_portfolio(GOLDEN[case](), together(universe), start, end, **options)

    def stamp(time):
        return f"{pd.Timestamp(time).isoformat()}Z"

    assert [
        {
            "symbol": symbol.name,
            "side": "long" if trade.direction > 0 else "short",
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
