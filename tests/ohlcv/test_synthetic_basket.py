import numpy as np
import pandas as pd
import pytest

from ohlcv.demo import basket_frames
from ohlcv.loader import inspect_data
from ohlcv.synthetic_basket import PAIR, simulate_basket

MONTH = 21


def closes(frames):
    return pd.concat({name: bars["close"] for name, bars in frames.items()}, axis=1, sort=True)


def rotation(close):
    """Monthly returns of half a year's five best after 10 bp a side, and of best less worst."""
    months = close.iloc[::MONTH]
    past, following = months / months.shift(6), (months.shift(-1) / months - 1).fillna(0)
    best, worst = ((past.rank(axis=1, ascending=way) <= 5) / 5 for way in (False, True))
    net = (best * following - 0.001 * best.diff().abs()).sum(axis=1)
    return net.iloc[6:-1], ((best - worst) * following).sum(axis=1).iloc[6:-1]


def sharpe(monthly):
    return monthly.mean() / monthly.std() * np.sqrt(12)


def persistence(close):
    """The share of the pair's gap that is left after a bar."""
    return np.log(close[PAIR[1]] / close[PAIR[0]]).autocorr()


@pytest.fixture(scope="module")
def close():
    return closes(basket_frames())


def test_the_bars_are_the_same_everywhere(close):
    assert close.shape == (3131, 20)
    assert close.iloc[-1][["AAA", "TTT"]].tolist() == [1396.894, 23.846]
    assert list(close.columns[close.iloc[0].isna()]) == ["EEE", "KKK", "PPP"]
    assert list(close.columns[close.iloc[-1].isna()]) == ["HHH", "NNN"]


def test_the_checks_find_nothing_wrong():
    assert [
        each.message for b in basket_frames().values() for each in inspect_data(b).problems
    ] == []


@pytest.mark.parametrize("part", [slice(0, 100), slice(100, None)], ids=["early", "late"])
def test_a_rotation_beats_holding_all(close, part):
    net, long_short = (returns.iloc[part] for returns in rotation(close))
    window = close.loc[net.index[0] :].iloc[: MONTH * len(net) + 1].dropna(axis=1, how="all")
    held = (window.ffill().iloc[-1] / window.bfill().iloc[0]).mean()
    assert (1 + net).prod() > 1.3 * held
    assert 1 < sharpe(long_short) < 3


def test_the_market_is_shared_and_goes_nowhere_and_volatility_clusters(close):
    returns = close / close.shift() - 1
    market = returns.mean(axis=1)
    assert (1 + market).prod() == pytest.approx(1, abs=0.1)
    assert returns.corrwith(market).min() > 0.3
    assert market.abs().autocorr() > 0.05


def test_the_pair_halves_its_gap_in_about_eight_bars(close):
    assert np.log(0.5) / np.log(persistence(close)) == pytest.approx(8, abs=2)


def test_without_the_edge_neither_momentum_nor_the_pair_is_left():
    fair = [closes(simulate_basket(seed, edge=False)) for seed in range(4)]
    assert abs(sharpe(pd.concat([rotation(close)[1] for close in fair]))) < 0.35
    assert min(map(persistence, fair)) > 0.99
