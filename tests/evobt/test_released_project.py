"""A working folder that the release left still opens: `tests/stored_runs/project.py` made it."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.cli import main
from ohlcv.download.lookup import stored_bars
from optimizer.storage.schema import read_run
from tests.evobt.cli.test_commands import Outcome
from tests.ohlcv.download.providers import hours, price

PROJECT = Path(__file__).resolve().parents[1] / "stored_runs" / "format-1-project"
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


def rounded(figures):
    """The release summed its trades in another order, so its last digits differ."""
    return figures | {"metrics": pytest.approx(figures["metrics"], rel=1e-9)}


def test_every_run_is_listed(cli):
    states = {Path(each["run"]).name: each["state"] for each in cli("runs --json").json["runs"]}
    assert states == {**dict.fromkeys(FINISHED, "finished"), "interrupted": "interrupted"}


@pytest.mark.parametrize("name", FINISHED)
def test_a_winner_gives_the_figures_that_the_release_stored(cli, name):
    then, now = record(name), cli(f"backtest --run runs/{name} --json").json
    assert now["params"] == then["params"]
    assert not any("changed" in text or "copy" in text for text in now["notices"])
    for window in ("train", "holdout"):
        stored = then[window]["metrics"]
        assert {key: now[window]["metrics"][key] for key in stored} == pytest.approx(stored)


def test_a_member_of_the_front_is_replayed_and_validated_as_before(cli):
    member = record("front", "front.json")["members"][1]
    replayed = cli("backtest --run runs/front --member 2 --json").json
    assert replayed["params"] == member["params"]
    then = record("front", "members/2/validation.json")
    now = cli("validate runs/front --member 2 --permutations 3 --folds 2 --json").json
    assert now["holdout"]["metrics"] == pytest.approx(then["holdout"]["metrics"])


def test_the_interrupted_run_ends_as_the_uninterrupted_one_did(cli):
    assert (
        cli("resume runs/interrupted --json").json["params"] == (record("uninterrupted")["params"])
    )
    then, now = (pd.read_parquet(f"runs/{n}interrupted/trials.parquet") for n in ("un", ""))
    assert len(now) == len(then)
    # It broke off after generation 2. Trial 17 then tied with two of the release's, and today's
    # last digit breaks that tie, so generation 4 has other parents.
    pd.testing.assert_frame_equal(now[then.columns][:24], then[:24])


def test_the_downloaded_series_is_whole(cli):
    stamps = hours("2024-01-01", 240)
    bars = stored_bars("data", "X:ADAUSD", "1h")
    assert list(bars.index) == list(pd.to_datetime(stamps, unit="ms", utc=True))
    assert list(bars["close"]) == [price(stamp) for stamp in stamps]
    assert cli("backtest --strategy rules.py:Dip --ticker X:ADAUSD --json").json["to"] == (
        "2024-01-10T23:00:00Z"
    )


def test_its_runs_outlive_their_strategy(cli):
    Path("rules.py").write_text("half an edit")
    outcome = cli("backtest --run runs/weeks --json")
    assert outcome.json["holdout"] == rounded(record("weeks")["holdout"])
    assert "runs/weeks/strategy.py.txt is used" in outcome.err.replace("\\", "/")
    Path("rules.py").unlink()
    assert evobt.resume("runs/interrupted").params == record("uninterrupted")["params"]
    validation = evobt.validate("runs/ticker", permutations=1, folds=1)
    assert validation.holdout == rounded(record("ticker")["holdout"])


def test_a_copy_uses_its_own_files_while_the_original_is_there(cli, monkeypatch, tmp_path):
    path = Path("runs/symbols/run.json")
    path.write_text(path.read_text().replace("/home/trader/evobt", Path.cwd().as_posix()))
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    run = read_run("runs/symbols")
    assert [each.data for each in run.symbols.values()] == [
        str(Path("bars", name).resolve()) for name in ("A.csv", "B.csv")
    ]
    assert run.rules.spec == f"{Path('rules.py').resolve()}:Trend"


def test_a_run_that_has_not_moved_takes_no_namesake_of_its_bars(tmp_path):
    far = shutil.copy("bars/A.csv", tmp_path)
    path = Path("runs/berlin/run.json")
    path.write_text(path.read_text().replace("/home/trader/evobt/bars/A.csv", Path(far).as_posix()))
    shutil.copy("bars/B.csv", "A.csv")
    assert Path(read_run("runs/berlin").data) == Path(far)


@pytest.mark.parametrize("name", ["weeks", "ticker"])
def test_a_run_from_windows_opens(cli, name):
    def on_windows(found):
        return json.dumps("C:\\Users\\me" + found[1].replace("/", "\\"))

    path = Path("runs", name, "run.json")
    path.write_text(re.sub(r'"/home/trader(.*?)"', on_windows, path.read_text()))
    outcome = cli(f"backtest --run runs/{name} --json")
    assert outcome.json["holdout"] == rounded(record(name)["holdout"])
    assert "copy" not in outcome.err


def test_a_completed_last_bar_is_told_from_other_changes(cli):
    bars = pd.read_csv("bars/A.csv", index_col=0)
    bars.iloc[-1] += [0, 3, 0, 2, 500]
    bars.to_csv("bars/A.csv")
    found = evobt.validate("runs/berlin", permutations=1, folds=1)
    assert found.holdout["metrics"] == pytest.approx(record("berlin")["holdout"]["metrics"])
    assert f"at {record('berlin')['data']['last']}, has changed" in " ".join(found.notices)
    for rows, words in ((slice(0, 1), "the close at"), (slice(1, -1), "not those")):
        changed = bars.copy()
        changed.iloc[rows] *= 1.01
        changed.to_csv("bars/A.csv")
        with pytest.raises(evobt.InputError, match=words):
            evobt.validate("runs/berlin")


def test_its_looks_and_pooled_figures_are_worked_out(cli):
    listed = {run["name"]: run for run in cli("runs --json").json["runs"]}
    assert "have been seen" in listed["months"]["holdout_warnings"][0]
    assert listed["ticker"]["holdout_warnings"] == []
    assert "have been seen" in cli("backtest --run runs/months").prose
    assert listed["front"]["member_verdicts"] == {"2": "inconclusive"}
    replayed, stored = cli("backtest --run runs/symbols --json").json, read_run("runs/symbols")
    for window in ("train", "holdout"):
        assert stored.figures()[window]["pooled"] == pytest.approx(replayed[window]["pooled"])


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_says_if_its_bars_are_read_otherwise_today(cli, name):
    notices = cli(f"backtest --run runs/{name} --json").json["notices"]
    read_alike = name in ("symbols", "front", "ticker", "uninterrupted")
    assert any("keeps an earlier evobt's reading" in text for text in notices) != read_alike


@pytest.mark.parametrize("name", ["weeks", "sydney", "halted", "up-down"])
def test_a_run_keeps_its_reading_when_it_is_written_again(cli, name):
    Path(f"runs/{name}/run.json").write_text("")
    extended = cli(f"resume runs/{name} --json").json
    assert extended["defaults"] == {key: rounded(w) for key, w in record(name)["defaults"].items()}
    assert read_run(f"runs/{name}").format > 1
    replayed = cli(f"backtest --run runs/{name} --json").json
    assert replayed["train"]["metrics"] == extended["train"]["metrics"]
    assert cli(f"signal runs/{name} --json").json["from_run_start"]


def test_a_file_with_options_of_its_own_is_still_read_as_the_release_did():
    file = Path("runs/symbols/run.json")
    document = json.loads(file.read_text())
    *_, name = document["symbols"]
    document["symbols"][name]["data"]["options"] = {"tz": "Asia/Tokyo"}
    file.write_text(json.dumps(document))
    assert read_run("runs/symbols").symbol_options == {name: {"tz": "Asia/Tokyo", "legacy": True}}
