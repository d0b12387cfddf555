"""`monitor`, `refit` and a validated schedule, on bars that go on after a run."""

import json
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import evobt
from backtest.next_orders import Holding, NextOrders, Order
from evobt.api.refit import _handovers
from evobt.cli import main
from evobt.views.monitor import change_table, refit_summary
from optimizer.run import solution_of
from optimizer.storage.schema import read_run
from optimizer.storage.verdicts import RECORD, describe_verdict, has_edge
from optimizer.validation.validate import ValidationOptions, _about_schedule
from tests.evobt.cli.test_signal_command import TREND
from tests.evobt.cli.test_signal_portfolio import LEADERS
from tests.evobt.test_released_project import PROJECT

SMALL = {"population": 4, "generations": 1, "seed": 1, "min_trades": 1}
RANGE = {"window": "5..50"}
QUICK = {"permutations": 19, "train": "300d", "step": "150d"}


@cache
def bars(name="AAA"):
    return evobt.load(f"demo:basket/{name}").loc["2016":].iloc[:800]


def save(count, names=("AAA",)):
    Path("bars").mkdir(exist_ok=True)
    for name in names:
        bars(name).iloc[:count].to_csv(f"bars/{name}.csv")


def time(bar):
    return f"{bars().index[bar]:%Y-%m-%dT%H:%M:%SZ}"


@pytest.fixture(autouse=True)
def _few_draws(monkeypatch):
    monkeypatch.setattr("optimizer.monitoring.ranges._FUTURES", 100)
    monkeypatch.setattr("optimizer.validation.diagnostics.bootstrap.RESAMPLES", 10)
    monkeypatch.setattr("optimizer.validation.permutation.CANDIDATES", 4)


@pytest.fixture
def first():
    """A run on 500 bars, of which the file now has 600."""
    Path("trend.py").write_text(TREND)
    save(500)
    run = evobt.optimize("trend.py", "bars/AAA.csv", genes=RANGE, out="runs/0", **SMALL)
    save(600)
    return run


@pytest.fixture
def cli(capsys):
    def run(line, status=0):
        got, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert got == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


def since(result, bar, until=None):
    equity = result.equity.loc[bars().index[bar] : until and bars().index[until]]
    return equity.iloc[-1] / equity.iloc[0] - 1


def replay(run, **options):
    options = {"data": "bars/AAA.csv", "start": run.train.start} | options
    return evobt.backtest("trend.py", params=run.params, **options)


def test_the_figures_are_the_backtests_since_the_run(first, cli):
    found, whole = cli("monitor runs/0 --json"), replay(first)
    equity, figures = whole.equity.loc[bars().index[499] :], found["figures"]
    assert (found["from"], found["last_bar"]) == (time(499), time(599))
    assert figures["total_return"]["value"] == pytest.approx(since(whole, 499))
    assert figures["max_drawdown"]["value"] == pytest.approx(1 - (equity / equity.cummax()).min())
    assert figures["trades"]["value"] == (whole.trades["entry_time"] > bars().index[499]).sum()
    assert found["evidence"]["sharpe"] == first.holdout.metrics["sharpe"]
    assert f"Status: {found['status']}" in Path(found["chart"]).read_text("utf-8")
    own = evobt.monitor(first)
    assert own.to_dict() | {"chart": found["chart"]} == found
    assert "Broken if" in own._repr_html_()
    assert "Broken if" in cli("monitor runs/0")
    then = evobt.monitor("runs/0", end=time(550))
    save(551)
    assert then.figures == evobt.monitor("runs/0").figures


def test_bars_that_are_not_the_runs_market_are_refused(first, cli):
    save(600, ["BBB"])
    bars().iloc[450:].to_csv("late.csv")
    for command in ("monitor", "refit"):
        assert "another market" in cli(f"{command} runs/0 --data bars/BBB.csv", 2)
        assert "had them up to" in cli(f"{command} runs/0 --to {time(400)}", 2)
    assert "It had only" in cli("monitor runs/0 --data bars/AAA.csv --data late.csv", 2)
    assert "begins too late" in cli("monitor runs/0 --data late.csv", 2)


def test_a_run_with_no_evidence_is_sent_to_validate(first):
    evobt.optimize("trend.py", "bars/AAA.csv", holdout=0, out="all", **SMALL)
    with pytest.raises(evobt.InputError, match="Validate it first"):
        evobt.monitor("all")


def test_a_refit_is_the_runs_search_on_all_of_todays_bars(first, cli):
    found = cli("refit runs/0 --json")
    again = evobt.optimize("trend.py", "bars/AAA.csv", genes=RANGE, holdout=0, **SMALL)
    for key in ("params", "train", "holdout", "seed", "genes"):
        assert found[key] == again.to_dict()[key]
    assert (found["new_bars"], Path(found["run"]).parent) == (100, Path("runs"))
    assert found["previous"]["train"] == replay(first).figures()
    stored = cli(f"signal {found['run']} --json")
    assert found["signal"] | {"notices": []} == stored | {"notices": []}
    assert found["positions"]["AAA"]["held"] == cli("signal runs/0 --json")["position"]
    unstored = evobt.refit(found["run"])
    assert (unstored.changes, unstored.run.folder, unstored.signal.run) == ({}, None, None)
    assert any("same search" in text for text in unstored.notices)
    assert "keep the" in "".join(map(str, refit_summary(unstored, {})))


def test_refits_follow_the_validated_schedule_and_are_monitored_in_turn(first):
    validation = evobt.validate("runs/0", **QUICK)
    trained = [fold["train"] for fold in validation.walk_forward["folds"]]
    assert "refitting every 150d, on the last 300d" in " ".join(validation.reasons)
    second = evobt.refit("runs/0", out="runs/1").run
    for window in (*trained, second.train.figures()):
        assert 295 <= (pd.Timestamp(window["to"]) - pd.Timestamp(window["from"])).days < 300
    with pytest.raises(evobt.InputError, match="cannot be given more generations"):
        evobt.resume("runs/1", generations=99)
    save(700)
    third = evobt.refit("runs/1", out="runs/2")
    assert (third.train, third.step, third.verdict) == ("300d", "150d", validation.verdict)
    save(800)
    for name in "01":
        shutil.rmtree(f"runs/{name}")
    found = evobt.monitor("runs/2")
    turns = [(first, 499, 599), (second, 599, 699), (third.run, 699, 799)]
    growths = [1 + since(replay(run, end=time(last)), bar) for run, bar, last in turns]
    assert 1 + found.figures["total_return"].value == pytest.approx(pd.Series(growths).prod())
    assert (found.start, found.winners) == (time(499), 3)
    assert found.evidence["sharpe"] == validation.walk_forward["sharpe"]
    assert describe_verdict(read_run("runs/2")).startswith(validation.verdict)
    other = evobt.refit("runs/2", train="200d")
    assert (other.verdict, other.step) == (None, None)
    assert any("No verdict covers" in text for text in other.notices)


def test_refits_are_one_attempt_and_no_free_try(first):
    def attempts(folder, word, **options):
        """Of a validation, whose stored verdict is then made this word."""
        found = evobt.validate(folder, **{"permutations": 19} | options)
        file = Path(folder, RECORD)
        file.write_text(json.dumps(json.loads(file.read_text()) | {"verdict": word}))
        assert found.walk_forward["folds"][0]["train"]["from"] == first.train.start
        return found.looks["attempts"]

    with pytest.raises(evobt.InputError, match="shorter training"):
        evobt.validate("runs/0", train="9y", step="1mo")
    assert attempts("runs/0", "edge", **QUICK) == 1
    for number, count in enumerate((600, 650, 700)):
        save(count)
        evobt.refit(f"runs/{number}", out=f"runs/{number + 1}")
    assert attempts("runs/2", "no edge") == 1
    assert attempts("runs/3", "edge") == 2  # since the one before was validated in vain
    evobt.refit("runs/3", out="elsewhere/4")
    assert attempts("elsewhere/4", "edge", **QUICK | {"step": "200d"}) == 3


def test_a_refit_does_not_mend_what_is_broken(first):
    whipsawed = bars().iloc[:600].copy()
    whipsawed.iloc[[*range(520, 560, 4), *range(521, 560, 4)], :4] *= 1.25
    whipsawed.to_csv("bars/AAA.csv")
    found, again = evobt.monitor(first), evobt.refit(first, out="runs/1")
    assert found.status == "broken"
    assert any(f"broken since {found.broken_at}" in text for text in again.notices)
    assert evobt.monitor("runs/1").reasons[0] == found.reasons[0]


def test_a_refit_shows_the_verdict_that_it_inherits(first, cli):
    evobt.validate("runs/0", **QUICK)
    file = Path("runs/0", RECORD)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"verdict": "edge"}))
    evobt.refit("runs/0", out="runs/1")
    listed = {run["name"]: run for run in cli("runs --json")["runs"]}
    words = [(listed[name]["verdict"], listed[name]["inherited_verdict"]) for name in "01"]
    assert words == [("edge", None), (None, "edge")]
    assert "edge (inherited)" in cli("runs")
    assert "The verdict is edge, on the search" in evobt.report("runs/1").path.read_text("utf-8")
    run = read_run("runs/1")
    assert has_edge(run)
    assert "Do not trade" not in evobt.export("runs/1", "pine").code

    broken = run.refit.parse(run.refit.to_dict() | {"broken": {"at": time(550), "reason": ""}})
    run = run.model_copy(update={"refit": broken})
    assert not has_edge(run)
    assert describe_verdict(run).endswith(f"broken since {time(550)}")


def test_a_verdict_on_rolling_folds_does_not_cover_a_refit_on_all_the_bars(first):
    evobt.validate("runs/0", permutations=19, folds=2, rolling=True)
    file = Path("runs/0", RECORD)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"verdict": "edge"}))
    found = evobt.refit("runs/0", out="runs/1")
    assert (found.train, found.verdict, describe_verdict(read_run("runs/1"))) == (None, None, None)
    assert any("was validated with rolling=True" in text for text in found.notices)
    assert evobt.refit("runs/1").verdict is None
    (said,) = _about_schedule(solution_of(found.run).study, ValidationOptions(rolling=True))
    assert said.startswith("This run is a refit on all the bars, which is not how")


def test_a_renewed_report_keeps_its_benchmark_and_its_heatmap():
    save(500)
    evobt.optimize("ema_cross", "bars/AAA.csv", genes={"slow": "30..60"}, out="run", **SMALL)
    maps = [("fast", "slow", "win_rate")]
    page = evobt.report("run", benchmark=bars("BBB")["close"], heatmaps=maps).path

    def cards():
        found = re.findall(
            r'(?s)class="card (?:benchmark|heatmap).*?</section>', page.read_text("utf-8")
        )
        assert "Against the benchmark" in "".join(found)
        return found

    before = cards()
    evobt.validate("run", permutations=19, folds=2)
    assert "Verdict: " in page.read_text("utf-8")
    assert cards() == before
    assert len(before) == 2
    evobt.report("run", heatmaps=[])
    assert not Path("run/report.json").exists()


def test_bars_on_which_the_rules_were_discovered_are_no_evidence(first):
    def search(until):
        origin = f"evobt.Origin(start={time(0)!r}, end={time(until)!r})"
        mined = f"{TREND}\n    origin = {origin}\n"
        Path(file := f"mined_{until}.py").write_text(f"import evobt\n{mined}")
        options = {"genes": RANGE, "end": time(499), "out": f"{until}/run"}
        return evobt.optimize(file, "bars/AAA.csv", **options, **SMALL)

    run = search(300)
    assert evobt.validate(run, permutations=19, folds=2).walk_forward["trades"] >= 10
    assert evobt.monitor(run).evidence["source"] == "hold-out"
    with pytest.raises(evobt.InputError, match="discovery's own run"):
        evobt.monitor(search(450))


def test_an_interrupted_refit_is_still_a_refit(first):
    def interrupt(progress):
        if progress.generation:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evobt.refit(first, out="runs/1", progress=interrupt)
    assert evobt.resume("runs/1").params == evobt.refit(first).params
    assert read_run("runs/1").refit.earlier == [read_run("runs/0").as_winner()]


LONG, SHORT = (Holding(side, "", 1, 1, 1) for side in ("long", "short"))


@pytest.mark.parametrize(
    ("held", "wanted", "order", "action"),
    [
        (LONG, LONG, Order("none"), "keep"),
        (LONG, None, Order("enter", "long"), "keep"),
        (LONG, SHORT, Order("reverse", "long", "signal"), "keep"),
        (LONG, LONG, Order("exit", None, "time"), "close"),
        (LONG, SHORT, Order("none"), "close"),
        (LONG, None, Order("place", "long"), "close"),
        (None, SHORT, Order("adjust"), "wait"),
        (None, SHORT, Order("exit", None, "signal"), None),
        (None, None, Order("enter", "long"), None),
    ],
)
def test_what_becomes_of_a_position(held, wanted, order, action):
    old, new = ({"": NextOrders("", "", 1, own, None, order, (), 0)} for own in (held, wanted))
    assert [each.action for each in _handovers(old, new).values()] == [action] * bool(action)


def test_symbols_apart_are_watched_in_equal_parts():
    Path("trend.py").write_text(TREND)
    save(500, ["AAA", "BBB"])
    run = evobt.optimize("trend.py", universe="bars", out="run", **SMALL)
    save(600, ["AAA", "BBB", "CCC"])
    found, each = evobt.monitor("run"), [replay(run, data=f"bars/{n}.csv") for n in ("AAA", "BBB")]
    returns = sum(one.equity.pct_change().loc[bars().index[500] :] for one in each) / 2
    assert found.figures["total_return"].value == pytest.approx((1 + returns).prod() - 1)
    assert found.symbols["BBB"]["total_return"] == pytest.approx(since(each[1], 499))
    with pytest.raises(evobt.InputError, match="Missing: BBB"):
        evobt.monitor("run", "bars/AAA.csv")
    again = evobt.refit("run", train="1y", out="again")
    assert list(again.signal.symbols) == list(again.positions) == ["AAA", "BBB"]
    assert evobt.monitor("again").symbols == found.symbols


def test_a_portfolio_with_rungs_and_lots():
    Path("leaders.py").write_text(LEADERS)
    save(500, names := ["AAA", "BBB", "CCC", "DDD"])
    chosen = {"universe": "bars", "instruments": {"*": {"lot": 1}}}
    run = evobt.optimize("leaders.py", out="run", **chosen, **SMALL)
    assert evobt.validate("run", **QUICK).walk_forward["trades"]
    save(600, names)
    whole = evobt.backtest("leaders.py", params=run.params, start=run.train.start, **chosen)
    assert evobt.monitor("run").figures["total_return"].value == pytest.approx(since(whole, 499))
    again, old = evobt.refit("run", out="again"), evobt.signal("run").symbols
    held = {name: own.held for name, own in again.positions.items() if own.held}
    assert held == {name: own.position for name, own in old.items() if own.position} != {}
    assert again.signal.symbols == evobt.signal("again").symbols
    assert (again.run.train.fills["units"] % 1 == 0).all()


def test_a_discovery_is_refitted_as_a_discovery():
    save(500)
    run = evobt.discover("bars/AAA.csv", families="trend", max_conditions=1, out="run", **SMALL)
    save(600)
    again = evobt.refit("run", out="again")
    assert change_table(again)[1] == ["Old", run.strategies[0].rule]
    assert again.run.strategy_file.is_file()


@pytest.mark.parametrize("name", ["front", "ticker"])
def test_the_releases_runs_are_refitted_and_monitored(cli, name):
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)
    found = cli(f"refit runs/{name} --json")
    assert found["previous"]["params"] == read_run(f"runs/{name}").params
    assert cli(f"backtest --run {found['run']} --json")["train"] == found["train"]
    if name == "ticker":
        assert "too few days" in cli(f"monitor runs/{name}", 2)
    else:
        assert evobt.monitor(f"runs/{name}").status == "too early to say"
