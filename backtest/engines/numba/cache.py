"""Compile generated source, and keep the machine code in the user's cache folder."""

import hashlib
import os
import sys
import threading
from pathlib import Path
from types import ModuleType

from backtest.engines.numba.intrinsics import VERSION
from ohlcv.support.files import atomic_write
from ohlcv.support.notices import notify

_lock = threading.Lock()


def cache_folder() -> Path:
    if folder := os.environ.get("EVOBT_CACHE_DIR"):
        return Path(folder).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("evobt", appauthor=False)


def load_compiled(source: str) -> ModuleType:
    """The module with this source. It is compiled at most once on a machine."""
    name = "evobt_kernel_" + hashlib.sha256((VERSION + source).encode()).hexdigest()[:24]
    with _lock:
        if name not in sys.modules:
            path = cache_folder() / "kernels" / f"{name}.py"
            try:
                _write_once(path, source.encode())
                _run(name, path, source, cache=True)
            except OSError as error:
                _run(name, path, source, cache=False)
                notify(
                    f"Compiled code cannot be kept in {path.parent} ({error}), so every run "
                    "compiles it again. Delete that folder, or set EVOBT_CACHE_DIR to another."
                )
        return sys.modules[name]


def _write_once(path: Path, content: bytes) -> None:
    # numba ties its cache to the file's time stamp, so a sound file is left untouched.
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as scratch:
        scratch.write_bytes(content)


def _run(name: str, path: Path, source: str, *, cache: bool) -> None:
    module = sys.modules[name] = ModuleType(name)  # numba looks it up by name as it loads
    vars(module).update(__file__=str(path), CACHE=cache)
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
