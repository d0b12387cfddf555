"""A search with several objectives, and its members, through the commands and the library."""

import json
import re
import shlex
from pathlib import Path

import pytest

import evobt
from evobt.cli import main
from optimizer.validation.storage import read_validation
from tests.evobt.cli.test_commands import DIP, Outcome, refused, write_noise

pytestmark = pytest.mark.usefixtures("few_draws")

SEARCH = "optimize --strategy dip.py --data bars.csv --population 24 --generations 2 --seed 7"
BOTH = "--objective trades --objective max_drawdown"
VALIDATE = "validate run --permutations 1 --folds 1"


@pytest.fixture
def cli(capsys):
    Path("dip.py").write_text(DIP)
    write_noise()
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def front(cli):
    searched = cli(f"{SEARCH} {BOTH} --out run --json").json
    front = searched["front"]
    assert searched["objective"] == front["aims"] == ["trades", "max_drawdown"]
    assert front["members"][front["winner"] - 1]["params"] == searched["params"]
    assert 1 < front["winner"] < len(front["members"])
    return front


def test_the_front_is_stored_and_shown_and_the_setting_gives_the_same(cli, front, monkeypatch):
    assert json.loads(Path("run/front.json").read_text()) == front
    monkeypatch.setenv("GA_OBJECTIVE", "trades, max_drawdown")
    shown = cli(f"{SEARCH} --out again").prose
    assert "best trades against max_drawdown" in shown
    assert f"{front['winner']} (winner)" in shown
    assert json.loads(Path("again/front.json").read_text()) == front


def test_a_member_backtests_to_its_scores_and_signals(cli, front):
    first = front["members"][0]
    outcome = cli("backtest --run run --member 1 --json")
    figures = outcome.json["train"]["metrics"]
    assert [figures[objective] for objective in front["aims"]] == pytest.approx(
        first["scores"], rel=1e-12
    )
    assert "not its winner" in outcome.err
    assert outcome.json["member"] == 1
    signal = cli("signal --run run --member 1 --json").json
    assert (signal["member"], signal["params"]) == (1, first["params"])
    winner = cli(f"backtest --run run --member {front['winner']}")
    assert winner == cli("backtest --run run")


def test_a_members_validation_is_its_own(cli, front):
    winner = cli(f"{VALIDATE} --json").json
    kept = {name: Path("run", name).read_bytes() for name in ("best.json", "validation.json")}
    member = cli(f"{VALIDATE} --member 1 --json").json
    assert kept == {name: Path("run", name).read_bytes() for name in kept}
    assert read_validation("run/members/1").member == member["member"] == 1
    assert (member["luck"], member["walk_forward"]) == (winner["luck"], winner["walk_forward"])
    assert member["fragility"]["score"] == front["members"][0]["scores"][0]
    assert member["holdout"] == cli("backtest --run run --member 1 --json").json["holdout"]
    assert "not on member 1" in " ".join(member["reasons"])
    assert "on the search and not on this member" in cli("backtest --run run --member 1").prose
    assert "Verdict" not in cli(f"backtest --run run --member {len(front['members'])}").out


def test_a_member_is_never_taken_for_the_winner(cli):
    front = cli(f"{SEARCH} {BOTH} --min-trades 1 --out run --json").json["front"]
    winner, last = front["members"][front["winner"] - 1], front["members"][-1]
    assert last["trades"] < winner["trades"] < 30
    number, few = last["member"], "was chosen on few trades:"
    outcome = cli(f"{VALIDATE} --member {number} --details")
    report = Path(f"run/members/{number}/report.html").read_text(encoding="utf-8")
    for text in (outcome.prose + outcome.err, report):
        assert f"Member {number}, on the in-sample bars" in text
        assert f"Member {number} {few} {last['trades']} " in text
        assert not re.search(r"own winner|The winner (was|makes)|(Parameter |>)Winner", text)
    assert f"Member {number} was picked" in cli(f"backtest --run run --member {number}").prose

    (listed,) = cli("runs run --json").json["runs"]
    assert (listed["verdict"], listed["member_verdicts"]) == (None, {str(number): "inconclusive"})
    for line in ("runs run", "runs run run"):
        assert f"member {number}: inconclusive" in cli(line).prose


def test_a_member_that_is_not_there_is_refused(cli, front):
    refused(cli, "backtest --run run --member 0", f"from 1 to {len(front['members'])}")
    refused(cli, f"{VALIDATE} --member 999", "999")
    refused(cli, "backtest --member 1", "--run")
    assert "front" not in cli(f"{SEARCH} --out one --json").json
    refused(cli, "signal --run one --member 1", "one objective")
    Path("run/front.json").write_text("{}")
    refused(cli, "backtest --run run --member 1", "front.json", "resume run")


def test_a_function_among_the_aims_is_loaded_again_and_checked(cli):
    Path("aim.py").write_text("def calm(m):\n    return -m['max_drawdown']\n")
    assert cli(f"{SEARCH} --objective trades --objective aim.py:calm --out run").status == 0
    assert cli(VALIDATE).status == 0
    Path("aim.py").write_text("def calm(m):\n    return 1 - m['max_drawdown']\n")
    refused(cli, f"{VALIDATE} --objective trades --objective aim.py:calm", "does not score as")
    assert "objective-2.py.txt is used" in cli(VALIDATE).err


def test_a_resumed_search_has_the_front_of_one_that_ran_through(cli, front):
    assert cli(f"{VALIDATE} --member 1").status == 0
    longer = cli("resume run --generations 4 --json").json["front"]
    assert not Path("run/members").exists()  # member 1 may be another now
    whole = cli(f"{SEARCH} {BOTH} --generations 4 --out whole --json").json["front"]
    assert longer == whole == json.loads(Path("run/front.json").read_text()) != front


def test_a_members_scores_on_several_symbols_are_those_of_its_replay(cli):
    one, other = (evobt.load(name).iloc[:2000] for name in ("demo:noise", "demo:edge"))
    data, objectives = {"a": one, "b": other.set_axis(one.index)}, ["cagr", "exposure"]
    budget = {"population": 24, "generations": 2, "seed": 7}
    run = evobt.optimize("dip.py", data, objective=objectives, combine="worst", **budget)
    last = run.front.member(len(run.front))
    figures = run.replay(last.number).train.metrics
    assert [figures[objective] for objective in objectives] == pytest.approx(last.scores, rel=1e-12)
    assert figures["trades"] == last.trades


def test_python_has_the_front_its_chart_and_its_members(cli):
    objectives = ["trades", lambda m: -m["max_drawdown"]]
    run = evobt.optimize(
        "dip.py", "bars.csv", objective=objectives, population=24, generations=2, seed=7
    )
    table, (members, winner) = run.front.to_frame(), run.front.plot().data
    assert list(members.y) == table["trades"].tolist()
    assert list(winner.customdata) == [run.front.winner]
    assert run.replay(run.front.winner).holdout.metrics == run.holdout.metrics
    assert "&lt;lambda&gt;" in run._repr_html_()
    validation = evobt.validate(run, member=1, permutations=1, folds=1)
    assert validation.holdout == run.replay(1).holdout.figures()
