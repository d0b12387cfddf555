"""Four floats in one vector register, for sums in an order that is written down.

LLVM would vectorize a plain sum if it were allowed to reorder it, but it then picks another order
on another processor, and even in code that comes from the cache. Scores must not change by a bit.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from backtest.numba_engine.native import FLOATS, primitive

WIDTH = 4

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LANES = type("Lanes", (types.Type,), {})("lanes")
register_model(type(_LANES))(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lane(index: int) -> Any:
    return ir.Constant(ir.IntType(32), index)


@primitive
def load(_: Any, data: Any, index: Any) -> Any:
    """The floats from an index on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), _VECTOR.as_pointer())
        return builder.load(address, align=8, typ=_VECTOR)

    return _LANES(FLOATS, types.int64), build


@primitive
def spread(_: Any, value: Any) -> Any:
    """One float in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(_VECTOR, None)
        for index in range(WIDTH):
            vector = builder.insert_element(vector, args[0], _lane(index))
        return vector

    return _LANES(types.float64), build


@primitive
def negative_part(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = ir.Constant(_VECTOR, None)
        return builder.select(builder.fcmp_ordered("<", args[0], zero), args[0], zero)

    return _LANES(_LANES), build


@primitive
def add_up(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], _lane(index)) for index in range(WIDTH))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_LANES), build


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @primitive
    def operation(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return _LANES(_LANES, _LANES), build

    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: operation(a, b)) if a == b == _LANES else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
