"""The genetic algorithm, as `ask` and `tell`. It sees genes and metrics, never bars.

Each generation is made of candidates that keep to the constraints and were never scored:

1. The defaults and any warm start come first. Once there is a population, its children do; where
   they repeat a known candidate, others are bred, with ever longer mutations.
2. Immigrants, drawn uniformly, take the places that are left.
3. Once scored, these compete with the population's elite for the places in the next population.
4. A population that has stopped improving is dropped, and immigrants found another.

With several objectives, NSGA-II ranks the population, and whatever joins its front improves it.

A large population finds the higher peaks but climbs slowly. So its search has an opening, in which
each generation is asked and told in a few steps, as by a small population. Then it restarts.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from backtest.metrics import METRICS
from ohlcv.candles import Floats
from ohlcv.support import limits
from ohlcv.support.errors import InputError, NoResultError
from ohlcv.support.notices import notify
from optimizer.ga.operators import Operators, drawing_from
from optimizer.ga.seen import digests_of
from optimizer.ga.space import Space
from optimizer.ga.trials import Batch, Trials, Veto, empty_batch, join
from optimizer.objectives.objective import by_symbol
from optimizer.options import Ending, SearchOptions
from strategy.rules import Rules

_IMMIGRANTS = 0.05
_CROSSED = 0.3  # of the children. The others are shifted leaders
_STALE_GENERATIONS, _STALE_CANDIDATES = 8, 500  # both must pass in vain before a restart
_MIN_STEP, _MAX_STEPS = 64, 4  # candidates in a step of the opening, and steps in a generation
_OPENING_STEPS = 16
_MUTATION_SCALES = (1.0, 2.0, 4.0)  # of the mutations, in each round of breeding
_DRAWS = 8  # rounds of uniform draws, each a long search where few candidates are allowed


class State(NamedTuple):
    scalars: Mapping[str, Any]  # which JSON can hold
    population: Batch
    generations: list[Batch]


class Candidates:
    """The new candidates of one step, as they are gathered."""

    def __init__(self, trials: Trials, size: int, source: random.Random) -> None:
        self.size = size
        self.source = source  # the search's random state once these are drawn
        self.values = self.positions = trials.space.matrix([])
        self._space, self._seen = trials.space, trials.seen
        self._digests = np.empty(0, np.uint64)

    @property
    def missing(self) -> int:
        return self.size - len(self.values)

    def offer(self, positions: Floats, values: Floats, most: int | None = None) -> None:
        """Take those that are new and allowed, up to `most`, or while there is room."""
        if self._space.constraints:
            allowed = self._space.allows(values)
            positions, values = positions[allowed], values[allowed]
        taken, digests = len(self._digests), np.concatenate([self._digests, digests_of(values)])
        rows = self._seen.new_rows(digests)[: taken + (self.missing if most is None else most)]
        self._digests, rows = digests[rows], rows[taken:] - taken
        self.positions = np.concatenate([self.positions, positions.take(rows, axis=0)])
        self.values = np.concatenate([self.values, values.take(rows, axis=0)])


class GeneticSearch:
    def __init__(
        self, rules: Rules, options: SearchOptions, seed: int, *, from_defaults: bool = True
    ) -> None:
        self._from_defaults = from_defaults
        self.options = options
        self.seed = seed
        self.seconds = 0.0  # that it was told its generations took
        self.space = Space(rules.genes, rules.constraints)
        self.trials = Trials(self.space, options.ranking)
        self._random = random.Random(seed)
        # From best to worst, with positions in place of values.
        self._population = empty_batch(self.space)
        self._stale = 0  # generations since one bettered the population's best
        self._unfilled = 0  # places left in a generation that is partly told
        self._catching_up = False  # whether this is the first population after the opening
        self._steps = min(options.population // _MIN_STEP, _MAX_STEPS)
        self._opening = math.ceil(_OPENING_STEPS / self._steps) if self._steps > 1 else 0
        self._operators = Operators(self.space, options)
        self._asked: Candidates | None = None

    @property
    def generation(self) -> int:
        """How many have been told in full."""
        return len(self.trials.generations) - self._midway

    @property
    def ended(self) -> Ending | None:
        """Why it is over, if it is. It always has a first generation, and ends only between two."""
        options = self.options
        if not self.generation or self._midway:
            return None
        if len(self.trials) >= self.space.size:
            return "exhausted"
        if self.generation >= options.generations:
            return "generations"
        # The opening's winner must not cut short a population that is still climbing towards it.
        stale = self._stale if self._catching_up else self.trials.stale
        if options.patience and stale >= options.patience:
            return "patience"
        if options.time_limit and self.seconds >= options.time_limit:
            return "time_limit"
        return "none_found" if self._asked and not len(self._asked.values) else None

    def check_size(self, symbols: int) -> None:
        """Refuse a search whose trials would not fit in memory when it ends."""
        options, genes = self.options, len(self.space.genes)
        # With either of these, the generations are only a bound, often set far out of reach.
        open_ended = options.time_limit or options.patience
        planned = options.population * (1 if open_ended else options.generations)
        most = limits.TRIAL_VALUES // (genes + symbols * len(METRICS))
        if planned > most and self.space.size > most:
            raise InputError(
                f"This search would score {planned:,} candidates, and the limit for its parameters "
                f"({genes}) and symbols ({symbols}) is {most:,}. Lower the population or the "
                "generations, or give it a time limit."
            )

    def ask(self) -> Floats:
        """The next candidates, a row each: the same until `tell`, and none once it is over."""
        return self._pending().copy()

    def tell(self, metrics: Floats, *, seconds: float = 0.0, veto: Veto | None = None) -> None:
        """Take the metrics of what `ask` gives, row for row: a matrix, or one for each symbol."""
        metrics = by_symbol(metrics)
        symbols = len(self.trials.generations[-1].metrics if len(self.trials) else metrics)
        wanted = (symbols, len(self._pending()), len(METRICS))
        if self._asked is None or not metrics.size or metrics.shape != wanted:
            raise ValueError(f"The search asked for metrics of {wanted}, not {metrics.shape}.")
        candidates, begins, places = self._asked, not self._unfilled, self._places()
        batch = self.trials.add(candidates.values, metrics, begins=begins, veto=veto)
        self._asked, self._unfilled = None, places - candidates.size
        self._random = candidates.source
        self.seconds += seconds
        self._select_survivors(Batch(candidates.positions, batch.metrics, batch.scores), begins)

    def state(self) -> State:
        """All that `restore` needs beside the rules and the options. It works at any time."""
        scalars = {
            "seed": self.seed,
            "seconds": self.seconds,
            "options": self.options.to_dict(),
            "random": self._random.getstate(),
            "stale": self._stale,
            "unfilled": self._unfilled,
            "catching_up": self._catching_up,
            "from_defaults": self._from_defaults,
        }
        return State(scalars, self._population, list(self.trials.generations))

    @classmethod
    def restore(cls, rules: Rules, options: SearchOptions, state: State) -> GeneticSearch:
        scalars = state.scalars
        search = cls(rules, options, scalars["seed"], from_defaults=scalars["from_defaults"])
        search.seconds = scalars["seconds"]
        version, words, spare = scalars["random"]
        search._random.setstate((version, tuple(words), spare))
        search._stale, search._unfilled = scalars["stale"], scalars["unfilled"]
        search._catching_up, search._population = scalars["catching_up"], state.population
        for batch in state.generations:
            search.trials.add(*batch)
        return search

    @property
    def _midway(self) -> bool:
        """Whether a generation is partly told, and can go on."""
        return self._unfilled > 0 and (self._asked is None or len(self._asked.values) > 0)

    @property
    def _width(self) -> int:
        """How many candidates a step has at most, and how many of the best are their parents."""
        steps = self._steps if self.generation < self._opening else 1
        return math.ceil(self.options.population / steps)

    def _pending(self) -> Floats:
        if self.ended:
            return self.space.matrix([])
        if self._asked is None:
            candidates = self._gather()
            if not len(candidates.values) and self.space.constraints:
                self._end_for_lack_of_candidates()
            self._asked = candidates
        return self._asked.values

    def _select_survivors(self, batch: Batch, begins: bool) -> None:
        size = self.options.population
        share = self.options.elite_fraction if begins else 1
        elite = self._population.take(slice(math.ceil(round(share * size, 6))))
        pool = join([elite, batch])
        order, leaders = self.trials.objective.rank(pool.metrics, pool.scores)
        improved = max(order[:leaders].tolist()) >= len(elite.values)
        self._stale = 0 if improved else self._stale + begins
        spent = self._stale >= _STALE_GENERATIONS and self._stale * size >= _STALE_CANDIDATES
        opened = self.generation == self._opening
        if (spent or opened) and not self._unfilled:
            order, self._stale, self._catching_up = order[:0], 0, opened
        self._population = pool.take(order[:size])

    def _end_for_lack_of_candidates(self) -> None:
        if not len(self.trials):
            raise NoResultError(self.space.explain_emptiness())
        notify(
            f"The search ended early, with {len(self.trials):,} tried, because it found no other "
            "candidate that keeps to the constraints. Loosen them, give the parameters steps, or "
            "compute one parameter from the others in the rules."
        )

    def _places(self) -> int:
        """How many candidates the generation has room for."""
        wanted = self._unfilled or self.options.population
        return int(min(wanted, self.space.size - len(self.trials)))

    def _gather(self) -> Candidates:
        # From a copy, so that a state saved between `ask` and `tell` asks for the same again.
        source = random.Random(0)
        source.setstate(self._random.getstate())
        draws = np.random.default_rng(source.getrandbits(64))
        candidates = Candidates(self.trials, min(self._width, self._places()), source)
        if not len(self.trials) and self._from_defaults:
            warm = self.space.matrix(self.options.warm_values(self.space.genes))
            given = np.concatenate([self.space.defaults, warm])
            candidates.offer(self.space.positions(given), given)
        elif len(self._population.values):
            self._breed(candidates, draws)
        self._immigrate(candidates, draws)
        return candidates

    def _breed(self, candidates: Candidates, draws: Generator) -> None:
        operators, population = self._operators, self._population.values[: self._width]
        places = candidates.size - round(_IMMIGRANTS * candidates.size)
        with drawing_from(candidates.source):
            crossed = operators.crossed(population, math.ceil(_CROSSED * places))
        for scale in _MUTATION_SCALES:
            if (wanted := places - len(candidates.values)) > 0:
                # Spare children cost less than another round would.
                shifted = operators.shifted(population, wanted - len(crossed) + places // 2, draws)
                positions = operators.mutated(np.concatenate([crossed, shifted]), scale, draws)
                candidates.offer(positions, self.space.values(positions), wanted)
                crossed = crossed[:0]

    def _immigrate(self, candidates: Candidates, draws: Generator) -> None:
        space = self.space
        for _ in range(_DRAWS):
            if candidates.missing and space.constraints:
                values = space.draw(4 * candidates.missing + 16, draws)
                candidates.offer(space.positions(values), values)
            elif candidates.missing:
                positions = draws.random((2 * candidates.missing + 16, len(space.genes)))
                candidates.offer(positions, space.values(positions))
        if candidates.missing and space.size <= 2 * (len(self.trials) + candidates.size):
            # Most draws were known already, so go through what there is.
            values = draws.permutation(space.everything())
            values = values[self.trials.seen.new_rows(digests_of(values))[: candidates.size]]
            candidates.offer(space.positions(values), values)
