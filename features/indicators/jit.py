"""What is done once, before numba first loads or compiles code of ours."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ohlcv.support.notices import waiting


@cache
def prepare_numba() -> None:
    _announce_compiling()
    _put_off_blas()


def _announce_compiling() -> None:
    """Log that the engine is being compiled. Code that is found in the cache raises no event."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        has_spoken = False

        def on_start(self, compiling: Any) -> None:
            function = compiling.data["dispatcher"]
            ours = str(function.py_func.__module__).startswith("backtest.engines.numba")
            # Those with no cache of their own are compiled into each new strategy too.
            if ours and function.stats.cache_path and not self.has_spoken:
                self.has_spoken = True
                waiting.info("Compiling the engine for this machine. Later runs start at once.")

        def on_end(self, compiling: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def _put_off_blas() -> None:
    """Shorten the start: numba imports `scipy.linalg` only to see that it is there.

    Code that really calls BLAS still imports it as it is compiled.
    """
    if "numba.np.arraymath" in sys.modules or not find_spec("scipy"):
        return
    linalg = vars(import_module("numba.np.linalg"))
    if check := linalg.get("ensure_blas"):
        linalg["ensure_blas"] = lambda: None
        try:
            vars(import_module("numba.np.arraymath"))["ensure_blas"] = check
        finally:
            linalg["ensure_blas"] = check
