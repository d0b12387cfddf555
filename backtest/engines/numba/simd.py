"""Four floats in one vector register, for sums in an order that is written down.

LLVM would vectorize a plain sum if it were allowed to reorder it, but it then picks another order
on another processor, and even in code that comes from the cache. Scores must not change by a bit.
So these vectors have four lanes on every processor. Those of `wide` have as many as it offers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from backtest.engines.numba.intrinsics import FLOATS, INTERNAL, call_intrinsic, primitive

WIDTH = 4

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_VECTOR, _WORDS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(_WORD, WIDTH)
_LANES = type("Lanes", (types.Type,), {})("lanes")
register_model(type(_LANES))(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def instruction(result: Any, *takes: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a primitive of a function from a builder and LLVM values to an LLVM value."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = emit(builder, *args)
            return context.get_dummy_value() if value is None else value

        typed = result(*takes), build
        by_count = (
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
            lambda _, a, b, c, d, e: typed,
        )
        return primitive(by_count[len(takes) - 1])  # numba reads the count from the signature

    return define


def _address(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, picks: tuple[int, ...]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, WIDTH), picks))


def _spread(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, WIDTH), None)
    return _shuffle(builder, builder.insert_element(blank, value, _INDEX(0)), blank, (0,) * WIDTH)


def _as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(WIDTH)), _WORD)


@instruction(_LANES, FLOATS, types.int64)
def load(builder: Any, data: Any, index: Any) -> Any:
    """The floats from an index on."""
    return builder.load(_address(builder, data, index), align=8, typ=_VECTOR)


@instruction(_LANES, FLOATS, types.int64, types.int64, types.int64, _LANES)
def load_some(builder: Any, data: Any, index: Any, first: Any, end: Any, filler: Any) -> Any:
    """As `load` for the indices from `first` to before `end`. The others touch no memory."""
    lanes = builder.add(_spread(builder, index), ir.Constant(_WORDS, list(range(WIDTH))))
    after = builder.icmp_signed(">=", lanes, _spread(builder, first))
    wanted = builder.and_(after, builder.icmp_signed("<", lanes, _spread(builder, end)))
    address = _address(builder, data, index)
    name = "llvm.masked.load.v4f64.p0"
    return call_intrinsic(builder, name, _VECTOR, address, _INDEX(8), wanted, filler)


@instruction(types.void, FLOATS, types.int64, _LANES)
def store(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, data, index), align=8)


spread = instruction(_LANES, types.float64)(_spread)  # one float in every lane


@instruction(_LANES, types.float64)
def counting(builder: Any, first: Any) -> Any:
    """A number and the three after it."""
    return builder.fadd(_spread(builder, first), _VECTOR([float(i) for i in range(WIDTH)]))


@instruction(types.float64, _LANES, types.int64)
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@instruction(_LANES, _LANES, types.int64, types.float64)
def with_lane(builder: Any, lanes: Any, index: Any, value: Any) -> Any:
    return builder.insert_element(lanes, value, index)


def shuffler(*picks: int) -> Callable[..., Any]:
    """A function of two vectors that picks lanes from them, counted as if they were one."""
    return instruction(_LANES, _LANES, _LANES)(lambda b, x, y: _shuffle(b, x, y, picks))


@instruction(_LANES, _LANES, _LANES)
def lower(builder: Any, a: Any, b: Any) -> Any:
    """The lesser in each lane, and `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@instruction(_LANES, _LANES, _LANES)
def higher(builder: Any, a: Any, b: Any) -> Any:
    """The greater in each lane, and `b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(_LANES, _LANES, _LANES)
def higher_or_missing(builder: Any, a: Any, b: Any) -> Any:
    """The greater in each lane, and NaN where either is."""
    top = builder.bitcast(builder.select(builder.fcmp_ordered(">", a, b), a, b), _WORDS)
    missing = builder.sext(builder.fcmp_unordered("uno", a, b), _WORDS)  # all ones is a NaN
    return builder.bitcast(builder.or_(top, missing), _VECTOR)


@instruction(types.int64, _LANES, _LANES)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a <= b."""
    return _as_bits(builder, builder.fcmp_ordered("<=", a, b))


@instruction(types.int64, _LANES)
def missing(builder: Any, lanes: Any) -> Any:
    """A bit for each lane that is NaN."""
    return _as_bits(builder, builder.fcmp_unordered("uno", lanes, lanes))


@instruction(types.float64, _LANES)
def add_up(builder: Any, lanes: Any) -> Any:
    a, b, c, d = (builder.extract_element(lanes, _INDEX(index)) for index in range(WIDTH))
    return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))


# A condition's lanes are all ones where it holds, and zeros elsewhere.
def _truths(builder: Any, truths: Any) -> Any:
    return builder.bitcast(builder.sext(truths, _WORDS), _VECTOR)


def _holds(builder: Any, condition: Any) -> Any:
    return builder.icmp_signed("<", builder.bitcast(condition, _WORDS), _WORDS(None))


@instruction(_LANES, _LANES, _LANES, _LANES)
def choose(builder: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(_holds(builder, condition), then, otherwise)


@instruction(types.int64, _LANES)
def holding(builder: Any, condition: Any) -> Any:
    """A bit for each lane in which a condition holds."""
    return _as_bits(builder, _holds(builder, condition))


def _unary(name: str) -> Callable[..., Any]:
    full = f"llvm.{name}.v4f64"
    return instruction(_LANES, _LANES)(lambda b, x: call_intrinsic(b, full, _VECTOR, x))


root, absolute, logarithm, rounded_down = map(_unary, ("sqrt", "fabs", "log", "floor"))
exponential = _unary("exp")


def _arithmetic(name: str) -> Callable[..., Any]:
    return instruction(_LANES, _LANES, _LANES)(lambda b, x, y: getattr(b, name)(x, y))


def _logic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        words = getattr(builder, name)(builder.bitcast(a, _WORDS), builder.bitcast(b, _WORDS))
        return builder.bitcast(words, _VECTOR)

    return instruction(_LANES, _LANES, _LANES)(emit)


def _comparison(sign: str) -> Callable[..., Any]:
    """As in Python, only `!=` holds for a NaN."""
    name = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return instruction(_LANES, _LANES, _LANES)(
        lambda b, x, y: _truths(b, getattr(b, name)(sign, x, y))
    )


add, subtract, multiply, divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))
both, either = map(_logic, ("and_", "or_"))
less, no_more, equal, unequal = map(_comparison, ("<", "<=", "==", "!="))


def _define(operation: Callable[..., Any], *operators: Callable[..., Any]) -> None:
    for each in operators:
        overload(each, jit_options=INTERNAL)(
            lambda a, b: (lambda a, b: operation(a, b)) if a == b == _LANES else None
        )


_define(add, operator.add, operator.iadd)
_define(subtract, operator.sub)
_define(multiply, operator.mul)
_define(divide, operator.truediv)
