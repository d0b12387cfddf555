"""Machine code kept on disk, where no fault of the cache can stop a run or change its result.

numba chooses the folder: `__pycache__`, or the user's cache folder if that is read-only. Its own
files share an index, which fails when damaged, and in which two processes that save at once can
give one's code the other's signature. Here each entry is a file that can be checked by itself.
"""

import hashlib
import pickle
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from ohlcv.support.notices import notify

_DIGEST_BYTES = hashlib.sha256().digest_size


def keep_compiled(dispatcher: Any) -> Any:
    """Do for a numba function what `cache=True` would."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    try:
        kept = FunctionCache(dispatcher.py_func)
    except RuntimeError:
        _report_unkept("no cache folder can be written to")
        return dispatcher
    stamp = kept._impl.locator.get_source_stamp()
    kept._cache_file = _Entries(Path(kept.cache_path), kept._impl.filename_base, stamp)
    dispatcher._cache = kept
    return dispatcher


class _Entries:
    """One function's entries, each for a signature and a processor."""

    def __init__(self, folder: Path, name: str, source_stamp: object) -> None:
        self._folder, self._name = folder, name
        self._origin = numba.__version__, source_stamp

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
        body = dumps((self._origin, key, code))
        draft = self._folder / f"{secrets.token_hex(8)}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(body).digest() + body)
            draft.replace(self._path(key))
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if self.load(key) is None:  # Windows will not replace what another run is reading
                _report_unkept(f"{self._folder}: {error.strerror}")

    def _path(self, key: object) -> Path:
        tag = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
        return self._folder / f"{self._name}.{tag}.nbc"


@cache
def _report_unkept(cause: str) -> None:
    notify(
        f"Compiled code cannot be kept ({cause}), so every run compiles it again. Set "
        "NUMBA_CACHE_DIR to a folder that you can write to."
    )
