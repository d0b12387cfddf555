"""Every candidate that a search has scored, and what is read from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from backtest.metrics import METRICS
from features.genes.constraints import Mask
from features.genes.domain import Domain
from ohlcv.candles import Floats
from ohlcv.support.errors import NoResultError
from optimizer.ga.seen import Seen, digests_of
from optimizer.ga.space import Space
from optimizer.objectives.objective import Indices, Objective, by_symbol, first_scores

_FINALISTS = 64  # that are scored again, where a search ranked in float32

# Given an individual and its metrics on each symbol, whether it must not win.
Veto: TypeAlias = Callable[[Floats, Floats], bool]


class Batch(NamedTuple):
    values: Floats  # a column for each gene
    metrics: Floats  # of shape (symbols, candidates, METRICS)
    scores: Floats  # of shape (candidates,), or with several objectives (candidates, objectives)

    def take(self, rows: Indices | slice) -> Batch:
        if isinstance(rows, slice):
            return Batch(self.values[rows], self.metrics[:, rows], self.scores[rows])
        return Batch(self.values.take(rows, 0), self.metrics.take(rows, 1), self.scores[rows])

    def split(self, sizes: Sequence[int]) -> list[Batch]:
        return [self.take(slice(*ends)) for ends in pairwise(np.cumsum([0, *sizes]))]


class Trials:
    def __init__(
        self, space: Space, objective: Objective, merits: Callable[[Batch], Floats] | None = None
    ) -> None:
        """`merits` gives what candidates are ranked by, where that is not their scores."""
        self.space = space
        self.objective = objective
        self.merits = merits or attrgetter("scores")
        self.generations: list[Batch] = []
        self.seen = Seen()
        self.stale = 0  # generations since the last that had a better candidate
        self.front = empty_batch(space)  # the objective's leaders among all trials
        self.leader = self.front  # the one of them that wins so far
        self.best_score: float | None = None  # its score in the first objective, if it qualifies

    def __len__(self) -> int:
        return len(self.seen)

    def add(
        self,
        values: Floats,
        metrics: Floats,
        scores: Floats | None = None,
        *,
        begins: bool = True,
        veto: Veto | None = None,
    ) -> Batch:
        """Record new candidates, and score them unless that was done before.

        They begin a generation, or else join the last. `veto` is asked of each that would lead, and
        takes its score away.
        """
        scores = self.objective.scores(metrics) if scores is None else scores
        batch = Batch(values.copy(), by_symbol(metrics).copy(), scores.copy())
        earlier, asked = len(self.front.values), set[int]()
        while True:
            pool = join([self.front, batch])
            first = self.objective.leaders(pool.metrics, self.merits(pool))
            new = [row - earlier for row in first.tolist() if row >= earlier]
            if not (veto and self._veto_some(batch, [r for r in new if r not in asked], veto)):
                break
            asked.update(new)
        self.stale = 0 if new else self.stale + begins
        if first.tolist() != list(range(earlier)):
            self._lead_with(pool.take(first))
        self.generations.append(batch if begins else join([self.generations.pop(), batch]))
        self.seen.add(digests_of(values))
        return batch

    def everything(self) -> Batch:
        """Every trial, in the order of scoring."""
        whole = join(self.generations)
        # The generations become views of it, so that a long search does not hold its trials twice.
        self.generations = whole.split([len(batch.values) for batch in self.generations])
        return whole

    def winner(self) -> Floats:
        if self.best_score is None:
            if vetoed := int(self._vetoed(everything := self.everything()).sum()):
                raise NoResultError(
                    f"Each of the {vetoed:,} candidates that qualified has a trade whose worst "
                    "price inside a bar left no equity, so a broker would have liquidated it. "
                    "Lower the size or max_leverage, or give the rules a nearer stop."
                )
            raise NoResultError(self.objective.explain_failure(everything.metrics))
        individual: Floats = self.leader.values[0].copy()
        return individual

    def history(self) -> pd.DataFrame:
        """A row for each generation. It holds no timings, so one seed gives one history."""
        pick = np.fmax if self.objective.better > 0 else np.fmin
        rows, evaluations, best = [], 0, math.nan
        for batch in self.generations:
            scores = self._qualifying_scores(batch)
            evaluations += len(batch.values)
            best = float(pick.reduce(scores, initial=best))
            median = float(np.median(scores)) if len(scores) else math.nan
            rows.append((evaluations, len(scores), best, median))
        index = pd.Index(np.arange(1, len(rows) + 1), name="generation")
        return pd.DataFrame(rows, index, ["evaluations", "qualified", "best", "median"])

    def to_frame(self) -> pd.DataFrame:
        """A row for each trial. Genes have a prefix, since one may share a metric's name.

        The metrics of several symbols are combined as their scores are.
        """
        everything, objective = self.everything(), self.objective
        values, metrics, scores = everything
        sizes = [len(batch.values) for batch in self.generations]
        columns: dict[str, Any] = {"generation": np.repeat(np.arange(1, len(sizes) + 1), sizes)}
        for gene, column in zip(self.space.genes, values.T, strict=True):
            columns[f"param_{gene.name}"] = _decode(gene, column)
        for place, (name, metric) in enumerate(METRICS.items()):
            if len(metrics) > 1:
                columns[name] = objective.combined(metrics[..., place], metric.better)
            else:
                kind = np.int64 if metric.unit == "count" else np.float64
                columns[name] = metrics[0, :, place].astype(kind, copy=False)
        first, *further = np.atleast_2d(scores.T)
        plain = len(metrics) == 1 and isinstance(objective.measure, str) and not objective.limits
        if further or not plain or self._vetoed(everything).any():
            columns |= {"score": first, **{f"score_{n}": each for n, each in enumerate(further, 2)}}
            columns["qualified"] = objective.qualified(metrics, scores)
        return pd.DataFrame(columns)

    def _lead_with(self, front: Batch) -> None:
        winner = self.objective.pick(front.scores)
        self.front, self.leader = front, front.take(slice(winner, winner + 1))
        scores = self._qualifying_scores(self.leader)
        self.best_score = float(scores[0]) if len(scores) else None

    def _veto_some(self, batch: Batch, rows: list[int], veto: Veto) -> bool:
        """Whether any of these lost its score."""
        if not rows:
            return False
        qualified = self.objective.qualified(batch.metrics, batch.scores)
        vetoed = [r for r in rows if qualified[r] and veto(batch.values[r], batch.metrics[:, r])]
        for row in vetoed:
            batch.scores[row] = np.nan
        return bool(vetoed)

    def _vetoed(self, batch: Batch) -> Mask:
        """Those whose score is missing though their metrics give one."""
        rows = np.flatnonzero(np.isnan(first_scores(batch.scores)))
        vetoed = np.zeros(len(batch.values), np.bool_)
        vetoed[rows] = ~np.isnan(first_scores(self.objective.scores(batch.metrics[:, rows])))
        return vetoed

    def _qualifying_scores(self, batch: Batch) -> Floats:
        return first_scores(batch.scores)[self.objective.qualified(batch.metrics, batch.scores)]


def rescore_finalists(
    trials: Trials, score: Callable[[Floats], Floats], veto: Veto | None = None
) -> Trials:
    """The leaders as `score` judges them, which also decides who keeps to the limits."""
    values, metrics, _ = everything = trials.everything()
    objective, scores = trials.objective, trials.merits(everything)
    # Rounding can cost a candidate a trade, so those just short of a limit get their chance.
    slack = max(2, objective.min_trades // 10)
    lenient = replace(
        objective,
        min_trades=max(0, objective.min_trades - slack),
        limits=tuple(limit.loosened(0.02) for limit in objective.limits),
    )
    ranks = (rule.rank(metrics, scores) for rule in (objective, lenient))
    # Rounding can also put a member of the front just behind it.
    leaders = np.union1d(*(order[: max(_FINALISTS, 3 * front)] for order, front in ranks))
    final = Trials(trials.space, objective, trials.merits)
    final.add(values[leaders], score(values[leaders]), veto=veto)
    # Only all of them can show that none qualifies.
    if final.best_score is None and len(rest := np.delete(values, leaders, axis=0)):
        final.add(rest, score(rest), veto=veto)
    return final


def empty_batch(space: Space) -> Batch:
    return Batch(space.matrix([]), np.empty((1, 0, len(METRICS))), np.empty(0))


def join(batches: list[Batch]) -> Batch:
    # An empty batch may date from before the number of symbols was known.
    values, metrics, scores = zip(*[b for b in batches if len(b.values)] or batches, strict=True)
    return Batch(np.concatenate(values), np.concatenate(metrics, axis=1), np.concatenate(scores))


def _decode(gene: Domain, values: Floats) -> object:
    if not gene.options:
        return values.astype(np.int64) if gene.whole else values
    # A column has one type, so a Choice of both names and numbers becomes text.
    kinds = {float if type(option) is int else type(option) for option in gene.options}
    options = np.array(gene.options if len(kinds) == 1 else [str(o) for o in gene.options])
    return options[values.astype(np.intp)]
