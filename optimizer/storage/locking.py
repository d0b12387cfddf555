"""One writer for a run. The system holds the lock, so it ends with its process, however killed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ohlcv.support.errors import InputError

LOCK = ".lock"

# `is_locked` takes a free lock for an instant, which must not pass for a writer.
_WRITER_WAITS, _READER_WAITS = 1.0, 0.05


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The sole right to write a run. A folder that nobody can write to needs none."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, thread_local=False)
    try:
        if folder.is_dir():
            lock.acquire(timeout=_WRITER_WAITS)
    except Timeout:
        raise InputError(
            f"Another process is writing the run in {folder}. Wait for it to end, or stop it."
        ) from None
    except OSError:
        pass  # whatever is written next fails too, and says why
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    from filelock import FileLock, Timeout

    with suppress(OSError):
        try:
            with FileLock(folder / LOCK, timeout=_READER_WAITS):
                pass
        except Timeout:
            return True
    return False
