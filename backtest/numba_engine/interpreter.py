"""Runs the instructions that compute a table, each over a whole series.

It is compiled once, so however many indicators a new strategy has, they add nothing to its wait.
Conditions are series of ones and zeros here.
"""

import math
from typing import Any

import numpy as np

from backtest.numba_engine import probes, windows
from backtest.numba_engine.native import floats_at, kernel, pointer, routine, select
from ohlcv.candles import Floats

# The graph's operations by their names, and two more. `out`, `a`, `b` and `c` are registers, but a
# window's `b` and a broadcast's `a` are scalars. A deviation comes with its mean, in `c`.
CODES = (
    *("broadcast", "summary", "ago", "mean", "std", "highest", "ema", "wilder"),
    *("add", "sub", "mul", "div", "min", "max", "abs", "sqrt", "log", "floor", "select", "fill"),
    *("lt", "le"),
)
BROADCAST, SUMMARY, AGO, MEAN, STD, HIGHEST, EMA, WILDER = range(8)
ADD, SUB, MUL, DIV, MIN, MAX, ABS, SQRT, LOG, FLOOR, SELECT, FILL, LT, LE = range(8, len(CODES))

INSTRUCTION = np.dtype([(field, "i8") for field in ("code", "out", "a", "b", "c")])

NAN = math.nan


@routine
def execute(step: Any, registers: Any, scalars: Any, size: int) -> None:
    out = floats_at(registers[step.out])
    if step.code == BROADCAST:
        value = scalars[step.a]
        for t in range(size):
            out[t] = value
        return
    a, c = floats_at(registers[step.a]), floats_at(registers[step.c])
    if step.code >= ADD:
        _bar_by_bar(step.code, out, a, floats_at(registers[step.b]), c, size)
    elif step.code == SUMMARY:
        probes.summarise(a, size, out)
    else:
        _window(step.code, a, size, scalars[step.b], c, out)


def run_window(code: str, source: Floats, length: float) -> Floats:
    """One window operation, for a caller in Python."""
    if not length >= (code != "ago"):
        raise ValueError(f"{code} cannot have a length of {length}")
    source = np.require(source, np.float64, ["C", "W"])
    out = np.empty_like(source)
    _run_window(CODES.index(code), source, length, out.copy() if code == "std" else out, out)
    return out


@kernel
def _run_window(code: int, source: Floats, length: float, means: Floats, out: Floats) -> None:
    _window(code, pointer(source, 0), len(source), length, pointer(means, 0), pointer(out, 0))


@routine
def _window(code: int, x: Any, size: int, length: float, means: Any, out: Any) -> None:
    n = int(min(length, size + 1))  # all lengths beyond the series' act alike
    if code == AGO:
        windows.shift(x, size, n, out)
    elif code == HIGHEST:
        windows.highest(x, size, n, out)
    elif code >= EMA:
        windows.smooth(x, size, n, code == WILDER, out)
    else:
        windows.moments(x, size, n, code == STD, means, out)


@routine
def _bar_by_bar(code: int, out: Any, a: Any, b: Any, c: Any, size: int) -> None:
    # A loop for each, because LLVM vectorizes no loop that chooses among so many.
    if code in (ADD, SUB):
        sign = 1.0 if code == ADD else -1.0
        for t in range(size):
            out[t] = a[t] + sign * b[t]
    elif code == MUL:
        for t in range(size):
            out[t] = a[t] * b[t]
    elif code == DIV:
        for t in range(size):
            out[t] = select(b[t] == 0, NAN, a[t] / b[t])
    elif code in (MIN, MAX):
        sign = 1.0 if code == MAX else -1.0
        for t in range(size):
            out[t] = select((sign * a[t] > sign * b[t]) | (a[t] != a[t]), a[t], b[t])
    elif code in (LT, LE):
        for t in range(size):
            out[t] = select((a[t] < b[t]) | ((a[t] == b[t]) & (code == LE)), 1.0, 0.0)
    elif code == SELECT:
        for t in range(size):
            out[t] = select(a[t] != 0, b[t], c[t])
    elif code == FILL:
        for t in range(size):
            out[t] = select(a[t] != a[t], b[t], a[t])
    elif code == ABS:
        for t in range(size):
            out[t] = abs(a[t])
    elif code == SQRT:
        for t in range(size):
            out[t] = math.sqrt(a[t])
    elif code == FLOOR:
        for t in range(size):
            out[t] = np.floor(a[t])
    else:
        for t in range(size):
            out[t] = select(a[t] > 0, math.log(a[t]), NAN)
