"""Which stored runs used the same bars, and so whether a hold-out has been seen before."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ohlcv.candles import Candles
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.holdout import Part
from optimizer.run import holdout_warnings
from optimizer.storage.bars import instant_of
from optimizer.storage.fingerprint import SeriesMatcher
from optimizer.storage.folder import RUN
from optimizer.storage.format import read_document
from optimizer.storage.schema import RunRecord, SymbolRecord


class _Span(NamedTuple):
    """From the open of one bar to the close of another."""

    start: int
    end: int

    def share_in(self, other: _Span | None) -> float:
        shared = min(self.end, other.end) - max(self.start, other.start) if other else 0
        return max(0, shared) / (self.end - self.start)


class _Spans(NamedTuple):
    train: _Span
    held: _Span | None

    @classmethod
    def of(cls, bar_length: int, train: tuple[str, str], held: tuple[str, str] | None) -> _Spans:
        def span(first: str, last: str) -> _Span:
            return _Span(instant_of(first), instant_of(last) + bar_length)

        return cls(span(*train), span(*held) if held else None)

    @property
    def whole(self) -> _Span:
        return _Span(self.train.start, (self.held or self.train).end)


@dataclass(frozen=True)
class HoldoutReuse:
    uses: int  # the runs that have seen the held-out bars, this one included. 0 with no hold-out
    trained_shares: tuple[float, ...]  # of the hold-out, for each run that was trained on any

    def notice(self) -> str | None:
        if self.uses < 2:
            return None
        text = (
            f"The held-out bars have been seen {self.uses:,} times, this run included, so they "
            "are no longer a fresh test."
        )
        if not (count := len(self.trained_shares)):
            return text
        percent = math.ceil(round(100 * max(self.trained_shares), 6))
        runs = f"{count:,} runs trained on up to" if count > 1 else "One run trained on"
        return f"{text} {runs} {percent}% of them, which is worse than a look."


class Overlap(NamedTuple):
    runs: list[RunRecord]  # the other stored runs on overlapping bars of the same series
    reuse: HoldoutReuse
    unread: list[Path]  # damaged or newer runs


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
    symbols = list(map(_Symbol, parts))
    matched = [(run, pairs) for run in stored if (pairs := _pairs(symbols, run.each_symbol))]
    reuse = _count([pairs for _, pairs in matched], any(each.spans.held for each in symbols))
    return Overlap([run for run, _ in matched], reuse, unread)


def share_trained_on(parts: Iterable[Part], others: Sequence[SymbolRecord]) -> float:
    """The most of any part's hold-out that one of these others was searched on."""
    return max(_count([_pairs(list(map(_Symbol, parts)), others)]).trained_shares, default=0.0)


def stored_warnings(run: RunRecord, beside: Sequence[RunRecord] | None = None) -> list[str]:
    """Why a finished run's held-out figures are no fresh test. It needs neither bars nor code.

    Format 1 did not store the reuse, so it is counted among the earlier runs `beside` this one.
    """
    said = holdout_warnings(run.notices)
    if run.format > 1 or not run.holdout:
        return said
    folder = run.folder.resolve()
    pairs = [
        [(_spans(a), _spans(b)) for a in run.each_symbol for b in other.each_symbol if _alike(a, b)]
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


class _Symbol:
    """One of a study's series, to compare those of stored runs with."""

    def __init__(self, part: Part) -> None:
        candles, train, held = part
        self.spans = _Spans.of(
            candles.bar_length, train.bounds(candles), held.bounds(candles) if held else None
        )
        self._candles, self._matcher = candles, SeriesMatcher(candles)
        self._known: dict[str, bool | None] = {}  # by fingerprint

    def overlaps(self, other: SymbolRecord) -> bool:
        """Whether the other run used some of the bars that the study does."""
        if not self.spans.whole.share_in(_spans(other).whole):
            return False
        bars = other.bars
        named = bars.source == self._candles.source != Candles.source  # the default names nothing
        if not bars.sample:
            return named or bars.fingerprint == self._candles.fingerprint
        if bars.fingerprint not in self._known:
            self._known[bars.fingerprint] = self._matcher.matches(bars.sample, other.bar_length)
        known = self._known[bars.fingerprint]
        return named if known is None else known


def _pairs(
    symbols: Sequence[_Symbol], others: Sequence[SymbolRecord]
) -> list[tuple[_Spans, _Spans]]:
    return [(a.spans, _spans(b)) for a in symbols for b in others if a.overlaps(b)]


def _count(runs: Iterable[list[tuple[_Spans, _Spans]]], holds_out: bool = True) -> HoldoutReuse:
    """Each other run is given as its own spans beside ours, for each series that both used."""
    uses, shares = int(holds_out), []
    for pairs in runs:
        held = [(ours.held, theirs) for ours, theirs in pairs if ours.held]
        if share := max((span.share_in(theirs.train) for span, theirs in held), default=0):
            shares.append(share)
        uses += bool(share or any(span.share_in(theirs.held) for span, theirs in held))
    return HoldoutReuse(uses, tuple(shares))


def _spans(symbol: SymbolRecord) -> _Spans:
    return _Spans.of(symbol.bar_length, symbol.train, symbol.holdout)


def _alike(one: SymbolRecord, other: SymbolRecord) -> bool:
    """Whether both are of one series, as far as their records alone can tell."""
    ours, theirs = one.bars.sample, other.bars.sample
    shared = ours.keys() & theirs.keys()
    same = sum(ours[time] == theirs[time] for time in shared)
    if len(shared) > 1:  # since one may be of a bar that was unfinished
        return 2 * same >= len(shared)
    return bool(same) or one.source == other.source != "DataFrame"


def _run_folders(folders: Iterable[Path], unread: list[Path]) -> Iterator[Path]:
    for folder in folders:
        try:
            entries = sorted(folder.expanduser().iterdir(), key=os.fspath)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            unread.append(folder)
        else:
            yield from (entry for entry in entries if not entry.name.startswith(".partial"))


def _identity(path: Path) -> object:
    """The same by whatever path or link a file is reached. Some drives have no inodes."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
