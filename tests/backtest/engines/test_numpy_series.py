"""Series that the host computes: longer bars, other symbols, the clock and users' functions."""

import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.engines.base import open_engine
from backtest.engines.numpy_series import Host
from backtest.window import Window
from evobt import Bars, Duration, Float, Int, Long, indicator
from features.graph.tables import lift
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, HOUR, MINUTE
from strategy.base import trace
from strategy.loader import load_strategy
from tests.backtest.support import (
    FREE,
    NEW_YEAR,
    backtest,
    every_engine,
    make_candles,
    real_candles,
    rules_of,
    with_triton,
)

NAN = np.nan
YORK = "America/New_York"
BARS = Bars()


def values(series, candles):
    return Host(candles).series(lift(series._node, series._timeline, ()), {})


def counting(times, bar_length):
    """Candles whose closes are 1, 2, 3 and so on."""
    times = pd.DatetimeIndex(times).as_unit("ns").asi8
    return make_candles({"close": np.arange(len(times)) + 1}, times=times, bar_length=bar_length)


def sessions(first, last):
    hours = pd.date_range(first, last, freq="1h", tz=YORK)
    return hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 16)]


def test_a_longer_bar_shows_at_the_close_that_ends_it_and_windows_count_longer_bars():
    candles = make_candles({"close": np.arange(1, 10), "volume": np.ones(9)}, bar_length=HOUR)
    longer = BARS.resample("4h")
    same = np.testing.assert_array_equal
    same(values(longer.close, candles), [NAN] * 3 + [4] * 4 + [8] * 2)
    same(values(longer.open + longer.volume, candles), [NAN] * 3 + [5] * 4 + [9] * 2)
    same(values(longer.close.ago(1), candles), [NAN] * 7 + [4] * 2)
    same(values(longer.low.sma(2) - BARS.close, candles), [NAN] * 7 + [-5, -6])
    same(values(BARS.resample("4h", offset="1h").high, candles), [1] * 4 + [5] * 4 + [9])


def test_a_sessions_day_shows_the_next_morning_on_both_sides_of_a_clock_change():
    candles = counting(sessions("2024-03-07", "2024-03-13"), HOUR)
    closes = values(BARS.resample("1d", tz=YORK).close, candles)
    np.testing.assert_array_equal(closes, np.repeat([NAN, 7, 14, 21], 7))
    at_the_bell = values(BARS.resample("1d", tz=YORK, offset="16h").close, candles)
    np.testing.assert_array_equal(at_the_bell[6::7], [7, 14, 21, 28])


@pytest.mark.parametrize(("day", "hours"), [("2024-03-10", 23), ("2024-11-03", 25)])
def test_a_day_on_which_the_clocks_change_has_its_own_length(day, hours):
    candles = counting(pd.date_range(day, periods=30, freq="1h", tz=YORK), HOUR)
    closes = values(BARS.resample("1d", tz=YORK).close, candles)
    np.testing.assert_array_equal(closes, [NAN] * (hours - 1) + [hours] * (31 - hours))


@pytest.mark.parametrize("length", ["30min", "1h", "4h", "1d"])
def test_no_later_bar_moves_a_longer_bars_value_whatever_the_gaps(length):
    times = pd.date_range("2024-11-02 20:00", periods=130, freq="15min", tz=YORK)
    longer = BARS.resample(length, tz=YORK)
    for seed in range(4):
        candles = counting(times[np.random.default_rng(seed).random(130) < 0.6], 15 * MINUTE)
        whole = values(longer.high, candles)
        assert np.isfinite(whole).any()
        for count in range(1, len(candles), 3):
            np.testing.assert_array_equal(values(longer.high, candles.head(count)), whole[:count])


def test_another_symbol_shows_once_its_bar_has_closed_and_not_long_after_its_end():
    other = make_candles({"close": [10, 20, 60]})
    candles = make_candles({"close": np.ones(24)}, bar_length=12 * HOUR)
    candles = replace(candles, others={"btc": other})
    means = values(BARS.other("btc").close.sma(2), candles)
    np.testing.assert_array_equal(means, [NAN] * 3 + [15] * 2 + [40] * 15 + [NAN] * 4)
    assert len(candles.head(4).others["btc"]) == 2
    assert candles.fingerprint != replace(candles, others={"btc": other.head(2)}).fingerprint


@pytest.mark.parametrize(
    ("minutes", "length", "seen"),
    [
        ([30, 90, 150], 60, [NAN, 1, 2, 3]),  # half a bar off the grid
        ([0, 30, 60, 90, 120, 150, 180], 30, [2, 4, 6, 7]),
    ],
)
def test_another_symbol_on_another_grid_shows_its_last_closed_bar(minutes, length, seen):
    other = counting(NEW_YEAR + MINUTE * np.array(minutes), length * MINUTE)
    candles = make_candles({"close": np.ones(4)}, bar_length=HOUR)
    closes = values(BARS.other("btc").close, replace(candles, others={"btc": other}))
    np.testing.assert_array_equal(closes, seen)


def test_the_clock_is_that_of_the_named_zone():
    times = pd.date_range("2024-03-08", periods=300, freq="25min", tz=YORK)
    candles = counting(times, 25 * MINUTE)
    assert (values(BARS.hour(YORK), candles) == times.hour).all()
    assert (values(BARS.minute(YORK), candles) == times.minute).all()
    assert (values(BARS.weekday(YORK), candles) == times.day_of_week).all()
    night = values(BARS.time_between("22:00", "03:00", tz=YORK), candles)
    assert (night == ((times.hour >= 22) | (times.hour < 3))).all()


@every_engine
def test_a_position_is_flat_by_the_sessions_end(engine):
    rules = rules_of(lambda _, bars: Long(True, exit=bars.session_ends("16:00", tz=YORK)))
    trades = backtest(engine, rules, counting(sessions("2024-03-07", "2024-03-13"), HOUR)).trades
    assert list(trades["entry_time"].dt.tz_convert(YORK).dt.hour) == [10] * 4
    assert list(trades["exit_time"].dt.tz_convert(YORK).dt.hour) == [15] * 4


@every_engine
def test_a_function_runs_once_for_each_argument_and_gives_what_the_primitive_does(engine):
    seen = []

    @indicator(outputs=2)
    def channel(prices, length, *, pad):
        seen.append(length)
        rolling = pd.Series(prices.copy()).rolling(length)
        prices[:] = 0  # it gets a copy
        return rolling.max() + pad, rolling.min()

    def rules(edges):
        def build(self, bars):
            top, bottom = edges(bars.close, self.n // 2)
            rising = bars.resample("1w").close.ema(self.n) * self.k < bars.close
            return Long((bars.close > top.ago(1)) & rising, exit=bars.close < bottom.ago(1).sma(3))

        return rules_of(build, n=Int(10, 19), k=Float(0.9, 1.0))

    own = rules(lambda close, n: channel(close, n, pad=0.0))
    plain = rules(lambda close, n: (close.highest(n), close.lowest(n)))
    candles, window = real_candles("demo:sp500").head(1500), Window(50, 1499)
    population = np.column_stack([np.arange(40) % 10 + 10, np.linspace(0.9, 1, 40)])
    tallies = open_engine(own, candles, engine=engine, device="cpu").score(population, window, FREE)
    assert sorted(seen) == [5, 6, 7, 8, 9]
    assert {type(length) for length in seen} == {int}
    assert tallies["trades"].min() > 10
    for graph, memory in ((plain, 1 << 30), (own, 100_000)):
        opened = open_engine(graph, candles, engine=engine, device="cpu", memory=memory)
        assert opened.score(population, window, FREE).tobytes() == tallies.tobytes()


def test_functions_of_one_name_that_hold_different_values_are_different_series():
    def scaled(factors):
        return indicator(lambda prices: prices * factors[5000])(BARS.close)

    first, second = np.ones(10_000), np.ones(10_000)
    second[5000] = 3
    assert list(values(scaled(second) - scaled(first), make_candles({"close": [1, 2]}))) == [2, 4]


@with_triton
def test_an_engine_calls_its_own_rules_function_and_not_an_equal_one_of_earlier_rules(engine):
    def rules(level):
        namespace = {"LEVELS": [level]}  # as when a file is edited; no list is part of an identity
        above = indicator(eval("lambda prices, n: prices - n - LEVELS[0]", namespace))
        return rules_of(lambda self, bars: Long(above(bars.close, self.n) > 0), n=Int(0, 0))

    candles = make_candles({"close": [1, 2, 3, 4, 5, 6]})
    earlier, later = rules(1), rules(3)
    assert earlier.sides == later.sides
    assert list(backtest(engine, earlier, candles).trades["entry_price"]) == [3]
    assert list(backtest(engine, later, candles).trades["entry_price"]) == [5]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda prices: prices[1:], r"each of the 3 bars, but it returned the shape \(2,\)"),
        (lambda prices: None, "returned a NoneType"),
        (lambda prices: prices[99], "failed with these bars: IndexError"),
    ],
)
def test_a_faulty_function_is_named_with_its_line(function, words):
    with pytest.raises(InputError, match=rf"test_numpy_series.py, line \d+: .*{words}"):
        values(indicator(function)(BARS.close), make_candles({"close": [1, 2, 3]}))


def test_what_cannot_be_meant_on_longer_bars_is_refused():
    with pytest.raises(InputError, match=r"span is a Duration.*Make it an Int"):
        rules_of(
            lambda self, bars: Long(bars.resample("1w").close.sma(self.span) > 0),
            span=Duration("2d", "9d"),
        )
    daily = make_candles({"close": [1, 2]}, times=[NEW_YEAR, NEW_YEAR + DAY])
    with pytest.raises(InputError, match="4h, which is not a multiple of the 1d bars"):
        values(BARS.resample("4h").close, daily)


FILE = """
import pandas as pd
from evobt import Int, Long, Strategy, indicator

SPARE = 1

def rolling(prices, n):
    return pd.Series(prices * SPARE).rolling(n)

@indicator
def median(prices, n):
    return rolling(prices, n).median()

class Median(Strategy):
    n = Int(5, 60)

    def rules(self, bars):
        above = bars.close > median(bars.close, self.n)
        return Long(above & (bars.resample("1w").close.ema(4) > 0), exit=~above)
"""


def test_a_files_function_reaches_the_workers(tmp_path):
    (path := tmp_path / "median.py").write_text(FILE)
    population = pd.DataFrame({"n": range(5, 25)})
    alone, pooled = (
        evobt.evaluate(path, "demo:sp500", population, workers=n, device="cpu") for n in (1, 2)
    )
    assert alone["sharpe"].nunique() == 20
    assert pooled.equals(alone)


@pytest.mark.parametrize("edit", [("SPARE = 1", "SPARE = 2"), ("rolling(n)", "rolling(n + 1)")])
def test_a_functions_constants_and_helpers_are_part_of_the_rules_identity(tmp_path, edit):
    def digest(name, text):
        (path := tmp_path / name).write_text(text)
        return trace(load_strategy(path).strategy, DAY).digest

    assert digest("a.py", FILE) == digest("b.py", FILE) != digest("c.py", FILE.replace(*edit))


def test_several_variants_on_threads_are_what_each_is_alone():
    rules = rules_of(
        lambda self, bars: Long(bars.heikin_ashi.supertrend(self.n // 2, self.k).up),
        n=Int(10, 30),
        k=Float(1, 3),
    )
    node, candles = rules.sides[0].enter, real_candles("demo:edge")
    variants = [{"n": 10.0 + place // 3, "k": 1.0 + place % 3} for place in range(24)]
    found = Host(candles, 2 << 20).several(node, variants, threads=3)
    assert len({values.tobytes() for values in found}) == 12
    for genes, values in zip(variants, found, strict=True):
        np.testing.assert_array_equal(values, Host(candles, 0).series(node, genes))
    assert Host(candles).several(node, [], threads=3) == []


def test_a_users_function_is_never_run_on_another_thread():
    shifted = indicator(lambda prices, n: prices * 0 + threading.get_ident() % 1000003 + n)
    rules = rules_of(lambda self, bars: Long(True, stop=shifted(bars.close, self.n)), n=Int(0, 30))
    variants = [{"n": n} for n in range(30)]
    found = Host(real_candles("demo:edge")).several(rules.sides[0].stop, variants, threads=2)
    assert [each[0] - threading.get_ident() % 1000003 for each in found] == list(range(30))
