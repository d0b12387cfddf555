"""A portfolio's run, and a universe's, give their figures again whatever has happened since."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt.api.inputs import Sources
from evobt.api.repeat import repeat_words
from evobt.api.runs import open_run, open_solution
from evobt.cli import main
from ohlcv.support.notices import collecting
from optimizer.run import replay_on, solution_of
from optimizer.storage.catalog import compare_runs, list_runs
from optimizer.storage.holdout_reuse import find_overlap
from optimizer.storage.schema import read_run
from tests.evobt.cli.test_commands import Outcome

STRATEGY = """
from evobt import Int, Long, Strategy

class Dip(Strategy):
    window = Int(3, 60, default=5)
    hold = Int(1, 6, default=3)

    def rules(self, bars):
        fall = bars.close.sma(self.window) / bars.close
        return Long(enter=fall > 1.002, max_bars=self.hold, priority=fall)
"""
BUDGET = {"population": 8, "generations": 2, "min_trades": 5, "seed": 7, "device": "cpu"}
# The bars that each symbol has at first. One starts late, one very late, and one ends early.
SPANS = {"A": (0, 400), "B": (0, 400), "C": (120, 400), "D": (290, 400), "E": (0, 200)}
LATER = 420


def bars_of(name, first=0, end=LATER):
    random = np.random.default_rng(list(name.encode()))
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.01, LATER)))
    opens = np.append(100, close[:-1])
    prices = {"open": opens, "high": np.maximum(opens, close) * 1.002}
    prices |= {"low": np.minimum(opens, close) * 0.998, "close": close}
    times = pd.date_range("2024-01-01", periods=LATER, freq="h", tz="UTC", name="time")
    return pd.DataFrame(prices, times).round(4).iloc[first:end]


def write(name, bars=None, folder="bars"):
    Path(folder).mkdir(exist_ok=True)
    (bars_of(name, *SPANS[name]) if bars is None else bars).to_csv(f"{folder}/{name}.csv")


def table(names="ABC"):
    return pd.concat({name: bars_of(name, *SPANS[name]) for name in names}, names=["ticker"])


@pytest.fixture(autouse=True)
def _project(monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("dip.py").write_text(STRATEGY)
    for name in SPANS:
        write(name)


@pytest.fixture
def backtest(capsys):
    def run(line):
        outcome = Outcome(main(shlex.split(f"backtest --json {line}")), *capsys.readouterr())
        assert outcome[0] == 0, outcome
        return json.loads(outcome[1])

    return run


def search(out="runs/first", data=None, **options):
    given = {"data": data} if data is not None else {"universe": "bars"}
    return evobt.optimize("dip.py", **{**given, "max_positions": 2, **BUDGET, **options}, out=out)


def figures(run):
    shown = run if isinstance(run, dict) else run.to_dict()
    return [shown["train"], shown["holdout"]]


def reopened(folder="runs/first", **options):
    solution = open_solution(folder, **options)
    return figures(replay_on(solution.study, solution.winner))


def said(notices, pattern):
    return [text for text in notices if re.search(pattern, text)]


def test_a_run_records_its_members_its_warm_up_and_its_slots():
    run, record = search(), read_run("runs/first")
    assert record.is_portfolio
    assert (record.names, record.data_specs) == (tuple(SPANS), [str(Path("bars").resolve())])
    assert {n: own.rows for n, own in record.bars.members.items()} == {
        name: end - first for name, (first, end) in SPANS.items()
    }
    assert record.bars.warmup == solution_of(run).study.rules.warmup >= 59
    assert record.settings.max_positions == run.to_dict()["max_positions"] == 2
    assert figures(record.figures()) == figures(run)
    assert record.figures()["train"]["portfolio"]["symbols"].keys() == SPANS.keys()


@pytest.mark.parametrize("data", [None, [f"bars/{name}.csv" for name in reversed(SPANS)]])
def test_the_figures_outlast_all_that_happens_to_a_working_folder(backtest, monkeypatch, data):
    run = search(data=data)
    for name in "ACE":  # E comes back to life, so its last position would not have been closed
        write(name, bars_of(name, SPANS[name][0]))
    completed = bars_of("B", 0, 400)
    completed.iloc[-1, completed.columns.get_indexer(["high", "close"])] = completed["high"].max()
    write("B", completed)
    write("F", bars_of("F"))
    Path("bars/G.csv").write_text("no bars")
    Path("dip.py").write_text(STRATEGY.replace("1.002", "1.01"))
    monkeypatch.chdir("..")
    Path("project").rename("moved")
    monkeypatch.chdir("moved")

    with collecting() as notices:
        assert reopened() == figures(run)
    assert len(said(notices, r"The last bar of .*B\.csv")) == 1
    shown = backtest("--run runs/first")
    assert figures(shown) == figures(run)
    assert not said(shown["notices"], "not those|have changed since|other symbols")
    assert figures(evobt.resume("runs/first")) == figures(run)

    record = read_run("runs/first")
    latest = open_run(record, Sources(), exact=False, latest=True).candles
    assert [len(each) for each in latest.members.values()] == [LATER, 400, 300, 110, LATER]
    assert latest.warmup == record.bars.warmup
    assert record.has_data(latest)


def test_best_json_trades_late_symbols_from_where_the_search_did(backtest):
    run = search()
    shutil.copy("runs/first/best.json", "copy.json")
    line = f"--strategy dip.py --universe bars --from {run.train.start} --to {run.train.end}"
    for file in ("runs/first/best.json", "copy.json"):
        shown = backtest(f"{line} --params {file}")
        assert {key: shown[key] for key in run.train.figures()} == run.train.figures()
        assert not said(shown["notices"], "other|changed|but this")
    Path("bare.json").write_text(json.dumps({"params": dict(run.params)}))
    assert backtest(f"{line} --params bare.json --max-positions 2")["metrics"] != run.train.metrics

    Path("bars/E.csv").rename("bars/Z.csv")
    notices = backtest(f"{line} --params copy.json --max-positions 3")["notices"]
    assert said(notices, "records --max-positions 2, but this backtest has --max-positions 3")
    assert said(notices, r"records other symbols\. Missing: E\. New: Z\.")


def test_a_files_warm_up_must_be_a_count(capsys):
    Path("bad.json").write_text('{"params": {}, "max_positions": 2, "warmup": "long"}')
    assert main(shlex.split("backtest --strategy dip.py --universe bars --params bad.json"))
    assert "warmup must be a whole number" in " ".join(capsys.readouterr().err.split())


def test_an_interrupted_and_an_extended_search_end_as_an_unbroken_one():
    whole = search("whole/run", generations=4)

    def interrupt(progress):
        if progress.generation == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(progress=interrupt)
    write("C", bars_of("C", 120))
    write("F", bars_of("F"))
    evobt.resume("runs/first", device="cpu")
    longer = evobt.resume("runs/first", generations=4, device="cpu")
    assert longer.trials.equals(whole.trials)
    assert figures(longer) == reopened() == figures(whole)
    ours, theirs = read_run("runs/first"), read_run("whole/run")
    assert (ours.bars, ours.universe, ours.settings) == (
        theirs.bars,
        theirs.universe,
        theirs.settings,
    )


def test_a_changed_missing_or_renamed_member_is_named(backtest):
    search()
    changed = bars_of("C", *SPANS["C"])
    changed.iloc[30, changed.columns.get_loc("high")] += 0.5
    write("C", changed)
    where = r"The bars of C have changed\. In .*C\.csv, the bar at 2024-01-07T06:00:00Z has"
    with pytest.raises(evobt.InputError, match=where):
        open_solution("runs/first")
    assert said(backtest("--run runs/first")["notices"], where)
    write("C")
    Path("bars/D.csv").rename("bars/DD.csv")
    with pytest.raises(evobt.InputError, match=r"(?s)has no bars of '?D\b.*universe"):
        evobt.resume("runs/first")
    Path("bars/DD.csv").unlink()
    write("F", bars_of("F"))
    assert said(backtest("--run runs/first --universe bars")["notices"], r"Missing: D\. New: F\.")


def test_renamed_files_that_are_given_again_keep_the_runs_names():
    run = search(data=[f"bars/{name}.csv" for name in SPANS])
    Path("bars/A.csv").rename("bars/Z.csv")
    with pytest.raises(evobt.InputError, match=r"needs .*A\.csv, which is not there"):
        open_solution("runs/first")
    assert reopened(given=Sources(data=sorted(Path("bars").iterdir()))) == figures(run)


def test_other_slots_outrank_the_runs_with_one_notice(backtest):
    run = search()
    shown = backtest("--run runs/first --max-positions 1")
    assert shown["train"]["portfolio"]["max_positions"] == 1
    (notice,) = said(shown["notices"], "The run in|since the run")
    assert notice.endswith("had --max-positions 2, but this backtest has --max-positions 1.")
    assert figures(backtest("--run runs/first --max-positions 2")) == figures(run)


@pytest.mark.parametrize("universe", ["three", "table.csv", "three/A*.csv"])
def test_a_universe_that_was_traded_apart_opens_again(backtest, universe):
    for name in "ABC":
        write(name, folder="three")
    table().to_csv("table.csv")
    run = search(universe=universe, max_positions=None)
    write("A", bars_of("A"), "three")
    write("AA", bars_of("AA"), "three")
    table("ABCE").to_csv("table.csv")
    assert reopened() == figures(backtest("--run runs/first")) == figures(run)
    longer = evobt.resume("runs/first", generations=3, device="cpu")
    assert reopened() == figures(longer)
    assert list_runs("runs")[0]["data"] == [str(Path(universe).absolute())]
    (notice,) = said(backtest("--run runs/first --max-positions 2")["notices"], "he run in")
    assert "traded each symbol on its own capital" in notice


def test_what_befalls_a_whole_universe_is_said_once(backtest):
    bars = {name: bars_of(name, 0, 400) for name in "ABCDE"}
    for name, own in bars.items():
        write(name, own)
    runs = {"runs/first": search(), "runs/apart": search("runs/apart", max_positions=None)}
    for name, own in bars.items():
        own.iloc[-1, own.columns.get_loc("high")] += 1
        write(name, own)
    for folder, run in runs.items():
        shown = backtest(f"--run {folder}")
        assert figures(shown) == figures(run)
        assert len(said(shown["notices"], "The last bar")) == 1
    for name, own in bars.items():
        write(name, own * 2)
    Path("bars/E.csv").rename("bars/F.csv")
    for folder in runs:
        notices = backtest(f"--run {folder} --universe bars")["notices"]
        (notice,) = said(notices, "changed")
        assert "The bars of A, B, C and 1 more have changed." in notice
        assert said(notices, r"Missing: E\. New: F\.")


def test_a_universe_from_memory_is_asked_for_again():
    run = search(universe=table())
    with pytest.raises(evobt.InputError, match="universe="):
        open_solution("runs/first")
    assert figures(evobt.resume("runs/first", universe=table("ABCE"))) == figures(run)
    assert repeat_words(read_run("runs/first")) is None


def test_second_symbols_and_a_strategys_own_slots_are_kept(backtest):
    rules = "Portfolio(Long(enter=(fall.cross_rank() < 3) & (bars.other('m').close.roc(2) < 0),"
    own = STRATEGY.replace("Long(enter=fall > 1.002,", rules).replace("Long,", "Long, Portfolio,")
    Path("dip.py").write_text(own.replace("=fall)", "=fall), max_positions=self.hold)"))
    write("M", bars_of("M", 0, 400), ".")
    run = search(others={"m": "M.csv"}, max_positions=None)
    write("M", bars_of("M"), ".")
    assert reopened() == figures(backtest("--run runs/first")) == figures(run)
    assert "max_positions" not in json.loads(Path("runs/first/best.json").read_text())


@pytest.mark.not_on_windows("POSIX quoting")
def test_the_repeat_command_repeats_the_search(capsys):
    run = search()
    words = repeat_words(read_run("runs/first"))
    assert f"--universe {Path('bars').resolve()} --max-positions 2" in " ".join(words)
    assert main([*words, "--device", "cpu", "--out", "again", "--json"]) == 0
    assert figures(json.loads(capsys.readouterr().out)) == figures(run)


def test_a_member_of_the_front_has_the_same_figures_however_it_is_opened(backtest):
    run = search(objective=["total_return", "exposure"])
    number = next(each.number for each in run.front.members if each.number != run.front.winner)
    stored = figures(backtest(f"--run runs/first --member {number}"))
    assert stored == reopened(member=number) == figures(run.replay(number)) != figures(run)


def test_each_run_that_shares_a_symbol_is_one_look_at_the_hold_out():
    def looks(run):
        return find_overlap(solution_of(run).study.parts.values(), [Path("runs")], None)

    search()
    assert said(search("runs/second", seed=8).notices, "have been seen 2 times")
    alone = {"max_positions": None, "out": None, "min_trades": 1}
    assert looks(search(data=bars_of("B", 0, 400) * 3, **alone)).reuse.uses == 3
    # E ended before the portfolios' hold-out, so they were trained on all of its own.
    assert looks(search(data="bars/E.csv", **alone)).reuse.trained_shares == (1.0, 1.0)
    assert not looks(search(data={n: bars_of(n) for n in "XY"}, out=None)).runs
    search("single/run", "bars/B.csv", max_positions=None)
    assert said(search("single/portfolio").notices, "have been seen 2 times")


def test_a_warm_start_goes_from_and_into_a_portfolio():
    earlier = search(holdout=0.1)
    for source in (earlier, "runs/first", "runs/first/best.json"):
        run = search(None, warm_start=source, generations=1)
        assert run.options.warm_start[0]["params"] == earlier.params
        assert said(run.notices, r"was chosen on \d+% of the bars that this search holds out")
    single = search("single", "bars/A.csv", max_positions=None, warm_start=earlier, holdout=0.2)
    assert said(single.notices, "was chosen on")
    assert said(search(None, warm_start="single", holdout=0.4).notices, "was chosen on")


def test_the_catalog_lists_and_compares_portfolios():
    run = search()
    Path("bars/E.csv").unlink()
    search("runs/second", max_positions=3)
    first = list_runs("runs")[0]
    assert (first["state"], first["data"]) == ("finished", ["bars"])
    assert first["holdout_score"] == run.holdout.metrics["sharpe"]
    differences = compare_runs("runs/first", "runs/second")["differences"]
    assert differences["settings"] == {"max_positions": [2, 3]}
    assert differences["data"]["unshared symbols"] == [["E"], []]
