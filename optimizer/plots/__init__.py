"""Charts of searches and validations, in the form that `backtest.plots` describes."""

from optimizer.plots.search import front_chart, history_chart, plot_data_of, spread_chart
from optimizer.plots.validation import permutation_chart, sensitivity_chart, walk_forward_chart

__all__ = [
    "front_chart",
    "history_chart",
    "permutation_chart",
    "plot_data_of",
    "sensitivity_chart",
    "spread_chart",
    "walk_forward_chart",
]
