"""Charts of backtests, which stay light however many bars there are.

A chart is a Plotly figure as plain JSON data, so a page needs no Plotly on the Python side.
`as_figure` makes an object of one.
"""

from backtest.plots.contributions import contribution_chart
from backtest.plots.data import PlotData, Prices
from backtest.plots.equity import equity_chart, symbols_chart
from backtest.plots.price import price_chart
from backtest.plots.style import Chart, as_figure, plain_text

__all__ = [
    "Chart",
    "PlotData",
    "Prices",
    "as_figure",
    "contribution_chart",
    "equity_chart",
    "plain_text",
    "price_chart",
    "symbols_chart",
]
