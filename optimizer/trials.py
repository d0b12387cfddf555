"""Every candidate that a search has scored, and what is read from them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.metrics import METRICS
from features.domain import Domain
from ohlcv.candles import Floats
from ohlcv.errors import NoResultError
from optimizer.objective import Objective
from optimizer.space import Space, keys


class Batch(NamedTuple):
    values: Floats  # a column for each gene
    metrics: Floats  # a column for each of METRICS


class Trials:
    def __init__(self, space: Space, objective: Objective) -> None:
        self.space = space
        self.objective = objective
        self.generations: list[Batch] = []
        self.seen: set[bytes] = set()
        self._leader = Batch(space.matrix([]), metrics_matrix([]))

    def __len__(self) -> int:
        return len(self.seen)

    def add(self, values: Floats, metrics: Floats) -> None:
        """Record a generation of candidates that were not scored before."""
        batch = Batch(values.copy(), metrics.copy())
        self.generations.append(batch)
        self.seen.update(keys(values))
        rivals = _join([self._leader, batch])
        first = self.objective.order(rivals.metrics)[:1]
        self._leader = Batch(rivals.values[first], rivals.metrics[first])

    @property
    def best_score(self) -> float | None:
        """The best score of a candidate that qualifies, if one does."""
        metrics = self._leader.metrics
        scores = self.objective.scores(metrics)[self.objective.qualified(metrics)]
        return float(scores[0]) if len(scores) else None

    def everything(self) -> Batch:
        """Every trial, in the order of scoring."""
        return _join(self.generations)

    def winner(self) -> Floats:
        if self.best_score is None:
            raise NoResultError(self.objective.explain_failure(self.everything().metrics))
        individual: Floats = self._leader.values[0].copy()
        return individual

    def history(self) -> pd.DataFrame:
        """A row for each generation. It holds no timings, so one seed gives one history."""
        pick = np.fmax if METRICS[self.objective.metric].better > 0 else np.fmin
        rows, evaluations, best = [], 0, math.nan
        for _, metrics in self.generations:
            scores = self.objective.scores(metrics)[self.objective.qualified(metrics)]
            evaluations += len(metrics)
            best = float(pick.reduce(scores, initial=best))
            median = float(np.median(scores)) if len(scores) else math.nan
            rows.append((evaluations, len(scores), best, median))
        index = pd.Index(np.arange(1, len(rows) + 1), name="generation")
        return pd.DataFrame(rows, index, ["evaluations", "qualified", "best", "median"])

    def to_frame(self) -> pd.DataFrame:
        """A row for each trial. Genes have a prefix, since one may share a metric's name."""
        values, metrics = self.everything()
        sizes = [len(batch.values) for batch in self.generations]
        columns: dict[str, Any] = {"generation": np.repeat(np.arange(1, len(sizes) + 1), sizes)}
        for gene, column in zip(self.space.genes, values.T, strict=True):
            columns[f"param_{gene.name}"] = _decode(gene, column)
        return pd.DataFrame(columns | metric_columns(metrics))


def metric_columns(metrics: Floats) -> dict[str, Any]:
    """The columns of a matrix of metrics by name, with counts as integers."""
    return {
        name: column.astype(np.int64) if metric.unit == "count" else column
        for (name, metric), column in zip(METRICS.items(), metrics.T, strict=True)
    }


def metrics_matrix(rows: list[list[float | None]]) -> Floats:
    """The inverse of `metrics_rows`."""
    return np.array(rows, dtype=np.float64).reshape(len(rows), len(METRICS))


def metrics_rows(metrics: Floats) -> list[list[float | None]]:
    """Metrics as strict JSON can hold them."""
    return [[None if math.isnan(value) else value for value in row] for row in metrics.tolist()]


def _join(batches: list[Batch]) -> Batch:
    return Batch(*(np.concatenate(parts) for parts in zip(*batches, strict=True)))


def _decode(gene: Domain, values: Floats) -> object:
    if not gene.options:
        return values.astype(np.int64) if gene.whole else values
    # A column has one type, so a Choice of both names and numbers becomes text.
    kinds = {float if type(option) is int else type(option) for option in gene.options}
    options = np.array(gene.options if len(kinds) == 1 else [str(o) for o in gene.options])
    return options[values.astype(np.intp)]
