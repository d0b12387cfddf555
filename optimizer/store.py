"""The files of a run's folder. They are JSON, CSV and Parquet, so opening one runs no code."""

from __future__ import annotations

import json
import math
import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from backtest.costs import Costs
from backtest.metrics import METRICS
from backtest.window import moment_span
from features.domain import Domain, Param
from ohlcv.candles import Candles
from ohlcv.clock import format_duration, format_instant, parse_duration
from ohlcv.errors import InputError
from ohlcv.notices import collecting
from ohlcv.options import DataOptions
from optimizer.folder import write_folder
from optimizer.options import SearchOptions
from optimizer.run import Run
from optimizer.sample import sample_closes
from strategy.rules import Rules

FORMAT = 1

T = TypeVar("T")


@dataclass(frozen=True)
class Origin:
    """What a run was made from. A spec is None where it came from memory, not from a name."""

    rules: Rules
    strategy_spec: str | None
    symbols: Mapping[str, Candles]
    data_specs: Mapping[str, str | None]  # by symbol
    version: str  # evobt's
    other_specs: Mapping[str, str | None] = field(default_factory=dict)  # by second symbol


@dataclass(frozen=True, kw_only=True)
class StoredSymbol:
    """One of a run's several symbols, with its own windows."""

    data: str | None
    rows: int
    fingerprint: str
    train: tuple[str, str]
    holdout: tuple[str, str] | None

    def has_data(self, candles: Candles) -> bool:
        return candles.head(self.rows).fingerprint == self.fingerprint


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    """What it takes to replay a stored run's winner."""

    folder: Path
    strategy: str | None  # loads it from any folder; None if it was a class in memory
    strategy_name: str
    digest: str  # of the rules
    data: str | None  # loads it from any folder; None if it was a DataFrame or a ticker
    source: str  # what the user called the data
    data_options: Mapping[str, Any]  # the DataOptions that were given
    span: tuple[str, str]  # the times of the first and last bar
    bar_length: int
    rows: int
    fingerprint: str
    costs: Costs
    seed: int
    params: Mapping[str, Param]
    train: tuple[str, str]  # from and to
    holdout: tuple[str, str] | None
    others: Mapping[str, str | None]  # like `data`, for each second symbol
    symbols: Mapping[str, StoredSymbol]  # empty if there is one. Else `data` is the first's
    combine: str | None
    genes: Mapping[str, str | None]  # the ranges that were set for the search
    record: Mapping[str, Any] = field(repr=False)  # all of run.json, of which the rest is unchecked

    def has_data(self, candles: Candles) -> bool:
        """Whether these are the run's bars. Bars that were only appended are no change."""
        return candles.head(self.rows).fingerprint == self.fingerprint

    def symbol(self, name: str, candles: Candles) -> StoredSymbol | None:
        """Which of the run's several symbols this is: by its bars, or else by its name."""
        same = (symbol for symbol in self.symbols.values() if symbol.has_data(candles))
        return next(same, self.symbols.get(name))

    def has_rules(self, rules: Rules) -> bool:
        return rules.digest == self.digest


def write_run(run: Run, origin: Origin, folder: Path) -> Run:
    """Store a run, and return it with its folder."""
    # What the winner was found on travels with it, for when the file is copied out of its run.
    summary, kept = run.to_dict(), ("data", "simulated", *run.train.costs.to_dict(), "params")
    best = {"format": FORMAT, "strategy": origin.rules.name, **{key: summary[key] for key in kept}}
    files = {
        "best.json": encode_json(best),
        "history.csv": run.history.to_csv(lineterminator="\n").encode(),
        "trials.parquet": run.trials.to_parquet(),
        "run.json": encode_json(_describe(run, origin)),  # last, because it marks a whole run
    }
    try:
        with collecting() as notices:
            folder = write_folder(folder, files)
    except OSError as error:
        raise InputError(
            f"Cannot write the run to {folder}: {error.strerror or error}. Make room or name "
            f"another folder; seed {run.seed} repeats the search. Its winner was "
            f"{json.dumps(best['params'])}."
        ) from None
    return replace(run, folder=folder, notices=(*run.notices, *notices))


def read_run(folder: str | os.PathLike[str]) -> StoredRun:
    path = Path(folder).expanduser() / "run.json"
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{folder} is not a run's folder: cannot read {path} ({error.strerror}). Name a "
            "folder that optimize wrote."
        ) from None
    try:
        document = json.loads(content)
        version = _field(document, "format", int)
        if version < 1:
            raise ValueError(f"there is no format {version}")
        if version <= FORMAT:
            return _parse(document, path.parent)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged: {str(error).rstrip('.')}. Restore it, or run the search again."
        ) from None
    raise InputError(
        f"{path} has format {version}, and this evobt reads only up to {FORMAT}. Upgrade evobt."
    )


def constraint_digests(rules: Rules) -> list[str]:
    return sorted(constraint.node.digest.hex() for constraint in rules.constraints)


def score_of(options: SearchOptions, figures: Sequence[Mapping[str, Any]]) -> float | None:
    """The score of one candidate with these metrics on each symbol."""
    metrics = np.array([[[each[name] for name in METRICS]] for each in figures], dtype=np.float64)
    score = float(options.ranking.scores(metrics)[0])
    return None if math.isnan(score) else score


def _describe(run: Run, origin: Origin) -> dict[str, Any]:
    rules, summary = origin.rules, run.to_dict()
    data = {name: _describe_data(origin, name) for name in origin.symbols}
    first = next(iter(data.values()))
    each = {name: {"data": data[name], **own.results()} for name, own in run.symbols.items()}
    options = run.options.to_dict()
    usual = {name: value for name, value in options.items() if name not in ("require", "combine")}
    settings = usual | run.aims()
    kept = ("seed", *run.ran_on(), "evaluations", "exhausted", "ended", "params")
    results = ("train", "holdout", "defaults", "buy_and_hold", "notices")
    return {
        "format": FORMAT,
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "versions": _versions(origin.version, "torch" if run.fallback else run.engine),
        "strategy": {
            "name": rules.name,
            "spec": origin.strategy_spec,
            "digest": rules.digest,
            "genes": {gene.name: _describe_gene(gene) for gene in rules.genes},
            "constraints": constraint_digests(rules),
        },
        "data": first if all(origin.data_specs.values()) else first | {"spec": None},
        "settings": settings | run.train.costs.to_dict(),
        **({} if run.options.objective_name in METRICS else {"formula": _describe_formula(run)}),
        **{key: summary[key] for key in (*kept, *results)},
        **({"symbols": each} if each else {}),
    }


def _describe_formula(run: Run) -> dict[str, Any]:
    """What loads the user's objective from any folder, and a score by which a change shows."""
    objective, spec = run.options.objective, None
    if isinstance(objective, str):
        file, _, function = objective.rpartition(":")
        spec = f"{Path(file).expanduser().resolve()}:{function}"
    results = run.train.symbols.values() or [run.train]
    return {"spec": spec, "score": score_of(run.options, [each.metrics for each in results])}


def _describe_data(origin: Origin, symbol: str) -> dict[str, Any]:
    candles = origin.symbols[symbol]
    return {
        "source": candles.source,
        "spec": origin.data_specs[symbol],
        "options": dict(candles.options),
        "simulated": candles.simulated,
        "rows": len(candles),
        "timeframe": format_duration(candles.bar_length),
        "first": format_instant(candles.times[0]),
        "last": format_instant(candles.times[-1]),
        "fingerprint": candles.fingerprint,
        "sample": sample_closes(candles),
        **({"others": dict(origin.other_specs)} if origin.other_specs else {}),
    }


def _describe_gene(gene: Domain) -> dict[str, Any]:
    if gene.options:
        options = [gene.decode(index) for index in gene.spread(len(gene.options))]
        return {"options": options, "default": gene.decode(gene.default)}
    bounds = {key: gene.decode(getattr(gene, key)) for key in ("low", "high", "default")}
    return bounds | {key: value for key in ("step", "log") if (value := getattr(gene, key))}


def _versions(version: str, engine: str) -> dict[str, str]:
    versions = {"evobt": version, "python": platform.python_version()}
    for name in sorted({"deap", "numba", "numpy", "pandas", engine}):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def encode_json(document: object) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def _parse(document: object, folder: Path) -> StoredRun:
    params, settings = _field(document, "params", dict), _field(document, "settings", dict)
    if not all(isinstance(value, int | float | str) for value in params.values()):
        raise ValueError("params holds something that is not a parameter")
    return StoredRun(
        folder=folder,
        strategy=_optional(document, "strategy.spec", str),
        strategy_name=_field(document, "strategy.name", str),
        digest=_field(document, "strategy.digest", str),
        data=_optional(document, "data.spec", str),
        source=_field(document, "data.source", str),
        data_options=_data_options(document),
        span=_window(document, "data", ("first", "last")),
        bar_length=parse_duration(_field(document, "data.timeframe", str)),
        rows=_field(document, "data.rows", int),
        fingerprint=_field(document, "data.fingerprint", str),
        costs=_costs(document),
        seed=_field(document, "seed", int),
        params=params,
        train=_window(document, "train"),
        holdout=None if _find(document, "holdout") is None else _window(document, "holdout"),
        others=_texts(_field(document, "data", dict), "others"),
        symbols=_symbols(document),
        combine=_field(document, "settings.combine", str) if "combine" in settings else None,
        genes=_texts(settings, "genes"),
        record=_field({"record": document}, "record", dict),
    )


def _costs(document: object) -> Costs:
    """Older runs have only a fee and slippage, and ran as the other costs' defaults do."""
    settings, defaults = _field(document, "settings", dict), Costs().to_dict()
    stored: dict[str, Any] = {
        name: _number(document, f"settings.{name}")
        for name, default in defaults.items()
        if name in ("fee_bp", "slippage_bp") or settings.get(name, default) is not default
    }
    return Costs(**stored)


def _symbols(document: object) -> dict[str, StoredSymbol]:
    if not isinstance(document, dict) or "symbols" not in document:
        return {}
    return {
        name: StoredSymbol(
            data=_optional(each, "data.spec", str),
            rows=_field(each, "data.rows", int),
            fingerprint=_field(each, "data.fingerprint", str),
            train=_window(each, "train"),
            holdout=None if _find(each, "holdout") is None else _window(each, "holdout"),
        )
        for name, each in _field(document, "symbols", dict).items()
    }


def _texts(document: Mapping[str, object], key: str) -> dict[str, str | None]:
    """A mapping that is written only where it has entries."""
    found = _field(document, key, dict) if key in document else {}
    if not all(isinstance(text, str | None) for text in found.values()):
        raise ValueError(f"{key} cannot be {json.dumps(found)[:60]}")
    return found


def _data_options(document: object) -> dict[str, Any]:
    options = _field(document, "data", dict).get("options", {})  # older runs have none
    try:
        return DataOptions(**options).given()
    except TypeError:
        raise ValueError(f"data.options cannot be {json.dumps(options)[:60]}") from None


def _window(document: object, name: str, ends: tuple[str, str] = ("from", "to")) -> tuple[str, str]:
    start, end = (_field(document, f"{name}.{key}", str) for key in ends)
    if moment_span(start, f"{name}.{ends[0]}") > moment_span(end, f"{name}.{ends[1]}"):
        raise ValueError(f"{name} ends before it starts")
    return start, end


def _find(document: object, path: str) -> object:
    for key in path.split("."):
        if not isinstance(document, dict) or key not in document:
            raise ValueError(f"it has no {path}")
        document = document[key]
    return document


def _field(document: object, path: str, kind: type[T]) -> T:
    value = _find(document, path)
    if not isinstance(value, kind) or isinstance(value, bool):
        raise ValueError(f"{path} cannot be {json.dumps(value)[:60]}")
    return value


def _optional(document: object, path: str, kind: type[T]) -> T | None:
    return None if _find(document, path) is None else _field(document, path, kind)


def _number(document: object, path: str) -> float:
    value = _find(document, path)
    return value if isinstance(value, float) else _field(document, path, int)
