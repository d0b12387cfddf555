"""`evobt devices`"""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer
from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, printable, working

if TYPE_CHECKING:
    from backtest.hardware.devices import Hardware
    from optimizer.options import Acceleration

_BARS = 6_000  # enough for some trades after the warm-up


def devices(
    context: typer.Context,
    engine: options.Engine = None,
    device: options.Device = None,
    fallback: options.Fallback = None,
    workers: options.Workers = None,
    worker_vram_gb: options.WorkerVram = None,
    worker_timeout: options.WorkerTimeout = None,
    as_json: options.Json = False,
) -> None:
    """List the hardware, and check each device.

    It says what a search with these flags would use. Then a spawned worker on each device scores a
    small population, which must match the CPU engine. Exit status 1 means that one did not, or
    that the search would stop for want of a GPU.
    """
    from backtest.hardware.devices import find_hardware
    from evobt.cli.inputs import given_flags
    from evobt.config.settings import read_settings
    from ohlcv.candles import Candles
    from ohlcv.demo import DEFAULT_DEMO, demo_frame
    from optimizer.evaluators.survey import check_devices
    from optimizer.options import Acceleration
    from strategy.base import trace
    from strategy.builtin import BUILT_IN, DEFAULT

    with working() as messages:
        acceleration = Acceleration(**read_settings(given_flags(context)).arguments(Acceleration))
        hardware = find_hardware()
        plan = describe_plan(hardware, acceleration)
        messages.say("Checking each device in a worker of its own.")
        candles = Candles.from_frame(demo_frame(DEFAULT_DEMO), source=DEFAULT_DEMO).head(_BARS)
        rules = trace(BUILT_IN[DEFAULT], candles.bar_length)
        checks = [asdict(check) for check in check_devices(hardware, acceleration, rules, candles)]
    stopped = plan["fallback"] is not None and not acceleration.fallback
    passed = not stopped and all(check["passed"] for check in checks)
    report = {
        "cores": hardware.cores,
        "memory": host_memory(),
        "gpus": [asdict(gpu) for gpu in hardware.gpus],
        "gpu_problem": hardware.cause,
        "versions": dict(hardware.versions),
        **plan,
        "checks": checks,
        "passed": passed,
        "notices": messages.notices,
    }
    if as_json:
        print_json(report)
    else:
        print_lines(_describe(report, stopped))
    if not passed:
        raise typer.Exit(1)


def host_memory() -> dict[str, int]:
    import psutil

    memory = psutil.virtual_memory()
    return {"total": memory.total, "free": memory.available}


def describe_plan(hardware: Hardware, acceleration: Acceleration) -> dict[str, Any]:
    """What a search would use, under the keys of its JSON."""
    from backtest.hardware.fallback import describe_fallback
    from optimizer.evaluators.base import choose_seating

    seating, fallback = choose_seating(hardware, acceleration)
    return {
        "engine": seating.seats[0].engine,
        "device": seating.seats[0].device,
        "workers": len(seating.seats),
        "pool": seating.pool,
        "worker_cap": seating.note,
        "fallback": describe_fallback(fallback),
    }


def _describe(report: dict[str, Any], stopped: bool) -> list[Text]:
    from backtest.hardware.devices import GB
    from evobt.views.format import facts, format_count, format_placement, page, paragraph, table

    def memory(sizes: dict[str, int]) -> str:
        return f"{sizes['free'] / GB:.1f} of {sizes['total'] / GB:.1f} GB free"

    found = {"CPU": f"{format_count(report['cores'], 'core')}, {memory(report['memory'])}"}
    for number, gpu in enumerate(report["gpus"]):
        found[f"GPU {number}"] = f"{gpu['name']} ({gpu['kind']}), {memory(gpu)}"
    if not report["gpus"]:
        found["GPU"] = report["gpu_problem"] or "none found"
    found["Versions"] = ", ".join(map(" ".join, report["versions"].items()))

    where = format_placement(report["engine"], report["device"], report["workers"])
    plan = {"Search": f"{where}, {'in a spawn pool' if report['pool'] else 'in this process'}"}
    if stopped:
        plan["Search"] = "would stop, since falling back to the CPU is turned off"
    if report["worker_cap"]:
        plan["Cap"] = report["worker_cap"]
    if report["fallback"]:
        plan["Cause" if stopped else "Fallback"] = report["fallback"]["cause"]

    rows, failures = [["Device", "Engine", "Check", "Finding"]], []
    for check in report["checks"]:
        name, passed = check["name"], check["passed"]
        finding = check["detail"] if passed else "see below"
        rows.append([name, check["engine"], "passed" if passed else "FAILED", finding])
        if not passed:
            heading = paragraph(f"{check['engine']} on {name} failed:", "bold")
            failures.append([*heading, Text(printable(check["detail"]))])
    return page(facts(found | plan), table(rows, left=True), *failures)
