from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from backtest.window import Window
from ohlcv.candles import PRICES, Candles
from ohlcv.timeframes import DAY
from optimizer.validation.sign_flips import flip_signs

HOUR = DAY // 24
BARS = 4800
WINDOW = Window(240, BARS - 241)
INSIDE = slice(WINDOW.first, WINDOW.last + 1)


def market(seed=0, *, memory=0.0, gaps=True):
    """Hourly bars that rise, with calm and wild spells, and a gap every day."""
    random = np.random.default_rng(seed)
    volatility = 0.004 * np.repeat(np.exp(0.6 * random.standard_normal(BARS // 48)), 48)
    shocks = volatility * random.standard_normal(BARS)
    bodies = 0.0003 + shocks + memory * np.roll(shocks, 1)
    jumps = gaps * (np.arange(BARS) % 24 == 0) * random.normal(0.002, 0.01, BARS)
    close = 100 * np.exp(np.cumsum(jumps + bodies))
    open_ = np.append(100, close[:-1]) * np.exp(jumps)
    high = np.maximum(open_, close) * np.exp(volatility * random.random(BARS))
    low = np.minimum(open_, close) / np.exp(3 * volatility * random.random(BARS))
    columns = {"open": open_, "high": high, "low": low, "close": close}
    extra = {"volume": high / low, "funding": random.random(BARS)}
    return Candles(HOUR * np.arange(BARS), columns | extra, HOUR)


def daily(candles):
    open_, high, low, close = (candles.columns[name].reshape(-1, 24) for name in PRICES)
    prices = open_[:, 0], high.max(axis=1), low.min(axis=1), close[:, -1]
    return Candles(candles.times[::24], dict(zip(PRICES, prices, strict=True)), DAY)


def cut(candles, bars):
    columns = {name: values[bars] for name, values in candles.columns.items()}
    return replace(candles, times=candles.times[bars], columns=columns)


def flipped(candles, window=WINDOW, seed=1):
    return flip_signs({"A": candles}, {"A": window}, seed)["A"]


def shapes(candles, bars=INSIDE):
    """Gaps, bodies, upper and lower wicks."""
    open_, high, low, close = (np.log(candles.columns[name]) for name in PRICES)
    gaps = open_ - np.append(open_[0], close[:-1])
    wicks = high - np.maximum(open_, close), np.minimum(open_, close) - low
    return np.array([gaps, close - open_, *wicks])[:, bars]


def turned(real, made, bars=INSIDE):
    return ~np.isclose(shapes(real, bars)[2], shapes(made, bars)[2], rtol=0, atol=1e-12)


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_one_coin_reflects_gap_and_body_and_swaps_the_wicks():
    real = market()
    made = flipped(real)
    before, after, flips = shapes(real), shapes(made), turned(real, made)
    assert flips.mean() == pytest.approx(0.5, abs=0.03)
    assert_allclose(after[2:], np.where(flips, before[:1:-1], before[2:]), atol=1e-12)
    for old, new in zip(before[:2], after[:2], strict=True):
        assert np.ptp(new - np.where(flips, 2 * old.mean() - old, old)) < 1e-12
        assert new.sum() == pytest.approx(old.sum(), abs=1e-10)


def test_only_the_prices_in_the_window_change():
    real, untouched = market(), market()
    made = flipped(real)
    assert real.fingerprint == untouched.fingerprint != made.fingerprint
    assert_array_equal(made.times, real.times)
    for name, values in real.columns.items():
        kept = np.r_[: WINDOW.first, WINDOW.last + 1 : BARS] if name in PRICES else slice(None)
        assert_array_equal(made.columns[name][kept], values[kept])


def test_the_seed_decides():
    first, again, second = (flipped(market(), seed=seed).fingerprint for seed in (1, 1, 2))
    assert first == again != second


def test_it_removes_an_autocorrelation_and_keeps_clustered_volatility():
    real = market(memory=0.4)
    before, after = shapes(real)[1], shapes(flipped(real))[1]
    assert correlation(before[1:], before[:-1]) > 0.3
    assert abs(correlation(after[1:], after[:-1])) < 0.06
    clustering = [correlation(abs(each[1:]), abs(each[:-1])) for each in (before, after)]
    assert clustering[1] == pytest.approx(clustering[0], abs=0.02)
    assert clustering[1] > 0.25


@pytest.mark.parametrize("window", [WINDOW, Window(0, BARS - 1), Window(0, 0), Window(7, 8)])
def test_bars_stay_sound_and_gain_no_gap_or_wick(window):
    real = market(gaps=False)
    open_, high, low, close = (real.columns[name] for name in PRICES)
    high[::3], low[::3] = np.maximum(open_, close)[::3], np.minimum(open_, close)[::3]
    made = flipped(real, window).head(window.last + 1)
    open_, high, low, close = (made.columns[name] for name in PRICES)
    top, bottom = np.maximum(open_, close), np.minimum(open_, close)
    assert ((high >= top) & (bottom >= low) & (low > 0)).all()
    assert_array_equal(open_, np.append(100, close[:-1]))
    assert_array_equal(high[::3], top[::3])
    assert_array_equal(low[::3], bottom[::3])


def test_a_flat_market_stays_flat():
    flat = Candles(HOUR * np.arange(BARS), dict.fromkeys(PRICES, np.full(BARS, 0.37)), HOUR)
    assert flipped(flat).fingerprint == flat.fingerprint


def test_symbols_share_the_coins_by_time():
    kept = np.flatnonzero(np.arange(BARS) % 7 != 3)[500:]
    real = {"A": market(1), "B": cut(market(2), kept)}
    made = flip_signs(real, {"A": Window(0, BARS - 1), "B": Window(0, len(kept) - 1)}, 5)
    a, b = (turned(real[name], made[name], slice(None)) for name in "AB")
    assert_array_equal(a[kept], b)


def test_others_share_the_coins_over_the_same_stretch():
    other = market(2)
    real = replace(market(), others={"other": other, "itself": market(), "none": other.head(0)})
    made = flipped(real)
    assert_array_equal(
        *(turned(*pair, slice(None)) for pair in [(real, made), (other, made.others["other"])])
    )
    assert made.others["itself"].fingerprint == replace(made, others={}).fingerprint
    assert not len(made.others["none"])


def test_the_traded_market_in_longer_bars_stays_that_market():
    made = flipped(replace(market(), others={"days": daily(market())}), Window(250, BARS - 1))
    assert made.others["days"].fingerprint == daily(made).fingerprint


def test_the_traded_market_in_shorter_bars_follows_it():
    hours = market(gaps=False)
    made = flipped(replace(daily(hours), others={"hours": hours}), Window(10, BARS // 24 - 1))
    assert_allclose(daily(made.others["hours"]).columns["close"], made.columns["close"])


def test_a_longer_bar_of_another_market_takes_the_coin_of_its_last_hour():
    days = daily(market(2))
    real = replace(market(), others={"days": days})
    made = flipped(real)
    everywhere = slice(None)
    flips = turned(real, made, everywhere)
    assert_array_equal(turned(days, made.others["days"], everywhere), flips[23::24])


def test_it_removes_the_lead_of_another_market():
    leader = market(gaps=False)
    follower = replace(cut(leader, slice(None, -1)), times=leader.times[1:], others={"x": leader})
    made = flipped(follower)
    assert correlation(shapes(follower)[1], shapes(leader)[1]) > 0.99
    assert abs(correlation(shapes(made)[1], shapes(made.others["x"])[1])) < 0.1
