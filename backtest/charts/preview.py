"""The candles of `price` with nothing on them, for bars that no strategy has met yet."""

import numpy as np

from backtest.charts import price
from backtest.charts.style import Chart, chart, stamps, titled
from backtest.window import Window
from ohlcv.candles import Candles
from ohlcv.clock import format_duration

_MOST_CANDLES = 600


def preview_chart(candles: Candles, window: Window, start: str | None, end: str | None) -> Chart:
    """From `start` to `end`. The default is the window."""
    times, bar = candles.times[: window.last + 1], candles.bar_length
    opening = price._instant(start, int(times[window.first]) - bar)
    closing = price._instant(end, int(times[-1]) + bar)
    opening, closing = min(opening, closing), max(opening, closing)
    margin = int((closing - opening) * price._MARGIN) if start or end else 0
    first, last = int(times[0]), int(times[-1])
    since, until = min(max(opening - margin, first), last), min(closing + margin, last)
    width, opens, edges = price._group(times, bar, since, until, _MOST_CANDLES)
    prices = price._merge(candles, edges)
    seen = price._between(opens, opening - width, closing)
    fitted = price._fitted(np.concatenate([prices["low"][seen], prices["high"][seen]]))
    said = f"Time (UTC) · candles of {format_duration(width)}"
    return chart(
        [price._candlesticks(stamps(opens), prices)],
        300,
        xaxis=titled(said, type="date", range=stamps([opening, closing]))
        | {"rangeslider": {"visible": False}},
        yaxis=titled("Price", tickformat=",.8~g", fixedrange=True, **fitted),
        margin={"l": 64, "r": 16, "t": 8, "b": 44},
        dragmode="pan",
    )
