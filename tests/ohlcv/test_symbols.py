"""The names under which bars are listed and compared."""

import pytest

from ohlcv.symbols import short_name


@pytest.mark.parametrize("ticker", ["ADA/USDT", "1INCH/USDT:USDT", "X:ADAUSD", "BRK.B"])
def test_a_ticker_stays_whole(ticker):
    assert short_name(ticker) == ticker


@pytest.mark.parametrize("folder", ["", "bars/", "/home/me/", "C:\\bars\\", "ETH/"])
def test_a_path_loses_its_folders(folder):
    assert short_name(f"{folder}ADA.csv") == "ADA.csv"
    assert short_name(f"{folder}coins/") == "coins"
