"""A whole validation.

1. `decide` runs the permutation test and the walk-forward, from which `judge` gives the verdict.
2. `examine` adds the diagnostics of the winner, which change no verdict.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from backtest.window import Window
from ohlcv.candles import COLUMNS, Candles
from ohlcv.panel import Panel, traded_symbols
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from optimizer.holdout import Part
from optimizer.options import LARGEST_SEED, Options, flag, option, whole
from optimizer.pareto import name_candidate
from optimizer.run import replay_on
from optimizer.study import Solution, Study
from optimizer.validation.diagnostics.bootstrap import intervals
from optimizer.validation.diagnostics.deflated_sharpe import deflate
from optimizer.validation.diagnostics.pbo import cross_validate
from optimizer.validation.diagnostics.sample import sample_of
from optimizer.validation.diagnostics.stress import stress_test
from optimizer.validation.diagnostics.warnings import warnings
from optimizer.validation.discovered import beyond, judge_gain, judge_origin
from optimizer.validation.multiple_testing import MultipleTesting
from optimizer.validation.permutation import (
    PermutationTest,
    Traded,
    permutations_for,
    run_permutation_test,
)
from optimizer.validation.schedule import describe_schedule, period, since_first_run
from optimizer.validation.searches import OpenSearcher, Outcome
from optimizer.validation.verdict import RULE, Verdict, Word, judge, too_short
from optimizer.validation.walk_forward import (
    Fold,
    WalkForward,
    plan_folds,
    plan_refits,
    walk_forward,
)
from strategy.rules import Rules

Evidence = Mapping[str, Any]  # as JSON holds it


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(Options):
    # None is 999, or more where other attempts call for them.
    permutations: int | None = option(None, whole, 1, limits.PERMUTATIONS)
    folds: int = option(5, whole, 1, limits.FOLDS)
    rolling: bool = option(False, flag)  # whether a fold's training bars move on, or only grow
    seed: int | None = option(None, whole, 0, LARGEST_SEED)  # None is the run's
    # A refit schedule, in place of `folds` and `rolling`. With no `train` the training bars grow.
    train: str | None = option(None, period)
    step: str | None = option(None, period)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train and not self.step:
            raise InputError("A schedule with train also needs step, the time between two refits.")
        if self.step and self._cuts_folds:
            raise InputError("A schedule's step makes its own folds. Leave out folds and rolling.")

    @property
    def _cuts_folds(self) -> bool:
        return self.rolling or self.folds != ValidationOptions.folds

    def for_study(self, study: Study) -> ValidationOptions:
        """With its seed, and with a refit's own schedule unless other folds are asked for."""
        own = study.refit if study.refit and not (self.step or self._cuts_folds) else {}
        schedule = {name: own[name] for name in ("train", "step")} if own.get("step") else {}
        return replace(self, seed=study.seed if self.seed is None else self.seed, **schedule)


@dataclass(frozen=True, kw_only=True)
class ValidationProgress:
    """Given as each step begins, and as its backtests or searches end."""

    step: str
    done: int
    planned: int
    seconds: float  # since the validation began


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation:
    verdict: Word
    reasons: list[str]
    warnings: list[str] = field(repr=False)  # what is doubtful, but plays no part in the verdict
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
    rule: int = field(default=1, repr=False)  # that gave the verdict; the first is not stored
    expected_sharpe: Evidence | None = field(default=None, repr=False)
    more_years: float | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `validate --json` prints. It has no timings, so one seed gives one document."""
        left_out = ("equity", "seconds", "search_seconds", *["member"] * (self.member is None))
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        return deepcopy(kept) | {"notices": list(self.notices)}

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import validation_html

        return validation_html(self)


@dataclass(frozen=True, eq=False)
class Decision:
    """The tests are None if the bars are too few for them."""

    verdict: Verdict
    permutation_test: PermutationTest | None = None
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
    """`widest` has the ranges of this and the earlier runs, and `attempts` counts this one too."""
    rules = widest or study.rules
    seed = study.seed if options.seed is None else options.seed
    parts, folds = cut_folds(study, options, rules.warmup)
    usable = [part for part in parts if part]
    if not folds:
        bars = min(len(part.whole) if part else 0 for part in parts)
        return Decision(too_short(bars, options.folds))

    outcomes: list[Outcome] = []
    began = perf_counter()

    def report(step: str, done: int, planned: int, outcome: Outcome | None = None) -> None:
        outcomes.extend([outcome] if outcome else [])
        if progress:
            seconds = perf_counter() - began
            progress(ValidationProgress(step=step, done=done, planned=planned, seconds=seconds))

    widened = replace(study, rules=rules, parts=dict(zip(study.parts, usable, strict=True)))
    traded = Traded(widened)
    blind = traded.blindly(seed, partial(report, "luck test"))
    report("walk-forward", 0, len(folds))
    with open_searcher(widened) as searcher:
        walk, equity = walk_forward(
            widened,
            searcher,
            folds,
            seed=seed,
            rolling=options.rolling or bool(options.train),
            report=partial(report, "walk-forward"),
        )
    winners = zip(outcomes, folds, strict=True)
    walked = traded.in_turn(
        [(np.array(o.winner), f.test) for o, f in winners if o.winner is not None]
    )
    test_of = partial(
        run_permutation_test,
        years=traded.years,
        seed=seed,
        permutations=options.permutations or permutations_for(attempts),
        attempts=attempts,
        discovery=bool(rules.grammar),
    )
    test, improves = test_of(blind, walked), rules.grammar and rules.grammar.original
    if improves:  # it must have an edge, and owe some of it to the added conditions
        original = traded.in_turn([(rules.defaults, fold.test) for fold in folds])
        gain = test_of(beyond(blind, traded.throughout(rules.defaults)), beyond(walked, original))
        test = max(gain, test, key=lambda each: each.p_value)
    symbols = len(traded_symbols(study.symbols))
    verdict = judge(test, walk, attempts=attempts, symbols=symbols)
    if improves:
        verdict = judge_gain(verdict, walk, widened, folds)
    return Decision(judge_origin(verdict, widened), test, walk, equity, outcomes)


def cut_folds(
    study: Study, options: ValidationOptions, warmup: int
) -> tuple[list[Part | None], list[Fold]]:
    """Each symbol's bars after the warm-up, and their folds. A schedule must fit them."""
    parts = [_after_warmup(part, warmup) for part in study.parts.values()]
    if len(usable := [part for part in parts if part]) < len(parts):
        return parts, []
    if options.step:
        return parts, plan_refits(usable, options.train, options.step)
    return parts, plan_folds(usable, options.folds, rolling=options.rolling)


def _after_warmup(part: Part, warmup: int) -> Part | None:
    """Wider ranges may need a longer warm-up than the run's own did."""
    candles, last = part.candles.warming_up(warmup), part.train.last
    first = max(part.train.first, candles.first_after(warmup))
    return Part(candles, Window(first, last), part.held) if first + 1 < last else None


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
        since_first_run(study),
        options,
        open_searcher,
        widest=multiple_testing.widest,
        attempts=multiple_testing.attempts,
        progress=progress,
    )
    if progress:
        seconds = perf_counter() - began
        progress(ValidationProgress(step="other evidence", done=0, planned=1, seconds=seconds))
    sample = sample_of(solution)
    deflation, overfit = deflate(solution, sample), cross_validate(sample)
    held, stress = intervals(solution), stress_test(solution)
    holdout = replay_on(study, solution.winner).to_dict()["holdout"]
    verdict = decision.verdict
    schedule = _about_schedule(study, options) if decision.walk_forward else []
    return Validation(
        verdict=verdict.word,
        reasons=[*verdict.reasons, *schedule, *_caveats(solution, holdout, decision.walk_forward)],
        warnings=warnings(deflation, overfit, held, stress, solution.member),
        objective=study.options.objective_name,
        luck=asdict(decision.permutation_test) if decision.permutation_test else None,
        walk_forward=asdict(decision.walk_forward) if decision.walk_forward else None,
        unnoticed_sharpe=verdict.unnoticed_sharpe,
        deflated_sharpe=deflation.probability,
        pbo=overfit.pbo,
        deflation=asdict(deflation),
        overfitting=asdict(overfit),
        holdout=holdout,
        intervals=asdict(held) if held else None,
        fragility=asdict(stress),
        looks=multiple_testing.to_dict(),
        options=asdict(options) | {"seed": study.seed if options.seed is None else options.seed},
        searches=len(decision.outcomes),
        search_seconds=sum(outcome.seconds for outcome in decision.outcomes),
        seconds=perf_counter() - began,
        equity=decision.equity,
        member=solution.member,
        rule=RULE,
        expected_sharpe=asdict(verdict.expected_sharpe) if verdict.expected_sharpe else None,
        more_years=verdict.more_years,
    )


def _about_schedule(study: Study, options: ValidationOptions) -> list[str]:
    said = []
    if options.step:
        said.append(
            f"This verdict is on refitting {describe_schedule(options.train, options.step)}. The "
            "walk-forward closed any position at each refit."
        )
    if study.refit and (own := study.refit["train"]) and own != options.train:
        said.append(
            f"This run is a refit on the last {own} of bars, which is not how the walk-forward "
            f"trained. To test that, give --train {own} with --step."
        )
    elif study.refit and not own and (options.rolling or options.train):
        said.append(
            "This run is a refit on all the bars, which is not how the walk-forward trained. To "
            f"test that, leave out {'--rolling' if options.rolling else '--train'}."
        )
    return said


def _caveats(solution: Solution, holdout: Evidence | None, walk: WalkForward | None) -> list[str]:
    """What must stand beside any verdict."""
    study = solution.study
    said = []
    if solution.member is not None:
        said.append(
            f"This verdict is on the search, not on member {solution.member}: the walk-forward "
            "trades the winner that the rule picks from each front. Only the out-of-sample "
            "figures and their intervals, the deflated Sharpe ratio and the stress tests are the "
            "member's own, and none of them allows for a choice made by out-of-sample figures."
        )
    if holdout and (change := holdout["metrics"]["total_return"]) < 0:
        said.append(f"{name_candidate(solution.member)} lost {-change:.1%} in the hold-out.")
    if walk and walk.liquidations:
        said.append(
            f"{walk.liquidations:,} of the walk-forward's {walk.trades:,} trades ended in a "
            "liquidation. Their losses are counted, but not a broker's fee for that."
        )
    traded = traded_symbols(study.symbols).values()
    if any(each.instrument and each.instrument.funding for each in traded):
        said.append("Funding is in every return, but what it pays is not counted as skill.")
    read = study.rules.columns.union(*study.rules.others.values())
    if extra := sorted(read - set(COLUMNS)):
        said.append(
            f"The rules read the data's own column {' and '.join(extra)}, which could not be "
            "checked. If it was made with knowledge of later bars, this verdict is worthless."
        )
    if any(map(_is_real_basket, study.symbols.values())):
        said.append(
            "A list of today's symbols leaves out those that died, which flatters a portfolio, "
            "most of all one that buys what has fallen. Neither test can see that."
        )
    return said


def _is_real_basket(candles: Candles) -> bool:
    members = candles.members.values() if isinstance(candles, Panel) else ()
    return len(members) > 1 and not all(each.simulated for each in members)
