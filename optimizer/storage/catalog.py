"""Stored runs listed and compared, as plain data that JSON can hold. No code of theirs is run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from backtest.metrics import METRICS
from ohlcv.support.errors import InputError
from optimizer.options import SearchOptions
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import PLAN, RUN, whole_entries
from optimizer.storage.format import NewerFormatError, format_written
from optimizer.storage.holdout_reuse import read_runs, stored_warnings
from optimizer.storage.schema import RunRecord, damaged_record, read_plan, read_run
from optimizer.storage.tables import extension_of
from optimizer.storage.verdicts import (
    broken_since,
    inherited_verdict,
    member_verdicts,
    stored_verdict,
)
from optimizer.storage.writing import scores_of

Pairs = dict[str, list[Any]]  # by name, the values of the two runs
POOLED = "pooled_"  # before the name of a metric, for that of several symbols' trades together


def list_runs(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """`describe_run` of each run in a folder, or of the folder if it is one. The newest is last."""
    home = Path(folder).expanduser()
    if own := describe_run(home):
        return [own]
    return describe_runs(whole_entries(home), home) if home.exists() else []


def describe_runs(folders: Iterable[Path], home: Path) -> list[dict[str, Any]]:
    """Of those of `home`'s folders that hold a run. The newest is last."""
    beside = read_runs([home])[0]
    found = filter(None, (describe_run(folder, beside) for folder in folders))
    return sorted(found, key=lambda run: (run["created"] or "", run["name"]))


def describe_run(folder: Path, beside: Sequence[RunRecord] | None = None) -> dict[str, Any] | None:
    """None if the folder holds no run. Whatever is wrong with one is its `problem`, never an error.

    `state` is running, interrupted, finished, damaged or newer. Scores are the first objective's.
    """
    entry: dict[str, Any] = {
        "run": str(folder),
        "name": Path(os.path.abspath(folder)).name,  # noqa: PTH100 (a link keeps its own name)
        "state": "damaged",
        **dict.fromkeys(("created", "strategy", "objective", "seed", "evaluations")),
        "data": [],
        **dict.fromkeys(("train_score", "holdout_score", "verdict", "problem", "extending_to")),
        **dict.fromkeys(("inherited_verdict", "broken_at")),
        "member_verdicts": {},
        "holdout_warnings": [],
    }
    try:
        if (state := state_of(folder)) is None:
            return None
        finished = state.state == "finished"
        written = (folder / (RUN if finished else PLAN)).stat().st_mtime
        entry["created"] = format_written(written)
        if finished:
            entry |= _identity(run := read_run(folder)) | _outcome(run, beside)
        else:
            entry |= _identity(read_plan(folder))
            entry |= {"evaluations": state.evaluations, "train_score": state.best}
    except NewerFormatError as error:
        return entry | {"state": "newer", "problem": str(error)}
    except InputError as error:
        with suppress(InputError):
            entry |= _identity(read_plan(folder))
        return entry | {"problem": str(error)}
    except OSError as error:
        return entry | {"problem": str(damaged_record(folder / RUN, str(error.strerror)))}
    return entry | {"state": state.state}


def compare_runs(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> dict[str, Any]:
    """What differs between two finished runs, and their winners and figures, as pairs."""
    runs = [read_run(first), read_run(second)]
    a, b = map(_aspects, runs)
    differences = {
        part: {name: pair for name, pair in _pairs(a[part], b[part]).items() if pair[0] != pair[1]}
        for part in ("data", "strategy", "settings")
    }
    ours, theirs = (set(run.names) for run in runs)
    if ours != theirs and any(run.universe or run.is_portfolio for run in runs):
        differences["data"]["unshared symbols"] = [sorted(ours - theirs), sorted(theirs - ours)]
    caveats = []
    if differences["data"].keys() - {"source"}:
        caveats.append("The runs differ in their bars or windows, so their figures are not alike.")
    if all(run.holdout for run in runs):
        caveats.append(
            "To choose between runs by their out-of-sample figures uses the hold-out up."
        )
    caveats += [f"{run.folder.name}: {text}" for run in runs for text in stored_warnings(run)]
    return {
        "runs": [describe_run(run.folder) for run in runs],
        "differences": differences,
        **{part: _pairs(a[part], b[part]) for part in ("params", "train", "holdout")},
        "caveats": caveats,
    }


def _identity(run: RunRecord) -> dict[str, Any]:
    return {
        "created": run.created,
        "strategy": run.rules.name,
        "data": _sources(run),
        "objective": run.objective_names[0],
        "seed": run.seed,
    }


def _sources(run: RunRecord) -> list[str]:
    if run.universe and not run.is_portfolio:
        return [run.universe.spec]
    return [each.source for each in run.each_symbol]


def _outcome(run: RunRecord, beside: Sequence[RunRecord] | None) -> dict[str, Any]:
    return {
        "evaluations": run.evaluations,
        "train_score": _score(run, "train"),
        "holdout_score": _score(run, "holdout") if run.holdout else None,
        "verdict": stored_verdict(run.folder),
        "inherited_verdict": inherited_verdict(run),
        "broken_at": broken_since(run),
        "member_verdicts": member_verdicts(run.folder),
        "holdout_warnings": stored_warnings(run, beside),
        "extending_to": extension_of(run),
    }


def _score(run: RunRecord, window: str) -> float | None:
    objective = run.objective_names[0]
    if objective not in METRICS:  # the user's function, which is not called
        score = run.formula.score if run.formula and window == "train" else None
        return score[0] if isinstance(score, list) else score
    options = SearchOptions(
        objective=objective, combine=run.settings.combine or SearchOptions.combine
    )
    return scores_of(options, [each.figures()[window]["metrics"] for each in run.each_symbol])[0]


def _aspects(run: RunRecord) -> dict[str, Mapping[str, Any]]:
    bars = [each.bars for each in run.each_symbol]
    aspects: dict[str, Mapping[str, Any]] = {
        "data": {
            "source": _sources(run),
            **{k: [getattr(each, k) for each in bars] for k in ("rows", "fingerprint")},
            "warmup": run.bars.warmup if run.is_portfolio else None,
            "timeframe": run.bars.timeframe,
            "options": run.data_options,
            "train": list(run.train),
            "holdout": run.holdout and list(run.holdout),
        },
        "strategy": {
            "name": run.rules.name,
            "rules": run.rules.digest,
            "constraints": run.rules.constraints,
            **{f"gene {name}": gene.to_dict() for name, gene in run.rules.genes.items()},
        },
        "settings": {
            "seed": run.seed,
            **{name: value for name, value in run.settings.to_dict().items() if name != "genes"},
            "precision": run.precision,
            "evobt": run.versions.get("evobt"),
        },
        "params": run.params,
    }
    for window, figures in (("train", run.train_figures), ("holdout", run.holdout_figures)):
        pooled = {POOLED + name: value for name, value in figures.pooled.items()} if figures else {}
        aspects[window] = {**figures.metrics, **pooled} if figures else {}
    return aspects


def _pairs(a: Mapping[str, Any], b: Mapping[str, Any]) -> Pairs:
    return {name: [a.get(name), b.get(name)] for name in {**a, **b}}
