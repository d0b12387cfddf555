"""Earlier looks: what stored runs on the same bars have seen and tried. See docs/validation.md."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backtest.window import Window
from ohlcv.candles import Candles
from ohlcv.support.notices import notify
from optimizer.holdout import Part
from optimizer.run import holdout_warnings
from optimizer.storage.fingerprint import Recognizer, sample_closes
from optimizer.storage.reading import StoredRun
from optimizer.study import Study
from optimizer.validation.earlier import (
    Attempt,
    EarlierRun,
    EarlierSeries,
    Span,
    aim_of,
    read_earlier,
    read_one,
)
from optimizer.validation.range_union import widen
from optimizer.validation.seeds import seeds_tried
from strategy.rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class Looks:
    runs: tuple[Path, ...]  # the other stored runs on overlapping bars of the same series
    holdout_looks: int  # this run's included. 0 if it holds no bars out
    attempts: int  # this one included
    widest: Rules
    other_seeds: int = 0  # how many of the attempts were only a validation with another seed
    widened: Mapping[str, str] = field(default_factory=dict)  # by gene, the range in words
    trained_on_holdout: int = 0  # how many of the looks were searches of those bars
    trained_share: float = 0.0  # the most of the hold-out that one of them searched
    cut_short: tuple[str, ...] = ()  # genes that `widest` cannot give all that was tried
    unread: tuple[Path, ...] = ()  # damaged or newer runs

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": [str(run) for run in self.runs],
            "holdout_looks": self.holdout_looks,
            "trained_on_holdout": self.trained_on_holdout,
            "trained_share": self.trained_share,
            "attempts": self.attempts,
            "other_seeds": self.other_seeds,
            "widened": dict(self.widened),
            "cut_short": list(self.cut_short),
            "unread": [str(run) for run in self.unread],
        }

    def sentences(self) -> list[str]:
        said = [f"{_count(len(self.runs), 'other stored run')} used these bars."]
        if notice := self.holdout_notice():
            said.append(notice)
        if self.widened:
            ranges = "; ".join(f"{name} is {words}" for name, words in self.widened.items())
            said.append(
                "Other runs of these rules had other ranges, so the luck test and the folds search "
                f"them all: {ranges}."
            )
        if self.cut_short:
            said.append(
                f"Not every value that was tried for {', '.join(self.cut_short)} is possible with "
                "these rules and bars, so the tests leave some out and may be too kind."
            )
        if self.attempts > 1:
            said.append(
                f"This is one of {self.attempts:,} attempts that differ in rules, timeframe, seed "
                f"or objective, so the p-value is multiplied by {self.attempts:,}."
            )
        if self.other_seeds:
            said.append(
                f"Each other seed of a validation is an attempt, which adds {self.other_seeds:,}."
            )
        return [*said, "Attempts made elsewhere cannot be counted."]

    def holdout_notice(self) -> str | None:
        return _holdout_notice(self.holdout_looks, self.trained_on_holdout, self.trained_share)


def looks_at(
    study: Study,
    folder: Path | None,
    runs_dir: str | os.PathLike[str] | None,
    seed: int | None = None,
) -> Looks:
    """The looks among the runs beside `folder`, and those in `runs_dir`."""
    places = [folder.resolve().parent] if folder else []
    places += [Path(runs_dir).expanduser().resolve()] if runs_dir else []
    return find_looks(study, list(dict.fromkeys(places)), folder, seed)


def stored_warnings(run: StoredRun, beside: Sequence[EarlierRun] | None = None) -> list[str]:
    """Why a finished run's held-out figures are no fresh test. It needs neither bars nor code.

    Format 1 did not store the looks, so they are counted among the earlier runs `beside` it.
    """
    said = holdout_warnings(run.notices)
    if run.record["format"] > 1 or not run.holdout or not (own := read_one(run.folder)):
        return said
    folder = run.folder.resolve()
    looks, trained = 1, []
    for other in read_earlier([folder.parent], None)[0] if beside is None else beside:
        if other.created <= own.created and other.folder.resolve() != folder:
            pairs = [(a.held, b) for a in own.series for b in other.series if a.is_like(b)]
            if share := max((_share(held, b.train) for held, b in pairs), default=0):
                trained.append(share)
            looks += bool(share or any(_share(held, b.held) for held, b in pairs))
    return [*said, *filter(None, [_holdout_notice(looks, len(trained), max(trained, default=0))])]


def find_looks(
    study: Study, folders: Iterable[Path], own: Path | None, seed: int | None = None
) -> Looks:
    """Each of `folders` holds runs' folders. `own` is the study's, if it is stored.

    `seed` is that of the validation which asks.
    """
    stored, unread = read_earlier(folders, own)
    symbols = [_Symbol(part) for part in study.parts.values()]
    runs, looks, trained = [], 0, []
    for run in stored:
        try:
            pairs = [(one, other) for one in symbols for other in run.series if one.meets(other)]
        except (TypeError, ValueError, OverflowError):  # its sample is damaged
            unread.append(run.folder)
            continue
        if not pairs:
            continue
        runs.append(run)
        if share := max(one.held_share(other.train) for one, other in pairs):
            trained.append(share)
        looks += bool(share or any(one.held_share(other.held) for one, other in pairs))
    if unread:
        notify(_explain_unread(unread))

    rules, bar_length = study.rules, symbols[0].candles.bar_length
    # Under another Python, the rules have another digest than this run and its like stored.
    digest = record.attempt.digest if own and (record := read_one(own)) else rules.digest
    attempt = Attempt(digest, bar_length, study.seed, aim_of(study.options.to_dict()))
    alike = (run for run in runs if run.attempt.digest in (digest, rules.digest))
    used = dict.fromkeys((gene, run.attempt.bar_length) for run in alike for gene in run.genes)
    # Three bars must be left to train on.
    widest, cut_short = widen(rules, used, min(p.train.last for p in study.parts.values()) - 2)
    seeds = {
        attempt: set(seeds_tried(own) if own else ()) | ({seed} if seed is not None else set())
    }
    for run in runs:
        seeds.setdefault(run.attempt, set()).update(run.seeds)
    other_seeds = sum(len(tried) - 1 for tried in seeds.values() if tried)
    return Looks(
        runs=tuple(run.folder for run in runs),
        holdout_looks=looks + any(symbol.held for symbol in symbols),
        attempts=len(seeds) + other_seeds,
        other_seeds=other_seeds,
        widest=widest,
        widened={g.name: g.describe() for g in widest.genes if g != rules.domains[g.name]},
        trained_on_holdout=len(trained),
        trained_share=max(trained, default=0.0),
        cut_short=cut_short,
        unread=tuple(unread),
    )


def share_trained_on(parts: Iterable[Part], series: Sequence[EarlierSeries]) -> float:
    """The most of any part's hold-out that one of these series was searched on."""
    shares = [0.0]
    for one in map(_Symbol, parts):
        for other in series:
            with suppress(TypeError, ValueError, OverflowError):  # its sample is damaged
                shares.append(one.held_share(other.train) * one.meets(other))
    return max(shares)


def series_of(part: Part) -> EarlierSeries:
    """As a stored run would describe it."""
    candles = part.candles
    return EarlierSeries(
        source=candles.source,
        fingerprint=candles.fingerprint,
        bar_length=candles.bar_length,
        sample=sample_closes(candles),
        train=_span(candles, part.train),
        held=_span(candles, part.held) if part.held else None,
    )


class _Symbol:
    """One of the study's series, to hold those of stored runs against."""

    def __init__(self, part: Part) -> None:
        self.candles = part.candles
        self.held = _span(part.candles, part.held) if part.held else None
        self._used = _span(part.candles, Window(part.train.first, (part.held or part.train).last))
        self._recognizer = Recognizer(part.candles)
        self._known: dict[str, bool | None] = {}  # by fingerprint

    def meets(self, other: EarlierSeries) -> bool:
        """Whether the other run used some of the bars that the study does."""
        if not self._used.shared(Span(other.train.start, (other.held or other.train).end)):
            return False
        if not other.sample:
            return self._is_named(other) or other.fingerprint == self.candles.fingerprint
        if other.fingerprint not in self._known:
            self._known[other.fingerprint] = self._recognizer.knows(other.sample, other.bar_length)
        known = self._known[other.fingerprint]
        return self._is_named(other) if known is None else known

    def held_share(self, span: Span | None) -> float:
        return _share(self.held, span)

    def _is_named(self, other: EarlierSeries) -> bool:
        return other.source == self.candles.source != Candles.source  # the default names nothing


def _holdout_notice(looks: int, trained: int, share: float) -> str | None:
    if looks < 2:
        return None
    text = (
        f"The held-out bars have been seen {looks:,} times, this run included, so they are no "
        "longer a fresh test."
    )
    if not trained:
        return text
    percent, most = math.ceil(round(100 * share, 6)), "up to " if trained > 1 else ""
    return (
        f"{text} {_count(trained, 'run')} trained on {most}{percent}% of them, which is worse than "
        "a look."
    )


def _share(held: Span | None, span: Span | None) -> float:
    return held.shared(span) / (held.end - held.start) if held and span else 0.0


def _span(candles: Candles, window: Window) -> Span:
    first, last = int(candles.times[window.first]), int(candles.times[window.last])
    return Span(first, last + candles.bar_length)


def _explain_unread(folders: Sequence[Path]) -> str:
    more = f" and {len(folders) - 1:,} more" if len(folders) > 1 else ""
    return (
        f"The count of earlier looks leaves out {folders[0]}{more}: damaged, unreadable or from a "
        "newer evobt. Restore or remove what is damaged, or upgrade evobt."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}s" if number > 1 else f"{'One' if number else 'No'} {noun}"
