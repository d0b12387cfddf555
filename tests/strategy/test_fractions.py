"""A price, or a gene in percent, where a fraction belongs."""

import pytest

import evobt
from evobt import Float, Long, Strategy, StrategyError, maximum, trade, where
from ohlcv.timeframes import HOUR
from optimizer.overrides import override_genes
from strategy.base import trace


def strategy_of(parts, low=0.0, high=0.05):
    def rules(self, bars):
        return Long(enter=bars.close > bars.open, **parts(self, bars))

    return type("Example", (Strategy,), {"x": Float(low, high), "rules": rules})


def stopped(self, _):
    return {"moving_stop": trade.stop_loss(self.x)}


@pytest.mark.parametrize(
    "level",
    [
        lambda s, b: trade.trailing_stop(b.atr(14)),
        lambda s, b: trade.trailing_stop(0.01, after=s.x * trade.at_signal(b.atr(14))),
        lambda s, b: trade.stop_loss(maximum(b.close.std(20), 0.01)),
        lambda s, b: trade.take_profit(b.high.highest(5) - b.low.lowest(5)),
        lambda s, b: trade.break_even(0.01, lock=b.true_range),
        lambda s, b: trade.roi({0: b.close * 1.02}),
        lambda s, b: trade.stop_loss(0.02 * trade.first_price),
        lambda s, b: trade.trailing_stop(trade.best - trade.last_price),
    ],
)
def test_a_price_is_refused(level):
    with pytest.raises(StrategyError, match=r"(?s)test_fractions.*measured in price"):
        trace(strategy_of(lambda s, b: {"exit": level(s, b) > 0}), HOUR)


@pytest.mark.parametrize(
    "fraction",
    [
        lambda s, b: s.x,
        lambda s, b: 3 * b.atr(14) / b.close,
        lambda s, b: b.close.sma(5) / trade.entry_price - 1,
        lambda s, b: b.atr(14) / b.resample("4h").close,
        lambda s, b: where(b.close > b.open, 0.01, s.x),
        lambda s, b: b.close.rsi(14) / 1000,
        lambda s, b: b.column("room"),
    ],
)
def test_a_fraction_is_taken(fraction):
    strategy = strategy_of(lambda s, b: {"moving_stop": trade.trailing_stop(fraction(s, b))})
    assert trace(strategy, HOUR).sides[0].moving_stop


@pytest.mark.parametrize(
    ("parts", "low", "high", "words"),
    [
        (stopped, 0.5, 5, r"stop_loss .* can be 5 \(x is 0.5 to 5.0\)"),
        (stopped, -0.05, -0.01, "can be -0.05"),
        (lambda s, b: {"stop": b.low, "risk": s.x}, 0.5, 2, "risk .* can be 2"),
    ],
)
def test_a_range_that_leaves_the_bounds_is_refused(parts, low, high, words):
    with pytest.raises(StrategyError, match=words):
        trace(strategy_of(parts, low, high), HOUR)


def test_values_that_are_set_later_are_checked_too():
    with pytest.raises(StrategyError, match="can be 3"):
        override_genes(trace(strategy_of(stopped), HOUR), {"x": "1..3"})
    with pytest.raises(StrategyError, match="but it is 2"):
        evobt.backtest(strategy_of(stopped), "demo:sp500", params={"x": 2})
