"""A whole validation: the verdict, and all the evidence beside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from time import perf_counter
from typing import Any

import pandas as pd

from ohlcv.candles import COLUMNS
from optimizer.pareto import name_candidate
from optimizer.results import combine_results
from optimizer.study import Solution
from optimizer.validation.decision import decide
from optimizer.validation.diagnostics.bootstrap import intervals
from optimizer.validation.diagnostics.deflated_sharpe import deflate
from optimizer.validation.diagnostics.pbo import overfitting
from optimizer.validation.diagnostics.stress import fragility
from optimizer.validation.diagnostics.warnings import warnings
from optimizer.validation.multiple_testing import MultipleTesting
from optimizer.validation.options import ValidationOptions, ValidationProgress
from optimizer.validation.searches import OpenSearcher
from optimizer.validation.verdict import Word

Evidence = Mapping[str, Any]  # as JSON holds it


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation:
    verdict: Word
    reasons: list[str]
    warnings: list[str] = field(repr=False)  # what is worrying, but plays no part in the verdict
    objective: str = field(repr=False)  # what its scores are of
    luck: Evidence | None = field(repr=False)  # both are None if the bars are too few
    walk_forward: Evidence | None = field(repr=False)
    unnoticed_sharpe: float | None = field(repr=False)
    deflated_sharpe: float | None = field(repr=False)
    pbo: float | None = field(repr=False)
    deflation: Evidence = field(repr=False)
    overfitting: Evidence = field(repr=False)
    holdout: Evidence | None = field(repr=False)  # as `Result.figures`
    intervals: Evidence | None = field(repr=False)
    fragility: Evidence = field(repr=False)
    looks: Evidence = field(repr=False)
    options: Evidence = field(repr=False)  # with the seed that was used
    searches: int = field(repr=False)
    search_seconds: float = field(repr=False)
    seconds: float = field(repr=False)
    notices: tuple[str, ...] = field(default=(), repr=False)
    equity: pd.Series[float] | None = field(default=None, repr=False)  # the walk-forward's
    member: int | None = None  # of the front, if one was picked in the winner's place

    def to_dict(self) -> dict[str, Any]:
        """What `validate --json` prints. It has no timings, so one seed gives one document."""
        left_out = ("equity", "seconds", "search_seconds", *["member"] * (self.member is None))
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        return deepcopy(kept) | {"notices": list(self.notices)}

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import validation_html

        return validation_html(self)


def examine(
    solution: Solution,
    options: ValidationOptions,
    open_searcher: OpenSearcher,
    *,
    multiple_testing: MultipleTesting,
    progress: Callable[[ValidationProgress], object] | None = None,
) -> Validation:
    began, study = perf_counter(), solution.study
    decision = decide(
        study,
        options,
        open_searcher,
        widest=multiple_testing.widest,
        attempts=multiple_testing.attempts,
        progress=progress,
    )
    if progress:
        seconds = perf_counter() - began
        progress(ValidationProgress(step="other evidence", done=0, planned=1, seconds=seconds))
    deflation, overfit = deflate(solution), overfitting(solution)
    held, fragile, holdout = intervals(solution), fragility(solution), _holdout(solution)
    verdict = decision.verdict
    return Validation(
        verdict=verdict.word,
        reasons=[*verdict.reasons, *_caveats(solution, holdout)],
        warnings=warnings(deflation, overfit, held, fragile, solution.member),
        objective=study.options.objective_name,
        luck=asdict(decision.luck) if decision.luck else None,
        walk_forward=asdict(decision.walk_forward) if decision.walk_forward else None,
        unnoticed_sharpe=verdict.unnoticed_sharpe,
        deflated_sharpe=deflation.probability,
        pbo=overfit.pbo,
        deflation=asdict(deflation),
        overfitting=asdict(overfit),
        holdout=holdout,
        intervals=asdict(held) if held else None,
        fragility=asdict(fragile),
        looks=multiple_testing.to_dict(),
        options=asdict(options) | {"seed": study.seed if options.seed is None else options.seed},
        searches=len(decision.outcomes),
        search_seconds=sum(outcome.seconds for outcome in decision.outcomes),
        seconds=perf_counter() - began,
        equity=decision.equity,
        member=solution.member,
    )


def _holdout(solution: Solution) -> dict[str, Any] | None:
    study, each = solution.study, {}
    for name, (candles, _, held) in study.parts.items():
        if held is None:
            return None
        each[name] = study.backtest(solution.winner, candles, held)
    return combine_results(each, study.options.combine).figures()


def _caveats(solution: Solution, holdout: Evidence | None) -> list[str]:
    """What must stand beside any verdict."""
    study = solution.study
    first, *further = study.options.objective_names
    said = []
    if solution.member is not None:
        said.append(
            f"This verdict is on the search, not on member {solution.member}: the luck test and "
            "the walk-forward trade the winner that the rule picks from each front. Only the "
            "held-out figures and their intervals, the deflated Sharpe ratio and the fragility are "
            "the member's own, and none of them allows for a choice made by held-out figures."
        )
    if further:
        said.append(f"Searches with several aims are compared by their winners' {first}.")
    if holdout and (change := holdout["metrics"]["total_return"]) < 0:
        said.append(f"{name_candidate(solution.member)} lost {-change:.1%} on the held-out bars.")
    read = study.rules.columns.union(*study.rules.others.values())
    if extra := sorted(read - set(COLUMNS)):
        said.append(
            f"The rules read the data's own column {' and '.join(extra)}, which could not be "
            "checked. If it was made with knowledge of later bars, this verdict is worthless."
        )
    return said
