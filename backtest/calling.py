"""Call the function behind a table, and hold what it returns to the shape of a series."""

import traceback
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from features.calls import Call
from features.graph import Node
from features.mistakes import first_site, mistake
from ohlcv.candles import Floats
from ohlcv.errors import EvobtError

Results: TypeAlias = tuple[NDArray[Any], ...]


def run_call(call: Call, inputs: Mapping[Node, NDArray[Any]], size: int) -> Results:
    positional, named = [], {}
    for keyword, value, kind in call.arguments:
        if isinstance(value, Node):
            if not value.varies:
                value = kind(inputs[value])
            else:  # a user's function may write to what it is given
                value = inputs[value].copy() if call.custom else inputs[value]
        if keyword:
            named[keyword] = value
        else:
            positional.append(value)
    if not size:
        return (np.empty(0),) * ((call.output or 0) + 1)
    try:
        returned = call.function(*positional, **named)
    except Exception as error:
        if not call.custom or isinstance(error, EvobtError | MemoryError):
            raise
        frames = list(traceback.walk_tb(error.__traceback__))[1:]
        site = first_site(
            f for f in reversed(frames) if "site-packages" not in f[0].f_code.co_filename
        )
        given = [repr(v) for v in (*positional, *named.values()) if not isinstance(v, np.ndarray)]
        message = f"{call.name} failed with {', '.join(given) or 'these bars'}"
        raise mistake(f"{message}: {type(error).__name__}: {error}", site or call.site) from error
    several = call.output is not None and isinstance(returned, tuple | list)
    return tuple(_checked(call, each, size) for each in (returned if several else [returned]))


def _checked(call: Call, returned: object, size: int) -> Floats:
    try:
        values = np.array(returned, dtype=np.float64, copy=call.custom or None)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.shape != (size,):
        got = f"the shape {values.shape}" if values.shape else f"a {type(returned).__name__}"
        raise mistake(
            f"{call.name} must return an array with a number for each of the {size:,} bars, but it "
            f"returned {got}. Fill the start with NaN. For several arrays, declare "
            "@indicator(outputs=n).",
            call.site,
        )
    return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values
