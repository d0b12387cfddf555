"""The evidence about one series, and the file that keeps it."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from backtest.costs import Costs
from backtest.window import Window
from benchmarks.calibration.cases import rules_of
from evobt import Strategy
from ohlcv.candles import Candles
from optimizer.holdout import split_symbols
from optimizer.objectives.constraints import COLUMN
from optimizer.options import Acceleration, SearchOptions
from optimizer.replays import Replays
from optimizer.study import Study
from optimizer.validation.permutation import PermutationTest
from optimizer.validation.searches import SearchTask, open_searcher
from optimizer.validation.validate import ValidationOptions, decide
from optimizer.validation.verdict import Verdict, judge
from optimizer.validation.walk_forward import WalkForward

Record: TypeAlias = dict[str, Any]


class Budget(NamedTuple):
    population: int
    generations: int

    def __str__(self) -> str:
        return f"{self.population} \N{MULTIPLICATION SIGN} {self.generations}"


class Evidence(NamedTuple):
    luck: PermutationTest
    walk: WalkForward
    true_sharpe: float | None  # of the search's winner, where the market is known

    @classmethod
    def read(cls, record: Record) -> "Evidence":
        luck, walk = PermutationTest(**record["luck"]), WalkForward(**record["walk"])
        return cls(luck, walk, record.get("true_sharpe"))

    @property
    def verdict(self) -> Verdict:
        """By today's rule, so that a change to it needs no new searches."""
        return judge(self.luck, self.walk, attempts=1)


def examine(
    strategy: type[Strategy],
    symbols: dict[str, Candles],
    costs: Costs,
    budget: Budget,
    seed: int,
    future: Candles | None = None,
    *,
    with_winner: bool = False,
) -> Record:
    """Run the tests that decide `validate`'s verdict, as a first look at these bars.

    `future` has many more bars of the same market, on which the search's winner shows its worth.
    """
    began, first = process_time(), next(iter(symbols.values()))
    rules = rules_of(strategy, first.bar_length)
    options = SearchOptions(population=budget.population, generations=budget.generations)
    parts = split_symbols(symbols, rules.warmup, None, None, options.holdout)
    study = Study(rules=rules, parts=parts, options=options, costs=costs, seed=seed)
    searcher = partial(open_searcher, acceleration=Acceleration(engine="numba", device="cpu"))
    decision, truth = decide(study, ValidationOptions(), searcher), None
    if decision.permutation_test is None or decision.walk_forward is None:
        raise SystemExit(f"{first.source}: {' '.join(decision.verdict.reasons)}")
    winner = None
    if future is not None or with_winner:
        with searcher(study) as search:
            (found,) = search([SearchTask(seed, tuple(part.train for part in parts.values()))])
        if (winner := found.winner) and future is not None:
            replays = Replays(rules, [(future, Window(rules.warmup, len(future) - 1))], costs)
            sharpe = replays.metrics(np.array([found.winner]))[0, 0, COLUMN["sharpe"]]
            truth = float(np.nan_to_num(sharpe))
    return {
        "luck": asdict(decision.permutation_test) | {"lucky_scores": [], "lucky_sharpes": []},
        "walk": asdict(decision.walk_forward) | {"folds": []},
        "true_sharpe": truth,
        "winner": winner,
        "cpu_seconds": process_time() - began,
    }


class Journal:
    """A line of JSON for each finished piece of work, so that a script goes on where it stopped."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path, self._read_only = path, read_only
        self._records: dict[str, Record] = {}
        for line in path.read_text().splitlines() if path.exists() else ():
            try:
                record = json.loads(line)
            except ValueError:  # blank, or cut off by a kill
                continue
            self._records[record["key"]] = record

    def get(self, key: str, work: Callable[[], Record]) -> Record | None:
        """What the work gave, now or before. None if it is yet to be done, and may not be."""
        if key not in self._records and not self._read_only:
            self._records[key] = {"key": key, **work()}
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write(f"\n{json.dumps(self._records[key])}")  # after a cut-off line too
        return self._records.get(key)
