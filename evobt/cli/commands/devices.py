"""`evobt devices`"""

from typing import Any

import typer
from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, takes
from evobt.views.terminal import facts, page, paragraph, printable, table


@takes(options.engine, options.workers)
def devices(flags: Flags, as_json: options.Json = False) -> None:
    """List the hardware, and check each device.

    It says what a search with these flags would use. Then a spawned worker on each device scores a
    small population, which must match the CPU engine. Exit status 1 means that one did not, or
    that the search would stop for want of a GPU.
    """
    from backtest.hardware.devices import find_hardware
    from evobt.api.devices import describe_machine, describe_plan, run_checks
    from evobt.config.settings import read_settings

    with working() as messages:
        acceleration, hardware = read_settings(flags.entries()).acceleration, find_hardware()
        plan, stopped = describe_plan(hardware, acceleration)
        messages.say("Checking each device in a worker of its own.")
        checks = run_checks(hardware, acceleration)
    passed = not stopped and all(check["passed"] for check in checks)
    report = describe_machine(hardware) | {"versions": dict(hardware.versions), **plan}
    report |= {"checks": checks, "passed": passed, "notices": messages.notices}
    if as_json:
        print_json(report)
    else:
        print_lines(_describe(report, stopped))
    if not passed:
        raise typer.Exit(1)


def _describe(report: dict[str, Any], stopped: bool) -> list[Text]:
    from backtest.hardware.devices import GB
    from evobt.views.format import format_count, format_placement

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
    if report["device"] != "cpu":
        plan["Search"] += ". With auto, a clearly faster engine or CPU takes over"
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
