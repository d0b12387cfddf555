"""Which stored runs used the same bars, and so whether a hold-out has been seen before."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from ohlcv.candles import Candles
from ohlcv.panel import each_symbol
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import parse_timeframe
from optimizer.holdout import Part
from optimizer.storage.bars import BarsRecord, instant_of
from optimizer.storage.fingerprint import Samples, SeriesMatcher
from optimizer.storage.folder import RUN, whole_entries
from optimizer.storage.format import read_document
from optimizer.storage.schema import RunRecord, SymbolRecord
from optimizer.summary import holdout_warnings


class _Span(NamedTuple):
    """From the open of one bar to the close of another."""

    start: int
    end: int

    def share_in(self, other: _Span | None) -> float:
        shared = min(self.end, other.end) - max(self.start, other.start) if other else 0
        return max(0, shared) / (self.end - self.start)

    def within(self, other: _Span) -> _Span | None:
        start, end = max(self.start, other.start), min(self.end, other.end)
        return _Span(start, end) if start < end else None


class _Spans(NamedTuple):
    train: _Span | None  # a portfolio's symbol may have no bars in either window
    held: _Span | None

    @classmethod
    def of(cls, bar_length: int, train: tuple[str, str], held: tuple[str, str] | None) -> _Spans:
        def span(first: str, last: str) -> _Span:
            return _Span(instant_of(first), instant_of(last) + bar_length)

        return cls(span(*train), span(*held) if held else None)

    def within(self, bars: _Span) -> _Spans:
        return _Spans(*(span and span.within(bars) for span in self))

    def meets(self, other: _Spans) -> bool:
        return any(ours.share_in(theirs) for ours in self if ours for theirs in other)


class _Used(NamedTuple):
    """The bars of one symbol that a stored run traded, alone or in a portfolio."""

    bars: BarsRecord
    spans: _Spans


_Pairs: TypeAlias = list[tuple[_Spans, _Spans]]  # ours and another run's, for each series of both


@dataclass(frozen=True)
class HoldoutReuse:
    uses: int  # the runs that have seen the held-out bars, this one included. 0 with no hold-out
    trained_shares: tuple[float, ...]  # of the hold-out, for each run that was trained on any

    def notice(self) -> str | None:
        if self.uses < 2:
            return None
        text = (
            f"The out-of-sample bars have been seen {self.uses:,} times, this run included, so "
            "they are no longer a fresh test."
        )
        if not (count := len(self.trained_shares)):
            return text
        share = format_share(max(self.trained_shares))
        runs = f"{count:,} runs trained on up to" if count > 1 else "One run trained on"
        return f"{text} {runs} {share} of them, which is worse than a look."


class Overlap(NamedTuple):
    runs: list[RunRecord]  # the other stored runs on overlapping bars of the same series
    reuse: HoldoutReuse
    unread: list[Path]  # damaged or newer runs


def format_share(share: float) -> str:
    """Rounded up, so that a hold-out which was trained on at all never reads as 0%."""
    return f"{math.ceil(round(100 * share, 6))}%"


def folders_around(folder: Path | None, runs_dir: str | os.PathLike[str] | None) -> list[Path]:
    """Where other runs are looked for: beside this one, and in `runs_dir`."""
    places = [folder.resolve().parent] if folder else []
    places += [Path(runs_dir).expanduser().resolve()] if runs_dir else []
    return list(dict.fromkeys(places))


def find_overlap(parts: Iterable[Part], folders: Iterable[Path], own: Path | None) -> Overlap:
    """Each of `folders` holds runs' folders. `own` is left out."""
    stored, unread = read_runs(folders, own)
    if unread:
        more = f" and {len(unread) - 1:,} more" if len(unread) > 1 else ""
        notify(
            f"The count of earlier looks leaves out {unread[0]}{more}: damaged, unreadable or from "
            "a newer evobt. Restore or remove what is damaged, or upgrade evobt."
        )
    parts = list(parts)
    pairs = _pairs(parts, [run.each_symbol for run in stored])
    runs = [run for run, shared in zip(stored, pairs, strict=True) if shared]
    return Overlap(runs, _count(pairs, any(part.held for part in parts)), unread)


def share_trained_on(parts: Iterable[Part], others: Sequence[SymbolRecord]) -> float:
    """The most of any part's hold-out that one of these others was searched on."""
    return max(_count(_pairs(parts, [others])).trained_shares, default=0.0)


def stored_warnings(run: RunRecord, beside: Sequence[RunRecord] | None = None) -> list[str]:
    """Why a finished run's held-out figures are no fresh test. It needs neither bars nor code.

    Format 1 did not store the reuse, so it is counted among the earlier runs `beside` this one.
    """
    said = holdout_warnings(run.notices)
    if run.format > 1 or not run.holdout:
        return said
    folder = run.folder.resolve()
    ours = _used(run.each_symbol)
    pairs = [
        [
            (a.spans, b.spans)
            for b in _used(other.each_symbol)
            for a in ours
            if _alike(a.bars, b.bars)
        ]
        for other in (read_runs([folder.parent])[0] if beside is None else beside)
        if other.created <= run.created and other.folder.resolve() != folder
    ]
    return [*said, *filter(None, [_count(pairs).notice()])]


def read_runs(
    folders: Iterable[Path], own: Path | None = None
) -> tuple[list[RunRecord], list[Path]]:
    """The runs in these folders, each once and without `own`, and those that cannot be read.

    Their files are not looked for, and their results need not be whole.
    """
    runs: list[RunRecord] = []
    unread: list[Path] = []
    seen = set()
    if own is not None:
        with suppress(OSError):
            seen.add(_identity(own.expanduser() / RUN))
    for folder in _run_folders(folders, unread):
        try:
            if (identity := _identity(path := folder / RUN)) not in seen:
                seen.add(identity)
                runs.append(RunRecord.parse(read_document(path) | {"folder": folder}))
        except (FileNotFoundError, NotADirectoryError):
            continue  # it is no run
        except (OSError, InputError):
            unread.append(folder)
    return runs, list(dict.fromkeys(unread))


def _pairs(parts: Iterable[Part], runs: Sequence[Sequence[SymbolRecord]]) -> list[_Pairs]:
    """For each of the runs. A series that several have used is compared once."""
    users: dict[tuple[str, str, str], list[tuple[int, _Used]]] = {}
    for number, symbols in enumerate(runs):
        for used in _used(symbols):
            key = used.bars.fingerprint, used.bars.source, used.bars.timeframe
            users.setdefault(key, []).append((number, used))
    groups = list(users.values())
    series = [group[0][1].bars for group in groups]
    samples = Samples([(bars.sample, parse_timeframe(bars.timeframe)) for bars in series])
    fingerprints, sources = (np.array([key[n] for key in users], dtype=object) for n in (0, 1))
    pairs: list[_Pairs] = [[] for _ in runs]
    for candles, ours in _traded(parts) if series else ():
        same, unsure = SeriesMatcher(candles).match_each(samples)
        named = (sources == candles.source) & (candles.source != Candles.source)  # or it has none
        for found in np.flatnonzero(
            same | (unsure & named) | (fingerprints == candles.fingerprint)
        ):
            for number, used in groups[found]:
                if ours.meets(used.spans):
                    pairs[number].append((ours, used.spans))
    return pairs


def _traded(parts: Iterable[Part]) -> Iterator[tuple[Candles, _Spans]]:
    for candles, train, held in parts:
        length = candles.bar_length
        spans = _Spans.of(length, train.bounds(candles), held.bounds(candles) if held else None)
        for each in each_symbol(candles):
            yield each, spans.within(_Span(int(each.times[0]), int(each.times[-1]) + length))


def _used(symbols: Iterable[SymbolRecord]) -> list[_Used]:
    used = []
    for symbol in symbols:
        length = symbol.bar_length
        spans = _Spans.of(length, symbol.train, symbol.holdout)
        for bars in symbol.bars.members.values():
            own = _Span(instant_of(bars.first), instant_of(bars.last) + length)
            used.append(_Used(bars, spans.within(own)))
        if not symbol.bars.members:
            used.append(_Used(symbol.bars, spans))
    return used


def _count(runs: Iterable[_Pairs], holds_out: bool = True) -> HoldoutReuse:
    """Another run is one look, however many symbols it shares."""
    uses, shares = int(holds_out), []
    for pairs in runs:
        held = [(ours.held, theirs) for ours, theirs in pairs if ours.held]
        if share := max((span.share_in(theirs.train) for span, theirs in held), default=0):
            shares.append(share)
        uses += bool(share or any(span.share_in(theirs.held) for span, theirs in held))
    return HoldoutReuse(uses, tuple(shares))


def _alike(one: BarsRecord, other: BarsRecord) -> bool:
    """Whether both are of one series, as far as their records alone can tell."""
    ours, theirs = one.sample, other.sample
    shared = ours.keys() & theirs.keys()
    same = sum(ours[time] == theirs[time] for time in shared)
    if len(shared) > 1:  # since one may be of a bar that was unfinished
        return 2 * same >= len(shared)
    return bool(same) or one.source == other.source != Candles.source


def _run_folders(folders: Iterable[Path], unread: list[Path]) -> Iterator[Path]:
    for folder in folders:
        try:
            yield from whole_entries(folder.expanduser())
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            unread.append(folder)


def _identity(path: Path) -> object:
    """The same by whatever path or link a file is reached. Some drives have no inodes."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
