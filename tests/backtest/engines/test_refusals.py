"""What no engine may score, because its result would be a number that means nothing."""

import numpy as np
import pytest

from backtest.engines.base import open_engine
from backtest.window import Window
from evobt import Int, Long
from ohlcv.support.errors import InputError
from tests.backtest.support import FREE, TRITON_DEVICE, make_candles, rules_of, with_triton

SOUND = {"length": 2, "shift": 1, "hold": 1, "rest": 0}


def rising(self, bars):
    enter = bars.close > bars.close.sma(self.length).ago(self.shift)
    return Long(enter, max_bars=self.hold, cooldown=self.rest)


def assert_refused(engine, genes, window, error, words):
    rules = rules_of(rising, **{name: Int(least, 3) for name, least in SOUND.items()})
    device = TRITON_DEVICE if engine == "triton" else "cpu"
    opened = open_engine(rules, make_candles({"close": range(1, 13)}), engine=engine, device=device)
    population = np.array([rules.encode(SOUND), rules.encode(SOUND | genes)])
    with pytest.raises(error, match=words):
        opened.score(population, window, FREE)
    with pytest.raises(error, match=words):
        opened.replay(population[1], window, FREE)


@with_triton
@pytest.mark.parametrize(
    "genes", [{"length": 0}, {"shift": -1}, {"hold": 0}, {"rest": -1}], ids=str
)
def test_a_count_of_bars_that_is_too_small(engine, genes):
    assert_refused(engine, genes, Window(5, 11), InputError, "a window that is too short")


@with_triton
def test_an_individual_whose_warm_up_outlasts_the_windows_start(engine):
    assert_refused(engine, {"length": 3}, Window(2, 11), InputError, "longer than the warm-up")


@with_triton
def test_a_window_that_runs_past_the_bars(engine):
    assert_refused(engine, {}, Window(5, 12), IndexError, "outside 12 bars")
