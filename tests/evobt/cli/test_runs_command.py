"""Stored runs: listed, compared and repeated."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.api.repeat import repeat_command
from optimizer.storage.catalog import list_runs
from optimizer.storage.format import FORMAT
from optimizer.storage.schema import read_run
from tests.evobt.cli.test_commands import refused
from tests.evobt.cli.test_validate_command import (  # noqa: F401
    AIM,
    BUDGET,
    EVERY_KIND,
    SEARCH,
    bars,
    cli,
)


def edited(name, **changes):
    path = Path(shutil.copytree("runs/good", f"runs/{name}"), "run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path


def test_runs_in_every_state_are_listed(cli):  # noqa: F811
    assert "no runs in runs" in cli("runs").prose
    good = cli(f"{SEARCH} --set depth=0.001 --out runs/good --json").json
    edited("newer", format=FORMAT + 1)
    edited("odd", train={})
    edited("torn").write_text('{"format": 1, "cre')
    Path("runs/notes").mkdir()
    Path("runs/notes.txt").touch()
    cli("validate runs/good --permutations 1 --folds 1")
    states = []

    def interrupt(progress):
        if progress.generation == 1:
            states.append(list_runs("runs/cut")[0]["state"])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evobt.optimize("dip.py", "bars.csv", out="runs/cut", progress=interrupt, **BUDGET)
    assert states == ["running"]

    listed = {run["name"]: run for run in cli("runs --json").json["runs"]}
    assert {name: run["state"] for name, run in listed.items()} == {
        "good": "finished",
        "cut": "interrupted",
        "newer": "newer",
        "odd": "damaged",
        "torn": "damaged",
    }
    scores = [good[window]["metrics"]["sharpe"] for window in ("train", "holdout")]
    assert [listed["good"][key] for key in ("train_score", "holdout_score")] == scores
    assert (listed["good"]["verdict"], listed["cut"]["strategy"]) == ("inconclusive", "Dip")
    shown = cli("runs").prose
    for words in (f"{scores[1]:.2f} inconclusive", "resume runs/cut", "Upgrade", "is damaged"):
        assert words in shown
    refused(cli, "runs absent", "not a folder")
    refused(cli, "runs good torn", "damaged")
    refused(cli, "runs a b c", "two runs")


def test_two_runs_are_compared(cli):  # noqa: F811
    a = cli(f"{SEARCH} --out runs/a --json").json
    b = cli(f"{SEARCH} --fee-bp 1 --set window=10..20 --holdout 0 --out b --json").json
    compared = cli("runs a b --json").json
    differences = compared["differences"]
    assert differences["settings"] == {"fee_bp": [5, 1], "holdout": [0.25, 0]}
    assert list(differences["strategy"]) == ["gene window"]
    assert list(differences["data"]) == ["train", "holdout"]
    assert compared["params"]["depth"] == [a["params"]["depth"], b["params"]["depth"]]
    assert compared["holdout"]["sharpe"] == [a["holdout"]["metrics"]["sharpe"], None]
    assert "not alike" in cli("runs a b").prose
    assert "Settings: the same." in cli("runs b b").prose


@pytest.mark.parametrize(
    "flags",
    [
        "--set average=sma,wma --set window=3h..9h --set hold=15 --objective aim.py:steady "
        "--require 'max_drawdown<0.9' --time-limit 1e-9 --long-rate-pct -2 --timeframe 30m",
        "--data demo:edge --to 2024-06-20 --combine worst --objective calmar --objective trades "
        "--warm-start start.json --columns close=close",
    ],
)
@pytest.mark.not_on_windows("POSIX quoting")
def test_a_runs_command_repeats_it_from_anywhere_after_more_bars(cli, bars, monkeypatch, flags):  # noqa: F811
    Path("my $trategy's.py").write_text(EVERY_KIND)
    Path("aim.py").write_text(AIM)
    Path("start.json").write_text('{"params": {"slow": 111}}')
    evobt.load("demo:edge").iloc[:2000].to_csv("edge.csv")
    flags = flags.replace("demo:edge", "edge.csv")
    first = cli(f"""{SEARCH} --strategy "my $trategy's.py" {flags} --out run --json""").json
    _, *words = shlex.split(repeat_command(read_run("run")))
    bars.to_csv("bars.csv")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    again = cli(f"{shlex.join(words)} --out run --json").json
    for key in ("params", "train", "holdout"):
        assert again[key] == first[key]
    trials = [pd.read_parquet(f"{folder}/trials.parquet") for folder in ("run", "../run")]
    pd.testing.assert_frame_equal(*trials)


def test_no_command_repeats_what_was_only_in_memory(cli):  # noqa: F811
    evobt.optimize("dip.py", evobt.load("bars.csv"), out="run", **BUDGET)
    assert repeat_command(read_run("run")) is None
