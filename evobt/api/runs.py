"""From a run's folder to all that its search was made of. Nothing here needs a terminal."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd

from backtest.window import moment_span
from evobt.api.inputs import Data, Symbols, check_others, gather, list_symbols
from ohlcv.candles import Candles
from ohlcv.download.lookup import stored_bars
from ohlcv.loader import open_candles, open_stored
from ohlcv.options import FILE_OPTIONS, STORE_OPTIONS, DataOptions
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding
from optimizer.options import Aims
from optimizer.pareto import read_front, studied_member
from optimizer.storage.code import stored_strategy
from optimizer.storage.reading import StoredRun, read_run
from optimizer.storage.restore import (
    check_files,
    named_aims,
    own_store,
    restore_rules,
    restore_study,
)
from optimizer.study import Study
from strategy.loader import Loaded, StrategySpec, load_strategy, trace_for
from strategy.rules import Rules


def reopen(
    folder: str | os.PathLike[str],
    *,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    others: Mapping[str, Data] | None = None,
    objective: Aims | None = None,
    reading: Mapping[str, Any] | None = None,
    data_dir: str | None = None,
    member: int | None = None,
    scoring: bool = True,
) -> Study:
    """The study of a stored run, or an `InputError` that says what has changed since.

    The arguments give again what has moved, or was only ever in memory. `reading` holds
    `DataOptions` that outrank the run's, and `data_dir` is where a ticker's store has moved to.
    A study that is only shown needs no `scoring`, so its objective's functions are not loaded.
    """
    run = read_run(folder)
    _, rules, symbols = reopen_inputs(run, strategy, data, others, reading, data_dir)
    study = restore_study(run, rules, symbols, objective or (None if scoring else named_aims(run)))
    if member is None:
        return study
    return studied_member(study, read_front(run.folder, run.record), member)


def reopen_inputs(
    run: StoredRun,
    strategy: StrategySpec | None,
    data: Symbols,
    others: Mapping[str, Data] | None,
    reading: Mapping[str, Any] | None,
    data_dir: str | None,
) -> tuple[Loaded, Rules, dict[str, Candles]]:
    """The strategy, its rules as they were searched, and the bars as they are now."""
    check_others(others)
    specs = [symbol.data for symbol in run.symbols.values()] or [run.data]
    framed = data is None and None in specs and "ticker" not in run.data_options
    try:
        loaded = stored_strategy(run) if strategy is None else load_strategy(strategy)
    except InputError:
        if strategy is None and run.strategy is None and framed:  # as from a notebook
            raise InputError(
                f"The run in {run.folder} was given its strategy and its data in Python, not as "
                "files, so they cannot be loaded again. Save them and name them with --strategy "
                "and --data, or in Python give strategy= and data=."
            ) from None
        raise
    rules = restore_rules(run, loaded, trace_for(loaded, run.bar_length))
    check_files(run, data=data is not None, others=others or ())

    kept = {name: value for name, value in run.data_options.items() if name not in STORE_OPTIONS}
    options = DataOptions(**{**kept, **(reading or {})})
    if data is None and "ticker" in run.data_options:
        openers = [partial(_open_ticker, run, data_dir)]
    else:
        sources = (
            [_needed(run, "data", spec) for spec in specs] if data is None else list_symbols(data)
        )
        openers = [partial(_open, run, source, options) for source in sources]
    seconds: dict[str, Data] = {
        name: _needed(run, name, spec)
        for name, spec in run.others.items()
        if name not in (others or {})
    }
    names = list(data) if isinstance(data, Mapping) else list(run.symbols) * (data is None)
    with _naming_run(run, given=data is not None), withholding() as notices:
        symbols = gather(
            rules, openers[0](()), openers, names, {**seconds, **(others or {})}, options
        )
    # The run holds these notices already, under the names that the user gave and not the full
    # paths. That of a second symbol is not stored, so what is said of one cannot be reworded.
    for text in notices:
        if not any(isinstance(path, str) and path in text for path in seconds.values()):
            for name, candles in symbols.items() if data is None else ():
                text = text.replace(candles.source, first_name(run, name))
            notify(text)
    return loaded, rules, symbols


def first_name(run: StoredRun, symbol: str) -> str:
    """What the user called a symbol's bars, which the run opens by their full path."""
    return run.symbols.get(symbol, run).source


def _needed(run: StoredRun, name: str, spec: str | None) -> str:
    if spec is None:
        how = f"--{name}, or in Python {name}="
        if name != "data":
            name, how = f"second symbol {name}", f"--with {name}=FILE, or in Python others="
        raise InputError(
            f"The run in {run.folder} was given its {name} in Python, not as a file, so it cannot "
            f"be loaded again. Name it with {how}."
        )
    return spec


@contextmanager
def _naming_run(run: StoredRun, *, given: bool) -> Iterator[None]:
    """Add to a failure that it was the run which named the file."""
    try:
        yield
    except InputError as error:
        if given or str(run.folder) in str(error):
            raise
        flags = "--data or --with" if run.others else "--data"
        raise InputError(
            f"{error}\nThe run in {run.folder} names it. If it has moved, use {flags}."
        ) from error


def _open(
    run: StoredRun, data: Data | None, options: DataOptions, extra: tuple[str, ...]
) -> Candles:
    if isinstance(data, pd.DataFrame):  # which has been read already
        options = DataOptions(**{n: v for n, v in options.given().items() if n not in FILE_OPTIONS})
    # Appended bars may have changed the usual spacing.
    return open_candles(data, options, extra).at_length(run.bar_length)


def _open_ticker(run: StoredRun, data_dir: str | None, extra: tuple[str, ...]) -> Candles:
    options = DataOptions(**run.data_options)
    first = moment_span(run.span[0], "a time")[0]
    bars = stored_bars(
        own_store(run) or data_dir or options.data_dir or "",
        str(options.ticker),
        options.timeframe,
        exchange=options.exchange,
        start=run.store_start,
        end=run.store_end,
    )
    # The store may have grown since, and more history would change the indicators.
    return open_stored(bars[bars.index >= pd.Timestamp(first, tz="UTC")], options, extra)
