"""From the rows that were read to bars: mended, adjusted, timed and resampled, in that order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ohlcv.candles import COLUMNS, Candles, usual_spacing
from ohlcv.frame_attrs import recall_timing
from ohlcv.options import DataOptions
from ohlcv.quality.adjustments import settle_adjustment, settle_mixed_prices
from ohlcv.quality.anomalies import (
    find_fillers,
    find_halts,
    find_live_quote,
    find_oddities,
    find_overlaps,
)
from ohlcv.quality.checks import mend
from ohlcv.quality.problems import Problem, Rows
from ohlcv.readers import Reading
from ohlcv.resample import resample
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import whole_days
from ohlcv.times.stamps import Stamps, Timing
from ohlcv.times.timing import time_bars

_EXTRA = "extra "  # keeps a further column apart from one of ours, such as adj_close


@dataclass(frozen=True)
class Examination:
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
            notify(problem.message)
        return self.candles


def examine_reading(
    reading: Reading, name: str, options: DataOptions, loaded: str | None = None
) -> Examination:
    """`loaded` is what `load` kept of a frame's timing."""
    positions = np.arange(len(reading.times), dtype=np.int64)
    extra = {_EXTRA + column: values for column, values in reading.extra.items()}
    rows = Rows(reading.times, reading.columns | extra, positions, reading.origins)
    rows, problems = (rows, []) if options.legacy else settle_mixed_prices(rows)
    rows, mended = mend(rows, repair=options.repair, legacy=options.legacy)
    rows, adjusting = settle_adjustment(rows, name, adjust=options.adjust, legacy=options.legacy)
    problems += [*mended, *adjusting]
    timing, description = None, reading.description
    if len(rows) and not options.legacy:
        stamps = Stamps(
            at="open" if reading.are_opens else options.stamped_at(),
            closes_because=reading.closes_because,
            named_opens=reading.named_opens,
            zone=reading.zone,
            dates_only=reading.dates_only,
            tz=options.tz,
            session=options.session(),
        )
        rows, timing, overlaps = _settle_times(rows, stamps, loaded)
        problems += overlaps
        description = description | _describe_timing(timing, name)
    bar_length = timing.bar_length if timing else usual_spacing(rows.times)
    halted = None if options.legacy else find_fillers(rows.columns)
    problems += [*find_oddities(rows, bar_length), *find_halts(rows, halted)]

    columns = {
        column: np.require(rows.columns[column], requirements=("C", "W"))
        for column in COLUMNS
        if column in rows.columns and (column != "volume" or _has_values(rows))
    }
    for column in reading.extra:
        columns[column] = np.require(rows.columns[_EXTRA + column], requirements=("C", "W"))
        if len(rows) and np.isnan(columns[column]).all():
            notify(f"The column {column!r} of {name} has no values.")
    candles = Candles(rows.times, columns, bar_length, name, options=options.given(), halted=halted)
    if timing:
        candles = replace(candles, times=timing.times, spans=timing.spans, session=timing.session)
    if len(candles) and (length := options.bar_length()):
        candles = resample(candles, length)
    return Examination(candles, description, problems)


def _settle_times(
    rows: Rows, stamps: Stamps, loaded: str | None
) -> tuple[Rows, Timing, list[Problem]]:
    timing, problems = time_bars(rows.times, stamps), []
    if (
        loaded
        and not (stamps.at or stamps.session)
        and (kept := recall_timing(loaded, timing, rows.times))
    ):
        return rows, kept, []  # `load` has said what there was to say
    if quote := find_live_quote(rows, timing.overlaps):
        rows, problems = rows.take(np.arange(len(rows) - 1)), [quote]
        timing = time_bars(rows.times, stamps)
    return rows, timing, problems + find_overlaps(rows, timing.overlaps, timing.bar_length)


def _describe_timing(timing: Timing, name: str) -> dict[str, str]:
    """For `inspect`, and with a notice if the stamps are not taken for what they usually are."""
    if timing.evidence:
        dated = whole_days(timing.bar_length)
        notify(
            f"The times of {name} are read as the ends of its bars, because {timing.evidence}. "
            f"{'' if dated else 'Each bar is named by its open. '}If they are opens, add "
            "--stamps open."
        )
    told = {"stamps": f"each bar's {'end' if timing.at == 'close' else 'open'}"}
    return told | ({"day ends": f"at {timing.session}"} if timing.session else {})


def _has_values(rows: Rows) -> bool:
    return not len(rows) or not np.isnan(rows.columns["volume"]).all()
