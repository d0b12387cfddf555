"""The genetic algorithm, as `ask` and `tell`. It sees genes and metrics, never bars.

Each generation is made of candidates that keep to the constraints and were never scored:

1. The first has the strategy's defaults. Each later one has children of the population; where
   they repeat a known candidate, others are bred, with ever longer mutations.
2. Immigrants, drawn uniformly, take the places that are left.
3. Once scored, these compete with the population's elite for the places in the next population.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from backtest.metrics import METRICS
from ohlcv.candles import Floats
from ohlcv.errors import InputError, NoResultError
from ohlcv.notices import notify
from optimizer.breeding import Breeder, drawing_from
from optimizer.formula import ObjectiveFunction
from optimizer.objective import OBJECTIVES, by_symbol
from optimizer.options import SearchOptions
from optimizer.progress import Ending
from optimizer.space import Space, keys
from optimizer.trials import Trials, batch_from_json, batch_to_json, empty_batch, join
from strategy.rules import Rules

_IMMIGRANTS = 0.05
_REACHES = (1.0, 1.0, 1.5, 2.0, 3.0)  # of the mutations, in each round of breeding
_DRAWS = 64  # rounds of uniform draws. Only a range too narrow for floats can use them up
_CONSTRAINED_DRAWS = 4  # each of which is a long search where few candidates are allowed


class _Brood:
    """The new candidates of one generation, as they are gathered."""

    def __init__(self, trials: Trials, size: int, source: random.Random) -> None:
        self.size = size
        self.source = source  # the search's random state once these are drawn
        self.values = self.positions = trials.space.matrix([])
        self._space, self._seen = trials.space, trials.seen
        self._own: set[bytes] = set()

    @property
    def missing(self) -> int:
        return self.size - len(self.values)

    def offer(self, positions: Floats, values: Floats) -> None:
        """Take those that are new and allowed, while there is room."""
        allowed = self._space.allows(values)
        positions, values = positions[allowed], values[allowed]
        rows: list[int] = []
        for row, key in enumerate(keys(values)):
            if len(self._own) < self.size and key not in self._seen and key not in self._own:
                self._own.add(key)
                rows.append(row)
        self.positions = np.concatenate([self.positions, positions[rows]])
        self.values = np.concatenate([self.values, values[rows]])


class GeneticSearch:
    def __init__(self, rules: Rules, options: SearchOptions, seed: int) -> None:
        self.options = options
        self.seed = seed
        self.seconds = 0.0  # that it was told its generations took
        self.space = Space(rules.genes, rules.constraints)
        self.trials = Trials(self.space, options.ranking)
        self._random = random.Random(seed)
        # From best to worst, with positions in place of values.
        self._population = empty_batch(self.space)
        self._asked: _Brood | None = None

    @property
    def generation(self) -> int:
        """How many have been told."""
        return len(self.trials.generations)

    @property
    def ended(self) -> Ending | None:
        """Why it is over, if it is. It always has a first generation."""
        options = self.options
        if not self.generation:
            return None
        if len(self.trials) >= self.space.size:
            return "exhausted"
        if self.generation >= options.generations:
            return "generations"
        if options.patience and self.trials.stale >= options.patience:
            return "patience"
        if options.time_limit and self.seconds >= options.time_limit:
            return "time_limit"
        return "none_found" if self._asked and not len(self._asked.values) else None

    def ask(self) -> Floats:
        """The next candidates, a row each: the same until `tell`, and none once it is over."""
        if self.ended:
            return self.space.matrix([])
        if self._asked is None:
            brood = self._gather()
            if not len(brood.values) and self.space.constraints:
                self._give_up()
            self._asked = brood
        return self._asked.values.copy()

    def tell(self, metrics: Floats, *, seconds: float = 0.0) -> None:
        """Take the metrics of what `ask` gives, row for row: a matrix, or one for each symbol."""
        metrics = by_symbol(metrics)
        symbols = len(self._population.metrics) if self.generation else len(metrics)
        wanted = (symbols, len(self.ask()), len(METRICS))
        if self._asked is None or not metrics.size or metrics.shape != wanted:
            raise ValueError(f"The search asked for metrics of {wanted}, not {metrics.shape}.")
        batch = self.trials.add(self._asked.values, metrics)
        brood, self._asked = self._asked, None
        self._random = brood.source
        self.seconds += seconds
        elite = math.ceil(round(self.options.elite_fraction * self.options.population, 6))
        rivals = join([self._population.take(slice(elite)), batch._replace(values=brood.positions)])
        order = self.trials.objective.order(rivals.metrics, rivals.scores)
        self._population = rivals.take(order[: self.options.population])

    def state(self) -> dict[str, Any]:
        """All that `restore` needs beside the user's code, as strict JSON. It works at any time."""
        version, words, spare = self._random.getstate()
        return {
            "seed": self.seed,
            "seconds": self.seconds,
            "options": self.options.to_dict(),
            "random": [version, list(words), spare],
            "population": batch_to_json(self._population),
            "trials": [batch_to_json(batch) for batch in self.trials.generations],
        }

    @classmethod
    def restore(
        cls,
        rules: Rules,
        state: Mapping[str, Any],
        objective: str | ObjectiveFunction | None = None,
    ) -> GeneticSearch:
        """A state holds no code, so an objective that is a function must be given again."""
        options = dict(state["options"])
        if options["objective"] not in OBJECTIVES:
            if objective is None:
                raise InputError(f"Give this search its objective, {options['objective']}, again.")
            options["objective"] = objective
        search = cls(rules, SearchOptions(**options), state["seed"])
        search.seconds = state["seconds"]
        version, words, spare = state["random"]
        search._random.setstate((version, tuple(words), spare))
        search._population = batch_from_json(search.space, state["population"])
        for stored in state["trials"]:
            search.trials.add(*batch_from_json(search.space, stored))
        return search

    def _give_up(self) -> None:
        if not self.generation:
            raise NoResultError(self.space.explain_emptiness())
        notify(
            f"The search ended early, with {len(self.trials):,} tried, because it found no other "
            "candidate that keeps to the constraints. Loosen them, give the genes steps, or "
            "compute one gene from the others in the rules."
        )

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
        breeder = Breeder(self.space, self.options, self._population.values)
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
        if self.space.constraints:
            self._draw_allowed(brood)
            return
        draw = brood.source.random
        for _ in range(_DRAWS):
            if brood.missing:
                rows = [[draw() for _ in self.space.genes] for _ in range(brood.missing)]
                positions = self.space.matrix(rows)
                brood.offer(positions, self.space.values(positions))

    def _draw_allowed(self, brood: _Brood) -> None:
        generator = np.random.default_rng(brood.source.getrandbits(64))
        for _ in range(_CONSTRAINED_DRAWS):
            if brood.missing:
                values = self.space.draw(4 * brood.missing + 16, generator)
                brood.offer(self.space.positions(values), values)
