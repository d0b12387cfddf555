"""What is read off a strategy's graph: its genes, its identity and its warm-up."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from features.errors import StrategyError
from features.genes.types import Choice, Duration, Float, Int
from features.series import where
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, HOUR, MINUTE
from strategy.base import Strategy, trace
from strategy.builtin import BUILT_IN
from strategy.sides import Long, Short
from tests.backtest.support import rules_of
from tests.strategy.dip import Dip

GENES = {
    "a": Int(2, 10, default=4),
    "b": Int(20, 30, default=25),
    "x": Float(2.0, 6.5, default=2.5),
    "c": Choice([3, 40, 7], default=7),
    "d": Duration("2d", "2w", default="1w"),
}


@pytest.mark.parametrize(
    ("series", "single", "population"),
    [
        (lambda s, bars: bars.close, 0, 0),
        (lambda s, bars: bars.true_range, 0, 0),
        (lambda s, bars: bars.true_range.sma(s.a), 3, 9),
        (lambda s, bars: bars.close.ago(s.a), 4, 10),
        (lambda s, bars: bars.close.sma(s.a), 3, 9),
        (lambda s, bars: bars.close.ema(s.a), 3, 9),
        (lambda s, bars: bars.close.zscore(s.a), 3, 9),
        (lambda s, bars: bars.close.lowest(s.a), 3, 9),
        (lambda s, bars: bars.close.rsi(s.a), 4, 10),
        (lambda s, bars: bars.atr(s.a), 4, 10),
        (lambda s, bars: where(bars.close.sma(s.a).crosses_above(s.x), 1, 0), 4, 10),
        (lambda s, bars: bars.close.ago(2).rsi(s.a).highest(s.b), 30, 41),
        (lambda s, bars: bars.close.sma(s.a) + bars.close.sma(s.b), 24, 29),
        (lambda s, bars: bars.close.sma(s.x), 2, 6),
        (lambda s, bars: bars.close.sma(s.c), 6, 39),
        (lambda s, bars: bars.close.sma(s.d), 6, 13),
        (lambda s, bars: bars.close.sma(2 * s.a), 7, 19),
        (lambda s, bars: bars.close.sma(s.b - s.a), 20, 27),
        (lambda s, bars: bars.close.sma(100 / s.a), 24, 49),
        # The longest is not the sum of each window's longest, and need not lie at a bound.
        (lambda s, bars: bars.close.sma(s.a).sma(12 - s.a), 10, 10),
        (lambda s, bars: bars.close.sma(s.a * (12 - s.a)), 31, 35),
    ],
)
def test_warmup_of_the_defaults_and_of_a_population(series, single, population):
    rules = rules_of(lambda self, bars: Long(enter=series(self, bars) > 0), **GENES)
    assert (rules.pinned(rules.defaults).warmup, rules.warmup) == (single, population)


@pytest.mark.parametrize("part", ["exit", "stop", "target", "trail"])
def test_warmup_covers_every_part_of_both_sides_but_not_max_bars(part):
    def rules(self, bars):
        mean = bars.close.sma(50)
        late = {part: mean > 0 if part == "exit" else mean}
        return Long(enter=bars.close.ago(3) > 0, max_bars=500), Short(enter=True, **late)

    assert rules_of(rules).warmup == 49


@pytest.mark.parametrize(
    ("name", "single", "population"),
    [
        ("seller_exhaustion", 95 + 671, 191 + 1343),
        ("ema_cross", 200, 600),
        ("rsi_reversion", 14, 100),
        ("breakout", 199, 999),
    ],
)
def test_warmup_of_a_built_in_strategy(name, single, population):
    rules = trace(BUILT_IN[name], 15 * MINUTE)
    assert (rules.pinned(rules.defaults).warmup, rules.warmup) == (single, population)


def test_built_in_genes_have_their_specified_ranges_and_defaults():
    def genes(name):
        rules = trace(BUILT_IN[name], 15 * MINUTE)
        return {g.name: tuple(map(g.decode, (g.low, g.high, g.default))) for g in rules.genes}

    assert genes("seller_exhaustion") == {
        **dict.fromkeys(("ema_fast", "atr_window", "fib_lookback"), (48, 192, 96)),
        **dict.fromkeys(("ema_slow", "z_window"), (336, 1344, 672)),
        "fib_confirm": (1, 8, 5),
        "max_hold": (24, 384, 96),
        "vol_z": (1.0, 3.5, 2.0),
        "tr_z": (0.8, 2.0, 1.2),
        "cloc_min": (0.4, 0.8, 0.6),
        "stop_atr": (0.3, 3.0, 0.7),
        "fib_level": (0.382, 1.0, 0.618),
    }
    assert genes("ema_cross") == {"fast": (5, 100, 20), "slow": (110, 600, 200)}
    assert genes("rsi_reversion") == {
        "rsi_window": (5, 50, 14),
        "band": (10, 35, 20),
        "atr_window": (10, 100, 14),
        "stop_atr": (0.5, 6, 2),
        "target_atr": (0.5, 6, 3),
        "max_hold": (4, 200, 48),
    }
    assert genes("breakout") == {
        "channel": (10, 400, 55),
        "trend": (50, 1000, 200),
        "atr_window": (10, 100, 20),
        "trail_atr": (1, 8, 3),
    }


def test_bars_too_long_for_the_rules_are_named():
    rules = trace(BUILT_IN["seller_exhaustion"], 7 * DAY)
    with pytest.raises(StrategyError, match=r"zscore must be at least 2.*Bars of 1w are too long"):
        rules.warmup  # noqa: B018
    assert rules.pinned(rules.encode({"z_window": "10w"})).warmup == 9


def test_a_parameter_that_breaks_a_window_is_refused():
    rules = trace(Dip, HOUR)
    with pytest.raises(StrategyError, match=r"at least 2, but it is 1 \(window is 1\)"):
        rules.pinned(rules.encode({"window": 1})).warmup  # noqa: B018


def test_parameters_fill_in_from_the_defaults_and_a_misspelt_one_is_refused():
    rules = trace(Dip, HOUR)
    assert rules.decode(rules.encode({"depth": "1.5"})) == {"window": 50, "depth": 1.5}
    with pytest.raises(InputError, match=r"Dip has no parameter 'widow'\. Did you mean 'window'"):
        rules.encode({"widow": 20})


def test_a_subclass_replaces_fixes_and_adds_genes():
    class Deep(Dip):
        window = 30
        depth = Float(3.0, 5.0)
        extra = Int(1, 2)

    rules = trace(Deep, HOUR)
    assert rules.decode(rules.defaults) == {"depth": 4.0, "extra": 1}
    assert rules.warmup == 29
    assert trace(Dip, HOUR).warmup == 199


def test_helpers_properties_and_init_can_read_genes():
    class Helped(Strategy):
        fast = Int(2, 5)

        def __init__(self):
            self.slow = 2 * self.fast

        @property
        def slower(self):
            return self.slow + 1

        def rules(self, bars):
            return Long(enter=bars.close > bars.close.sma(self.slower))

    assert trace(Helped, HOUR).warmup == 10


def test_identity_is_that_of_the_rules_alone():
    class Renamed(Dip):
        window = Int(20, 30)

    class Fixed(Dip):
        window = 50

    def digest(*sides):
        return rules_of(lambda self, bars: sides).digest

    assert trace(Renamed, HOUR).digest == trace(Dip, HOUR).digest != trace(Fixed, HOUR).digest
    assert digest(Long(True), Short(False)) == digest(Short(False), Long(True))
    different = [Long(True), Short(True), Long(True, stop=1), Long(True, trail=1)]
    assert len(set(map(digest, different))) == 4


def test_rules_name_the_columns_that_they_read():
    assert trace(Dip, HOUR).columns == {"high", "low", "close"}


def test_rules_travel_to_another_process_without_their_class():
    class Local(BUILT_IN["seller_exhaustion"]):
        pass

    rules = trace(Local, HOUR)
    assert pickle.loads(pickle.dumps(rules)) == rules
    code = "import pickle, sys; r = pickle.load(sys.stdin.buffer); print(r.digest, r.warmup)"
    printed = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(trace(Local, HOUR)),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        check=True,
    )
    assert printed.stdout.decode().split() == [rules.digest, str(rules.warmup)]
