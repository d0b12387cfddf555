"""The rule that turns a winner's days since its run into a status, and the sentences about it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from backtest.metrics import format_metric
from backtest.tables import Table
from ohlcv.candles import Floats, utc_index
from ohlcv.timeframes import DAY, format_instant
from optimizer.monitoring.ranges import Course, Ranges, expect_ranges, follow
from optimizer.monitoring.track_record import TrackRecord
from optimizer.storage.schema import BreakRecord, EvidenceRecord
from optimizer.validation.verdict import CONFIDENCE, sharpe_error, shrunk

Word: TypeAlias = Literal["on track", "too early to say", "broken"]

MIN_TRADES = 10  # for `on track`
LABELS = {"total_return": "Return", "max_drawdown": "Max drawdown", "trades": "Trades"}
LEGEND = (
    f"Low and high hold {CONFIDENCE:.0%} of what a winner as good as its evidence would show by "
    "now. The limits are wider, so that they can be looked at every day."
)

_AHEAD = 30  # days of the range that are shown after the last bar


class Turn(NamedTuple):
    """A winner, which trades from the end of its run until a refit takes its place."""

    trained: TrackRecord  # on the bars of its run
    traded: TrackRecord


@dataclass(frozen=True)
class Figure:
    """A figure since the run, and the range that was to be expected by now."""

    value: float
    low: float
    expected: float  # the median
    high: float
    broken_below: float | None
    broken_above: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Status:
    status: Word
    reasons: list[str]
    start: str  # the run's last bar
    last_bar: str
    days: float
    broken_at: str | None  # the end of the day on which a limit was first crossed
    figures: Mapping[str, Figure]  # by the keys of LABELS
    expected_sharpe: float = field(repr=False)
    power: float = field(repr=False)  # as in `Ranges`
    # A row for each day, and for some to come. Its columns are those of a figure, for each figure.
    history: pd.DataFrame = field(repr=False)


def judge(
    turns: Sequence[Turn], evidence: EvidenceRecord, broken: BreakRecord | None = None
) -> Status:
    """`broken` is from before a refit, whose winner may have brought wider limits."""
    record = TrackRecord.in_turn([turn.traded for turn in turns])
    course = follow(record.by_day())
    days, sharpe = len(course.level), shrunk(evidence.sharpe, evidence.years)
    firsts = record.day_of(np.array([turn.traded.start + record.bar_length for turn in turns]))
    winners = [(int(day), turn.trained) for day, turn in zip(firsts, turns, strict=True)]
    ranges = expect_ranges(winners, sharpe, sharpe_error(evidence.years), days)
    history = _history(record, course, ranges)
    figures = {name: _figure(history[name].iloc[days]) for name in LABELS}
    crossed = {n: int(at.argmax()) for n, at in ranges.limits.crossed(course).items() if at.any()}
    broken_at = None
    word: Word
    if broken:
        word, broken_at, why = "broken", broken.at, broken.reason
    elif crossed:
        name = min(crossed, key=crossed.__getitem__)
        broken_at = format_instant(history.index[crossed[name] + 1].value)
        word = "broken"
        why = _about_crossing(name, crossed[name], broken_at, course, history)
    else:
        doubt = _doubt(figures, days)
        word = "too early to say" if doubt else "on track"
        why = (
            doubt or "Its return, its drawdown and its trades are no worse than was to be expected."
        )
    return Status(
        status=word,
        reasons=[why, *_about_evidence(evidence, sharpe, None if broken_at else ranges.power)],
        start=format_instant(record.start),
        last_bar=format_instant(record.end),
        days=(record.end - record.start) / DAY,
        broken_at=broken_at,
        figures=figures,
        expected_sharpe=sharpe,
        power=ranges.power,
        history=history,
    )


def figure_table(status: Status) -> Table:
    rows = [["Since the run", "So far", "Low", "Expected", "High", "Broken if"]]
    for name, each in status.figures.items():
        limits = {"below": each.broken_below, "above": each.broken_above}
        words = [f"{side} {_show(name, x)}" for side, x in limits.items() if x is not None]
        ends = each.value, each.low, each.expected, each.high
        rows.append([LABELS[name], *(_show(name, x) for x in ends), " or ".join(words)])
    return rows


def _show(name: str, value: float) -> str:
    return f"{value:,.0f}" if name == "trades" else format_metric(name, value)


def _history(record: TrackRecord, course: Course, ranges: Ranges) -> pd.DataFrame:
    """The first row is the run's end, where all is zero."""
    days, limits = len(course.level), ranges.limits
    shown = min(len(limits.level), days + max(_AHEAD * DAY // record.day_length, 3))
    none = np.full(shown, np.nan)
    low, usual, high = ranges.trades.T
    fewest = np.ceil(limits.fewest_trades)

    def falls(logs: Floats) -> Floats:
        return -np.expm1(-logs)

    columns = {
        "total_return": [*map(np.expm1, (course.level, *ranges.level.T, limits.level)), none],
        "max_drawdown": [
            *map(falls, (course.max_drawdown, *ranges.max_drawdown.T)),
            *(none, falls(limits.drawdown)),
        ],
        "trades": [
            *(course.trades, np.floor(low), usual.round(), np.ceil(high)),
            *(np.where(fewest > 0, fewest, np.nan), np.floor(limits.most_trades)),
        ],
    }
    series = {
        (name, part): pd.Series(values[:shown])
        for name, own in columns.items()
        for part, values in zip(Figure.__dataclass_fields__, own, strict=True)
    }
    series["max_drawdown", "drawdown"] = pd.Series(falls(course.drawdown))
    history = pd.DataFrame(series).reindex(range(-1, shown))
    history.loc[-1, ~history.columns.get_level_values(1).str.startswith("broken")] = 0.0
    times = record.start + record.day_length * np.arange(shown + 1)
    times[days] = record.end  # that day may not be over
    return history.set_axis(utc_index(times))


def _figure(row: pd.Series[float]) -> Figure:
    values = (float(row[part]) + 0.0 for part in Figure.__dataclass_fields__)
    value, low, expected, high, *limits = values
    below, above = (None if math.isnan(each) else each for each in limits)
    return Figure(value, low, expected, high, below, above)


def _about_crossing(name: str, day: int, when: str, course: Course, history: pd.DataFrame) -> str:
    then = _figure(history[name].iloc[day + 1])
    if name == "total_return":
        what = f"its return had fallen to {math.expm1(course.lowest[day]):+.1%}"
        limit = f"{then.broken_below:+.1%}"
    elif name == "max_drawdown":
        what = f"its drawdown had reached {-math.expm1(-course.drawdown[day]):.1%}"
        limit = f"{then.broken_above:.1%}"
    else:
        what = f"it had made {then.value:,.0f} trades in place of about {then.expected:,.0f}"
        limit = f"{then.broken_below if then.value < then.expected else then.broken_above:,.0f}"
    return (
        f"By {when} {what}, beyond the limit of {limit}. A winner as good as its evidence crosses "
        "a limit in under 5% of years. It stays broken, even if it recovers."
    )


def _doubt(figures: Mapping[str, Figure], days: int) -> str | None:
    """Why a winner that has crossed no limit is not on track."""
    change, drawdown, trades = (figures[name] for name in LABELS)
    if not days:
        return "No bar has closed since the run. Add the latest to its data, or fetch them."
    outside = {
        "return is below": change.value < change.low,
        "drawdown is above": drawdown.value > drawdown.high,
        "number of trades is outside": not trades.low <= trades.value <= trades.high,
    }
    if found := [words for words, holds in outside.items() if holds]:
        return f"Its {' and its '.join(found)} the expected range, but has crossed no limit."
    if trades.value < MIN_TRADES:
        return f"It has made {trades.value:.0f} of the {MIN_TRADES} trades that it takes to say."
    if change.value < min(0, change.expected):
        return "It is losing money, though by no more than bad luck would explain."
    return None


def _about_evidence(evidence: EvidenceRecord, sharpe: float, power: float | None) -> list[str]:
    said = [
        f"A Sharpe ratio of {sharpe:z.1f} was to be expected, give or take "
        f"{sharpe_error(evidence.years):.1f}: the {evidence.source} had {evidence.sharpe:z.1f}, "
        f"over {evidence.years:.2g} years and {evidence.trades:,} "
        f"trade{'s' * (evidence.trades != 1)}."
    ]
    if sharpe <= 0:
        said.append("That promises no profit, so keeping to it is no reason to trade.")
    elif power is not None:
        often = f"about {power:.0%} of the time, so silence is no proof that it lives"
        said.append(
            "Had the edge died as the run ended, this would notice within a year "
            f"{often if power < 0.9 else 'nine times in ten or more'}."
        )
    if evidence.verdict is None:
        said.append("There is no verdict on this way of searching. Validate the run.")
    elif evidence.verdict != "edge":
        said.append(f"The verdict was {evidence.verdict}, and no status changes that.")
    return said
