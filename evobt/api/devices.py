"""The hardware that this machine has, and what a search would use of it."""

from dataclasses import asdict
from typing import Any

import psutil

from backtest.hardware.devices import Hardware
from backtest.hardware.fallback import describe_fallback
from ohlcv.demo import DEFAULT_DEMO, demo_frame
from ohlcv.loader import open_candles
from optimizer.evaluators.base import allocation_for
from optimizer.evaluators.device_check import check_devices
from optimizer.options import Acceleration
from strategy.base import trace
from strategy.builtin import BUILT_IN, DEFAULT

_BARS = 6_000  # enough for some trades after the warm-up


def describe_machine(hardware: Hardware) -> dict[str, Any]:
    memory = psutil.virtual_memory()
    return {
        "cores": hardware.cores,
        "memory": {"total": memory.total, "free": memory.available},
        "gpus": [asdict(gpu) for gpu in hardware.gpus],
        "gpu_problem": hardware.cause,
    }


def describe_plan(hardware: Hardware, acceleration: Acceleration) -> tuple[dict[str, Any], bool]:
    """What a search would use, under the keys of its JSON, and whether it would stop instead."""
    allocation = allocation_for(hardware, acceleration)
    plan = {
        "engine": allocation.specs[0].engine,
        "device": allocation.specs[0].device,
        "workers": len(allocation.specs),
        "pool": allocation.pool,
        "worker_cap": allocation.note,
        "fallback": describe_fallback(allocation.fallback),
    }
    return plan, allocation.fallback is not None and not acceleration.fallback


def run_checks(hardware: Hardware, acceleration: Acceleration) -> list[dict[str, Any]]:
    """A worker on each device scores a small population, which must match the CPU engine."""
    candles = open_candles(demo_frame(DEFAULT_DEMO)).head(_BARS)
    rules = trace(BUILT_IN[DEFAULT], candles.bar_length)
    return [asdict(check) for check in check_devices(hardware, acceleration, rules, candles)]
