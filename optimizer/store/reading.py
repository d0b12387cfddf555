"""A stored run, read back and checked. Damage is named, with its file and field."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from backtest.costs import Costs
from backtest.window import moment_span
from features.domain import Param
from ohlcv.candles import Candles
from ohlcv.clock import parse_duration
from ohlcv.errors import InputError
from ohlcv.options import DataOptions
from optimizer.store.folder import PLAN
from optimizer.store.format import NewerFormatError, decode_json, unseal
from optimizer.store.locking import is_locked
from strategy.rules import Rules

T = TypeVar("T")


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
        return _parse(decode_json(content, path), path.parent)


def read_plan(folder: Path) -> StoredRun:
    """What a run was asked, whether it is finished or not. It has no `params`."""
    with _naming_damage(folder / PLAN):
        return _parse(unseal(folder / PLAN), folder)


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
    stored: dict[str, Any] = {}
    for name, default in Costs().to_dict().items():
        unset = default is None and _find(document, f"settings.{name}") is None
        stored[name] = None if unset else _number(document, f"settings.{name}")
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
    options = _field(document, "data.options", dict)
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
