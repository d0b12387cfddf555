"""What `inspect` finds in a universe, for people and as JSON."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

from evobt.views.format import format_count
from evobt.views.terminal import facts, page, paragraph, table
from ohlcv.candles import Candles
from ohlcv.options import DataOptions
from ohlcv.panel import Panel, join
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.symbols import check_symbols
from ohlcv.timeframes import format_duration, format_instant
from ohlcv.universe import open_universe

_LEGEND = (
    "Missing counts the times between a symbol's first and last bar at which only other symbols "
    "have a bar. For one symbol's problems, inspect its file, with --symbol for a table."
)


def survey_universe(source: str, options: DataOptions) -> dict[str, Any]:
    """Each symbol's history, and what keeps them from one account, or from any use together."""
    symbols = open_universe(
        source, options, most_symbols=limits.PORTFOLIO_SYMBOLS, most_bars=limits.PORTFOLIO_BARS
    )
    usable, panel, problem = False, None, None
    try:
        check_symbols(symbols)
        usable = True
        panel = join(symbols)
    except InputError as error:
        problem = str(error)
    return {
        "universe": source,
        "usable": usable,
        "problem": problem,
        "bars": None if panel is None else len(panel),
        "symbols": {name: _history(name, candles, panel) for name, candles in symbols.items()},
    }


def survey_summary(survey: Mapping[str, Any]) -> list[Text]:
    symbols = survey["symbols"]
    head = {"Universe": f"{survey['universe']} ({format_count(len(symbols), 'symbol')})"}
    if survey["bars"]:
        head["Account"] = f"{format_count(survey['bars'], 'bar')}, the times of all the symbols"
    rows = [["Symbol", "Bars", "Length", "First", "Last", "Missing"]]
    for name, own in symbols.items():
        missing = "n/a" if own["missing"] is None else f"{own['missing']:,}"
        rows.append(
            [name, f"{own['rows']:,}", own["timeframe"], own["first"], own["last"], missing]
        )
    apart = survey["usable"] and survey["problem"]
    return page(
        facts(head),
        table(rows),
        paragraph(_LEGEND, "dim"),
        paragraph(f"These symbols can only be traded apart. {apart}", "bold") if apart else [],
    )


def _history(name: str, candles: Candles, panel: Panel | None) -> dict[str, Any]:
    places = None if panel is None else panel.places[name]
    return {
        "data": candles.source,
        "rows": len(candles),
        "timeframe": format_duration(candles.bar_length),
        "first": format_instant(candles.times[0]),
        "last": format_instant(candles.times[-1]),
        "missing": None if places is None else int(places[-1] - places[0]) + 1 - len(places),
    }
