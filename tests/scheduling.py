"""What keeps a run in parallel short: compile once, and begin with the slow files."""

import gc
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A process takes a whole file, so that its servers start once. A slow one, taken last, would leave
# the other processes with nothing to do. These need no account, whose engine is still compiling.
FIRST = (
    "test_triton",
    "test_random_graphs",
    "test_validate_command",
    "test_resume",
    "test_lasting_runs",
    "test_managed_rules",
    "test_fill_rules",
    "test_pool",
    "test_pool_programs",
    "test_pool_searches",
    "test_together",
)
SLOW = (*FIRST, "test_ray", "test_in_the_tools", "test_examples", "test_account_examples")


def slow_first(items):
    """The app's tests come next, all together, so that each process starts one browser."""
    places = {name: place for place, name in enumerate(SLOW)}
    web = ROOT / "tests" / "evobt" / "web"
    items.sort(key=lambda item: (places.get(item.path.stem, len(SLOW)), item.path.parent != web))


class WarmUp:
    """Compiles the engines once, where each of xdist's processes would do it again.

    The tests start when the plain engine is ready, and the account's two are compiled meanwhile.
    """

    def __init__(self):
        # If it fails, the tests will say why.
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def pytest_xdist_node_collection_finished(self):
        self._process.stdout.peek()

    def pytest_unconfigure(self):
        with self._process:
            self._process.kill()


def _compile_engines():
    gc.set_threshold(1_000_000)
    import evobt

    evobt.backtest("ema_cross", "demo:sp500", device="cpu")
    print("ready", flush=True)
    # Together, since the two share most of their compiling.
    evobt.backtest("ema_cross", "demo:sp500", device="cpu", instruments={"*": {"lot": 1}})
    evobt.backtest("examples/positions/scale_out.py", "demo:sp500", device="cpu")


if __name__ == "__main__":
    _compile_engines()
