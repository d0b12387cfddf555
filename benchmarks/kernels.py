"""The registers and spills of each strategy's Triton kernel. It needs no card."""

import argparse
import inspect
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import triton

from backtest.engines.compiler.plan import ExecutionPlan, plan
from backtest.engines.triton import kernel
from backtest.engines.triton.engine import constants_for, is_interpreted
from benchmarks.tables import print_table
from strategy.base import trace
from strategy.builtin import BUILT_IN
from strategy.loader import load_strategy

CAPABILITIES = (75, 86, 90)
EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
QUARTER_HOUR = 900 * 10**9


def compile_for(plan: ExecutionPlan, capability: int) -> bytes:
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


def usage(cubin: bytes) -> tuple[int, int]:
    """A lane's registers, and the bytes of stack that the rest is spilled to."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", path]
        found = re.search(r"REG:(\d+) STACK:(\d+)", subprocess.check_output(command, text=True))
    return int(found[1]), int(found[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capabilities", nargs="+", type=int, default=CAPABILITIES)
    known = {name: name for name in BUILT_IN} | {path.stem: str(path) for path in EXAMPLES}
    parser.add_argument("--strategies", nargs="+", choices=known, default=list(known))
    options = parser.parse_args()
    capabilities = options.capabilities
    if is_interpreted():
        parser.error("nothing is compiled while TRITON_INTERPRET is set")
    rows = []
    for name in options.strategies:
        strategy = load_strategy(known[name]).strategy
        fused = plan(trace(strategy, QUARTER_HOUR).sides, fused=True)
        used = (usage(compile_for(fused, capability)) for capability in capabilities)
        rows.append([f"`{name}`", *(f"{registers} / {stack}" for registers, stack in used)])
    header = ["Strategy", *(f"{capability / 10:.1f}" for capability in capabilities)]
    print_table(f"Registers / bytes spilled, with Triton {triton.__version__}", header, rows)


if __name__ == "__main__":
    main()
