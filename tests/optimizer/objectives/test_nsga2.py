"""Several objectives, on made-up metrics: the order, the front, its winner and the state."""

from types import SimpleNamespace

import numpy as np
import pytest
from deap import base, tools

from evobt import Float, InputError, Long, NoResultError, Strategy
from ohlcv.timeframes import HOUR
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.space import Space
from optimizer.ga.trials import Trials, rescore_finalists
from optimizer.objectives.constraints import COLUMN
from optimizer.options import SearchOptions
from optimizer.pareto import front_of
from strategy.base import trace
from tests.optimizer.ga.test_algorithm import restore

OBJECTIVES = ["total_return", "max_drawdown"]


class Two(Strategy):
    x = Float(0, 1, default=0.9)
    y = Float(0, 1, default=0.9)

    def rules(self, bars):
        return Long(enter=bars.close > self.x, exit=bars.close < self.y)


RULES = trace(Two, HOUR)


def metrics(**columns):
    matrix = np.zeros((len(next(iter(columns.values()))), len(COLUMN)))
    for name, column in ({"trades": 50} | columns).items():
        matrix[:, COLUMN[name]] = column
    return matrix


def told(matrix, objectives=OBJECTIVES, **options):
    """Trials whose first gene is their row."""
    trials = Trials(Space(RULES.genes, ()), SearchOptions(objective=objectives, **options).ranking)
    rows = np.arange(matrix.shape[-2], dtype=float)
    trials.add(np.column_stack([rows, rows]), matrix)
    return trials


def rows_of(batch):
    return batch.values[:, 0].astype(int).tolist()


def risk(values):
    """The true front is y = 0, where the drawdown is the square of the return."""
    x, y = values.T
    return metrics(total_return=x, max_drawdown=x**2 + y)


def finish(search, score=risk, steps=10**6):
    while steps and len(values := search.ask()):
        search.tell(score(values))
        steps -= 1
    return search


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_front_is_undominated_and_complete(count):
    signs = dict([("total_return", 1), ("max_drawdown", -1), ("sharpe", 1), ("fees", -1)][:count])
    draws = np.random.default_rng(count)

    def coarse(values):  # with ties, undefined scores and too few trades
        drawn = draws.multinomial(9, [1 / count] * count, len(values)).astype(float)
        drawn -= draws.integers(3, size=drawn.shape)
        drawn[draws.random(drawn.shape) < 0.05] = np.nan
        columns = dict(zip(signs, (drawn * [*signs.values()]).T, strict=True))
        return metrics(trades=draws.integers(7, 20, len(values)), **columns)

    options = SearchOptions(objective=[*signs], population=40, generations=6)
    trials = finish(GeneticSearch(RULES, options, 1), coarse).trials
    values, (table,), _ = trials.everything()
    merits = table[:, [COLUMN[name] for name in signs]] * [*signs.values()]
    sound = np.flatnonzero((table[:, COLUMN["trades"]] >= 10) & ~np.isnan(merits).any(axis=1))

    def beats(one, other):
        ahead = (merits[one] > merits[other]).any() or one < other
        return ahead and (merits[one] >= merits[other]).all()

    expected = [row for row in sound if not any(beats(rival, row) for rival in sound)]
    expected.sort(key=lambda row: tuple(-merits[row]))
    assert len(expected) > 3
    assert trials.front.values.tolist() == values[expected].tolist()


@pytest.mark.parametrize(
    ("returns", "drawdowns", "winner"),
    [
        # Shares of 1 and 0, 0.9 and 0.5, 0.6 and 0.75, 0.3 and 0.9, 0 and 1.
        ([1.0, 0.9, 0.6, 0.3, 0.0], [0.5, 0.3, 0.2, 0.14, 0.1], 2),
        ([100, 90, 60, 30, 0], [0.5, 0.3, 0.2, 0.14, 0.1], 2),  # units do not matter
        ([8, 5, 4, 0], [1, 0.5, 0.125, 0], 2),  # both have 0.5, and the sums are 1.125 and 1.375
        ([0.1, 0.4], [0.1, 0.3], 1),  # with only its ends, the first objective decides
        ([0.4, 0.1], [0.1, 0.3], 0),  # a front of one
    ],
)
def test_the_winner_has_the_strongest_weakest_aim(returns, drawdowns, winner):
    trials = told(metrics(total_return=returns, max_drawdown=drawdowns))
    assert trials.winner()[0] == winner
    assert trials.best_score == returns[winner]
    front = front_of(trials, RULES)
    assert front.member(front.winner).scores == (returns[winner], drawdowns[winner])


def test_the_first_of_the_order_are_those_that_nsga2_selects():
    class Fitness(base.Fitness):
        weights = (1.0, -1.0)

    points = np.random.default_rng(3).random((120, 2))
    matrix, objectives = (
        metrics(**dict(zip(OBJECTIVES, points.T, strict=True))),
        SearchOptions(objective=OBJECTIVES),
    )
    order = objectives.ranking.order(matrix, objectives.ranking.scores(matrix))
    people = [SimpleNamespace(row=n, fitness=Fitness(tuple(p))) for n, p in enumerate(points)]
    for size in (3, 20, 61):
        assert {*order[:size]} == {one.row for one in tools.selNSGA2(people, size, nd="log")}


def test_limits_outrank_every_aim_and_undefined_scores_come_last():
    matrix = metrics(
        total_return=[9, 9, 9, 1, 0.5, 9],
        max_drawdown=[np.nan, 0, 0, 0.2, 0.3, 0],
        trades=[50, 2, 9, 50, 50, 50],
        exposure=[0, 0, 0, 0, 0, 0.75],
    )
    trials = told(matrix, require=["exposure<=0.5"])
    assert trials.objective.order(*trials.everything()[1:]).tolist() == [3, 4, 2, 5, 1, 0]
    assert rows_of(trials.front) == [3]
    with pytest.raises(NoResultError, match="total_return or max_drawdown is undefined"):
        told(matrix[:1]).winner()
    with pytest.raises(NoResultError, match="none met"):
        told(matrix[5:], require=["exposure<=0.5"]).winner()


def test_each_aim_takes_its_own_worst_symbol():
    one = metrics(total_return=[0.5, 0.2], max_drawdown=[0.1, 0.2])
    other = metrics(total_return=[0.3, 0.4], max_drawdown=[0.4, 0.1])
    trials = told(np.stack([one, other]), combine="worst")
    assert trials.front.scores.tolist() == [[0.3, 0.4], [0.2, 0.2]]
    assert trials.to_frame()["score_2"].tolist() == [0.4, 0.2]


def test_the_search_spreads_along_the_true_front():
    options = SearchOptions(objective=OBJECTIVES, population=40, generations=20)
    trials = finish(GeneticSearch(RULES, options, 5)).trials
    x, y = trials.front.values.T
    assert np.median(y) < 0.001
    assert np.diff(np.sort([0, *x, 1])).max() < 0.08
    assert trials.winner()[0] == pytest.approx((5**0.5 - 1) / 2, abs=0.04)  # x = 1 - x**2


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_restored_search_goes_on_exactly(steps):
    objectives = ["total_return", lambda m: -m["max_drawdown"]]
    options = SearchOptions(objective=objectives, population=128, generations=3)
    whole = finish(GeneticSearch(RULES, options, 2))
    part = finish(GeneticSearch(RULES, options, 2), steps=steps)
    again = finish(restore(part))
    np.testing.assert_equal(again.state(), whole.state())
    assert front_of(again.trials, RULES) == front_of(whole.trials, RULES)


def test_patience_waits_while_the_front_gains_members():
    def run(gaining):
        calls = iter(range(99))

        def score(values):  # the first objective never improves
            step = np.full(len(values), -min(next(calls), gaining))
            return metrics(total_return=step, max_drawdown=step)

        options = SearchOptions(objective=OBJECTIVES, population=8, patience=2)
        search = finish(GeneticSearch(RULES, options, 1), score)
        return search.ended, search.generation

    assert [run(0), run(4)] == [("patience", 3), ("patience", 7)]


def test_exact_scores_settle_the_whole_front_of_a_float32_search():
    line = np.arange(200.0)
    rough = told(metrics(total_return=[*line, 6.9], max_drawdown=[*line, 7]))
    exact = metrics(total_return=[*line, 7.1], max_drawdown=[*line, 7])
    final = rescore_finalists(rough, lambda values: exact[values[:, 0].astype(int)])
    assert {*rows_of(rough.front)} == {*range(200)}
    assert {*rows_of(final.front)} == {*range(201)} - {7}


def test_aims_are_a_list_or_text_with_commas(tmp_path):
    (file := tmp_path / "a,b.py").write_text("def Mine(m):\n    return 1\n")
    assert SearchOptions(objective=["cagr"]) == SearchOptions(objective="cagr")
    named = SearchOptions(objective=f"CAGR, {file}:Mine,fees").objective_names
    assert named == ["cagr", f"{file}:Mine", "fees"]
    for bad, words in (
        ([], "empty"),
        ("cagr,cagr", "twice"),
        ("sharp,cagr", "no objective 'sharp'"),
    ):
        with pytest.raises(InputError, match=words):
            SearchOptions(objective=bad)
