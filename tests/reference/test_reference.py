"""The reference is itself checked: against golden backtests, and for what it calls a tie."""

from bisect import bisect_left

import pandas as pd
import pytest

from tests.backtest.support import plain_bars, read_golden
from tests.reference.expressions import Evaluation
from tests.reference.metrics import measure
from tests.reference.ties import first_doubt, three_ways
from tests.reference.trading import Side, trade

HISTORY = 2500  # bars kept before a window: enough for every average to forget its start


def seller_exhaustion():
    atr = ("sma", ("true_range", "bars"), "atr_window")
    downtrend = ("lt", ("ema", "close", "ema_fast"), ("ema", "close", "ema_slow"))
    heavy = ("gt", ("zscore", "volume", "z_window"), "vol_z")
    wide = ("gt", ("zscore", atr, "z_window"), "tr_z")
    absorbed = ("gt", ("truediv", ("sub", "close", "low"), ("sub", "high", "low")), "cloc_min")
    swing = ("highest", ("ago", "high", "fib_confirm"), "fib_lookback")
    side = Side(
        1,
        enter=("and", ("and", downtrend, heavy), ("and", wide, absorbed)),
        stop=("sub", "low", ("mul", "stop_atr", atr)),
        target=("add", "low", ("mul", "fib_level", ("sub", swing, "low"))),
        max_bars="max_hold",
    )
    return [side]


def ema_cross():
    means = ("ema", "close", "fast"), ("ema", "close", "slow")
    up, down = ("crosses_above", *means), ("crosses_below", *means)
    return [Side(1, enter=up, exit=down), Side(-1, enter=down, exit=up)]


def rsi_reversion():
    rsi, atr = ("rsi", "close", "rsi_window"), ("atr", "bars", "atr_window")
    return [
        Side(
            direction,
            enter=(beyond, rsi, (away, 50, "band")),
            exit=(back, rsi, 50),
            stop=(away, "close", ("mul", "stop_atr", atr)),
            target=(towards, "close", ("mul", "target_atr", atr)),
            max_bars="max_hold",
        )
        for direction, beyond, back, away, towards in (
            (1, "lt", "gt", "sub", "add"),
            (-1, "gt", "lt", "add", "sub"),
        )
    ]


def breakout():
    breaks_out = ("gt", "close", ("highest", ("ago", "high", 1), "channel"))
    uptrend = ("gt", "close", ("sma", "close", "trend"))
    trail = ("mul", "trail_atr", ("atr", "bars", "atr_window"))
    return [Side(1, enter=("and", breaks_out, uptrend), trail=trail)]


@pytest.mark.parametrize(
    ("strategy", "case"),
    [
        (seller_exhaustion, "ADAUSDT-15m-2024-12-01-1"),
        (ema_cross, "SPY-1h-2019-01-01-1"),
        (rsi_reversion, "SPY-1h-2019-01-01-1"),
        (rsi_reversion, "SPX-1d-2003-01-01-1"),
        (breakout, "SPY-1h-2019-01-01-2"),
    ],
)
def test_reference_reproduces_a_golden_backtest(shared, strategy, case):
    golden, candles = read_golden(shared, f"{strategy.__name__}-{case}")
    bars = plain_bars(candles)
    first = bisect_left(bars["time"], pd.Timestamp(golden["from"]).value)
    stop = bisect_left(bars["time"], (pd.Timestamp(golden["to"]) + pd.Timedelta(days=1)).value)
    skipped = max(0, first - HISTORY)
    bars = {name: values[skipped:stop] for name, values in bars.items()}
    window = first - skipped, stop - 1 - skipped

    costs = {name: golden[name] for name in ("fee_bp", "slippage_bp")}
    account = trade(strategy(), Evaluation(bars, golden["params"]), *window, **costs)

    def time(bar):
        return f"{pd.Timestamp(bars['time'][bar]).isoformat()}Z"

    assert [
        {
            "side": "long" if t.units > 0 else "short",
            "entry_time": time(t.entry_bar),
            "entry_price": pytest.approx(t.entry_price, rel=1e-8),
            "exit_time": time(t.exit_bar),
            "exit_price": pytest.approx(t.exit_price, rel=1e-8),
            "reason": t.reason,
        }
        for t in account.trades
    ] == golden["trades"]
    metrics = measure(account, bars, *window)
    assert {name: metrics[name] for name in golden["metrics"]} == pytest.approx(
        golden["metrics"], rel=1e-8
    )


@pytest.mark.parametrize(
    ("tree", "closes", "doubt"),
    [
        pytest.param(("gt", "close", ("sma", "close", 3)), [9, 5, 1, 3, 7], 3, id="on a mean"),
        pytest.param(("gt", "close", ("sma", "close", 2)), [0.1] * 5, 5, id="constant window"),
        pytest.param(("ge", "close", ("highest", "close", 2)), [1, 2, 2, 3, 3], 5, id="exact"),
        pytest.param(("zscore", ("rsi", "close", 2), 2), [1, 3, 2, 4, 4, 5], 4, id="noise"),
    ],
)
def test_only_what_rounding_decides_is_in_doubt(tree, closes, doubt):
    assert first_doubt([tree], three_ways({"close": closes}, {})) == doubt
