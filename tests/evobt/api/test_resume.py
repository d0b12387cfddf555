import errno
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import pytest

import evobt
from backtest.costs import Costs
from evobt.api.inputs import Sources, resolve
from evobt.api.optimize import start_search
from evobt.api.resume import reopen_search
from evobt.cli import main
from optimizer.options import Acceleration, SearchOptions
from optimizer.run import describe_results
from optimizer.storage import checkpoints
from optimizer.storage.catalog import list_runs
from optimizer.storage.checkpoints import RunState, state_of
from tests.conftest import ROOT

pytestmark = pytest.mark.usefixtures("few_draws")

# A population of 128 has an opening, in which a generation is scored in several steps.
OPTIONS = {"population": 128, "generations": 14, "seed": 5, "min_trades": 1, "workers": 1}

STRATEGY = """
from evobt import Float, Int, Long, Strategy

class Dip(Strategy):
    window = Int(10, 60, default=20)
    depth = Float(0.5, 2.0, default=1.0)

    def rules(self, bars):
        return Long(
            enter=bars.close.zscore(self.window) < -self.depth,
            exit=bars.close > bars.close.sma(self.window),
        )
"""

# Starts or resumes the run, and stalls at the given call of the disk or report of progress.
VICTIM = """
import json, os, sys, time
import evobt
from optimizer.storage import checkpoints

checkpoints._MIN_PAUSE, checkpoints._PAUSE_BY_AGE, checkpoints._SHARE = 0, 0, float("inf")
where, left, options = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
begun = False

def reach(place):
    global left
    if begun and place == where and (left := left - 1) == 0:
        print("now", flush=True)
        if place != "anywhere":
            time.sleep(120)

def watch(progress):
    global begun
    begun = True
    reach("anywhere")
    if progress.generation == progress.generations:
        time.sleep(120 * (where == "anywhere"))

def spy(name, real):
    return lambda *args: (reach(name), real(*args))[1]

os.fsync, os.replace = spy("fsync", os.fsync), spy("replace", os.replace)
if os.path.exists("run"):
    evobt.resume("run", workers=1, progress=watch)
else:
    evobt.optimize("ema_cross", "demo:sp500", out="run", progress=watch, **options)
"""


def search(strategy="ema_cross", data="demo:sp500", **options):
    return evobt.optimize(strategy, data, **OPTIONS | options)


def started(strategy="ema_cross", data="demo:sp500", genes=None, **options):
    options = OPTIONS | options
    seed, acceleration = options.pop("seed"), Acceleration(workers=options.pop("workers"))
    return start_search(
        resolve(Sources(strategy=strategy, data=data)),
        options=SearchOptions(**options),
        costs=Costs(),
        acceleration=acceleration,
        genes=genes,
        seed=seed,
        out="run",
    )


def interrupted(*inputs, after=4, **options):
    with started(*inputs, **options) as live:
        for _ in range(after):
            live.step()


def assert_same(run, expected):
    assert run.params == expected.params
    assert run.history.equals(expected.history)
    assert run.trials.equals(expected.trials)
    assert (describe_results(run), run.ended) == (describe_results(expected), expected.ended)
    assert json.loads((run.folder / "best.json").read_text())["params"] == expected.params


@pytest.fixture(scope="module")
def whole():
    return search()


@pytest.fixture
def every_generation(monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoints, "due", True)


def test_a_run_killed_again_and_again_resumes_to_the_uninterrupted_result(whole):
    draws = random.Random(9)
    for kill, where in enumerate(["anywhere", "fsync", "replace", "anywhere", "fsync", "replace"]):
        count = 1 if not kill else draws.randint(2, 3 if where == "anywhere" else 6)
        with subprocess.Popen(
            [sys.executable, "-c", VICTIM, where, str(count), json.dumps(OPTIONS)],
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        ) as process:
            try:
                assert process.stdout.readline().strip() == b"now"
                if where == "anywhere":
                    time.sleep(draws.uniform(0, 0.01))
                else:
                    assert state_of(Path("run")).state == "running"
            finally:
                process.kill()
        assert state_of(Path("run")).state == "interrupted"
        if where != "anywhere":
            assert list(Path("run/checkpoints").glob(".partial-*"))
        copy = shutil.copytree("run", f"apart{kill}/run")
        resumed = evobt.resume(copy, workers=2 if kill == 2 else 1)
        assert_same(resumed, whole)
        assert resumed.notices == whole.notices
        assert not list(Path(copy).rglob(".partial*"))
    assert state_of(Path("run")).generation > 0


def test_resuming_scores_only_what_is_missing(whole):
    interrupted()
    row = whole.history.loc[4]
    assert state_of(Path("run")) == RunState("interrupted", 4, row.evaluations, row.best)
    reports = []
    assert_same(evobt.resume("run", progress=reports.append), whole)
    assert [report.generation for report in reports] == list(range(4, 15))
    assert state_of(Path("run")).state == "finished"


@pytest.mark.parametrize(
    "options",
    [
        {"objective": ["total_return", "max_drawdown"], "patience": 3},
        {"data": ["a.parquet", "b.parquet"], "genes": {"fast": "5..20"}, "holdout": 0},
    ],
)
def test_other_kinds_of_search_resume_too(options):
    if "data" in options:
        bars = evobt.load("demo:sp500")
        bars.iloc[100:].to_parquet("a.parquet")
        bars.iloc[300:].to_parquet("b.parquet")
    interrupted(after=2, **options)
    resumed, expected = evobt.resume("run"), search(**options)
    assert_same(resumed, expected)
    assert (resumed.genes, resumed.notices) == (expected.genes, expected.notices)


def test_an_extended_run_is_the_longer_run_and_loses_its_verdict(whole):
    search(out="run", generations=3)
    Path("run/validation.json").write_text('{"verdict": "edge"}')
    before = Path("run/run.json").read_bytes()
    assert len(evobt.resume("run").history) == 3
    with pytest.raises(evobt.InputError, match="3 generations already"):
        evobt.resume("run", generations=2)
    assert Path("run/run.json").read_bytes() == before
    assert Path("run/validation.json").exists()

    longer = evobt.resume("run", generations=14)
    assert_same(longer, whole)
    assert not Path("run/validation.json").exists()
    assert any("extended after its out-of-sample figures" in notice for notice in longer.notices)


def test_a_run_with_no_checkpoints_is_repeated_and_extended(whole):
    search(out="run", generations=3)
    shutil.rmtree("run/checkpoints")
    Path("run/search.json").unlink()
    assert_same(evobt.resume("run", generations=14), whole)


def test_finishing_now_gives_the_shorter_run():
    with started() as live:
        live.step()
        live.step()
        assert live.progress.generation == 2
        leader, run = live.leader, live.finish()
    assert run.params == leader
    assert_same(run, search(generations=2))
    assert len(evobt.resume("run").history) == 2


def test_a_full_disk_loses_nothing(whole, every_generation, monkeypatch):
    def full(descriptor):
        os.ftruncate(descriptor, 10)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk, pytest.raises(evobt.InputError, match=r"No space.*resume"):
        search(out="run", progress=lambda p: p.generation == 5 and disk.setattr(os, "fsync", full))
    assert state_of(Path("run")).generation == 4
    assert_same(evobt.resume("run"), whole)


@pytest.mark.parametrize("name", ["000003.npz", "000003.json", "000004.json", "000001.npz"])
@pytest.mark.parametrize("harm", ["flip", "empty"])
def test_a_damaged_file_is_named_and_the_checkpoint_before_is_used(
    whole, every_generation, name, harm
):
    interrupted()
    path = Path("run/checkpoints", name)
    content = bytearray(path.read_bytes())
    content[-10] ^= 1
    path.write_bytes(content if harm == "flip" else b"")
    reports = []
    resumed = evobt.resume("run", progress=reports.append)
    assert any(f"{name} is damaged" in notice for notice in resumed.notices)
    assert reports[0].generation == int(path.stem) - 1
    assert_same(resumed, whole)


def results(folder="run"):
    """All but what a search writes as it goes."""
    files = [path for path in Path(folder).rglob("*.*") if "checkpoints" not in path.parts]
    return {path.name: path.read_bytes() for path in files if path.name != "search.json"}


def test_an_extension_leaves_the_result_until_there_is_a_new_one(whole, capsys):
    short = search(out="run", generations=3)
    evobt.validate("run", permutations=1, folds=1)
    assert main(["report", "run"]) == 0
    before = results()

    def extending():
        return reopen_search("run", Acceleration(workers=1), generations=14)

    def listed():
        (run,) = list_runs("run")
        return run["state"], run["verdict"], run["extending_to"]

    with extending() as live:  # stopped at once, which calls it off
        assert live.finish().params == short.params
    assert (results(), listed()) == (before, ("finished", "inconclusive", None))
    for steps in (0, 2):  # set aside
        with extending() as live:
            for _ in range(steps):
                live.step()
        assert (results(), listed()) == (before, ("finished", "inconclusive", 14))
    capsys.readouterr()
    assert main(["backtest", "--run", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["holdout"] == short.holdout.figures()
    assert main(["runs", "run"]) == 0
    assert "to 14 generations is not finished" in " ".join(capsys.readouterr().out.split())

    assert_same(evobt.resume("run"), whole)
    assert listed() == ("finished", None, None)
    assert not {"validation.json", "walk_forward.parquet", "report.html"} & results().keys()


def test_an_extension_on_a_full_disk_or_with_no_checkpoints_loses_nothing(monkeypatch):
    search(out="run", generations=3)
    Path("run/validation.json").write_text('{"verdict": "edge"}')
    shutil.rmtree("run/checkpoints")
    before = results()
    with reopen_search("run", Acceleration(workers=1), generations=5) as live:
        assert len(live.finish().history) == 3  # and not the one generation of a new search

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk, pytest.raises(evobt.InputError, match="No space"):
        evobt.resume("run", generations=5, progress=lambda _: disk.setattr(os, "fsync", full))
    assert results() == before


def test_what_is_said_of_one_ending_or_reopening_is_not_kept(capsys):
    with started(population=8) as live:
        assert "was stopped after 1 of 14" in " ".join(live.finish().notices)
    evobt.validate("run", permutations=1, folds=1)
    Path("run/history.csv").unlink()
    assert main(["resume", "run", "--generations", "2", "--validate"]) == 0
    passing = ("so it is removed", "written again", "was stopped")
    assert passing[0] in capsys.readouterr().err
    for name in ("run.json", "validation.json", "report.html"):
        text = Path("run", name).read_text(encoding="utf-8")
        assert "was extended" in text
        assert [words for words in passing if words in text] == []

    record = json.loads(Path("run/run.json").read_text())  # as the release left it
    record["notices"].append("The stored verdict was of the run as it was, so it is removed.")
    Path("run/run.json").write_text(json.dumps(record))
    assert passing[0] not in " ".join(evobt.resume("run", generations=2).notices)


def flip(content):
    middle = len(content) // 4
    return (
        content[:middle]
        + bytes(byte ^ 1 for byte in content[middle:][:400])
        + content[middle + 400 :]
    )


HARMS = {
    "missing": None,
    "empty": lambda content: b"",
    "cut": lambda content: content[: content.rfind(b"\n", 0, len(content) // 2) + 1],
}


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validated") / "run"
    search(out=folder, population=16, generations=3, objective=["sharpe", "trades"])
    evobt.validate(folder, permutations=1, folds=1)
    return folder


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        *product(["run.json", "history.csv", "trials.parquet", "front.json"], HARMS.values()),
        ("trials.parquet", flip),
        ("run.json", lambda content: content.replace(b'"defaults"', b'"defaulds"')),
        ("run.json", lambda content: content.replace(b'"population": 16', b'"population": 1')),
        ("best.json", None),
        ("search.json", HARMS["cut"]),
    ],
)
def test_a_damaged_file_is_named_and_resume_mends_it(validated, capsys, name, harm):
    path = Path(shutil.copytree(validated, "my run"), name)
    sound = path.read_bytes()
    path.write_bytes(harm(sound)) if harm else path.unlink()
    if name not in ("best.json", "search.json"):  # which no report needs
        assert main(["report", "my run"]) == 2
        assert capsys.readouterr().err.endswith(": evobt resume 'my run'\n")
    said = evobt.resume("my run").notices
    assert [text for text in said if "written again" in text] == [
        f"{path} is {'damaged' if harm else 'missing'}, so it is written again."
    ]
    assert not any("written again" in text for text in evobt.resume("my run").notices)

    def undated(folder):
        return {n: re.sub(rb'"created": .*', b"", text) for n, text in results(folder).items()}

    assert undated("my run") == undated(validated)  # the verdict among them


def test_resume_is_not_advised_where_it_cannot_mend(validated):
    shutil.copytree(validated, "run")
    for name in ("run.json", "search.json"):
        Path("run", name).write_text("{")
    for command in (evobt.validate, evobt.resume):
        with pytest.raises(evobt.InputError, match=r"is damaged: .* run the search again"):
            command("run")


@pytest.mark.parametrize("name", ["search.json", "checkpoints/000001.json"])
def test_a_newer_format_is_refused(name):
    interrupted(after=1)
    Path("run", name).write_text('{"format": 99}')
    with pytest.raises(evobt.InputError, match=r"format 99.*Upgrade"):
        evobt.resume("run")


def test_changes_are_named_but_appended_bars_are_none():
    bars = evobt.load("demo:sp500")
    bars.iloc[:-50].to_parquet("bars.parquet")
    aim = "def aim(m):\n    return m['total_return']\n"
    Path("dip.py").write_text(STRATEGY)
    Path("aim.py").write_text(aim)
    given = {"strategy": "dip.py", "data": "bars.parquet", "objective": "aim.py:aim"}
    expected = search(**given)
    interrupted(**given)
    assert Path("run/strategy.py.txt").read_text() == STRATEGY

    Path("dip.py").write_text(STRATEGY.replace("close > ", "close >= 1.01 * "))
    with pytest.raises(evobt.InputError, match="The rules of Dip"):
        evobt.resume("run", strategy="dip.py")
    Path("dip.py").write_text(STRATEGY)
    Path("aim.py").write_text(aim.replace("return m", "return 2 * m"))
    with pytest.raises(evobt.InputError, match=r"objective aim\.py:aim|aim does not score"):
        evobt.resume("run", objective="aim.py:aim")
    Path("aim.py").write_text(aim)
    bars.iloc[1:].to_parquet("bars.parquet")
    with pytest.raises(evobt.InputError, match=r"The bars of .*bars\.parquet"):
        evobt.resume("run")
    bars.to_parquet("bars.parquet")
    assert_same(evobt.resume("run"), expected)


def test_a_run_has_one_writer_and_other_commands_name_resume(capsys):
    with started():
        with pytest.raises(evobt.InputError, match="Another process is writing"):
            evobt.resume("run")
        with pytest.raises(evobt.InputError, match="still running"):
            evobt.validate("run")
    for command in (
        ["validate", "run"],
        ["backtest", "--run", "run"],
        ["optimize", "--out", "run"],
    ):
        assert main(command) == 2
        assert "resume" in capsys.readouterr().err


def test_the_command_prints_what_optimize_would(whole, capsys):
    interrupted()
    assert main(["resume", "run", "--json", "--workers", "1"]) == 0
    assert json.loads(capsys.readouterr().out) == whole.to_dict() | {"run": "run"}
    assert main(["resume", "run", "--generations", "15"]) == 0
    assert "15 generations of 128" in capsys.readouterr().out
    assert main(["resume", "absent"]) == 2
    assert not Path("absent").exists()


def test_a_notice_about_the_bars_is_given_once(capsys):
    bars = evobt.load("demo:sp500").iloc[-1500:].tz_localize(None).iloc[::-1]
    bars.to_csv("bars.csv")
    bars.to_csv("index.csv")
    Path("dip.py").write_text(STRATEGY.replace("exit=bars", "exit=bars.other('index')"))
    search("dip.py", "bars.csv", others={"index": "index.csv"}, out="run", generations=1)
    assert main(["resume", "run", "--generations", "2"]) == 0
    said = [line for line in capsys.readouterr().err.splitlines() if "newest first" in line]
    assert sorted(line.split(",")[0] for line in said) == ["Note: bars.csv", "Note: index.csv"]

    assert main(["validate", "run", "--permutations", "1", "--folds", "2"]) == 0
    assert Path("run/report.html").read_text(encoding="utf-8").count("newest first") == 2
