"""The standard report of what is on show, for the report file and the app."""

from collections.abc import Mapping
from typing import Any

from backtest.analysis import Analysis, BenchmarkSpec, analyze
from backtest.metrics import METRICS
from backtest.plots import PlotData
from backtest.plots.sections import Section
from optimizer import plots
from optimizer.heatmap import score_heatmap, searched_names, usual_metric
from optimizer.results import combine_results
from optimizer.study import Solution


def analysis_of(
    plot_data: Mapping[str, PlotData], benchmark: BenchmarkSpec = None, *, searched: bool = False
) -> Analysis:
    """`plot_data` is by symbol. With `searched`, a lone window is a run's training bars."""
    windows = zip(*(each.results for each in plot_data.values()), strict=True)
    # An analysis reads none of the combined metrics.
    results = [combine_results(dict(zip(plot_data, own, strict=True)), "mean") for own in windows]
    held = {name: each.benchmarks for name, each in plot_data.items()}
    return analyze(results, benchmark, searched=searched, held=held)


def heatmap_choices(solution: Solution) -> dict[str, Any]:
    """What `heatmap_section` can be asked for. It needs two of the parameters."""
    return {
        "parameters": searched_names(solution),
        "metrics": {name: metric.label for name, metric in METRICS.items() if metric.better},
        "metric": usual_metric(solution),
    }


def heatmap_section(solution: Solution, x: str, y: str, metric: str | None = None) -> Section:
    return plots.heatmap_section(score_heatmap(solution, x, y, metric))
