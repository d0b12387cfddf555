"""Triton's real way to a launch, as far as the driver. Run it without TRITON_INTERPRET."""

from types import SimpleNamespace

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from backtest.costs import Costs
from backtest.engines.compiler.plan import plan
from backtest.engines.triton.engine import TritonEngine
from backtest.hardware.devices import WorkerSpec
from backtest.window import Window
from benchmarks.kernels import compile_for, usage
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.support import make_candles

CAPABILITY = 86


class Driver:
    """Notes the machine code and the grid of each launch."""

    def __init__(self):
        self.launches, self.binaries = [], []
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 1 << 16},
            load_binary=self._load_binary,
            unload_module=lambda module: None,
        )

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", CAPABILITY, 32)

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, *rest):
            self.launches.append((function, x))
            arguments = dict(zip(source.fn.arg_names, rest[4:], strict=True))
            for name, kind in source.signature.items():
                if kind.startswith("*"):
                    assert arguments[name].is_contiguous(), name
            arguments["tallies"].zero_()

        return launch

    def _load_binary(self, name, binary, shared, device):
        self.binaries.append(binary)
        return object(), len(self.binaries) - 1, 0, 0, 1024


def main():
    triton.runtime.driver.set_active(driver := Driver())
    candles, plans = make_candles({"close": np.arange(1.0, 2000)}), []
    for name in ("ema_cross", "breakout"):
        rules = trace(BUILT_IN[name], candles.bar_length)
        engine = TritonEngine(
            rules, candles, WorkerSpec("triton", "cpu", None, 1, 1 << 28, "float64")
        )
        plans.append(plan(rules.sides, fused=True))
        # Triton would compile anew for a size of 1 and for a multiple of 16.
        for count, last in ((1, 1601), (32, 1600), (33, 1998)):
            engine.score(np.tile(rules.defaults, (count, 1)), Window(rules.warmup, last), Costs())
    engine.replay(rules.defaults, Window(rules.warmup, 1998), Costs())

    assert driver.launches == [(0, 1), (0, 1), (0, 2), (1, 1), (1, 1), (1, 2), (2, 1)]
    assert len(set(driver.binaries)) == 3
    offline = [usage(compile_for(each, CAPABILITY)) for each in plans]
    assert list(map(usage, driver.binaries[:2])) == offline


if __name__ == "__main__":
    main()
