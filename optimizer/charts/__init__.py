"""Charts of searches and validations, in the form that `backtest.charts` describes."""

from optimizer.charts.evidence import folds_chart, luck_chart, plateau_chart
from optimizer.charts.exhibits import exhibits_of
from optimizer.charts.search import front_chart, history_chart, spread_chart

__all__ = [
    "exhibits_of",
    "folds_chart",
    "front_chart",
    "history_chart",
    "luck_chart",
    "plateau_chart",
    "spread_chart",
]
