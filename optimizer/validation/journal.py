"""The searches that validations of a run have finished, so that none is done twice.

Each is a line of JSON, with a key for all that decides its outcome, and a checksum. A line that a
crash tore, or that is damaged, is passed over, and its search is done again.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from ohlcv.support.notices import notify
from optimizer.storage.writing import constraint_digests
from optimizer.study import Study
from optimizer.validation.searches import OpenSearcher, Outcome, Searcher, SearchTask

JOURNAL = "searches.jsonl"


class Journal:
    """An `OpenSearcher` round another. Whoever uses it holds the run's lock."""

    def __init__(self, folder: Path, inner: OpenSearcher, *, version: str, precision: str) -> None:
        self._path = folder / JOURNAL
        self._inner = inner
        self._setting = [version, precision]
        self._known = _read(self._path)
        self._writable = True

    @contextmanager
    def __call__(self, study: Study) -> Iterator[Searcher]:
        common = _digest([self._setting, _describe(study)])
        with ExitStack() as opened:

            @cache
            def inner() -> Searcher:  # no worker starts while the journal has the answers
                return opened.enter_context(self._inner(study))

            def searcher(tasks: Sequence[SearchTask]) -> Generator[Outcome, None, None]:
                keyed = [(_digest([common, asdict(task)]), task) for task in tasks]
                missing = {key: task for key, task in keyed if key not in self._known}
                fresh = None
                with ExitStack() as running:
                    for key, _ in keyed:
                        if key not in self._known:
                            if fresh is None:
                                fresh = inner()(list(missing.values()))
                                running.enter_context(closing(fresh))
                            self._keep(key, next(fresh))
                        yield self._known[key]

            yield searcher

    def _keep(self, key: str, outcome: Outcome) -> None:
        self._known[key] = outcome
        if not self._writable:
            return
        entry = {"key": key, "outcome": asdict(outcome)}
        try:
            _append(self._path, json.dumps(entry | {"checksum": _digest(entry)}))
        except OSError as error:
            self._writable = False
            notify(
                f"Cannot write {self._path}: {error.strerror}. The validation goes on, but if it "
                "is interrupted, its searches from here on are lost."
            )


def _describe(study: Study) -> dict[str, Any]:
    return {
        "rules": study.rules.digest,
        "genes": [asdict(gene) for gene in study.rules.genes],
        "constraints": constraint_digests(study.rules),
        "options": study.options.to_dict(),
        "costs": study.costs.in_force() | {"capital": study.costs.capital},
        "bars": [each.key for each in study.symbols.values()],
    }


def _digest(document: object) -> str:
    text = json.dumps(document, sort_keys=True, default=lambda number: number.item())  # NumPy's
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _append(path: Path, line: str) -> None:
    with path.open("a+b") as file:
        torn = False
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            torn = file.read(1) != b"\n"
        file.write(b"\n" * torn + line.encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path) -> dict[str, Outcome]:
    try:
        lines = path.read_bytes().splitlines()
    except OSError:
        return {}
    known = {}
    for line in lines:
        with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
            entry = json.loads(line)
            if entry.pop("checksum") == _digest(entry):
                found = Outcome(**entry["outcome"])
                winner = None if found.winner is None else tuple(found.winner)
                known[entry["key"]] = replace(found, winner=winner)
    return known
