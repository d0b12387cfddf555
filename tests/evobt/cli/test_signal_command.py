"""`evobt signal`, on a stored run and bars that go on after it."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.cli import main
from ohlcv.download.cache import BarCache, bar_frame
from ohlcv.download.ranges import TimeRange
from tests.ohlcv import paths

TREND = """
from evobt import Int, Long, Short, Strategy

class Trend(Strategy):
    window = Int(20, 40, default=30)

    def rules(self, bars):
        up = bars.close > bars.close.ema(self.window)
        return Long(enter=up, exit=~up, stop=bars.close * 0.9), Short(enter=~up, exit=up)
"""
FILTERED = TREND.replace("up = ", "bars = bars.other('btc')\n        up = ")
SEARCH = "optimize --strategy trend.py --population 4 --generations 1 --seed 1 --json"
SIGNAL = "signal --run run --data fresh.csv"
BAR = pd.Timedelta("15min")


@pytest.fixture(scope="module")
def bars():
    frame = evobt.load("demo:noise").iloc[:900]
    return frame.set_axis(pd.date_range("2024-01-01", periods=900, freq=BAR, tz="UTC", name="time"))


@pytest.fixture
def clock(monkeypatch):
    return lambda time: monkeypatch.setattr("evobt.api.signal.time_ns", lambda: time.value)


@pytest.fixture
def cli(capsys, bars, clock):
    """The run has bars 100 to 700. The fresh ones go on to 900, and the last has just closed."""
    Path("trend.py").write_text(TREND)
    bars.iloc[100:700].to_csv("bars.csv")
    bars.iloc[100:].to_csv("fresh.csv")
    clock(bars.index[-1] + BAR)

    def run(line, status=0):
        got, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert got == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


@pytest.fixture
def stored(cli):
    return cli(f"{SEARCH} --data bars.csv --out run")


def test_the_position_is_the_backtests_last_trade(cli, stored):
    found, start = cli(f"{SIGNAL} --json"), stored["train"]["from"]
    last = cli(f"backtest --run run --data fresh.csv --from {start} --json")["trades"][-1]
    keys = ("side", "entry_time", "entry_price")
    assert [found["position"][key] for key in keys] == [last[key] for key in keys]
    assert (found["from"], found["from_run_start"], found["notices"]) == (start, True, [])
    assert found["last_bar"] == last["exit_time"] == "2024-01-10T08:45:00Z"
    text = cli(SIGNAL)
    assert f"{last['side']} since {last['entry_time']}" in text
    assert "places no orders" in text
    for label in ("Strategy   ", "Position   ", "Next open  "):
        assert any(line.startswith(label) for line in text.splitlines())


def test_a_reversal_is_spelled_out_with_the_new_stop(cli, stored, bars):
    trades = evobt.backtest("trend.py", bars.iloc[100:], params=stored["params"]).trades
    trade = trades[trades["side"] == "long"].iloc[-1]
    bars.iloc[100:].loc[: trade["entry_time"] - BAR].to_csv("fresh.csv")
    found = cli(f"{SIGNAL} --json")
    assert found["order"] == {"action": "reverse", "side": "long", "reason": "signal"}
    assert (found["stop"], found["target"]) == (pytest.approx(trade["stop"]), None)
    assert "reverse: exit the short (its exit rule holds), then enter long" in cli(SIGNAL)


def test_more_history_than_the_run_had_changes_nothing(cli, stored, bars):
    before = cli(f"{SIGNAL} --json")
    bars.to_csv("fresh.csv")
    assert cli(f"{SIGNAL} --json") == before


def test_a_late_start_is_said(cli, stored, bars):
    bars.iloc[600:].to_csv("fresh.csv")
    found = cli(f"{SIGNAL} --json")
    assert not found["from_run_start"]
    assert "does not reach back" in found["notices"][0]


def test_other_bars_are_said(cli, stored, bars):
    (2 * bars.iloc[100:]).to_csv("fresh.csv")
    assert "same symbol" in cli(f"{SIGNAL} --json")["notices"][0]


def test_a_bar_that_is_still_open_is_left_out(cli, stored, bars, clock):
    clock(bars.index[-1] + BAR - pd.Timedelta("1s"))
    found = cli(f"{SIGNAL} --json")
    assert found["last_bar"] == "2024-01-10T08:30:00Z"
    assert ["left out" in notice for notice in found["notices"]] == [True]
    clock(bars.index[-3])
    assert "--tz" in cli(SIGNAL, 2)


def test_stale_bars_are_said(cli, stored):
    (notice,) = cli("signal --run run --json")["notices"]
    assert "stale" in notice
    assert "2d 2h ago" in notice


def test_a_closed_market_is_not_stale(cli, bars, clock):
    days = bars.set_axis(pd.bdate_range(end="2024-03-01", periods=900, tz="UTC", name="time"))
    days.to_csv("bars.csv")
    cli(f"{SEARCH} --data bars.csv --out run")
    clock(pd.Timestamp("2024-03-04T12:00Z"))  # Monday's bar is still open
    assert cli("signal --run run --json")["notices"] == []
    clock(pd.Timestamp("2024-03-05T00:00Z"))
    assert "stale" in cli("signal --run run --json")["notices"][0]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (slice(None, None, 4), "traded bars of 15m"),
        (slice(-10, None), "has only 10"),
        (slice(-1, None), "has only 1"),
        (slice(0, 120), "before the run"),
    ],
)
def test_unfit_bars_are_refused(cli, stored, bars, rows, words):
    bars.iloc[rows].to_csv("fresh.csv")
    assert words in cli(SIGNAL, 2)


def test_changed_rules_and_a_missing_run_are_refused(cli, stored):
    Path("trend.py").write_text(TREND.replace("0.9", "0.85"))
    assert "are not those that the run" in cli(f"{SIGNAL} --strategy trend.py", 2)
    assert "--run DIR" in cli("signal", 2)


def test_the_run_can_be_named_as_for_the_other_commands(cli, stored):
    assert cli("signal run --data fresh.csv") == cli(SIGNAL)
    assert "not both" in cli("signal run --run run", 2)


def test_a_change_behind_an_indicator_is_refused(cli):
    helper = "from evobt import indicator\nSCALE = 1.0\nscaled = indicator(lambda x: x * SCALE)\n"
    code = helper + TREND.replace("up = bars.close", "up = scaled(bars.close)")
    Path("trend.py").write_text(code)
    cli(f"{SEARCH} --data bars.csv --out run")
    assert cli(f"{SIGNAL} --json")["notices"] == []
    Path("trend.py").write_text(code.replace("1.0", "1.002"))
    assert "Restore the strategy" in cli(f"{SIGNAL} --strategy trend.py", 2)


def test_a_second_symbol_needs_fresh_bars_too(cli):
    Path("trend.py").write_text(FILTERED)
    cli(f"{SEARCH} --data bars.csv --with btc=bars.csv --out run")
    assert cli(f"{SIGNAL} --with btc=fresh.csv --json")["notices"] == []
    assert any("The bars of btc end" in text for text in cli(f"{SIGNAL} --json")["notices"])


def test_a_changed_second_symbol_is_named(cli, bars):
    Path("trend.py").write_text(FILTERED)
    cli(f"{SEARCH} --data bars.csv --with btc=bars.csv --out run")
    (2 * bars.iloc[100:]).to_csv("wrong.csv")
    (notice,) = cli(f"{SIGNAL} --with btc=wrong.csv --json")["notices"]
    assert notice.startswith("fresh.csv or wrong.csv does not begin")


def test_a_range_that_was_set_for_the_search_gives_no_notice(cli):
    cli(f"{SEARCH} --data bars.csv --set window=50..60 --out run")
    found = cli(f"{SIGNAL} --json")
    assert (found["params"]["window"] >= 50, found["notices"]) == (True, [])


def test_each_of_several_symbols_is_replayed_from_its_own_start(cli, bars):
    bars.iloc[200:700].to_csv("late.csv")
    bars.iloc[200:].to_csv("fresh.csv")
    cli(f"{SEARCH} --data bars.csv --data late.csv --out run")
    both = cli("signal run --json")
    assert [own["from"] for own in both["symbols"].values()] == [
        "2024-01-02T10:45:00Z",
        "2024-01-03T11:45:00Z",
    ]
    for name, own in both["symbols"].items():
        alone = cli(f"signal run --data {name}.csv --json") | {"data": own["data"]}
        assert own == {key: alone[key] for key in own}
    assert re.findall("Symbol +(.*)", cli("signal run")) == ["bars", "late"]
    found = cli(f"{SIGNAL} --json")
    assert (found["from"], found["notices"]) == ("2024-01-03T11:45:00Z", [])


def test_a_strategy_with_params_signals_as_its_run_does(cli):
    stored = cli(f"{SEARCH} --data bars.csv --fee-bp 9 --out run")
    start, own = stored["train"]["from"], {"run": None, "from_run_start": False}
    line = f"signal --strategy trend.py --params run/best.json --data fresh.csv --from {start}"
    ours = cli(f"{SIGNAL} --json") | own
    assert cli(f"{line} --fee-bp 9 --json") | {"notices": []} == ours
    assert any("had other costs" in text for text in cli(f"{line} --json")["notices"])
    assert "Trend, with window=25" in cli(f"{line} --set window=25")
    chosen = {"strategy": "trend.py", "params": stored["params"], "start": start, "fee_bp": 9}
    assert evobt.signal(data="fresh.csv", **chosen).to_dict() == ours


def test_a_run_and_chosen_parameters_do_not_mix(cli, stored):
    for flag in ("--set window=25", "--fee-bp 1", "--lot 1"):
        assert f"takes no {flag.split()[0]}." in cli(f"signal run {flag}", 2)
    assert "must be named" in cli("signal --strategy trend.py", 2)
    assert "--strategy with --params" in cli("signal --params run/best.json --data bars.csv", 2)
    with pytest.raises(evobt.InputError, match="takes no fee_bp="):
        evobt.signal("run", fee_bp=5)


def test_a_tickers_run_reads_what_was_fetched_since(cli, bars):
    def store(frame):
        cache = BarCache(Path("data"), "polygon", "X:ADAUSD", BAR.value)
        times = frame.index.as_unit("ns").asi8
        with cache.locked(pytest.fail):
            span = TimeRange(int(times[0]), int(times[-1]) + BAR.value)
            cache.add(bar_frame(times.tolist(), frame.to_numpy().tolist()), span)

    store(bars.iloc[100:700])
    cli(f"{SEARCH} --ticker X:ADAUSD --out run")
    store(bars)
    found = cli("signal --run run --json")
    assert (found["last_bar"], found["notices"]) == ("2024-01-10T08:45:00Z", [])
    assert found["position"] == cli(f"{SIGNAL} --json")["position"]


def test_entry_orders_are_spelled_out_for_both_sides(cli, bars):
    last = "bars.close == " + repr(float(bars.close.iloc[-1]))
    sides = (
        f"Long(up | ({last}), enter_stop=2 * bars.close, max_bars=1, size=0.5),"
        f" Short(up | ({last}), enter_limit=where({last}, 3 * bars.close, bars.close), max_bars=1,"
        " moving_stop=trade.stop_loss(0.5))"
    )
    source = TREND[: TREND.index("return")].replace("Strategy\n", "Strategy, trade, where\n")
    Path("trend.py").write_text(f"{source}return {sides}\n")
    cli(f"{SEARCH} --data bars.csv --out run")
    found, text = cli(f"{SIGNAL} --json"), cli(SIGNAL)
    assert (found["order"]["action"], found["order"]["side"]) == ("place", "both")
    long, short = found["entries"]
    assert (long["kind"], long["price"], long["size"]) == ("stop", 2 * found["close"], 0.5)
    assert short["stop"] == pytest.approx(4.5 * found["close"])
    for words in ("cancels the other", "long on a stop order at", "50% of equity", "a fill at"):
        assert words in text


def test_a_run_that_had_todays_unfinished_bar_is_known_again(cli, bars, clock):
    clock(bars.index[699] + BAR / 2)
    cli(f"{SEARCH} --data bars.csv --out run")
    (notice,) = cli("signal run --json")["notices"]
    assert "left out" in notice


@pytest.fixture
def sessions(cli, bars):
    """Days that are stamped at New York's opening bell. The last is Thursday 2024-02-29."""
    days = pd.bdate_range(end="2024-02-29", periods=900) + pd.Timedelta("9h30min")
    bars.set_axis(days.tz_localize("America/New_York").rename("time")).to_csv("bars.csv")
    cli(f"{SEARCH} --data bars.csv --out run")


@pytest.mark.parametrize(
    ("now", "flags", "day", "passed"),
    [
        ("02-29 15:00", "", "02-28", True),
        ("02-29 15:00", "--session-close '16:00 America/New_York'", "02-28", True),
        ("02-29 16:01", "--session-close '16:00 America/New_York'", "02-29", False),
        ("02-29 16:01", "--closed", "02-29", False),
        ("03-01 07:00", "", "02-29", False),
        ("03-01 09:45", "", "02-29", True),
    ],
)
def test_a_day_counts_once_its_session_is_over(cli, sessions, clock, now, flags, day, passed):
    clock(pd.Timestamp(f"2024-{now}", tz="America/New_York"))
    found = cli(f"signal run {flags} --json")
    assert (found["last_bar"], found["open_passed"]) == (f"2024-{day}T14:30:00Z", passed)
    assert ["has passed" in notice for notice in found["notices"]] == [True] * passed


def test_an_order_for_an_open_that_has_passed_says_so(cli, stored, bars, clock):
    signal = evobt.backtest("trend.py", bars[100:], params=stored["params"]).trades["signal_time"]
    bars[100:].loc[: signal.iloc[-1]].to_csv("fresh.csv")
    for late, said in (("20s", False), ("10min", True)):
        clock(signal.iloc[-1] + BAR + pd.Timedelta(late))
        assert ("the open that this order is for has passed" in cli(SIGNAL)) == said


@pytest.mark.parametrize(
    ("first", "last", "flags", "open_at"),
    [
        ("9h30min", "15h30min", "--timeframe 1d", "09:30"),
        ("9h30min", "15h30min", "--timeframe 1d --session-close '16:00 America/New_York'", "09:30"),
        ("9h30min", "9h30min", "--session-close '16:00 America/New_York'", "09:30"),
        ("3h", "3h", "", "03:00"),
    ],
)
def test_an_open_has_passed_from_the_markets_own_hour(
    cli, bars, clock, first, last, flags, open_at
):
    times = paths.sessions(
        pd.bdate_range(end="2024-03-01", periods=120), first, last, "1h", paths.YORK
    )
    paths.walk(times).rename_axis("time").to_csv("bars.csv")
    cli(f"{SEARCH} --data bars.csv {flags} --min-trades 1 --out run")
    monday = pd.Timestamp(f"2024-03-04 {open_at}", tz=paths.YORK)
    for now, passed in ((monday - BAR, False), (monday + BAR, True)):
        clock(now)
        found = cli("signal run --json")
        assert found["open_passed"] == any("stale" in text for text in found["notices"]) == passed
