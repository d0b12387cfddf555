"""How numba is set up for evobt: a quick start, and a safe cache.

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
from ohlcv.support.notices import notify

_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def prepare_numba() -> None:
    """Call it before numba first compiles code of ours.

    It shortens the start: numba imports `scipy.linalg` only to see that it is there. Code that
    really calls BLAS still imports it as it is compiled.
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


def keep_compiled(code: Any) -> Any:
    """Do for a numba function, or a C callback, what `cache=True` would."""
    import numba

    if numba.config.DISABLE_JIT:
        return code
    try:
        code._cache = _cache_class()(getattr(code, "py_func", None) or code.__wrapped__)
    except RuntimeError:
        _report_uncached("no cache folder can be written to")
    return code


def can_keep(code: Any) -> bool:
    return isinstance(code._cache, _cache_class())


def is_kept(code: Any, signature: Any) -> bool:
    """Whether it can be loaded, and need not be compiled."""
    from numba.core.registry import cpu_target

    return can_keep(code) and bool(code._cache.entry(signature, cpu_target.target_context))


@cache
def _cache_class() -> Any:
    import numba
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):  # type: ignore[misc]
        def __init__(self, function: Any) -> None:
            super().__init__(function)
            origin = numba.__version__, self._impl.locator.get_source_stamp()
            self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base, origin)

        def entry(self, signature: Any, context: Any) -> Any:
            return self._cache_file.load(self._index_key(signature, context.codegen()))

        def load_overload(self, signature: Any, context: Any) -> Any:
            """numba would first load all that it needs to compile, which takes a quarter of a
            second. Of that, finished code needs only the allocator, and only if it calls it."""
            entry = self.entry(signature, context)
            if not entry or b"NRT_" in pickle.dumps(entry[0]):
                prepare_numba()
                context.refresh()
            return entry and self._impl.rebuild(context, entry)

    return Cache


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
