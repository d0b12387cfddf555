"""What a newcomer types after learning a neighbouring command: it works, or says what to type."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import evobt
from optimizer.run import solution_of
from optimizer.validation.diagnostics import warnings
from optimizer.validation.diagnostics.bootstrap import intervals
from optimizer.validation.storage import read_validation
from strategy.loader import load_strategy
from tests.evobt.cli.test_commands import refused
from tests.evobt.cli.test_validate_command import BUDGET, SEARCH, bars, cli  # noqa: F401

pytestmark = pytest.mark.usefixtures("few_draws")


def test_a_run_goes_by_its_listed_name(cli):  # noqa: F811
    Path(".env").write_text("EVOBT_RUNS_DIR=kept\n")
    found = cli(f"{SEARCH} --json").json
    (name,) = (run["name"] for run in cli("runs --json").json["runs"])
    folder = Path("kept", name)
    for line in ("signal", "signal --run", "resume", "validate --permutations 1 --folds 1"):
        assert Path(cli(f"{line} {name} --json").json["run"]) == folder
    assert Path(cli(f"report {name} --json").json["report"]).parent == folder
    assert cli(f"backtest --run {name} --json").json["params"] == found["params"]
    warmed = (cli(f"{SEARCH} --warm-start {run} --json").json for run in (name, folder.as_posix()))
    assert next(warmed)["train"] == next(warmed)["train"]

    shutil.copytree(folder, name)
    assert cli(f"signal {name} --json").json["run"] == name


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("check dip.py", "its flag: --strategy dip.py"),
        ("optimize dip.py bars.csv", "its flag: --strategy dip.py --data bars.csv"),
        ("optimize --data a.csv bars.csv demo:sp500", "flag: --data bars.csv --data demo:sp500"),
        ("backtest run", "its flag: --run run"),
        ("backtest --data my export.csv", "a value with spaces needs quotes"),
        ("devices bars.csv", "devices did not expect bars.csv. A flag takes one value"),
        ("inspect --data bars.csv", "evobt inspect FILE"),
        ("validate --run run", "evobt validate RUN"),
        ("report --run run", "evobt report RUN"),
        ("optimize --run run", "No such option: --run"),
        ("check --strategy dip", "Did you mean dip.py?"),
    ],
)
def test_a_slip_gets_its_remedy(cli, line, remedy):  # noqa: F811
    Path("run").mkdir()
    Path("run/run.json").touch()
    refused(cli, line, remedy)


def test_resume_goes_on_to_the_verdict_that_optimize_would(cli):  # noqa: F811
    whole = cli(f"{SEARCH} --generations 3 --out one/run --validate --json").json["validation"]
    cli(f"{SEARCH} --out two/run")
    resumed = cli("resume two/run --generations 3 --validate --json").json["validation"]
    for key in ("verdict", "luck", "walk_forward"):
        assert resumed[key] == whole[key]
    assert read_validation("two/run").verdict == whole["verdict"]
    assert f"Verdict: {whole['verdict']}" in cli("resume two/run --validate").prose


def test_resume_writes_the_files_that_optimize_would(cli):  # noqa: F811
    cli(f"{SEARCH} --generations 3 --out one --trades t1.csv --equity e1.csv")
    cli(f"{SEARCH} --out two")
    refused(cli, "resume two --trades two/history.csv", "belongs to a run")
    refused(cli, "resume two --trades bars.csv", "reads that file")
    cli("resume two --generations 3 --trades t2.csv --equity e2.csv")
    for kind in "te":
        assert Path(f"{kind}2.csv").read_text() == Path(f"{kind}1.csv").read_text()


def test_a_notebooks_run_asks_for_all_that_it_lacks_at_once(cli):  # noqa: F811
    source = Path("dip.py").read_text()
    cell = {"__name__": "__main__"}
    exec(source, cell)
    dip, frame = cell[load_strategy("dip.py").strategy.__name__], evobt.load("bars.csv")
    run = evobt.optimize(dip, frame.copy(), out="run", **BUDGET)
    refused(cli, "report run", "--strategy and --data")
    assert cli("report run --strategy dip.py --data bars.csv").status == 0
    with pytest.raises(evobt.InputError, match=r"as \.folder"):
        evobt.resume(run)
    assert evobt.resume(run.folder, strategy=dip, data=frame).params == run.params


def test_no_time_is_foretold_from_the_generation_that_compiles(cli):  # noqa: F811
    seen = []
    evobt.optimize("dip.py", "bars.csv", progress=seen.append, **BUDGET | {"generations": 3})
    assert [step.rate is None for step in seen] == [True, False, False, False]
    assert [step.seconds_left is None for step in seen] == [True, True, False, False]


def test_the_evidence_says_why_several_symbols_figures_are_not_the_runs(cli, bars):  # noqa: F811
    evobt.load("demo:edge").iloc[:2000].set_axis(bars.index[:2000]).to_csv("more.csv")
    cli(f"{SEARCH} --data more.csv --out run")
    page = cli("validate run --permutations 1 --folds 1 --details").prose
    assert page.count(", all symbols in equal parts") == 3


def test_a_tiny_sharpe_ratio_reads_in_a_warning_as_in_the_table():
    held = intervals(solution_of(evobt.optimize("ema_cross", "demo:sp500", **BUDGET)))
    tiny = replace(held, sharpe=replace(held.sharpe, value=-0.0027, low=-1.0, high=1.0))
    assert "ratio of -0.0027 could" in next(warnings._about_holdout(tiny))
