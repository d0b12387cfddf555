"""Several objectives at once: NSGA-II's order, the front, and the rule that picks its winner."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from features.genes.constraints import Mask
from ohlcv.candles import Floats
from optimizer.objectives.custom import CustomObjective
from optimizer.objectives.objective import Indices, Objective, first_scores


class _Point:
    """What DEAP's sorts read of an individual and of its fitness. Higher values are better."""

    __slots__ = ("crowding_dist", "row", "values", "wvalues")

    def __init__(self, row: int, merits: tuple[float, ...]) -> None:
        self.row = row
        self.values = self.wvalues = merits

    @property
    def fitness(self) -> _Point:
        return self


@dataclass(frozen=True)
class MultiObjective(Objective):
    """An objective with further objectives. Its scores have a column for each, `measure` first."""

    further: tuple[str | CustomObjective, ...] = ()

    @property
    def objectives(self) -> tuple[Objective, ...]:
        shared = self.min_trades, self.limits, self.combine
        return tuple(Objective(each, *shared) for each in (self.measure, *self.further))

    def scores(self, metrics: Floats) -> Floats:
        return np.column_stack([each.scores(metrics) for each in self.objectives])

    def qualified(self, metrics: Floats, scores: Floats) -> Mask:
        return super().qualified(metrics, first_scores(scores))

    def order(self, metrics: Floats, scores: Floats) -> Indices:
        return self.rank(metrics, scores)[0]

    def rank(self, metrics: Floats, scores: Floats) -> tuple[Indices, int]:
        """Front by front, the least crowded first, so that any first k are NSGA-II's choice.

        Repeats of an earlier candidate's scores follow, and then those that do not qualify.
        """
        from deap import tools

        usual = super().order(metrics, first_scores(scores))
        if not (points := self._points(metrics, scores)):
            return usual, 1
        # selNSGA2 orders only the last front that it takes, and parents are drawn by their order.
        fronts = tools.sortLogNondominated(points, len(points))
        rows = [p.row for front in fronts for p in tools.selNSGA2(front, len(front), nd="log")]
        return np.concatenate([rows, usual[~np.isin(usual, rows)]]), len(fronts[0])

    def leaders(self, metrics: Floats, scores: Floats) -> Indices:
        """The front, ordered by the first objective. Failing that, the nearest to qualify."""
        from deap import tools

        if not (points := self._points(metrics, scores)):
            return super().order(metrics, first_scores(scores))[:1]
        front = tools.sortLogNondominated(points, len(points), first_front_only=True)
        return np.array([point.row for point in front], dtype=np.intp)

    def pick(self, scores: Floats) -> int:
        """The member whose weakest objective is strongest, each scaled to the front's own range.

        Of equals, the one whose shares add up to most, and then the earlier.
        """
        if len(scores) < 2:
            return 0
        merits = self._merits(scores) / 2  # so that no difference overflows
        low, span = merits.min(axis=0), np.ptp(merits, axis=0)
        shares = np.divide(merits - low, span, out=np.ones_like(merits), where=span > 0)
        return int(np.lexsort((-shares.sum(axis=1), -shares.min(axis=1)))[0])

    def _merits(self, scores: Floats) -> Floats:
        merits: Floats = scores * np.array([each.better for each in self.objectives])
        return merits

    def _points(self, metrics: Floats, scores: Floats) -> list[_Point]:
        """Those that qualify, so DEAP meets no NaN. Of equals, only the earliest."""
        rows = np.flatnonzero(self.qualified(metrics, scores))
        earliest: dict[tuple[float, ...], int] = {}
        if len(rows):
            for row, merits in zip(rows.tolist(), self._merits(scores[rows]).tolist(), strict=True):
                earliest.setdefault(tuple(merits), row)
        return [_Point(row, merits) for merits, row in earliest.items()]
