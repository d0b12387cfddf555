"""A user's files that have the names of our top-level packages."""

import subprocess
import sys
from pathlib import Path

import pytest

OURS = "import strategy.loader, features.graph; from features import warmup"
MINE = """
import features
from evobt import Int, Long, Strategy, indicator

@indicator
def lowered(close):
    return features.lower(close)

class Dip(Strategy):
    window = Int(10, 60, default=20)

    def rules(self, bars):
        return Long(enter=bars.close < lowered(bars.close).sma(self.window), max_bars=5)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def printed(*lines):
    done = python("-c", "\n".join(lines))
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("first", ["import evobt", "import strategy"])
def test_both_can_be_imported_set_and_reloaded(first):
    Path("strategy.py").write_text("import evobt\nprint('ran')\nFEE = 1\ndef fee(): return FEE")
    assert printed(
        first,
        "from strategy import *",
        "import importlib, strategy",
        "strategy.FEE = 2",
        "print(fee())",
        "importlib.reload(strategy)",
        "print(strategy.fee())",
        OURS,
    ) == ["ran", "2", "ran", "1"]


def test_a_file_that_failed_can_be_mended_and_imported_again():
    Path("strategy.py").write_text("import evobt\nFEE = 1\n1 / 0")
    assert printed(
        "try: import strategy",
        "except ZeroDivisionError: open('strategy.py', 'w').write('import evobt; FEE = 2')",
        "from strategy import FEE",
        "print(FEE)",
        OURS,
    ) == ["2"]


def test_a_script_is_not_run_by_those_who_only_look():
    Path("backtest.py").write_text("print('ran')\nsqrt = 1")
    probe = "print(hasattr(sys.modules['backtest'], 'sqrt'))"
    assert printed("import evobt, sys, backtest.window", probe) == ["False"]


def test_a_script_beside_them_searches_with_workers():
    Path("features.py").write_text("def lower(x): return x * 0.999")
    Path("strategy.py").write_text(MINE)
    Path("backtest.py").write_text(
        "from strategy import Dip\n"
        "import evobt\n"
        "for workers in (1, 2):\n"
        "    run = evobt.optimize(\n"
        "        Dip, population=8, generations=2, seed=1, workers=workers, device='cpu'\n"
        "    )\n"
        "    print(run.params, run.workers)\n"
    )
    done = python("backtest.py")
    assert done.returncode == 0, done.stderr
    alone, shared = done.stdout.splitlines()
    assert shared == alone.removesuffix("1") + "2"


def test_a_package_that_hides_ours_is_named():
    Path("features").mkdir()
    Path("features/__init__.py").write_text("import evobt")
    for code in ("import evobt", "import features"):
        assert f"{Path('features').resolve()} hides evobt's own" in python("-c", code).stderr
