"""Entry orders and a moving stop give the trades of backtesting.py, but for three named rules.

docs/trading.md has the rules, under "Against backtesting.py".
"""

from collections import Counter
from typing import NamedTuple

import backtesting
import numpy as np
import pandas as pd
import pytest

from evobt import Long, Short
from tests.backtest.support import backtest, make_candles, real_candles, rules_of
from tests.conftest import ROOT

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*contingent SL/TP order", "ignore:Some trades remain open"),
    pytest.mark.filterwarnings("ignore:DatetimeIndex.dayofweek"),
    pytest.mark.parametrize("sign", [1, -1], ids=["long", "short"]),
]
each_order = pytest.mark.parametrize("order", ["stop", "limit"])

HELD = 4
PRICES = ("open", "high", "low", "close")


class Trade(NamedTuple):
    entry_price: float
    exit_bar: int
    exit_price: float


@pytest.fixture(scope="module", params=["daily", "intraday"])
def bars(request):
    """The built-in S&P 500, and real hourly bars if they lie beside the checkout."""
    hourly = ROOT.parent / "shared" / "data" / "SPY-1h.csv.gz"
    intraday = hourly if hourly.is_file() else "demo:edge"
    candles = real_candles("demo:sp500" if request.param == "daily" else intraday)
    return pd.DataFrame({name: candles.columns[name][-2000:] for name in PRICES})


def our_trades(plan, sign):
    """By entry bar. A plan has the bars, a `signal`, and a column for each level that it uses."""
    levels = [name for name in plan if name not in (*PRICES, "signal")]
    held = None if "moving_stop" in plan else HELD

    def position(self, bars):
        parts = {name: bars._column(name) for name in levels}
        return (Long if sign > 0 else Short)(bars._column("signal") > 0, max_bars=held, **parts)

    # The peer's first decision comes at the second close.
    candles = make_candles(dict(plan.assign(signal=plan.signal & (plan.index > 0))))
    result = backtest("numba", rules_of(position), candles)
    bar = result.equity.index.get_loc
    return {
        bar(t.entry_time): Trade(t.entry_price, bar(t.exit_time), t.exit_price)
        for t in result.trades.itertuples()
        if t.reason != "end"
    }


def their_trades(plan, sign):
    rows = plan.to_dict("records")

    class Peer(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            row, free = rows[len(self.data) - 1], not self.trades
            for waiting in self.orders:
                if not waiting.is_contingent:
                    waiting.cancel()
            for trade in self.trades:
                if "moving_stop" in row:
                    trade.sl = (max if sign > 0 else min)(trade.sl, row["moving_stop"])
                elif free := len(self.data) - trade.entry_bar >= HELD:
                    trade.sl = trade.tp = None  # or they would be served before the open
                    trade.close()
            if free and row["signal"]:
                (self.buy if sign > 0 else self.sell)(
                    size=1,
                    stop=row.get("enter_stop"),
                    limit=row.get("enter_limit"),
                    sl=row.get("stop", row.get("moving_stop")),
                    tp=row.get("target"),
                )

    frame = plan[list(PRICES)].rename(columns=str.title)
    frame.index = pd.date_range("2024-01-01", periods=len(frame))
    trades = backtesting.Backtest(frame, Peer, cash=1e9).run()["_trades"]
    return {t.EntryBar: Trade(t.EntryPrice, t.ExitBar, t.ExitPrice) for t in trades.itertuples()}


def order_price(bars, sign, order):
    return bars.high if (sign > 0) == (order == "stop") else bars.low


def bracketed(bars, sign, order, signal, reach):
    price = order_price(bars, sign, order)
    levels = {"stop": price - sign * reach, "target": price + sign * reach}
    return bars.assign(signal=signal, **{f"enter_{order}": price}, **levels)


def usual_range(bars):
    return (bars.high - bars.low).median()


@each_order
def test_entry_orders_give_the_same_trades(bars, sign, order):
    price = order_price(bars, sign, order)
    plan = bars.assign(signal=bars.close > bars.open, **{f"enter_{order}": price})
    ours = our_trades(plan, sign)
    assert ours == their_trades(plan, sign)
    at_its_price = Counter(trade.entry_price == price[bar - 1] for bar, trade in ours.items())
    assert at_its_price[True] > 50
    assert at_its_price[False] or (bars.open == bars.close.shift())[1:].all()  # gaps


def test_a_moving_stop_gives_the_same_trades(bars, sign):
    level = bars.close - sign * 1.5 * usual_range(bars)
    plan = bars.assign(signal=bars.close > bars.open, moving_stop=level)
    ours = our_trades(plan, sign)
    assert ours == their_trades(plan, sign)
    assert sum(sign * (t.exit_price - level[bar - 1]) > 0 for bar, t in ours.items()) > 50


@each_order
def test_orders_with_a_stop_and_a_target_differ_only_by_the_named_rules(bars, sign, order):
    # Signals lie far enough apart that one trade's course cannot change the next.
    signal = (bars.index % (HELD + 2) == 1) & (bars.index < len(bars) - HELD - 2)
    plan = bracketed(bars, sign, order, signal, usual_range(bars))
    ours, theirs = our_trades(plan, sign), their_trades(plan, sign)
    assert ours.keys() == theirs.keys()
    found = Counter(name_rule(plan, sign, bar, ours[bar], theirs[bar]) for bar in ours)
    assert found["same"] > 50
    assert found["the stop guards the fill's bar"] > 0


def name_rule(plan, sign, entry_bar, ours, theirs):
    """Why two trades differ. It fails unless the bars bear the rule out."""
    assert ours.entry_price == theirs.entry_price
    if ours == theirs:
        return "same"
    # Signed, so that higher is better on either side.
    stop, target = sign * plan.loc[entry_bar - 1, ["stop", "target"]]
    open_, *extremes, close = sign * plan.loc[ours.exit_bar, list(PRICES)]
    fill, leaving, worst = sign * ours.entry_price, sign * ours.exit_price, min(extremes)
    if theirs.exit_bar == ours.exit_bar:
        assert worst <= stop == sign * theirs.exit_price
        assert leaving == open_ >= target
        return "the open comes first"
    assert ours.exit_bar == entry_bar < theirs.exit_bar
    if leaving <= stop:
        assert worst <= leaving == min(stop, fill)
        return "the stop guards the fill's bar"
    assert target <= (max(extremes) if fill == open_ else close)
    assert leaving == max(target, fill)
    return "a proven target counts on the fill's bar"


@pytest.mark.parametrize(
    ("order", "lines", "ours", "theirs"),
    [
        ("stop", [(100, 102, 90, 100), (100, 110, 100, 100)], (2, 96), (3, 106)),
        ("limit", [(100, 100, 90, 100), (100, 110, 100, 100)], (2, 94), (3, 104)),
        ("limit", [(100, 106, 98, 105), (105, 105, 105, 105)], (2, 104), (3, 105)),
        ("stop", [(100, 102, 100, 101), (110, 110, 90, 100)], (3, 110), (3, 96)),
    ],
    ids=["stop after a stop order", "stop after a limit", "proven target", "open first"],
)
def test_each_difference_in_a_few_candles(sign, order, lines, ours, theirs):
    rows = np.array([(100, 101, 99, 100)] * 2 + lines + [(100,) * 4], dtype=float)
    bars = pd.DataFrame(rows if sign > 0 else 200 - rows[:, [0, 2, 1, 3]], columns=PRICES)
    plan = bracketed(bars, sign, order, bars.index == 1, 5)
    for trades, (bar, price) in ((our_trades, ours), (their_trades, theirs)):
        assert trades(plan, sign)[2][1:] == (bar, 100 + sign * (price - 100))
