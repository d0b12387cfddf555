"""A working folder that the release left still opens: `tests/stored_runs/project.py` made it."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from evobt.commands import main
from ohlcv.store import stored_bars
from tests.evobt.test_commands import Outcome
from tests.ohlcv.vendors import hours, price

PROJECT = Path(__file__).resolve().parents[1] / "stored_runs" / "format-1-project"
MADE_IN = "/home/trader/evobt/"
FINISHED = sorted(file.parent.name for file in PROJECT.glob("runs/*/run.json"))


@pytest.fixture(autouse=True)
def project():
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)


@pytest.fixture
def cli(capsys):
    def run(line):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == 0, outcome.err
        return outcome

    return run


def record(name, file="run.json"):
    return json.loads((PROJECT / "runs" / name / file).read_text())


def named(name):
    """The run, with the flags that say where its files are now."""
    stored = record(name, "search.json")
    data = [each["data"] for each in stored.get("symbols", {"": stored}).values()]
    flags = [f"--strategy {stored['strategy']['spec']}"]
    flags += [f"--data {each['spec']}" for each in data if each["spec"]]
    flags += [f"--with {key}={file}" for key, file in data[0].get("others", {}).items()]
    return f"runs/{name} " + " ".join(flags).replace(MADE_IN, "")


def test_every_run_is_listed(cli):
    states = {Path(each["run"]).name: each["state"] for each in cli("runs --json").json["runs"]}
    assert states == {**dict.fromkeys(FINISHED, "finished"), "interrupted": "interrupted"}


@pytest.mark.parametrize("name", FINISHED)
def test_a_winner_gives_the_figures_that_the_release_stored(cli, name):
    then, now = record(name), cli(f"backtest --run {named(name)} --json").json
    assert now["params"] == then["params"]
    for window in ("train", "holdout"):
        stored = then[window]["metrics"]
        assert {key: now[window]["metrics"][key] for key in stored} == pytest.approx(stored)


def test_a_member_of_the_front_is_replayed_and_validated_as_before(cli):
    member = record("front", "front.json")["members"][1]
    replayed = cli(f"backtest --run {named('front')} --member 2 --json").json
    assert replayed["params"] == member["params"]
    then = record("front", "members/2/validation.json")
    now = cli(f"validate {named('front')} --member 2 --permutations 3 --folds 2 --json").json
    assert now["holdout"]["metrics"] == pytest.approx(then["holdout"]["metrics"])


def test_the_interrupted_run_ends_as_the_uninterrupted_one_did(cli):
    assert (
        cli(f"resume {named('interrupted')} --json").json["params"]
        == (record("uninterrupted")["params"])
    )
    then, now = (pd.read_parquet(f"runs/{n}interrupted/trials.parquet") for n in ("un", ""))
    pd.testing.assert_frame_equal(now[then.columns], then)


def test_the_downloaded_series_is_whole(cli):
    stamps = hours("2024-01-01", 240)
    bars = stored_bars("data", "X:ADAUSD", "1h")
    assert list(bars.index) == list(pd.to_datetime(stamps, unit="ms", utc=True))
    assert list(bars["close"]) == [price(stamp) for stamp in stamps]
    assert cli("backtest --strategy rules.py:Dip --ticker X:ADAUSD --json").json["to"] == (
        "2024-01-10T23:00:00Z"
    )
