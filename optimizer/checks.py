"""Checks of single options. Each returns the plain Python value, or says what it must be."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from ohlcv.errors import InputError, suggest


def whole(name: str, value: object, least: int, most: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {limits}, but it is {value!r}.")


def number(name: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and -1e308 < value < 1e308:  # type: ignore[operator]
        return float(value)
    raise InputError(f"{name} must be a finite number, but it is {value!r}.")


def positive(name: str, value: object) -> float:
    if (size := number(name, value)) > 0:
        return size
    raise InputError(f"{name} must be above 0, but it is {value!r}.")


def fraction(name: str, value: object, *, zero: bool = True, one: bool = True) -> float:
    """A number from 0 to 1. `zero` and `one` say whether each end is allowed."""
    share = number(name, value)
    if 0 < share < 1 or (zero and share == 0) or (one and share == 1):
        return share
    limits = f"{'at least' if zero else 'above'} 0 and {'at most' if one else 'below'} 1"
    raise InputError(f"{name} must be {limits}, but it is {value!r}. Write 25% as 0.25.")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, but it is {value!r}.")


def one_of(name: str, value: object, known: Collection[str]) -> str:
    if isinstance(value, str) and value in known:
        return value
    raise InputError(f"There is no {name} {value!r}. {suggest(str(value), known)}")
