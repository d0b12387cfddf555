"""freqtrade's settings, left in a class body."""

import linecache

import pytest

from evobt import Long, Short, Strategy, trade
from ohlcv.support.notices import collecting
from ohlcv.timeframes import HOUR
from strategy.base import trace


class Plain(Strategy):
    def rules(self, bars):
        return Long(enter=bars.close > bars.open)


class Pasted(Plain):
    stoploss = -0.05

    def custom_exit(self):
        return None


def notices_of(strategy):
    with collecting() as notices:
        trace(strategy, HOUR)
    return notices


def test_a_notice_has_the_line_and_our_equivalent():
    stop, method = notices_of(Pasted)
    assert "stoploss has no effect" in stop
    assert "moving_stop=trade.stop_loss(-self.stoploss)" in stop
    lines = (int(each.partition(", line ")[2].partition(":")[0]) for each in (stop, method))
    found = [linecache.getline(__file__, line).strip() for line in lines]
    assert found == ["stoploss = -0.05", "def custom_exit(self):"]


@pytest.mark.parametrize(
    "settings",
    [
        {"minimal_roi": {"0": 0.04}},
        {"trailing_stop": True, "trailing_stop_positive": 0.01},
        {"trailing_stop_positive": 0.01},
        {"max_open_trades": 3},
        {"can_short": True},
        {"use_exit_signal": False},
        {"timeframe": "5m"},
        {"protections": property(lambda self: [])},
    ],
)
def test_a_setting_that_nothing_reads_gets_one_notice(settings):
    (notice,) = notices_of(type("Ported", (Plain,), settings))
    assert f"{next(iter(settings))} has no effect" in notice


@pytest.mark.parametrize(
    "settings",
    [
        {"minimal_roi": {}},
        {"trailing_stop": False, "trailing_stop_positive": 0.01},
        {"can_short": False},
        {"use_exit_signal": True},
        {"timeframe": "1h"},
        {"stake_amount": "unlimited"},
    ],
)
def test_a_setting_that_asks_for_nothing_gets_none(settings):
    assert notices_of(type("Ported", (Plain,), settings)) == []


class Obeyed(Strategy):
    minimal_roi = (("0", 0.04), ("60", 0.01))
    stoploss = -0.05
    trailing_stop, trailing_stop_positive = True, 0.01
    can_short = True

    def rules(self, bars):
        stops = trade.stop_loss(-self.stoploss), trade.trailing_stop(self.trailing_stop_positive)
        target = trade.minimal_roi(self.minimal_roi)
        return Short(enter=bars.close < bars.open, moving_stop=stops, moving_target=target)


class ByClassName(Strategy):
    stoploss = -0.05

    def rules(self, bars):
        return Long(enter=bars.close > 1, moving_stop=trade.stop_loss(-ByClassName.stoploss))


@pytest.mark.parametrize("strategy", [Obeyed, ByClassName])
def test_a_setting_that_the_rules_read_gets_none(strategy):
    assert notices_of(strategy) == []


def test_our_function_of_the_same_name_does_not_count_as_reading():
    class Twice(Obeyed):
        def rules(self, bars):
            return Short(enter=bars.close > 1, moving_target=trade.minimal_roi({"0": 0.1}))

    assert sum("minimal_roi has no effect" in each for each in notices_of(Twice)) == 1
