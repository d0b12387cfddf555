import json
from pathlib import Path

import numpy as np
import pytest

import evobt
from ohlcv.support.errors import InputError
from optimizer.summary import early_end
from tests.optimizer.ga.test_algorithm import finish, metrics_of, restore, start


def flat(population, sharpe=1.0, trades=100):
    return metrics_of(sharpe=np.full(len(population), sharpe), trades=trades)


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:3000]


def test_patience_counts_from_the_last_better_candidate_across_a_restore():
    search = start(patience=3, generations=99)
    for sharpe in (1, 1, 0, 2, 2, 1):
        search.tell(flat(search.ask(), sharpe))
    assert search.ended is None
    finish(search := restore(search), flat)
    assert (search.generation, search.ended) == (7, "patience")


def test_coming_nearer_to_a_limit_is_progress():
    search = start(patience=1, generations=99)
    for trades in (1, 2, 3, 3):
        assert search.ended is None
        search.tell(flat(search.ask(), trades=trades))
    assert search.ended == "patience"


def test_the_time_spent_adds_up_across_a_restore():
    search = start(time_limit=10)
    for _ in range(3):
        assert search.ended is None
        search.tell(flat(search.ask()), seconds=4)
        search = restore(search)
    assert (search.ended, len(search.ask())) == ("time_limit", 0)


@pytest.mark.parametrize("limit", [{"patience": 2}, {"time_limit": 1e-9}], ids=str)
def test_a_run_says_why_it_ended_and_its_generations_repeat_it(bars, tmp_path, limit):
    seen, options = [], {"population": 16, "seed": 3, "min_trades": 1, "device": "cpu"}
    run = evobt.optimize(
        "ema_cross", bars, generations=500, out=tmp_path, progress=seen.append, **limit, **options
    )
    stored = json.loads(Path(run.folder, "run.json").read_text())
    assert [run.ended] == [stored["ended"]] == list(limit)
    assert stored["settings"].items() >= limit.items()
    assert run.ended.replace("_", " ") in early_end(run)
    assert (seen[-1].generations, seen[-1].seconds_left) == (len(run.history), 0)
    again = evobt.optimize("ema_cross", bars, generations=len(run.history), **options)
    assert (again.ended, early_end(again)) == ("generations", None)
    assert again.trials.equals(run.trials)


@pytest.mark.parametrize(
    "limit", [{"patience": 0}, {"patience": 1.5}, {"time_limit": 0}, {"time_limit": "1h"}], ids=str
)
def test_a_bad_limit_is_named(bars, limit):
    with pytest.raises(InputError, match=f"{next(iter(limit))} must be"):
        evobt.optimize("ema_cross", bars, **limit)


def test_progress_comes_once_a_generation_however_many_steps_it_has(bars):
    reports = []
    evobt.optimize("ema_cross", bars, population=128, generations=2, progress=reports.append)
    counts = [(each.generation, each.generations, each.evaluations) for each in reports]
    assert counts == [(0, 2, 0), (1, 2, 128), (2, 2, 256)]
