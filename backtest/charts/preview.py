"""The candles of `price` with nothing on them, for bars that no strategy has met yet."""

import numpy as np

from backtest.charts.candles import candlesticks, find_view, fitted
from backtest.charts.style import Chart, chart, stamps, titled
from backtest.window import Window
from ohlcv.candles import Candles
from ohlcv.clock import format_duration

_MOST_CANDLES = 600


def preview_chart(candles: Candles, window: Window, start: str | None, end: str | None) -> Chart:
    """From `start` to `end`. The default is the window."""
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
