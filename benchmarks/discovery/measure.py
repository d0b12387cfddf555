"""One discovery, and what is measured of it. Each function returns a record for the journal."""

from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from numpy.random import Generator

import evobt
from backtest.costs import Costs
from backtest.window import Window
from benchmarks.calibration.evidence import Budget, Record
from benchmarks.calibration.markets import Market
from benchmarks.discovery.planted import YEAR, Planted
from evobt.api.discover import DEFAULTS, resolve_discovery
from evobt.api.inputs import Sources
from ohlcv.candles import Candles
from optimizer.discovery.algorithm import RuleSearch
from optimizer.discovery.source import DiscoveryOptions, gene_ranges
from optimizer.ga.algorithm import Candidates
from optimizer.holdout import split_symbols
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration, SearchOptions
from optimizer.overrides import override_genes
from optimizer.replays import Replays
from optimizer.run import solution_of
from optimizer.search import Search
from optimizer.study import Study
from optimizer.validation.searches import open_searcher
from optimizer.validation.validate import ValidationOptions, decide

YEARS, FRESH_YEARS = 4, 16
ON_CPU: dict[str, Any] = {"engine": "numba", "device": "cpu"}
SEARCHES = {"breakout": "`breakout`", "default": "The default strategy", "discovery": "`discover`"}
NO_EDGE = (Market(), Market(drift=0.3), Market(asymmetric=True), Market(jumps=6))


class RandomSearch(RuleSearch):
    """It draws every rule as the first generation does, and still simplifies its leader."""

    def _breed(self, candidates: Candidates, draws: Generator) -> None:
        if self._unfilled:
            super()._breed(candidates, draws)


def study_of(
    candles: Candles, seed: int, costs: Costs, improve: str | None = None, **budget: int
) -> Study:
    inputs = resolve_discovery(Sources(data=candles), DiscoveryOptions(improve=improve))
    rules = override_genes(inputs.rules, gene_ranges(inputs.rules, None, None))
    options = SearchOptions(**DEFAULTS | budget)
    parts = split_symbols(inputs.symbols, rules.warmup, None, None, options.holdout)
    return Study(rules=rules, parts=parts, options=options, costs=costs, seed=seed)


def winner_of(study: Study, algorithm: type[RuleSearch]) -> np.ndarray:
    search = algorithm(study.rules, study.options, study.seed)
    with Search(study, search, Acceleration(**ON_CPU)) as running:
        while running.step():
            pass
    return search.trials.winner()


def verdict_on(study: Study) -> Record:
    searcher = partial(open_searcher, acceleration=Acceleration(**ON_CPU))
    decision = decide(study, ValidationOptions(), searcher)
    assert decision.permutation_test
    return {"verdict": decision.verdict.word, "p_value": decision.permutation_test.p_value}


def on_planted(rule: Planted, seed: int, *, judged: bool) -> Record:
    """Sharpe ratios on fresh bars: the rule's own, the discovery's and a random search's."""
    study = study_of(rule.simulate(YEARS, seed)[0], seed, Costs())
    fresh, true = rule.simulate(FRESH_YEARS, seed + 10**6)
    winners = np.array([winner_of(study, each) for each in (RuleSearch, RandomSearch)])
    replays = Replays(study.rules, [(fresh, Window(study.rules.warmup, len(fresh) - 1))], Costs())
    found, drawn = np.nan_to_num(replays.metrics(winners)[0, :, COLUMN["sharpe"]]).tolist()
    return {"true": true, "found": found, "random": drawn, **(verdict_on(study) if judged else {})}


def on_noise(seed: int, budget: Budget, improve: str | None) -> Record:
    """Half are free of costs, which would otherwise help the verdict to say no."""
    candles = NO_EDGE[seed % len(NO_EDGE)].simulate(YEARS * YEAR, np.random.default_rng(seed))
    costs = Costs() if seed // len(NO_EDGE) % 2 else Costs(fee_bp=0, slippage_bp=0)
    return verdict_on(study_of(candles, seed, costs, improve, **budget._asdict()))


def on_real_bars(data: str, seed: int) -> Record:
    run = evobt.discover(data, seed=seed, **ON_CPU)
    assert run.holdout
    sharpes = {"train": run.train.metrics["sharpe"], "held": run.holdout.metrics["sharpe"]}
    return {"rule": run.strategies[0].rule, **sharpes, **verdict_on(solution_of(run).study)}


def speed(data: str, seed: int) -> Record:
    """The CPU seconds of a whole default search of each kind, and those of its generations."""
    record: Record = {}
    searches: dict[str, Callable[..., evobt.Run]] = {
        "breakout": partial(evobt.optimize, "breakout"),
        "default": partial(evobt.optimize, "seller_exhaustion"),
        "discovery": evobt.discover,
    }
    for name, search in searches.items():
        marks, began = [], process_time()
        run = search(
            data, seed=seed, progress=lambda _, m=marks: m.append(process_time()), **ON_CPU
        )
        rate = run.evaluations / (marks[-1] - marks[0])
        record[name] = {"seconds": process_time() - began, "rate": rate}
    return record
