"""How numba is set up for evobt: a quick start, a word while it compiles, and a safe cache.

`cache=True` will not do: a damaged or unwritable cache stops the run, and two processes that save
at once can give one's code the other's signature. So each entry is a file with its own checksum.
numba still chooses the folder: `__pycache__`, or the user's cache folder if that is read-only.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ohlcv.support.files import atomic_write
from ohlcv.support.notices import notify, waiting

_DIGEST_BYTES = hashlib.sha256().digest_size
_ENGINE_PACKAGES = ("backtest.engines.numba", "backtest.broker")


@cache
def prepare_numba() -> None:
    """Call it before numba first loads or compiles code of ours."""
    _announce_compiling()
    _defer_blas()


def _announce_compiling() -> None:
    """Log that the engine is being compiled. Code that is found in the cache raises no event."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, compiling: Any) -> None:
            function = compiling.data["dispatcher"]
            ours = str(function.py_func.__module__).startswith(_ENGINE_PACKAGES)
            # Those with no cache of their own are compiled into each new strategy too.
            if ours and function.stats.cache_path and not self.announced:
                self.announced = True
                waiting.info("Compiling the engine for this machine. Later runs start at once.")

        def on_end(self, compiling: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def _defer_blas() -> None:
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


def keep_compiled(dispatcher: Any) -> Any:
    """Do for a numba function what `cache=True` would."""
    import numba
    from numba.core.caching import FunctionCache

    if numba.config.DISABLE_JIT:
        return dispatcher
    try:
        kept = FunctionCache(dispatcher.py_func)
    except RuntimeError:
        _report_uncached("no cache folder can be written to")
        return dispatcher
    origin = numba.__version__, kept._impl.locator.get_source_stamp()
    kept._cache_file = _Entries(Path(kept.cache_path), kept._impl.filename_base, origin)
    dispatcher._cache = kept
    return dispatcher


class _Entries:
    """One function's entries, each for a signature and a processor."""

    def __init__(self, folder: Path, name: str, origin: object) -> None:
        self._folder, self._name, self._origin = folder, name, origin

    def load(self, key: object) -> object:
        """None, unless the entry is whole and current. Then numba compiles, and saves it anew."""
        with suppress(Exception):  # unpickling a stale entry can fail in any way
            content = self._path(key).read_bytes()
            digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if hashlib.sha256(body).digest() == digest:
                origin, saved_key, code = pickle.loads(body)
                if origin == self._origin and saved_key == key:
                    return code
        return None

    def save(self, key: object, code: object) -> None:
        from numba.core.serialize import dumps

        body = dumps((self._origin, key, code))
        try:
            with atomic_write(self._path(key)) as scratch:
                scratch.write_bytes(hashlib.sha256(body).digest() + body)
        except OSError as error:
            if self.load(key) is None:  # Windows will not replace what another run is reading
                _report_uncached(f"{self._folder}: {error.strerror}")

    def _path(self, key: object) -> Path:
        tag = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
        return self._folder / f"{self._name}.{tag}.nbc"


@cache
def _report_uncached(cause: str) -> None:
    notify(
        f"Compiled code cannot be kept ({cause}), so every run compiles it again. Set "
        "NUMBA_CACHE_DIR to a folder that you can write to."
    )
