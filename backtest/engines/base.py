"""What every engine offers, what each can do, and the choice of one.

numba can do everything. Work that another engine does not declare in `CAPABILITIES` goes to numba,
and `confirm_allocation` decides that for every operation. An engine is imported only when chosen.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from backtest.costs import Costs
from backtest.hardware.allocation import Allocation, allocate_or_fall_back, on_numba
from backtest.hardware.devices import (
    DEFAULT_MEMORY,
    GB,
    DeviceError,
    WorkerSpec,
    check_choice,
    check_triton,
    find_hardware,
    interprets_triton,
    usable_cores,
    widest,
)
from backtest.hardware.fallback import Fallback, fall_back, is_device_failure
from backtest.records import Records, Replay
from backtest.window import Window
from features.graph.node import BASIC_STATE, state_read, walk
from ohlcv.candles import Candles, Floats
from ohlcv.instruments import Instrument
from ohlcv.panel import each_symbol
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from strategy.rules import Rules

_BACKTEST_MEMORY = GB // 2  # on a GPU; one individual needs far less than a worker's batches


class Engine(Protocol):
    """One strategy on one series. It may keep what individuals share from call to call.

    A window must start at or after the warm-up of every individual that is run on it.
    """

    name: str
    device: str

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        """A tally for each row, the same to the bit whatever the other rows and the threads."""

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        """One individual's tally and trades. Only numba's are reported; tests check the others."""


@dataclass(frozen=True)
class Capabilities:
    """What an engine can do. Whatever it does not list, it is never given."""

    features: frozenset[str]  # as `_features_used` names them
    too_large: Callable[[Rules], str | None] = lambda _: None  # why a graph exceeds its limits


def _features_used(rules: Rules, costs: Costs) -> Iterator[str]:
    """A new part of a side, cost or operation is found here, and so goes to numba unasked.

    Anything else that changes the trades needs a line of its own.
    """
    yield from (f"{part.split()[0]}=" for side in rules.sides for part in side.nodes)
    yield from (f"{f.name}=" for f in fields(costs) if getattr(costs, f.name) != f.default)
    if rules.max_positions:
        yield "max_positions="
    if rules.has_instruments:
        yield "instruments="
    for node in set(state_read(rules.roots)) - set(BASIC_STATE):
        yield node.name if "." in node.name else f"trade.{node.name}"
    yield from (f"{node.op}()" for node in walk(rules.roots))


def _too_large_for_triton(rules: Rules) -> str | None:
    from backtest.engines.compiler.plan import plan
    from backtest.engines.triton.codegen import TooLargeError, generate

    try:
        generate(plan(rules.sides, fused=True))
    except TooLargeError as error:
        return str(error)
    return None


# One position at a time in one symbol, with one entry and one exit.
_SINGLE_POSITION = frozenset(
    """
    enter= exit= stop= target= trail= max_bars= moving_stop= moving_target=
    enter_stop= enter_limit= cooldown= size=

    fee_bp= slippage_bp= maker_fee_bp= taker_fee_bp= long_rate_pct= short_rate_pct=
    capital= close_fills=

    const() gene() column() table() trade() at_signal() add() sub() mul() div() min() max()
    abs() sqrt() log() exp() floor() select() fill() lt() le() and() or()
    ago() mean() std() highest() ema() wilder()
    """.split()  # noqa: SIM905
)
CAPABILITIES = {
    "torch": Capabilities(_SINGLE_POSITION),
    "triton": Capabilities(_SINGLE_POSITION, _too_large_for_triton),
}


def why_unable(engine: str, rules: Rules, costs: Costs) -> str | None:
    """What keeps an engine other than numba from this work, as a clause."""
    able = CAPABILITIES[engine]
    missing = ", ".join(sorted(set(_features_used(rules, costs)) - able.features))
    return f"it does not support {missing}" if missing else able.too_large(rules)


def confirm_allocation(
    allocation: Allocation, numba: Allocation, rules: Rules, costs: Costs, *, fallback: bool
) -> Allocation:
    """Where this work starts: `allocation`, or `numba` if that engine cannot do the work.

    Leaving an engine or a GPU gives one notice, or without `fallback` raises `DeviceError`.
    """
    spec = allocation.specs[0]
    if spec.engine != "numba" and (reason := why_unable(spec.engine, rules, costs)):
        return replace(numba, fallback=_leave_engine(spec, rules, reason, allowed=fallback))
    if left := allocation.fallback:
        fall_back(left.device, DeviceError(left.cause), allowed=fallback, engine=spec.engine)
    return allocation


def _leave_engine(spec: WorkerSpec, rules: Rules, reason: str, *, allowed: bool) -> Fallback | None:
    """The record is of a GPU that was given up, so there is none on the CPU."""
    cause = f"The {spec.engine} engine cannot run {rules.name}: {reason}."
    if not allowed:
        raise DeviceError(
            f"{cause}\nFalling back to numba is turned off. To use numba, give --fallback or "
            "--engine numba --device cpu."
        )
    notify(f"{rules.name} runs on numba on the CPU, not on {spec.engine}: {reason}.")
    return None if spec.device == "cpu" else Fallback(spec.device, cause)


def open_engine(
    rules: Rules,
    candles: Candles,
    *,
    engine: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Engine:
    """Exactly this engine, with its working arrays within `memory` bytes. There is no fallback."""
    check_choice(engine, device)
    if device == "auto":
        device = "cuda" if engine == "triton" and not interprets_triton() else "cpu"
    if engine == "auto":
        engine = "numba" if device == "cpu" else "torch"
    spec = WorkerSpec(engine, device, None, threads or usable_cores(), memory, widest(device))
    return open_worker_engine(rules, candles, spec)


def open_worker_engine(
    rules: Rules, candles: Candles, spec: WorkerSpec, shared: Any = None
) -> Engine:
    """A worker's engine. `shared` is from `share_features` for these rules and candles."""
    for each in each_symbol(candles):
        _check_columns(rules, each)
    if rules.needs_account or any(each.instrument for each in each_symbol(candles)):
        if spec.engine != "numba":
            raise DeviceError(f"The {spec.engine} engine cannot run {rules.name}. Use numba.")
        from backtest.engines.numba.account_engine import AccountEngine

        return AccountEngine(rules, candles, threads=spec.threads, memory=spec.memory)
    if spec.engine == "numba":
        from backtest.engines.numba import NumbaEngine

        return NumbaEngine(rules, candles, threads=spec.threads, memory=spec.memory)
    if spec.engine == "triton":
        check_triton()
        from backtest.engines.triton.engine import TritonEngine

        return TritonEngine(rules, candles, spec)
    from backtest.engines.torch import TorchEngine

    return TorchEngine(rules, candles, spec, shared)


def share_features(rules: Rules, candles: Candles, spec: WorkerSpec) -> object | None:
    """What all individuals share, built on the worker's device and returned as host arrays.

    The device's memory is given back. Only the torch engine has anything worth sending.
    """
    for each in each_symbol(candles):
        _check_columns(rules, each)
    if spec.engine != "torch":
        return None
    from backtest.engines.torch import TorchEngine

    return TorchEngine(rules, candles, spec).export_shared()


class Replayed(NamedTuple):
    replay: Replay
    engine: str  # what made its tally
    device: str
    fallback: Fallback | None


def replay_individual(
    rules: Rules,
    candles: Candles,
    individual: Floats,
    window: Window,
    costs: Costs,
    *,
    engine: str = "numba",
    device: str = "cpu",
    fallback: bool = True,
) -> Replayed:
    """numba's replay. Another engine that is named gives the tally, if that fits the trades."""
    spec, left = _second_engine(rules, costs, engine, device, fallback)
    replay = open_engine(rules, candles).replay(individual, window, costs)
    if spec:
        try:
            scorer = open_worker_engine(rules, candles, spec)
            tally = scorer.score(individual[None], window, costs)
        except Exception as error:
            if spec.device == "cpu" or not is_device_failure(error):
                raise
            left = fall_back(spec.device, error, allowed=fallback)
        else:
            if np.allclose(tally.tolist(), replay.tally.tolist(), 1e-6, 1e-9, equal_nan=True):
                return Replayed(replay._replace(tally=tally), scorer.name, scorer.device, left)
            reason = "its figures differ from numba's, as they may if a rule compares equal values"
            left = _leave_engine(spec, rules, reason, allowed=fallback)
    return Replayed(replay, "numba", "cpu", left)


def _second_engine(
    rules: Rules, costs: Costs, engine: str, device: str, fallback: bool
) -> tuple[WorkerSpec | None, Fallback | None]:
    """What scores one backtest beside numba, if anything does."""
    if engine in ("auto", "numba") and device in ("auto", "cpu"):
        return None, None
    hardware = find_hardware(engine=engine, device=device)
    wanted = allocate_or_fall_back(
        hardware, engine=engine, device=device, workers=1, worker_memory=_BACKTEST_MEMORY
    )
    allocation = confirm_allocation(wanted, on_numba(hardware), rules, costs, fallback=fallback)
    (spec,) = allocation.specs
    if spec.precision != "float64":
        notify(
            f"This backtest runs on the CPU, not on {spec.device}, which has only "
            f"{spec.precision}. A backtest's figures are always float64."
        )
    elif spec.engine != "numba" and engine == "auto" and fallback:
        notify(
            f"This backtest runs on the CPU, not on {device}: for one set of parameters, engine "
            f"auto is numba. To use {device}, choose the torch engine (--engine torch)."
        )
    elif spec.engine != "numba":
        return spec, allocation.fallback
    return None, allocation.fallback


def _check_columns(rules: Rules, candles: Candles) -> None:
    for name, columns in rules.others.items():
        if name not in candles.others:
            raise InputError(f"{rules.name} reads the symbol {name}. Give it: --with {name}=FILE.")
        if lacking := sorted(columns - set(candles.others[name].columns)):
            raise InputError(
                f"{rules.name} reads {' and '.join(lacking)} of {name}, which "
                f"{candles.others[name].source} does not have. Use data that has it."
            )
    if missing := sorted({*(candles.instrument or Instrument()).columns} - set(candles.columns)):
        raise InputError(
            f"The instrument of {candles.source} reads the column {missing[0]!r}, which it does "
            "not have. Correct the name, or use data that has it."
        )
    if missing := sorted(rules.columns - set(candles.columns)):
        raise InputError(
            f"{rules.name} reads {' and '.join(missing)}, which {candles.source} does not have. "
            "A volume that is all zero counts as none. Use data that has it, or a strategy that "
            "does without, such as ema_cross."
        )
