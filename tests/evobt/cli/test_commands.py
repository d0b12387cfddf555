"""The commands, run in this process on a short series."""

import inspect
import json
import re
import shlex
import shutil
import socket
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd
import pytest
import typer

import evobt
from backtest.hardware.devices import DEVICES, ENGINES
from backtest.metrics import format_metric
from evobt.api import backtest, optimize
from evobt.cli import main
from evobt.cli.app import app
from evobt.config.settings import KEYS
from ohlcv.demo import DEFAULT_DEMO
from ohlcv.timeframes import DAY, MINUTE, format_span
from optimizer.objectives.constraints import OBJECTIVES
from strategy.builtin import BUILT_IN

ROOT = Path(__file__).resolve().parents[3]

DIP = """
from evobt import Duration, Float, Long, Strategy

class Dip(Strategy):
    window = Duration("2h", "1d", default="6h")
    depth = Float(0.001, 0.02, default=0.005)

    def rules(self, bars):
        mean = bars.close.sma(self.window)
        return Long(enter=bars.close < mean * (1 - self.depth), exit=bars.close > mean)
"""
MINE = "--strategy dip.py --data bars.csv"
# A winner that must trade this often also trades on the held-out bars, which the tests need.
SEARCH = f"optimize {MINE} --population 12 --generations 3 --min-trades 15 --seed 7"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def prose(self):
        return " ".join(self.out.split())


@cache
def _noise(rows):
    return evobt.load("demo:noise").iloc[:rows].to_csv().encode()


def write_noise(rows=2000):
    """As bars.csv. Its text is made once, since pandas is slow to write times with a zone."""
    Path("bars.csv").write_bytes(_noise(rows))


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:2000]


@pytest.fixture
def cli(capsys):
    Path("dip.py").write_text(DIP)
    write_noise()

    def run(line):
        return Outcome(main(shlex.split(line)), *capsys.readouterr())

    return run


@pytest.fixture
def stored(cli):
    """What `optimize --json` printed for a run in the folder `run`."""
    return cli(f"{SEARCH} --fee-bp 2 --out run --json").json


def listing():
    return sorted(path for path in Path().rglob("*") if "__pycache__" not in path.parts)


def refused(cli, line, *words, status=2):
    before = listing()
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (status, ""), outcome.err
    assert outcome.err.count("Error: ") == 1
    for word in words:
        assert word in outcome.err
    assert listing() == before
    return outcome


# Shapes and figures


def test_optimize_prints_the_json_of_the_library(stored):
    options = {"population": 12, "generations": 3, "min_trades": 15, "seed": 7, "fee_bp": 2}
    run = evobt.optimize("dip.py", "bars.csv", **options)
    assert stored == run.to_dict() | {"run": "run"}
    assert {"run", "seed", "engine", "device", "workers", "evaluations", "params"} <= set(stored)
    assert set(stored["train"]) == set(stored["holdout"]) == {"from", "to", "metrics"}


def test_backtest_prints_the_json_of_the_library(cli):
    shown = cli(f"backtest {MINE} --set window=3h --set depth=0.002 --json").json
    result = evobt.backtest("dip.py", "bars.csv", params={"window": 12, "depth": 0.002})
    assert shown == result.to_dict()
    assert len(shown["trades"]) == shown["metrics"]["trades"] > 0
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:00Z", shown["trades"][0]["entry_time"])


def test_what_is_undefined_is_null_or_na(cli):
    idle = f"backtest {MINE} --set depth=0.9"
    assert cli(f"{idle} --json").json["metrics"]["sharpe"] is None
    assert re.search("made no trades.*Sharpe ratio +n/a", cli(idle).out, re.DOTALL)


@pytest.mark.parametrize("window", ["train", "holdout"])
def test_best_json_replays_either_window_exactly(cli, stored, window):
    dates = "--from {from} --to {to}".format(**stored[window])
    outcome = cli(f"backtest {MINE} --fee-bp 2 --params run/best.json {dates} --json")
    assert {key: outcome.json[key] for key in stored[window]} == stored[window]
    assert ("flatter" in outcome.err) == (window == "train")
    assert len(outcome.json["notices"]) == (window == "train")


def test_real_bars_replay_exactly(cli, shared):
    data = f"--data {shlex.quote(str(shared / 'data' / 'ADAUSDT-15m.csv.gz'))}"
    run = cli(f"optimize {data} --population 24 --generations 2 --seed 1 --json").json
    for window in (run["train"], run["holdout"]):
        params = shlex.quote(str(Path(run["run"], "best.json")))
        dates = "--from {from} --to {to}".format(**window)
        shown = cli(f"backtest {data} --params {params} {dates} --json").json
        assert shown["metrics"] == window["metrics"]


# The summary


def test_the_summary_shows_every_figure_within_80_columns(cli, stored):
    outcome = cli(f"{SEARCH} --fee-bp 2 --out again")
    sides = [stored, stored["defaults"], stored["buy_and_hold"]]
    returns = [side[w]["metrics"]["total_return"] for w in ("train", "holdout") for side in sides]
    assert "Total return " + " ".join(f"{value:.2%}" for value in returns) in outcome.prose
    assert f"depth {stored['params']['depth']:#.4g} 0.005" in outcome.prose
    assert "24 bars (6h)" in outcome.out
    assert "numba on cpu, 1 worker" in outcome.out
    assert "Only the out-of-sample figures count" in outcome.prose
    assert "simulated" not in outcome.out + outcome.err
    assert max(map(len, outcome.out.splitlines())) <= 80


def test_with_no_holdout_nothing_is_evidence(cli):
    assert "nothing here is evidence" in cli(f"{SEARCH} --holdout 0 --out run").prose
    assert "nothing here is evidence" in cli("backtest --run run").prose
    shown = cli("backtest --run run --json").json
    assert shown["holdout"] is None
    assert shown["metrics"] == shown["train"]["metrics"]


@pytest.mark.not_on_windows("such file names")
def test_the_next_commands_are_whole_literal_and_work(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    folder = "[bold]my runs :smile: " + "x" * 90
    replay, validate = cli(f"{SEARCH} --out '{folder}'").out.splitlines()[-2:]
    assert folder in replay
    assert cli(replay[replay.index("backtest") :]).status == 0
    assert cli(validate[validate.index("validate") :] + " --permutations 1 --folds 1").status == 0


def test_users_text_is_no_markup_and_no_escape_sequence(cli):
    refused(cli, "backtest --data '[/red]\x1b[2J.csv'", "[/red]\\x1b[2J.csv")


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("total_return", 0.1234, "12.34%"),
        ("total_return", -0.00001, "-0.001%"),
        ("cagr", 123.456, "12,346%"),
        ("cagr", 1.5e30, "1.5e+32%"),
        ("sharpe", 0.0, "0.00"),
        ("trades", 12345, "12,345"),
    ],
)
def test_figures_keep_their_size_and_unit(name, value, text):
    assert format_metric(name, value) == text


def test_durations_read_as_time():
    assert format_span(DAY + 75 * MINUTE) == "1d 1h 15min"


@pytest.mark.parametrize("command", ["backtest", "optimize --population 4 --generations 1"])
def test_every_output_on_simulated_bars_says_so(cli, command):
    line = f"{command} --strategy dip.py"
    text, shown = cli(line), cli(f"{line} --json").json
    assert re.search("simulated.*--data FILE", text.prose)
    assert len(re.findall("simulated.*--data FILE", text.err)) == 1
    assert shown["simulated"] is True
    assert re.search("simulated.*--data FILE", shown["notices"][0])
    if "run" in shown:
        assert json.loads(Path(shown["run"], "run.json").read_text())["notices"] == shown["notices"]
        assert "seen 2 times" in shown["notices"][-1]


def test_a_drawn_seed_comes_before_the_progress_and_repeats_the_run(cli):
    first = cli(SEARCH.removesuffix(" --seed 7") + " --json")
    seed, *progress = (line for line in first.err.splitlines() if not line.startswith("Note:"))
    assert seed.startswith(f"Seed {first.json['seed']}.")
    assert re.fullmatch(r"Generation 3/3  best sharpe .* backtests/s  .*s left", progress[-1])
    assert "\x1b" not in first.err
    again = cli(f"{SEARCH} --seed {first.json['seed']} --json").json
    assert again["train"] == first.json["train"]
    assert again["run"] != first.json["run"]


# --run and --params


def test_a_run_outranks_the_environment_from_any_folder(cli, stored, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path(".env").write_text("EVOBT_DATA=demo:sp500\nBACKTEST_FROM=2010-01-01\nBACKTEST_FEE_BP=50")
    monkeypatch.setenv("EVOBT_STRATEGY", "breakout")
    shown = cli("backtest --run ../run --json").json
    assert (shown["train"], shown["holdout"]) == (stored["train"], stored["holdout"])
    assert {key: shown[key] for key in stored["holdout"]} == stored["holdout"]
    assert len(shown["trades"]) == shown["metrics"]["trades"]
    assert shown["notices"] == []
    text = cli("backtest --run ../run").prose
    assert "In-sample Out-of-sample" in text
    assert "Only the out-of-sample figures count" in text


def test_flags_outrank_a_run(cli, stored):
    dearer = cli("backtest --run run --fee-bp 30 --json")
    assert dearer.json["metrics"]["fees"] > stored["holdout"]["metrics"]["fees"]
    assert "--fee-bp 2.0" in dearer.err
    assert "not the run as it was stored" in cli("backtest --run run --set window=9").prose
    shown = cli("backtest --run run --from 2024-06-15 --to 2024-06-16 --json").json
    assert (shown["from"], shown["to"]) == ("2024-06-15T00:00:00Z", "2024-06-16T23:45:00Z")
    assert (shown["params"], shown["fee_bp"]) == (stored["params"], 2)


def test_changed_data_and_rules_are_noticed_but_appended_bars_are_not(cli, stored, bars):
    evobt.load("demo:noise").iloc[:2100].to_csv("bars.csv")
    assert cli("backtest --run run").err == ""
    (bars * 2).to_csv("bars.csv")
    Path("dip.py").write_text(DIP.replace("> mean", ">= mean"))
    outcome = cli("backtest --run run --strategy dip.py")
    assert re.search(r"rules of Dip have changed.*\n.*bars.csv has changed", outcome.err)
    assert "not the run as it was stored" in outcome.prose


def test_moved_data_names_the_flag_that_finds_it(cli, stored):
    shutil.move("bars.csv", "moved.csv")
    refused(cli, "backtest --run run", "bars.csv", "--data")
    assert cli("backtest --run run --data moved.csv --json").json["notices"] == []


def test_a_run_on_a_dataframe_needs_its_data_named(cli):
    frame = evobt.load("bars.csv")
    evobt.optimize("dip.py", frame, population=4, generations=1, min_trades=15, seed=7, out="run")
    refused(cli, "backtest --run run", "--data")
    assert cli("backtest --run run --data bars.csv --json").json["notices"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_params_come_from_any_json_file_and_set_outranks_them(cli, encoding):
    Path("p.json").write_text('{"é": 1, "params": {"window": "5h", "depth": 0.01}}', encoding)
    shown = cli(f"backtest {MINE} --params p.json --set depth=0.002 --json").json
    assert (shown["params"], shown["notices"]) == ({"window": 20, "depth": 0.002}, [])


@pytest.mark.parametrize("file", ["run/best.json", "printed.json"])
def test_params_from_another_setting_are_noticed(cli, stored, file):
    Path("printed.json").write_text(json.dumps(stored))
    Path("other.py").write_text(DIP.replace("Dip", "Other"))
    outcome = cli(f"backtest --strategy other.py --params {file}")
    assert outcome.status == 0
    for words in ("strategy Dip, but this is Other", "other data", "other costs, --fee-bp 2.0"):
        assert words in outcome.err


def test_a_copied_best_json_still_knows_its_data_and_costs(cli, stored):
    best = json.loads(Path(shutil.copy("run/best.json", "copy.json")).read_text())
    recorded = [best[key] for key in ("data", "simulated", "fee_bp", "slippage_bp")]
    assert recorded == ["bars.csv", False, 2, 5]
    assert cli(f"backtest {MINE} --params copy.json --fee-bp 2 --json").json["notices"] == []
    outcome = cli("backtest --strategy dip.py --params copy.json")
    assert "other data, bars.csv" in outcome.err
    assert "other costs, --fee-bp 2.0" in outcome.err


def test_a_script_given_as_a_strategy_runs_only_the_commands_search(cli):
    script = "from evobt import optimize\nrun = optimize(Dip, 'bars.csv', out='hidden')\n"
    Path("dip.py").write_text(DIP + script)
    run = cli(f"{SEARCH} --json").json
    assert run["evaluations"] == 12 * 3
    assert sum(notice.startswith("dip.py, line 12: ") for notice in run["notices"]) == 1
    assert not Path("hidden").exists()


@pytest.mark.parametrize("device", DEVICES)
def test_a_backtest_says_so_if_it_leaves_a_named_device_unused(cli, device):
    shown = cli(f"backtest {MINE} --device {device} --json").json
    assert (shown["engine"], shown["device"]) == ("numba", "cpu")
    assert any(f"not on {device}" in n for n in shown["notices"]) == (device in ("cuda", "mps"))


def test_a_count_of_no_bars_is_not_blamed_on_the_bar_length(cli):
    outcome = cli(f"backtest {MINE} --set window=0")
    assert outcome.status == 2
    assert "(window is 0). Change the value so that it is 1 or more" in outcome.err


def test_a_single_bar_gets_no_warm_up_from_a_guessed_bar_length(cli, bars):
    bars.iloc[:1].to_csv("one.csv")
    outcome = cli("optimize --data one.csv")
    assert outcome.status == 2
    assert "one.csv has only 1 bar, and the strategy needs more" in outcome.err


def test_the_readmes_strategy_can_be_searched(cli):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    Path("dip.py").write_text(re.search(r"(?s)```python\n(.*?)```", readme)[1])
    run = cli("optimize --strategy dip.py --data demo:sp500 --population 8 --seed 7 --json").json
    assert list(run["params"]) == ["window", "depth"]
    assert run["holdout"]["metrics"]["trades"] > 0


# CSV


def test_csv_files_hold_the_trades_and_the_equity(cli):
    shown = cli(f"backtest {MINE} --trades t.csv --equity e.csv.gz --json").json
    trades = pd.read_csv("t.csv", converters={"exit_price": float})
    for column in ("side", "entry_time", "exit_time", "exit_price", "reason"):
        assert list(trades[column]) == [trade[column] for trade in shown["trades"]]
    equity = pd.read_csv("e.csv.gz", index_col="time")["equity"]
    growth = equity[shown["to"]] / equity[shown["from"]]
    assert growth - 1 == pytest.approx(shown["metrics"]["total_return"])


def test_no_trades_give_a_csv_with_a_header(cli):
    assert cli(f"backtest {MINE} --set depth=0.9 --trades t.csv").status == 0
    assert Path("t.csv").read_text().startswith("side,signal_time,entry_time,")


def test_a_runs_csv_tells_the_windows_apart(cli):
    run = cli(f"{SEARCH} --out run --trades run/trades.csv --json").json
    counts = pd.read_csv("run/trades.csv")["window"].value_counts().to_dict()
    assert counts == {window: run[window]["metrics"]["trades"] for window in ("train", "holdout")}
    cli("backtest --run run --trades again.csv")
    assert Path("again.csv").read_text() == Path("run/trades.csv").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        "--trades ./bars.csv",
        "--equity link.csv",
        "--equity dip.py",
        "--trades missing/t.csv",
        "--trades bars.csv/t.csv",
        "--trades .",
        "--trades t.csv --equity ./t.csv",
        "--out new --trades new/best.json",
    ],
)
def test_a_csv_that_cannot_be_written_stops_before_the_search(cli, flags):
    Path("link.csv").hardlink_to("bars.csv")
    before = Path("bars.csv").read_bytes()
    assert "Seed" not in refused(cli, f"{SEARCH} {flags}").err
    assert Path("bars.csv").read_bytes() == before


# Failures


@pytest.mark.parametrize("command", [SEARCH, f"backtest {MINE}"])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data empty.csv", ["empty.csv", "empty"]),
        ("--data no_close.csv", ["no_close.csv", "close"]),
        ("--data absent.csv", ["absent.csv"]),
        ("--data ''", ["--data is empty"]),
        ("--data short.csv", ["warm up", "only 10"]),
        ("--from 2030-01-01", ["no bars", "2030-01-01", "2,000 bars"]),
        ("--from 2024-06-10 --to 2024-06-05", ["2024-06-10", "after", "2024-06-05"]),
        ("--to tomorrow", ["--to", "tomorrow"]),
        ("--strategy ema_crss", ["ema_cross"]),
        ("--fee-bp -1", ["--fee-bp", "-1"]),
        ("--fee-bp nan", ["--fee-bp", "nan"]),
        ("--fee-bp five", ["--fee-bp", "five"]),
        ("--engine numbo", ["--engine", "numba"]),
        ("--stratgy x", ["--strategy"]),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, bars, command, flags, words):
    Path("empty.csv").touch()
    bars.iloc[:10].drop(columns="close").to_csv("no_close.csv")
    bars.iloc[:10].to_csv("short.csv")
    refused(cli, f"{command} {flags} --json --trades t.csv", *words)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--set window", "NAME=VALUE"),
        ("--set windw=3", "'window'"),
        ("--set depth=deep", "deep"),
        ("--params absent.json", "absent.json"),
        ("--params bars.csv", "not JSON"),
        ("--params flat.json", '"params"'),
        ("--params .", "--run"),
        ("--run .", "run.json"),
    ],
)
def test_bad_parameters_are_refused(cli, flags, word):
    Path("flat.json").write_text('{"window": 5}')
    refused(cli, f"backtest {MINE} {flags}", word)


def test_a_strategy_that_exits_is_no_success(cli):
    Path("dip.py").write_text(DIP + "raise SystemExit(0)")
    refused(cli, f"backtest {MINE}", "dip.py", "__main__")


def test_no_qualifying_candidate_is_status_1(cli):
    refused(cli, f"{SEARCH} --min-trades 5000 --json", "5,000", "--min-trades", status=1)


def test_a_run_never_overwrites_another(cli, stored):
    before = Path("run/run.json").read_bytes()
    refused(cli, f"{SEARCH} --out run", "already exists")
    refused(cli, "backtest --run run --trades run/run.json", "belongs to a run")
    assert Path("run/run.json").read_bytes() == before


@pytest.mark.parametrize(
    "line", ["EVOBT_DATA=absent.csv", "BACKTEST_FROM=2030-01-01", "EVOBT_RUNS_DIR=bars.csv"]
)
def test_a_failure_names_the_setting_behind_it(cli, line):
    Path(".env").write_text(line)
    refused(cli, "optimize --strategy dip.py", f"{line.split('=')[0]} (line 1 of .env)")


# Settings and help

BASE = {
    "EVOBT_DATA": "bars.csv",
    "EVOBT_STRATEGY": "dip.py",
    "GA_POPULATION_SIZE": "16",
    "GA_GENERATIONS": "4",
    "GA_MIN_TRADES": "2",
    "GA_SEED": "7",
}
SEARCHES_OTHERWISE = {
    "EVOBT_DATA": "demo:edge",
    "EVOBT_STRATEGY": "deeper.py",
    "BACKTEST_FROM": "2024-06-10",
    "BACKTEST_TO": "2024-06-18",
    "BACKTEST_FEE_BP": "1",
    "BACKTEST_SLIPPAGE_BP": "1",
    "BACKTEST_TAKER_FEE_BP": "1",
    "BACKTEST_LONG_RATE_PCT": "20",
    "GA_POPULATION_SIZE": "10",
    "GA_GENERATIONS": "2",
    "GA_TIME_LIMIT": "1e-9",
    "GA_SEED": "8",
    "GA_OBJECTIVE": "trades",
    "GA_MIN_TRADES": "40",
    "GA_HOLDOUT": "0.5",
    "GA_MUTATION_RATE": "0.9",
    "GA_SIGMA": "0.5",
    "GA_ELITE_FRACTION": "0",
    "GA_TOURNAMENT_SIZE": "8",
}
RUNS_OTHERWISE = {"EVOBT_RUNS_DIR", "EVOBT_ENGINE", "EVOBT_DEVICE", "EVOBT_WORKERS"}
# test_hardware_commands.py shows what these do.
RUNS_OTHERWISE |= {"EVOBT_FALLBACK", "EVOBT_WORKER_VRAM_GB", "EVOBT_WORKER_TIMEOUT"}
RUNS_OTHERWISE |= {"EVOBT_CLUSTER"}  # which has a test of its own
# Patience has a test of its own.
RUNS_OTHERWISE |= {"GA_PATIENCE"}
# And test_costs.py these.
RUNS_OTHERWISE |= {"BACKTEST_MAKER_FEE_BP", "BACKTEST_SHORT_RATE_PCT", "BACKTEST_CAPITAL"}


def search_with(cli, settings):
    Path(".env").write_text("".join(f"{k}={v}\n" for k, v in (BASE | settings).items()))
    return cli("optimize --json")


def test_each_setting_of_the_search_changes_what_it_tries(cli):
    def trials(settings):
        return pd.read_parquet(Path(search_with(cli, settings).json["run"], "trials.parquet"))

    # The tests of fetch and of choosing bars cover these.
    downloads = {"TICKER", "TIMEFRAME", "EVOBT_EXCHANGE", "DATA_DIR"}
    downloads |= {"POLYGON_API_KEY", "POLYGON_BASE_URL"}
    assert set(SEARCHES_OTHERWISE) | RUNS_OTHERWISE | downloads == set(KEYS)
    Path("deeper.py").write_text(DIP.replace("0.02,", "0.03,"))
    base = trials({})
    assert trials({}).equals(base)
    assert [k for k, v in SEARCHES_OTHERWISE.items() if trials({k: v}).equals(base)] == []


def test_the_summary_says_what_ended_a_search(cli):
    assert "ended by patience" in cli(f"{SEARCH} --generations 500 --patience 1").out
    assert "ended by the time limit" in cli(f"{SEARCH} --time-limit 1e-9").out


def test_the_setting_of_a_cluster_sends_the_search_there(cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*silent.getsockname())
        outcome = search_with(cli, {"EVOBT_CLUSTER": address})
    assert f"No Ray cluster answers at {address}" in outcome.err


def test_each_setting_of_the_machine_changes_where_it_runs(cli):
    run = search_with(cli, {"EVOBT_RUNS_DIR": "kept", "EVOBT_WORKERS": "2"}).json
    assert (Path(run["run"]).parent, run["workers"]) == (Path("kept"), 2)
    assert search_with(cli, {"EVOBT_ENGINE": "Torch"}).json["engine"] == "torch"
    outcome = search_with(cli, {"EVOBT_ENGINE": "numba", "EVOBT_DEVICE": "cuda"})
    assert "cuda" in outcome.err


def test_no_fallback_reaches_the_library(cli):
    with patch.object(optimize, "start_search", wraps=optimize.start_search) as spy:
        assert cli(f"{SEARCH} --no-fallback").status == 0
    assert spy.call_args.kwargs["acceleration"].fallback is False
    with patch.object(backtest, "backtest_individual", wraps=backtest.backtest_individual) as spy:
        assert cli(f"backtest {MINE} --no-fallback").status == 0
    assert spy.call_args.kwargs["fallback"] is False


def test_the_example_works_as_it_is_and_secrets_go_nowhere(cli, stored):
    secret = "hunter2-swordfish"
    extra = f"API_KEY={secret}\nGA_SIGMAA={secret}\n{secret}\n"
    Path(".env").write_text((ROOT / ".env.example").read_text() + extra)
    outcome = cli(f"{SEARCH} --fee-bp 2 --out again --json")
    assert outcome.json["train"] == stored["train"]
    assert outcome.err.count("GA_SIGMAA") == 1
    assert secret not in outcome.out + outcome.err
    assert not any(secret.encode() in file.read_bytes() for file in Path("again").rglob("*.*"))


def test_the_help_is_true_to_the_library():
    commands = typer.main.get_command(app).commands
    flags = {flag.name: flag for command in commands.values() for flag in command.params}
    flags |= {flag.name: flag for flag in commands["optimize"].params}
    defaults = {n: p.default for n, p in inspect.signature(optimize.optimize).parameters.items()}
    for name, default in (defaults | {"data": DEFAULT_DEMO}).items():
        if default is not None and name != "fallback":
            assert flags[name].help.endswith(f" Default: {str(default).removesuffix('.0')}.")
    names = {"objective": OBJECTIVES, "strategy": BUILT_IN, "engine": ENGINES, "device": DEVICES}
    for name, known in names.items():
        assert set(known) <= set(re.findall(r"\w+", flags[name].help))


def test_version_and_bare_help(cli):
    assert cli("--version") == (0, f"evobt {evobt.__version__}\n", "")
    assert cli("") == cli("--help")
