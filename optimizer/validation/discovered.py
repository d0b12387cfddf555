"""What discovery changes in a verdict: on an improved strategy, and on rules that it wrote."""

from __future__ import annotations

from collections.abc import Generator, Sequence

import numpy as np

from ohlcv.candles import Floats
from optimizer.study import Study
from optimizer.validation.searches import Outcome, SearchTask
from optimizer.validation.verdict import Verdict
from optimizer.validation.walk_forward import Fold, WalkForward, walk_forward
from strategy.grammar import Origin


def beyond(returns: Floats, original: Floats) -> Floats:
    """Each row less the share of the original's returns that it holds.

    A filter that drops trades at random keeps that share of the profit, or of the loss, and so has
    nothing left. The share rests on squares alone, which no flip of a sign changes.
    """
    shares = returns @ original / (float(original @ original) or 1)
    left = returns - np.multiply.outer(shares, original)
    return np.where(np.abs(left) > 1e-9 * np.abs(returns), left, 0.0)


def judge_gain(verdict: Verdict, walk: WalkForward, study: Study, folds: Sequence[Fold]) -> Verdict:
    """An improvement is an edge only if it beat the original on the same stretches."""
    assert study.rules.grammar

    def unchanged(tasks: Sequence[SearchTask]) -> Generator[Outcome, None, None]:
        return (Outcome(tuple(study.rules.defaults.tolist()), None, None, 0, 0.0) for _ in tasks)

    before, _ = walk_forward(study, unchanged, folds, seed=0, rolling=False, report=lambda *_: None)
    now, then = walk.sharpe or 0.0, before.sharpe or 0.0
    word, (*found, why) = verdict.word, verdict.reasons
    if word == "edge" and now <= then:
        word = "inconclusive"
        why = "The conditions pick better trades, but too few to raise the Sharpe ratio."
    elif word == "no edge":  # what is ruled out is said of timing, and not of a gain
        why = "No added condition is shown to help. A small gain could have gone unnoticed."
    gain = (
        f"This verdict is on the gain over {study.rules.grammar.original}. In the walk-forward, "
        f"the added conditions took its Sharpe ratio from {then:z.1f} to {now:z.1f}."
    )
    return verdict._replace(word=word, reasons=[gain, *found, why], unnoticed_sharpe=None)


def judge_origin(verdict: Verdict, study: Study) -> Verdict:
    """Both tests take the rules as given, so neither can allow for their having been mined.

    Bars are compared by time alone, since markets move together.
    """
    spans = [p.candles.times[[p.whole.first, p.whole.last]].tolist() for p in study.parts.values()]
    for origin in study.rules.origins:
        if any(origin.overlaps(*span) for span in spans):
            return _withheld(verdict, origin)
    return verdict


def _withheld(verdict: Verdict, origin: Origin) -> Verdict:
    among = f", among {origin.backtests:,} others," if origin.backtests else ""
    run = f" ({origin.run})" if origin.run else ""
    said = (
        f"These rules were discovered{among} on the bars of {origin.data or 'a market'} from "
        f"{origin.start} to {origin.end}, so those times cannot test them, and the figures here "
        f"flatter them. Validate the discovery's own run{run}, or search only later bars (--from)."
    )
    if verdict.word == "no edge":
        return Verdict("no edge", [said, *verdict.reasons[:2]], verdict.unnoticed_sharpe)
    return Verdict("inconclusive", [said, *verdict.reasons[:2]])
