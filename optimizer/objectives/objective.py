"""What makes one candidate better than another."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from backtest.metrics import METRICS
from features.genes.constraints import Mask
from ohlcv.candles import Floats
from optimizer.objectives.constraints import COLUMN, Limit
from optimizer.objectives.custom import CustomObjective

Indices: TypeAlias = NDArray[np.intp]

COMBINES = ("mean", "worst")


@dataclass(frozen=True)
class Objective:
    """A score to make best, among candidates that keep to every limit on every symbol.

    Its methods take metrics of shape (symbols, candidates, METRICS), or one symbol's matrix.
    """

    measure: str | CustomObjective  # a metric's name, or the user's function
    min_trades: int
    limits: tuple[Limit, ...] = ()
    combine: str = "mean"

    @property
    def objectives(self) -> tuple["Objective", ...]:
        """Each objective on its own. A `MultiObjective` has several."""
        return (self,)

    @property
    def better(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return METRICS[self.measure].better if isinstance(self.measure, str) else 1

    def scores(self, metrics: Floats) -> Floats:
        """One for each candidate. This runs the user's function, so keep what it gives."""
        metrics = by_symbol(metrics)
        if isinstance(self.measure, str):
            return self.combined(metrics[..., COLUMN[self.measure]], self.better)
        each = [[self.measure.score(row) for row in symbol] for symbol in metrics]
        scores = self.combined(np.array(each, dtype=np.float64), self.better)
        return np.where(np.isfinite(scores), scores, np.nan)

    def combined(self, values: Floats, better: int) -> Floats:
        """One value from those of all symbols, which is undefined if any of them is."""
        if len(values) == 1:
            return values[0].copy()  # type: ignore[no-any-return]
        worst = np.max if better < 0 else np.min
        with np.errstate(over="ignore"):
            one: Floats = values.mean(axis=0) if self.combine == "mean" else worst(values, axis=0)
        return one

    def qualified(self, metrics: Floats, scores: Floats) -> Mask:
        return self._within_limits(by_symbol(metrics)) & ~np.isnan(scores)

    def order(self, metrics: Floats, scores: Floats) -> Indices:
        """The candidates from best to worst. Of equals, the earlier comes first.

        Those that miss a limit follow all that qualify, the nearest first, which leads a search
        towards the limits. Undefined scores come last.
        """
        metrics = by_symbol(metrics)
        qualified, badness = Objective.qualified(self, metrics, scores), -self.better * scores
        (good,), (rest,) = qualified.nonzero(), (~qualified).nonzero()
        good = good[badness[good].argsort(kind="stable")]
        if not len(rest):
            return good
        metrics, undefined = metrics.take(rest, axis=1), np.isnan(scores[rest])
        limits = (self._enough_trades, *self.limits)
        unmeasured = np.add.reduce([np.isnan(limit.weakest(metrics)) for limit in limits])
        shortfall = np.add.reduce([limit.shortfall(metrics) for limit in limits])
        failed = ~self._within_limits(metrics)
        keys = np.where(undefined, 0.0, badness[rest]), shortfall, failed, unmeasured, undefined
        return np.concatenate([good, rest[np.lexsort(keys)]])

    def rank(self, metrics: Floats, scores: Floats) -> tuple[Indices, int]:
        """The `order`, and how many `leaders` it begins with."""
        return self.order(metrics, scores), 1

    def leaders(self, metrics: Floats, scores: Floats) -> Indices:
        """The candidates that no other is better than. With one objective, there is only one."""
        (good,) = self.qualified(metrics, scores).nonzero()
        if not len(good):
            return self.order(metrics, scores)[:1]
        best = (self.better * scores[good]).argmax()
        return good[best : best + 1]

    def pick(self, scores: Floats) -> int:
        """Which of the leaders wins, given their scores."""
        return 0

    def explain_failure(self, metrics: Floats) -> str:
        """Why none of these candidates qualifies, and what to do."""
        metrics = by_symbol(metrics)
        trades = self._enough_trades.weakest(metrics)
        tried = f"{len(trades):,} tried"
        bars = "the in-sample bars" + (" of every symbol" if len(metrics) > 1 else "")
        most = int(trades.max())
        if most == 0:
            return (
                f"No candidate made a trade on {bars} ({tried}, min_trades {self.min_trades:,}). "
                "Loosen the entry rules or their parameters' ranges, or give the search more bars."
            )
        if most < self.min_trades:
            return (
                f"No candidate reached min_trades, {self.min_trades:,}, on {bars}: of "
                f"{tried}, the most active made {most:,}. Give the search more bars, or lower "
                "min_trades (--min-trades)."
            )
        active = metrics[:, trades >= self.min_trades]
        reached = f"Of {tried}, {active.shape[1]:,} reached min_trades, {self.min_trades:,},"
        if not (within := int(self._within_limits(active).sum())):
            return (
                f"{reached} but on {bars} {self._explain_limits(active)}. Loosen the limits "
                "(--require), widen the parameters' ranges, or search for longer."
            )
        if self.limits:
            reached += f" and {within:,} of those met the limits,"
        cause = (
            "would divide by zero"
            if all(isinstance(each.measure, str) for each in self.objectives)
            else "met an undefined metric or returned no finite number"
        )
        named = " or ".join(str(each.measure) for each in self.objectives)
        return (
            f"{reached} but {named} is undefined for each of them, because it {cause}"
            f"{' on some symbol' if len(metrics) > 1 else ''}. Choose another objective, or give "
            "the search more bars."
        )

    @cached_property
    def _enough_trades(self) -> Limit:
        return Limit("trades", ">=", self.min_trades)

    def _within_limits(self, metrics: Floats) -> Mask:
        held: Mask = self._enough_trades.holds(metrics)
        for limit in self.limits:
            held &= limit.holds(metrics)
        return held

    def _explain_limits(self, metrics: Floats) -> str:
        if unmet := [limit for limit in self.limits if not limit.holds(metrics).any()]:
            return ", and ".join(f"none met {each} ({_nearest(each, metrics)})" for each in unmet)
        nearest = metrics[:, self.order(metrics, np.zeros(metrics.shape[1]))[:1]]
        missed = [limit for limit in self.limits if not limit.holds(nearest).all()]
        misses = " and ".join(f"{limit} ({_nearest(limit, nearest)})" for limit in missed)
        return f"none met all the limits at once: the closest missed {misses}"


def by_symbol(metrics: Floats) -> Floats:
    """Metrics with an axis for the symbols, even if there is only one."""
    return metrics[None] if metrics.ndim == 2 else metrics


def first_scores(scores: Floats) -> Floats:
    """Each candidate's score in the first objective, which is undefined if any of its scores is."""
    if scores.ndim == 1:
        return scores
    return np.where(np.isnan(scores).any(axis=1), np.nan, scores[:, 0])


def _nearest(limit: Limit, metrics: Floats) -> str:
    values = limit.weakest(metrics)
    if np.isnan(values).all():
        return f"{limit.metric} is undefined"
    return f"the nearest value was {limit.sign * np.nanmax(limit.sign * values):.6g}"
