"""The standard report's figures. `tables` words them, and `backtest.plots.sections` lays them out.

Each is worked out when it is first read, so a summary pays only for the few that it shows.
"""

from backtest.analysis.benchmark import BenchmarkSpec
from backtest.analysis.window import Analysis, analyze

__all__ = ["Analysis", "BenchmarkSpec", "analyze"]
