"""Candles with the trades and the strategy's indicators, as fine as the range in view allows."""

from __future__ import annotations

from datetime import datetime
from itertools import count, cycle
from typing import Any

import numpy as np
import pandas as pd

from backtest.charts.exhibit import Exhibit
from backtest.charts.style import (
    GREY,
    LINES,
    Chart,
    Trace,
    caption,
    chart,
    instants,
    line,
    numbers,
    plain_text,
    shade,
    stamps,
    titled,
)
from backtest.charts.trades import MOST_TRADES, largest, level_lines, marks
from ohlcv.candles import Candles, Integers
from ohlcv.clock import DAY, format_duration
from ohlcv.errors import InputError

MOST_CANDLES = 1500
MOST_PANES = 5  # below the candles

_MARGIN = 0.3  # of the range in view, sent to either side so that a pan shows something
_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440, 2880, 4320)
_WIDTHS = [s * 10**9 for s in (1, 2, 5, 10, 15, 30, *(60 * m for m in _MINUTES))]
_MONDAY = 4 * DAY
_PRICE_PIXELS, _PANE_PIXELS, _GAP_PIXELS = 380, 96, 14


def price_chart(
    exhibit: Exhibit,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    *,
    most_candles: int = MOST_CANDLES,
    most_trades: int = MOST_TRADES,
) -> Chart:
    """From `start` to `end`, in UTC unless they have a zone. The default is all that was traded."""
    candles, bar = exhibit.candles, exhibit.candles.bar_length
    times = candles.times[: exhibit.windows[-1].last + 1]
    opening = _instant(start, int(times[exhibit.windows[0].first]) - bar)
    closing = _instant(end, int(times[-1]) + bar)
    opening, closing = min(opening, closing), max(opening, closing)
    margin = int((closing - opening) * _MARGIN) if start or end else 0
    since, until = max(opening - margin, int(times[0])), min(closing + margin, int(times[-1]))
    width, opens, edges = _group(times, bar, min(since, int(times[-1])), until, most_candles)
    x, closes = stamps(opens), edges[1:] - 1
    prices = _merge(candles, edges)

    trades = exhibit.trades
    there = (instants(trades["exit_time"]) >= since) & (instants(trades["entry_time"]) <= until)
    marked = largest(trades[there], most_trades)
    levels = exhibit.levels
    levels = levels[np.isin(np.arange(len(trades)), marked.index)[levels["trade"].to_numpy()]]
    levels = levels[_between(instants(levels["time"]), since, until)]
    traces = [_candlesticks(x, prices)]

    panes = exhibit.panes[: MOST_PANES + 1]
    height = _PRICE_PIXELS + _PANE_PIXELS * (len(panes) - 1)
    seen = _between(opens, opening - width, closing)
    bounds = [prices["low"][seen], prices["high"][seen]]
    axes: dict[str, Any] = {}
    shapes, notes, colours = _shades(exhibit), [], cycle(LINES)
    for number, pane in enumerate(panes):
        axis = f"y{number + 1}" if number else "y"
        floor = 1 - (_PRICE_PIXELS + _PANE_PIXELS * number) / height
        top = floor + (_PANE_PIXELS - _GAP_PIXELS) / height if number else 1
        axes[f"yaxis{axis[1:]}"] = {"domain": [max(floor, 0), top], "fixedrange": True}
        for name, values in pane.lines.items():
            y, style = numbers(values[closes], 7), {"yaxis": axis, "uid": f"line{len(traces)}"}
            traces.append(line(plain_text(name), x, y, next(colours), line={"width": 1.2}, **style))
            traces[-1]["hovertemplate"] = "%{x}<br>%{fullData.name}: %{y:,.7~g}<extra></extra>"
            traces[-1]["showlegend"] = not number or len(pane.lines) > 1
            bounds += [] if number else [values[closes][seen]]
        shapes += [_threshold(value, axis) for value in sorted(pane.thresholds)]
        notes += [caption(plain_text(" · ".join(pane.lines)), 0, top)] if number else []
    traces += [*level_lines(levels, bar, width), *marks(marked, "price", 9)]
    in_view = levels[_between(instants(levels["time"]), opening, closing)]
    bounds += [in_view["stop"].to_numpy(), in_view["target"].to_numpy()]
    axes["yaxis"] |= titled("Price", tickformat=",.8~g", **_fitted(np.concatenate(bounds)))

    said = f"Time (UTC) · candles of {format_duration(width)}"
    if width > bar:
        said += f", merged from bars of {format_duration(bar)}"
    if len(marked) < there.sum():
        said += f" · the {len(marked):,} largest of {there.sum():,} trades are marked"
    if len(panes) < len(exhibit.panes):
        said += f" · {MOST_PANES} of {len(exhibit.panes) - 1} panes of indicators"
    along = titled(said, type="date", range=stamps([opening, closing]), anchor=axis)
    return chart(
        traces,
        height + 90,
        xaxis=along | {"rangeslider": {"visible": False}},
        shapes=shapes,
        annotations=notes,
        dragmode="pan",
        meta={"candle_ms": width / 10**6, "merged": width > bar},
        **axes,
    )


def _instant(time: str | datetime | None, default: int) -> int:
    if not time:
        return default
    try:
        moment = pd.Timestamp(time)
        moment = moment.tz_convert(None) if moment.tz else moment
        # A chart can be dragged further than nanoseconds reach.
        return min(max(moment, pd.Timestamp("1700")), pd.Timestamp("2250")).as_unit("ns").value
    except (TypeError, ValueError):
        raise InputError(f"{time!r} is not a time. Write it like 2024-12-01T17:00:00Z.") from None


def _group(
    times: Integers, bar: int, since: int, until: int, most: int
) -> tuple[int, Integers, Integers]:
    """The candles' width, their opens, and the bar where each begins and the last ends.

    Widths are round and tied to the clock, so a pan leaves each candle as it was.
    """
    first = int(np.searchsorted(times, since))
    stop = max(int(np.searchsorted(times, until, "right")), first + 1)
    if stop - first <= most:
        return bar, times[first:stop], np.arange(first, stop + 1)
    least = bar * (stop - first) / most
    weeks = (7 * DAY * 2**doublings for doublings in count())
    widths = (w for each in (_WIDTHS, weeks) for w in each if w >= least and w > bar)
    while True:
        width = next(widths)
        numbered = (times[first:stop] - _MONDAY) // width
        opens = numbered[np.append(True, numbered[1:] != numbered[:-1])] * width + _MONDAY
        if len(opens) <= most:
            return width, opens, np.searchsorted(times, np.append(opens, opens[-1] + width))


def _merge(candles: Candles, edges: Integers) -> dict[str, Any]:
    columns, starts = candles.columns, edges[:-1]
    return {
        "open": columns["open"][starts],
        "high": np.maximum.reduceat(columns["high"][: edges[-1]], starts),
        "low": np.minimum.reduceat(columns["low"][: edges[-1]], starts),
        "close": columns["close"][edges[1:] - 1],
    }


def _candlesticks(x: list[str], prices: dict[str, Any]) -> Trace:
    """Hollow and filled in grey, which leaves colour to the trades."""
    pen = {"color": GREY, "width": 1}
    return {
        **{"type": "candlestick", "name": "Price", "uid": "price", "showlegend": False, "x": x},
        **{name: numbers(values, 10) for name, values in prices.items()},
        "increasing": {"line": pen, "fillcolor": "rgba(0, 0, 0, 0)"},
        "decreasing": {"line": pen, "fillcolor": GREY},
    }


def _between(times: Integers, start: int, end: int) -> Any:
    return (start <= times) & (times <= end)


def _fitted(values: Any) -> dict[str, object]:
    """A range for what is in view. Plotly's own would take in the margins."""
    known = values[np.isfinite(values)]
    if not len(known) or not (room := 0.06 * float(np.ptp(known))):
        return {}
    return {"range": [float(known.min()) - room, float(known.max()) + room]}


def _shades(exhibit: Exhibit) -> list[dict[str, object]]:
    times = exhibit.candles.times
    spans = (stamps(times[[held.first, held.last]]) for held in exhibit.windows[1:])
    return [shade(start, end, "Held-out") for start, end in spans]


def _threshold(value: float, axis: str) -> dict[str, object]:
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": value, "y1": value}
    return across | {"yref": axis, "line": {"color": GREY, "width": 1, "dash": "dot"}}
