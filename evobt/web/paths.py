"""What the page may name: bars, code and runs in the working, data and runs folders, and no more.

Bars go by a built-in name such as `demo:edge`, or by `working:FILE` or `data:FILE` for a file in
that folder, and so does a universe, which may be a folder. A download goes by its file in the data
folder. A stored run names files too, which are held to the same rule.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from evobt.api.hints import command_line
from evobt.api.inputs import Sources
from evobt.api.runs import open_solution
from evobt.config.settings import ENV_FILE, Settings, read_settings
from ohlcv.demo import DEMO_PREFIX
from ohlcv.download.cache import BarCache
from ohlcv.instrument_tables import ALL, read_instruments, split_choice
from ohlcv.options import DataOptions
from ohlcv.readers.files import KINDS, TABLE_SUFFIXES
from ohlcv.support.errors import InputError
from ohlcv.universe import universe_files
from optimizer.options import list_objectives
from optimizer.storage.catalog import describe_runs
from optimizer.storage.paths import exists, on_another_share
from optimizer.storage.schema import RunRecord, read_plan, read_run
from optimizer.storage.tables import stored_member
from optimizer.study import Solution
from strategy.loader import Loaded
from strategy.sources import file_of

SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".zip")
_MAX_LISTED = 500  # of each folder


class GoneError(InputError):
    """The name is sound, and its file is not there."""


def inside(folder: Path, name: str) -> Path:
    """The path of something that the page named, refused unless it really lies in the folder."""
    root = folder.resolve()
    try:
        # Judged by its spelling first: on Windows, merely resolving a share's name contacts it.
        plain = not Path(name).anchor and ".." not in Path(name).parts
        if plain and root in (path := (root / name).resolve()).parents:
            return path
    except (OSError, ValueError, RuntimeError):
        pass
    raise InputError(f"{name!r} is not inside {folder}, and the app reads nothing outside it.")


def own_code(folder: Path, name: str) -> str:
    """The path of a Python file that the page named. It will be run, so no upload may pass."""
    path = inside(folder, name)
    if path.suffix.lower() != ".py":
        raise InputError(f"{name} is not a Python file. Name one in {folder}.")
    short = str(path.relative_to(folder))
    return str(path) if short.startswith("~") else short


def check_objective(folder: Path, text: str) -> None:
    """Checking an objective runs its file, so one from the page must first be the folder's own."""
    for objective in list_objectives(text.strip()):
        if ".py" in objective.lower():
            name = re.sub(r":\w*$", "", objective)
            own_code(folder, os.path.expanduser(name))  # noqa: PTH111


def data_folder(settings: Settings) -> Path:
    return Path(settings.data_dir).expanduser()


def is_data(name: str) -> bool:
    """A reader's message quotes the file, so `.env` and its like must never pass for bars."""
    return name.lower().endswith(SUFFIXES) and not name.startswith((".", "~$"))


def locate(name: str, working: Path, settings: Settings) -> str:
    """The path or built-in series that this name stands for."""
    if name.startswith(DEMO_PREFIX):
        return name
    place, _, rest = name.partition(":")
    folders = {"working": working, "data": data_folder(settings)}
    if place not in folders:
        raise InputError(f"{name!r} names no series. Choose one from the list.")
    path = inside(folders[place], rest)
    if not is_data(path.name) or path == ENV_FILE.resolve():
        raise InputError(f"{rest} is not a data file. {KINDS}")
    if not path.is_file():  # the reader would take it for a pattern or a folder, and follow links
        raise GoneError(f"There is no file {rest} in {folders[place]}. Choose another.")
    return _shortened(path, working)


def locate_instruments(name: str, working: Path) -> str:
    """`FILE.toml` or `FILE.toml:NAME`, of the working folder."""
    file, table = split_choice(name)
    path = inside(working, file)
    if not _is_toml(path.name) or not path.is_file():
        raise InputError(f"{file} is not a TOML file in {working}. Choose another.")
    return _shortened(path, working) + ("" if table is None else f":{table}")


def list_instruments(working: Path) -> list[str]:
    """Each file of instruments in the working folder, and then each of its named tables."""
    names: list[str] = []
    for path in islice((p for p in _entries_of(working) if _is_toml(p.name)), _MAX_LISTED):
        if _is_inside(working, path) and path.is_file() and path.name != "pyproject.toml":
            names.append(path.name)
            with suppress(InputError):  # which is shown once the file is chosen
                tables = read_instruments(locate_instruments(path.name, working)).tables
                names += [f"{path.name}:{n}" for n in tables if n != ALL and n.isprintable()]
    return names[:_MAX_LISTED]


def _is_toml(name: str) -> bool:
    return name.lower().endswith(".toml") and not name.startswith(".")


def locate_universe(name: str, working: Path, settings: Settings) -> str:
    """As `locate`, but it may be a folder, each of whose files is then held to the same rule."""
    place, _, rest = name.partition(":")
    root = {"working": working, "data": data_folder(settings)}.get(place)
    if root is None or not (path := inside(root, rest)).is_dir():
        return locate(name, working, settings)
    for file in universe_files(str(path)):
        if not file.name.isprintable():  # else JSON may not be able to hold it
            raise InputError(f"The name of {file.name!r} in {rest} cannot be shown. Rename it.")
        locate(f"{place}:{file.relative_to(root.resolve())}", working, settings)
    return _shortened(path, working)


def _shortened(path: Path, working: Path) -> str:
    short = str(path.relative_to(working) if path.is_relative_to(working) else path)
    return str(path) if short.startswith(("~", DEMO_PREFIX)) else short


def list_universes(working: Path, settings: Settings) -> list[dict[str, Any]]:
    """The folders just below the data and the working folder that hold several files of bars."""
    found: dict[Path, dict[str, Any]] = {}
    for place, root in (("data", data_folder(settings)), ("working", working)):
        for folder in islice(_entries_of(root), _MAX_LISTED):
            hidden = folder.name.startswith((".", "__"))
            if not hidden and _is_inside(root, folder):
                count = sum(1 for _ in _files_in(folder))
                entry = {"name": f"{place}:{folder.name}", "label": folder.name, "files": count}
                found.setdefault(folder.resolve(), entry)
    return [entry for entry in found.values() if entry["files"] > 1]


def list_files(working: Path, settings: Settings) -> list[dict[str, Any]]:
    folders = {"data": data_folder(settings), "working": working}
    if folders["data"].resolve() == working:
        del folders["working"]
    return [
        {"name": f"{place}:{path.name}", "label": path.name, "bytes": path.stat().st_size}
        for place, folder in folders.items()
        for path in islice(_files_in(folder), _MAX_LISTED)
    ]


def _files_in(folder: Path) -> Iterator[Path]:
    for path in _entries_of(folder):
        if is_data(path.name) and _is_inside(folder, path) and path.is_file():
            yield path


def _entries_of(folder: Path) -> list[Path]:
    """Those whose names JSON can hold."""
    readable = os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()
    return sorted(path for path in folder.iterdir() if path.name.isprintable()) if readable else []


def list_downloads(settings: Settings) -> dict[str, BarCache]:
    """By the name that `locate` takes."""
    caches = filter(_is_own, BarCache.all_in(data_folder(settings)))
    return {name_download(cache): cache for cache in caches}


def name_download(cache: BarCache) -> str:
    return f"data:{cache.file.relative_to(cache.data_dir).as_posix()}"


def stored_as(name: str, settings: Settings | None = None) -> BarCache | None:
    """The download that a series' name stands for, if it does."""
    is_stored = name.startswith("data:") and name.endswith("/bars.parquet")
    return list_downloads(settings or folders()).get(name) if is_stored else None


def check_ticker(settings: Settings) -> None:
    """Refuse the settings' ticker if its bars are a link to somewhere else."""
    for cache in BarCache.all_in(data_folder(settings)):
        if cache.ticker == settings.ticker and not _is_own(cache):
            raise InputError(
                f"{cache.folder} leads out of {cache.data_dir}, and the app reads nothing outside."
            )


def _is_own(cache: BarCache) -> bool:
    return all(_is_inside(cache.data_dir, path) for path in cache.folder.glob("*.parquet"))


def _is_inside(folder: Path, path: Path) -> bool:
    try:
        inside(folder, str(path.relative_to(folder)))
    except InputError:
        return False
    return True


def folders() -> Settings:
    """The settings, read only for their folders, so that a fault in another hides no run."""
    return read_settings({}, only=["runs_dir", "data_dir"])


def run_folder(name: str) -> Path:
    """By the path that the user would type. Refused if it, or a link in it, leads elsewhere."""
    return _checked(Path(folders().runs_dir).expanduser(), name)


def stored_run(name: str, member: int | None = None) -> RunRecord:
    """Its record alone, for which no code or bars are loaded."""
    return stored_member(read_run(run_folder(name)), member)


def checked_run(working: Path, name: str, command: str, member: int | None = None) -> RunRecord:
    """For work that loads its code or its bars."""
    _check_sources(working, run := stored_run(name, member), command)
    return run


def own_runs() -> list[dict[str, Any]]:
    """As `list_runs` gives them, but the newest first, and none that a link leads out to."""
    home, found = Path(folders().runs_dir).expanduser(), []
    for entry in home.iterdir() if home.is_dir() else ():
        with suppress(InputError):
            if not entry.name.startswith(".partial"):
                found.append(_checked(home, entry.name))
    return describe_runs(found, home)[::-1]


def open_own(working: Path, run: RunRecord, command: str) -> Solution:
    """As `open_solution`, once `_check_sources` allows it."""
    _check_sources(working, run, command)
    return open_solution(run.folder, run_sources(), member=run.member, scoring=command != "report")


def run_sources(strategy: Loaded | None = None) -> Sources:
    """The page gives a stored run nothing but the folder to which its ticker may have moved."""
    return Sources(strategy=strategy, options=DataOptions(data_dir=folders().data_dir))


def check_resumable(working: Path, name: str) -> None:
    """`_check_sources` for all that `resume` may load: the plan, and a finished run's record."""
    folder = run_folder(name)
    runs = []
    for read in (read_plan, read_run):
        with suppress(InputError):  # `resume` loads nothing by a damaged file, and mends it
            runs.append(read(folder))
    for run in runs or [read_run(folder)]:
        _check_sources(working, run, "resume")


def _check_sources(working: Path, run: RunRecord, command: str) -> None:
    """Refuse a run whose code or bars lie outside the app's folders.

    `command` does the same work on the command line, which has no such limit.
    """
    settings = folders()
    own = (working, settings.data_dir, settings.runs_dir)
    roots = [Path(folder).expanduser().resolve() for folder in own]
    member = ["--member", str(run.member)] if run.member else []
    secrets = (working / ENV_FILE).resolve()
    for path in _paths(run, settings.data_dir):
        if _within(path, roots) and path.resolve() == secrets:  # a reader's message quotes its file
            raise InputError(f"The run in {run.folder} names {path}, which holds the settings.")
        if not _within(path, roots) and _may_be_read(path, run):
            raise InputError(
                f"The run in {run.folder} needs {path}, and the app reads nothing outside its "
                "working, data and runs folders. Start it in a folder above that file, or use: "
                f"{command_line(command, str(run.folder), *member)}"
            )


def _checked(home: Path, name: str) -> Path:
    for path in (folder := inside(home, name)).rglob("*"):
        if path.is_symlink():
            inside(folder, str(path.relative_to(folder)))
    return home / name


def _paths(run: RunRecord, data_dir: str) -> Iterator[Path]:
    """All that reopening it reads. Each is yielded, and so judged, before it is looked into."""
    yield from map(Path, filter(None, map(file_of, (run.rules.spec, *run.objective_specs))))
    if "ticker" in run.data_options:
        store = Path(run.data_options.get("data_dir") or "")
        yield store
        for folder in (store, Path(data_dir)):
            yield from folder.glob("*/*/*.parquet")
    for spec in (run.data, *run.data_specs, *run.bars.others.values()):
        if spec is not None and not spec.startswith(DEMO_PREFIX):
            yield (path := Path(spec).expanduser())
            matches = glob.iglob(str(path), recursive=True)  # noqa: PTH207
            yield from path.glob("[!.]*") if path.is_dir() else map(Path, matches)


def _may_be_read(path: Path, run: RunRecord) -> bool:
    """Not if it is gone. For lost code the run's copy stands in, which imports from its folder."""
    place = str(path.parent if file_of(path.name) else path)
    return on_another_share(place, run.folder) or exists(place)


def _within(path: Path, roots: list[Path]) -> bool:
    """A foreign drive is judged by its spelling: on Windows, resolving a share contacts it."""
    try:
        path = path.expanduser()
        near = path.absolute().drive in {root.drive for root in roots}
        return near and any(map(path.resolve().is_relative_to, roots))
    except (OSError, ValueError, RuntimeError):
        return False
