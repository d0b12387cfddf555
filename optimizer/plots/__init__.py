"""Charts of searches and validations, in the form that `backtest.plots` describes."""

from optimizer.plots.search import front_chart, history_chart, plot_data_of, spread_chart
from optimizer.plots.validation import folds_chart, luck_chart, plateau_chart

__all__ = [
    "folds_chart",
    "front_chart",
    "history_chart",
    "luck_chart",
    "plateau_chart",
    "plot_data_of",
    "spread_chart",
]
