"""The correction for multiple testing: what stored runs on the same bars have seen and tried."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ohlcv.panel import each_symbol, traded_symbols
from optimizer.options import SearchOptions
from optimizer.storage.bars import instant_of
from optimizer.storage.folder import RUN
from optimizer.storage.holdout_reuse import HoldoutReuse, find_overlap
from optimizer.storage.schema import RunRecord
from optimizer.storage.verdicts import Draw, draws_tried, stored_verdict
from optimizer.study import Study
from optimizer.validation.range_union import widen
from strategy.rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class MultipleTesting:
    """It is stored as a validation's `looks`."""

    runs: tuple[Path, ...]  # the other stored runs on overlapping bars of the same series
    reuse: HoldoutReuse
    attempts: int  # the hypotheses that were tested, this one included
    other_seeds: (
        int  # how many of the attempts were only a validation with another seed or schedule
    )
    retries: int  # and how many were a refit's, or the run's that it repeats, and gave no `edge`
    widest: Rules  # with the ranges of all runs of these rules
    widened: Mapping[str, str]  # by gene, the range in words
    cut_short: tuple[str, ...]  # genes that `widest` cannot give all that was tried
    unread: tuple[Path, ...]  # damaged or newer runs

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": [str(run) for run in self.runs],
            "holdout_looks": self.reuse.uses,
            "trained_on_holdout": len(self.reuse.trained_shares),
            "trained_share": max(self.reuse.trained_shares, default=0.0),
            "attempts": self.attempts,
            "other_seeds": self.other_seeds,
            "retries": self.retries,
            "widened": dict(self.widened),
            "cut_short": list(self.cut_short),
            "unread": [str(run) for run in self.unread],
            "sentences": self.sentences(),
        }

    def sentences(self) -> list[str]:
        count = {0: "No", 1: "One"}.get(len(self.runs), f"{len(self.runs):,}")
        said = [f"{count} other stored run{'s' * (len(self.runs) > 1)} used these bars."]
        if notice := self.reuse.notice():
            said.append(notice)
        if self.widened:
            ranges = "; ".join(f"{name} is {words}" for name, words in self.widened.items())
            said.append(
                "Other runs of these rules had other ranges, so the permutation test and the "
                f"folds use them all: {ranges}."
            )
        if self.cut_short:
            said.append(
                f"Not every value that was tried for {', '.join(self.cut_short)} is possible with "
                "these rules and bars, so the tests leave some out and may be too kind."
            )
        if self.attempts > 1:
            said.append(
                f"This is one of {self.attempts:,} attempts that differ in rules, symbols, "
                f"timeframe, seed or objective, so the p-value is multiplied by {self.attempts:,}."
            )
        if self.other_seeds:
            said.append(
                "Each other seed or refit schedule of a validation is an attempt, which adds "
                f"{self.other_seeds:,}."
            )
        if self.retries:
            said.append(
                "Refits are one attempt. But to validate them until one gives `edge` is to try "
                f"again, so each that was validated and did not is counted, which adds "
                f"{self.retries:,}."
            )
        return [*said, "Attempts made elsewhere cannot be counted."]


def count_attempts(
    study: Study, folders: Iterable[Path], own: Path | None, draw: Draw | None = None
) -> MultipleTesting:
    """Each of `folders` holds runs' folders. `own` is the study's, if it is stored.

    `draw` is that of the validation which asks.
    """
    if study.refit:  # wherever a refit is put, the attempts that led to it count
        folders = [*folders, *(Path(study.refit[key]).parent for key in ("of", "first"))]
    runs, reuse, unread = find_overlap(study.parts.values(), folders, own)
    rules, bar_length = study.rules, next(iter(study.symbols.values())).bar_length
    # Under another Python, the rules have another digest than this run and its like stored.
    record = RunRecord.read_if_valid(own / RUN) if own else None
    digest = record.rules.digest if record else rules.digest
    used = dict.fromkeys(
        (gene.domain(name), run.bar_length)
        for run in runs
        if run.rules.digest in (digest, rules.digest)
        for name, gene in run.rules.genes.items()
    )
    # Three bars must be left to train on: in a portfolio, of its longest symbol.
    bars = min(max(map(len, each_symbol(part.seen))) for part in study.parts.values())
    widest, cut_short = widen(rules, used, bars - 3)

    ours = _attempt(digest, bar_length, study.seed, study.options.to_dict(), None)
    draws = {ours: (draws_tried(own) if own else set()) | ({draw} if draw else set())}
    failed = set()  # the first and last bar of this attempt's runs that were validated in vain
    for run in runs:
        settings, symbols = run.settings.to_dict(), _other_symbols(run, study)
        attempt = _attempt(run.rules.digest, run.bar_length, run.seed, settings, symbols)
        draws.setdefault(attempt, set()).update(tried := draws_tried(run.folder))
        related = attempt == ours and (study.refit or run.refit)
        if related and tried and stored_verdict(run.folder) != "edge":
            failed.add((instant_of(run.bars.first), instant_of(run.end)))
    other_seeds = sum(len(tried) - 1 for tried in draws.values() if tried)
    retries = len(failed - {_extent(study)})
    return MultipleTesting(
        runs=tuple(run.folder for run in runs),
        reuse=reuse,
        attempts=len(draws) + other_seeds + retries,
        other_seeds=other_seeds,
        retries=retries,
        widest=widest,
        widened={g.name: g.describe() for g in widest.genes if g != rules.domains[g.name]},
        cut_short=cut_short,
        unread=tuple(unread),
    )


def _extent(study: Study) -> tuple[int, int]:
    parts = list(study.parts.values())
    last = max(int(part.candles.times[part.whole.last]) for part in parts)
    return int(parts[0].candles.times[0]), last


def _other_symbols(run: RunRecord, study: Study) -> frozenset[str] | None:
    """A run's symbols, unless they are the study's. A lone one has been known by its prices."""
    ours = traded_symbols(study.symbols)
    prints = {bars.fingerprint for bars in run.traded}
    same = len(ours) == len(run.traded) and (
        len(ours) == 1
        or set(run.names) == set(ours)
        or prints == {each.fingerprint for each in ours.values()}
    )
    return None if same else frozenset(run.names or (bars.source for bars in run.traded))


def _attempt(
    digest: str, bar_length: int, seed: int, settings: Mapping[str, Any], symbols: object
) -> object:
    """Searches that agree in all of this are one attempt, whatever their ranges."""
    require, combine = settings.get("require", ()), settings.get("combine", SearchOptions.combine)
    ranking = str(settings["objective"]), settings["min_trades"], frozenset(require), combine
    return digest, bar_length, seed, ranking, symbols
