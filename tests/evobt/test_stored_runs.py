"""A run of every format that there has been still opens. `python -m tests.stored_runs` adds one."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from evobt.api.runs import open_solution
from evobt.cli import main
from optimizer.storage.format import FORMAT
from optimizer.storage.schema import read_run
from optimizer.validation.storage import read_validation
from tests.evobt.cli.test_commands import Outcome

STORED = Path(__file__).resolve().parents[1] / "stored_runs"


@pytest.fixture(params=range(1, FORMAT + 1))
def run(request):
    stored = read_run(shutil.copytree(STORED / f"format-{request.param}", "runs/old"))
    assert stored.format == request.param
    return stored


@pytest.fixture
def cli(capsys):
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())


def test_it_is_listed_and_replayed(cli, run):
    (listed,) = cli("runs --json").json["runs"]
    validation = read_validation(run.folder)
    assert (listed["state"], listed["verdict"]) == ("finished", validation.verdict)
    assert validation.equity.iloc[-1] - 1 == pytest.approx(validation.walk_forward["total_return"])
    assert not any(cli("runs old old --json").json["differences"].values())
    assert cli("backtest --run runs/old --json").json["params"] == run.params
    assert len(open_solution(run.folder).trials) == listed["evaluations"]  # which checks the replay


def test_it_is_validated_again(cli, run):
    then = read_validation(run.folder)
    now = cli("validate runs/old --permutations 3 --folds 2 --json").json
    assert (then.rule, now["rule"]) == (1, 2)
    assert "by an earlier rule" in then._repr_html_()
    assert (now["verdict"], now["looks"]["attempts"]) == (then.verdict, 1)
    assert now["holdout"]["metrics"] == pytest.approx(then.holdout["metrics"])


def test_it_is_extended_from_its_checkpoints(cli, run):
    before = pd.read_parquet("runs/old/trials.parquet")
    outcome = cli("resume runs/old --generations 4 --json")
    assert not re.search("damaged|missing", outcome.err)
    assert outcome.json["evaluations"] == len(before) + run.settings.population
    after = pd.read_parquet("runs/old/trials.parquet")
    pd.testing.assert_frame_equal(after.iloc[: len(before)][before.columns], before)


def test_it_names_no_path(run):
    for file in run.folder.rglob("*.json"):
        assert not re.search(r'[" ](/|[A-Z]:\\\\)\w', json.dumps(json.loads(file.read_text())))
