"""evobt, an evolutionary backtest optimizer.

Names are imported on first use, so that `import evobt` and `--help` stay quick.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backtest.devices import DeviceError
    from backtest.result import Result
    from evobt.api import backtest, evaluate, optimize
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
    "evobt.api": ("backtest", "evaluate", "optimize"),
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

_PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer")


def _check_not_hidden() -> None:
    """Name the file that Python would import in place of one of our top-level packages."""
    root = Path(__file__).resolve().parent.parent
    for name in _PACKAGES:
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
        else:
            origin = getattr(find_spec(name), "origin", None)
        # A plain folder has no origin, and Python prefers our package to it.
        if origin is None or Path(origin).resolve() == (root / name / "__init__.py").resolve():
            continue
        found = Path(origin)
        culprit = found.parent if found.stem == "__init__" else found
        raise ImportError(
            f"{culprit} hides evobt's own package {name!r}, because Python finds it first. "
            f"Rename it, to my_{culprit.name} for example.",
            name=name,
            path=origin,
        )


_check_not_hidden()
for _name in _PACKAGES:  # now, while they are empty and cheap, since a chdir could hide them later
    import_module(_name)

if not TYPE_CHECKING:  # a type checker should still see misspelt names

    def __getattr__(name):
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = value = getattr(import_module(module), name)
                return value
        raise AttributeError(f"module 'evobt' has no attribute {name!r}")

    def __dir__():
        return __all__
