"""`fetch`, with the real clients, against servers on loopback."""

import json
import logging
import re
import shutil
import sys
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from ohlcv import timeframes
from ohlcv.download import cache, polygon, provider
from ohlcv.download.lookup import stored_bars
from ohlcv.download.ranges import TimeRange
from ohlcv.download.update import update
from ohlcv.support.errors import InputError
from tests.ohlcv.download.fetching import (  # noqa: F401
    AAPL,
    ADA,
    BINANCE,
    FORBIDDEN,
    KRAKEN,
    QUARTER,
    TEN_DAYS,
    cli,
    server,
    stored,
    waits,
    weekdays,
)
from tests.ohlcv.download.providers import DAY, HOUR, KEY, Reply, Server, ms, price, this_hour

# ruff: noqa: F811


def test_every_page_is_stored_with_its_values(cli, server):
    result = json.loads(cli(f"{ADA} {TEN_DAYS} --json").out)
    assert (result["bars"], result["new_bars"], result["missing"]) == (240, 240, [])
    assert result["to"] == "2024-01-10T23:00:00Z"
    assert server.requests[0].path.startswith("/v2/aggs/ticker/X:ADAUSD/range/1/hour/")
    assert len(server.requests) == 3
    bars = pd.read_parquet(result["file"])
    assert list(bars.close) == [price(stamp) for stamp in server.stamps[:240]]
    assert (bars.high > bars.low).all()
    assert set(bars.volume) == {5}


def test_a_second_fetch_asks_only_for_what_is_missing(cli, server):
    assert "warms up" in cli(f"{ADA} --from 2024-01-03 --to 2024-01-04").out
    server.requests.clear()
    cli(f"{ADA} {TEN_DAYS}")
    assert "warms up" not in cli(f"{ADA} --from 2024-01-03 --to 2024-01-04").out
    assert server.ranges == [
        (ms("2024-01-01"), ms("2024-01-03") - 1),
        (ms("2024-01-05"), ms("2024-01-11") - 1),
    ]
    assert stored() == server.stamps[:240]


FAULTS = {
    "limit": Reply({"status": "ERROR"}, 429),
    "outage": Reply(b"<html>", 502),
    "cut": lambda reply: reply._replace(cut=True),
    "truncated": lambda reply: Reply(json.dumps(reply.body).encode()[:-40]),
    "not json": Reply(b"<html>Sign in</html>"),
    "no bars": Reply({}),
}
SOURCES = [(ADA, "X:ADAUSD"), (BINANCE, "ADA/USDT")]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("command", "ticker"), SOURCES)
def test_a_passing_fault_loses_no_bar(cli, server, command, ticker, fault):
    server.page, server.faults = 1000, {2: FAULTS[fault]}
    cli(f"{command} {QUARTER}")
    assert stored(ticker) == server.stamps


@pytest.mark.parametrize("fault", ["limit", "cut"])
@pytest.mark.parametrize(("command", "ticker"), SOURCES)
def test_retries_are_bounded_and_what_came_is_kept(cli, server, command, ticker, fault):
    server.page, server.faults = 1000, dict.fromkeys(range(2, 7), FAULTS[fault])
    assert "Gave up" in cli(f"{command} {QUARTER}", 1).err
    assert len(server.requests) == 6
    kept = len(stored(ticker))
    assert kept >= 999
    assert json.loads(cli(f"{command} {QUARTER} --json").out)["new_bars"] == 2184 - kept
    assert stored(ticker) == server.stamps


@pytest.mark.parametrize(
    "body",
    [
        {"status": "OK", "resultsCount": 100},
        {"status": "OK", "results": [{"t": 1704067200000, "o": None}]},
    ],
)
def test_a_page_that_lacks_its_bars_is_asked_for_again(cli, server, body):
    server.faults = {2: Reply(body)}
    cli(f"{ADA} {TEN_DAYS}")
    assert stored() == server.stamps[:240]


def test_the_limit_of_a_minute_is_waited_out_aloud(cli, server, waits):
    slow = Reply({}, 429, (("Retry-After", 7),))
    server.faults = {**dict.fromkeys((1, 2, 3), FAULTS["limit"]), 5: slow}
    assert "Waiting 45 s" in cli(f"{ADA} {TEN_DAYS}").err
    assert sum(waits[:3]) > 60
    assert waits[3:] == [7]


def test_an_empty_page_with_a_link_is_not_the_end(cli, server):
    def empty(reply):
        link = reply.body["next_url"].replace("cursor=200", "cursor=100&again=1")
        return Reply({"status": "OK", "resultsCount": 0, "next_url": link})

    server.faults = {2: empty}
    cli(f"{ADA} {TEN_DAYS}")
    assert stored() == server.stamps[:240]


def test_a_bar_that_a_page_cuts_short_is_taken_from_the_next(cli, server):
    def cut_short(reply):
        reply.body["results"][-1]["v"] = 1.0
        reply.body["next_url"] = reply.body["next_url"].replace("cursor=100", "cursor=99")
        return reply

    server.faults = {1: cut_short}
    cli(f"{ADA} {TEN_DAYS}")
    assert list(stored_bars("data", "X:ADAUSD", "1h").volume) == [5] * 240


def test_links_in_a_circle_end(cli, server):
    server.faults = dict.fromkeys((1, 2, 3), Reply({"status": "OK", "next_url": "/v2/1/2?a=1"}))
    assert "lead nowhere" in cli(f"{ADA} {TEN_DAYS}", 1).err


def test_an_empty_window_on_an_exchange_is_not_the_end(cli, server):
    server.windowed, server.stamps = True, server.stamps[:50] + server.stamps[-50:]
    assert "100 of the 2,184" in cli(f"{BINANCE} {QUARTER}").err
    assert stored("ADA/USDT") == server.stamps


def test_no_bars_at_all_is_a_failure_and_covers_nothing(cli, server):
    server.stamps = []
    assert "sent no 1h bars" in cli(f"{ADA} --from 2024-01-01 --to 2024-01-01", 1).err
    assert not list(Path("data").rglob("*.parquet"))


def test_a_range_that_was_not_served_is_reported_and_asked_for_again(cli, server):
    whole, server.stamps = server.stamps, server.stamps[96:]
    result = json.loads(cli(f"{ADA} {TEN_DAYS} --json").out)
    assert result["missing"] == [{"from": "2024-01-01", "to": "2024-01-04"}]
    assert "Less came" in result["notices"][0]
    server.stamps = whole
    cli(f"{ADA} {TEN_DAYS}")
    assert stored() == whole[:240]


def test_a_long_halt_between_two_fetches_is_not_missing(cli, server):
    server.stamps = server.stamps[:48] + server.stamps[192:240]
    cli(f"{ADA} --from 2024-01-01 --to 2024-01-05")
    assert json.loads(cli(f"{ADA} {TEN_DAYS} --json").out)["missing"] == []
    assert stored() == server.stamps


def test_a_closed_market_is_not_missing(cli, server):
    server.stamps, server.stamp_shift = weekdays("2024-01-02", "2024-01-31"), 5 * HOUR
    for _ in range(2):
        assert "Less" not in cli(f"{AAPL} --from 2023-12-30 --to 2024-01-14").err
    assert len(server.requests) == 1


def test_old_and_new_stamps_of_a_stocks_day_are_one_bar(cli, server):
    server.stamps, server.stamp_shift = weekdays("2024-01-02", "2024-01-31"), 5 * HOUR
    cli(f"{AAPL} {TEN_DAYS}")
    server.stamp_shift = 2 * HOUR
    assert "split" not in cli(f"{AAPL} --from 2024-01-08 --to 2024-01-31").err
    assert stored("AAPL") == server.stamps


def test_bars_that_the_release_stored_are_extended(cli, server):
    shutil.copytree(Path(__file__).parents[2] / "stored_runs/format-1-project/data", "data")
    assert json.loads(cli(f"{ADA} {QUARTER} --json").out)["new_bars"] == 2184 - 240
    assert stored() == server.stamps


@pytest.mark.parametrize(("command", "ticker"), SOURCES)
def test_neither_the_unfinished_candle_nor_the_future_is_covered(cli, server, command, ticker):
    now = this_hour()
    server.stamps = list(range(now - 3 * DAY, now + 1, HOUR))
    cli(f"{command} --from {timeframes.format_instant(server.stamps[0] * 10**6)} --to 9999-01-01")
    if this_hour() == now:
        assert stored(ticker, end=2**70) == server.stamps[:-1]
    assert cache.BarCache.all_in(Path("data"))[0].read().covered[-1].stop <= this_hour() * 10**6


def test_krakens_720_candles_are_not_taken_for_the_whole(cli, server):
    now = this_hour()
    server.stamps = list(range(now - 730 * HOUR, now + 1, HOUR))
    since, until = (timeframes.format_instant(server.stamps[at] * 10**6) for at in (0, -2))
    assert "latest 720" in cli(f"{KRAKEN} --from {since} --to {until}").err
    assert stored("ADA/USD") == server.stamps[-720:-1]
    with pytest.raises(InputError, match="not stored"):
        stored("ADA/USD", start=server.stamps[0] * 10**6)
    assert "latest 720" in cli(f"{KRAKEN} {TEN_DAYS}", 1).err


@pytest.mark.parametrize(("command", "ticker"), SOURCES)
def test_a_403_is_not_retried_and_keeps_what_came(cli, server, waits, command, ticker):
    server.page, server.faults = 1000, {2: FORBIDDEN if command == ADA else Reply(b"No", 403)}
    assert "HTTP 403" in cli(f"{command} {QUARTER}", 2).err
    assert not waits
    assert len(stored(ticker)) >= 999


def test_dates_outside_the_plan_do_not_block_newer_ones(cli, server):
    cli(f"{ADA} --from 2024-01-04 --to 2024-01-05")
    server.faults = {2: FORBIDDEN}
    assert "HTTP 403" in cli(f"{ADA} {TEN_DAYS}").err
    assert stored() == server.stamps[72:240]


def test_the_key_stays_in_the_header_and_on_its_host(cli, server, caplog):
    def with_key(reply):
        return Reply(reply.body | {"next_url": f"{reply.body['next_url']}&apiKey={KEY}"})

    caplog.set_level(logging.DEBUG)
    with closing(Server()) as other:
        server.links = other.url
        server.faults = {1: with_key, 3: Reply(b"", 302, (("Location", f"{other.url}/1/2"),))}
        assert "redirect" in cli(f"{ADA} {TEN_DAYS}", 2).err
        assert not other.requests
    assert len(server.requests) == 3
    assert KEY not in str([request[:2] for request in server.requests]) + caplog.text
    assert not any(KEY.encode() in path.read_bytes() for path in Path("data").rglob("*.parquet"))


def test_a_wrong_key_is_named_but_not_shown(cli, monkeypatch):
    monkeypatch.setenv("POLYGON_API_KEY", "wrong-one")
    err = cli(f"{ADA} {TEN_DAYS}", 2).err
    assert "Check POLYGON_API_KEY" in err
    assert "wrong-one" not in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fetch", "--ticker X:ADAUSD"),
        (BINANCE.replace("binance", "binanse"), "Did you mean 'binance'?"),
        (BINANCE.replace("ADA/USDT", "ADAUSDT"), "Did you mean 'ADA/USDT'?"),
        (BINANCE.replace("1h", "50m"), "The nearest is 1h"),
        ("fetch --ticker ADA/USDT", "--exchange binance"),
        ("fetch --ticker ../../x", "not a Polygon ticker"),
        (ADA.replace("1h", "7m"), "must divide a day"),
        (f"{ADA} --from 2024-02-01 --to 2024-01-01", "is after"),
        (f"{ADA} --from 2999-01-01 --to 2999-02-01", "has finished yet"),
    ],
)
def test_bad_input_names_its_remedy(cli, server, line, words):
    assert words in cli(line, 2).err
    assert not server.requests


def test_a_missing_key_or_extra_is_explained(cli, monkeypatch):
    Path(".env").unlink()
    assert "POLYGON_API_KEY=" in cli(ADA, 2).err
    monkeypatch.setitem(sys.modules, "ccxt", None)
    assert "pip install ccxt" in cli(BINANCE, 2).err


def test_ctrl_c_keeps_what_had_come(cli, server, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(provider, "sleep", interrupt)
    server.faults = {3: FAULTS["limit"]}
    cli(f"{ADA} {TEN_DAYS}", 130)
    assert stored() == server.stamps[:199]


def test_writing_stays_linear(cli, monkeypatch):
    rows, write = [], cache._write
    monkeypatch.setattr(
        cache, "_write", lambda path, held: (rows.append(len(held.bars)), write(path, held))
    )
    cli(f"{ADA} {QUARTER}")
    assert len(rows) > 20
    assert sum(rows) == 2 * 2184


def test_two_fetches_at_once_lose_nothing(server):
    waiting = threading.Event()
    server.faults = {1: lambda reply: waiting.wait(10) and reply}

    def fetch(first, stop):
        source = polygon.Polygon("X:ADAUSD", timeframes.HOUR, key=KEY, url=server.url, say=print)
        place = cache.BarCache(Path("data"), "polygon", "X:ADAUSD", timeframes.HOUR)
        span = TimeRange(ms(first) * 10**6, ms(stop) * 10**6)
        with closing(source):
            update(place, source, span, say=lambda _: waiting.set(), progress=lambda *_: None)

    other = threading.Thread(target=fetch, args=("2024-01-01", "2024-01-08"))
    other.start()
    fetch("2024-01-05", "2024-01-11")
    other.join()
    assert waiting.is_set()
    assert stored() == server.stamps[:240]


def test_an_env_file_alone_leads_from_fetch_to_a_backtest(cli, server):
    with Path(".env").open("a") as file:
        file.write("TICKER=X:ADAUSD\nTIMEFRAME=1h\nDATA_DIR=bars\nEVOBT_STRATEGY=ema_cross\n")
    cli("fetch --from 2024-01-01 --to 2024-02-29")
    backtest = "backtest --from 2024-02-01 --to 2024-03-15"
    offered = re.search(r" (fetch --.*)", cli(backtest, 2).err)[1]
    assert offered == f"{ADA} --from 2024-03-01 --to 2024-03-15"
    cli(offered)
    server.requests.clear()
    out = cli(f"{backtest} --json").out
    assert "2024-02-01T00:00:00Z" in out
    assert "2024-03-15T23:00:00Z" in out
    assert not server.requests
