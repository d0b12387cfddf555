"""The indicators against TA-Lib or their definitions, and what all of them must keep to."""

import random
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import talib

from backtest.engines.numpy_series import Host
from features.bars import Bars
from features.errors import StrategyError
from features.graph.node import Node, Op
from features.graph.numpy_ops import scalar_values
from features.graph.tables import lift
from features.series import Series, exp, log, sqrt, where
from features.warmup import warmup
from ohlcv.timeframes import DAY
from strategy.sides import Long
from tests.backtest.random_graphs import draw_candles
from tests.backtest.support import NEW_YEAR, make_candles, real_candles, rules_of

NAN = np.nan
DDOF = {"ddof": 1}
HOUR = DAY // 24
BARS = Bars()
N = Series(Node(Op.GENE, value="n"))
COLUMNS = ("open", "high", "low", "close", "volume")


# Each as a function of the bars and a window; then TA-Lib's name, columns, arguments and output.
EXACT = {
    "wma": (lambda b, n: b.close.wma(n), "WMA", "c", lambda n: [n], None),
    "hma": (lambda b, n: b.close.hma(n), "HMA", "c", lambda n: [n], None),
    "roc": (lambda b, n: b.close.roc(n), "ROC", "c", lambda n: [n], None),
    "sum": (lambda b, n: b.volume.sum(n), "SUM", "v", lambda n: [n], None),
    "slope": (lambda b, n: b.close.slope(n), "LINEARREG_SLOPE", "c", lambda n: [n], None),
    "correl": (lambda b, n: b.close.correlation(b.volume, n), "CORREL", "cv", lambda n: [n], None),
    "williams_r": (lambda b, n: b.williams_r(n), "WILLR", "hlc", lambda n: [n], None),
    "cci": (lambda b, n: b.cci(n), "CCI", "hlc", lambda n: [n], None),
    "mfi": (lambda b, n: b.mfi(n), "MFI", "hlcv", lambda n: [n], None),
    "vwap": (lambda b, n: b.vwap(n), "VWMA", "tv", lambda n: [n], None),
    "obv": (lambda b, n: b.obv, "OBV", "cv", lambda n: [], None),
    "sar": (lambda b, n: b.sar(n / 700, n / 70), "SAR", "hl", lambda n: [n / 700, n / 70], None),
    "sar.capped": (lambda b, n: b.sar(0.3, 0.1), "SAR", "hl", lambda n: [0.3, 0.1], None),
    "log": (lambda b, n: log(b.close), "LN", "c", lambda n: [], None),
    "sqrt": (lambda b, n: sqrt(b.close), "SQRT", "c", lambda n: [], None),
    "exp": (lambda b, n: exp(b.close / 100), "EXP", "p", lambda n: [], None),
    "hl2": (lambda b, n: b.hl2, "MEDPRICE", "hl", lambda n: [], None),
    "hlc3": (lambda b, n: b.hlc3, "TYPPRICE", "hlc", lambda n: [], None),
    "ohlc4": (lambda b, n: b.ohlc4, "AVGPRICE", "ohlc", lambda n: [], None),
    "hlcc4": (lambda b, n: b.hlcc4, "WCLPRICE", "hlc", lambda n: [], None),
    "rma": (lambda b, n: b.close.rma(n), "RMA", "c", lambda n: [n], None),
    "cmf": (lambda b, n: b.cmf(n), "CMF", "hlcv", lambda n: [n], None),
    "linreg": (lambda b, n: b.close.linreg(n), "LINEARREG", "c", lambda n: [n], None),
    "linreg.next": (lambda b, n: b.close.linreg(n, -1), "TSF", "c", lambda n: [n], None),
    "linreg.first": (
        lambda b, n: b.close.linreg(n, n - 1), "LINEARREG_INTERCEPT", "c", lambda n: [n], None,
    ),
    "supertrend.line": (
        lambda b, n: b.supertrend(n, n / 8).line, "SUPERTREND", "hlc", lambda n: [n, n / 8], 0,
    ),
}  # fmt: skip
# These start otherwise than TA-Lib's, and then converge on them.
CONVERGING = {
    "dema": (lambda b, n: b.close.dema(n), "DEMA", "c", lambda n: [n], None),
    "tema": (lambda b, n: b.close.tema(n), "TEMA", "c", lambda n: [n], None),
    "adx.adx": (lambda b, n: b.adx(n).adx, "ADX", "hlc", lambda n: [n], None),
    "adx.plus_di": (lambda b, n: b.adx(n).plus_di, "PLUS_DI", "hlc", lambda n: [n], None),
    "adx.minus_di": (lambda b, n: b.adx(n).minus_di, "MINUS_DI", "hlc", lambda n: [n], None),
    "supertrend.up": (
        lambda b, n: where(b.supertrend(n, 2).up, 1, -1), "SUPERTREND", "hlc", lambda n: [n, 2], 1,
    ),
}  # fmt: skip


def add_lines(table, name, names, build, *theirs):
    for place, line in enumerate(names.split()):
        table[f"{name}.{line}"] = (
            lambda b, n, line=line: getattr(build(b, n), line),
            *theirs,
            place,
        )


BAND = "upper middle lower"
add_lines(
    EXACT, "bollinger", BAND, lambda b, n: b.close.bollinger(n, n / 8),
    "BBANDS", "c", lambda n: [n, n / 8, n / 8],
)  # fmt: skip
add_lines(EXACT, "donchian", BAND, lambda b, n: b.donchian(n), "DONCHIAN", "hl", lambda n: [n])
add_lines(
    EXACT, "heikin_ashi", "open high low close", lambda b, n: b.heikin_ashi,
    "HA", "ohlc", lambda n: [],
)  # fmt: skip
add_lines(
    CONVERGING, "stochastic", "k d", lambda b, n: b.stochastic(n, 3, 4),
    "STOCH", "hlc", lambda n: [n, 3, 0, 4, 0],
)  # fmt: skip
add_lines(
    CONVERGING, "keltner", BAND, lambda b, n: b.keltner(n, n / 8, n + 3),
    "KC", "hlc", lambda n: [n, n + 3, n / 8],
)  # fmt: skip
add_lines(
    CONVERGING, "macd", "line signal histogram", lambda b, n: b.close.macd(n, 2 * n, n - 2),
    "MACD", "c", lambda n: [n, 2 * n, n - 2],
)  # fmt: skip

add_lines(
    CONVERGING, "stoch_rsi", "k d", lambda b, n: b.close.stoch_rsi(n, n + 2, 1, 4),
    "STOCHRSI", "c", lambda n: [n, n + 2, 4, 0],
)  # fmt: skip
add_lines(
    CONVERGING, "ichimoku", "conversion base span_a span_b",
    lambda b, n: b.ichimoku(n, n + 2, 2 * n, 0),
    "ICHIMOKU", "hl", lambda n: [n, n + 2, 2 * n],
)  # fmt: skip

EVERY = {name: case[0] for name, case in (EXACT | CONVERGING).items()} | {
    "session_vwap": lambda b, n: b.session_vwap(),
    "count": lambda b, n: (b.close > b.open).count(n),
    "bars_since": lambda b, n: (b.close > 0).ago(n).bars_since(),
    "value_when": lambda b, n: b.low.value_when((b.close > 0).ago(n)),
    "sample": lambda b, n: b.close.std(n, sample=True),
    "round": lambda b, n: b.close.ago(n).round(1),
    "pivot_levels": lambda b, n: b.pivot_levels().r3,
    "cloud": lambda b, n: b.ichimoku(n, n + 2, 2 * n, n).span_a,
    "heikin_ashi.cci": lambda b, n: b.heikin_ashi.cci(n),
}
every_indicator = pytest.mark.parametrize("name", EVERY)


def values(series, candles, n=None):
    return Host(candles).series(lift(series._node, series._timeline, ()), {"n": n})


def of(build, **columns):
    return values(build(BARS), make_candles(columns))


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual, np.array(expected, dtype=float))


def hourly_walk(count=600, seed=1):
    """Bars on which everything always moves, so that nothing is missing after its start."""
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, count)))
    open_ = np.r_[100, close[:-1]] * (1 + rng.normal(0, 0.002, count))
    high = np.maximum(open_, close) * (1 + rng.uniform(0, 0.01, count))
    low = np.minimum(open_, close) * (1 - rng.uniform(0, 0.01, count))
    table = open_, high, low, close, rng.lognormal(5, 1, count)
    return make_candles(dict(zip(COLUMNS, table, strict=True)), bar_length=HOUR)


WALK = hourly_walk(2000)


def compare_with_talib(name, candles, n):
    build, function, columns, arguments, place = (EXACT | CONVERGING)[name]
    given = {column[0]: np.array(candles.columns[column]) for column in COLUMNS}
    given["t"] = (given["h"] + given["l"] + given["c"]) / 3
    given["p"] = given["c"] / 100
    theirs = getattr(talib, function)(*(given[column] for column in columns), *arguments(n))
    theirs = theirs if place is None else theirs[place]
    start = 0 if name in EXACT else 1000
    np.testing.assert_allclose(
        values(build(BARS, N), candles, n)[start:],
        theirs[start:],
        rtol=1e-8,
        atol=1e-9 * np.nanmax(np.abs(theirs)),
        err_msg=f"{name}({n})",
    )


@pytest.mark.parametrize("name", EXACT | CONVERGING)
def test_indicator_equals_talib(name):
    for n in (5, 14, 27):
        compare_with_talib(name, WALK, n)


@pytest.mark.parametrize("data", ["ADAUSDT-15m", "SPY-1h"])
def test_indicators_equal_talib_on_real_bars_with_their_ties(shared, data):
    candles = real_candles(shared / "data" / f"{data}.csv.gz").head(3000)
    for name in EXACT | CONVERGING:
        compare_with_talib(name, candles, 14)


@every_indicator
def test_warmup_is_the_first_bar_with_a_value(name):
    series = EVERY[name](BARS, N)
    start = warmup([series._node])
    for n in (4, 9, 16):
        missing = np.isnan(values(series, WALK.head(120), n))
        assert_equal(np.flatnonzero(missing), np.arange(scalar_values([start], {"n": n})[start]))


@every_indicator
def test_later_bars_change_nothing(name):
    candles = draw_candles(random.Random(3), 150)  # with flat stretches and missing volume
    series = EVERY[name](BARS, 6)
    whole = values(series, candles)
    assert np.isfinite(whole).sum() > 75
    for count in (2, 5, 6, 7, 53, 96, 149):
        assert_equal(values(series, candles.head(count)), whole[:count])


@every_indicator
def test_indicator_of_resampled_bars_is_that_of_the_longer_bars(name):
    o, h, low, c, v = (WALK.columns[column][:600].reshape(-1, 4) for column in COLUMNS)
    table = o[:, 0], h.max(1), low.min(1), c[:, -1], v.sum(1)
    longer = make_candles(dict(zip(COLUMNS, table, strict=True)), bar_length=4 * HOUR)
    expected = np.r_[[NAN] * 3, np.repeat(values(EVERY[name](BARS, N), longer, 7), 4)][:600]
    actual = values(EVERY[name](BARS.resample("4h"), N), WALK.head(600), 7)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


WINDOWS = ["wma", "hma", "sum", "slope", "correl", "cci", "mfi", "vwap", "bollinger.upper"]
WINDOWS += ["cmf", "linreg", "sample"]


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("odd", [1e18, NAN])
def test_an_odd_value_leaves_no_trace_once_out_of_the_window(name, odd):
    columns = {column: WALK.columns[column][:200].copy() for column in COLUMNS}
    series = EVERY[name](BARS, 9)
    plain = values(series, make_candles(columns))
    for column in columns.values():
        column[45] = odd
    changed = values(series, make_candles(columns))
    reach = {"hma": 11, "mfi": 10}.get(name, 9)
    assert_equal(np.delete(changed, range(45, 45 + reach)), np.delete(plain, range(45, 45 + reach)))
    assert np.isnan(changed[45 : 45 + reach]).all() == np.isnan(odd)


def test_a_constant_window_gives_its_value_or_none():
    close, volume = np.r_[WALK.columns["close"][:48], [0.1] * 24], WALK.columns["volume"][:72]
    candles = make_candles({"close": close, "volume": volume}, bar_length=HOUR)
    expected = {
        **dict.fromkeys(["wma", "hma", "vwap", "session_vwap", "bollinger.lower"], 0.1),
        **dict.fromkeys(["slope", "roc", "sample", "cmf"], 0),
        "linreg": 0.1,
        **dict.fromkeys(["correl", "cci", "mfi", "williams_r", "stochastic.k"], NAN),
    }
    for name, value in expected.items():
        assert_equal(values(EVERY[name](BARS, 7), candles)[-12:], [value] * 12)


def test_typical_prices_that_differ_only_by_rounding_have_not_moved():
    bars = {"high": [0.5, 0.4] * 2, "low": [0.1, 0.2] * 2, "close": [0.3] * 4, "volume": [1] * 4}
    assert len(set(of(lambda b: (b.high + b.low + b.close) / 3, **bars))) == 2
    assert np.isnan(of(lambda b: b.cci(2), **bars)).all()
    assert np.isnan(of(lambda b: b.mfi(2), **bars)).all()


def test_sums_and_counts_of_whole_numbers_are_exact():
    rose = WALK.columns["close"] > WALK.columns["open"]
    condition = BARS.close > BARS.open
    for n in (1, 3, 7, 49):
        expected = np.r_[[NAN] * (n - 1), np.convolve(rose, np.ones(n), "valid")]
        assert_equal(values(condition.count(n), WALK), expected)
        assert_equal(values(where(condition, 1, 0).sum(n), WALK), expected)


def test_an_unknown_condition_did_not_hold_but_cannot_be_counted():
    bars = {"close": [1, 2, 3, 4, 5, 6, 7], "volume": [0, 9, 0, NAN, 0, 9, 9]}
    assert_equal(of(lambda b: (b.volume > 5).bars_since(), **bars), [NAN, 0, 1, 2, 3, 0, 0])
    assert_equal(of(lambda b: b.close.value_when(b.volume > 5), **bars), [NAN, 2, 2, 2, 2, 6, 7])
    assert_equal(of(lambda b: b.volume.value_when(b.close == 4), **bars), [NAN] * 7)
    assert_equal(of(lambda b: (b.volume > 5).count(2), **bars), [NAN, 1, 1, NAN, NAN, 1, 2])


def test_a_gene_may_stand_where_a_series_does():
    candles = make_candles({"close": [1, 2, 3]})
    assert_equal(values(N.wma(2), candles, 5), [NAN, 5, 5])
    assert_equal(values(N.sum(2), candles, 5), [NAN, 10, 10])
    assert_equal(values(N.value_when(BARS.close > 1), candles, 5), [NAN, 5, 5])
    assert_equal(values(BARS.close.value_when(N > 1), candles, 5), [1, 2, 3])
    assert_equal(values((N > 1).bars_since(), candles, 5), [0, 0, 0])
    assert_equal(values(BARS.close.correlation(N, 2), candles, 5), [NAN] * 3)


def test_obv_steps_over_missing_volume():
    obv = of(lambda b: b.obv, close=[5, 6, 7, 7, 6], volume=[1, 2, NAN, 4, 8])
    assert_equal(obv, [1, 3, NAN, 3, -5])


def test_session_vwap_starts_anew_each_day_on_the_local_clock():
    times = NEW_YEAR + 67 * DAY + HOUR * np.arange(120)  # New York's clocks go forward meanwhile
    candles = make_candles(dict(WALK.head(120).columns), times=times, bar_length=HOUR)
    local = pd.to_datetime(times, utc=True).tz_convert("America/New_York")
    high, low, close, volume = (candles.columns[name] for name in COLUMNS[1:])
    price, expected = (high + low + close) / 3, []
    for begin, end in pairwise([0, *np.flatnonzero(local.hour == 18), 120]):
        expected += [
            np.average(price[begin : t + 1], weights=volume[begin : t + 1])
            for t in range(begin, end)
        ]
    actual = values(BARS.session_vwap("America/New_York", "18:00"), candles)
    np.testing.assert_allclose(actual, expected, rtol=1e-13)


def test_session_vwap_needs_some_volume_and_all_of_it():
    bars = {"close": [1, 2, 3, 4, 5, 6, 7, 8], "volume": [0, 1, NAN, 1, 1, 0, 1, 2]}
    candles = make_candles(bars, bar_length=6 * HOUR)
    assert_equal(values(BARS.session_vwap(), candles), [NAN, 2, NAN, NAN, 5, 5, 6, 7])


def test_log_and_sqrt_are_missing_outside_their_domains():
    assert_equal(of(lambda b: (b.close - 2).log(), close=[1, 2, 3]), [NAN, NAN, 0])
    assert_equal(of(lambda b: (b.close - 2).sqrt(), close=[1, 2, 6]), [NAN, 0, 2])
    assert_equal(of(lambda b: (b.close - 2).abs(), close=[1, 2, 6]), [1, 0, 4])


def test_the_sample_deviation_is_that_of_pandas():
    close = pd.Series(WALK.columns["close"])
    for n in (3, 20):
        mean, spread = close.rolling(n).mean(), close.rolling(n).apply(np.std, True, kwargs=DDOF)
        for series, expected in [
            (BARS.close.std(N, sample=True), spread),
            (BARS.close.zscore(N, sample=True), (close - mean) / spread),
            (BARS.close.bollinger(N, 2, sample=True).lower, mean - 2 * spread),
        ]:
            np.testing.assert_allclose(values(series, WALK, n), expected, 1e-9, 1e-9)


def test_stoch_rsi_is_smoothed_as_on_charts():
    rsi = pd.Series(talib.RSI(np.array(WALK.columns["close"]), 14))
    low, high = rsi.rolling(14).min(), rsi.rolling(14).max()
    k = (100 * (rsi - low) / (high - low)).rolling(3).mean()
    lines = BARS.close.stoch_rsi(14)
    np.testing.assert_allclose(values(lines.k, WALK), k, atol=1e-8)
    np.testing.assert_allclose(values(lines.d, WALK), k.rolling(3).mean(), atol=1e-8)


def test_the_cloud_is_the_one_that_was_drawn_ahead_to_this_bar():
    high, low = (pd.Series(WALK.columns[name]) for name in ("high", "low"))
    fast, slow, slowest = ((high.rolling(n).max() + low.rolling(n).min()) / 2 for n in (9, 26, 52))
    expected = fast, slow, ((fast + slow) / 2).shift(26), slowest.shift(26)
    for line, theirs in zip(BARS.ichimoku(), expected, strict=True):
        assert_equal(values(line, WALK), theirs)


@pytest.mark.parametrize(("left", "right"), [(1, 0), (3, 0), (1, 1), (2, 4), (5, 2)])
@pytest.mark.parametrize(("method", "sign"), [("pivot_high", 1), ("pivot_low", -1)])
@pytest.mark.parametrize("as_gene", [False, True])
def test_a_pivot_is_known_once_its_right_bars_have_closed(method, sign, left, right, as_gene):
    volume = np.random.default_rng(5).integers(1, 7, 300).astype(float)  # with many ties
    volume[[40, 41, 170]] = NAN
    x, found = sign * volume, np.zeros(300, bool)
    for at in range(left, 300 - right):
        before, after = x[at - left : at], x[at + 1 : at + right + 1]
        found[at + right] = (x[at] >= before).all() and (x[at] > after).all()
    assert found.sum() > 10
    candles = make_candles({"close": np.ones(300), "volume": volume})
    confirmed, level = getattr(BARS.volume, method)(left, N if as_gene else right)
    assert_equal(values(confirmed, candles, right), found)
    assert_equal(values(level, candles, right), pd.Series(volume).shift(right).where(found).ffill())
    start = warmup([confirmed._node, level._node])
    assert scalar_values([start], {"n": right})[start] == left + right


def test_floor_pivots_of_a_day_show_from_its_close():
    bars = {"high": [110, 104, 200, 200], "low": [95, 90, 50, 50], "close": [100, 103, 99, 99]}
    candles = make_candles({"open": bars["close"], **bars}, bar_length=12 * HOUR)
    expected = {"pivot": 101, "r1": 112, "s1": 92, "r2": 121, "s2": 81, "r3": 132, "s3": 72}
    levels = BARS.resample("1d").pivot_levels()
    for name, level in expected.items():
        assert_equal(values(getattr(levels, name), candles)[:3], [NAN, level, level])


def test_round_takes_halves_up():
    volume = [0.5, 1.5, 2.5, 0.49999999999999994, NAN, 1250, 2.0**52 + 1]
    bars = {"close": [1] * 7, "volume": volume}
    assert_equal(of(lambda b: round(b.volume), **bars), [1, 2, 3, 0, NAN, 1250, 2.0**52 + 1])
    assert_equal(of(lambda b: (-b.volume).round(), **bars)[:3], [0, -1, -2])
    assert_equal(of(lambda b: round(b.volume / 4, 2), **bars)[:3], [0.13, 0.38, 0.63])
    assert_equal(of(lambda b: b.volume.round(-2), **bars)[5], 1300)


def test_exp_is_missing_before_it_overflows_and_fillna_fills():
    bars = {"close": [1, 2, 3], "volume": [0, 800, NAN]}
    assert_equal(of(lambda b: b.volume.exp(), **bars), [1, NAN, NAN])
    assert_equal(of(lambda b: b.volume.fillna(b.close), **bars), [0, 800, 3])


def test_lines_unpack_in_their_order():
    upper, middle, lower = bands = BARS.close.bollinger(20, 2)
    assert upper is bands.upper
    assert middle is bands.middle
    assert lower is bands.lower


@pytest.mark.parametrize(
    ("enter", "message"),
    [
        (lambda b: b.adx(14) > 25, r"several lines. Say which: \.adx, \.plus_di or \.minus_di"),
        (lambda b: b.close > b.donchian(20), r"several lines. Say which: \.upper"),
        (lambda b: b.supertrend(10, 3), r"several lines. Say which: \.line or \.up"),
        (lambda b: b.close.macd(12, 26, 9).hist > 0, r"no line 'hist'. Say which: \.line"),
        (lambda b: b.close.cci(20) > 0, r"whole bars: use bars\.cci"),
        (lambda b: b.wma(20) > 0, r"bars\.close\.wma"),
        (lambda b: b.close.hma(1) > 0, "hma"),
        (lambda b: b.close.slope(1) > 0, "slope"),
        (lambda b: b.close.wma(b.volume) > 0, "for wma must be the same at every bar"),
        (lambda b: b.close.linreg(1) > 0, "linreg"),
        (lambda b: b.close.stoch_rsi(14, 1).k > 0, "stoch_rsi"),
        (lambda b: b.high.pivot_high(3, -1).confirmed, "pivot_high"),
        (lambda b: b.ichimoku(shift=-26).span_a > 0, "0 or more"),
        (lambda b: b.close.round(0.25) > 0, r"round\(x / step\) \* step"),
        (lambda b: b.sar(0) > 0, "step of sar must be"),
        (lambda b: b.sar(0.02, b.close) > 0, "limit of sar must be"),
        (lambda b: b.close.value_when(b.volume) > 0, "must be a condition"),
        (lambda b: (b.close > b.open).sum(5) > 2, r"\.count\(n\)"),
    ],
)
def test_an_error_is_explained_at_the_users_line(enter, message):
    with pytest.raises(StrategyError, match=message) as error:
        rules_of(lambda _, bars: Long(enter=enter(bars)))
    assert "test_vocabulary.py, line" in str(error.value)
