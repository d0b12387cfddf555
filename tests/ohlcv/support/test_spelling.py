"""A name is offered for a slip of the fingers, and never for the name of something else."""

import pytest

from ohlcv.support.errors import by_each_name, suggest
from ohlcv.support.spelling import misspelt


@pytest.mark.parametrize(
    "pair",
    [
        *("Close close", "stochrsi stoch_rsi", "ADAUSDT ADA/USDT", "fastLength fast_length"),
        *("fsat fast", "atrr atr", "APPL AAPL", "zscor zscore", "binanse binance"),
        *("cross_above crosses_above", "max_drawdwn max_drawdown", "--comission --commission"),
    ],
)
def test_a_slip_is_recognised(pair):
    wrong, right = pair.split()
    assert misspelt(wrong, ["other", right]) == right


@pytest.mark.parametrize(
    "pair",
    [
        *("rma wma", "smma sma", "vwma wma", "dema ema", "tema dema", "zlema zema", "cmo cmf"),
        *("rma_length ema_length", "ema_slow ema_fast", "buy_rsi buy_mfi", "ema_20 ema_200"),
        *("sma12 sma21", "avg_drawdown max_drawdown", "ETHUSDT ETCUSDT", "ETH ETC"),
        *("--commission --combine", "min_bars max_bars", "enter_stop enter", "_ -", "終値 始値"),
    ],
)
def test_another_name_is_no_slip(pair):
    wrong, right = pair.split()
    assert misspelt(wrong, [right]) is None


def test_of_two_equally_near_names_neither_is_offered():
    assert suggest("lowet", ["lower", "lowest"]) == "Choose from: lower, lowest."


def test_a_meaning_comes_before_a_slip_but_after_the_name_itself():
    meanings = by_each_name({"stops Stop": "Ask."})
    assert suggest("STOPS", ["stop"], meanings) == "Ask."
    assert suggest("Stop", ["stop"], meanings) == "Did you mean 'stop'?"


def test_a_long_list_is_cut():
    said = suggest("x", [f"name{number}" for number in range(2000)])
    assert said.startswith("Choose from 2,000 others, such as: name")
    assert len(said) < 150
