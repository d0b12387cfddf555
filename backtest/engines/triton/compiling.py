"""A strategy's kernel: its generated functions, and what the compiler makes of them."""

from __future__ import annotations

import hashlib
import inspect
import linecache
import sys
import threading
from types import ModuleType
from typing import Any

import triton

from backtest.engines.compiler.plan import Plan
from backtest.engines.triton import kernel
from backtest.engines.triton.codegen import generate
from backtest.engines.triton.orders import LIMIT_ORDER, MARKET_ORDER, STOP_ORDER

_FUNCTIONS = ("start", "smooth", "flags", "order", "manage")
_lock = threading.Lock()


def is_interpreted() -> bool:
    """Whether kernels run in NumPy, as TRITON_INTERPRET=1 asks. It is for tests, and very slow."""
    return not isinstance(kernel.simulate, triton.JITFunction)


def constants_for(plan: Plan) -> dict[str, Any]:
    """The arguments of `kernel.simulate` that it is compiled for."""
    source = generate(plan)
    module, sides = _load(source), [signals.side for signals in plan.signals]
    kinds = {
        side.direction: STOP_ORDER if side.enter_stop else LIMIT_ORDER
        for side in sides
        if side.order_price
    }
    return {
        **{name: getattr(module, name) for name in _FUNCTIONS},
        "smooths": "smooth_one(" in source,
        "managed": any(side.managing for side in sides),
        "long_kind": kinds.get(1, MARKET_ORDER).value,
        "short_kind": kinds.get(-1, MARKET_ORDER).value,
    }


def compile_for(plan: Plan, capability: int) -> bytes:
    """The scoring kernel's machine code for a compute capability such as 86. It needs no card."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    constants = constants_for(plan) | {"recording": False}
    types = {"columns": "*i32"} | dict.fromkeys(kernel.SIZES, "i32")
    types |= dict.fromkeys(constants, "constexpr")
    names = inspect.signature(kernel.simulate.fn).parameters
    signature = {name: types.get(name, "*fp64") for name in names}
    # As at a launch, which finds torch's tensors aligned.
    pointers = [place for place, kind in enumerate(signature.values()) if kind.startswith("*")]
    aligned = {(place,): [["tt.divisibility", 16]] for place in pointers}
    source = ASTSource(kernel.simulate, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), dict(kernel.OPTIONS))
    return bytes(compiled.asm["cubin"])


def _load(source: str) -> ModuleType:
    """Triton reads a function's source back, and keeps its own cache, so no file is needed."""
    name = "evobt_triton_" + hashlib.sha256(source.encode()).hexdigest()[:24]
    with _lock:
        if name not in sys.modules:
            module, path = ModuleType(name), f"<{name}>"
            linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            sys.modules[name] = module
        return sys.modules[name]
