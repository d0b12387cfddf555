"""Many symbols on the command line and in Python: as one account, and traded apart."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.metrics import format_metric
from evobt import InputError
from evobt.api.inputs import Sources, resolve
from evobt.cli import main
from evobt.views.terminal import WIDTH
from ohlcv import loader, universe
from ohlcv.support import limits

NAMES = ["=A", "B", "C", "D", "E"]
PARAMS = {"fast": 5, "slow": 110}
APART = "backtest --strategy ema_cross --set fast=5 --set slow=110"
ACCOUNT = f"{APART} --universe bars --max-positions 4"
SEARCH = "optimize --strategy ema_cross --set fast=5..8 --set slow=110 --min-trades 1 --seed 1"
LISTED = " ".join(f"--data bars/{name}.csv" for name in NAMES)
RANKED = """
from evobt import Long, Portfolio, Strategy

class Ranked(Strategy):
    def rules(self, bars):
        rank = bars.column("score").cross_rank()
        return Portfolio(Long(enter=rank == 1, exit=rank > 1), max_positions=1)
"""


def walk(seed, count=900):
    close = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, count).cumsum())
    prices = {"open": close, "high": close * 1.01, "low": close * 0.99, "close": close}
    times = pd.date_range("2020-01-01", periods=count, tz="UTC", name="time")
    return pd.DataFrame(prices | {"score": seed}, times)


@pytest.fixture(autouse=True)
def frames():
    Path("bars").mkdir()
    Path("ranked.py").write_text(RANKED)
    made = {name: walk(seed) for seed, name in enumerate(NAMES)}
    for name, frame in made.items():
        frame.to_csv(f"bars/{name}.csv")
    return made


@pytest.fixture
def cli(capsys):
    def run(line, status=0):
        code = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert code == status, err
        return json.loads(out) if "--json" in line else " ".join(err.split()) if status else out

    return run


@pytest.fixture
def parsed(monkeypatch):
    """The files whose rows have been read."""
    names = []
    read, read_table = loader.read, universe.read_table
    monkeypatch.setattr(loader, "read", lambda data, *a: names.append(data) or read(data, *a))
    monkeypatch.setattr(universe, "read_table", lambda *a: names.append(a[2]) or read_table(*a))
    return names


def percent(value):
    return format_metric("total_return", value)


def rows(text):
    return {row[0]: row[1:] for row in (re.split(r"\s{2,}", line) for line in text.splitlines())}


@pytest.mark.parametrize("slots", [None, 4])
def test_a_folder_a_table_and_a_list_trade_alike(frames, slots):
    options = {"params": PARAMS, "max_positions": slots}
    listed = evobt.backtest("ema_cross", frames, **options)
    assert listed.trades["symbol"].nunique() >= 4
    for source in ("bars", Path("bars"), "bars/*.csv", pd.concat(frames)):
        result = evobt.backtest("ema_cross", universe=source, **options)
        assert result.metrics == pytest.approx(listed.metrics)
        assert (result.max_positions, len(result.symbols)) == (slots, 0 if slots else 5)


def test_evaluate_scores_a_universe_as_backtest_does_and_sees_a_change(frames):
    wide, population = pd.concat(frames, axis=1).astype(float), pd.DataFrame([PARAMS])
    wide = wide.drop(columns="score", level=1)
    returns = []
    for _ in range(2):
        given = {"universe": wide, "max_positions": 2}
        table = evobt.evaluate("ema_cross", None, population, **given)
        result = evobt.backtest("ema_cross", params=PARAMS, start=table.attrs["from"], **given)
        assert table["total_return"][0] == pytest.approx(result.metrics["total_return"])
        returns.append(table["total_return"][0])
        wide.iloc[:, :4] = walk(9).iloc[:, :4].to_numpy()
    assert returns[0] != returns[1]
    with pytest.raises(InputError, match="max_positions"):
        evobt.evaluate("ema_cross", None, population, universe=wide)


def test_a_universe_is_read_once_with_its_further_columns(parsed):
    result = evobt.backtest("ranked.py", universe="bars")
    assert result.trades["symbol"].tolist() == ["E"]
    assert len(parsed) == len(NAMES)


def test_each_traded_symbol_has_its_own_spec():
    def inputs(**given):
        return resolve(Sources(strategy="ema_cross", max_positions=2, **given))

    listed = inputs(data=["bars/C.csv", "bars/B.csv"])
    assert listed.data_specs == {name: str(Path(f"bars/{name}.csv").resolve()) for name in "BC"}
    assert listed.universe_spec is None
    some = inputs(universe="bars", only=("B", "D"))
    assert some.data_specs == {"B": None, "D": None}
    assert some.universe_spec == str(Path("bars").resolve())


@pytest.mark.parametrize("bars", ["--universe bars", LISTED])
@pytest.mark.parametrize(
    ("limit", "most", "flags"),
    [
        ("SYMBOLS", 4, ""),
        ("PORTFOLIO_SYMBOLS", 4, "--max-positions 2"),
        ("PORTFOLIO_BARS", 4499, "--max-positions 2"),
    ],
)
def test_a_limit_is_refused_by_the_first_file(cli, parsed, monkeypatch, bars, limit, most, flags):
    monkeypatch.setattr(limits, limit, most)
    assert re.search(
        rf"limit is {most:,}|{most:,} symbols, which", cli(f"{APART} {bars} {flags}", 2)
    )
    assert len(parsed) <= 1


def test_a_portfolio_may_have_more_symbols_than_are_traded_apart(cli, monkeypatch):
    monkeypatch.setattr(limits, "SYMBOLS", 4)
    assert "with --max-positions, takes 2,000" in cli(f"{APART} --universe bars", 2)
    assert (
        len(cli("backtest --strategy ranked.py --universe bars --json")["portfolio"]["symbols"])
        == 5
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--universe bars --data bars/B.csv", "--universe and --data both name the bars"),
        ("--universe bars --ticker AAPL", "--universe and --ticker both name the bars"),
        ("--universe bars --exchange binance", "Add --ticker"),
        ("--universe bars/B.csv bars/C.csv", "Put a pattern in quotes"),
        ("--universe ''", "--universe is empty"),
        ("demo:basket", "--universe demo:basket"),
        ("--data bars", "give them as --universe in place of --data"),
        ("--universe bars --max-positions 0", "--max-positions must be a whole number from 1 up"),
        ("--universe bars --fills bars/B.csv", "this command reads that file"),
        (f"{LISTED} --max-positions 2 --fills bars/C.csv", "this command reads that file"),
        ("--universe bars --fills a.csv --equity a.csv", "--fills and --equity both name a.csv"),
    ],
)
def test_slips_are_refused_with_their_remedy(cli, flags, words):
    assert words in cli(f"{APART} {flags}", 2)


def test_a_table_of_many_tickers_is_never_overwritten(cli, frames):
    pd.concat(frames, names=["ticker"]).to_csv("all.csv")
    line = f"{APART} --universe all.csv --max-positions 2 --trades all.csv"
    assert "this command reads that file" in cli(line, 2)


def test_a_portfolio_with_no_bars_points_to_the_basket(cli):
    said = cli("optimize --strategy ranked.py", 2)
    assert "--universe demo:basket" in said
    assert "demo:edge" not in said
    lone = cli("backtest --strategy ranked.py --data bars/B.csv --json")["notices"]
    assert "only one symbol" in lone[0]


@pytest.mark.parametrize("setting", ["EVOBT_DATA=nowhere.csv", "TICKER=AAPL\nTIMEFRAME=1d"])
def test_the_flag_outranks_the_settings_that_name_bars(cli, setting):
    Path(".env").write_text(setting)
    assert cli(f"{ACCOUNT} --json")["data"] == "bars"


def test_combine_is_said_to_do_nothing_for_a_portfolio(cli):
    plain, worst = (cli(f"{ACCOUNT} {flags} --json") for flags in ("", "--combine worst"))
    assert worst["metrics"] == plain["metrics"]
    (said,) = set(worst["notices"]) - set(plain["notices"])
    assert said.startswith("--combine worst has no effect")


def test_what_is_said_of_every_symbol_is_said_once(cli, frames):
    for name, frame in frames.items():
        frame.drop(frame.index[400]).to_csv(f"bars/{name}.csv")
    Path(".env").write_text("TIMEFRAME=15m")
    notices = cli(f"{APART} {LISTED} --from 2022-06-18 --json")["notices"]
    assert [text[:14] for text in notices] == ["5 of 5 symbols"] * 3
    for text, words in zip(notices, ["a gap", "TIMEFRAME", "No trade"], strict=True):
        assert words in text


def test_a_portfolios_summary_and_files_agree_with_its_json(cli):
    document = cli(f"{ACCOUNT} --json")
    summary = cli(f"{ACCOUNT} --trades t.csv --fills f.csv --equity e.csv")
    account, shown = document["portfolio"], rows(summary)
    assert shown["Data"] == ["bars (5 symbols, 900 bars of 1d)"]
    assert f"{account['no_slot']:,} signals found no slot" in " ".join(summary.split())
    assert shown["All"][:2] == [str(len(document["trades"])), *shown["Total return"]]
    for name, own in account["symbols"].items():
        assert shown[name][:2] == [str(own["trades"]), percent(own["contribution"])]

    trades, fills, equity = map(pd.read_csv, ["t.csv", "f.csv", "e.csv"])
    assert "'=A" in set(trades["symbol"]) & set(fills["symbol"])
    assert fills["time"].tolist() == [fill["time"] for fill in document["fills"]]
    assert fills["fee"].sum() == pytest.approx(trades["fees"].sum())
    assert list(equity) == ["time", "equity", "positions"]
    assert equity["positions"].mean() == pytest.approx(account["mean_positions"])


def test_symbols_traded_apart_have_a_row_each(cli, monkeypatch):
    symbols = cli(f"{APART} --universe bars --json")["symbols"]
    summary = cli(f"{APART} --universe bars")
    for name, own in symbols.items():
        assert rows(summary)[name][1] == percent(own["metrics"]["total_return"])
    assert summary.count("Sharpe ratio") == 1
    assert "--max-positions" in summary
    monkeypatch.setattr("evobt.views.symbols.MOST_ROWS", 2)
    short = cli(f"{APART} --universe bars")
    assert "3 others" in rows(short)
    assert "--json has them all" in short


@pytest.mark.parametrize(
    ("flags", "column"), [("", "total_return"), ("--max-positions 2", "contribution")]
)
def test_a_runs_summary_has_both_windows_in_each_symbols_row(cli, flags, column):
    summary = cli(f"{SEARCH} --universe bars {flags} --out run --fills f.csv")
    document = cli("resume run --json --fills again.csv")
    for name in NAMES:
        train, held = (
            document[window]["portfolio"]["symbols"][name]
            if flags
            else document["symbols"][name][window]["metrics"]
            for window in ("train", "holdout")
        )
        expected = [text for w in (train, held) for text in (str(w["trades"]), percent(w[column]))]
        assert rows(summary)[name][:4] == expected
    assert len(next(line for line in summary.splitlines() if line.startswith("Symbol"))) <= WIDTH
    assert set(pd.read_csv("f.csv")["window"]) == {"train", "holdout"}
    assert Path("again.csv").read_text() == Path("f.csv").read_text()
    assert rows(cli("backtest --run run"))["B"] == rows(summary)["B"]


def test_inspect_has_a_row_for_each_symbol(cli, frames):
    frames["B"].iloc[100:].drop(frames["B"].index[[300, 301]]).to_csv("bars/B.csv")
    late = ["798", "1d", "2020-04-10T00:00:00Z", "2022-06-18T00:00:00Z", "2"]
    assert rows(cli("inspect --universe bars"))["B"] == late
    found = cli("inspect --universe bars --json")
    assert (found["bars"], found["usable"], found["problem"]) == (900, True, None)
    frames["C"].to_csv("bars/twin.csv")
    assert "C and twin are the same series" in cli("inspect --universe bars", 2)
    for line in ("inspect", "inspect bars/B.csv --universe bars"):
        assert "one FILE, or else --universe" in cli(line, 2)
