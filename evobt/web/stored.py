"""The stored runs that the app may open. A run names files, which the user did not pick here."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evobt.api.hints import command_line
from evobt.api.runs import reopen
from evobt.cli.inputs import guarding_load
from evobt.config.settings import ENV_FILE, Settings, read_settings
from evobt.web.session import Workspace, inside
from ohlcv.demo import DEMO_PREFIX
from ohlcv.support.errors import InputError
from optimizer.storage.catalog import describe_runs
from optimizer.storage.paths import exists, on_another_share
from optimizer.storage.reading import StoredRun, read_plan, read_run
from optimizer.study import Study
from strategy.sources import file_of


def folders() -> Settings:
    """The settings, read only for their folders, so that a fault in another hides no run."""
    others = Settings.model_fields.keys() - {"runs_dir", "data_dir"}
    return read_settings({}, stored=dict.fromkeys(others))


def run_folder(name: str) -> Path:
    """By the path that the user would type. Refused if it, or a link in it, leads elsewhere."""
    return _checked(Path(folders().runs_dir).expanduser(), name)


def own_runs() -> list[dict[str, Any]]:
    """As `list_runs` gives them, but the newest first, and none that a link leads out to."""
    home, found = Path(folders().runs_dir).expanduser(), []
    for entry in home.iterdir() if home.is_dir() else ():
        with suppress(InputError):
            if not entry.name.startswith(".partial"):
                found.append(_checked(home, entry.name))
    return describe_runs(found, home)[::-1]


def reopen_own(space: Workspace, run: StoredRun, instead: str) -> Study:
    """As `reopen`, once `check_sources` allows it."""
    check_sources(space, run, instead)
    with guarding_load(f"The strategy of {run.folder}"):
        scoring = instead != "report"
        return reopen(run.folder, data_dir=folders().data_dir, member=run.member, scoring=scoring)


def check_resumable(space: Workspace, name: str) -> None:
    """`check_sources` for all that `resume` may load: the plan, and a finished run's record."""
    folder = run_folder(name)
    runs = []
    for read in (read_plan, read_run):
        with suppress(InputError):  # `resume` loads nothing by a damaged file, and mends it
            runs.append(read(folder))
    for run in runs or [read_run(folder)]:
        check_sources(space, run, "resume")


def check_sources(space: Workspace, run: StoredRun, instead: str) -> None:
    """Refuse a run whose code or bars lie outside the app's folders.

    `instead` is the command that does the same work, which has no such limit.
    """
    settings = folders()
    own = (space.folder, settings.data_dir, settings.runs_dir)
    roots = [Path(folder).expanduser().resolve() for folder in own]
    member = ["--member", str(run.member)] if run.member else []
    secrets = (space.folder / ENV_FILE).resolve()
    for path in _paths(run, settings.data_dir):
        if _within(path, roots) and path.resolve() == secrets:  # a reader's message quotes its file
            raise InputError(f"The run in {run.folder} names {path}, which holds the settings.")
        if not _within(path, roots) and _may_be_read(path, run):
            raise InputError(
                f"The run in {run.folder} needs {path}, and the app reads nothing outside its "
                "working, data and runs folders. Start it in a folder above that file, or use: "
                f"{command_line(instead, str(run.folder), *member)}"
            )


def _checked(home: Path, name: str) -> Path:
    for path in (folder := inside(home, name)).rglob("*"):
        if path.is_symlink():
            inside(folder, str(path.relative_to(folder)))
    return home / name


def _paths(run: StoredRun, data_dir: str) -> Iterator[Path]:
    """All that reopening it reads. Each is yielded, and so judged, before it is looked into."""
    yield from map(Path, filter(None, map(file_of, (run.strategy, *run.aim_specs))))
    if "ticker" in run.data_options:
        store = Path(run.data_options.get("data_dir") or "")
        yield store
        for folder in (store, Path(data_dir)):
            yield from folder.glob("*/*/*.parquet")
    for spec in (run.data, *(each.data for each in run.symbols.values()), *run.others.values()):
        if spec is not None and not spec.startswith(DEMO_PREFIX):
            yield (path := Path(spec).expanduser())
            matches = glob.iglob(str(path), recursive=True)  # noqa: PTH207
            yield from path.glob("[!.]*") if path.is_dir() else map(Path, matches)


def _may_be_read(path: Path, run: StoredRun) -> bool:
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
