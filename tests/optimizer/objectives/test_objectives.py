from math import inf, nan
from pathlib import Path

import numpy as np
import pytest

from features.genes.domain import Domain
from ohlcv.support.errors import InputError, NoResultError
from optimizer.ga.space import Space
from optimizer.ga.trials import Trials, rescore_finalists
from optimizer.options import SearchOptions
from tests.optimizer.ga.test_algorithm import finish, hill, metrics_of, restore, start


def told(metrics, **options):
    """Trials whose one gene is each candidate's row."""
    count = metrics.shape[-2]
    trials = Trials(Space((Domain("row", 0, count, 0, True),)), SearchOptions(**options).primary)
    trials.add(np.arange(count, dtype=float)[:, None], metrics)
    return trials


def ranked(metrics, **options):
    trials = told(metrics, **options)
    values, metrics, scores = trials.everything()
    return values[trials.objective.order(metrics, scores), 0].tolist()


def test_limits_are_read_into_one_form():
    options = SearchOptions(require=[" max_drawdown < 7% ", "trades>=30", "sharpe>-.5"])
    assert options.require == ("max_drawdown<0.07", "trades>=30", "sharpe>-0.5")
    assert SearchOptions(require="cagr>1e-7").require == ("cagr>1e-07",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_drawdwn<0.2", "Did you mean 'max_drawdown'"),
        ("max_drawdown<20", "as 20%"),
        ("max_drawdown>-0.2", "from 0 to 1"),
        ("sharpe>50%", "not a percentage"),
        *((text, "Cannot read") for text in ("sharpe>1+1", "sharpe=1", "sharpe>nan", "", 5)),
    ],
)
def test_a_faulty_limit_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        SearchOptions(require=(text,))


def test_those_that_miss_a_limit_rank_by_nearness():
    metrics = metrics_of(max_drawdown=[0.5, 0.2, nan, 0.3, 0.1, 0.19], sharpe=[9, 8, 7, 6, 1, 2])
    assert ranked(metrics, require=["max_drawdown<20%"]) == [5, 4, 1, 3, 0, 2]
    assert ranked(metrics, require=["max_drawdown<=20%"])[0] == 1


@pytest.mark.parametrize(
    ("require", "words"),
    [
        (
            ["max_drawdown<0.2", "cagr>0"],
            r"none met max_drawdown<0.2 \(the nearest value was 0.3\)",
        ),
        (["cagr>0.5"], r"none met cagr>0.5 \(the nearest value was 0.4\)"),
        (["calmar>1"], "calmar is undefined"),
        (["max_drawdown<0.35", "cagr>0.3"], r"at once.*max_drawdown<0.35 .*was 0.4\)"),
    ],
)
def test_no_result_names_the_limit_and_the_nearest_value(require, words):
    metrics = metrics_of(
        trades=[50, 50, 1], max_drawdown=[0.3, 0.4, 0], cagr=[0.1, 0.4, 9], calmar=nan
    )
    with pytest.raises(NoResultError, match=words):
        told(metrics, require=require).winner()


def test_a_function_is_maximised_and_ranks_last_where_it_has_no_score():
    def objective(metrics):
        return {1: None, 2: nan, 3: inf}.get(metrics["cagr"], metrics["sharpe"] / metrics["trades"])

    metrics = metrics_of(
        trades=[9, 9, 9, 9, 0, 9, 9], cagr=[1, 2, 3, 0, 0, 0, 0], sharpe=[9, 9, 9, nan, 0, -2, -1]
    )
    assert ranked(metrics, objective=objective, min_trades=0) == [6, 5, 0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("objective", "words"),
    [
        (lambda m: m["sharp"], "no metric 'sharp'. Did you mean 'sharpe'"),
        (lambda m: m["sharpe"] + "1", "TypeError"),
        (lambda m: m["sharpe"] / m["max_drawdown"], "ZeroDivisionError"),
        (lambda m: (1, 2), "returned a tuple"),
        (lambda: 1, "takes one mapping"),
    ],
)
def test_a_faulty_function_is_one_error_at_its_line(objective, words):
    line = rf"test_objectives.py, line {objective.__code__.co_firstlineno}: .*"
    with pytest.raises(InputError, match=line + words):
        told(metrics_of(sharpe=[1], calmar=nan), objective=objective)


def test_a_function_runs_once_for_each_candidate_even_across_a_restore():
    calls = []

    def sharpe(metrics):
        calls.append(metrics)
        return metrics["sharpe"]

    search = start(objective=sharpe)
    search.tell(hill(search.ask()))
    restored = restore(search)
    assert finish(restored) == finish(plain := start())[24:]
    assert restored.trials.history().equals(plain.trials.history())
    assert restored.trials.to_frame()["score"].equals(plain.trials.to_frame()["sharpe"])
    assert len(calls) == len(restored.trials)


def test_a_function_is_loaded_from_a_file():
    Path("aim.py").write_text("def calm(m):\n    return -m['sharpe']\n")
    assert ranked(metrics_of(sharpe=[2, 1]), objective="aim.py:calm") == [1, 0]
    faults = {"aim.py:clam": "Did you mean 'calm'", "aim.py": "function too", "no.py:f": "no file"}
    for spec, words in faults.items():
        with pytest.raises(InputError, match=words):
            SearchOptions(objective=spec)


@pytest.mark.parametrize(
    ("objective", "combine", "scores", "winner"),
    [
        ("sharpe", "mean", [0.5, 0.3, nan], 0),
        ("sharpe", "worst", [0.1, 0.2, nan], 1),
        ("max_drawdown", "worst", [0.9, 0.4, nan], 1),
        (lambda m: -m["sharpe"], "worst", [-0.9, -0.4, nan], 1),
    ],
)
def test_symbols_are_combined_by_their_mean_or_their_worst(objective, combine, scores, winner):
    each = [0.9, 0.2, 1], [0.1, 0.4, nan]
    metrics = np.stack([metrics_of(sharpe=row, max_drawdown=row) for row in each])
    trials = told(metrics, objective=objective, combine=combine)
    np.testing.assert_allclose(trials.to_frame()["score"], scores)
    assert trials.winner().tolist() == [winner]


def test_limits_must_hold_on_every_symbol():
    first = metrics_of(sharpe=[3, 2, 1])
    second = metrics_of(trades=[9, 99, 99], max_drawdown=[0, 0.3, 0.1])
    trials = told(np.stack([first, second]), require=["max_drawdown<0.2"])
    assert trials.to_frame()["qualified"].tolist() == [False, False, True]
    assert trials.winner().tolist() == [2]


def test_a_search_of_several_symbols_is_restored():
    def both(population):
        return np.stack([hill(population), hill(population + 0.5)])

    search = start(combine="worst", generations=3)
    search.tell(both(search.ask()))
    restored = restore(search)
    with pytest.raises(ValueError, match="asked for"):
        restored.tell(hill(restored.ask()))
    assert finish(restored, both) == finish(search, both)


def test_finalists_are_judged_on_every_symbol_in_float64():
    def metrics(first_drawdown):
        drawdowns = [first_drawdown] + [0.1] * 199
        rows = [metrics_of(sharpe=-np.arange(200), max_drawdown=each) for each in (0, drawdowns)]
        return np.stack(rows)

    def winner(rough, exact):
        trials = told(metrics(rough), require=["max_drawdown<0.2"])
        final = rescore_finalists(trials, lambda rows: metrics(exact)[:, rows[:, 0].astype(int)])
        return final.winner()[0]

    assert (winner(0.2001, 0.1999), winner(0.1999, 0.2001)) == (0, 1)
