"""What numba's subset of Python lacks: raw pointers, a call by address, a choice with no branch.

Loops index pointers, because indexing an array tests for a negative index, which keeps LLVM from
vectorizing them.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from llvmlite import ir
from numba import config, from_dtype, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

from backtest.engines.numba.linking import LinkOnly
from ohlcv.support.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


def _lanes() -> int:
    """How many floats one instruction compares. No result depends on it."""
    if wanted := os.environ.get("EVOBT_LANES"):
        if wanted not in ("2", "4", "8"):
            raise InputError(f"EVOBT_LANES is {wanted!r}. Set it to 2, 4 or 8, or unset it.")
        return int(wanted)
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return 8 if "+avx512f" in features.split(",") else 4


LANES = _lanes()

# Machine code holds whatever it inlined, so a change to any of these files makes all of it stale.
_HERE, _BACKTEST = Path(__file__).parent, Path(__file__).parents[2]
_NEVER_COMPILED = {"cache", "codegen", "compiled", "engine", "program", "runner", "tables"}
SOURCES = sorted(
    [
        *(path for path in _HERE.rglob("*.py") if path.stem not in _NEVER_COMPILED),
        *_BACKTEST.glob("broker/*.py"),
        _BACKTEST / "records.py",
    ]
)
VERSION = hashlib.sha256(b"".join([*map(Path.read_bytes, SOURCES), bytes([LANES])])).hexdigest()

FLOATS = types.CPointer(types.float64)
TABLES = types.CPointer(FLOATS)
WORDS = types.CPointer(types.int64)
BYTES = types.CPointer(types.int8)

# numba's options for a function that only compiled code calls.
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
INTERNAL: dict[str, Any] = {**_NO_WRAPPERS, "error_model": "numpy", "pipeline_class": LinkOnly}


def routine(function: Function, *, inline: bool = False) -> Function:
    """Compile a function that only compiled code calls. It allocates nothing."""
    compiled: Function = njit(function, forceinline=inline, **INTERNAL)
    return compiled


def inlined(function: Function) -> Function:
    """A routine that is part of a hot loop, or whose arguments cost more to pass than its work."""
    return routine(function, inline=True)


def expanded(function: Function) -> Function:
    """Inlined before it is typed, as numba cannot return a tuple that holds a record."""
    compiled: Function = njit(function, inline="always")
    return compiled


def make_callable(function: Function) -> None:
    """Let compiled code call a plain function, which is inlined there and stays plain elsewhere."""
    register_jitable(error_model="numpy", forceinline=True, _nrt=False, pipeline_class=LinkOnly)(
        function
    )


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """An LLVM intrinsic: `typer` returns its signature and the function that builds it."""
    built: Callable[..., Any] = intrinsic(typer)
    return built


def call_intrinsic(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def call_address(builder: Any, address: Any, arguments: Any, count: int) -> None:
    values = [builder.extract_value(arguments, i) for i in range(count)]
    prototype = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, prototype.as_pointer()), values)


@primitive
def pointer(_: Any, array: Any, index: Any) -> Any:
    """The address of an element of a contiguous array, counted as if it were flat."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.gep(data, [args[1]])

    return types.CPointer(array.dtype)(array, types.int64), build


def _cast(kind: Any) -> Callable[..., Any]:
    def typer(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(kind))

        return kind(types.int64), build

    return primitive(typer)


floats_at, words_at, bytes_at = _cast(FLOATS), _cast(WORDS), _cast(BYTES)


def record_at(dtype: Any) -> Callable[..., Any]:
    """A primitive that takes the floats at a pointer as a record of this type."""
    kind = from_dtype(dtype)

    def typer(_: Any, data: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(kind))

        return kind(FLOATS), build

    return primitive(typer)


@primitive
def row_of(_: Any, records: Any, index: Any) -> Any:
    """`records[index]`, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(context.make_array(records)(context, builder, args[0]).data, [args[1]])

    return records.dtype(records, types.int64), build


@primitive
def floats_of(_: Any, record: Any) -> Any:
    """A pointer to the floats with which a record begins."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(FLOATS))

    return FLOATS(record), build


@primitive
def advance(_: Any, data: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return data(data, types.int64), build


@primitive
def prefetch(_: Any, data: Any, index: Any) -> Any:
    """Start to bring an element into the cache. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for_reading_soon = [ir.IntType(32)(value) for value in (0, 3, 1)]
        args = [builder.gep(args[0], [args[1]]), *for_reading_soon]
        call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), *args)
        return context.get_dummy_value()

    return types.void(data, types.int64), build


@primitive
def likely(_: Any, condition: Any) -> Any:
    """The condition, with a hint that keeps the other branch's work out of the way."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_intrinsic(builder, "llvm.expect.i1", args[0].type, args[0], args[0].type(1))

    return types.boolean(types.boolean), build


@primitive
def fetch_add(_: Any, cell: Any, amount: Any) -> Any:
    """Atomically add to a cell, and return what it held."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", *args, "seq_cst")

    return types.int64(cell, types.int64), build


@primitive
def exchange(_: Any, cell: Any, expected: Any, value: Any) -> Any:
    """Atomically put a value in a cell if it holds the expected one, and say whether it did."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "seq_cst"), 1)

    return types.boolean(cell, types.int64, types.int64), build


@primitive
def select(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise`, for floats that are both computed."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    return types.float64(types.boolean, types.float64, types.float64), build


def _extreme(name: str) -> Callable[..., Any]:
    """A minimum or maximum that never meets NaN. Unlike Python's, a loop over it vectorizes."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            double = ir.DoubleType()
            prototype = ir.FunctionType(double, [double, double])
            function = builder.module.declare_intrinsic(name, [double], prototype)
            return builder.call(function, args, fastmath=("nnan", "nsz"))

        return types.float64(types.float64, types.float64), build

    return primitive(typer)


lesser, greater = _extreme("llvm.minnum"), _extreme("llvm.maxnum")


@primitive
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of arguments. It returns nothing."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call_address(builder, args[0], args[1], len(arguments))
        return context.get_dummy_value()

    return types.void(types.int64, arguments), build
