"""The settings of a process that runs one command."""

import subprocess
import sys

PROGRAM = """
import gc, sys, types, weakref
from evobt.cli.process import run_as_process

def garbage():
    def cycle(): ...
    cycle.itself = cycle
    return weakref.ref(cycle)

def command():
    early = garbage()
    sys.modules.update({f"library{n}": types.ModuleType("library") for n in range(100)})
    gc.collect(0)
    assert early(), "what was made during the imports was searched"
    late = garbage()
    gc.collect(0)
    assert not late(), "later garbage was kept"
    gc.collect()
    assert not early(), "early garbage was kept for good"
    return 7

sys.exit(run_as_process(command))
"""


def test_the_collector_spares_the_libraries_and_loses_no_garbage(pytestconfig):
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (7, "")
