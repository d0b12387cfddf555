"""Tests of many bars at once, in vectors as wide as the processor's.

A comparison rounds nothing, so unlike a sum it gives the same bits at any width.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from backtest.engines.numba.intrinsics import BYTES, FLOATS, LANES
from backtest.engines.numba.simd import instruction

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_VECTOR, _BYTES = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(8), _WORD.width)

STEP = 8  # bars that `outside` tests


def _load(builder: Any, data: Any, index: int) -> Any:
    address = builder.bitcast(builder.gep(data, [_WORD(index)]), _VECTOR.as_pointer())
    return builder.load(address, align=8, typ=_VECTOR)


def _spread(builder: Any, value: Any, lanes: int = LANES) -> Any:
    blank = ir.VectorType(value.type, lanes)(None)
    first = builder.insert_element(blank, value, _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, lanes)(None))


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
            return builder.fcmp_ordered(sign, _load(builder, a, start), _load(builder, b, start))

        return _gather_bits(builder, _WORD.width, test)

    return instruction(types.int64, FLOATS, FLOATS)(emit)


# A word of bits, for the 64 bars at two pointers.
word_below, word_at_most = _comparison("<"), _comparison("<=")


@instruction(types.int64, FLOATS, FLOATS, types.float64, types.float64)
def outside(builder: Any, lows: Any, highs: Any, floor: Any, ceiling: Any) -> Any:
    """A bit for each of STEP bars whose low reaches the floor, or whose high the ceiling."""
    floor, ceiling = _spread(builder, floor), _spread(builder, ceiling)

    def test(start: int) -> Any:
        falls = builder.fcmp_ordered("<=", _load(builder, lows, start), floor)
        return builder.or_(falls, builder.fcmp_ordered("<=", ceiling, _load(builder, highs, start)))

    return _gather_bits(builder, STEP, test)


def _byte_comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, data: Any, byte: Any) -> Any:
        found = builder.load(builder.bitcast(data, _BYTES.as_pointer()), align=1, typ=_BYTES)
        truths = builder.icmp_signed(sign, found, _spread(builder, byte, _BYTES.count))
        return builder.bitcast(truths, _WORD)

    return instruction(types.int64, BYTES, types.int8)(emit)


# A word of bits, for the 64 bytes at a pointer and one other.
bytes_above, bytes_equal = _byte_comparison(">"), _byte_comparison("==")
