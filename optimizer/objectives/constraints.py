"""Limits on metrics, such as `max_drawdown<0.2`. Their text is parsed, and never run."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from backtest.metrics import METRICS
from features.genes.constraints import Mask
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from optimizer.objectives.other_names import suggest_metric

COLUMN = {name: column for column, name in enumerate(METRICS)}
OBJECTIVES = tuple(name for name, metric in METRICS.items() if metric.better)

_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_NUMBER = r"[-+]?(?:\d{1,30}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
_LIMIT = re.compile(rf"\s*([\w-]+)\s*([<>]=?)\s*({_NUMBER})\s*(%?)\s*", re.ASCII)
_SHARES = ("max_drawdown", "win_rate", "exposure")  # from 0 to 1


@dataclass(frozen=True)
class Limit:
    """Its methods take metrics of shape (symbols, candidates, METRICS)."""

    metric: str
    comparison: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric}{self.comparison}{self.bound!r}".removesuffix(".0")

    @property
    def sign(self) -> int:
        """1 if higher values are on the safe side, and -1 if lower ones are."""
        return 1 if ">" in self.comparison else -1

    def weakest(self, metrics: Floats) -> Floats:
        """Each candidate's value on the symbol where it does worst; NaN if any is undefined."""
        worst, each = np.minimum if self.sign > 0 else np.maximum, metrics[..., COLUMN[self.metric]]
        values: Floats = each[0] if len(each) == 1 else worst.reduce(each)
        return values

    def holds(self, metrics: Floats) -> Mask:
        held: Mask = _COMPARISONS[self.comparison](self.weakest(metrics), self.bound)
        return held

    def shortfall(self, metrics: Floats) -> Floats:
        """By how much each candidate misses, over all symbols, as a share of the bound."""
        gaps = np.fmax(self.sign * (self.bound - metrics[..., COLUMN[self.metric]]), 0)
        shares: Floats = gaps.sum(axis=0) / (abs(self.bound) or 1)
        return shares

    def loosened(self, share: float) -> Limit:
        least = 2 if METRICS[self.metric].unit == "count" else 1e-3
        return replace(self, bound=self.bound - self.sign * max(share * abs(self.bound), least))


def parse_limit(text: object) -> Limit:
    found = _LIMIT.fullmatch(text) if isinstance(text, str) else None
    if not found:
        raise InputError(
            f"Cannot read {text!r} as a limit for require. Write one metric, then <, <=, > or >=, "
            'then a number, as in "max_drawdown<0.2" or "win_rate>=40%". In a shell, quote it.'
        )
    metric, comparison, number, percent = found.groups()
    if metric not in OBJECTIVES:
        raise InputError(
            f"There is no metric {metric!r} to require anything of. "
            + suggest_metric(metric, OBJECTIVES)
        )
    if percent and METRICS[metric].unit != "fraction":
        raise InputError(f"{metric} is not a percentage. Leave the % out of {text!r}.")
    bound = float(Decimal(number) / (100 if percent else 1))
    # Such a limit would hold for every candidate or for none, whatever the user meant.
    if metric in _SHARES and not 0 <= bound <= 1:
        raise InputError(
            f"{metric} lies from 0 to 1, so {text!r} tells no candidates apart. Write a fifth as "
            "0.2 or as 20%."
        )
    return Limit(metric, comparison, bound)
