"""The candles in a range of time, merged from bars until there are few enough to draw."""

from __future__ import annotations

from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.plots.style import GREY, Chart, Trace, chart, numbers, stamps, titled
from backtest.window import Window
from ohlcv.candles import Candles, Integers
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, format_duration

_MOST_CANDLES = 600  # of a preview
_MARGIN = 0.3  # of the range in view, sent to either side so that a pan shows something
_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440, 2880, 4320)
_WIDTHS = [s * 10**9 for s in (1, 2, 5, 10, 15, 30, *(60 * m for m in _MINUTES))]
_MONDAY = 4 * DAY


class View(NamedTuple):
    opening: int  # the range in view
    closing: int
    since: int  # the range that is sent, with its margins
    until: int
    width: int  # of a candle
    opens: Integers  # each candle's time
    closes: Integers  # and its last bar
    prices: dict[str, Any]
    seen: Any  # whether each candle is in view


def find_view(
    candles: Candles,
    window: Window,
    start: str | datetime | None,
    end: str | datetime | None,
    most: int,
) -> View:
    """From `start` to `end`. The default is the window, and no bar after it is ever shown."""
    times, bar = candles.times[: window.last + 1], candles.bar_length
    opening = _instant(start, int(times[window.first]) - bar)
    closing = _instant(end, int(times[-1]) + bar)
    opening, closing = min(opening, closing), max(opening, closing)
    margin = int((closing - opening) * _MARGIN) if start or end else 0
    since, until = max(opening - margin, int(times[0])), min(closing + margin, int(times[-1]))
    width, opens, edges = _group(times, bar, min(since, int(times[-1])), until, most)
    prices, seen = _merge(candles, edges), between(opens, opening - width, closing)
    return View(opening, closing, since, until, width, opens, edges[1:] - 1, prices, seen)


def candlesticks(x: list[str], prices: dict[str, Any]) -> Trace:
    """Hollow and filled in grey, which leaves colour to the trades."""
    pen = {"color": GREY, "width": 1}
    return {
        **{"type": "candlestick", "name": "Price", "uid": "price", "showlegend": False, "x": x},
        **{name: numbers(values, 10) for name, values in prices.items()},
        "increasing": {"line": pen, "fillcolor": "rgba(0, 0, 0, 0)"},
        "decreasing": {"line": pen, "fillcolor": GREY},
    }


def between(times: Integers, start: int, end: int) -> Any:
    return (start <= times) & (times <= end)


def fitted(values: Any) -> dict[str, object]:
    """A range for what is in view. Plotly's own would take in the margins."""
    known = values[np.isfinite(values)]
    if not len(known) or not (room := 0.06 * float(np.ptp(known))):
        return {}
    return {"range": [float(known.min()) - room, float(known.max()) + room]}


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


def preview_chart(candles: Candles, window: Window, start: str | None, end: str | None) -> Chart:
    """Bare candles, for bars that no strategy has met yet. The default range is the window."""
    view = find_view(candles, window, start, end, _MOST_CANDLES)
    bounds = np.concatenate([view.prices["low"][view.seen], view.prices["high"][view.seen]])
    said = f"Time (UTC) · candles of {format_duration(view.width)}"
    return chart(
        [candlesticks(stamps(view.opens), view.prices)],
        300,
        xaxis=titled(said, type="date", range=stamps([view.opening, view.closing]))
        | {"rangeslider": {"visible": False}},
        yaxis=titled("Price", tickformat=",.8~g", fixedrange=True, **fitted(bounds)),
        margin={"l": 64, "r": 16, "t": 8, "b": 44},
        dragmode="pan",
    )
