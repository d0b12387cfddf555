"""What every engine offers, and the choice of one. Each is imported only when it is chosen."""

from contextlib import closing
from typing import TYPE_CHECKING, Any, Protocol

from backtest.costs import Costs
from backtest.hardware.devices import (
    DEFAULT_MEMORY,
    DEVICES,
    ENGINES,
    DeviceError,
    WorkerSpec,
    check_choice,
    check_triton,
    interprets_triton,
)
from backtest.records import Records, Replay
from backtest.window import Window
from features.indicators.jit import prepare_numba
from ohlcv.candles import Candles, Floats
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from strategy.rules import Rules

if TYPE_CHECKING:
    from backtest.engines.torch import TorchEngine

__all__ = [
    "DEFAULT_MEMORY",
    "DEVICES",
    "ENGINES",
    "Engine",
    "open_engine",
    "open_seated",
    "share_features",
    "suited_engine",
]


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
        """One individual's tally and trades, in float64."""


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
    check_choice(engine, device)
    if device == "auto":
        device = "cuda" if engine == "triton" and not interprets_triton() else "cpu"
    if engine == "auto":
        engine = "numba" if device == "cpu" else "torch"
    _check_columns(rules, candles)
    if engine == "numba":
        return _numba_engine(rules, candles, threads, memory)
    from backtest.engines.torch import TorchEngine
    from backtest.engines.torch.devices import find_device

    try:
        find_device(device)
        if suited_engine(rules, engine) == "triton":
            return _triton_engine(rules, candles, device, memory, None)
    except DeviceError as error:  # with no search to carry on, this is a wrong option
        raise InputError(str(error)) from None
    return TorchEngine(rules, candles, device=device, threads=threads, memory=memory)


def share_features(rules: Rules, candles: Candles, seat: WorkerSpec) -> object | None:
    """What all individuals share, built on the seat's device, as host arrays for `open_seated`.

    The device's memory is given back. Only the torch engine has anything worth sending.
    """
    _check_columns(rules, candles)
    if seat.engine != "torch":
        return None
    with closing(_torch_engine(rules, candles, seat, None)) as engine:
        return engine.shared_on_host()


def open_seated(
    rules: Rules, candles: Candles, seat: WorkerSpec, shared: object | None = None
) -> Engine:
    """An engine on a seat. `shared` is from `share_features` for these rules and candles."""
    _check_columns(rules, candles)
    if seat.engine == "numba":
        return _numba_engine(rules, candles, seat.threads, seat.memory)
    if suited_engine(rules, seat.engine) == "triton":
        return _triton_engine(rules, candles, seat.device, seat.memory, seat.visible)
    return _torch_engine(rules, candles, seat, shared)


def suited_engine(rules: Rules, engine: str) -> str:
    """The engine that was named, or torch, with a notice, for a graph that triton cannot take."""
    if engine == "triton":
        from backtest.engines.compiler.plan import plan
        from backtest.engines.triton.codegen import UnsuitedError, generate

        try:
            generate(plan(rules.sides, fused=True))
        except UnsuitedError as error:
            notify(f"{rules.name} runs on the torch engine, not on triton: {error}.")
            return "torch"
    return engine


def _numba_engine(rules: Rules, candles: Candles, threads: int | None, memory: int) -> Engine:
    prepare_numba()
    from backtest.engines.numba import NumbaEngine

    return NumbaEngine(rules, candles, threads=threads, memory=memory)


def _torch_engine(rules: Rules, candles: Candles, seat: WorkerSpec, shared: Any) -> "TorchEngine":
    from backtest.engines.torch import TorchEngine

    return TorchEngine(
        rules,
        candles,
        device=seat.device,
        threads=seat.threads,
        memory=seat.memory,
        precision=seat.precision,
        visible=seat.visible,
        shared=shared,
    )


def _triton_engine(
    rules: Rules, candles: Candles, device: str, memory: int, visible: str | None
) -> Engine:
    check_triton()
    from backtest.engines.triton.engine import TritonEngine

    return TritonEngine(rules, candles, device=device, memory=memory, visible=visible)


def _check_columns(rules: Rules, candles: Candles) -> None:
    for name, columns in rules.others.items():
        if name not in candles.others:
            raise InputError(f"{rules.name} reads the symbol {name}. Give it: --with {name}=FILE.")
        if lacking := sorted(columns - set(candles.others[name].columns)):
            raise InputError(
                f"{rules.name} reads {' and '.join(lacking)} of {name}, which "
                f"{candles.others[name].source} does not have. Use data that has it."
            )
    if missing := sorted(rules.columns - set(candles.columns)):
        raise InputError(
            f"{rules.name} reads {' and '.join(missing)}, which {candles.source} does not have. "
            "A volume that is all zero counts as none. Use data that has it, or a strategy that "
            "does without, such as ema_cross."
        )
