"""Where work starts on this machine, and which engines `auto` may then try."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec

from backtest.costs import Costs
from backtest.engines.base import confirm_allocation, why_unable
from backtest.hardware.allocation import Allocation, on_numba
from backtest.hardware.devices import Hardware, find_hardware, has_sign_of_gpu
from ohlcv.support.notices import notify
from optimizer.evaluators.base import Evaluator, LocalEvaluator, allocation_for
from optimizer.evaluators.failover import FailoverEvaluator
from optimizer.evaluators.race import Contender
from optimizer.options import Acceleration
from strategy.rules import Rules


def start_here(rules: Rules, costs: Costs, acceleration: Acceleration) -> FailoverEvaluator:
    hardware = cache(partial(find_hardware, engine=acceleration.engine, device=acceleration.device))
    if not (acceleration.takes_the_fastest and has_sign_of_gpu()):
        return start_on_machine(rules, costs, acceleration, hardware())
    # Even listing the GPUs takes seconds, so the CPU is timed first.
    cpu = on_numba(find_hardware(device="cpu"))
    contenders = [
        Contender("torch", lambda: _allocate(rules, costs, acceleration, hardware())),
        _fused(rules, costs, acceleration, hardware),
    ]
    return _start(rules, costs, acceleration, cpu, cpu, contenders)


def start_on_machine(
    rules: Rules, costs: Costs, acceleration: Acceleration, hardware: Hardware
) -> FailoverEvaluator:
    """Threads in this process on a CPU; a pool on a GPU, or where workers are asked for."""
    allocation = _allocate(rules, costs, acceleration, hardware)
    fused = _fused(rules, costs, acceleration, lambda: hardware)
    contenders = [fused] if acceleration.engine == "auto" and allocation.on_gpu else []
    return _start(rules, costs, acceleration, allocation, on_numba(hardware), contenders)


def _allocate(
    rules: Rules, costs: Costs, acceleration: Acceleration, hardware: Hardware
) -> Allocation:
    wanted, cpu = allocation_for(hardware, acceleration), on_numba(hardware)
    allocation = confirm_allocation(wanted, cpu, rules, costs, fallback=acceleration.fallback)
    # With no number asked for, a cap is no surprise, and the summary explains it.
    if allocation.note and acceleration.workers:
        notify(allocation.note)
    return allocation


def _fused(
    rules: Rules, costs: Costs, acceleration: Acceleration, hardware: Callable[[], Hardware]
) -> Contender:
    """Nobody has asked for Triton, so where it cannot be had, nothing is said."""

    def allocate() -> Allocation | None:
        if acceleration.device == "mps" or not find_spec("triton"):
            return None
        if why_unable("triton", rules, costs):
            return None
        allocation = allocation_for(hardware(), replace(acceleration, engine="triton"))
        return allocation if allocation.specs[0].device == "cuda" else None

    return Contender("triton", allocate)


def _start(
    rules: Rules,
    costs: Costs,
    acceleration: Acceleration,
    allocation: Allocation,
    cpu: Allocation,
    contenders: list[Contender],
) -> FailoverEvaluator:
    def start(where: Allocation) -> Evaluator:
        if not where.pool:
            return LocalEvaluator(rules, costs, where.specs[0])
        from optimizer.evaluators.pool import PoolEvaluator

        return PoolEvaluator(rules, costs, where.specs, timeout=acceleration.worker_timeout)

    return FailoverEvaluator(
        start,
        rules,
        allocation,
        cpu=cpu,
        may_fall_back=acceleration.fallback,
        contenders=contenders,
    )
