"""Charts of backtests, which stay light however many bars there are.

A chart is a Plotly figure as plain JSON data, so a page needs no Plotly on the Python side.
`as_figure` makes an object of one.
"""

from backtest.charts.equity import equity_chart, symbols_chart
from backtest.charts.exhibit import Exhibit
from backtest.charts.monthly import monthly_chart
from backtest.charts.price import price_chart
from backtest.charts.style import Chart, as_figure, plain_text

__all__ = [
    "Chart",
    "Exhibit",
    "as_figure",
    "equity_chart",
    "monthly_chart",
    "plain_text",
    "price_chart",
    "symbols_chart",
]
