"""The rule that turns evidence into one word, and the sentences that explain it."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from optimizer.validation.permutation import PermutationTest
from optimizer.validation.walk_forward import WalkForward

Word: TypeAlias = Literal["edge", "no edge", "inconclusive"]

RULE = 2  # a stored verdict has this number. The first searched again on scrambled bars
# Below 5%, since returns are not quite symmetric and the test then leans a little to `edge`.
LEVEL = 0.04
FEWEST_PERMUTATIONS = 19  # of which none may be as good
PROMISING = 0.2  # a p-value that proves nothing, but is worth more bars
MIN_TRADES = 20  # in the walk-forward, for either `edge` or `no edge`
BAD_PRINTS = 0.5  # the share of the walk-forward's profit at which it rests on them
CONFIDENCE = 0.9

_NORMAL = statistics.NormalDist()
_POWER = _NORMAL.inv_cdf(0.8)  # more bars should settle it four times in five
_WIDER = 1.2  # than a standard error, since the winner is not the folds' own
# Half an interval, in standard errors.
_MARGIN = _WIDER * _NORMAL.inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Expectation:
    """The yearly Sharpe ratio to expect of the winner, after costs."""

    value: float
    low: float
    high: float
    confidence: float = CONFIDENCE


class Verdict(NamedTuple):
    word: Word
    reasons: list[str]
    unnoticed_sharpe: float | None = None  # of the largest edge that `no edge` could have missed
    expected_sharpe: Expectation | None = None
    more_years: float | None = None  # that would settle an edge which is not proven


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


def expect(walk: WalkForward) -> Expectation | None:
    """From the walk-forward, whose returns no choice has seen."""
    if walk.sharpe is None or walk.trades < MIN_TRADES // 2:
        return None
    margin = _MARGIN * (1 / math.sqrt(walk.years))
    return Expectation(shrunk(walk.sharpe, walk.years), walk.sharpe - margin, walk.sharpe + margin)


def shrunk(sharpe: float, years: float) -> float:
    """Towards zero, by the share of it that noise would explain (James and Stein)."""
    error = 1 / math.sqrt(years)
    return (1 - (error / max(abs(sharpe), error)) ** 2) * sharpe + 0.0


def sharpe_error(years: float) -> float:
    """How far a winner's true Sharpe ratio tends to lie from one of so many years out of sample."""
    return _WIDER / math.sqrt(years)


def judge(test: PermutationTest, walk: WalkForward, *, attempts: int, symbols: int = 1) -> Verdict:
    expected = None if _rests_on_bad_prints(walk) else expect(walk)
    found = [_about_permutations(test, attempts), _about_walk(walk)]
    if expected:
        found.append(
            f"Expect a Sharpe ratio of {expected.value:z.1f} from here ({CONFIDENCE:.0%} interval: "
            f"{expected.low:z.1f} to {expected.high:z.1f}), if the market stays as it was."
        )

    def verdict(word: Word, why: str, unnoticed: float | None = None) -> Verdict:
        return Verdict(word, [*found, why], unnoticed, expected)

    if test.score is None:
        return verdict("inconclusive", "More bars or looser rules would settle it.")
    if test.planned < FEWEST_PERMUTATIONS:
        return verdict(
            "inconclusive",
            "With so few permutations no result can be significant. --permutations "
            f"{FEWEST_PERMUTATIONS} is the least that could settle it, and the default is surer.",
        )
    significant = _is_significant(test.p_value, test)
    if _rests_on_bad_prints(walk):
        return verdict("inconclusive" if significant else "no edge", _about_bad_prints(walk))
    if walk.trades < MIN_TRADES:
        times = math.ceil(10 * MIN_TRADES / max(walk.trades, 1)) / 10
        return verdict(
            "inconclusive",
            f"That is too few trades to judge by. It would take {MIN_TRADES}: about "
            f"{times if times < 2 else math.ceil(times):g} times as many bars, more symbols, or a "
            "higher min_trades.",
        )
    if significant and (doubt := _doubt(test, walk, attempts)):
        return verdict("inconclusive", doubt)
    if significant:
        return verdict("edge", "That is evidence about these bars, and no promise of profit.")
    if test.p_value <= PROMISING and _is_ahead(walk) and test.walk_t > 0:
        more = _more_needed(test, attempts)
        return verdict(
            "inconclusive",
            f"An edge is not proven, and not ruled out. At this rate it would take about "
            f"{more * test.years:.2g} more years of bars to settle it, or "
            f"{math.ceil(more * symbols):,} more unrelated symbol{'s' * (more * symbols > 1)}.",
        )._replace(more_years=more * test.years)
    unnoticed = math.ceil(10 * (max(test.walk_t, 0) + _MARGIN) / math.sqrt(walk.years)) / 10
    return verdict(
        "no edge",
        f"An edge that adds {unnoticed:.1f} or more to the drift's Sharpe ratio is ruled out. A "
        "smaller one could have gone unnoticed.",
        unnoticed,
    )


def _is_significant(p_value: float, test: PermutationTest) -> bool:
    return p_value <= (LEVEL if test.as_good else 1 / (FEWEST_PERMUTATIONS + 1))


def _is_ahead(walk: WalkForward) -> bool:
    return walk.total_return > max(0.0, walk.drift_return)


def _rests_on_bad_prints(walk: WalkForward) -> bool:
    return (walk.bad_print_share or 0) >= BAD_PRINTS


def _doubt(test: PermutationTest, walk: WalkForward, attempts: int) -> str | None:
    """Why a significant test is still no edge that could be traded."""
    if not _is_significant(test.corrected_p_value, test):
        fewest = (FEWEST_PERMUTATIONS + 1) * attempts - 1
        more = f"--permutations {fewest} or " * (test.planned < fewest)
        return (
            f"One of {attempts} attempts may do this well by chance. It would take {more}bars that "
            "no attempt has seen to settle it."
        )
    if not _is_ahead(walk):
        return (
            "The rules do better than luck, but tuning them did not both make money and beat the "
            "drift. More bars or fewer parameters would settle it."
        )
    if walk.wipeouts:
        return (
            "In the walk-forward, a trade's worst price would have wiped out the equity, so its "
            "later profit was not to be had. A smaller size or a nearer stop would settle it."
        )
    if walk.next_open_return is not None and walk.next_open_return <= 0:
        return (
            "Its profit rests on filling at the close that the rules have read. A search without "
            'fill="close" would settle it.'
        )
    if test.walk_t <= 0:
        return (
            "Its lead over the drift rests on a few wild bars, or on fills inside bars at prices "
            "that the market may have jumped over. More or shorter bars would settle it."
        )
    return None


def _more_needed(test: PermutationTest, attempts: int) -> float:
    """As a multiple of the bars so far. Evidence grows with the root of their number."""
    wanted = _NORMAL.inv_cdf(1 - LEVEL / attempts) + _POWER
    return (wanted / _NORMAL.inv_cdf(1 - test.p_value)) ** 2 - 1


def _about_permutations(test: PermutationTest, attempts: int) -> str:
    if test.score is None:
        return "None of the candidates that were tried made a trade, so there is no evidence."
    corrected = f", or {test.corrected_p_value:.2g} for {attempts} attempts" * (attempts > 1)
    return (
        f"Permutation test: luck did as well in {test.as_good or 'none'} of "
        f"{test.permutations:,} tries (p = {test.p_value:.2g}{corrected})."
    )


def _about_walk(walk: WalkForward) -> str:
    if not walk.trades:
        return "Walk-forward: it made no trade out-of-sample."
    at_open = ""
    if walk.next_open_return is not None:
        at_open = f" Filled at the next open, it returned {walk.next_open_return:+,.1%}."
    return (
        f"Walk-forward: out-of-sample it returned {walk.total_return:+,.1%} after costs in "
        f"{walk.trades:,} trade{'s' * (walk.trades > 1)}, where the market's drift would have "
        f"given {walk.drift_return:+,.1%} at the same exposure.{at_open}"
    )


def _about_bad_prints(walk: WalkForward) -> str:
    share = min(walk.bad_print_share or 0, 1)
    return (
        f"{share:.0%} of that profit comes from fills at bad prints, the first at "
        f"{walk.first_bad_print}. `evobt inspect` lists them. Mend the bars, and search again."
    )
