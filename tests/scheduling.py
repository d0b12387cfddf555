"""What keeps a run in parallel short: compile once, and begin with the slow files."""

import compileall
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer", "evobt")

# A process takes a whole file, so that its servers start once. One of these, taken last, would
# leave the other processes with nothing to do.
SLOW = (
    "test_ray",
    "test_random_graphs",
    "test_triton",
    "test_fill_rules",
    "test_whole_way",
    "test_in_the_tools",
    "test_result",
    "test_pool",
    "test_pool_programs",
    "test_resume",
    "test_validate_command",
    "test_search",
    "test_data_screen",
    "test_report",
    "test_security",
    "test_signal_command",
    "test_commands_process",
)


def slow_first(items):
    places = {name: place for place, name in enumerate(SLOW)}
    items.sort(key=lambda item: places.get(item.path.stem, len(SLOW)))


class WarmUp:
    """Compiles the engine while xdist's processes collect. Each would otherwise do it again."""

    def __init__(self):
        # Tests start many programs, and PYTHONDONTWRITEBYTECODE would have each compile the source.
        for package in PACKAGES:
            compileall.compile_dir(ROOT / package, quiet=2)
        code = "import evobt; evobt.backtest('ema_cross', 'demo:sp500', device='cpu')"
        # If it fails, the tests will say why.
        self._process = subprocess.Popen(
            [sys.executable, "-c", code], cwd=ROOT, stderr=subprocess.DEVNULL
        )

    def pytest_xdist_node_collection_finished(self):
        self._process.wait()

    def pytest_unconfigure(self):
        self._process.kill()
        self._process.wait()
