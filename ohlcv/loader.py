"""From what a user names as data to checked bars.

`inspect_data` reads the rows, and then repairs, adjusts, times and resamples them, in that order.
It lists every problem. `Inspection.accept` stops at the errors among those.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np
import pandas as pd

from ohlcv.candles import COLUMNS, Candles, usual_spacing, utc_index
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX, demo_frame, is_simulated, note_simulated
from ohlcv.frame_attrs import KEY, decode_timing, encode_timing
from ohlcv.options import FILE_OPTIONS, DataOptions, parse_columns
from ohlcv.quality.adjustments import apply_adjustment, fix_mixed_prices
from ohlcv.quality.anomalies import find_anomalies, find_fillers, find_live_quote, find_overlaps
from ohlcv.quality.checks import clean
from ohlcv.quality.problems import Problem, Rows
from ohlcv.quality.terms import check_funding
from ohlcv.readers.read import read
from ohlcv.readers.reading import Reading, ReadOptions
from ohlcv.resample import resample
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify, withholding
from ohlcv.timeframes import DAY, HOUR, whole_days
from ohlcv.times.stamps import Stamps, Timing
from ohlcv.times.timing import time_bars

DataSpec: TypeAlias = str | os.PathLike[str] | pd.DataFrame

RESAMPLED = "resampled"  # in `attrs`: the further columns that hold each bar's last value

_PLAIN = DataOptions()
_EXTRA = "extra "  # keeps a further column apart from one of ours, such as adj_close


@dataclass(frozen=True)
class Inspection:
    """What a source holds. Where a problem is an error, the bars are as a repair leaves them."""

    candles: Candles
    description: Mapping[str, str]
    problems: list[Problem]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def accept(self) -> Candles:
        """The bars, with a notice for each kind of problem, unless one of them is an error."""
        if self.errors:
            raise InputError("\n".join(problem.message for problem in self.errors))
        if not len(self.candles):
            raise InputError(f"{self.candles.source} has no sound bar. {self.problems[0].message}")
        for problem in self.problems:
            if not problem.quiet:
                notify(problem.message)
        return self.candles


def further_columns(names: Iterable[str]) -> tuple[str, ...]:
    """Those of these columns that are read only on request."""
    return tuple(name for name in dict.fromkeys(names) if name not in COLUMNS)


def inspect_data(
    data: DataSpec | None,
    options: DataOptions = _PLAIN,
    extra: tuple[str, ...] = (),
    *,
    second: str | None = None,
) -> Inspection:
    """Read and check a source, and stop at nothing that can be listed.

    `second` is the name of the second symbol that these bars are for.
    """
    reading = ReadOptions(**vars(options), extra=extra, second=second)
    if isinstance(data, pd.DataFrame):
        return _inspect_reading(read(data, reading), "DataFrame", options, data.attrs.get(KEY))
    if not isinstance(data, str | os.PathLike | None):
        raise InputError(
            f"The data must be a file's path, a DataFrame or a name such as {DEFAULT_DEMO}, "
            f"not a {type(data).__name__}."
        )
    name = DEFAULT_DEMO if data is None else os.fspath(data)
    if not name.startswith(DEMO_PREFIX):
        return _inspect_reading(read(data or name, reading), name, options)
    found = inspect_demo(demo_frame(name), name, options, extra)
    if is_simulated(name):
        note_simulated(name)
    return found


def inspect_demo(
    frame: pd.DataFrame, name: str, options: DataOptions, extra: tuple[str, ...]
) -> Inspection:
    found = _inspect_reading(_read_own(frame, name, options, extra), name, options)
    # A user could do nothing about the real series' one gap, in September 2001.
    return Inspection(replace(found.candles, simulated=is_simulated(name)), {}, found.errors)


def open_candles(
    data: DataSpec | Candles | None,
    options: DataOptions = _PLAIN,
    extra: tuple[str, ...] = (),
    *,
    second: str | None = None,
) -> Candles:
    """The bars of a file, a DataFrame or a built-in series. None means `demo:edge`."""
    if isinstance(data, Candles):
        return data
    return _accept(lambda chosen: inspect_data(data, chosen, extra, second=second), options)


def open_stored(bars: pd.DataFrame, options: DataOptions, extra: tuple[str, ...] = ()) -> Candles:
    """A ticker's bars from the store, checked like any others."""
    name = str(options.ticker)
    return open_reading(_read_own(bars, name, options, extra), name, options)


def open_reading(
    reading: Reading, name: str, options: DataOptions, loaded: str | None = None
) -> Candles:
    """The checked bars of rows that are read already."""
    return _accept(partial(_inspect_reading, reading, name, loaded=loaded), options)


def load(
    path: DataSpec,
    *,
    tz: str | None = None,
    columns: Mapping[str, str | int] | str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    adjust: bool = False,
    repair: bool = False,
    stamps: str | None = None,
    symbol: str | None = None,
    session_close: str | None = None,
    timeframe: str | None = None,
    extra: Iterable[str] = (),
) -> pd.DataFrame:
    """Read and check the bars of a file, a folder, a pattern, a DataFrame or `demo:sp500`.

    The result has a UTC index of opening times and the columns `open`, `high`, `low`, `close` and
    `volume`. Volume is NaN where the source has none. `attrs["notices"]` says what was fixed and
    what looks odd. The options are those of the command line, by the same names. `extra` names
    further columns of numbers to keep.
    """
    headers = [extra] if isinstance(extra, str) or not isinstance(extra, Iterable) else list(extra)
    if not all(isinstance(header, str) for header in headers):
        raise InputError(f"extra must be a list of headers, such as ['score'], not {extra!r}.")
    further = further_columns(headers)
    options = DataOptions(
        tz=tz,
        columns=parse_columns(columns) if isinstance(columns, str) else columns,
        dates=dates,
        decimal=decimal,
        adjust=adjust,
        repair=repair,
        stamps=stamps,
        symbol=symbol,
        session_close=session_close,
        timeframe=timeframe,
    )
    with collecting() as notices:
        candles = inspect_data(path, options, further).accept()
    absent = np.full(0 if "volume" in candles.columns else len(candles), np.nan)
    values = {name: candles.columns.get(name, absent) for name in (*COLUMNS, *further)}
    # Arrays parsed from a file are nobody else's, but a DataFrame's may still be the caller's.
    frame = pd.DataFrame(values, utc_index(candles.times), copy=isinstance(path, pd.DataFrame))
    frame.attrs["notices"] = notices
    if timeframe and further:
        frame.attrs[RESAMPLED] = list(further)
    if candles.spans or candles.session or stamps:
        frame.attrs[KEY] = encode_timing(candles)
    return frame


def _inspect_reading(
    reading: Reading, name: str, options: DataOptions, loaded: str | None = None
) -> Inspection:
    """`loaded` is what `load` kept of a frame's timing."""
    positions = np.arange(len(reading.times), dtype=np.int64)
    extra = {_EXTRA + column: values for column, values in reading.extra.items()}
    rows = Rows(reading.times, reading.columns | extra, positions, reading.origins)
    rows, problems = (rows, []) if options.legacy else fix_mixed_prices(rows)
    rows, fixed = clean(rows, repair=options.repair, legacy=options.legacy)
    rows, adjusting = apply_adjustment(rows, name, adjust=options.adjust, legacy=options.legacy)
    problems += [*fixed, *adjusting]
    timing, inferred, description = None, None, reading.description
    if len(rows) and not options.legacy:
        at = reading.stamps.at or options.stamped_at
        stamps = replace(reading.stamps, at=at, tz=options.tz, session=options.session())
        rows, timing, overlaps = _time_rows(rows, stamps, loaded)
        stated = stamps.at or stamps.closes_because or stamps.named_opens or loaded
        inferred = None if stated or whole_days(timing.bar_length) else timing.at
        problems += overlaps
        description = description | _describe_timing(timing, name)
    bar_length = timing.bar_length if timing else usual_spacing(rows.times)
    halted = None if options.legacy else find_fillers(rows.columns)
    problems += find_anomalies(rows, bar_length, halted)

    columns = {
        column: np.require(rows.columns[column], requirements=("C", "W"))
        for column in COLUMNS
        if column in rows.columns and (column != "volume" or _has_volume(rows))
    }
    terms = [*chain(*options.instrument_columns)]  # which their instrument checks
    for column in reading.extra:
        columns[column] = np.require(rows.columns[_EXTRA + column], requirements=("C", "W"))
        if len(rows) and column not in terms and np.isnan(columns[column]).all():
            notify(f"The column {column!r} of {name} has no values.")
    candles = Candles(rows.times, columns, bar_length, name, options=options.given(), halted=halted)
    candles = replace(candles, headers=reading.headers, inferred_stamps=inferred)
    if timing:
        candles = replace(candles, times=timing.times, spans=timing.spans, session=timing.session)
    for column in sorted(columns.keys() & options.instrument_columns.fundings):
        check_funding(candles, column)
    if len(candles) and (length := options.bar_length()):
        candles = resample(candles, length, options.instrument_columns)
    return Inspection(candles, description, [each for each in problems if len(each)])


def _time_rows(
    rows: Rows, stamps: Stamps, loaded: str | None
) -> tuple[Rows, Timing, list[Problem]]:
    timing, problems = time_bars(rows.times, stamps), []
    if (
        loaded
        and not (stamps.at or stamps.session)
        and (kept := decode_timing(loaded, timing, rows.times))
    ):
        return rows, kept, []  # `load` has said what there was to say
    if quote := find_live_quote(rows, timing.overlaps):
        rows, problems = rows.take(np.arange(len(rows) - 1)), [quote]
        timing = time_bars(rows.times, stamps)
    return rows, timing, [*problems, find_overlaps(rows, timing.overlaps, timing.bar_length)]


def _describe_timing(timing: Timing, name: str) -> dict[str, str]:
    """For `inspect`, and with a notice if the stamps are not taken for what they usually are."""
    if timing.evidence:
        dated = whole_days(timing.bar_length)
        notify(
            f"The times of {name} are read as the ends of its bars, because {timing.evidence}. "
            f"{'' if dated else 'Each bar is named by its open. '}If they are opens, add "
            "--stamps open."
        )
    facts = {"stamps": f"each bar's {'end' if timing.at == 'close' else 'open'}"}
    return facts | ({"day ends": f"at {timing.session}"} if timing.session else {})


def _has_volume(rows: Rows) -> bool:
    return not len(rows) or not np.isnan(rows.columns["volume"]).all()


def _accept(inspecting: Callable[[DataOptions], Inspection], options: DataOptions) -> Candles:
    """With a notice if a run of format 1 reads them in a way that has since been corrected."""
    candles = without_zero_volume(inspecting(options).accept())
    if not options.legacy:
        return candles
    try:
        with withholding():
            today = without_zero_volume(inspecting(replace(options, legacy=False)).accept())
        change = _correction(candles, today)
    except InputError:
        change = "refuses them"
    if change:
        notify(
            f"This run keeps an earlier evobt's reading of {candles.source}, so that its figures "
            f"stay what they were. A new search {change}, and is the one to trust."
        )
    return candles


def _correction(then: Candles, now: Candles) -> str | None:
    if now.fingerprint != then.fingerprint:
        return "reads other bars from them, as evobt inspect shows"
    if now.dates is not None and (now.dates != then.times // DAY * DAY).any():
        return "puts them on other trading dates"
    if now.session or (np.abs(now.known - then.ends) > HOUR).any():
        return "knows when its bars and days end, which a second symbol and resample depend on"
    return None if now.halted is None else "fills no order on its filler bars"


def _read_own(
    frame: pd.DataFrame, name: str, options: DataOptions, extra: tuple[str, ...]
) -> Reading:
    """A frame that evobt made or stored, whose problems are placed by its name."""
    if idle := [option for option in FILE_OPTIONS if getattr(options, option)]:
        raise InputError(f"--{idle[0]} is for files, and does not apply to {name}. Leave it out.")
    if extra:
        raise InputError(
            f"{name} has only prices and volume, and no column {extra[0]!r}. Use a file or a "
            "DataFrame that has it."
        )
    reading = read(frame)
    origins, stamps = replace(reading.origins, files=(name,)), replace(reading.stamps, at="open")
    return replace(reading, origins=origins, stamps=stamps)


def without_zero_volume(candles: Candles) -> Candles:
    """Many sources write zeros for a volume that they do not have."""
    if "volume" not in candles.columns or (candles.columns["volume"] > 0).any():
        return candles
    prices = {name: values for name, values in candles.columns.items() if name != "volume"}
    return replace(candles, columns=prices)
