"""What the makers of signals share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Signals(NamedTuple):
    """Each is read at a close, and acts on the next bar."""

    entries: np.ndarray
    exits: np.ndarray
    short_entries: np.ndarray | None = None
    short_exits: np.ndarray | None = None
    stop: np.ndarray | None = None  # distances as fractions of the close, needed only at entries
    target: np.ndarray | None = None
    trails: bool = False  # whether the stop follows the price
    # Why evobt may let a signal pass. No peer is told; the check of the signals allows for them.
    cooldown: int = 0
    exits_need_profit: bool = False


Maker = Callable[[Any], Signals]  # takes a row of genes


def columns(bars: pd.DataFrame, names: str) -> list[np.ndarray]:
    return [bars[name].to_numpy() for name in names.split()]


def ago(values: np.ndarray, bars: int = 1) -> np.ndarray:
    shifted = np.empty_like(values)
    shifted[:bars], shifted[bars:] = False if values.dtype == bool else np.nan, values[:-bars]
    return shifted


def begins(holds: np.ndarray) -> np.ndarray:
    return holds & ~ago(holds)


def latest(holds: np.ndarray) -> np.ndarray:
    """At each bar, the last one so far at which a condition held, or 0."""
    return np.maximum.accumulate(np.where(holds, np.arange(len(holds)), 0))


def bar_length(bars: pd.DataFrame) -> pd.Timedelta:
    return bars.index[:1000].diff().median()
