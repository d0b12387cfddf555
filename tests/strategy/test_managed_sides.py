"""What `trade`, its ready-made levels and a side's size come to, against values worked by hand."""

import linecache
import math
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import Duration, Float, Int, Long, Short, Strategy, StrategyError, indicator, trade
from features.graph.node import Op, walk
from features.graph.numpy_ops import OPERATIONS
from ohlcv.timeframes import HOUR
from strategy.base import trace

NAN = math.nan
GENES = {"n": Int(0, 9, default=3), "x": Float(0.01, 0.2, default=0.1), "t": Duration("1h", "9h")}


def strategy_of(rules):
    return type("Example", (Strategy,), {**GENES, "rules": rules})


def side_of(kind, parts):
    """The side with the keywords that `parts(self, bars)` gives."""
    strategy = strategy_of(lambda self, bars: kind(**{"enter": True, **parts(self, bars)}))
    return trace(strategy, HOUR).sides[0]


def value(root, **given):
    """A node at one close, for a trade that entered at 100."""
    leaves = {"entry_price": 100, "best": 100, "bars": 1, "close": 100, "n": 3, "x": 0.1, **given}
    values = {}
    for node in walk([root]):
        if node.op is Op.CONST:
            values[node] = node.value
        elif not node.args:
            values[node] = np.asarray(leaves[node.name], dtype=float)
        else:
            with np.errstate(all="ignore"):
                values[node] = OPERATIONS[node.op](*(values[arg] for arg in node.args))
    return values[root].tolist()


def stop(kind, level, **given):
    return value(side_of(kind, lambda s, b: {"moving_stop": level(s, b)}).moving_stop, **given)


def target(kind, level, **given):
    return value(side_of(kind, lambda s, b: {"moving_target": level(s, b)}).moving_target, **given)


def near(expected):
    return pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("kind", "expected"), [(Long, [0, 0.1, -0.05]), (Short, [0, -0.1, 0.05])])
def test_profit_has_the_sides_sign_and_is_zero_at_the_fill(kind, expected):
    assert stop(kind, lambda s, b: trade.profit, bars=[0, 1, 2], close=[90, 110, 95]) == near(
        expected
    )


@pytest.mark.parametrize(("kind", "loses", "gains"), [(Long, 90, 104), (Short, 110, 96)])
def test_stop_loss_and_take_profit(kind, loses, gains):
    assert stop(kind, lambda s, b: trade.stop_loss(s.x), close=70) == near(loses)
    assert target(kind, lambda s, b: trade.take_profit(0.04), close=70) == near(gains)


@pytest.mark.parametrize(
    ("table", "percents"),
    [
        (lambda s: {0: 0.04, 2: 0.02, 4: 0}, [4, 4, 2, 2, 0, 0]),
        (lambda s: {"4h": -0.01, "0": 0.04, timedelta(hours=2): 0.02}, [4, 4, 2, 2, -1, -1]),
        (lambda s: {2: s.x}, [NAN, NAN, 10, 10, 10, 10]),
        (lambda s: {"40min": 0.01, "10min": 0.03, 0: 0.05}, [5, 1, 1, 1, 1, 1]),
        (lambda s: [(0, 0.04), (s.n, 0.02), (5, 0.01)], [4, 4, 4, 2, 2, 1]),
        (lambda s: [(0, 0.04), (s.n, 0.02), (1, 0.01)], [4, 1, 1, 2, 2, 2]),
    ],
    ids=["bars", "durations", "late start", "within one bar", "gene", "gene out of order"],
)
@pytest.mark.parametrize(("kind", "sign"), [(Long, 1), (Short, -1)])
def test_roi_takes_the_latest_row_that_has_begun(kind, sign, table, percents):
    levels = target(kind, lambda s, b: trade.roi(table(s)), bars=range(6))
    assert levels == near([100 + sign * percent for percent in percents])


@pytest.mark.parametrize(
    ("kind", "best", "locked"), [(Long, [124, 125, 150], 101), (Short, [76, 75, 50], 99)]
)
def test_break_even_starts_once_the_best_price_shows_the_profit(kind, best, locked):
    assert stop(kind, lambda s, b: trade.break_even(0.25), best=best) == near([NAN, 100, 100])
    levels = stop(kind, lambda s, b: trade.break_even(0.25, lock=0.01), best=best)
    assert levels == near([NAN, locked, locked])


@pytest.mark.parametrize(
    ("kind", "best", "levels"),
    [(Long, [120, 125, 150], [108, 112.5, 135]), (Short, [80, 75, 50], [88, 82.5, 55])],
)
def test_a_trailing_stop_stays_a_fraction_behind_the_best_price(kind, best, levels):
    assert stop(kind, lambda s, b: trade.trailing_stop(s.x), best=best) == near(levels)
    late = stop(kind, lambda s, b: trade.trailing_stop(s.x, after=0.25), best=best)
    assert late == near([NAN, *levels[1:]])


@pytest.mark.parametrize(
    ("kind", "levels"), [(Long, [93, 99, NAN, NAN]), (Short, [NAN, 103, 107, NAN])]
)
def test_follow_ignores_a_line_on_the_wrong_side_of_the_close(kind, levels):
    line = [95, 101, 105, NAN]
    assert stop(kind, lambda s, b: trade.follow(b.open, gap=2), open=line) == near(levels)


@pytest.mark.parametrize(("kind", "stops", "targets"), [(Long, 2, 1), (Short, 1, 2)])
def test_of_several_levels_the_tightest_that_is_present_counts(kind, stops, targets):
    given = {"high": [1, 2, NAN, 4, NAN], "low": [2, 1, 3, NAN, NAN]}
    assert stop(kind, lambda s, b: (b.high, b.low), **given) == near([stops, stops, 3, 4, NAN])
    levels = target(kind, lambda s, b: [b.high, b.low], **given)
    assert levels == near([targets, targets, 3, 4, NAN])


RISK = {"risk": 0.01, "max_leverage": 3}


@pytest.mark.parametrize(
    ("parts", "long", "short"),
    [
        (lambda s, b, d: {"size": 0.5}, 0.5, 0.5),
        (lambda s, b, d: {"size": s.n}, 1, 1),
        (lambda s, b, d: {"size": s.n, "max_leverage": 2}, 2, 2),
        (lambda s, b, d: {"max_leverage": s.x}, 0.1, 0.1),
        (lambda s, b, d: {"risk": s.x, "stop": b.close - 20 * d}, 0.5, 0.5),
        (lambda s, b, d: {"risk": s.x, "stop": b.close - d}, 1, 1),
        (lambda s, b, d: {**RISK, "stop": b.close - d / 10}, 3, 3),
        (lambda s, b, d: {**RISK, "stop": b.close - 5 * d, "trail": 2}, 0.5, 0.5),
        (lambda s, b, d: {**RISK, "trail": 5, "moving_stop": trade.stop_loss(0.04)}, 0.25, 0.25),
        (lambda s, b, d: {**RISK, "trail": 5, "moving_stop": trade.break_even(0.1)}, 0.2, 0.2),
        (lambda s, b, d: {**RISK, "moving_stop": trade.at_signal(b.close) - 2 * d}, 0.5, 0.5),
        (lambda s, b, d: {**RISK, "moving_stop": trade.break_even(0.1)}, NAN, NAN),
        (lambda s, b, d: {"risk": -b.close / 1000, "moving_stop": b.close + d}, NAN, NAN),
        (lambda s, b, d: {**RISK, "trail": 2, "enter_stop": 110}, 0.55, 0.5),
        (lambda s, b, d: {**RISK, "trail": 2, "enter_stop": 90}, 0.5, 0.45),
        (lambda s, b, d: {**RISK, "trail": 2, "enter_limit": 110}, 0.5, 0.55),
        (lambda s, b, d: {**RISK, "trail": 2, "enter_limit": 90}, 0.45, 0.5),
    ],
)
def test_the_size_has_risk_and_the_cap_worked_in(parts, long, short):
    sizes = [
        side_of(Long, lambda s, b: parts(s, b, 1)).size,
        side_of(Short, lambda s, b: parts(s, b, -1)).size,
    ]
    assert not any(size.reads_trade for size in sizes)
    assert [value(size, entry_price=NAN, best=NAN) for size in sizes] == near([long, short])


def test_a_side_that_says_nothing_of_size_has_none():
    assert set(side_of(Long, lambda s, b: {"stop": b.low}).nodes) == {"enter", "stop"}


def test_what_the_trade_is_combined_with_counts_in_the_warm_up():
    def rules(self, bars):
        level = trade.entry_price - trade.at_signal(bars.close.sma(self.n + 11))
        return Long(enter=True, moving_stop=level, exit=trade.bars > self.t)

    assert trace(strategy_of(rules), HOUR).warmup == 19


def test_a_series_of_longer_bars_is_brought_to_the_traded_ones_before_it_meets_the_trade():
    def parts(self, bars):
        slow = bars.resample("4h").low
        return {"moving_stop": (trade.at_signal(slow), slow * self.x + trade.best)}

    tables = [n for n in walk([side_of(Long, parts).moving_stop]) if n.op is Op.TABLE]
    assert [[inner.name for inner in node.value.inputs] for node in tables] == [["low"]]


@indicator
def same(values):
    return values


HISTORY = "`trade` has no history"
ERRORS = [
    ("enter=trade.profit > 0", "enter cannot read `trade`"),
    ("enter=trade.at_signal(b.close > 1)", "before the trade opens"),
    ("stop=trade.stop_loss(0.02)", "Give the price to moving_stop"),
    ("trail=trade.best / 50", "Give the price to moving_stop"),
    ("target=trade.roi({0: 0.1})", "Give the price to moving_target"),
    *(
        (f"{name}=trade.bars", f"{name} cannot read `trade`")
        for name in ("enter_stop", "enter_limit", "size", "risk", "max_leverage")
    ),
    ("max_bars=trade.bars", "max_bars cannot read `trade`"),
    ("cooldown=trade.bars", "cooldown cannot read `trade`"),
    ("moving_stop=b.low.lowest(trade.bars)", "lowest cannot read `trade`"),
    *(
        (f"moving_stop=trade.best.{call}", HISTORY)
        for call in ("sma(5)", "lowest(5)", "ago(1)", "rsi(5)", "wma(5)", "value_when(True)")
    ),
    ("exit=b.close.crosses_below(trade.entry_price)", HISTORY),
    ("exit=(trade.profit > 0).count(3) > 1", HISTORY),
    ("exit=(trade.profit > 0).bars_since() > 1", HISTORY),
    ("moving_stop=b.resample('4h').close.value_when(trade.bars > 1)", HISTORY),
    ("moving_stop=same(trade.best)", "An @indicator looks back"),
    ("moving_stop=trade.at_signal(trade.at_signal(b.low))", "there is no trade yet"),
    ("moving_stop=trade.entry", "entry_price"),
    ("moving_stop=()", "moving_stop is empty"),
    ("moving_stop=(b.low, trade.take_profit(0.1))", "Use moving_target"),
    ("moving_target=trade.stop_loss(0.1)", "Use moving_stop"),
    ("moving_stop=trade.stop_loss(-0.02)", "For 2%, write 0.02"),
    ("moving_stop=trade.stop_loss(2)", "above 0 and below 1"),
    ("moving_target=trade.roi({})", "roi takes a table"),
    ("moving_target=trade.roi(0.04)", "roi takes a table"),
    ("moving_target=trade.roi({'30': 0.04})", "write trade.minimal_roi"),
    ("moving_target=trade.roi({'3 parsecs': 0.04})", "duration"),
    ("moving_target=trade.minimal_roi({})", "minimal_roi takes a table"),
    ("moving_target=trade.minimal_roi({-5: 0.1})", "0 minutes or more"),
    ("moving_target=trade.minimal_roi([(s.t, 0.1)])", "t is a Duration"),
    ("moving_target=trade.roi({s.n: 0.04})", "give pairs"),
    ("moving_target=trade.roi({-1: 0.04})", "roi must be at least 0"),
    ("enter_stop=b.high, enter_limit=b.low", "one order at a time"),
    ("cooldown=s.n - 1", "cooldown must be at least 0, but it can be -1"),
    ("cooldown=b.volume", "the same at every bar"),
    ("risk=0.01", "this side has no stop"),
    ("risk=0.01, size=0.5, stop=b.low", "Give only one"),
    ("risk=1, stop=b.low", "For 1%, write 0.01"),
    ("size=50", "above max_leverage, which is 1"),
    ("size=3, max_leverage=2", "above max_leverage, which is 2"),
    ("size=-1", "size must be above 0"),
    ("max_leverage=3", "add size=3"),
]


@pytest.mark.parametrize(("keywords", "said"), ERRORS, ids=[each[0] for each in ERRORS])
def test_an_error_says_why(keywords, said):
    with pytest.raises(StrategyError) as refusal:
        side_of(Long, eval(f"lambda s, b: dict({keywords})"))
    assert said in str(refusal.value)
    assert "future" not in str(refusal.value)


@pytest.mark.parametrize(("kind", "sign"), [(Long, 1), (Short, -1)])
def test_the_ready_mades_end_trades_at_their_prices(kind, sign):
    def rules(self, bars):
        return kind(
            enter=bars.volume > 1,
            moving_stop=(trade.stop_loss(0.05), trade.trailing_stop(0.01, after=0.03)),
            moving_target=trade.roi({0: 0.1, "2h": 0.01}),
        )

    # Three trades from 100: the stop loss on the entry bar, the ROI's second row, the late trail.
    signals = [2, 2, 1, 1, 2, 1, 1, 1]
    gains = [(0, 0, 0), (0, 0, -6), (0, 2, 0), (0, 2, 0), (0, 2, 0), (0, 4, 0), (4, 4, 0), (0,) * 3]
    opens, bests, worsts = 100 + sign * np.array(gains, dtype=float).T
    frame = pd.DataFrame(
        {
            "open": opens,
            "high": np.maximum(bests, worsts),
            "low": np.minimum(bests, worsts),
            "close": opens,
            "volume": signals,
        },
        index=pd.date_range("2024-01-01", periods=8, freq="h", tz="UTC"),
    )
    trades = evobt.backtest(strategy_of(rules), frame, fee_bp=0, slippage_bp=0).trades
    assert list(trades["reason"]) == ["stop", "target", "stop"]
    assert list(trades["bars"]) == [1, 3, 2]
    assert list(trades["exit_price"]) == near([95, 101, 102.96] if sign > 0 else [105, 99, 96.96])


def test_a_condition_is_remembered_from_the_signal():
    def rules(self, bars):
        hurried = trade.at_signal(bars.volume > 2)
        return Long(enter=bars.volume > 1, exit=hurried | (~hurried & (trade.bars >= 3)))

    frame = pd.DataFrame(
        {**dict.fromkeys(("open", "high", "low", "close"), 100.0), "volume": [3, 1, 2, *[1] * 5]},
        index=pd.date_range("2024-01-01", periods=8, freq="h", tz="UTC"),
    )
    assert list(evobt.backtest(strategy_of(rules), frame).trades["bars"]) == [1, 3]


@pytest.mark.parametrize("kind", [Long, Short])
def test_a_condition_keeps_its_line_when_it_is_rebuilt_for_a_side_or_from_longer_bars(kind):
    def rules(self, bars):
        rising = bars.resample("1d").close > 100
        won = trade.profit > 0.1
        lost = trade.profit < -0.1
        ahead = trade.profit > 0.05
        level = evobt.where(ahead, trade.entry_price, bars.low)
        return kind(rising & (bars.close > 0), exit=won | lost, moving_stop=level)

    traced = trace(strategy_of(rules), HOUR)
    (side,) = traced.sides
    conditions = side.enter.args[0], *side.exit.args, side.moving_stop.args[0]
    lines = (linecache.getline(__file__, traced.sites[each].line) for each in conditions)
    assert [line.split()[0] for line in lines] == ["rising", "won", "lost", "ahead"]
