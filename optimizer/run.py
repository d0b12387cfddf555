"""A finished search: its winner, how that fared, and all that is needed to repeat it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.result import Result
from features.domain import Param
from optimizer.options import SearchOptions
from optimizer.placement import Placement


@dataclass(frozen=True)
class Split:
    """One way of trading, on the training bars and on the held-out bars, if there are any."""

    train: Result
    holdout: Result | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "train": self.train.figures(),
            "holdout": None if self.holdout is None else self.holdout.figures(),
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Run(Placement):
    """A finished search. Every `Result` in it is a float64 replay on the numba engine."""

    params: Mapping[str, Param]
    seed: int
    evaluations: int
    seconds: float  # of the search, without the replays
    exhausted: bool  # whether every possible candidate was tried
    options: SearchOptions = field(repr=False)
    train: Result = field(repr=False)  # the winner's
    holdout: Result | None = field(repr=False)
    defaults: Split = field(repr=False)
    buy_and_hold: Split = field(repr=False)
    history: pd.DataFrame = field(repr=False)  # a row for each generation
    trials: pd.DataFrame = field(repr=False)  # a row for each candidate
    folder: Path | None = None
    notices: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """What `optimize --json` prints."""
        return {
            "run": None if self.folder is None else str(self.folder),
            "strategy": self.train.strategy,
            "data": self.train.source,
            "simulated": self.train.simulated,
            "seed": self.seed,
            **self.ran_on(),
            "fee_bp": self.train.costs.fee_bp,
            "slippage_bp": self.train.costs.slippage_bp,
            "objective": self.options.objective,
            "min_trades": self.options.min_trades,
            "generations": len(self.history),
            "evaluations": self.evaluations,
            "exhausted": self.exhausted,
            "params": dict(self.params),
            **Split(self.train, self.holdout).to_dict(),
            "defaults": self.defaults.to_dict(),
            "buy_and_hold": self.buy_and_hold.to_dict(),
            "notices": list(self.notices),
        }
