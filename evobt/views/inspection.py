"""What `inspect` found in some bars, for people and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

from rich.text import Text

from evobt.views.format import format_count
from evobt.views.terminal import facts, page, paragraph, printable, table
from ohlcv.candles import COLUMNS, Candles
from ohlcv.loader import Inspection
from ohlcv.quality.problems import Problem
from ohlcv.timeframes import format_duration, format_instant

_SHOWN = 20  # cases of each kind
_STYLES = {"error": "bold red", "mended": "bold", "warning": "bold yellow"}
_TITLES = {
    "empty": "rows with no prices",
    "price": "prices that are missing, or at or below zero",
    "range": "impossible highs and lows",
    "rounding": "highs and lows that are off by rounding",
    "volume": "impossible volumes",
    "order": "bars out of order",
    "duplicate": "exact duplicates",
    "conflict": "conflicting duplicates",
    "adj_close": "Adj Close",
    "mixed": "prices that are adjusted beside prices that are not",
    "adj_volume": "splits in the volume",
    "quote": "a quote of the moment",
    "overlap": "bars that overlap",
    "halt": "bars on which nothing was traded",
    "gap": "gaps",
    "spike": "spikes",
    "print": "likely bad prints",
    "split": "jumps like unadjusted splits",
}


def problem_title(problem: Problem) -> str:
    return f"{problem.severity.capitalize()}: {_TITLES[problem.kind]} ({len(problem):,})"


def inspection_to_dict(found: Inspection, notices: Sequence[str]) -> dict[str, Any]:
    candles = found.candles
    return {
        "data": candles.source,
        "rows": len(candles),
        "timeframe": format_duration(candles.bar_length) if len(candles) > 1 else None,
        "first": _bar(candles, 0) if len(candles) else None,
        "last": _bar(candles, -1) if len(candles) else None,
        "usable": bool(len(candles)) and not found.errors,
        "reading": dict(found.description),
        "warnings": [*notices, *(text for p in found.problems for text in _warnings(p))],
        "problems": [
            {"kind": problem.kind, "severity": problem.severity}
            | {"file": case.file, "line": case.line, "time": case.time, "message": case.text}
            for problem in found.problems
            for case in problem.cases()
        ],
    }


def inspection_summary(found: Inspection) -> list[Text]:
    candles = found.candles
    bars = format_count(len(candles), "bar")
    if len(candles) > 1:
        bars += f" of {format_duration(candles.bar_length)}"
    if found.errors:
        bars += ", once the errors below are mended or dropped"
    described = {printable(label.capitalize()): text for label, text in found.description.items()}
    values = {"Data": candles.source, **described, "Bars": bars}
    ends = [
        [label, *(_cell(value) for value in _bar(candles, row).values())]
        for label, row in (("First", 0), ("Last", -1))
        if len(candles)
    ]
    return page(
        facts(values, width=max(map(len, values)) + 2),
        table([["", "Time", *(name.capitalize() for name in COLUMNS)], *ends]) if ends else [],
        *(_section(problem) for problem in found.problems),
        [] if found.problems else paragraph("No problems were found."),
    )


def _bar(candles: Candles, row: int) -> dict[str, str | float | None]:
    bar: dict[str, str | float | None] = {"time": format_instant(candles.times[row])}
    for name in COLUMNS:
        value = float(candles.columns[name][row]) if name in candles.columns else math.nan
        bar[name] = None if math.isnan(value) else value
    return bar


def _cell(value: str | float | None) -> str:
    return f"{value:.10g}" if isinstance(value, float) else value or "n/a"


def _warnings(problem: Problem) -> list[str]:
    """The notice that the other commands give, and then the next few cases."""
    if problem.quiet:
        return []
    others = list(problem.cases(_SHOWN))[1:] if problem.kind != "adj_close" else []
    return [problem.message, *(f"{case.place}: {case.text}." for case in others)]


def _section(problem: Problem) -> list[Text]:
    shown = 3 if problem.kind == "adj_close" else _SHOWN  # it differs on nearly every row
    lines = [f"  {case.place}: {case.text}" for case in problem.cases(shown)]
    if len(problem) > shown:
        lines.append(f"  and {len(problem) - shown:,} more, which --json lists")
    cases = (Text(printable(line)) for line in lines)
    return [
        Text(problem_title(problem), _STYLES[problem.severity]),
        *cases,
        *paragraph(problem.outcome),
    ]
