"""The stored runs that the app may open. A run names files, which the user did not pick here."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evobt.commands.inputs import guarding_load
from evobt.commands.shell import command_line
from evobt.reopening import reopen
from evobt.settings import ENV_FILE, Settings, read_settings
from evobt.web.workspace import Workspace, inside
from ohlcv.demo import DEMO_PREFIX
from ohlcv.errors import InputError
from optimizer.options import list_aims
from optimizer.store.catalog import describe_run
from optimizer.store.folder import PLAN
from optimizer.store.reading import StoredRun, read_plan, read_run
from optimizer.study import Study

_CODE = re.compile(r"(.+\.py)(?::\w*)?", re.IGNORECASE | re.DOTALL)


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
                found.append(describe_run(_checked(home, entry.name)))
    return sorted(filter(None, found), key=lambda r: (r["created"] or "", r["name"]), reverse=True)


def reopen_own(space: Workspace, run: StoredRun, instead: str) -> Study:
    """As `reopen`, once `check_sources` allows it."""
    check_sources(space, run, instead)
    with guarding_load(f"The strategy of {run.folder}"):
        return reopen(run.folder, data_dir=folders().data_dir, member=run.member)


def check_resumable(space: Workspace, name: str) -> None:
    """`check_sources` for all that `resume` may load: the plan, and a finished run's record."""
    folder = run_folder(name)
    for file, read in ((PLAN, read_plan), ("run.json", read_run)):
        if (folder / file).exists():
            check_sources(space, read(folder), "resume")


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
        if not _within(path, roots):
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
    record = run.record
    formula = record["formula"].get("spec") if isinstance(record.get("formula"), dict) else None
    code = [run.strategy, formula, record["settings"].get("objective"), record.get("objectives")]
    for spec in (spec for each in code for spec in list_aims(each)):
        if isinstance(spec, str) and (named := _CODE.fullmatch(spec)):
            yield Path(named[1])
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


def _within(path: Path, roots: list[Path]) -> bool:
    """A foreign drive is judged by its spelling: on Windows, resolving a share contacts it."""
    try:
        path = path.expanduser()
        near = path.absolute().drive in {root.drive for root in roots}
        return near and any(map(path.resolve().is_relative_to, roots))
    except (OSError, ValueError, RuntimeError):
        return False
