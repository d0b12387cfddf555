"""The two tests that decide the verdict."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import pandas as pd

from backtest.window import Window
from optimizer.holdout import Part
from optimizer.study import Study
from optimizer.validation.options import ValidationOptions, ValidationProgress
from optimizer.validation.permutation import Luck, permutations_for, run_luck_test
from optimizer.validation.searches import OpenSearcher, Outcome
from optimizer.validation.verdict import Verdict, judge, too_short
from optimizer.validation.walk_forward import WalkForward, plan_folds, walk_forward
from strategy.rules import Rules


@dataclass(frozen=True, eq=False)
class Decision:
    """The tests are None if the bars are too few for them."""

    verdict: Verdict
    luck: Luck | None = None
    walk_forward: WalkForward | None = None
    equity: pd.Series[float] | None = None  # the walk-forward's
    outcomes: Sequence[Outcome] = ()  # of every search


def decide(
    study: Study,
    options: ValidationOptions,
    open_searcher: OpenSearcher,
    *,
    widest: Rules | None = None,
    attempts: int = 1,
    progress: Callable[[ValidationProgress], object] | None = None,
) -> Decision:
    """`widest` has the ranges of this and the earlier looks, and `attempts` counts this one too."""
    rules = widest or study.rules
    seed = study.seed if options.seed is None else options.seed
    parts = [_after_warmup(part, rules.warmup) for part in study.parts.values()]
    usable = [part for part in parts if part]
    folds = plan_folds(usable, options.folds, rolling=options.rolling) if all(parts) else []
    if not folds:
        bars = min(len(part.train) + len(part.held or ()) if part else 0 for part in parts)
        return Decision(too_short(bars, options.folds))

    outcomes: list[Outcome] = []
    began = perf_counter()

    def report(step: str, done: int, planned: int, outcome: Outcome | None = None) -> None:
        outcomes.extend([outcome] if outcome else [])
        if progress:
            seconds = perf_counter() - began
            progress(ValidationProgress(step=step, done=done, planned=planned, seconds=seconds))

    widened = replace(study, rules=rules)
    permutations = options.permutations or permutations_for(attempts)
    report("luck test", 0, permutations + 1)
    # A stop that fills at a price which the market jumped over would look like skill.
    with open_searcher(replace(widened, costs=replace(study.costs, close_fills=True))) as searcher:
        luck = run_luck_test(
            searcher,
            tuple(part.train for part in usable),
            seed=seed,
            better=study.options.primary.better,
            permutations=permutations,
            attempts=attempts,
            report=partial(report, "luck test"),
        )
    report("walk-forward", 0, len(folds))
    with open_searcher(widened) as searcher:
        walk, equity = walk_forward(
            widened,
            searcher,
            folds,
            seed=seed,
            rolling=options.rolling,
            report=partial(report, "walk-forward"),
        )
    years = max(part.train.years(part.candles) for part in usable)
    verdict = judge(luck, walk, attempts=attempts, years=years)
    return Decision(verdict, luck, walk, equity, outcomes)


def _after_warmup(part: Part, warmup: int) -> Part | None:
    """Wider ranges may need a longer warm-up than the run's own did."""
    first = max(part.train.first, warmup)
    return (
        part._replace(train=Window(first, part.train.last)) if first + 1 < part.train.last else None
    )
