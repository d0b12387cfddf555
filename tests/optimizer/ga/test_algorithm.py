import json
import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from backtest.metrics import METRICS
from features.genes.domain import Domain
from ohlcv.support.errors import NoResultError
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.operators import Operators, drawing_from
from optimizer.ga.space import Space
from optimizer.objectives.objective import Objective
from optimizer.options import SearchOptions
from strategy.rules import Rules

GENES = (
    *(Domain(f"real{n}", -2.0, 3.0, 0.1) for n in range(4)),
    Domain("count", 10, 200, 50, whole=True),
    Domain("few", 1, 3, 2, whole=True),
    Domain("kind", 0, 3, 0, whole=True, options=("a", "b", "c", 4)),
    Domain("fixed", 1.5, 1.5, 1.5),
)
PEAK = np.array([2.0, -1.0, 0.7, 3.0, 140, 3, 2, 1.5])
SPANS = np.array([5, 5, 5, 5, 190, 4, 6, 1])


def metrics_of(**columns):
    columns.setdefault("trades", 100)
    values = np.broadcast_arrays(*(np.asarray(columns.get(name, 0.0), float) for name in METRICS))
    return np.column_stack(values)


def hill(population):
    metrics = metrics_of(sharpe=-np.abs((population - PEAK) / SPANS).sum(axis=1))
    metrics[population[:, 0] < -1.5, list(METRICS).index("sharpe")] = np.nan
    return metrics


def restore(search):
    """Through JSON, as a checkpoint holds it."""
    state = search.state()
    state = state._replace(scalars=json.loads(json.dumps(state.scalars, allow_nan=False)))
    rules = Rules("Test", search.space.genes, (), constraints=search.space.constraints)
    return GeneticSearch.restore(rules, search.options, state)


def total(population):
    return metrics_of(sharpe=population.sum(axis=1))


def start(genes=GENES, seed=1, **options):
    options = {"population": 24, "generations": 8} | options
    return GeneticSearch(Rules("Test", genes, ()), SearchOptions(**options), seed)


def finish(search, score=hill):
    asked = []
    while len(population := search.ask()):
        asked += population.tolist()
        search.tell(score(population))
    return asked


def test_the_defaults_come_first():
    assert start().ask()[0].tolist() == [gene.default for gene in GENES]


def test_every_candidate_is_new_and_within_its_ranges():
    asked = np.array(finish(start(generations=30, sigma=1.0, mutation_rate=1.0)))
    assert len(np.unique(asked, axis=0)) == len(asked) == 24 * 30
    for gene, column in zip(GENES, asked.T, strict=True):
        assert gene.low <= column.min() <= column.max() <= gene.high
        assert not gene.whole or (column == column.round()).all()


def test_one_seed_gives_one_search():
    assert finish(start(seed=5)) == finish(start(seed=5)) != finish(start(seed=6))


@pytest.mark.parametrize("asked_first", [False, True])
@pytest.mark.parametrize("steps", [0, 3])
def test_a_restored_search_goes_on_as_the_original(steps, asked_first):
    search = start()
    for _ in range(steps):
        search.tell(hill(search.ask()))
    if asked_first:
        search.ask()
    restored = restore(search)
    assert finish(restored) == finish(search) == finish(start())[24 * steps :]
    assert restored.trials.history().equals(search.trials.history())
    assert restored.trials.to_frame().equals(search.trials.to_frame())


def step_sizes(search):
    sizes = []
    while len(population := search.ask()):
        sizes.append(len(population))
        search.tell(hill(population))
    return sizes


@pytest.mark.parametrize(
    ("population", "generations", "sizes"),
    [
        (64, 3, [64] * 3),
        (127, 3, [127] * 3),
        (129, 9, [65, 64] * 8 + [129]),
        (256, 6, [64] * 16 + [256] * 2),
        (2000, 5, [500] * 16 + [2000]),
    ],
)
def test_a_large_population_opens_in_steps(population, generations, sizes):
    search = start(population=population, generations=generations)
    assert step_sizes(search) == sizes
    evaluations = search.trials.history()["evaluations"]
    assert evaluations.tolist() == [population * (n + 1) for n in range(generations)]


def test_the_opening_is_a_small_populations_search_and_a_restart_follows():
    asked = np.array(finish(start(population=256, generations=5)))
    assert asked[:1024].tolist() == finish(start(population=64, generations=16))
    assert asked[1024:, 0].std() > 1.3  # uniform draws have 1.44


def test_a_search_can_be_restored_between_any_two_steps():
    search, asked = start(population=256, generations=5), []
    while len(population := search.ask()):
        asked += population.tolist()
        search.tell(hill(population))
        search = restore(search)
    original = start(population=256, generations=5)
    assert asked == finish(original)
    assert search.trials.history().equals(original.trials.history())


def test_patience_and_the_time_limit_count_whole_generations():
    search = start(population=256, patience=2)
    assert len(finish(search, lambda rows: metrics_of(sharpe=np.ones(len(rows))))) == 3 * 256
    search = start(population=256, time_limit=1)
    while len(population := search.ask()):
        search.tell(hill(population), seconds=5)
    assert (search.ended, len(search.trials)) == ("time_limit", 256)


def test_patience_waits_for_the_population_after_the_opening():
    search = start(population=256, generations=30, patience=2)
    for sharpe in [*range(100, 116), 1, 2, 3, 4, 4, 4]:
        search.tell(metrics_of(sharpe=[sharpe] * len(search.ask())))
        search = restore(search)
    assert (search.ended, search.generation) == ("patience", 10)


def test_searches_in_threads_do_not_disturb_each_other():
    def run(seed):
        return finish(start(seed=seed, population=200, generations=12))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(3))) == [run(seed) for seed in range(3)]


def test_the_callers_random_state_is_left_alone():
    before = random.getstate(), repr(np.random.get_state())
    finish(start())
    with pytest.raises(KeyboardInterrupt), drawing_from(random.Random(1)):
        raise KeyboardInterrupt
    assert (random.getstate(), repr(np.random.get_state())) == before


@pytest.mark.parametrize("population", [2, 7, 24, 256])
def test_a_small_space_is_exhausted_and_the_search_ends(population):
    genes = (Domain("a", 1, 10, 3, whole=True), *GENES[5:])
    search = start(genes, population=population, generations=1000)
    asked = finish(search, total)
    assert len(set(map(tuple, asked))) == len(asked) == 120
    assert search.ended == "exhausted"
    assert search.generation == math.ceil(120 / population)
    assert search.trials.winner().tolist() == [10, 3, 3, 1.5]


def test_no_genes_is_a_space_of_one():
    search = start(())
    assert finish(search, total) == [[]]
    assert search.ended == "exhausted"
    assert search.trials.winner().shape == (0,)


def test_a_range_too_narrow_for_floats_ends_too():
    genes = (Domain("x", 1.0, math.nextafter(1.0, 2), 1.0),)
    assert len(finish(start(genes), total)) == 2


def test_metrics_that_were_not_asked_for_are_refused():
    search = start()
    with pytest.raises(ValueError, match="asked for"):
        search.tell(hill(search.ask()[:5]))


@pytest.mark.parametrize("population", [24, 128])
def test_it_comes_far_nearer_the_peak_than_random_search(population):
    for seed in range(3):
        search = start(seed=seed, population=population, generations=30)
        finish(search)
        drawn = np.random.default_rng(seed).random((len(search.trials), len(GENES)))
        by_chance = np.nanmax(Objective("sharpe", 0).scores(hill(Space(GENES).values(drawn))))
        assert search.trials.best_score > by_chance / 3  # both are minus a distance


@pytest.mark.parametrize(
    "setting",
    [{"mutation_rate": 0}, {"sigma": 0.5}, {"elite_fraction": 0}, {"tournament_size": 1}],
    ids=str,
)
def test_each_setting_has_an_effect(setting):
    assert finish(start(**setting)) != finish(start())


def test_mutations_are_long_and_short_around_sigma():
    options = SearchOptions(mutation_rate=1, sigma=0.02)
    breeder = Operators(Space((Domain("x", 0.0, 1000.0, 500.0),)), options)
    steps = breeder.mutated(np.full((20_000, 1), 0.5), 1, np.random.default_rng(0)) - 0.5
    # A factor that is log-uniform from 1/4 to 4 has this mean square.
    assert steps.var() == pytest.approx(0.02**2 * (16 - 1 / 16) / math.log(256), rel=0.1)
    assert np.mean(np.abs(steps) > 3 * steps.std()) > 0.015  # one length alone gives 0.003


def test_shifts_follow_the_ridge_that_the_population_lies_along():
    population = np.repeat(np.linspace(0.4, 0.6, 50)[:, None], 2, axis=1)
    breeder = Operators(Space(GENES[:2]), SearchOptions())
    children = breeder.shifted(population, 1000, np.random.default_rng(0))
    both_moved = children[~np.isin(children, population).any(axis=1)]
    assert len(both_moved) > 200
    assert (both_moved[:, 0] == both_moved[:, 1]).all()


def test_a_stale_population_is_replaced_and_the_winner_is_kept():
    def peak_at_the_defaults(population):
        return metrics_of(sharpe=-np.abs(population[:, 0] - 0.1))

    search, spreads = start(GENES[:1], population=100, generations=12), []
    while len(population := search.ask()):
        spreads.append(np.median(np.abs(population - 0.1)))
        search.tell(peak_at_the_defaults(population))
        search = restore(search)
    assert [spread > 0.8 for spread in spreads] == [True, *[False] * 8, True, False, False]
    assert search.trials.winner().tolist() == [0.1]


def test_a_space_gives_the_values_that_its_genes_do():
    genes = (
        *GENES,
        Domain("stepped", 0.1, 0.7, 0.3, step=0.1),
        Domain("fine", 0, 1, 0.5, step=1e-5),
        Domain("log", 0.001, 7, 1, log=True),
        GENES[6].among([0, 3]),
    )
    positions = [0.0, 1.0, *np.random.default_rng(0).random(200).tolist()]
    values = Space(genes).values(np.repeat(np.array(positions)[:, None], len(genes), axis=1))
    assert values.tolist() == [[gene.from_unit(at) for gene in genes] for at in positions]


def test_the_elite_outlives_a_worse_generation():
    def scores_kept(elite_fraction):
        search = start(elite_fraction=elite_fraction)
        search.tell(metrics_of(sharpe=np.arange(1, 25)))
        search.tell(metrics_of(sharpe=np.zeros(24)))
        assert search.trials.best_score == 24
        return [score for score in search.state().population.scores if score]

    assert scores_kept(0.125) == [24, 23, 22]
    assert scores_kept(0) == []


def test_too_few_trades_rank_by_nearness_and_undefined_scores_last():
    metrics = metrics_of(trades=[99, 5, 9, 10, 50, 0, 10], sharpe=[np.nan, 9, 1, -3, 2, np.nan, -3])
    objective = Objective("sharpe", 10)
    assert objective.order(metrics, objective.scores(metrics)).tolist() == [4, 3, 6, 2, 1, 0, 5]


def test_a_metric_that_is_better_low_is_minimised():
    search = start(GENES[4:5], objective="max_drawdown", population=50)
    finish(search, lambda population: metrics_of(max_drawdown=population[:, 0] / 1000))
    assert search.trials.winner().tolist() == [10]
    history = search.trials.history()
    assert history["best"].is_monotonic_decreasing
    assert history["best"].iloc[-1] == 0.01


def test_the_search_climbs_to_min_trades_against_the_score():
    def score(population):
        reals = population[:, :4].sum(axis=1)
        return metrics_of(trades=np.floor(10 * (reals + 8)), sharpe=-reals)

    search = start(min_trades=190, generations=30)
    finish(search, score)
    assert search.trials.history()["qualified"].iloc[0] == 0
    assert search.trials.best_score == pytest.approx(-11, abs=0.1)


@pytest.mark.parametrize(
    ("trades", "sharpe", "words"),
    [
        (0, np.nan, "No candidate made a trade.*24 tried"),
        (7, 1.0, "min_trades, 10,.*24 tried.*made 7"),
        (12, np.nan, "24 reached min_trades, 10, but sharpe is undefined"),
    ],
)
def test_no_result_says_which_limit_failed(trades, sharpe, words):
    search = start(generations=1, min_trades=10)
    finish(search, lambda population: metrics_of(trades=[trades] * len(population), sharpe=sharpe))
    with pytest.raises(NoResultError, match=words):
        search.trials.winner()
