"""evobt, an evolutionary backtest optimizer.

Its functions print nothing, read no `.env`, and write only where they are told.

Names are imported on first use, so that `import evobt` and `--help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evobt._shadowing import claim_packages

if TYPE_CHECKING:
    from backtest.hardware.devices import DeviceError
    from backtest.result import Result
    from evobt.api.backtest import backtest
    from evobt.api.check import Check, check
    from evobt.api.discover import discover
    from evobt.api.evaluate import evaluate
    from evobt.api.export import Export, export
    from evobt.api.monitor import Monitor, monitor
    from evobt.api.optimize import optimize
    from evobt.api.refit import Refit, refit
    from evobt.api.report import Report, report
    from evobt.api.resume import resume
    from evobt.api.signal import PortfolioSignal, Signal, Signals, signal
    from evobt.api.validate import validate
    from features.account import account, last_trade
    from features.bars import Bars
    from features.custom import indicator
    from features.errors import StrategyError
    from features.genes.types import Bool, Choice, Duration, Float, Int
    from features.recursion import recursive
    from features.series import Condition, Series, exp, log, maximum, minimum, sqrt, where
    from features.trade import trade
    from ohlcv.loader import load
    from ohlcv.support.errors import EvobtError, InputError, NoResultError
    from optimizer.discovered import Discovered
    from optimizer.discovery.custom import block
    from optimizer.evaluators.pool import WorkerError
    from optimizer.run import Run
    from optimizer.search import Progress
    from optimizer.validation.validate import Validation, ValidationProgress
    from strategy.base import Strategy
    from strategy.grammar import Origin
    from strategy.rungs import Add, Reduce
    from strategy.sides import Long, Portfolio, Short, only_when

__version__ = "0.2.0"

__all__ = [
    "Add",
    "Bars",
    "Bool",
    "Check",
    "Choice",
    "Condition",
    "DeviceError",
    "Discovered",
    "Duration",
    "EvobtError",
    "Export",
    "Float",
    "InputError",
    "Int",
    "Long",
    "Monitor",
    "NoResultError",
    "Origin",
    "Portfolio",
    "PortfolioSignal",
    "Progress",
    "Reduce",
    "Refit",
    "Report",
    "Result",
    "Run",
    "Series",
    "Short",
    "Signal",
    "Signals",
    "Strategy",
    "StrategyError",
    "Validation",
    "ValidationProgress",
    "WorkerError",
    "__version__",
    "account",
    "backtest",
    "block",
    "check",
    "discover",
    "evaluate",
    "exp",
    "export",
    "indicator",
    "last_trade",
    "load",
    "log",
    "maximum",
    "minimum",
    "monitor",
    "only_when",
    "optimize",
    "recursive",
    "refit",
    "report",
    "resume",
    "signal",
    "sqrt",
    "trade",
    "validate",
    "where",
]

# No submodule may share a name with one of these, or importing it would replace the name.
_EXPORTS = {
    "backtest.hardware.devices": ("DeviceError",),
    "backtest.result": ("Result",),
    "evobt.api.backtest": ("backtest",),
    "evobt.api.check": ("Check", "check"),
    "evobt.api.discover": ("discover",),
    "evobt.api.evaluate": ("evaluate",),
    "evobt.api.export": ("Export", "export"),
    "evobt.api.monitor": ("Monitor", "monitor"),
    "evobt.api.optimize": ("optimize",),
    "evobt.api.refit": ("Refit", "refit"),
    "evobt.api.report": ("Report", "report"),
    "evobt.api.resume": ("resume",),
    "evobt.api.signal": ("PortfolioSignal", "Signal", "Signals", "signal"),
    "evobt.api.validate": ("validate",),
    "features.account": ("account", "last_trade"),
    "features.bars": ("Bars",),
    "features.genes.types": ("Bool", "Choice", "Duration", "Float", "Int"),
    "features.errors": ("StrategyError",),
    "features.custom": ("indicator",),
    "features.recursion": ("recursive",),
    "features.series": ("Condition", "Series", "exp", "log", "maximum", "minimum", "sqrt", "where"),
    "features.trade": ("trade",),
    "ohlcv.support.errors": ("EvobtError", "InputError", "NoResultError"),
    "ohlcv.loader": ("load",),
    "optimizer.discovered": ("Discovered",),
    "optimizer.discovery.custom": ("block",),
    "optimizer.evaluators.pool": ("WorkerError",),
    "optimizer.search": ("Progress",),
    "optimizer.run": ("Run",),
    "optimizer.validation.validate": ("Validation", "ValidationProgress"),
    "strategy.base": ("Strategy",),
    "strategy.grammar": ("Origin",),
    "strategy.rungs": ("Add", "Reduce"),
    "strategy.sides": ("Long", "Portfolio", "Short", "only_when"),
}

claim_packages()

if not TYPE_CHECKING:  # a type checker should still see misspelt names

    def __getattr__(name):
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = value = getattr(import_module(module), name)
                return value
        raise AttributeError(f"module 'evobt' has no attribute {name!r}")

    def __dir__():
        return __all__
