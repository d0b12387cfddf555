"""The fixtures of the tests of `fetch`: real clients, against servers on loopback."""

import re
import shlex
import socket
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from evobt.cli import main
from ohlcv.download import cache, exchange, polygon, provider
from ohlcv.download.lookup import stored_bars
from tests.ohlcv.download.providers import KEY, Reply, Server, hours, ms

ADA = "fetch --ticker X:ADAUSD --timeframe 1h"
BINANCE = "fetch --exchange binance --ticker ADA/USDT --timeframe 1h"
KRAKEN = "fetch --exchange kraken --ticker ADA/USD --timeframe 1h"
AAPL = "fetch --ticker AAPL --timeframe 1d"
TEN_DAYS = "--from 2024-01-01 --to 2024-01-10"
QUARTER = "--from 2024-01-01 --to 2024-03-31"
FORBIDDEN = Reply({"status": "NOT_AUTHORIZED", "message": f"No plan for {KEY}"}, 403)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def _moved(urls, host):
    if isinstance(urls, dict):
        return {name: _moved(url, host) for name, url in urls.items()}
    return re.sub("https?://[^/]+", host, urls) if isinstance(urls, str) else urls


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every client is pointed at it, and no other host can be looked up."""
    lookup, open_client = socket.getaddrinfo, exchange.open_client

    def local_lookup(host, *args, **options):
        assert host == "127.0.0.1"
        return lookup(host, *args, **options)

    def local_client(name):
        client = open_client(name)
        client.urls["api"] = _moved(client.urls["api"], server.url)
        if server.markets:
            client.set_markets(server.markets)
        client.enableRateLimit = client.session.trust_env = False
        return client

    with closing(Server()) as server:
        monkeypatch.setattr(socket, "getaddrinfo", local_lookup)
        monkeypatch.setattr(exchange, "open_client", local_client)
        monkeypatch.setattr(polygon, "URL", server.url)
        Path(".env").write_text(f"POLYGON_API_KEY={KEY}\nPOLYGON_BASE_URL={server.url}\n")
        server.stamps = hours("2024-01-01", 91 * 24)
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(provider, "sleep", waits.append)
    return waits


@pytest.fixture
def cli(capsys):
    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        assert KEY not in outcome.out + outcome.err
        return outcome

    return run


def stored(ticker="X:ADAUSD", timeframe=None, **options):
    bars = stored_bars("data", ticker, timeframe, **options)
    return [int(instant) // 10**6 for instant in cache.instants(bars)]


def weekdays(first, last):
    return [ms(str(day.date())) for day in pd.bdate_range(first, last)]
