"""Which bars a command works on: those of a file or of a ticker, read as the flags say."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from backtest.window import moment_span
from evobt.api.hints import program
from evobt.config.settings import Settings
from ohlcv.candles import Candles
from ohlcv.download.lookup import stored_bars
from ohlcv.loader import open_candles, open_stored
from ohlcv.options import FILE_OPTIONS, DataOptions, parse_columns
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, format_duration, parse_timeframe
from optimizer.storage.reading import StoredRun

# These describe one file, so they are flags alone: as settings they would outlive it.
READING_FLAGS = (*FILE_OPTIONS, "repair", "session_close")


def given_data_options(context: typer.Context) -> dict[str, Any]:
    """The flags that say how to read the bars, by their names in `DataOptions`."""
    given = {name: context.params.get(name) for name in READING_FLAGS}
    if empty := [name for name, value in given.items() if value == ""]:
        flag = empty[0].replace("_", "-")
        raise InputError(f"--{flag} is empty. Give it a value, or leave it out.")
    if given["columns"]:
        given["columns"] = parse_columns(given["columns"])
    return {name: value for name, value in given.items() if value}


def file_options(settings: Settings, reading: Mapping[str, Any]) -> DataOptions:
    """How files are read. An ambient timeframe counts only beside a ticker, whose bars it chose."""
    timeframe = settings.timeframe if settings.ticker or not settings.ambient("timeframe") else None
    return DataOptions(**reading, timeframe=timeframe)


def select_bars(
    settings: Settings,
    reading: Mapping[str, Any],
    run: StoredRun | None,
    file: str | None,
    extra: tuple[str, ...],
) -> Candles:
    """The ticker's bars if the settings name one, and else the file's."""
    if settings.ticker:
        with settings.explaining("ticker", "timeframe"):
            return _open_ticker(settings, settings.ticker, reading, run, extra)
    if settings.exchange and not settings.ambient("exchange"):
        raise InputError("--exchange says where a ticker's bars came from. Add --ticker.")
    ambient = settings.ambient("timeframe")
    with settings.explaining("data"):
        candles = open_candles(file, file_options(settings, reading), extra)
    if ambient and not _is_length(ambient.value, candles.bar_length):
        notify(
            f"{ambient.origin} selects only downloaded bars, so {candles.source} keeps its bars "
            f"of {format_duration(candles.bar_length)}. To resample them, use --timeframe."
        )
    return candles


def _open_ticker(
    settings: Settings,
    ticker: str,
    reading: Mapping[str, Any],
    run: StoredRun | None,
    extra: tuple[str, ...],
) -> Candles:
    options = DataOptions(
        **reading,
        ticker=ticker,
        exchange=settings.exchange,
        timeframe=settings.timeframe,
        data_dir=str(Path(settings.data_dir).expanduser().absolute()),
    )
    start = moment_span(settings.start, "from")[0] if settings.start else None
    end = moment_span(settings.end, "to")[1] if settings.end else None
    first = None
    if run and run.data_options.get("ticker") == ticker:
        # The store may have grown since, and more history would change the indicators.
        first, last, trained = (moment_span(t, "a time")[0] for t in (*run.span, run.train[0]))
        if start is not None and start < trained:
            first = None if start < first else first
        else:
            start = run.store_start
        if end is not None or not settings.start:
            # The store is asked by days, which would cut a longer last bar short.
            whole = (options.bar_length() or 0) <= DAY and run.store_end is not None
            end = max(last, end or last) if whole else None
    bars = stored_bars(
        settings.data_dir,
        ticker,
        settings.timeframe,
        exchange=settings.exchange,
        start=start,
        end=end,
        program=program(),
    )
    if first is not None:
        bars = bars[bars.index >= pd.Timestamp(first, tz="UTC")]
    return open_stored(bars, options, extra)


def _is_length(timeframe: str, length: int) -> bool:
    try:
        return parse_timeframe(timeframe) == length
    except InputError:  # another program's TIMEFRAME is no reason to refuse a file
        return False
