"""What all tests share: the real data, the `gpu` marker, and a clean environment."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp

import pytest

ROOT = Path(__file__).resolve().parent.parent
SETTING_PREFIXES = ("EVOBT_", "BACKTEST_", "GA_", "USE_SPECTRE_", "POLYGON_")
SETTING_NAMES = ("TICKER", "TIMEFRAME", "DATA_DIR")


def pytest_configure():
    """Clean the environment before any test module is imported, for subprocesses too."""
    for name in list(os.environ):
        if name.upper().startswith(SETTING_PREFIXES) or name.upper() in SETTING_NAMES:
            del os.environ[name]
    # Not the developer's own cache, but one that keeps compiled engines from run to run.
    os.environ["EVOBT_CACHE_DIR"] = str(ROOT / ".engine_cache")
    # Test processes share the cores, and torch's idle threads would spin on them.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _scratch(tmp_path_factory):
    """Away from the checkout, nothing reads the developer's `.env` or writes among their runs."""
    folder = tmp_path_factory.mktemp("cwd")
    with chdir(folder):
        yield folder


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(_scratch, monkeypatch):
    monkeypatch.chdir(mkdtemp(dir=_scratch))


@pytest.fixture(scope="session")
def shared():
    """The folder of real bars and golden backtests that lies beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared, the real bars and golden backtests, beside the checkout")
    return folder
