"""The results beside a run.json, read back and checked against it, and how far they reach."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from ohlcv.support.errors import InputError
from optimizer.pareto import FILE as FRONT
from optimizer.pareto import read_front
from optimizer.storage.folder import PLAN
from optimizer.storage.format import DAMAGE, damaged_result, unseal
from optimizer.storage.reading import StoredRun

BEST, HISTORY, TRIALS = "best.json", "history.csv", "trials.parquet"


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
    with _reading(path := folder / BEST):
        if not isinstance(json.loads(content := path.read_bytes())["params"], dict):
            raise ValueError
    return content


def result_size(folder: Path, evaluations: int | None = None) -> tuple[int, int] | None:
    """The generations and evaluations of the stored result, if either table can still be read."""
    with suppress(InputError):
        history = read_history(folder, evaluations)
        return len(history), int(history["evaluations"].iloc[-1])
    with suppress(InputError):
        trials = read_trials(folder, evaluations)
        return int(trials["generation"].max()), len(trials)
    return None


def generations_made(run: StoredRun) -> int | None:
    """None if the search ended early, and both tables are lost."""
    if run.record["ended"] == "generations":
        return int(run.record["settings"]["generations"])
    size = result_size(run.folder, run.record["evaluations"])
    return size[0] if size else None


def extension_of(run: StoredRun) -> int | None:
    """The new total of generations, if the run is being extended, or that was broken off."""
    with suppress(*DAMAGE):
        asked, ended = unseal(run.folder / PLAN)["settings"], run.record["ended"]
        can_go_on = ended == "generations" or (ended == "time_limit" and not asked["time_limit"])
        if can_go_on and asked["generations"] > (generations_made(run) or 0):
            return int(asked["generations"])
    return None


def damaged_files(run: StoredRun) -> Iterator[str]:
    """The results that are missing or cannot be read."""
    folder, evaluations = run.folder, run.record["evaluations"]
    readers: dict[str, Callable[[], object]] = {
        BEST: lambda: read_best(folder),
        HISTORY: lambda: read_history(folder, evaluations),
        TRIALS: lambda: read_trials(folder, evaluations),
        FRONT: lambda: read_front(folder, run.record),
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
    except (*DAMAGE, NotImplementedError):  # pyarrow takes some damage for a feature that it lacks
        raise damaged_result(path) from None
