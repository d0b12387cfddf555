"""What all tests share: the real data, the `gpu` marker, and a clean environment."""

import gc
import os
import signal
import sys
from collections import Counter
from contextlib import chdir
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp

import pytest

from tests.scheduling import WarmUp, slow_first

ROOT = Path(__file__).resolve().parent.parent
SETTING_PREFIXES = ("EVOBT_", "BACKTEST_", "GA_", "USE_SPECTRE_", "POLYGON_")
SETTING_NAMES = ("TICKER", "TIMEFRAME", "DATA_DIR")


def pytest_configure(config):
    """Clean the environment before any test module is imported, for subprocesses too."""
    for name in list(os.environ):
        if name.upper().startswith(SETTING_PREFIXES) or name.upper() in SETTING_NAMES:
            del os.environ[name]
    # Not the developer's own cache, but one that keeps compiled engines from run to run.
    os.environ["EVOBT_CACHE_DIR"] = str(ROOT / ".engine_cache")
    # The tests read and write text as UTF-8, which is not the default on Windows.
    if sys.platform == "win32":
        if not sys.flags.utf8_mode:
            raise pytest.UsageError("On Windows, run the tests with: python -X utf8 -m pytest")
        os.environ["PYTHONUTF8"] = "1"
    # Test processes share the cores, and the idle threads of torch and numpy would spin on them.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Tests start many programs, and with no bytecode each would compile the source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # No test speaks TLS, yet each client would read a file of certificates. It reads no folder.
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_DIR"] = str(ROOT / "tests")
    # A shell's background job ignores Ctrl-C, and so would every program that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["TRITON_CACHE_DIR"] = str(ROOT / ".engine_cache" / "triton")
    if not _has_cuda():  # Triton reads this as it is imported
        os.environ["TRITON_INTERPRET"] = "1"
    gc.set_threshold(100_000)  # importing and compiling make many objects, and little garbage
    if getattr(config.option, "numprocesses", None):
        config.pluginmanager.register(WarmUp())


def pytest_collection_modifyitems(config, items):
    _spare_the_interpreter(config, items)
    slow_first(items)
    gc.freeze()  # so that no collection looks at the libraries again


def _spare_the_interpreter(config, items):
    """Triton's interpreter is slow, so it takes a table on one side only: each in turn."""
    if "TRITON_INTERPRET" not in os.environ:
        return
    seen, spared = Counter(), set()
    for item in items:
        side = item.callspec.params.get("side") if hasattr(item, "callspec") else None
        if side and item.get_closest_marker("triton"):
            seen[side] += 1
            if seen[side] % 2 == (side == "short"):
                spared.add(item)
    config.hook.pytest_deselected(items=list(spared))
    items[:] = [item for item in items if item not in spared]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_cuda():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("triton") and sys.platform != "linux":
        pytest.skip("Triton is made for Linux")
    if (mark := item.get_closest_marker("not_on_windows")) and sys.platform == "win32":
        pytest.skip(f"Windows has no {mark.args[0]}")


def _has_cuda():
    from backtest.hardware import nvidia

    return nvidia.has_driver() and import_module("torch").cuda.is_available()


@pytest.fixture(scope="session", autouse=True)
def _scratch(tmp_path_factory):
    """Away from the checkout, nothing reads the developer's `.env` or writes among their runs."""
    folder = tmp_path_factory.mktemp("cwd")
    with chdir(folder):
        yield folder


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(_scratch, monkeypatch):
    monkeypatch.chdir(mkdtemp(dir=_scratch))


@pytest.fixture(autouse=True)
def _hasten_triton(request, monkeypatch):
    if request.node.get_closest_marker("triton") and "TRITON_INTERPRET" in os.environ:
        import_module("tests.backtest.engines.interpreting").hasten(monkeypatch)


@pytest.fixture(scope="session", autouse=True)
def _demos_made_once():
    """A command makes the demo bars once, and here thousands of commands share a process."""
    from ohlcv import demo

    def copying(make):
        made = cache(make)
        return lambda *arguments, **options: made(*arguments, **options).copy()

    with pytest.MonkeyPatch.context() as patch:
        for name in ("simulate", "_sp500"):
            patch.setattr(demo, name, copying(getattr(demo, name)))
        yield


@pytest.fixture(scope="module")
def few_draws():
    """For tests of what a validation stores and repeats, and not of how well it judges."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("optimizer.validation.permutation.CANDIDATES", 17)  # two reports of progress
        patch.setattr("optimizer.validation.diagnostics.bootstrap.RESAMPLES", 50)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real bars and golden backtests that lies beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared, the real bars and golden backtests, beside the checkout")
    return folder
