"""`inspect`, and how the commands choose and read their bars."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.cli import main
from ohlcv.download.cache import BarCache, instants
from ohlcv.download.ranges import TimeRange
from ohlcv.timeframes import DAY, MINUTE

EMA = "--strategy ema_cross"
SEARCH = "optimize --strategy rsi_reversion --population 8 --generations 2 --min-trades 1 --seed 7"


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:6000]


@pytest.fixture
def cli(capsys, bars):
    bars.to_csv("bars.csv")

    def run(line, status=0):
        code = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert code == status, err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out + err

    return run


def store(bars, ticker="X:ADAUSD", length=15 * MINUTE):
    cache, times = BarCache(Path("data"), "polygon", ticker, length), instants(bars)
    with cache.locked(pytest.fail):
        cache.add(bars, TimeRange(int(times[0]), int(times[-1]) + length))
        cache.merge()


@pytest.mark.parametrize("ticker", ["ADA/USDT", "BRK.B"])
def test_a_ticker_is_named_in_full(cli, bars, ticker):
    store(bars, ticker)
    Path("terms.toml").write_text(f'["{ticker}"]\nlot = 7')
    cli(f"backtest {EMA} --ticker {ticker} --instruments terms.toml --fills fills.csv")
    fills = pd.read_csv("fills.csv")
    assert set(fills["symbol"]) == {ticker}
    assert set(fills["units"] % 7) == {0}


def test_inspect_gives_the_range_and_the_timeframe(cli, bars):
    report = cli("inspect bars.csv --json")
    assert (report["rows"], report["timeframe"], report["warnings"]) == (6000, "15m", [])
    assert report["first"] == {"time": "2024-06-01T00:00:00Z", **bars.iloc[0]}
    assert "No problems" in cli("inspect bars.csv")
    assert cli("inspect bars.csv --timeframe 1h --json")["rows"] == 1500


def test_inspect_lists_every_problem_of_a_file_that_stops_the_others(cli, bars):
    bad = bars.copy()
    bad.iloc[10, 1] /= 2
    bad.iloc[20, 3] = 0
    bad.iloc[30, 1] *= 3
    bad.to_csv("bad.csv")
    report = cli("inspect bad.csv --json", 2)
    lines = {problem["kind"]: problem["line"] for problem in report["problems"]}
    assert lines == {"range": 12, "price": 22, "gap": 23, "spike": 32}
    assert not report["usable"]
    assert "bad.csv, line 32" in cli("inspect bad.csv", 2)
    for command in (f"backtest {EMA}", SEARCH):
        assert "--repair" in cli(f"{command} --data bad.csv", 2)
    assert "Repaired" in cli(f"backtest {EMA} --data bad.csv --repair")


def test_zero_volume_stops_only_a_strategy_that_reads_it(cli, bars):
    bars.assign(volume=0).to_csv("bars.csv")
    assert cli("inspect bars.csv --json")["last"]["volume"] == 0
    assert "all zero" in cli("backtest --data bars.csv", 2)
    cli(f"backtest {EMA} --data bars.csv")


@pytest.mark.parametrize("data", ["parts", "parts/*.csv"])
def test_a_run_replays_its_data_as_it_was_read(cli, bars, monkeypatch, data):
    Path("parts").mkdir()
    odd = bars.tz_localize(None).rename(columns={"close": "zzz"})
    odd.iloc[:3000].to_csv("parts/1.csv")
    odd.iloc[3000:].to_csv("parts/2.csv")
    flags = "--tz Asia/Tokyo --columns close=zzz --timeframe 30m"
    run = cli(f"{SEARCH} --data {data} {flags} --out run --json")
    monkeypatch.chdir("run")
    Path(".env").write_text("TICKER=AAPL\nTIMEFRAME=4h\n")
    again = cli("backtest --run . --json")
    assert (again["train"], again["holdout"]) == (run["train"], run["holdout"])
    assert not any("run in" in notice for notice in again["notices"])
    assert "another --tz" in cli("backtest --run . --tz UTC")


def test_the_env_file_selects_stored_bars(cli, bars):
    store(bars)
    Path(".env").write_text("TICKER=X:ADAUSD\nTIMEFRAME=1h\nPOLYGON_API_KEY=hunter2\n")
    window = f"backtest {EMA} --from 2024-07-01 --to 2024-07-20 --json"
    stored = cli(window)
    assert stored["data"] == "X:ADAUSD"
    assert stored["metrics"] == cli(f"{window} --data bars.csv --timeframe 1h")["metrics"]
    refusal = cli("backtest --from 2023-01-01 --to 2023-02-01", 2)
    assert "fetch --ticker X:ADAUSD" in refusal
    assert "hunter2" not in refusal


def test_a_tickers_days_are_cut_at_the_session_close_though_daily_bars_are_stored(cli, bars):
    store(bars)
    store(evobt.load(bars, timeframe="1d"), length=DAY)
    days = "--timeframe 1d --session-close '17:00 America/New_York' --json"
    search = f"optimize {EMA} --set fast=2..3 --set slow=5 --population 4 --min-trades 1 --seed 1"
    run = cli(f"{search} --ticker X:ADAUSD {days} --out run")
    assert run["train"]["from"].endswith("T21:00:00Z")
    assert run["train"] == cli(f"{search} --data bars.csv {days} --out file")["train"]
    assert run["train"] == cli("backtest --run run --ticker X:ADAUSD --json")["train"]


def test_a_file_outranks_an_ambient_ticker_and_keeps_its_bars(cli, monkeypatch):
    plain = cli(f"backtest {EMA} --data bars.csv --json")
    Path(".env").write_text("TICKER=X:ADAUSD\nTIMEFRAME=1h\n")
    ambient = cli(f"backtest {EMA} --data bars.csv --json")
    assert ambient["metrics"] == plain["metrics"]
    assert "TIMEFRAME" in ambient["notices"][0]
    monkeypatch.setenv("EVOBT_DATA", "bars.csv")
    assert cli(f"backtest {EMA} --json")["data"] == "bars.csv"
    assert "fetch" in cli("backtest --ticker AAPL", 2)
    assert "only one" in cli("backtest --ticker AAPL --data bars.csv", 2)


def test_a_tickers_run_replays_after_the_store_has_grown(cli, bars):
    store(bars.iloc[960:4800])
    Path(".env").write_text("POLYGON_API_KEY=hunter2\n")
    run = cli(f"{SEARCH} --ticker X:ADAUSD --out run --json")
    assert not any(b"hunter2" in file.read_bytes() for file in Path("run").rglob("*.*"))
    store(bars)
    again = cli("backtest --run run --json")
    assert (again["train"], again["holdout"]) == (run["train"], run["holdout"])
    assert [notice for notice in again["notices"] if not notice.startswith("No trade")] == []
    later = cli("backtest --run run --from 2024-07-25 --json")
    assert later["to"] == "2024-08-02T11:45:00Z"
    assert [notice for notice in later["notices"] if not notice.startswith("No trade")] == []


def test_a_run_remembers_its_stamps_its_symbol_and_its_session(cli, bars):
    ends = bars.shift(1, freq="15min")
    pd.concat({"A": 2 * ends, "B": ends}, names=["tic"]).to_csv("table.csv")
    flags = "--stamps close --symbol B --session-close '17:00 America/New_York' --timeframe 1d"
    Path("up.py").write_text(
        "from evobt import Int, Long, Strategy\n"
        "class Up(Strategy):\n"
        "    n = Int(1, 4)\n"
        "    def rules(self, bars):\n"
        "        return Long(bars.other('a').close > bars.open, max_bars=self.n)\n"
    )
    search = "optimize --strategy up.py --with a=table.csv --min-trades 1 --out run --json"
    found = cli(f"{search} --data table.csv {flags}")
    assert found["holdout"]["to"] == "2024-07-31T21:00:00Z"
    assert cli("backtest --run run --json")["train"] == found["train"]
    assert cli("validate run --permutations 2 --json")["holdout"] == found["holdout"]
    shown = cli(f"inspect table.csv {flags} --json")
    assert (shown["reading"]["stamps"], shown["reading"]["ticker"]) == ("each bar's end", "B")


def test_a_run_on_months_of_a_tickers_bars_is_reopened(cli):
    store(evobt.load("demo:noise"))
    Path("up.py").write_text(
        "from evobt import Int, Long, Strategy\n"
        "class Up(Strategy):\n"
        "    n = Int(1, 2)\n"
        "    def rules(self, bars):\n"
        "        return Long(bars.close > 0, max_bars=self.n)\n"
    )
    search = "optimize --strategy up.py --ticker X:ADAUSD --min-trades 1 --holdout 0 --json"
    for name, flags in (
        ("months", "--timeframe 1mo"),
        ("days", "--timeframe 1d --session-close 21:00"),
    ):
        found = cli(f"{search} {flags} --out {name}")
        assert cli(f"backtest --run {name} --json")["metrics"] == found["train"]["metrics"]
        cli(f"report {name}")


def test_a_date_may_be_written_with_slashes(cli, monkeypatch):
    monkeypatch.setenv("BACKTEST_FROM", "2024/07/04")
    assert cli(f"backtest {EMA} --data bars.csv --json")["from"] == "2024-07-04T00:00:00Z"
