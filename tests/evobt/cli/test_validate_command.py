"""`validate`, through the command and the library, at tiny budgets."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.api.runs import open_solution
from evobt.cli import main
from optimizer.run import solution_of
from optimizer.validation.permutation import CANDIDATES
from optimizer.validation.storage import read_validation
from tests.evobt.cli.test_commands import DIP, Outcome, refused, write_noise
from tests.evobt.cli.test_data_commands import store

pytestmark = pytest.mark.usefixtures("few_draws")

SMALL = "--population 8 --generations 2 --min-trades 5 --seed 7"
SEARCH = f"optimize --strategy dip.py --data bars.csv {SMALL}"
VALIDATE = "validate run --permutations 3 --folds 2"
BUDGET = {"population": 8, "generations": 2, "min_trades": 5, "seed": 7}
QUICK = {"permutations": 3, "folds": 2}

EVERY_KIND = """
from evobt import Choice, Duration, Float, Int, Long, Strategy

class Kinds(Strategy):
    window = Duration("2h", "1d", default="6h")
    depth = Float(0.001, 0.02, default=0.005, log=True)
    hold = Float(10, 50, default=20, step=2.5)
    slow = Int(10, 120, default=100)
    average = Choice(["sma", "ema", "wma"])

    def constraints(self):
        return self.window < self.slow

    def rules(self, bars):
        close = bars.close
        mean = self.average.pick(
            sma=close.sma(self.window), ema=close.ema(self.window), wma=close.sma(self.slow)
        )
        above = close > mean * (1 + self.hold / 1e5)
        return Long(enter=close < mean * (1 - self.depth), exit=above)
"""
AIM = "def steady(metrics):\n    return metrics['total_return'] - metrics['max_drawdown'] / 2\n"


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:2400]


@pytest.fixture
def cli(capsys):
    Path("dip.py").write_text(DIP)
    write_noise()
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def searched(cli):
    return cli(f"{SEARCH} --out run --json").json


def evidence(document):
    """All that one seed settles."""
    unsettled = ("run", "notices")
    return {key: value for key, value in document.items() if key not in unsettled}


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).rglob("*.*")}


def test_the_json_has_its_keys_and_is_stored_with_the_run(cli, searched, monkeypatch):
    monkeypatch.setattr("optimizer.validation.permutation.CANDIDATES", CANDIDATES)  # all of them
    assert read_validation("run") is None
    outcome = cli(f"{VALIDATE} --json")
    shown = outcome.json
    assert {"reasons", "warnings", "deflated_sharpe", "pbo", "notices"} <= set(shown)
    assert shown["verdict"] == "inconclusive"  # three permutations can settle nothing
    assert 0 < shown["luck"]["p_value"] <= 1
    assert (shown["luck"]["planned"], len(shown["walk_forward"]["folds"])) == (3, 2)
    assert "Permutation test  0/128" in outcome.err

    stored = read_validation("run")
    assert evidence(stored.to_dict()) == evidence(shown)
    assert stored.equity.iloc[-1] - 1 == pytest.approx(shown["walk_forward"]["total_return"])
    assert json.loads(Path("run/best.json").read_text())["verdict"] == "inconclusive"
    replayed = cli("backtest --strategy dip.py --data bars.csv --params run/best.json --json")
    assert replayed.json["params"] == searched["params"]
    assert "Verdict inconclusive" in cli("backtest --run run").prose
    assert "Verdict inconclusive" in cli("signal --run run").prose
    assert "Verdict" not in cli("backtest --run run --fee-bp 0").prose
    refused(cli, "backtest --run run --trades run/validation.json", "belongs to a run")

    Path("run/walk_forward.parquet").write_bytes(b"")
    with pytest.raises(evobt.InputError, match="not its own"):
        read_validation("run")


def test_the_verdict_takes_a_dozen_lines_and_says_where_the_rest_is(cli, searched):
    outcome, stored = cli("validate run"), read_validation("run")
    assert all(sentence in outcome.prose for sentence in stored.reasons)
    assert len([line for line in outcome.out.splitlines() if line]) <= 13
    assert "validate run --details" in outcome.out
    assert (stored.rule, stored.searches, stored.luck["planned"]) == (2, 5, 999)
    chosen = "--permutations 3 --folds 2 --rolling --seed 1"
    assert f"validate run --details {chosen}\n" in cli(f"validate run {chosen}").out


def test_the_details_give_the_verdict_and_then_the_evidence(cli, searched):
    outcome = cli(f"{VALIDATE} --details")
    stored = read_validation("run")
    assert outcome.prose.startswith("Verdict: inconclusive")
    assert all(sentence in outcome.prose for sentence in stored.reasons + stored.warnings)
    walk = stored.to_dict()["walk_forward"]
    for fold in walk["folds"]:
        assert f"{fold['test']['metrics']['total_return']:.2%}" in outcome.prose
    for title in ("Permutation test", "Walk-forward", "Deflated Sharpe", "Stress tests", "Earlier"):
        assert title in outcome.out
        assert title in stored._repr_html_()
    assert max(map(len, outcome.out.splitlines())) <= 80


def test_one_seed_gives_one_result_whatever_the_workers_folder_and_environment(
    cli, searched, monkeypatch
):
    shutil.copytree("run", "apart/run")  # which will know nothing of these validations
    first = evidence(cli(f"{VALIDATE} --json").json)
    assert cli(f"{VALIDATE} --seed 8 --json").json["luck"] != first["luck"]
    assert cli(f"{VALIDATE} --rolling --json").json["walk_forward"]["rolling"] is True
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path(".env").write_text("GA_SEED=1\nGA_OBJECTIVE=calmar\nBACKTEST_FEE_BP=50\nTICKER=AAPL\n")
    line = "validate ../apart/run --permutations 3 --folds 2 --seed 7 --workers 2 --json"
    again = cli(line).json
    for key in ("verdict", "reasons", "luck", "walk_forward", "deflated_sharpe", "pbo"):
        assert again[key] == first[key]


def test_a_run_in_memory_needs_no_folder_and_agrees_with_its_folder(cli, searched, capsys):
    from_folder = cli(f"{VALIDATE} --json").json
    run, steps = evobt.optimize("dip.py", "bars.csv", **BUDGET), []
    shutil.rmtree("run")
    validation = evobt.validate(run, **QUICK, progress=steps.append)
    assert evidence(validation.to_dict()) == evidence(from_folder)
    assert {"luck test", "walk-forward"} <= {step.step for step in steps}
    assert capsys.readouterr() == ("", "")
    assert not list(Path().rglob("*.json"))


def test_optimize_can_do_both(cli):
    both = cli(f"{SEARCH} --generations 1 --out run --validate --json").json
    assert evidence(both["validation"]) == evidence(read_validation("run").to_dict())
    text = cli(f"{SEARCH} --generations 1 --out again --validate").prose
    assert text.index("Only the out-of-sample") < text.index("Verdict: ")


def test_optimize_counts_the_looks_at_its_hold_out(cli, searched):
    assert not any("been seen" in notice for notice in searched["notices"])
    cli(f"{SEARCH} --seed 8")  # in `runs`
    assert "have been seen 3 times" in cli(f"{SEARCH} --seed 9 --out third").err
    assert cli(f"{VALIDATE} --json").json["looks"]["attempts"] == 3


def test_a_hold_out_that_was_seen_says_so_beside_its_figures_everywhere(cli):
    seen = "The out-of-sample bars have been seen 2 times"
    budget = BUDGET | {"min_trades": 15}  # so that it trades on the held-out bars
    first, second = (evobt.optimize("dip.py", "bars.csv", out=f"runs/{n}", **budget) for n in "ab")
    assert seen in " ".join(second.notices)
    assert seen in second._repr_html_().partition("<table>")[0]
    for line in (
        "backtest --run b",
        "resume b",
        "runs a b",
        "validate b --permutations 1 --folds 1 --details",
    ):
        assert seen in cli(line).prose
    assert seen in " ".join(cli("backtest --run b --report b.html --json").json["notices"])
    for file in ("b.html", "runs/b/report.html"):
        page = Path(file).read_text(encoding="utf-8")
        assert seen in page.partition("<h2>Figures</h2>")[2].partition("<table>")[0]
    listed = {run["name"]: run["holdout_warnings"] for run in cli("runs --json").json["runs"]}
    assert (listed["a"], len(listed["b"])) == ([], 1)
    assert f"{second.holdout.metrics['sharpe']:.2f}*" in cli("runs").out
    assert "been seen" not in cli("backtest --run a").out + " ".join(first.notices)


def test_every_gene_can_be_pinned(cli):
    cli(f"{SEARCH} --set window=20 --set depth=0.002 --out run")
    folds = cli(f"{VALIDATE} --json").json["walk_forward"]["folds"]
    assert [fold["params"] for fold in folds] == [{"window": 20, "depth": 0.002}] * 2
    assert cli(VALIDATE).status == 0


def test_too_few_bars_are_inconclusive_and_leave_no_stale_curve(cli, searched):
    cli(VALIDATE)
    assert "too little data" in cli("validate run --folds 500").prose
    assert read_validation("run").equity is None
    assert not Path("run/walk_forward.parquet").exists()


def test_a_weaker_test_leaves_a_settled_verdict_and_none_is_replaced_in_silence(cli):
    cli(f"{SEARCH} --min-trades 30 --set depth=0.001..0.002 --out run")
    assert cli("validate run --permutations 19 --folds 2 --json").json["verdict"] == "no edge"
    kept = {name: Path("run", name).read_bytes() for name in ("validation.json", "best.json")}
    for flags in ("--permutations 5 --folds 2", "--folds 500"):
        outcome = cli(f"validate run {flags}")
        assert outcome.prose.startswith("Verdict: inconclusive")
        assert "keeps its verdict, no edge" in outcome.err
        assert "Report" not in outcome.out
    assert "19 permutations" in evobt.validate("run", **QUICK).notices[-1]
    assert kept == {name: Path("run", name).read_bytes() for name in kept}
    assert "Verdict: no edge" in Path("run/report.html").read_text(encoding="utf-8")

    Path("run/validation.json").write_bytes(kept["validation.json"].replace(b"no edge", b"edge"))
    assert "earlier one, which was edge" in cli("validate run --permutations 19 --folds 2").err
    assert read_validation("run").verdict == "no edge"


def test_several_symbols_are_known_by_their_bars(cli):
    evobt.load("demo:edge").iloc[:2000].to_csv("other.csv")
    cli(f"{SEARCH} --data other.csv --combine worst --out run")
    first = cli(f"{VALIDATE} --json").json
    assert cli(VALIDATE).status == 0
    shutil.move("bars.csv", "a.csv")
    refused(cli, VALIDATE, "bars.csv", "--data")
    refused(cli, f"{VALIDATE} --data a.csv", "used bars, other", "--data")
    assert evidence(cli(f"{VALIDATE} --data other.csv --data a.csv --json").json) == evidence(first)


def test_a_folder_reopens_as_the_study_that_it_was(cli, bars, monkeypatch):
    Path("kinds.py").write_text(EVERY_KIND)
    Path("aim.py").write_text(AIM)
    genes = {"hold": evobt.Int(5, 30, step=5), "average": ["sma", "wma"], "window": ("1h", "9h")}
    aims = {"objective": "aim.py:steady", "require": "max_drawdown<0.9", "time_limit": 1e-9}
    run = evobt.optimize(
        "kinds.py", "bars.csv", genes=genes, end="2024-06-19", fee_bp=1, out="run", **aims, **BUDGET
    )
    # Neither other declared ranges nor more bars change what was searched.
    Path("kinds.py").write_text(EVERY_KIND.replace("Int(10, 120", "Int(99, 101"))
    bars.to_csv("bars.csv")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    found, reopened = solution_of(run), open_solution("../run")
    then, now = found.study, reopened.study
    assert now.rules.genes == then.rules.genes
    assert (now.costs, now.seed, list(reopened.winner)) == (then.costs, 7, list(found.winner))
    assert now.options.to_dict() | {"objective": "aim.py:steady"} == then.options.to_dict()
    assert (now.options.generations, now.options.time_limit) == (1, None)
    (old,), (new,) = then.parts.values(), now.parts.values()
    assert (new.candles.fingerprint, *new[1:]) == (old.candles.fingerprint, *old[1:])
    pd.testing.assert_frame_equal(reopened.trials, found.trials)


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("kinds.py", "close < mean", "close <= mean", "The rules of Kinds"),
        ("kinds.py", "self.window < self.slow", "2 * self.window < self.slow", "The constraints"),
        ("kinds.py", "    slow =", "    idle = Int(1, 2)\n    slow =", "The parameters"),
        ("kinds.py", "class Kinds", "raise SystemExit(0)\nclass Kinds", "__main__"),
        ("aim.py", "/ 2", "/ 3", "does not score as aim.py:steady"),
        ("bars.csv", "2024-06-01 00:00", "2024-05-31 00:00", "The bars of"),
        ("run/run.json", '"genes": {', '"genez": {', "damaged"),
    ],
)
def test_what_has_changed_is_named(cli, file, old, new, words):
    Path("kinds.py").write_text(EVERY_KIND)
    Path("aim.py").write_text(AIM)
    assert cli(f"{SEARCH} --strategy kinds.py --objective aim.py:steady --out run").status == 0
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))
    refused(cli, f"{VALIDATE} --strategy kinds.py --objective aim.py:steady", words)


def test_appended_bars_are_no_change(cli, searched, bars):
    first = cli(f"{VALIDATE} --json").json
    bars.to_csv("bars.csv")
    assert evidence(cli(f"{VALIDATE} --json").json) == evidence(first)


def test_a_tickers_run_reopens_after_its_store_has_grown(cli, bars):
    store(bars.iloc[96:2016])
    cli(f"optimize --strategy dip.py --ticker X:ADAUSD {SMALL} --out run")
    first = cli(f"{VALIDATE} --json").json
    store(bars)
    assert evidence(cli(f"{VALIDATE} --json").json) == evidence(first)


def test_what_was_only_in_memory_is_given_again(cli):
    Path("aim.py").write_text(AIM)
    Path("dip.py").write_text(DIP.replace("exit=bars.close", "exit=bars.other('b').close"))
    names, frame = {}, evobt.load("bars.csv")
    exec(Path("dip.py").read_text() + AIM, names)
    given = {"strategy": names["Dip"], "data": frame, "others": {"b": frame}}
    given["objective"] = names["steady"]
    run = evobt.optimize(**given, out="run", **BUDGET)
    line = VALIDATE
    for flag in ("--strategy dip.py", "--data bars.csv", "--with b=bars.csv"):
        refused(cli, line, "in Python", flag.split()[0])
        line += f" {flag}"
    refused(cli, line, "steady()", "--objective")
    shown = cli(f"{line} --objective aim.py:steady --json").json
    for again in (evobt.validate("run", **given, **QUICK), evobt.validate(run, **QUICK)):
        assert again.to_dict()["luck"] == shown["luck"]


def test_a_frame_that_is_changed_in_place_is_never_validated_as_the_runs(cli):
    frame = evobt.load("bars.csv")
    run = evobt.optimize("dip.py", frame, **BUDGET)
    (part,) = solution_of(run).study.parts.values()
    close = part.candles.columns["close"]
    close[100] *= 1.001  # as a write to the frame does, where the two share their memory
    with pytest.raises(evobt.InputError, match="changed in place"):
        evobt.validate(run)


def test_a_folder_that_cannot_be_written_to_loses_nothing(cli, searched, monkeypatch):
    cli(VALIDATE)
    before = contents("run")

    def refuse(_):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(os, "fsync", refuse)  # since no permission stops the superuser
    outcome = cli(f"{VALIDATE} --seed 8")
    assert outcome.status == 0
    assert "Verdict: " in outcome.out
    assert "Report" not in outcome.out
    assert "not stored" in outcome.err
    assert contents("run") | {"searches.jsonl": b""} == before | {"searches.jsonl": b""}


def test_a_verdict_goes_to_no_other_run_and_to_no_edited_winner(cli):
    run = evobt.optimize("dip.py", "bars.csv", out="run", **BUDGET)
    Path("run/best.json").write_text('{"params": {"window": 9}}')
    evobt.validate(run, **QUICK)
    assert read_validation("run") is not None
    assert "verdict" not in Path("run/best.json").read_text()
    shutil.rmtree("run")
    cli(f"{SEARCH} --seed 8 --out run")
    evobt.validate(run, **QUICK)
    assert read_validation("run") is None


def test_bad_options_get_one_message_and_leave_nothing(cli, searched):
    for flags, word in {
        "--permutations 0": "permutations",
        "--permutations many": "--permutations",
        "--folds 0": "folds",
        "--seed -1": "--seed",
        "--workers 0": "--workers",
        "--engine numbo": "numba",
        "--objective calmar": "sharpe",
        "--data ''": "--data is empty",
        "--strategy ema_cross": "The rules of ema_cross",
    }.items():
        refused(cli, f"validate run {flags}", word)
    refused(cli, "validate", "RUN")
    refused(cli, "validate absent", "not a run's folder")
    for run, options in ((7, {}), ("run", {"progress": 1}), ("run", {"rolling": "yes"})):
        with pytest.raises(evobt.InputError):
            evobt.validate(run, **options)
    Path("run/trials.parquet").write_text("lost")
    refused(cli, VALIDATE, "trials.parquet")
