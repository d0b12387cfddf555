"""The rule that turns evidence into one word, and the sentences that explain it."""

from __future__ import annotations

import math
import statistics
from typing import Literal, NamedTuple, TypeAlias

from optimizer.validation.permutation import LEVEL, ONE_IN, PermutationTest
from optimizer.validation.walk_forward import WalkForward

Word: TypeAlias = Literal["edge", "no edge", "inconclusive"]

MIN_TRADES = 20  # in the walk-forward
MIN_T = 1.0  # standard errors by which it must beat the drift; see docs/validation.md

_NORMAL = statistics.NormalDist()
_POWER = _NORMAL.inv_cdf(0.8)  # an edge counts as noticed if four tests of five would pass it


class Verdict(NamedTuple):
    word: Word
    reasons: list[str]
    unnoticed_sharpe: float | None = None  # of the largest edge that `no edge` could have missed


def passes(walk: WalkForward) -> bool:
    leads = min(walk.excess_t or 0, walk.excess_t_at_close or 0) >= MIN_T
    return _is_ahead(walk) and leads and not (walk.wipeouts or _needs_the_close(walk))


def too_short(bars: int, folds: int) -> Verdict:
    return Verdict(
        "inconclusive",
        [
            f"There is too little data: {bars:,} bars after the warm-up cannot be cut into {folds} "
            "folds of a walk-forward.",
            "More bars would settle it, or with symbols traded apart a longer time that all of "
            "them cover. Fewer folds (--folds) need fewer.",
        ],
    )


def judge(
    permutation: PermutationTest, walk: WalkForward, *, attempts: int, years: float
) -> Verdict:
    """`years` is the length of the training bars."""
    found = [_about_permutations(permutation, attempts), _about_walk(walk)]

    def unsettled(why: str) -> Verdict:
        return Verdict("inconclusive", [*found, why])

    if permutation.score is None:
        return unsettled("More bars, a lower min_trades or looser limits would settle it.")
    if walk.trades < MIN_TRADES:
        times = math.ceil(MIN_TRADES / max(walk.trades, 1))
        return unsettled(
            f"That is too few trades to judge by. It would take {MIN_TRADES}: about {times} "
            "times as many bars, more symbols, or a higher min_trades."
        )
    if permutation.planned + 1 < ONE_IN:
        return unsettled(
            f"With so few permutations no result can be significant. --permutations {ONE_IN - 1} "
            "is the least that could settle it, and the default is surer."
        )
    if permutation.p_value > LEVEL or not _is_ahead(walk):
        unnoticed = _unnoticed(permutation, walk, years)
        missed = (
            f"An edge with a yearly Sharpe ratio below {unnoticed:.1f} could have gone unnoticed."
        )
        return Verdict("no edge", [*found, missed], unnoticed)
    if permutation.corrected_p_value > LEVEL:
        more = f"--permutations {ONE_IN * attempts - 1} or " * (
            permutation.planned + 1 < ONE_IN * attempts
        )
        return unsettled(
            f"One of {attempts} attempts may do this well by chance. It would take {more}bars that "
            "no attempt has seen to settle it."
        )
    if (walk.excess_t or 0) < MIN_T:
        needed = walk.years * (MIN_T / max(walk.excess_t or 0, 0.1)) ** 2
        return unsettled(
            f"Its lead over the drift is within chance. At this rate it would take about "
            f"{needed:.2f} years out of sample to settle it, against {walk.years:.2f}."
        )
    if walk.wipeouts:
        return unsettled(
            "In the walk-forward, a trade's worst price would have wiped out the equity, so its "
            "later profit was not to be had. A smaller size or a nearer stop would settle it."
        )
    if walk.next_open_return is not None and not passes(walk):
        return unsettled(
            "Its lead over the drift rests on filling at the close that the rules have read, or on "
            "stops and targets filling at their own prices. A search without "
            'fill="close" would settle it.'
        )
    if not passes(walk):
        return unsettled(
            "Its lead over the drift rests on stops or targets filling at their own prices, which "
            "the market may have jumped over. Shorter bars would settle it."
        )
    return Verdict("edge", [*found, "That is evidence about these bars, and no promise of profit."])


def _is_ahead(walk: WalkForward) -> bool:
    return walk.total_return > max(0.0, walk.drift_return)


def _needs_the_close(walk: WalkForward) -> bool:
    return walk.next_open_return is not None and walk.next_open_return <= 0


def _about_permutations(permutation: PermutationTest, attempts: int) -> str:
    if permutation.score is None:
        return "With no defaults to start from, the search found no candidate that qualifies."
    corrected = f", or {permutation.corrected_p_value:.2g} for {attempts} attempts" * (attempts > 1)
    return (
        f"On bars with their predictability removed, {permutation.as_good or 'none'} of "
        f"{permutation.permutations} searches scored as well as on the real ones "
        f"(p = {permutation.p_value:.2g}{corrected})."
    )


def _about_walk(walk: WalkForward) -> str:
    if not walk.trades:
        return "Tuned on the past alone, it made no trade on the bars that followed."
    at_open = ""
    if walk.next_open_return is not None:
        at_open = f" Filled at the next open, it returned {walk.next_open_return:+,.1%}."
    return (
        f"Tuned on the past alone, it returned {walk.total_return:+,.1%} after costs in "
        f"{walk.trades:,} trade{'s' * (walk.trades > 1)}, where the market's drift would have "
        f"given {walk.drift_return:+,.1%} at the same exposure.{at_open}"
    )


def _unnoticed(permutation: PermutationTest, walk: WalkForward, years: float) -> float:
    """The true Sharpe ratio that would pass both tests even if tuning added nothing to it.

    A measured yearly ratio has a standard error of about one over the root of the years.
    """
    permuted = [sharpe for sharpe in permutation.lucky_sharpes if sharpe is not None]
    bar = (z := _NORMAL.inv_cdf(1 - LEVEL)) / math.sqrt(years)
    if permuted:
        spread = statistics.stdev(permuted) if len(permuted) > 1 else 0.0
        bar = max(bar, statistics.fmean(permuted) + z * spread)
    highest = math.ceil(10 * max(permuted, default=0.0)) / 10  # rounded up, as one decimal is shown
    return max(bar + _POWER / math.sqrt(years), (MIN_T + _POWER) / math.sqrt(walk.years), highest)
