"""The tests that run on the card, in several processes, with nothing but pytest."""

import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from xml.etree import ElementTree

from backtest.hardware.devices import first_line

ROOT = Path(__file__).parents[2]
ENGINES = ("torch", "triton")
OUTCOMES = ("passed", "failed", "skipped")


class Group(NamedTuple):
    title: str
    file: str  # under tests/
    words: str  # for pytest's -k


_RULES = {
    "Fills": "fill_rules",
    "Moving levels": "managed_rules",
    "Fills at the close": "close_fills",
}
_ON_CUDA = "backtest/engines/test_gpu.py"
GROUPS = (
    *(
        Group(f"{title}, {engine}", f"backtest/broker/test_{name}.py", engine)
        for title, name in _RULES.items()
        for engine in ENGINES
    ),
    *(Group(f"Golden backtests, {each}", _ON_CUDA, f"golden and {each}") for each in ENGINES),
    *(Group(f"Any batch, the same bits, {each}", _ON_CUDA, f"bit and {each}") for each in ENGINES),
    Group("Memory, workers and searches", _ON_CUDA, "not golden and not bit"),
    Group(
        "Random strategies, triton",
        "backtest/engines/test_triton.py",
        "not compiles and not cards_tests",
    ),
)


def run_tests(cores: int, seconds: float) -> tuple[list[list[str]], list[str]]:
    """A row for each group, and a line for each failure. Tests that outlast `seconds` are one."""
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(cores) as pool:
        results = list(pool.map(lambda group: _run(group, deadline), GROUPS))
    return [row for row, _ in results], [line for _, lines in results for line in lines]


def _run(group: Group, deadline: float) -> tuple[list[str], list[str]]:
    failures = []
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
        command += [f"--junitxml={report}", f"tests/{group.file}", "-k", group.words]
        with subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr) as process:
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)  # so that pytest reports what it has done
                failures.append(f"{group.title}: not finished. Give it more with --test-seconds.")
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    counts: Counter[str] = Counter()
    for case in filter(lambda case: case.get("name"), cases):
        faults = [*case.iter("failure"), *case.iter("error")]
        counts["failed" if faults else "passed" if case.find("skipped") is None else "skipped"] += 1
        for fault in faults[:1]:
            failures.append(f"`{case.get('name')}`: {first_line(Exception(fault.get('message')))}")
    if process.returncode and not failures:
        failures.append(f"{group.title}: pytest ended with status {process.returncode}.")
    return [group.title, *(str(counts[each]) for each in OUTCOMES)], failures
