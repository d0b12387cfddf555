"""Checks of the keywords that several public functions take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from backtest.costs import Costs
from evobt.api.hints import spell
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.options import SearchOptions, number
from strategy.rules import Rules


def make_costs(**given: float | None) -> Costs:
    """From a public function's keywords, which may be numpy's numbers. Costs judges a None."""
    numbers: dict[str, Any] = {n: v if v is None else number(n, v) for n, v in given.items()}
    return Costs(**numbers)


def note_idle_combine(rules: Rules, combine: str) -> None:
    if rules.max_positions and combine != SearchOptions.combine:
        notify(
            f"{spell('combine', combine)} has no effect, since it is for symbols that are traded "
            "apart. A portfolio has one set of figures, the account's."
        )


def check_params(params: Mapping[str, object] | None) -> Mapping[str, object]:
    if not isinstance(params, Mapping | pd.Series | None):
        raise InputError(
            f"params must map parameters' names to values, but it is {type(params).__name__}. "
            "Give a dict such as {'window': 50}, or a run's .params."
        )
    return {} if params is None else params


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, such as print, but it is {progress!r}.")
