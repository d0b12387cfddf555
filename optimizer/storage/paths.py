"""The files that a run names, found again after its working folder was moved or copied.

A run holds each file's absolute path, and from format 2 on also its path from the run's folder.
Whatever is found is still checked: bars by their fingerprint, and code against the run's copy.
"""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from ohlcv.download.cache import BarCache
from strategy.sources import file_of


class _Named(NamedTuple):
    """A place in a run's JSON that holds an absolute path, perhaps with `:Class` after it."""

    holder: Any
    key: str | int
    path: str
    ticker: str | None  # if the path is of a ticker's store


def relative_paths(document: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """What the document needs added, for `relocate`: each of its paths from the run's folder."""
    paths = {}
    for named in _paths_in(document):
        is_pattern = not os.path.lexists(named.path)  # in which the folders' names are escaped
        start = glob.escape(str(folder)) if is_pattern else folder
        if Path(named.path).is_absolute():
            with suppress(ValueError):  # it is on another drive
                paths[named.path] = Path(os.path.relpath(named.path, start)).as_posix()
    return {"paths": paths} if paths else {}


def relocate(
    document: dict[str, Any], folder: Path, is_original: Callable[[Path], bool]
) -> dict[str, str]:
    """Point the document at its files as they lie now. Gives the old path of each that moved.

    `is_original` says whether a folder holds the run that this one may be a copy of.
    """
    here, moved = folder.resolve(), {}
    relative = document.get("paths", {})
    for holder, key, path, ticker in _paths_in(document):
        is_there = partial(holds_ticker, ticker=ticker) if ticker else exists
        found = _find(path, relative.get(path), here, is_there, is_original)
        if found != path:
            moved[found] = path
            holder[key] = found + holder[key].removeprefix(path)
    return moved


def exists(path: str) -> bool:
    """Whether a file or a folder is there, or a pattern matches one."""
    with suppress(ValueError):
        return os.path.lexists(path) or any(glob.iglob(path, recursive=True))  # noqa: PTH207
    return False


def holds_ticker(store: str, ticker: str) -> bool:
    return any(each.ticker == ticker for each in BarCache.all_in(Path(store)))


def on_another_share(path: str, folder: Path) -> bool:
    """On Windows a mere look contacts a share, which listing a stranger's run must not do."""
    drive = Path(path).drive
    return drive.startswith("\\\\") and drive != folder.resolve().drive


def _find(
    path: str,
    relative: str | None,
    here: Path,
    is_there: Callable[[str], bool],
    is_original: Callable[[Path], bool],
) -> str:
    """A copy's own file, else the path as it is stored, else a file of its name near the run."""

    def first(*places: tuple[Path, str]) -> str | None:
        for folder, tail in places:
            for start in dict.fromkeys([str(folder), glob.escape(str(folder))]):
                if is_there(candidate := os.path.normpath(Path(start, tail))):
                    return candidate
        return None

    if on_another_share(path, here):
        return (first((here, relative)) if relative else None) or path
    if relative and (own := first((here, relative))):
        return own
    names = _pure(path).parts[1:]
    tails = ["/".join(names[cut:]) for cut in range(len(names))]  # the longest first
    around = [folder for folder in (here, *here.parents) if not _is_public(folder)]
    if is_there(path):
        # Format 1 does not say where the run was. If the original is still there, this is a copy.
        for root, tail in () if relative else zip(reversed(Path(path).parents), tails, strict=True):
            for folder in around:
                own = first((folder, tail)) if folder != root else None
                if own and is_original(root / here.relative_to(folder)):
                    return own
        return path
    expected = os.path.normpath(here / relative) if relative else path
    # In a working folder that has not moved, a namesake of a lost file is another file.
    folders = [here] if relative and expected == path else [*around, Path.cwd()]
    near = ((folder, tail) for tail in tails if not tail.startswith("*") for folder in folders)
    return first(*near) or (path if exists(str(Path(path).parent)) else expected)


def _is_public(folder: Path) -> bool:
    """As /tmp is, where anybody could leave a file of a strategy's name."""
    with suppress(OSError):
        return bool(folder.stat().st_mode & stat.S_ISVTX)
    return False


def _pure(path: str) -> PurePath:
    """As the system that wrote it would read it."""
    return PureWindowsPath(path) if PureWindowsPath(path).drive else PurePosixPath(path)


def _paths_in(document: Mapping[str, Any]) -> Iterator[_Named]:
    """`document` is that of a `RunRecord`."""

    def place(holder: Any, key: Any, ticker: str | None = None) -> Iterator[_Named]:
        if isinstance(spec := holder.get(key) if isinstance(holder, dict) else holder[key], list):
            for index in range(len(spec)):
                yield from place(spec, index)
        elif isinstance(spec, str) and _pure(path := file_of(spec) or spec).is_absolute():
            yield _Named(holder, key, path, ticker)

    yield from place(document["strategy"], "spec")
    yield from place(document.get("universe") or {}, "spec")
    apart = (symbol["data"] for symbol in document.get("symbols", {}).values())
    for data in (document["data"], *apart, *document["data"].get("symbols", {}).values()):
        yield from place(data, "spec")
        for name in data.get("others", ()):
            yield from place(data["others"], name)
        yield from place(data["options"], "data_dir", data["options"].get("ticker"))
    for start in document["settings"].get("warm_start", ()):
        yield from place(start, "source")
    yield from place(document, "objectives")
    yield from place(document.get("formula") or {}, "spec")
