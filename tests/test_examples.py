"""The examples, on real bars, and the code and commands of the guide and the reference."""

import ast
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.cli import main

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SMALL = ["--population", "6", "--generations", "1", "--min-trades", "1", "--workers", "1"]
ROWS = {"BTCUSDT-15m": 8000, "ETHUSDT-15m": 9000, "ADAUSDT-15m": 3000, "SPX-1d": 1200}
ONLY_FOR_A_SEARCH = ("--set", "--require", "--objective", "--combine")
COSTS = ("--fee-bp", "--slippage-bp")
NEW_YORK = "America/New_York"

each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def slices(shared, tmp_path_factory):
    """A folder with a short stretch of each real series, under the name that the examples use."""
    folder = tmp_path_factory.mktemp("slices")
    for name, rows in ROWS.items():
        bars = pd.read_csv(shared / "data" / f"{name}.csv.gz", nrows=rows)
        bars.to_csv(folder / f"{name}.csv.gz", index=False)
    spy = pd.read_csv(shared / "data" / "SPY-1h.csv.gz")
    # With both changes of the clocks, and three early closes.
    spy[spy["time"].str.startswith("2019")].to_csv(folder / "SPY-1h.csv.gz", index=False)
    return folder


@pytest.fixture
def cli(capsys):
    def run(*words):
        status = main([*words, "--json"])
        out, err = capsys.readouterr()
        assert status == 0, out + err
        return json.loads(out)

    return run


def flags(example, slices, *, without=()):
    """The flags of the command in an example's docstring."""
    docstring = ast.get_docstring(ast.parse(example.read_text(encoding="utf-8")))
    words = shlex.split(re.search(r"(?m)^evobt optimize (.*(\n +.*)*)", docstring)[1])
    given = []
    for flag, value in zip(words[::2], words[1::2], strict=True):
        if flag in without or (without and flag == "--data" and flag in given):
            continue
        value = re.sub(r"[\w-]+\.csv\.gz", lambda name: str(slices / name[0]), value)
        given += [flag, str(ROOT / value) if value.startswith("examples/") else value]
    return given


def run_script(path, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
    return runpy.run_path(str(path), run_name="__main__")


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


# The examples


@each_example
def test_an_example_makes_the_same_trades_on_both_engines(example, slices, cli):
    given = flags(example, slices, without=ONLY_FOR_A_SEARCH)
    compiled, tensors = (
        cli("backtest", *given, "--engine", engine, "--device", "cpu")
        for engine in ("numba", "torch")
    )
    assert (compiled["engine"], tensors["engine"]) == ("numba", "torch")
    assert len(compiled["trades"]) >= 10
    trades = (pd.DataFrame(shown["trades"]) for shown in (compiled, tensors))
    pd.testing.assert_frame_equal(*trades, rtol=1e-9)
    assert tensors["metrics"] == pytest.approx(compiled["metrics"], rel=1e-9)


@each_example
def test_check_finds_no_fault_in_an_example(example, slices, cli):
    assert cli("check", *flags(example, slices, without=ONLY_FOR_A_SEARCH + COSTS))["faults"] == []


@each_example
def test_the_command_in_an_examples_docstring_finds_a_winner(example, slices, cli):
    run = cli("optimize", *flags(example, slices), *SMALL, "--seed", "7")
    assert Path(run["run"], "best.json").is_file()


def test_the_opening_range_trades_once_a_day_and_is_flat_after_a_full_session(slices):
    bars = evobt.load(slices / "SPY-1h.csv.gz")
    trades = evobt.backtest(str(ROOT / "examples" / "opening_range.py"), bars).trades
    entries, exits = (trades[time].dt.tz_convert(NEW_YORK) for time in ("entry_time", "exit_time"))
    clock = bars.index.tz_convert(NEW_YORK)
    full = entries.dt.date.isin(clock[clock.hour == 15].date)
    assert full.sum() > 100
    assert (entries.dt.date == exits.dt.date)[full].all()
    assert set(exits[full & (trades["reason"] == "signal")].dt.hour) == {15}
    assert entries.dt.date.is_unique
    assert set(trades["side"]) == {"long", "short"}


def test_the_scored_example_enters_only_after_a_high_score(slices, monkeypatch):
    script = run_script(
        ROOT / "examples" / "kama.py", slices / "SPX-1d.csv.gz", monkeypatch=monkeypatch
    )
    frame = script["frame"]
    plain, scored = (
        frame["score"].shift(1)[evobt.backtest(script[name], frame).trades["entry_time"]]
        for name in ("Kama", "ScoredKama")
    )
    assert plain.min() <= 0.5 < scored.min()


def test_the_examples_together_use_the_whole_vocabulary():
    nodes = [node for path in EXAMPLES for node in ast.walk(ast.parse(path.read_bytes()))]
    used = {getattr(node, field, None) for node in nodes for field in ("attr", "id", "arg", "name")}
    vocabulary = """
        wma hma dema tema macd bollinger keltner donchian stochastic williams_r cci adx plus_di
        minus_di mfi obv roc vwap session_vwap supertrend sar heikin_ashi slope correlation sum
        where abs log sqrt minimum maximum bars_since value_when count Bool Choice pick step
        hour minute weekday time_between session_ends resample column other indicator constraints
        moving_stop moving_target enter_stop cooldown roi stop_loss trailing_stop break_even follow
    """
    assert set(vocabulary.split()) - used == set()
    assert all(f"| [{path.name}]" in page("recipes.md") for path in EXAMPLES)


# The pages


def test_the_guide_can_be_followed_from_top_to_bottom(cli):
    """A file of simulated bars stands in for the download, and freqtrade is not started."""
    evobt.load("demo:noise").to_csv("ETH.csv")
    Path("user_data/strategies").mkdir(parents=True)
    shown, started = {}, None
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", page("guide.md")):
        if language == "python":
            Path(re.match(r"# (\w+\.py)\n", block)[1]).write_text(block, encoding="utf-8")
            continue
        for line in block.splitlines():
            line = line.replace("--ticker ETH/USDT", "--data ETH.csv").replace("--validate", "")
            program, command, *words = shlex.split(line)
            if program == "freqtrade":
                started = words[-1]
            elif command != "fetch":
                small = {"optimize": SMALL, "validate": ["--permutations", "3"]}.get(command, [])
                shown.setdefault(command, []).append(cli(command, *words, *small))
    assert " ".join(shown) == "inspect new check backtest optimize validate export signal monitor"
    assert all(backtest["metrics"]["trades"] > 0 for backtest in shown["backtest"])
    # The dates that the guide works on, and those that it calls unseen, are on the right sides.
    assert shown["backtest"][0]["to"] < shown["optimize"][0]["holdout"]["from"]
    assert shown["signal"][0]["params"] == shown["optimize"][1]["params"]
    assert json.loads(Path(started).read_text(encoding="utf-8"))["dry_run"] is True


def test_the_recipes_port_trades_by_its_roi_table():
    (block,) = re.findall(r"(?s)```python\n(.*?)```", page("recipes.md"))
    Path("ported.py").write_text(block, encoding="utf-8")
    assert "target" in set(evobt.backtest("ported.py", "demo:noise").trades["reason"])


def test_the_idioms_of_other_tools_translate_to_valid_rules():
    table = page("porting.md").split("\n## ")[0]
    idioms = re.findall(r"(?m)\| `([^`]+)` \|$", table)
    assert len(idioms) > 20
    built = []

    class Idioms(evobt.Strategy):
        n = evobt.Int(5, 50)

        def rules(self, bars):
            a, b = bars.close, bars.close.sma(self.n)
            names = {name: getattr(evobt, name) for name in evobt.__all__}
            names |= {"self": self, "bars": bars, "a": a, "b": b, "c": a > b, "d": a < b}
            built.extend(eval(idiom, names) for idiom in idioms)
            return evobt.Long(enter=a > b, exit=a < b)

    evobt.backtest(Idioms, "demo:sp500")
    assert len(built) == len(idioms)


@pytest.mark.parametrize(
    "block",
    re.findall(r"(?s)```python\n(.*?)```", page("strategies.md")),
    ids=lambda block: re.search(r"class (\w+)|^(\w+) =", block)[0].strip(" ="),
)
def test_the_code_of_the_reference_trades(block):
    bars = evobt.load("demo:noise").iloc[:3000]
    bars["score"] = bars["volume"].rolling(20).rank(pct=True)
    if "class " not in block:  # lines from within `rules`
        body = "".join(f"        {line}\n" for line in block.splitlines())
        block = (
            "from evobt import *\nclass Lines(Strategy):\n    def rules(self, bars):\n"
            f"{body}        return Long(enter=enter, max_bars=5)\n"
        )
    Path("block.py").write_text(block, encoding="utf-8")
    others = {"others": {"btc": "demo:edge"}} if "bars.other" in block else {}
    assert evobt.backtest("block.py", bars, **others).metrics["trades"] > 0
