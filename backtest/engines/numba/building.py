"""Machine code that is kept on disk, in pieces that compile side by side.

A *kernel* is called by Python. A *part* is a large function that kernels call by its address. So
it is compiled once for all of them, and they can be compiled before it is. numba compiles under
the GIL, so on a first run other processes take some of the pieces, and leave them in the cache.
"""

from __future__ import annotations

import ctypes
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import njit, typeof, types
from numba.core.ccallback import CFunc

from backtest.engines.numba.intrinsics import VERSION, call_address, primitive
from backtest.engines.numba.linking import Lean
from backtest.hardware.devices import usable_cores
from features.indicators.jit import can_keep, is_kept, keep_compiled
from ohlcv.support.notices import waiting

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_ROOT = str(Path(__file__).parents[3])  # goes first, so that no `backtest.py` of the user's is run
_HELPER = f"import gc; gc.disable(); from {__name__} import compile_pieces; compile_pieces()"

_lock = threading.Lock()


class Part:
    """Compiled code calls it as `part.call((arguments))`, in a kernel that lists it."""

    def __init__(self, function: Callable[..., None], takes: Sequence[Any]) -> None:
        self.name = _name_after_version(function)
        self.takes = tuple(takes)
        self.code = keep_compiled(_c_function(function, self.takes))
        self._address = ctypes.c_void_p()
        symbol = self.name.replace(".", "_")
        binding.add_symbol(symbol, ctypes.addressof(self._address))
        wanted = types.void(types.Tuple(self.takes))

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            module = builder.module
            cell = module.globals.get(symbol) or ir.GlobalVariable(module, ir.IntType(64), symbol)
            call_address(builder, builder.load(cell), args[0], len(self.takes))
            return context.get_dummy_value()

        # numba refuses arguments of other types, as for any function.
        self.call = primitive(lambda _, arguments: (wanted, build))

    @property
    def missing(self) -> bool:
        return not (self._address.value or is_kept(self.code, types.void(*self.takes)))

    def make(self) -> None:
        """Load it, or else compile it."""
        if not self._address.value:
            self.code.compile()
            self._address.value = self.code.address


class Kernel:
    """It releases the GIL. Its arguments must be of the same types in every call."""

    def __init__(self, function: Callable[..., Any], parts: Sequence[Part], largest: bool) -> None:
        self.name = _name_after_version(function)
        self.takes: tuple[Any, ...] = ()
        options = {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": Lean, **_OPTIONS}
        self.code = keep_compiled(njit(function, **options))
        self._pieces: list[Part | Kernel] = [self, *parts] if largest else [*parts, self]
        self._ready = False

    def __call__(self, *args: Any) -> Any:
        if not self._ready:
            with _lock:
                self.takes = tuple(map(typeof, args))
                _make(self._pieces)
                self._ready = True
        return self.code(*args)

    @property
    def missing(self) -> bool:
        return not (self.code.signatures or is_kept(self.code, self.takes))

    def make(self) -> None:
        self.code.compile(self.takes)


def part(*takes: Any) -> Callable[[Callable[..., None]], Part]:
    return lambda function: Part(function, takes)


def kernel(*parts: Part, largest: bool = False) -> Callable[[Callable[..., Any]], Kernel]:
    """It must list every part that it calls, the largest first, and say if it is larger still."""
    return lambda function: Kernel(function, parts, largest)


def callback(*takes: Any, cache: bool) -> Callable[[Callable[..., None]], Any]:
    """For generated code: a C function, which is loaded or compiled at once."""

    def make(function: Callable[..., None]) -> Any:
        code = _c_function(function, takes)
        (keep_compiled(code) if cache else code).compile()
        return code

    return make


def tuple_of(kind: type[NamedTuple], *members: Any) -> Any:
    """numba's type for a named tuple."""
    return types.BaseTuple.from_types(members, kind)


def compile_pieces() -> None:
    """What a helping process does."""
    for name, takes in pickle.load(sys.stdin.buffer):
        module, _, attribute = name.rpartition(".")
        piece = getattr(import_module(module), attribute)
        piece.takes = takes
        piece.make()
    os._exit(0)  # its parent is waiting, and there is nothing to tidy


def _make(pieces: Sequence[Part | Kernel]) -> None:
    """This process takes the first that is missing, and then any that a helper did not leave."""
    if missing := [piece for piece in pieces if piece.missing]:
        waiting.info("Compiling the engine for this machine. Later runs start at once.")
        others = [piece for piece in missing[1:] if can_keep(piece.code)]
        count = min(usable_cores() - 1, len(others))
        with ExitStack() as running:
            helpers = []
            for share in (others[place::count] for place in range(count)):
                with suppress(OSError):
                    helpers.append(running.enter_context(_start_helper(share)))
                    running.callback(helpers[-1].kill)
            missing[0].make()
            for helper in helpers:
                helper.wait()
    for piece in pieces:
        piece.make()


def _start_helper(pieces: Sequence[Part | Kernel]) -> subprocess.Popen[bytes]:
    with TemporaryFile() as jobs:  # a pipe could be full until the helper has imported numba
        pickle.dump([(piece.name, piece.takes) for piece in pieces], jobs)
        jobs.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _HELPER],
            env=os.environ | {"PYTHONPATH": os.pathsep.join([_ROOT, *map(str, sys.path)])},
            stdin=jobs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def _c_function(function: Callable[..., None], takes: Sequence[Any]) -> Any:
    return CFunc(function, (tuple(takes), types.void), {}, dict(_OPTIONS), pipeline_class=Lean)


def _name_after_version(function: Callable[..., Any]) -> str:
    """numba watches only the function's own file for changes, but it names the cache after it."""
    function.__qualname__ += f"_{VERSION[:16]}"
    return f"{function.__module__}.{function.__name__}"
