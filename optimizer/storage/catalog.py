"""Stored runs listed and compared, as plain data that JSON can hold. No code of theirs is run."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from backtest.metrics import METRICS
from ohlcv.support.errors import InputError
from optimizer.options import SearchOptions
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import PLAN
from optimizer.storage.format import DAMAGE, FORMAT, cause_of
from optimizer.storage.reading import StoredRun, damaged_record, read_run
from optimizer.storage.tables import extension_of
from optimizer.storage.writing import scores_of
from optimizer.validation.earlier import EarlierRun, read_earlier
from optimizer.validation.multiple_testing import stored_warnings
from optimizer.validation.storage import member_verdicts, stored_verdict

Pairs = dict[str, list[Any]]  # by name, the values of the two runs
POOLED = "pooled_"  # before the name of a metric, for that of several symbols' trades together


def list_runs(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """`describe_run` of each run in a folder, or of the folder if it is one. The newest is last."""
    home = Path(folder).expanduser()
    if own := describe_run(home):
        return [own]
    if not home.exists():
        return []
    entries = (entry for entry in home.iterdir() if not entry.name.startswith(".partial"))
    return describe_runs(entries, home)


def describe_runs(folders: Iterable[Path], home: Path) -> list[dict[str, Any]]:
    """Of those of `home`'s folders that hold a run. The newest is last."""
    beside = read_earlier([home], None)[0]
    found = filter(None, (describe_run(folder, beside) for folder in folders))
    return sorted(found, key=lambda run: (run["created"] or "", run["name"]))


def describe_run(folder: Path, beside: Sequence[EarlierRun] | None = None) -> dict[str, Any] | None:
    """None if the folder holds no run. Whatever is wrong with one is its `problem`, never an error.

    `state` is running, interrupted, finished, damaged or newer. The scores are of the first aim.
    """
    entry: dict[str, Any] = {
        "run": str(folder),
        "name": Path(os.path.abspath(folder)).name,  # noqa: PTH100 (a link keeps its own name)
        "state": "damaged",
        **dict.fromkeys(("created", "strategy", "objective", "seed", "evaluations")),
        "data": [],
        **dict.fromkeys(("train_score", "holdout_score", "verdict", "problem", "extending_to")),
        "member_verdicts": {},
        "holdout_warnings": [],
    }
    try:
        with _reading(folder / "run.json"):
            if (state := state_of(folder)) is None:
                return None
            finished = state.state == "finished"
            path = folder / ("run.json" if finished else PLAN)
            written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            entry["created"] = f"{written:%Y-%m-%dT%H:%M:%SZ}"
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT:
                problem = f"{path} has format {record['format']}. Upgrade evobt to read it."
                return entry | {"state": "newer", "problem": problem}
            entry |= _identity(record)
            if finished:
                entry |= _outcome(read_run(folder), beside)
            else:
                entry |= {"evaluations": state.evaluations, "train_score": state.best}
    except InputError as error:
        return entry | {"problem": str(error)}
    return entry | {"state": state.state}


def compare_runs(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> dict[str, Any]:
    """What differs between two finished runs, and their winners and figures, as pairs."""
    runs = [read_run(first), read_run(second)]
    a, b = map(_aspects, runs)
    differences = {
        part: {name: pair for name, pair in _pairs(a[part], b[part]).items() if pair[0] != pair[1]}
        for part in ("data", "strategy", "settings")
    }
    caveats = []
    if differences["data"].keys() - {"source"}:
        caveats.append("The runs differ in their bars or windows, so their figures are not alike.")
    if all(run.holdout for run in runs):
        caveats.append("To choose between runs by their held-out figures uses the hold-out up.")
    caveats += [f"{run.folder.name}: {text}" for run in runs for text in stored_warnings(run)]
    return {
        "runs": [describe_run(run.folder) for run in runs],
        "differences": differences,
        **{part: _pairs(a[part], b[part]) for part in ("params", "train", "holdout")},
        "caveats": caveats,
    }


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        raise damaged_record(
            path if path.exists() else path.with_name(PLAN), cause_of(error)
        ) from None


def _identity(record: Mapping[str, Any]) -> dict[str, Any]:
    objective = record["settings"]["objective"]
    return {
        "created": str(record["created"]),
        "strategy": str(record["strategy"]["name"]),
        "data": [str(each["data"]["source"]) for each in _symbols(record)],
        "objective": str(objective[0] if isinstance(objective, list) else objective),
        "seed": int(record["seed"]),
    }


def _outcome(run: StoredRun, beside: Sequence[EarlierRun] | None) -> dict[str, Any]:
    return {
        "evaluations": int(run.record["evaluations"]),
        "train_score": _score(run, "train"),
        "holdout_score": _score(run, "holdout") if run.holdout else None,
        "verdict": stored_verdict(run.folder),
        "member_verdicts": member_verdicts(run.folder),
        "holdout_warnings": stored_warnings(run, beside),
        "extending_to": extension_of(run),
    }


def _score(run: StoredRun, window: str) -> float | None:
    objective = _identity(run.record)["objective"]
    if objective not in METRICS:  # the user's function, which is not called
        score = run.record["formula"]["score"] if window == "train" else None
        return _finite(score[0] if isinstance(score, list) else score)
    options = SearchOptions(objective=objective, combine=run.combine or SearchOptions.combine)
    figures = [each[window]["metrics"] for each in _symbols(run.record)]
    return _finite(scores_of(options, figures)[0])


def _aspects(run: StoredRun) -> dict[str, Mapping[str, Any]]:
    record = run.record
    with _reading(run.folder / "run.json"):
        data, strategy = [each["data"] for each in _symbols(record)], record["strategy"]
        settings = {name: value for name, value in record["settings"].items() if name != "genes"}
        aspects: dict[str, Mapping[str, Any]] = {
            "data": {
                **{key: [each[key] for each in data] for key in ("source", "rows", "fingerprint")},
                "timeframe": record["data"]["timeframe"],
                "options": dict(run.data_options),
                "train": list(run.train),
                "holdout": run.holdout and list(run.holdout),
            },
            "strategy": {
                "name": run.strategy_name,
                "rules": run.digest,
                "constraints": strategy["constraints"],
                **{f"gene {name}": gene for name, gene in strategy["genes"].items()},
            },
            "settings": {
                "seed": run.seed,
                **settings,
                "precision": record["precision"],
                "evobt": record["versions"]["evobt"],
            },
            "params": run.params,
        }
        for window in ("train", "holdout"):
            figures = record[window] or {}
            pooled = {POOLED + name: value for name, value in figures.get("pooled", {}).items()}
            metrics = figures.get("metrics", {}) | pooled
            aspects[window] = {name: _finite(value) for name, value in metrics.items()}
        json.dumps(aspects, allow_nan=False)
    return aspects


def _symbols(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return list((record.get("symbols") or {"": record}).values())


def _pairs(a: Mapping[str, Any], b: Mapping[str, Any]) -> Pairs:
    return {name: [a.get(name), b.get(name)] for name in {**a, **b}}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
