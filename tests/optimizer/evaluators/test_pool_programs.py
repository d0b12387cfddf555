"""Whole programs that use the pool: how they may be written, and what is left when they end."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.conftest import ROOT
from tests.optimizer.evaluators.pools import running, wait_until

SCRIPT = """
import multiprocessing, os
import evobt

print("top")
os.chdir("mine")

class Cross(evobt.Strategy):
    fast = evobt.Int(5, 100, default=20)
    slow = evobt.Int(110, 600, default=200)

    def rules(self, bars):
        fast, slow = bars.close.ema(self.fast), bars.close.ema(self.slow)
        up, down = fast.crosses_above(slow), fast.crosses_below(slow)
        return evobt.Long(enter=up, exit=down), evobt.Short(enter=down, exit=up)

options = dict(population=12, generations=2, seed=1, min_trades=1, engine="numba", device="cpu")
pooled, alone = (evobt.optimize(Cross, workers=n, **options) for n in (2, 1))
print(pooled.workers, pooled.trials.equals(alone.trials), multiprocessing.active_children())
print(multiprocessing.get_start_method(allow_none=True))
"""

# As a kernel runs a cell: no file holds the source, and `__main__` is a module made on the spot.
NOTEBOOK = """
import sys, types
kernel, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
exec(compile(sys.stdin.read(), "<cell 1>", "exec"), vars(sys.modules["__main__"]))
"""

ENDING = """
import pathlib, sys
from contextlib import closing
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool import PoolEvaluator
from tests.optimizer.evaluators.pools import *

def work():
    pathlib.Path("busy").touch()
    while not pathlib.Path("fail").exists():
        pass
    raise ArithmeticError

try:
    with closing(PoolEvaluator(RULES, COSTS, [spec(), spec()])) as pool:
        pool.score([Job(pool.load(walk(0)), Trap(WINDOW, work), draw(1))])
except KeyboardInterrupt:
    sys.exit(130)
"""


@contextmanager
def program(*arguments):
    """A Python in a process group of its own, none of which outlives the test."""
    with subprocess.Popen(
        [sys.executable, *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        except BaseException:
            with suppress(ProcessLookupError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.parametrize(
    "arguments", [["-"], ["-c", NOTEBOOK], ["script.py"]], ids=["stdin", "notebook", "unguarded"]
)
def test_a_program_may_define_its_strategy_and_move_among_files_named_like_ours(arguments):
    Path("script.py").write_text(SCRIPT)
    Path("mine").mkdir()
    for name in ("strategy", "backtest", "optimizer", "features"):
        Path("mine", f"{name}.py").write_text("raise SystemExit('imported the wrong file')")
    with program(*arguments) as process:
        printed, errors = process.communicate(SCRIPT, timeout=300)
    assert not errors
    assert printed == "top\n2 True []\nNone\n"


def workers_of(process):
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children()
        return [child for child in children if "--process-name" in child.cmdline()]
    return []


def shared_memory_of(processes):
    """Segments and named semaphores are mapped from /dev/shm. Only Linux shows the maps."""
    maps = [each.memory_maps() for each in processes if psutil.LINUX]
    return [each.path for listed in maps for each in listed if each.path.startswith("/dev/shm")]


def ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def busy(process):
    return Path("busy").exists()


def starting(process):
    return len(workers_of(process)) == 2


@pytest.mark.parametrize(
    ("when", "end", "code"),
    [
        (busy, lambda process: Path("fail").touch(), 1),
        (busy, ctrl_c, 130),
        (starting, ctrl_c, 130),
        (busy, subprocess.Popen.kill, -9),
    ],
    ids=["error", "ctrl-c", "ctrl-c at the start", "kill -9"],
)
@pytest.mark.not_on_windows("process groups")
def test_no_process_and_no_shared_memory_is_left(when, end, code):
    with program("-c", ENDING) as process:
        wait_until(lambda: when(process) or process.poll() is not None)
        assert len(workers_of(process)) == 2
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
        assert not shared_memory_of(family)
        end(process)
        _, errors = process.communicate(timeout=60)
        wait_until(lambda: not any(running(each.pid) for each in family), 20)
    assert process.returncode == code
    assert "ArithmeticError" in errors if code == 1 else errors == ""
