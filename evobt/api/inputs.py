"""From a strategy and the data that a user names, to rules and all the bars that they read."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ohlcv.candles import Candles
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX
from ohlcv.informative import attach_others, open_others
from ohlcv.loader import DataSpec, further_columns, open_candles
from ohlcv.options import DataOptions
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.symbols import check_symbols, name_symbols
from strategy.loader import Loaded, StrategySpec, load_strategy, trace_for
from strategy.rules import Rules

Data: TypeAlias = DataSpec | Candles
Symbols: TypeAlias = Data | Sequence[Data] | Mapping[str, Data] | None

# Reads one symbol's bars, with these further columns.
Opener: TypeAlias = Callable[[tuple[str, ...]], Candles]


def list_symbols(data: Symbols) -> list[Data | None]:
    """Each symbol's data."""
    if isinstance(data, str | bytes) or not isinstance(data, Mapping | Sequence):
        return [data]
    listed = list(data.values() if isinstance(data, Mapping) else data)
    named = not isinstance(data, Mapping) or all(isinstance(name, str) and name for name in data)
    sound = all(isinstance(each, str | os.PathLike | pd.DataFrame | Candles) for each in listed)
    if not (listed and named and sound):
        raise InputError(
            "The data must be a file's path, a DataFrame or a name such as demo:edge, not a "
            f"{type(data).__name__} like this one. For several symbols, give a list of those, or "
            "a dict from names to them."
        )
    return [*listed]


def check_others(others: object) -> None:
    if not isinstance(others, Mapping | None):
        raise InputError(
            f"others must map names to bars, but it is {type(others).__name__}. Give a dict such "
            "as {'btc': 'BTC.csv'}."
        )


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, such as print, but it is {progress!r}.")


def prepare(
    strategy: Loaded,
    openers: Sequence[Opener],
    names: Sequence[str] | None,
    others: Mapping[str, DataSpec | Candles],
    options: DataOptions,
) -> tuple[Rules, dict[str, Candles]]:
    """The rules, and each symbol's bars by its name. `options` say how to read the others."""
    # The rules depend on the bar length, and only the rules know the further columns.
    first = openers[0](())
    rules = trace_for(strategy, first.bar_length)
    return rules, gather(rules, first, openers, names, others, options)


def gather(
    rules: Rules,
    first: Candles,
    openers: Sequence[Opener],
    names: Sequence[str] | None,
    others: Mapping[str, DataSpec | Candles],
    options: DataOptions,
) -> dict[str, Candles]:
    """All the bars that the rules read. `first` is the first opener's, with no further columns."""
    if len(openers) > limits.SYMBOLS:
        raise InputError(
            f"The data has {len(openers):,} symbols, and the limit is {limits.SYMBOLS}. Leave "
            "some out."
        )
    extra = further_columns(sorted(rules.columns))
    series = [openers[0](extra) if extra else first, *(opener(extra) for opener in openers[1:])]
    names = names or name_symbols([candles.source for candles in series])
    symbols = dict(zip(names, series, strict=True))
    if len(symbols) > 1:
        symbols = {
            name: replace(candles, source=name) if candles.source == "DataFrame" else candles
            for name, candles in symbols.items()
        }
    check_symbols(symbols)
    seconds = open_others(rules.others, {**first.others, **others}, options)
    # Bars that were prepared before have theirs, each cut at its own end.
    return {
        name: candles if candles.others and not others else attach_others(candles, seconds)
        for name, candles in symbols.items()
    }


def open_inputs(
    strategy: StrategySpec, data: Symbols, others: Mapping[str, Data] | None
) -> tuple[Loaded, Rules, dict[str, Candles]]:
    """`prepare`, from the arguments of a public function."""
    check_others(others)
    loaded, options = load_strategy(strategy), DataOptions()
    openers = [partial(open_candles, each, options) for each in list_symbols(data)]
    names = list(data) if isinstance(data, Mapping) else None
    return loaded, *prepare(loaded, openers, names, others or {}, options)


def data_spec(data: DataSpec | Candles | None) -> str | None:
    """What loads the same data again from any folder, if anything does."""
    if data is None:
        return DEFAULT_DEMO
    if isinstance(data, pd.DataFrame) or (isinstance(data, Candles) and "ticker" in data.options):
        return None
    name = data.source if isinstance(data, Candles) else os.fspath(data)
    if name.startswith(DEMO_PREFIX):
        return name
    path = Path(name).expanduser()
    if path.exists():
        return str(path.resolve())
    pattern = str(glob.escape(str(Path.cwd())) / path)
    return pattern if glob.glob(pattern, recursive=True) else None  # noqa: PTH207
