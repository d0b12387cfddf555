"""Solutions for the tests of the evidence: from a real search, or around a winner given by hand."""

from dataclasses import replace

import numpy as np

from backtest.window import Window
from optimizer.ga.algorithm import GeneticSearch
from optimizer.holdout import Part, split_window
from optimizer.options import SearchOptions
from optimizer.replays import Replays
from optimizer.study import Solution, Study
from tests.backtest.support import FREE, make_candles


def solution_for(rules, *series, winner=None, costs=FREE, seed=1, **options):
    small = {"population": 32, "generations": 3, "min_trades": 0, "holdout": 0}
    options = SearchOptions(**small | options)
    parts = {
        f"S{n}": Part(each, *split_window(Window(rules.warmup, len(each) - 1), options.holdout))
        for n, each in enumerate(series)
    }
    search = GeneticSearch(rules, options, seed)
    replays = Replays(rules, [(part.seen, part.train) for part in parts.values()], costs)
    while len(population := search.ask()):
        search.tell(replays.metrics(population))
    return Solution(
        study=Study(rules=rules, parts=parts, options=options, costs=costs, seed=seed),
        winner=search.trials.winner() if winner is None else rules.encode(winner),
        trials=search.trials.to_frame(),
    )


def with_study(solution, **changes):
    return replace(solution, study=replace(solution.study, **changes))


def wander(seed, bars=1500):
    """Daily bars whose returns are independent, with a mean of zero."""
    close = 100 * np.cumprod(1 + np.random.default_rng(seed).normal(0, 0.01, bars))
    opens = np.append(100, close[:-1])
    high, low = np.maximum(opens, close), np.minimum(opens, close)
    return make_candles({"open": opens, "high": high, "low": low, "close": close})
