"""What every engine offers, and the choice of one. Each is imported only when it is chosen."""

from typing import Protocol

from backtest.costs import Costs
from backtest.records import Records, Replay
from backtest.window import Window
from ohlcv.candles import Candles, Floats
from ohlcv.errors import InputError, suggest
from strategy.rules import Rules

ENGINES = ("auto", "numba", "torch")
DEVICES = ("auto", "cuda", "mps", "cpu")

DEFAULT_MEMORY = 1 << 30


class Engine(Protocol):
    """One strategy on one series. It may keep what individuals share from call to call.

    A window must start at or after the warm-up of every individual that is run on it.
    """

    @property
    def name(self) -> str: ...

    @property
    def device(self) -> str: ...

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        """A tally for each row, the same to the bit whatever the other rows and the threads."""

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        """One individual's tally and trades."""


def open_engine(
    rules: Rules,
    candles: Candles,
    *,
    engine: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Engine:
    """An engine that keeps its working arrays within `memory` bytes, by default on all cores."""
    for kind, value, known in (("engine", engine, ENGINES), ("device", device, DEVICES)):
        if value not in known:
            raise InputError(f"There is no {kind} {value!r}. {suggest(str(value), known)}")
    if missing := sorted(rules.columns - set(candles.columns)):
        raise InputError(
            f"{rules.name} reads {' and '.join(missing)}, which {candles.source} does not have. "
            "Use data that has it, or a strategy that does without."
        )
    on_cpu = device in ("auto", "cpu")
    if engine == "torch" or (engine == "auto" and not on_cpu):
        from backtest.torch_engine import TorchEngine

        return TorchEngine(
            rules, candles, device="cpu" if on_cpu else device, threads=threads, memory=memory
        )
    if not on_cpu:
        raise InputError(f"The numba engine runs only on the CPU. For {device}, use torch.")
    from backtest.numba_engine import NumbaEngine

    return NumbaEngine(rules, candles, threads=threads, memory=memory)
