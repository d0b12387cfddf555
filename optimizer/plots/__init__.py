"""Charts of searches and validations, in the form that `backtest.plots` describes."""

from optimizer.plots.heatmap import heatmap_section
from optimizer.plots.monitor import monitor_chart
from optimizer.plots.search import front_chart, history_chart, plot_data_of, spread_chart
from optimizer.plots.validation import (
    expectation_chart,
    permutation_chart,
    sensitivity_chart,
    walk_forward_chart,
)

__all__ = [
    "expectation_chart",
    "front_chart",
    "heatmap_section",
    "history_chart",
    "monitor_chart",
    "permutation_chart",
    "plot_data_of",
    "sensitivity_chart",
    "spread_chart",
    "walk_forward_chart",
]
