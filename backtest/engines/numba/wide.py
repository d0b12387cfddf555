"""Tests of many bars at once, in vectors as wide as the processor's.

A comparison rounds nothing, so unlike a sum it gives the same bits at any width.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from backtest.engines.numba.intrinsics import FLOATS, LANES, call_intrinsic
from backtest.engines.numba.simd import instruction

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_VECTOR, _WORDS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_WORD, LANES)

STEP = 8  # bars that `outside` tests


def _address(builder: Any, data: Any, index: int) -> Any:
    return builder.bitcast(builder.gep(data, [_WORD(index)]), _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(blank, value, _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, LANES)(None))


def _gather_bits(builder: Any, bars: int, test: Callable[[int], Any]) -> Any:
    """A bit for each of so many bars. `test` gives the truths of a vector of them."""
    word = _WORD(0)
    for start in range(0, bars, LANES):
        bits = builder.zext(builder.bitcast(test(start), ir.IntType(LANES)), _WORD)
        word = builder.or_(word, builder.shl(bits, _WORD(start)))
    return word


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        def test(start: int) -> Any:
            pair = (builder.load(_address(builder, x, start), align=8, typ=_VECTOR) for x in (a, b))
            return builder.fcmp_ordered(sign, *pair)

        return _gather_bits(builder, _WORD.width, test)

    return instruction(types.int64, FLOATS, FLOATS)(emit)


# A word of bits, for the 64 bars at two pointers.
word_below, word_at_most = _comparison("<"), _comparison("<=")


@instruction(
    types.int64, FLOATS, FLOATS, types.int64, types.float64, types.UniTuple(types.float64, 2)
)
def outside(builder: Any, lows: Any, highs: Any, count: Any, side: Any, levels: Any) -> Any:
    """A bit for each of STEP bars whose signed low or high reaches the first or the second level.

    Only `count` bars are read.
    """
    floor, ceiling = (_spread(builder, builder.extract_value(levels, i)) for i in range(2))
    sides, end, name = _spread(builder, side), _spread(builder, count), f"v{LANES}f64.p0"

    def test(start: int) -> Any:
        wanted = builder.icmp_signed("<", _WORDS(list(range(start, start + LANES))), end)

        def read(data: Any) -> Any:
            args = _address(builder, data, start), _INDEX(8), wanted, _VECTOR([math.nan] * LANES)
            prices = call_intrinsic(builder, f"llvm.masked.load.{name}", _VECTOR, *args)
            return builder.fmul(sides, prices)

        falls = builder.fcmp_ordered("<=", read(lows), floor)
        return builder.or_(falls, builder.fcmp_ordered("<=", ceiling, read(highs)))

    return _gather_bits(builder, STEP, test)
