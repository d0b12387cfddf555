"""A run opens whatever becomes of its code, its folder, and the last of its bars."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.api.repeat import repeat_words
from evobt.api.runs import open_solution
from evobt.cli import main
from ohlcv.support.notices import collecting
from optimizer.storage.schema import read_run
from tests.conftest import ROOT
from tests.evobt.cli.test_commands import DIP, Outcome, refused, write_noise
from tests.evobt.cli.test_data_commands import store

pytestmark = pytest.mark.usefixtures("few_draws")

BUDGET = {"population": 8, "generations": 2, "min_trades": 15, "seed": 7}
SEARCH = "optimize --population 8 --generations 2 --min-trades 15 --seed 7 --json"
QUICK = "--permutations 1 --folds 1"
PAIRED = DIP.replace("exit=bars.close > mean", "exit=bars.other('b').close > bars.other('b').open")
AIM = "def steady(metrics):\n    return metrics['total_return'] - metrics['max_drawdown'] / 2\n"
# No digest sees what `dip_tools.scale` does.
HELPED = (
    "import dip_tools.scaling\nfrom evobt import indicator\n"
    "scaled = indicator(lambda close: dip_tools.scaling.scale(close))\n"
) + DIP.replace("enter=bars.close", "enter=scaled(bars.close)")
TOOLS = {
    "dip_tools/__init__.py": "",
    "dip_tools/scaling.py": "from .factor import FACTOR\ndef scale(x):\n    return x * FACTOR\n",
    "dip_tools/factor.py": "FACTOR = 1.000\n",
}


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:2100]


@pytest.fixture
def cli(capsys, monkeypatch):
    """The working folder is one that can be moved."""
    Path("project").mkdir()
    monkeypatch.chdir("project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    write({"dip.py": DIP, "aim.py": AIM})
    write_noise()
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def figures(document):
    return [document[key] for key in ("params", "train", "holdout")]


def same_trials(one, other):
    pd.testing.assert_frame_equal(*(pd.read_parquet(f"{n}/trials.parquet") for n in (one, other)))


# Its code


@pytest.mark.parametrize("edit", [DIP.replace("> mean", "> 1.01 * mean"), None])
def test_an_edited_or_deleted_strategy_gives_way_to_the_runs_copy(cli, edit):
    search = f"{SEARCH} --strategy dip.py --data bars.csv --objective aim.py:steady"
    stored = cli(f"{search} --out run --trades then.csv").json
    cli(f"{search} --generations 3 --out apart/longer")
    signal = cli("signal run --json").json
    shutil.copytree("run", "unedited/run")
    verdict = cli(f"validate unedited/run {QUICK} --json").json
    for name, text in {"dip.py": edit, "aim.py": edit and AIM.replace("/ 2", "* 9")}.items():
        Path(name).write_text(text) if text else Path(name).unlink()

    def reopened(line):
        found = cli(f"{line} --json").json
        said = f"dip.py {'has been edited since the run' if edit else 'is no longer there'}, so"
        assert said in " ".join(found["notices"])
        return found

    assert figures(reopened("backtest --run run --trades now.csv")) == figures(stored)
    assert Path("now.csv").read_text() == Path("then.csv").read_text()
    assert reopened("signal run") | {"notices": []} == signal | {"notices": []}
    assert reopened(f"validate run {QUICK}")["luck"] == verdict["luck"]
    assert "strategy.py.txt:Dip" in Path(reopened("report run")["report"]).read_text("utf-8")
    cli(shlex.join([*repeat_words(read_run("run")), "--out", "repeated/run"]))
    same_trials("repeated/run", "run")
    reopened("resume run --generations 3")
    same_trials("run", "apart/longer")
    assert Path("run/strategy.py.txt").read_text() == DIP
    assert "py.txt" not in Path("run/run.json").read_text()


def test_the_modules_beside_a_strategy_are_kept_and_reach_the_workers(cli):
    write({"dip.py": HELPED, **TOOLS})
    stored = evobt.optimize("dip.py", "bars.csv", out="run", **BUDGET)
    longer = evobt.optimize("dip.py", "bars.csv", **BUDGET | {"generations": 3})
    write({"dip_tools/factor.py": "FACTOR = 0.998\n"})  # of the same size, in the same second

    def edited():
        window = {"start": stored.train.start, "end": stored.train.end}
        return evobt.backtest("dip.py", "bars.csv", params=stored.params, **window).metrics

    assert (now := edited()) != stored.train.metrics
    outcome = cli("backtest --run run --json")
    assert outcome.json["train"] == stored.train.figures()
    assert "or a module beside it, has been edited" in outcome.err
    assert edited() == now  # the copy's modules are not left behind

    explicit = cli("backtest --run run --strategy dip.py")
    assert "something that Dip uses has changed" in explicit.err
    assert "not the run as it was stored" in explicit.prose
    refused(cli, "report run --strategy dip.py", "something that Dip uses has changed")
    assert evobt.resume("run", generations=3, workers=2).trials.equals(longer.trials)


def test_a_change_that_the_run_holds_no_copy_of_is_never_silent(cli):
    reads = "import pathlib\nFILE = pathlib.Path(__file__).with_name('factor.txt')\n"
    reads += "FACTOR = float(FILE.read_text())\n"
    write({"dip.py": HELPED, **TOOLS, "dip_tools/factor.py": reads, "dip_tools/factor.txt": "1"})
    stored = cli(f"{SEARCH} --strategy dip.py --data bars.csv --out run").json
    write({"dip.py": "half an edit"})
    assert figures(cli("backtest --run run --json").json) == figures(stored)
    write({"dip_tools/factor.txt": "0.998"})
    for line in ("report run", f"validate run {QUICK}", "resume run --generations 3", "signal run"):
        refused(cli, line, "something that Dip uses has changed")
    assert "something that Dip uses has changed" in cli("backtest --run run").err


SCRIPT = """
import evobt
from evobt import Int, Long, Strategy

LONGEST = 40
open("script.ran", "w").close()
bars = evobt.load("bars.csv")

def mean_of(bars, window):
    return bars.close.sma(window)

class Base(Strategy):
    window = Int(5, LONGEST)

def main():
    class Mine(Base):
        def rules(self, bars):
            mean = mean_of(bars, self.window)
            return Long(enter=bars.close < mean, exit=bars.close > mean)

    return evobt.optimize(Mine, "bars.csv", objective=lambda m: m["cagr"], out="run", **BUDGET)

run = main()
"""


def test_a_class_from_a_script_is_kept_without_the_scripts_own_work(cli):
    write({"script.py": SCRIPT})
    names = {"BUDGET": BUDGET}
    exec(compile(SCRIPT, str(Path("script.py").resolve()), "exec"), names)
    for name in ("script.py", "script.ran"):
        Path(name).unlink()
    assert cli("backtest --run run --json").json["holdout"] == names["run"].holdout.figures()
    assert "no file of Mine to load" in cli("report run").err
    assert Path("run/report.html").exists()  # for which the objective is not needed
    refused(cli, f"validate run {QUICK}", "<lambda>()", "--objective")
    assert not Path("script.ran").exists()
    assert "load" not in Path("run/strategy.py.txt").read_text()


def test_another_pythons_digest_is_no_obstacle_if_the_winner_replays(cli, bars):
    write({"dip.py": HELPED, **TOOLS})
    for name, ranges in (("narrow", "--set window=10..12"), ("wide", "")):
        stored = cli(f"{SEARCH} --strategy dip.py --data bars.csv {ranges} --out runs/{name}").json
        path = Path("runs", name, "run.json")
        path.write_text(path.read_text().replace(read_run(path.parent).rules.digest, "0" * 32))
    outcome = cli("backtest --run wide --json")
    assert (figures(outcome.json), outcome.err) == (figures(stored), "")
    assert cli("signal wide").status == 0
    looks = cli(f"validate narrow {QUICK} --json").json["looks"]
    assert (looks["attempts"], list(looks["widened"])) == (1, ["window"])

    bars.iloc[1000:].to_csv("late.csv")
    refused(cli, "signal wide --data late.csv", "another Python")
    write({"other.py": HELPED + "# and so no longer the run's source\n"})
    refused(cli, "report wide --strategy other.py", "The rules of Dip are not those")


def test_listing_and_comparing_run_none_of_their_code(cli):
    telltale = "open('ran', 'w').close()\n"
    write({"dip.py": telltale + HELPED, "aim.py": telltale + AIM, **TOOLS})
    write({"dip_tools/__init__.py": telltale})
    for name in ("runs/a", "runs/b"):
        cli(f"{SEARCH} --strategy dip.py --data bars.csv --objective aim.py:steady --out {name}")
        write({"dip.py": telltale + HELPED + "# edited\n"})
    Path("ran").unlink()
    code = "from evobt.cli import main; print(main(['runs']), main(['runs', 'a', 'b']))"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.split()[-2:] == [b"0", b"0"]
    assert "strategy.py.txt" in " ".join(repeat_words(read_run("runs/a")))
    assert not Path("ran").exists()


# Its folder


@pytest.fixture
def project(cli, bars):
    """Runs that name every kind of file, with what they gave."""
    write({"dip.py": PAIRED, "parts/.keep": ""})
    for number, start in enumerate((0, 1000)):
        (2 * bars.iloc[start : start + 1000]).to_csv(f"parts/x-{number}.csv")
    bars.iloc[::-1].set_axis(bars.index).to_csv("second.csv")
    store(bars.iloc[96:2016])
    files = "--data bars.csv --data 'parts/x-*.csv' --with b=second.csv --objective aim.py:steady"
    runs = {
        "files": f"--strategy dip.py {files}",
        "ticker": "--strategy ema_cross --ticker X:ADAUSD --min-trades 1 --holdout 0",
    }
    return {n: cli(f"{SEARCH} {flags} --out runs/{n}").json for n, flags in runs.items()}


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_folder_uses_its_own_files(cli, project, monkeypatch, carry):
    old = Path.cwd()
    monkeypatch.chdir("..")
    new = Path(carry(old, Path("deep [1]", "er").resolve()))
    for file in old.rglob("*.*"):
        if "runs" not in file.parts and file.is_file():
            file.write_text("the original has changed since")
    for name, stored in project.items():
        run = new / "runs" / name
        outcome = cli(f"backtest --run '{run}' --json")
        assert (figures(outcome.json), outcome.err) == (figures(stored), "")
        assert str(old) not in " ".join(repeat_words(read_run(run)))
        assert "copy" not in " ".join(evobt.resume(run, generations=3).notices)
        assert str(old) not in (run / "run.json").read_text()
    monkeypatch.chdir("/")
    assert (
        len(open_solution(Path(shutil.move(new, old.with_name("again")), "runs", "files")).trials)
        == 24
    )


def test_a_run_that_is_moved_alone_finds_its_files_or_says_what_to_do(cli, project, monkeypatch):
    old = Path.cwd()
    monkeypatch.chdir("..")
    shutil.move(old / "runs/files", "run")
    assert figures(cli("backtest --run run --json").json) == figures(project["files"])
    away = Path(shutil.move(old, "away"))
    for line in ("backtest --run run", "report run"):
        refused(
            cli, line, "bars.csv, which is not there", "--data FILE, once for each of bars, x-*"
        )
        line += " --data away/bars.csv --data 'away/parts/x-*.csv'"
        refused(cli, line, "second.csv", "--with b=FILE")
        assert cli(f"{line} --with b=away/second.csv").status == 0
    for file in (away / "bars.csv", away / "second.csv", *away.glob("parts/x-*")):
        shutil.copy(file, "run")  # as the message also offers
    assert cli(f"validate run {QUICK}").status == 0


def test_a_copy_whose_bars_differ_names_the_originals(cli, bars, monkeypatch):
    stored, old = cli(f"{SEARCH} --strategy dip.py --data bars.csv --out run").json, Path.cwd()
    monkeypatch.chdir(shutil.copytree(old, "../copy"))
    (2 * bars).to_csv("bars.csv")
    refused(cli, "report run", f"made on {old / 'bars.csv'}, which is still there")
    assert figures(cli(f"backtest --run run --data '{old}/bars.csv' --json").json) == figures(
        stored
    )


def test_a_run_from_windows_opens(cli, project):
    def on_windows(found):
        return json.dumps("D:\\evobt" + found[1].replace("/", "\\"))

    for name, stored in project.items():
        path = Path("runs", name, "run.json")
        path.write_text(
            re.sub(f'"{re.escape(str(Path.cwd()))}(.*?)"', on_windows, path.read_text())
        )
        assert open_solution(path.parent).study.seed == 7
        outcome = cli(f"backtest --run {name} --json")
        assert (figures(outcome.json), outcome.err) == (figures(stored), "")


# Its bars


def unfinished(frame):
    """As a feed gives them while the last bar is under way."""
    frame = frame.copy()
    frame.iloc[-1] = [*[frame["open"].iloc[-1]] * 4, 1.0]
    return frame


@pytest.mark.parametrize("holdout", [0.25, 0])
def test_last_bars_that_are_completed_later_change_nothing(cli, bars, holdout):
    write({"dip.py": PAIRED})
    whole = {"bars.csv": bars, "twin.csv": 2 * bars, "second.csv": 3 * bars}
    for name, frame in whole.items():  # the second symbol also lags behind
        unfinished(frame.iloc[: 1990 if name == "second.csv" else 2000]).to_csv(name)
    search = f"{SEARCH} --strategy dip.py --data bars.csv --data twin.csv --with b=second.csv"
    stored = cli(f"{search} --holdout {holdout} --out run").json
    longer = cli(f"{search} --holdout {holdout} --generations 3 --out apart/longer").json
    verdict = cli(f"validate run {QUICK} --json").json
    Path("run/searches.jsonl").unlink()
    for name, frame in whole.items():
        frame.to_csv(name)

    def reopened(line):
        found = cli(f"{line} --json").json
        named = re.findall(r"last bar of \S*?(\w+)\.csv .* at (\S+),", "\n".join(found["notices"]))
        last, lagging = (f"{bars.index[row]:%Y-%m-%dT%H:%M:%SZ}" for row in (1999, 1989))
        assert set(named) == {("bars", last), ("twin", last), ("second", lagging)}
        return found

    assert figures(reopened("backtest --run run")) == figures(stored)
    again = reopened(f"validate run {QUICK}")
    assert again | {"notices": []} == verdict | {"notices": []}
    reopened("report run")
    assert figures(reopened("resume run --generations 3")) == figures(longer)
    signal = cli("signal run --data bars.csv --json").json
    assert signal["close"] == bars["close"].iloc[-1]
    assert not any("very bars" in text for text in signal["notices"])


def changed(frame, row, column="volume"):
    frame = frame.copy()
    frame.loc[frame.index[row], column] += 1
    return frame


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("bars.csv", lambda f: changed(f, 1998), "In {file}, the bar at {1998} has changed"),
        ("bars.csv", lambda f: changed(changed(f, 7), 1999), "the bar at {7} has changed"),
        ("second.csv", lambda f: changed(f, 1234), "In {file}, the bar at {1234} has changed"),
        ("bars.csv", lambda f: f.drop(f.index[700]), "among the bars from {675} to {720}"),
        ("bars.csv", lambda f: f.iloc[3:], "begins at {3}, and the run's bars began at {0}"),
        ("bars.csv", lambda f: f.iloc[:1500], "ends at {1499}, and the run's bars went on"),
        ("bars.csv", lambda f: f.drop(columns="volume"), "lost its column volume"),
    ],
)
def test_a_change_to_an_earlier_bar_is_refused_with_its_place(cli, bars, file, change, words):
    write({"dip.py": PAIRED})
    bars.to_csv("second.csv")
    evobt.optimize("dip.py", "bars.csv", others={"b": "second.csv"}, out="run", **BUDGET)
    change(bars).to_csv(file)
    words = words.format(*bars.index.strftime("%Y-%m-%dT%H:%M:%SZ"), file=Path(file).resolve())
    with collecting() as notices, pytest.raises(evobt.InputError, match=re.escape(words)):
        evobt.validate("run")
    assert not any("last bar of" in text for text in notices)
    assert words in cli("backtest --run run").err
