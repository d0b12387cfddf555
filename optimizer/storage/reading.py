"""A stored run, read back and checked. Damage is named, with its file and field."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from backtest.costs import Costs
from backtest.window import moment_span
from features.genes.domain import Param
from ohlcv.candles import Candles
from ohlcv.options import DataOptions
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, parse_timeframe
from optimizer.results import pool_metrics
from optimizer.storage.bars import StoredBars, StoredSeries
from optimizer.storage.folder import PLAN
from optimizer.storage.format import (
    DAMAGE,
    NewerFormatError,
    damaged_result,
    decode_json,
    resume_command,
    unseal,
)
from optimizer.storage.locking import is_locked
from optimizer.storage.paths import relocate
from strategy.rules import Rules

T = TypeVar("T")


# Format 1 kept these among its notices for good, and did not mark those about the winner.
_PASSING = re.compile(
    r"The stored verdict was of the run|.* is (missing|damaged|missing or damaged), so "
)
_OF_THE_WINNER = ("The winner was chosen on few trades", "Do not trust these figures. Inside")


@dataclass(frozen=True, kw_only=True)
class StoredSymbol:
    """A symbol of a run, with its own windows."""

    data: str | None  # loads it from any folder; None if it was a DataFrame or a ticker
    source: str  # what the user called the data
    bars: StoredBars
    train: tuple[str, str]  # from and to
    holdout: tuple[str, str] | None
    record: Mapping[str, Any] = field(repr=False)  # its part of run.json, not all of it checked

    @property
    def fingerprint(self) -> str:
        return self.bars.fingerprint

    @property
    def span(self) -> tuple[str, str]:
        """The times of the first and last bar."""
        return self.bars.traded.first, self.bars.traded.last

    def has_data(self, candles: Candles) -> bool:
        """Whether these are the run's bars, perhaps with more, or with the last completed."""
        return self.bars.restore(candles) is not None


@dataclass(frozen=True, kw_only=True)
class StoredRun(StoredSymbol):
    """What it takes to replay a stored run's winner. Its paths are those of its files today.

    With several symbols, its bars are the first's, and its windows span them all.
    """

    folder: Path
    strategy: str | None  # loads it from any folder; None if it was a class in memory
    strategy_name: str
    digest: str  # of the rules
    data_options: Mapping[str, Any]  # the DataOptions that were given
    bar_length: int
    costs: Costs
    seed: int
    params: Mapping[str, Param]
    others: Mapping[str, str | None]  # like `data`, for each second symbol
    symbols: Mapping[str, StoredSymbol]  # empty if there is one
    combine: str | None
    genes: Mapping[str, str | None]  # the ranges that were set for the search
    aim_names: tuple[str, ...]
    aim_specs: tuple[str | None, ...]  # load them from any folder; None for a function in memory
    notices: tuple[str, ...]
    winner_notices: tuple[str, ...]  # those of them that do not hold for another member
    moved: Mapping[str, str]  # for each file that was found elsewhere, where the run had it
    member: int | None = None  # of the front, if `params` are not the winner's

    def symbol(self, name: str, candles: Candles) -> StoredSymbol | None:
        """Which of the run's several symbols this is: by its bars, or else by its name."""
        named = self.symbols.get(name)
        likely = filter(None, [named, *self.symbols.values()])
        return next((symbol for symbol in likely if symbol.has_data(candles)), named)

    @property
    def store_start(self) -> int:
        """From when a store must hold its bars. One that was resampled may begin before they do."""
        return moment_span(self.train[0], "a time")[0] + self.bar_length - 1

    @property
    def store_end(self) -> int | None:
        """How far to ask a store for the run's bars, unless that could cut its last bar short."""
        last = moment_span(self.span[1], "a time")[0]
        # The store serves whole days in UTC.
        return last if self.bar_length < DAY or (self.bar_length, last % DAY) == (DAY, 0) else None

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
            resume = resume_command(path.parent)
            raise InputError(f"The run in {folder} {state}: {resume}") from None
        raise InputError(
            f"{folder} is not a run's folder: cannot read {path} ({error.strerror}). Name a "
            "folder that optimize wrote."
        ) from None
    with _naming_damage(path):
        run = _parse(decode_json(content, path), path.parent)
        _check_results(run)
        if run.symbols and run.record["format"] == 1:
            _pool_trades(run)
        return run


def read_plan(folder: Path) -> StoredRun:
    """What a run was asked, whether it is finished or not. It has no `params`."""
    with _naming_damage(folder / PLAN):
        return _parse(unseal(folder / PLAN), folder)


def damaged_record(path: Path, cause: str) -> InputError:
    """For run.json or the plan. `resume` writes either again from the other."""
    with suppress(*DAMAGE):
        if path.name == PLAN:
            decode_json(path.with_name("run.json").read_bytes(), path)
        else:
            unseal(path.with_name(PLAN))
        return damaged_result(path, cause)
    return InputError(f"{path} is damaged: {cause}. Restore it, or run the search again.")


def lasting(notices: Iterable[object]) -> tuple[str, ...]:
    """Stored notices, less those that were true only of the command that gave them."""
    return tuple(text for text in map(str, notices) if not _PASSING.match(text))


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except NewerFormatError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise damaged_record(path, cause) from None


def _parse(document: dict[str, Any], folder: Path) -> StoredRun:
    params, settings = _field(document, "params", dict), _field(document, "settings", dict)
    if not all(isinstance(value, int | float | str) for value in params.values()):
        raise ValueError("params holds something that is not a parameter")
    moved = relocate(document, folder)
    costs, (names, specs) = _costs(document), _aims(document)
    notices = lasting(_field(document, "notices", list))
    winners = [text for text in notices if text.startswith(_OF_THE_WINNER)]
    if "winner_notices" in document:
        winners = _field(document, "winner_notices", list)
    several = _field(document, "symbols", dict) if "symbols" in document else {}
    return StoredRun(
        **vars(_symbol(document)),
        folder=folder,
        strategy=_optional(document, "strategy.spec", str),
        strategy_name=_field(document, "strategy.name", str),
        digest=_field(document, "strategy.digest", str),
        data_options=_data_options(document),
        bar_length=parse_timeframe(_field(document, "data.timeframe", str)),
        costs=costs,
        seed=_field(document, "seed", int),
        params=params,
        others=_texts(_field(document, "data", dict), "others"),
        symbols={name: _symbol(each) for name, each in several.items()},
        combine=_field(document, "settings.combine", str) if "combine" in settings else None,
        genes=_texts(settings, "genes"),
        aim_names=names,
        aim_specs=specs,
        notices=notices,
        winner_notices=tuple(winners),
        moved=moved,
    )


def _check_results(run: StoredRun) -> None:
    """What is shown or checked later, and so must not fail there."""
    record = run.record
    for path, kind in {"evaluations": int, "ended": str, "strategy.constraints": list}.items():
        _field(record, path, kind)
    _field(record, "settings.generations", int)
    if _field(record, "strategy.genes", dict).keys() != run.params.keys():
        raise ValueError("its params are not of its genes")
    for symbol in (run, *run.symbols.values()):
        for rival in ("", "defaults.", "buy_and_hold."):
            for window in ("train", "holdout") if symbol.holdout else ("train",):
                metrics = _field(symbol.record, f"{rival}{window}.metrics", dict)
                for name in {*metrics, "trades", "total_return", "win_rate", "profit_factor"}:
                    if _find(metrics, name) is not None:
                        _number(metrics, name)


def _pool_trades(run: StoredRun) -> None:
    """Format 1 has no pooled figures, but they follow from each symbol's metrics."""
    for rival in (None, "defaults", "buy_and_hold"):
        records = [each.record for each in (run, *run.symbols.values())]
        whole, *symbols = (record[rival] if rival else record for record in records)
        for window in ("train", "holdout") if run.holdout else ("train",):
            whole[window]["pooled"] = pool_metrics([each[window]["metrics"] for each in symbols])


def _aims(document: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str | None, ...]]:
    def listed(value: object) -> tuple[Any, ...]:
        return tuple(value) if isinstance(value, list) else (value,)

    names = specs = listed(_find(document, "settings.objective"))
    if "objectives" in document:  # a plan's
        specs = listed(document["objectives"])
    elif "formula" in document:
        specs = listed(_find(document, "formula.spec"))
    texts = [*names, *(spec for spec in specs if spec is not None)]
    if not 0 < len(names) == len(specs) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"its objective cannot be {json.dumps(specs)[:60]}")
    return names, specs


def _costs(document: object) -> Costs:
    stored: dict[str, Any] = {}
    for name, default in Costs().to_dict().items():
        unset = default is None and _find(document, f"settings.{name}") is None
        stored[name] = None if unset else _number(document, f"settings.{name}")
    return Costs(**stored)


def _symbol(document: Any) -> StoredSymbol:
    data, sample = _field(document, "data", dict), _field(document, "data.sample", dict)
    _window(document, "data", ("first", "last"))
    if "checksums" not in data:  # format 1, whose sample ends with the last close
        last_bar = {"close": list(sample.values())[-1]} if sample else {}
        data = data | {"last_bar": last_bar, "checksums": ""}
    others = _field(data, "other_bars", dict) if "other_bars" in data else {}
    return StoredSymbol(
        data=_optional(document, "data.spec", str),
        source=_field(document, "data.source", str),
        bars=StoredBars(
            fingerprint=_field(document, "data.fingerprint", str),
            traded=_series(data),
            others={name: _series(each) for name, each in others.items()},
            sample=sample,
        ),
        train=_window(document, "train"),
        holdout=None if _find(document, "holdout") is None else _window(document, "holdout"),
        record=document,
    )


def _series(data: object) -> StoredSeries:
    rows, last_bar = _field(data, "rows", int), _field(data, "last_bar", dict)
    if rows < 1 or not all(isinstance(value, int | float | None) for value in last_bar.values()):
        raise ValueError("its rows or its last_bar cannot be of bars")
    return StoredSeries(
        rows=rows,
        first=_field(data, "first", str),
        last=_field(data, "last", str),
        last_bar=last_bar,
        checksums=bytes.fromhex(_field(data, "checksums", str)).hex(),
    )


def _texts(document: Mapping[str, object], key: str) -> dict[str, str | None]:
    """A mapping that is written only where it has entries."""
    found = _field(document, key, dict) if key in document else {}
    if not all(isinstance(text, str | None) for text in found.values()):
        raise ValueError(f"{key} cannot be {json.dumps(found)[:60]}")
    return found


def _data_options(document: dict[str, Any]) -> dict[str, Any]:
    options = _field(document, "data.options", dict)
    if document["format"] == 1:  # whose figures rest on how bars were read then
        options = options | {"legacy": True}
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
