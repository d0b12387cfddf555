"""The genetic algorithm, as `ask` and `tell`. It sees genes and metrics, never bars.

Each generation is made of candidates that were never scored:

1. The first has the strategy's defaults. Each later one has children of the population; where
   they repeat a known candidate, others are bred, with ever longer mutations.
2. Immigrants, drawn uniformly, take the places that are left.
3. Once scored, these compete with the population's elite for the places in the next population.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from backtest.metrics import METRICS
from features.domain import Domain
from ohlcv.candles import Floats
from optimizer.breeding import Breeder, drawing_from
from optimizer.objective import Objective
from optimizer.options import SearchOptions
from optimizer.space import Space, keys
from optimizer.trials import Trials, metrics_matrix, metrics_rows

_IMMIGRANTS = 0.05
_REACHES = (1.0, 1.0, 1.5, 2.0, 3.0)  # of the mutations, in each round of breeding
_DRAWS = 64  # rounds of uniform draws. Only a range too narrow for floats can use them up


class _Brood:
    """The new candidates of one generation, as they are gathered."""

    def __init__(self, trials: Trials, size: int, source: random.Random) -> None:
        self.size = size
        self.source = source  # the search's random state once these are drawn
        self.values = self.positions = trials.space.matrix([])
        self._seen = trials.seen
        self._own: set[bytes] = set()

    @property
    def missing(self) -> int:
        return self.size - len(self.values)

    def offer(self, positions: Floats, values: Floats) -> None:
        """Take those that are new, while there is room."""
        rows: list[int] = []
        for row, key in enumerate(keys(values)):
            if len(self._own) < self.size and key not in self._seen and key not in self._own:
                self._own.add(key)
                rows.append(row)
        self.positions = np.concatenate([self.positions, positions[rows]])
        self.values = np.concatenate([self.values, values[rows]])


class GeneticSearch:
    def __init__(self, genes: tuple[Domain, ...], options: SearchOptions, seed: int) -> None:
        self.options = options
        self.seed = seed
        self.space = Space(genes)
        self.trials = Trials(self.space, Objective(options.objective, options.min_trades))
        self._random = random.Random(seed)
        # The population, from best to worst.
        self._positions = self.space.matrix([])
        self._metrics = metrics_matrix([])
        self._asked: _Brood | None = None

    @property
    def generation(self) -> int:
        """How many have been told."""
        return len(self.trials.generations)

    @property
    def exhausted(self) -> bool:
        return len(self.trials) >= self.space.size

    def ask(self) -> Floats:
        """The next candidates, a row each: the same until `tell`, and none once it is over."""
        if self.generation >= self.options.generations or self.exhausted:
            return self.space.matrix([])
        if self._asked is None:
            self._asked = self._gather()
        return self._asked.values.copy()

    def tell(self, metrics: Floats) -> None:
        """Take the metrics of what `ask` gives, row for row."""
        wanted = (len(self.ask()), len(METRICS))
        if self._asked is None or not len(metrics) or metrics.shape != wanted:
            raise ValueError(f"The search asked for metrics of {wanted}, not {metrics.shape}.")
        brood, self._asked = self._asked, None
        self._random = brood.source
        self.trials.add(brood.values, metrics)
        elite = math.ceil(round(self.options.elite_fraction * self.options.population, 6))
        positions = np.concatenate([self._positions[:elite], brood.positions])
        metrics = np.concatenate([self._metrics[:elite], metrics])
        survivors = self.trials.objective.order(metrics)[: self.options.population]
        self._positions, self._metrics = positions[survivors], metrics[survivors]

    def state(self) -> dict[str, Any]:
        """All that `restore` needs beside the genes, as strict JSON. It works at any time."""
        version, words, spare = self._random.getstate()
        return {
            "seed": self.seed,
            "options": asdict(self.options),
            "random": [version, list(words), spare],
            "positions": self._positions.tolist(),
            "metrics": metrics_rows(self._metrics),
            "trials": [
                {"values": values.tolist(), "metrics": metrics_rows(metrics)}
                for values, metrics in self.trials.generations
            ],
        }

    @classmethod
    def restore(cls, genes: tuple[Domain, ...], state: Mapping[str, Any]) -> GeneticSearch:
        search = cls(genes, SearchOptions(**state["options"]), state["seed"])
        version, words, spare = state["random"]
        search._random.setstate((version, tuple(words), spare))
        search._positions = search.space.matrix(state["positions"])
        search._metrics = metrics_matrix(state["metrics"])
        for batch in state["trials"]:
            values = search.space.matrix(batch["values"])
            search.trials.add(values, metrics_matrix(batch["metrics"]))
        return search

    def _gather(self) -> _Brood:
        # From a copy, so that a state saved between `ask` and `tell` asks for the same again.
        source = random.Random(0)
        source.setstate(self._random.getstate())
        size = int(min(self.options.population, self.space.size - len(self.trials)))
        brood = _Brood(self.trials, size, source)
        if self.generation == 0:
            brood.offer(self.space.positions(self.space.defaults), self.space.defaults)
        else:
            self._breed(brood)
        self._immigrate(brood)
        return brood

    def _breed(self, brood: _Brood) -> None:
        reserved = round(_IMMIGRANTS * brood.size)
        breeder = Breeder(self.space, self.options, self._positions)
        with drawing_from(brood.source):
            for reach in _REACHES:
                if brood.missing > reserved:
                    positions = breeder.children(brood.missing - reserved, reach)
                    brood.offer(positions, self.space.values(positions))

    def _immigrate(self, brood: _Brood) -> None:
        if brood.missing and self.space.size <= 2 * (len(self.trials) + brood.size):
            # Most draws would be known already, so go through what there is.
            values = self.space.everything()
            values = values[brood.source.sample(range(len(values)), len(values))]
            unseen = [key not in self.trials.seen for key in keys(values)]
            values = values[unseen][: brood.size]
            brood.offer(self.space.positions(values), values)
        draw = brood.source.random
        for _ in range(_DRAWS):
            if brood.missing:
                rows = [[draw() for _ in self.space.genes] for _ in range(brood.missing)]
                positions = self.space.matrix(rows)
                brood.offer(positions, self.space.values(positions))
