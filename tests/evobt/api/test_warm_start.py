"""A search that starts from earlier winners."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import evobt
from evobt.api.runs import open_solution
from optimizer.run import solution_of
from optimizer.validation.diagnostics.sample import unselected_candidates
from tests.evobt.cli.test_commands import refused
from tests.evobt.cli.test_validate_command import BUDGET, QUICK, SEARCH, cli  # noqa: F401
from tests.optimizer.studies import with_study

pytestmark = pytest.mark.usefixtures("cli")

SPOILT = "of the bars that this search holds out"


def search(data="bars.csv", **options):
    return evobt.optimize("dip.py", data, **BUDGET | options)


def params_file(name, **params):
    Path(name).write_text(json.dumps({"params": params}))
    return name


def row(run, number):
    return tuple(run.trials.loc[number, ["param_window", "param_depth"]])


def test_winners_follow_the_defaults_and_are_kept_with_the_run(cli):  # noqa: F811
    first = search(seed=1, out="a")
    params_file("b.json", window=33, depth=0.0123)
    line = f"{SEARCH} --warm-start a --warm-start a/best.json --warm-start b.json --out run --json"
    shown = cli(line).json
    solution = open_solution("run")
    winners = [tuple(first.params.values()), (33, 0.0123)]
    assert [row(solution, number) for number in range(3)] == [(24, 0.005), *winners]
    assert shown["train"]["metrics"]["sharpe"] >= first.train.metrics["sharpe"]
    (notice,) = (notice for notice in shown["notices"] if "warm start" in notice)
    assert "unknown which bars the warm start b.json" in notice
    assert not set(winners) & set(map(tuple, unselected_candidates(solution)))
    cold = with_study(solution, options=replace(solution.study.options, warm_start=()))
    assert set(winners) < set(map(tuple, unselected_candidates(cold)))

    whole = search(warm_start=["a", "b.json"], generations=4)
    shutil.rmtree("a")
    assert cli("resume run --generations 4").status == 0
    pd.testing.assert_frame_equal(open_solution("run").trials, whole.trials)


def test_the_searches_of_a_validation_start_cold():
    best = search(population=64, generations=6)
    warm, cold = (evobt.validate(search(warm_start=given), **QUICK) for given in (best, None))
    assert (warm.luck, warm.walk_forward) == (cold.luck, cold.walk_forward)


def test_values_are_fitted_to_todays_genes():
    run = search(warm_start=params_file("old.json", window=500, gone=1))
    assert row(run, 1) == (96, 0.005)
    for words in ("window=500 becomes 96", "depth is missing", "gone is no parameter"):
        assert words in " ".join(run.notices)
    quarterly = search(genes={"window": "5h"})
    hourly = evobt.load("bars.csv").iloc[::4]
    assert solution_of(search(hourly, warm_start=quarterly)).study.options.warm_start[0][
        "params"
    ] == {
        "window": 5,
        "depth": quarterly.params["depth"],
    }


def test_it_warns_of_winners_chosen_on_the_hold_out():
    def warned(source, data="bars.csv", **options):
        return [n for n in search(data, warm_start=source, **options).notices if SPOILT in n]

    everything = search(holdout=0, out="all")
    renamed = evobt.load("bars.csv").iloc[100:]
    for source in (everything, "all", "all/best.json"):
        assert "on 100% of" in warned(source, renamed)[0]
    assert not warned("all", evobt.load("demo:edge").iloc[:2000])
    assert not warned(search())
    assert warned("all", out="child")
    assert warned("child")  # which was itself started from it


def test_bad_sources_get_one_message(cli):  # noqa: F811
    Path("list.json").write_text("[]")
    Path("empty").mkdir()
    for source, words in {
        "absent": "A warm start takes a run's folder too",
        "bars.csv": "not JSON",
        "list.json": '"params"',
        "empty": "not a run's folder",
        params_file("other.json", fast=3): "none of the parameters",
    }.items():
        refused(cli, f"{SEARCH} --warm-start {source} --out run", words)
    assert not Path("run").exists()
    many = [params_file(f"{window}.json", window=window) for window in range(10, 18)]
    for given, words in ((many, "room for 7"), (7, "but it got 7")):
        with pytest.raises(evobt.InputError, match=words):
            search(warm_start=given)
