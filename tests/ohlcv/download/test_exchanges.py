"""Exchanges' windows, short histories and refusals, through ccxt's real classes."""

import json
import time
from pathlib import Path

import ccxt
import pytest

from ohlcv.download import cache
from ohlcv.download.exchange import Exchange
from ohlcv.download.lookup import stored_bars
from ohlcv.download.ranges import TimeRange
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY as DAY_NS
from ohlcv.timeframes import format_instant
from tests.ohlcv.download.exchanges import APIS, GEMINI, SPOT, SWAP, market, refusing_before
from tests.ohlcv.download.fetching import ADA, BINANCE, TEN_DAYS, cli, server, stored, waits  # noqa: F401
from tests.ohlcv.download.providers import DAY, HOUR, Reply, hours, ms, price

# ruff: noqa: F811

MINUTE = 60_000
COUNTRY = Reply(b"<html><head><title>x</title></head><p>Not offered in your country</p>", 403)
TOO_OLD = Reply({"label": "INVALID_PARAM_VALUE", "message": "Candlestick too long ago"}, 400)


@pytest.fixture
def fetch(cli, server):
    def run(name, symbol, flags, status=0):
        server.markets = [market(symbol)]
        outcome = cli(f"fetch --exchange {name} --ticker {symbol} {flags} --json", status)
        return " ".join(outcome.err.split()) if status else json.loads(outcome.out)

    return run


def held():
    bars = cache.BarCache.all_in(Path("data"))[0].read().bars
    stamps = [int(instant) // 10**6 for instant in cache.instants(bars)]
    assert list(bars.close) == [price(stamp) for stamp in stamps]
    return stamps


def latest(count, length):
    """The stamps of the latest finished bars."""
    now = int(time.time() * 1000) // length * length
    return list(range(now - count * length, now, length))


def text(stamp):
    return format_instant(stamp * 10**6)


@pytest.mark.parametrize("listed", ["2020-04-15", "2020-07-18", "2021-01-20"])
def test_bitgets_daily_futures_begin_at_the_listing(fetch, server, listed):
    stamps = list(range(ms(listed), ms("2022-01-01"), DAY))
    server.exchange = APIS["bitget", SWAP].serving(stamps)
    result = fetch("bitget", SWAP, "--timeframe 1d --from 2020-01-01 --to 2021-12-31")
    assert held() == stamps
    assert result["missing"] == [{"from": "2020-01-01", "to": text(stamps[0] - DAY)[:10]}]


@pytest.mark.parametrize(("name", "symbol"), APIS)
def test_no_bar_is_skipped_after_an_empty_page(fetch, server, name, symbol):
    """A late listing, a long run, and then a few bars amid halts that outlast any window."""
    year = hours("2023-01-01", 365 * 24)
    stamps = year[700:2900] + year[5500:5503] + year[-5:]
    server.exchange = APIS[name, symbol].serving(stamps)
    fetch(name, symbol, "--timeframe 1h --from 2023-01-01 --to 2023-12-31")
    assert held() == stamps


def test_htx_is_not_given_the_size_that_makes_it_ignore_the_dates(fetch, server):
    server.exchange = APIS["htx", SWAP].serving(server.stamps)
    fetch("htx", SWAP, f"--timeframe 1h {TEN_DAYS}")
    assert [set(request.query) & {"size", "from"} for request in server.requests] == [{"from"}]


def test_an_exchange_that_serves_a_calendar_day_at_a_time_is_asked_for_each(fetch, server):
    stamps = server.stamps[72:120] + server.stamps[200:240]

    def bitbank(request):
        day = ms(request.path.rpartition("/")[2])
        rows = [[*[str(price(t))] * 4, "5", t] for t in stamps if day <= t < day + DAY]
        return Reply({"success": 1, "data": {"candlestick": [{"ohlcv": rows}]}})

    server.exchange = bitbank
    fetch("bitbank", SPOT, f"--timeframe 1h {TEN_DAYS}")
    assert held() == stamps


@pytest.mark.parametrize(
    ("symbol", "refusal"),
    [(SPOT, TOO_OLD), (SWAP, TOO_OLD), (SPOT, Reply({"error": "unknown to ccxt"}, 400))],
)
def test_gate_gives_its_latest_10000_and_the_rest_is_named(fetch, server, waits, symbol, refusal):
    stamps = latest(10_100, 15 * MINUTE)
    answer = APIS["gate", symbol].serving(stamps)
    server.exchange = refusing_before(answer, 10_000 * 15 * MINUTE, refusal)
    result = fetch("gate", symbol, "")
    assert held() in (stamps[-9_999:], stamps[-9_998:])  # the clock may pass a quarter
    assert result["missing"][0]["to"] in (text(held()[0] - 1000), text(held()[0] - DAY)[:10])
    assert f"refuses such bars from before {text(held()[0])}" in " ".join(result["notices"])
    assert not waits


def test_dates_that_gate_refuses_altogether_give_its_oldest(fetch, server):
    server.exchange = refusing_before(APIS["gate", SPOT].serving([]), 100 * DAY, TOO_OLD)
    assert "refuses such bars from before" in fetch("gate", SPOT, TEN_DAYS, 1)


def test_a_refusal_of_all_dates_gives_the_exchanges_words(fetch, server):
    server.exchange = lambda _: Reply({"label": "INVALID_CURRENCY", "message": "Delisted"}, 400)
    assert "Delisted" in fetch("gate", SPOT, TEN_DAYS, 2)
    assert len(server.requests) == 2


@pytest.mark.parametrize("number", [1, 2])
def test_a_passing_refusal_is_not_taken_for_the_end_of_history(fetch, server, number):
    server.exchange, server.faults = APIS["gate", SPOT].serving(server.stamps), {number: TOO_OLD}
    flags = "--timeframe 1h --from 2024-01-01 --to 2024-03-31"
    assert "refused the request" in fetch("gate", SPOT, flags, 2)
    fetch("gate", SPOT, flags)
    assert held() == server.stamps


def test_hours_that_an_exchange_has_forgotten_are_not_an_idle_market(fetch, server):
    stamps = latest(3000, MINUTE)
    server.exchange = GEMINI.serving(stamps[:1200])
    fetch("gemini", SPOT, f"--timeframe 1m --from {text(stamps[0])} --to {text(stamps[1199])}")
    server.exchange = GEMINI.serving(stamps)
    for _ in range(2):
        flags = f"--timeframe 1m --from {text(stamps[0])} --to {text(stamps[-1])}"
        (gap,) = fetch("gemini", SPOT, flags)["missing"]
        assert ms(gap["from"].removesuffix("Z")) == stamps[1200]
    assert held() == stamps[:1200] + stamps[-1440:]
    with pytest.raises(InputError, match="not stored"):
        stored_bars("data", SPOT, "1m")


def test_idle_hours_at_the_start_are_not_missing(cli, server):
    server.stamps = server.stamps[:24] + server.stamps[30:]
    result = json.loads(cli(f"{BINANCE} --from 2024-01-02 --to 2024-01-03 --json").out)
    assert result["missing"] == []
    assert stored(SPOT, start=ms("2024-01-02") * 10**6)[0] == ms("2024-01-02") + 6 * HOUR


@pytest.mark.parametrize("markets", [[], [market(SPOT)]], ids=["markets", "candles"])
def test_bybits_blocked_country_is_refused_at_once(cli, server, waits, markets):
    server.exchange, server.markets = lambda _: COUNTRY, markets
    err = " ".join(cli(f"fetch --exchange bybit --ticker {SPOT} {TEN_DAYS}", 2).err.split())
    assert "bybit refused access (HTTP 403, Not offered in your country)" in err
    assert (waits, len(server.requests)) == ([], 1)


@pytest.mark.parametrize(
    "reply", [COUNTRY, Reply({"code": 0, "msg": "Restricted location"}, 451)], ids=["403", "451"]
)
def test_no_exchange_takes_a_blocked_country_for_something_else(server, waits, reply):
    server.exchange, asked = lambda _: reply, {}
    for name in ccxt.exchanges:
        server.requests.clear()
        try:
            list(Exchange(name, SPOT, DAY_NS, say=print).pages(TimeRange(0, DAY_NS)))
        except InputError as error:
            if server.requests:  # the others serve no daily bars, or none without a key
                asked[name] = str(error)
    assert len(asked) > 70
    assert [name for name in asked if f"refused access (HTTP {reply[1]}" not in asked[name]] == []
    assert not waits


def test_polygons_blocked_country_is_named(cli, server):
    server.faults = {1: Reply(b"", 451)}
    assert "your country" in " ".join(cli(f"{ADA} {TEN_DAYS}", 2).err.split())


@pytest.mark.parametrize(
    ("limit", "wait"),
    [
        (Reply(b"403, access too frequent", 403), 5),
        (Reply(b"", 403, (("Retry-After", 9),)), 9),
        (Reply(b"", 429), 5),
        (Reply({"retCode": 10006, "retMsg": "Too many visits!"}), 5),
    ],
)
def test_bybits_real_rate_limits_are_waited_out(fetch, server, waits, limit, wait):
    server.exchange, server.faults = APIS["bybit", SPOT].serving(server.stamps), {1: limit}
    fetch("bybit", SPOT, f"--timeframe 1h {TEN_DAYS}")
    assert waits == [wait]
    assert held() == server.stamps[:240]
