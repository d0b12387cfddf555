"""evobt, an evolutionary backtest optimizer.

Its functions print nothing, read no `.env`, and write only where they are told.

Names are imported on first use, so that `import evobt` and `--help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evobt.namesakes import claim_packages

if TYPE_CHECKING:
    from backtest.devices import DeviceError
    from backtest.result import Result
    from evobt.backtesting import backtest
    from evobt.evaluating import evaluate
    from evobt.optimizing import optimize
    from evobt.resuming import resume
    from evobt.validating import validate
    from features.bars import Bars
    from features.genes import Bool, Choice, Duration, Float, Int
    from features.hosted import indicator
    from features.mistakes import StrategyError
    from features.series import Condition, Series, log, maximum, minimum, sqrt, where
    from features.trade import trade
    from ohlcv.errors import EvobtError, InputError, NoResultError
    from ohlcv.source import load
    from optimizer.pool import WorkerError
    from optimizer.progress import Progress
    from optimizer.run import Run
    from optimizer.validation.options import ValidationProgress
    from optimizer.validation.validation import Validation
    from strategy.base import Strategy
    from strategy.sides import Long, Short

__version__ = "0.1.0"

__all__ = [
    "Bars",
    "Bool",
    "Choice",
    "Condition",
    "DeviceError",
    "Duration",
    "EvobtError",
    "Float",
    "InputError",
    "Int",
    "Long",
    "NoResultError",
    "Progress",
    "Result",
    "Run",
    "Series",
    "Short",
    "Strategy",
    "StrategyError",
    "Validation",
    "ValidationProgress",
    "WorkerError",
    "__version__",
    "backtest",
    "evaluate",
    "indicator",
    "load",
    "log",
    "maximum",
    "minimum",
    "optimize",
    "resume",
    "sqrt",
    "trade",
    "validate",
    "where",
]

# No submodule may share a name with one of these, or importing it would replace the name.
_EXPORTS = {
    "backtest.devices": ("DeviceError",),
    "backtest.result": ("Result",),
    "evobt.backtesting": ("backtest",),
    "evobt.evaluating": ("evaluate",),
    "evobt.optimizing": ("optimize",),
    "evobt.resuming": ("resume",),
    "evobt.validating": ("validate",),
    "features.bars": ("Bars",),
    "features.genes": ("Bool", "Choice", "Duration", "Float", "Int"),
    "features.mistakes": ("StrategyError",),
    "features.hosted": ("indicator",),
    "features.series": ("Condition", "Series", "log", "maximum", "minimum", "sqrt", "where"),
    "features.trade": ("trade",),
    "ohlcv.errors": ("EvobtError", "InputError", "NoResultError"),
    "ohlcv.source": ("load",),
    "optimizer.pool": ("WorkerError",),
    "optimizer.progress": ("Progress",),
    "optimizer.run": ("Run",),
    "optimizer.validation.options": ("ValidationProgress",),
    "optimizer.validation.validation": ("Validation",),
    "strategy.base": ("Strategy",),
    "strategy.sides": ("Long", "Short"),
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
