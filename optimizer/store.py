"""The files of a run's folder. They are JSON, CSV and Parquet, so opening one runs no code."""

from __future__ import annotations

import json
import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from backtest.costs import Costs
from backtest.metrics import METRICS
from backtest.window import Window, moment_span
from features.domain import Domain, Param
from ohlcv.candles import Candles
from ohlcv.clock import format_duration, format_instant, parse_duration
from ohlcv.errors import InputError
from ohlcv.options import DataOptions
from optimizer.folder import PLAN
from optimizer.front import FILE as FRONT
from optimizer.locking import is_locked
from optimizer.options import SearchOptions, list_aims
from optimizer.run import Run
from optimizer.sample import sample_closes
from optimizer.splitting import Part
from strategy.loader import Loaded
from strategy.rules import Rules

FORMAT = 1

T = TypeVar("T")


class NewerFormatError(InputError):
    def __init__(self, path: Path, version: int) -> None:
        super().__init__(
            f"{path} has format {version}, and this evobt reads only up to {FORMAT}. Upgrade evobt."
        )


@dataclass(frozen=True)
class Origin:
    """What a run was made from. A spec is None where it came from memory, not from a name."""

    rules: Rules
    strategy_spec: str | None
    symbols: Mapping[str, Candles]
    data_specs: Mapping[str, str | None]  # by symbol
    version: str  # evobt's
    other_specs: Mapping[str, str | None] = field(default_factory=dict)  # by second symbol


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a search's result."""

    strategy: Loaded
    origin: Origin
    parts: Mapping[str, Part]  # by symbol
    options: SearchOptions
    seed: int
    costs: Costs
    genes: Mapping[str, str]  # the ranges that were set
    notices: tuple[str, ...]  # given before the search began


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
    member: int | None = None  # of the front, if `params` are not the winner's

    def has_data(self, candles: Candles) -> bool:
        """Whether these are the run's bars. Bars that were only appended are no change."""
        return candles.head(self.rows).fingerprint == self.fingerprint

    def symbol(self, name: str, candles: Candles) -> StoredSymbol | None:
        """Which of the run's several symbols this is: by its bars, or else by its name."""
        same = (symbol for symbol in self.symbols.values() if symbol.has_data(candles))
        return next(same, self.symbols.get(name))

    def has_rules(self, rules: Rules) -> bool:
        return rules.digest == self.digest


def run_files(run: Run, origin: Origin) -> dict[str, bytes]:
    """What a finished run adds to its folder, in the order of writing."""
    # What the winner was found on travels with it, for when the file is copied out of its run.
    summary, kept = run.to_dict(), ("data", "simulated", *run.train.costs.to_dict(), "params")
    best = {"format": FORMAT, "strategy": origin.rules.name, **{key: summary[key] for key in kept}}
    files = {
        "best.json": encode_json(best),
        "history.csv": run.history.to_csv(lineterminator="\n").encode(),
        "trials.parquet": run.trials.to_parquet(),
        **({FRONT: encode_json(run.front.to_dict())} if run.front else {}),
        "run.json": encode_json(_describe(run, origin)),  # last, because it marks a whole run
    }
    return files


def encode_plan(plan: Plan) -> bytes:
    """In the shape of run.json, with no results."""
    origin, options = plan.origin, plan.options
    each = {
        name: {
            "data": _describe_data(origin, name),
            "train": _describe_window(part.candles, part.train),
            "holdout": part.held and _describe_window(part.candles, part.held),
        }
        for name, part in plan.parts.items()
    }
    first, specs = next(iter(each.values())), objective_spec(options)
    return seal(
        {
            "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "versions": {"evobt": origin.version},
            "strategy": _describe_strategy(origin),
            **first,
            "settings": options.to_dict() | plan.costs.to_dict() | {"genes": dict(plan.genes)},
            "objectives": specs if isinstance(specs, list) else [specs],
            "seed": plan.seed,
            "params": {},
            "notices": plan.notices,
            **({"symbols": each} if len(each) > 1 else {}),
        }
    )


def read_run(folder: str | os.PathLike[str]) -> StoredRun:
    """A finished run."""
    path = Path(folder).expanduser() / "run.json"
    try:
        content = path.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.with_name(PLAN).exists():
            state = "was interrupted, so it has no winner yet. Finish it with"
            if is_locked(path.parent):
                state = "is still running, so it has no winner yet. Wait, or if it is stopped, use"
            raise InputError(f"The run in {folder} {state}: evobt resume {folder}") from None
        raise InputError(
            f"{folder} is not a run's folder: cannot read {path} ({error.strerror}). Name a "
            "folder that optimize wrote."
        ) from None
    with _naming_damage(path):
        return _parse(_decode(content, path), path.parent)


def read_plan(folder: Path) -> StoredRun:
    """What a run was asked, whether it is finished or not. It has no `params`."""
    with _naming_damage(folder / PLAN):
        return _parse(unseal(folder / PLAN), folder)


def seal(document: Mapping[str, Any]) -> bytes:
    """As JSON, with the format and a checksum."""
    whole = {"format": FORMAT, **document}
    return encode_json(whole | {"sha256": _checksum(whole)})


def unseal(path: Path) -> dict[str, Any]:
    """A ValueError if it is damaged."""
    document = _decode(path.read_bytes(), path)
    if document.get("sha256") != _checksum({k: v for k, v in document.items() if k != "sha256"}):
        raise ValueError("its checksum is wrong")
    return document


def _checksum(document: Mapping[str, Any]) -> str:
    return sha256(json.dumps(document).encode()).hexdigest()


def _decode(content: bytes, path: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(content)
    version = _field(document, "format", int)
    if version < 1:
        raise ValueError(f"there is no format {version}")
    if version > FORMAT:
        raise NewerFormatError(path, version)
    return document


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except NewerFormatError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged: {str(error).rstrip('.')}. Restore it, or run the search again."
        ) from None


def constraint_digests(rules: Rules) -> list[str]:
    return sorted(constraint.node.digest.hex() for constraint in rules.constraints)


def scores_of(options: SearchOptions, figures: Sequence[Mapping[str, Any]]) -> list[float | None]:
    """The score in each aim of one candidate with these metrics on each symbol."""
    metrics = np.array([[[each[name] for name in METRICS]] for each in figures], dtype=np.float64)
    scores = options.aims.scores(metrics).ravel().tolist()
    return [None if math.isnan(score) else score for score in scores]


def objective_spec(options: SearchOptions) -> str | list[str | None] | None:
    """What loads the objective from any folder, or a list with that for each of several."""

    def spec(aim: object) -> str | None:
        if not isinstance(aim, str):
            return None
        file, _, function = aim.rpartition(":")
        return f"{Path(file).expanduser().resolve()}:{function}" if file else aim

    specs = [spec(aim) for aim in list_aims(options.objective)]
    return specs if specs[1:] else specs[0]


def _describe(run: Run, origin: Origin) -> dict[str, Any]:
    summary = run.to_dict()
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
        "strategy": _describe_strategy(origin),
        "data": first if all(origin.data_specs.values()) else first | {"spec": None},
        "settings": settings | run.train.costs.to_dict(),
        **({"formula": _describe_formula(run)} if {*run.options.aim_names} - {*METRICS} else {}),
        **{key: summary[key] for key in (*kept, *results)},
        **({"symbols": each} if each else {}),
    }


def _describe_formula(run: Run) -> dict[str, Any]:
    """What loads the user's objective from any folder, and a score by which a change shows."""
    results = run.train.symbols.values() or [run.train]
    scores = scores_of(run.options, [each.metrics for each in results])
    return {"spec": objective_spec(run.options), "score": scores if scores[1:] else scores[0]}


def _describe_strategy(origin: Origin) -> dict[str, Any]:
    rules = origin.rules
    return {
        "name": rules.name,
        "spec": origin.strategy_spec,
        "digest": rules.digest,
        "genes": {gene.name: _describe_gene(gene) for gene in rules.genes},
        "constraints": constraint_digests(rules),
    }


def _describe_window(candles: Candles, window: Window) -> dict[str, str]:
    return dict(zip(("from", "to"), window.bounds(candles), strict=True))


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
    engines = {"torch", "triton"} if engine == "triton" else {engine}  # torch makes its tables
    for name in sorted({"deap", "numba", "numpy", "pandas", *engines}):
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
