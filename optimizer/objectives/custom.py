"""An objective that the user wrote, as a Python function of the metrics."""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from backtest.metrics import METRICS, as_mapping
from features.errors import Site, first_site
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError, suggest
from optimizer.objectives.other_names import suggest_metric
from strategy.loader import run_source
from strategy.sources import FILE_SPEC, Source, read_source

ObjectiveFunction: TypeAlias = Callable[[Mapping[str, Any]], float | None]


class _Metrics(Mapping[str, float | None]):
    """One backtest's metrics, which note whether an undefined one was read."""

    def __init__(self, row: Floats) -> None:
        self._values = as_mapping(row)
        self.gave_none = False

    def __getitem__(self, name: str) -> float | None:
        self.gave_none |= self._values[name] is None
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


@dataclass(frozen=True)
class CustomObjective:
    function: ObjectiveFunction
    name: str  # never a metric's
    source: Source | None = field(default=None, compare=False)  # of its file, if it was named

    def __str__(self) -> str:
        return self.name

    def score(self, row: Floats) -> float:
        """The score for one row of metrics, or NaN if it has none."""
        metrics = _Metrics(row)
        try:
            score: object = self.function(metrics)
        except (Exception, SystemExit) as error:
            if isinstance(error, TypeError) and metrics.gave_none:
                return math.nan
            # Nearly every search meets a candidate that never trades, whose figures are all zero.
            if isinstance(error, ZeroDivisionError) and not metrics["trades"]:
                return math.nan
            frames = reversed(list(traceback.walk_tb(error.__traceback__)))
            site = first_site(entry for entry in frames if entry[0].f_globals is not globals())
            raise self._fault(f"failed: {_explain(error)}", site) from error
        if score is None:
            return math.nan
        if not isinstance(score, Real) or isinstance(score, bool):
            raise self._fault(
                f"returned a {type(score).__name__}. Return one number, where higher is better, "
                "or None to rank a candidate last."
            )
        return float(score) if abs(score) <= sys.float_info.max else math.nan  # type: ignore[operator]

    def _fault(self, what: str, site: Site | None = None) -> InputError:
        if site is None and (code := getattr(self.function, "__code__", None)):
            site = Site(code.co_filename, code.co_firstlineno)
        message = f"The objective {self.name} {what}"
        return InputError(site.explain(message) if site else message)


class StoredSpec(str):
    """A stored run's `FILE.py:function`, by its full path. It keeps the name that the user gave.

    Under another name it would count as another attempt, and miss the validation's journal.
    """

    name: str
    copy: Source | None  # the run's, if that stands in for the file


def unloaded_objective(name: str) -> CustomObjective:
    """Stands for a stored run's objective where it is only named, as in a report."""
    return CustomObjective(_unloaded, name)


def _unloaded(metrics: Mapping[str, Any]) -> float:
    raise NotImplementedError("it was not loaded")


def as_custom(objective: object) -> CustomObjective | None:
    """The objective for a function or for `FILE.py:function`, and None for anything else."""
    if isinstance(objective, CustomObjective):
        return objective
    if callable(objective):
        return CustomObjective(
            objective, f"{getattr(objective, '__name__', type(objective).__name__)}()"
        )
    if not isinstance(objective, str) or not (named := FILE_SPEC.fullmatch(objective)):
        return None
    path, wanted = Path(named[1]).expanduser(), named[2]
    if not wanted:
        raise InputError(f"Name the objective's function too, as in {named[1]}:score.")
    name, source = objective, None
    if isinstance(objective, StoredSpec):
        name, source = objective.name, objective.copy
    if source is None and not path.is_file():
        raise InputError(f"There is no file {path} to take the objective from. Check the path.")
    try:
        source = source or read_source(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its rights.") from None
    before = dict(sys.modules)
    module, _ = run_source(source)
    # If the strategy came from this file too, its functions must still be found by their names.
    sys.modules[module.__name__] = before.get(module.__name__, module)
    found = {n: f for n, f in vars(module).items() if callable(f) and not isinstance(f, type)}
    if wanted not in found:
        raise InputError(f"{path} has no function {wanted!r}. {suggest(wanted, found)}")
    return CustomObjective(found[wanted], name, source)


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyError) and error.args:
        name = error.args[0]
        return f"there is no metric {name!r}. {suggest_metric(str(name), METRICS)}"
    return (
        f"{type(error).__name__}: {str(error).rstrip('.')}. It takes one mapping, as in "
        'metrics["sharpe"], and returns a number, or None for a candidate that it cannot score.'
    )
