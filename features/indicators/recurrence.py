"""A traced recursion as plain data, and the compiled loop that runs it over the bars.

Neither a name nor a number of the user's reaches the source, so those of one shape share a loop.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from features.graph.node import Op
from features.indicators.arrays import read_only
from features.indicators.jit import prepare_numba
from ohlcv.candles import Floats

Step: TypeAlias = tuple[Op, tuple[int, ...]]

_EXPRESSIONS = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.DIV: "nan if {1} == 0 else {0} / {1}",
    Op.MIN: "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
    Op.MAX: "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
    Op.ABS: "abs({0})",
    Op.SQRT: "math.sqrt({0}) if {0} >= 0 else nan",
    Op.LOG: "math.log({0}) if {0} > 0 else nan",
    Op.EXP: "math.exp({0}) if {0} < 709 else nan",
    Op.FLOOR: "np.floor({0})",
    Op.SELECT: "{1} if {0} else {2}",
    Op.LT: "{0} < {1}",
    Op.LE: "{0} <= {1}",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
}
BAR_BY_BAR = frozenset(_EXPRESSIONS)


@dataclass(frozen=True)
class Body:
    """One bar's work. Values are numbered: first the call's inputs, and then each step's result.

    A step is an operation of the graph on earlier values. That of a PREVIOUS is `(state, start)`:
    the result of that number at the bar before, or where it is missing, the value `start`.
    """

    varying: tuple[bool, ...]  # for each input, whether it is an array
    steps: tuple[Step, ...]
    results: tuple[int, ...]

    @property
    def key(self) -> str:
        """Stored runs hold digests of this text."""
        steps = [(str(op), args) for op, args in self.steps]
        return f"recursive{(self.varying, steps, self.results)}"


class Recurrence:
    """The function of a recursion's table. Its first input is an array."""

    def __init__(self, body: Body, name: str) -> None:
        self.body, self.__name__ = body, name

    def __call__(self, *inputs: Any) -> Floats | tuple[Floats, ...]:
        size = len(inputs[0])
        given = [
            read_only(value) if varies else float(value)
            for value, varies in zip(inputs, self.body.varying, strict=True)
        ]
        loop, histories = _compile(self.body)
        results = tuple(np.empty(size) for _ in self.body.results)
        loop(size, *given, *results, *(np.empty(size) for _ in range(histories)))
        return results if len(results) > 1 else results[0]


@lru_cache(256)
def _compile(body: Body) -> tuple[Callable[..., None], int]:
    """The loop, and how many arrays it needs for the values that it reads some bars later."""
    prepare_numba()
    from numba import njit

    scope: dict[str, Any] = {"math": math, "np": np, "nan": math.nan, "__name__": __name__}
    source, histories = _source(body)
    exec(source, scope)
    return njit(scope["loop"], nogil=True, error_model="numpy", no_cfunc_wrapper=True), histories


def _source(body: Body) -> tuple[str, int]:
    inputs = [f"in{i}" if varies else f"v{i}" for i, varies in enumerate(body.varying)]
    lines = [f"v{i} = in{i}[t]" for i, varies in enumerate(body.varying) if varies]
    histories = []
    for place, (op, args) in enumerate(body.steps, len(inputs)):
        if op is Op.PREVIOUS:
            state, start = f"state{args[0]}", f"v{args[1]}"
            value = f"{start} if {state} != {state} else {state}"
        elif op is Op.AGO:
            histories.append(past := f"past{place}")
            lines.append(f"{past}[t] = v{args[0]}")
            value = f"{past}[t - int(v{args[1]})] if 0 <= v{args[1]} <= t else nan"
        else:
            value = _EXPRESSIONS[op].format(*(f"v{arg}" for arg in args))
        lines.append(f"v{place} = {value}")
    lines += [f"out{i}[t] = state{i} = v{place}" for i, place in enumerate(body.results)]
    states = range(len(body.results))
    head = [
        f"def loop(size, {', '.join([*inputs, *(f'out{i}' for i in states), *histories])}):",
        *(f"    state{i} = nan" for i in states),
        "    for t in range(size):",
    ]
    return "\n".join([*head, *(f"        {line}" for line in lines)]), len(histories)
