"""A finished search: its winner, how that fared, and all that is needed to repeat it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from backtest.analysis import Analysis, BenchmarkSpec, analyze
from backtest.result import Result, notify_of_trades, notify_of_wipeout
from backtest.window import Window
from features.genes.domain import Param
from ohlcv.candles import Candles, Floats
from ohlcv.instrument_tables import tables_of
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding
from optimizer.discovered import Discovered
from optimizer.evaluators.base import Placement, describe_placement
from optimizer.heatmap import POINTS, Heatmap, score_heatmap
from optimizer.options import Ending, SearchOptions
from optimizer.pareto import Front, pick_member, require_front
from optimizer.results import combine_results
from optimizer.study import Solution, Study

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FEW_TRADES = 30  # fewer cannot tell an edge from luck, by the usual rule of thumb


@dataclass(frozen=True)
class Split:
    """One way of trading, on the training bars and on the held-out bars, if there are any."""

    train: Result
    holdout: Result | None

    @property
    def symbols(self) -> dict[str, Split]:
        """Each symbol's own, if there are several."""
        return {
            name: Split(train, self.holdout and self.holdout.symbols[name])
            for name, train in self.train.symbols.items()
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "train": self.train.figures(),
            "holdout": None if self.holdout is None else self.holdout.figures(),
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Run(Placement):
    """A finished search. Every `Result` in it is a float64 replay on the numba engine."""

    params: Mapping[str, Param]  # a discovery's are its file's, and `train` has the searched genes
    seed: int
    evaluations: int
    seconds: float  # of the search, without the replays
    ended: Ending
    options: SearchOptions = field(repr=False)
    train: Result = field(repr=False)  # the winner's
    holdout: Result | None = field(repr=False)
    defaults: Split = field(repr=False)
    buy_and_hold: Split = field(repr=False)
    history: pd.DataFrame = field(repr=False)  # a row for each generation
    trials: pd.DataFrame = field(repr=False)  # a row for each candidate
    genes: Mapping[str, str] = field(default_factory=dict, repr=False)  # the ranges that were set
    front: Front | None = field(default=None, repr=False)  # only with several objectives
    strategies: tuple[Discovered, ...] = field(default=(), repr=False)  # only of a discovery
    folder: Path | None = None
    notices: tuple[str, ...] = ()
    _solution: Solution = field(repr=False)
    _fingerprints: tuple[str, ...] = field(repr=False)  # of its symbols' bars, as they were

    @property
    def exhausted(self) -> bool:
        """Whether every possible candidate was tried."""
        return self.ended == "exhausted"

    @property
    def strategy_file(self) -> Path | None:
        """The winner of a discovery that is stored, as a Python strategy."""
        return self.strategies[0].file if self.strategies else None

    @property
    def symbols(self) -> dict[str, Run]:
        """The same run with the results of one symbol, for each of several."""
        return {
            name: replace(
                self,
                train=own.train,
                holdout=own.holdout,
                defaults=self.defaults.symbols[name],
                buy_and_hold=self.buy_and_hold.symbols[name],
            )
            for name, own in Split(self.train, self.holdout).symbols.items()
        }

    def replay(self, member: int) -> Split:
        """A member of the front on both windows. To choose by held-out figures uses them up."""
        study, params = solution_of(self).study, require_front(self.front).member(member).params
        return replay_on(study, study.rules.encode(params))

    def to_dict(self) -> dict[str, Any]:
        """What `optimize --json` prints."""
        each = {
            n: {"data": own.train.source, **describe_results(own)}
            for n, own in self.symbols.items()
        }
        found = [each.to_dict() for each in self.strategies]
        return {
            "run": None if self.folder is None else str(self.folder),
            "strategy": self.train.strategy,
            "data": self.train.source,
            "simulated": self.train.simulated,
            "seed": self.seed,
            **describe_placement(self),
            **self.train.costs.to_dict(),
            "objective": self.options.to_dict()["objective"],
            "min_trades": self.options.min_trades,
            **describe_extras(self),
            "generations": len(self.history),
            "evaluations": self.evaluations,
            "exhausted": self.exhausted,
            "ended": self.ended,
            "params": dict(self.train.params),
            **describe_results(self),
            **({"symbols": each} if each else {}),
            **({"front": self.front.to_dict()} if self.front else {}),
            **({"strategy_file": found[0]["file"], "strategies": found} if found else {}),
            "notices": list(self.notices),
        }

    def analyze(self, *, benchmark: BenchmarkSpec = None) -> Analysis:
        """The winner's standard report on the held-out bars, with the training bars' as `train`."""
        each = self.buy_and_hold.symbols or {"": self.buy_and_hold}
        held = {name: results_of(own) for name, own in each.items()}
        return analyze(results_of(self), benchmark, searched=True, held=held, said=self.notices)

    def heatmap(
        self, x: str, y: str, *, metric: str | None = None, points: int = POINTS
    ) -> Heatmap:
        """Two parameters on a grid of `points` each way, scored afresh on the training bars."""
        return score_heatmap(solution_of(self), x, y, metric, points)

    def plot(self, *, symbol: str | None = None) -> Figure:
        """The winner's equity on both windows, beside buy-and-hold or for each symbol.

        With `symbol`, that symbol's candles, fills and indicators.
        """
        from optimizer.plots.notebook import plot_run

        return plot_run(self, symbol)

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import front_html, run_html

        return run_html(self) + (front_html(self.front) if self.front else "")


def results_of(split: Run | Split) -> list[Result]:
    return [split.train] if split.holdout is None else [split.train, split.holdout]


def solution_of(run: Run) -> Solution:
    """What the run was made of. Its bars may share their memory with the user's DataFrame."""
    for part, then in zip(run._solution.study.parts.values(), run._fingerprints, strict=True):
        if part.candles.head(len(part.candles)).fingerprint != then:
            raise InputError(
                "The DataFrame that this run searched has been changed in place since. Run the "
                "search again, or change only a copy of it."
            )
    return run._solution


def choose_member(solution: Solution, front: Front | None, number: int) -> Solution:
    """With this member of the run's front in the winner's place."""
    if (member := pick_member(front, number)) is None:
        return solution
    individual = solution.study.rules.encode(member.params)
    for notice in candidate_notices(replay_on(solution.study, individual), member.number):
        notify(notice)
    return replace(solution, winner=individual, member=member.number)


def replay_on(study: Study, individual: Floats) -> Split:
    return on_both_windows(study, partial(study.backtest, individual))


def on_both_windows(study: Study, backtest: Callable[[Candles, Window], Result]) -> Split:
    parts, combine = study.parts.items(), study.options.combine
    train = {name: backtest(part.candles, part.train) for name, part in parts}
    held = {name: backtest(part.candles, part.held) for name, part in parts if part.held}
    return Split(combine_results(train, combine), combine_results(held, combine) if held else None)


def candidate_notices(split: Split, member: int | None = None) -> list[str]:
    """What must be said of a run's winner, or of another member of its front."""
    with withholding() as said:
        for result in filter(None, (split.train, split.holdout)):
            notify_of_wipeout(result)
        notify_of_trades(*filter(None, (split.train, split.holdout)))
    if (trades := len(split.train.trades)) < FEW_TRADES:
        said.append(
            f"{'The winner' if member is None else f'Member {member}'} was chosen on few trades: "
            f"{trades} on the in-sample bars, where under {FEW_TRADES} is easily luck. Give the "
            "search more bars, or raise min_trades (--min-trades)."
        )
    return said


def describe_extras(run: Run) -> dict[str, Any]:
    """What was asked of this search beyond the usual, ready for JSON."""
    slots = run._solution.study.max_positions
    extras = {
        "max_positions": slots and int(slots),
        "instruments": dict(tables_of(run._solution.study.symbols)),
        "require": list(run.options.require),
        "genes": dict(run.genes),
        "combine": run.train.combine,
    }
    return {name: value for name, value in extras.items() if value}


def describe_results(run: Run) -> dict[str, Any]:
    """The figures of the winner and its two baselines, ready for JSON."""
    return {
        **Split(run.train, run.holdout).to_dict(),
        "defaults": run.defaults.to_dict(),
        "buy_and_hold": run.buy_and_hold.to_dict(),
    }
