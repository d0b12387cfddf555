"""The settings of a process that runs one command."""

import subprocess
import sys

import pytest

from evobt.cli.process import _defer_import

PROGRAM = """
import atexit, gc, sys, types, weakref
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
    sys.modules.update({f"late{n}": types.ModuleType("library") for n in range(100)})
    return 7

def at_exit():
    gc.collect()
    assert gc.get_freeze_count() > 1000, "the exit searches every object"

atexit.register(at_exit)
sys.exit(run_as_process(command))
"""

LEAVES_FILES_OPEN = """
import sys
from evobt.cli.process import run_as_process

class Logs:
    files = [open(f"{sys.argv[1]}/{mode}", mode) for mode in ("w", "ab", "wb+", "x")]

def command():
    for file in Logs.files:
        file.write(b"kept" if "b" in file.mode else "kept")
    Logs.files[-1].close()
    return 0

sys.exit(run_as_process(command))
"""


def test_a_file_left_open_is_written_at_exit(pytestconfig, tmp_path):
    command = [sys.executable, "-c", LEAVES_FILES_OPEN, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"] * 4


def test_the_collector_spares_the_libraries_and_loses_no_garbage(pytestconfig):
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (7, "")


@pytest.mark.parametrize(
    "use", ["early.VALUE", "from seldom import VALUE", "import seldom.part", "from seldom import *"]
)
def test_a_deferred_package_is_imported_once_at_its_first_use(use, tmp_path, monkeypatch, capsys):
    (tmp_path / "seldom").mkdir()
    (tmp_path / "seldom" / "__init__.py").write_text("print('ran')\nfrom .part import VALUE")
    (tmp_path / "seldom" / "part.py").write_text("VALUE = 7")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        _defer_import("seldom")
        _defer_import("not_installed")
        exec("import seldom as early", names := {})
        assert not capsys.readouterr().out
        exec(use, names)
        assert capsys.readouterr().out == "ran\n"
        assert names["early"].VALUE == sys.modules["seldom"].part.VALUE == 7
        assert names.get("VALUE") == (7 if use.startswith("from") else None)
        assert not capsys.readouterr().out
        assert "not_installed" not in sys.modules
    finally:
        sys.modules.pop("seldom", None)
        sys.modules.pop("seldom.part", None)
