"""Where a run is written: whole or not at all, never over another, and by one writer."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from ohlcv.support.errors import InputError
from ohlcv.support.files import move_into_place
from ohlcv.support.notices import notify

PLAN = "search.json"  # what a run was asked. It is there from the start
RUN = "run.json"  # which is written last, and so marks a finished run
LOCK = ".lock"
_SCRATCH = ".partial"  # how the name of whatever is still being written begins

# `is_locked` takes a free lock for an instant, which must not pass for a writer.
_WRITER_WAITS, _READER_WAITS = 1.0, 0.05


def fresh_folder(runs: str | os.PathLike[str], strategy: str) -> Path:
    """A name under `runs` that no run has or will pick. Nothing is created."""
    stem = re.split(r"[/\\]", strategy)[-1].replace(".py", "")
    label = re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-")[:40] or "run"
    return Path(runs) / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{label}-{secrets.token_hex(3)}"


def check_folder(out: object) -> Path:
    """Refuse a folder that could not take a run, before any work is done. Nothing is left."""
    if not isinstance(out, str | os.PathLike) or not os.fspath(out):
        raise InputError(f"out must be the path of a folder, but it is {out!r}.")
    folder = Path(out)
    try:
        folder = folder.expanduser()
        if os.path.lexists(folder) and not (folder.is_dir() and _is_empty(folder)):
            resume = " To go on with the run in it, use resume." if (folder / PLAN).exists() else ""
            raise InputError(
                f"{folder} already exists and is not an empty folder, and a run never overwrites "
                f"anything. Name a new folder.{resume}"
            )
        target = folder.resolve()
        base = next(path for path in (target, *target.parents) if path.exists())
        with _scratch(base / _scratch_name()) as probe:
            (probe / target.relative_to(base)).mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError, RuntimeError, StopIteration) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"Cannot write a run to {folder}: {getattr(error, 'strerror', None) or error}. Name "
            "a folder that you can write to."
        ) from None
    return folder


def write_folder(folder: Path, files: Mapping[str, bytes]) -> Path:
    """Write the files, and return where: beside `folder` if another run has taken it meanwhile."""
    if _fill(folder, files) if folder.is_dir() else _create(folder, files):
        sync_folder(folder)
        sync_folder(folder.resolve().parent)
        return folder
    taken = folder.resolve()
    beside = write_folder(taken.with_name(f"{taken.name}-{secrets.token_hex(3)}"), files)
    notify(f"{folder} has just been taken, so this run is in {beside}.")
    return beside


def replace_files(
    folder: Path, files: Mapping[str, bytes], *, outdated: Iterable[str] = ()
) -> None:
    """Put files into a run's folder, in order, and remove those that they make `outdated`.

    Nothing is replaced or removed before all are written in full. Even after a power cut, the
    last is there only if the others are.
    """
    *others, last = files
    with _scratch(folder / _scratch_name()) as scratch:
        _write(scratch, files)
        for name in outdated:
            with suppress(FileNotFoundError):
                move_into_place(folder / name, scratch / name)
        for names in (others, [last]):
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                move_into_place(scratch / name, folder / name)
            if names:
                sync_folder(folder)


def sync_folder(folder: Path) -> None:
    """Make its list of names outlast a power cut. Windows and some mounts have no such call."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def whole_entries(folder: Path) -> list[Path]:
    """What a folder of runs holds, by name, less what is still being written."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(_SCRATCH))
    return sorted(entries, key=os.fspath)


def remove_scratch(folder: Path) -> None:
    """Remove what a killed writer left half done. The caller holds the run's lock."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The sole right to write a run. A folder that nobody can write to needs none.

    The system holds the lock, so it ends with its process, however that is killed.
    """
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


def _create(folder: Path, files: Mapping[str, bytes]) -> bool:
    """Build the folder under another name and rename it, which fails if it has been taken."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _scratch(folder.parent / _scratch_name()) as scratch:
        _write(scratch, files)
        try:
            move_into_place(scratch, folder)
        except OSError:
            if os.path.lexists(folder):
                return False
            raise
    return True


def _fill(folder: Path, files: Mapping[str, bytes]) -> bool:
    """Use the user's own empty folder, which may be a mount or the working directory."""
    try:
        # Only one process can make this name, so it is the claim on the folder too.
        with _scratch(folder / _SCRATCH) as scratch:
            if any(entry != scratch for entry in folder.iterdir()):
                return False
            _write(scratch, files)
            try:
                for name in files:
                    (scratch / name).rename(folder / name)
            except BaseException:
                for name in files:
                    with suppress(OSError):
                        (folder / name).unlink()
                raise
    except FileExistsError:
        return False
    return True


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _scratch_name() -> str:
    return f"{_SCRATCH}-{secrets.token_hex(8)}"


def _is_empty(folder: Path) -> bool:
    # Another search that is checking the same folder has its probe there for a moment.
    return all(entry.name.startswith(f"{_SCRATCH}-") for entry in folder.iterdir())


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)  # for a package of the user's
        with (folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
