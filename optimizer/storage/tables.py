"""The results beside a run.json, read back and checked against it, and how far they reach."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from features.genes.domain import Param
from ohlcv.support.errors import InputError
from ohlcv.support.files import read_text
from optimizer.pareto import Front, Member, pick_member
from optimizer.storage.folder import PLAN
from optimizer.storage.format import Record, damaged_result, unseal
from optimizer.storage.schema import RunRecord, read_run

BEST, FRONT, HISTORY, TRIALS = "best.json", "front.json", "history.csv", "trials.parquet"


class _BestRecord(Record):
    params: dict[str, Any]


@dataclass(frozen=True)
class ParamsFile:
    """A run's best.json, or any JSON file like it that a user names."""

    path: Path
    document: Mapping[str, Any]

    @property
    def params(self) -> dict[str, object]:
        return dict(self.document["params"])

    def count(self, name: str, least: int) -> int | None:
        """A whole number beside the parameters, as a portfolio's file has."""
        value = self.document.get(name)
        if value is None or (type(value) is int and value >= least):
            return value
        raise InputError(
            f"In {self.path}, {name} must be a whole number from {least} up, but it is "
            f"{json.dumps(value)[:60]}. Correct it, or remove it."
        )

    def run(self) -> RunRecord | None:
        """The run whose winner this file holds, unless it was copied out of that run, or edited."""
        with suppress(InputError):
            run = read_run(self.path.parent)
            if run.params == self.params:
                return run
        return None


class _MemberRecord(Record):
    member: int
    scores: list[float]
    trades: int
    params: dict[str, Param]
    rule: str | None = None


class _FrontRecord(Record):
    aims: list[str]
    winner: int
    members: list[_MemberRecord]


def read_history(folder: Path, evaluations: int | None = None) -> pd.DataFrame:
    """With `evaluations`, it must be of a run that made so many."""
    with _reading(path := folder / HISTORY):
        history = pd.read_csv(path, index_col="generation", dtype=float).rename(index=int)
        made = history[["evaluations", "qualified", "best", "median"]].iloc[-1]["evaluations"]
        if evaluations not in (None, made) or history.index[-1] != len(history):
            raise ValueError
    return history


def read_trials(folder: Path, evaluations: int | None = None) -> pd.DataFrame:
    """Likewise."""
    with _reading(path := folder / TRIALS):
        trials = pd.read_parquet(path, page_checksum_verification=True)
        if evaluations not in (None, len(trials)) or "generation" not in trials:
            raise ValueError
    return trials


def read_best(folder: Path) -> bytes:
    """Its parameters are not held against the winner's, since users edit them."""
    if _BestRecord.read_if_valid(path := folder / BEST) is None:
        raise damaged_result(path)
    return path.read_bytes()


def read_params(path: Path) -> ParamsFile:
    remedy = 'Give a run\'s best.json, or a file like {"params": {"window": 50}}.'
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}. {remedy}") from None
    if not isinstance(document, dict) or not isinstance(document.get("params"), dict):
        raise InputError(f'{path} has no "params" object. {remedy}')
    return ParamsFile(path, document)


def read_front(run: RunRecord) -> Front | None:
    """None if the run had one objective."""
    if isinstance(run.settings.objective, str):
        return None
    if (stored := _FrontRecord.read_if_valid(path := run.folder / FRONT)) is None:
        raise damaged_result(path)
    members = tuple(
        Member(
            number=each.member,
            params=each.params,
            scores=(*each.scores,),
            trades=each.trades,
            rule=each.rule,
        )
        for each in stored.members
    )
    whole = all(
        (each.number, len(each.scores), each.params.keys())
        == (number, len(stored.aims), run.winner.keys())
        for number, each in enumerate(members, 1)
    )
    if not whole or (stored.winner, run.winner) not in [(m.number, m.params) for m in members]:
        raise damaged_result(path)
    return Front(aims=tuple(stored.aims), winner=stored.winner, members=members)


def stored_member(run: RunRecord, number: int | None) -> RunRecord:
    """The run with the `params` of this member of its front. Its figures are still the winner's."""
    if number is None or (member := pick_member(read_front(run), number)) is None:
        return run
    notices = [text for text in run.notices if text not in run.winner_notices]
    return run.model_copy(update={"params": member.params, "member": number, "notices": notices})


def result_size(folder: Path, evaluations: int | None = None) -> tuple[int, int] | None:
    """The generations and evaluations of the stored result, if either table can still be read."""
    with suppress(InputError):
        history = read_history(folder, evaluations)
        return len(history), int(history["evaluations"].iloc[-1])
    with suppress(InputError):
        trials = read_trials(folder, evaluations)
        return int(trials["generation"].max()), len(trials)
    return None


def generations_made(run: RunRecord) -> int | None:
    """None if the search ended early, and both tables are lost."""
    if run.ended == "generations":
        return run.settings.generations
    size = result_size(run.folder, run.evaluations)
    return size[0] if size else None


def extension_of(run: RunRecord) -> int | None:
    """The new total of generations, if the run is being extended, or that was broken off."""
    with suppress(InputError):
        asked, ended = RunRecord.parse(unseal(run.folder / PLAN)).settings, run.ended
        can_go_on = ended == "generations" or (ended == "time_limit" and not asked.time_limit)
        if can_go_on and asked.generations > (generations_made(run) or 0):
            return asked.generations
    return None


def damaged_files(run: RunRecord) -> Iterator[str]:
    """The results that are missing or cannot be read."""
    folder, evaluations = run.folder, run.evaluations
    readers: dict[str, Callable[[], object]] = {
        BEST: lambda: read_best(folder),
        HISTORY: lambda: read_history(folder, evaluations),
        TRIALS: lambda: read_trials(folder, evaluations),
        FRONT: lambda: read_front(run),
    }
    for name, read in readers.items():
        try:
            read()
        except InputError:
            yield name


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception:  # pandas and pyarrow raise errors of many kinds for a damaged file
        raise damaged_result(path) from None
