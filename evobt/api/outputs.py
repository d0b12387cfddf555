"""The check of a path that an operation is to write, made before the work."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from evobt.api.hints import spell
from ohlcv.support.errors import InputError
from optimizer.storage.verdicts import EQUITY, RECORD
from strategy.sources import COPY

_RUN_FILES = (
    "best.json",
    "run.json",
    "search.json",
    "front.json",
    "instruments.toml",
    "report.json",
    "history.csv",
    "trials.parquet",
    RECORD,
    EQUITY,
    "searches.jsonl",
    "validation_seeds.json",
)


def check_report(flag: str, name: str, keep: Iterable[Path] = ()) -> Path:
    """It may replace only a page, since a run names more files than its report reads."""
    path = check_output(flag, name, keep)
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"Cannot write {spell(flag)} {path}: it exists, and is no HTML file. Name another file."
        )
    return path


def check_output(flag: str, name: str, keep: Iterable[Path], out: str | None = None) -> Path:
    """Refuse a path that cannot be written, or that would replace one to `keep` or a run's file.

    `out` is a run's folder that will exist by then.
    """
    path = Path(name).expanduser()
    try:
        problem = _problem(path, list(keep), Path(out).expanduser() if out else None)
    except OSError as error:
        problem = error.strerror
    if problem:
        raise InputError(f"Cannot write {spell(flag)} {path}: {problem}. Name another file.")
    return path


def _problem(path: Path, inputs: list[Path], out: Path | None) -> str | None:
    folder = Path(os.path.realpath(path)).parent
    in_new_run = out is not None and same_path(folder, out)
    if str(path) == "-" or (path.exists() and not path.is_file()) or (out and same_path(path, out)):
        return "it is not a plain file"
    if any(same_path(path, kept) for kept in inputs if kept.exists()):
        return "this command reads that file"
    of_a_run = path.name.lower() in _RUN_FILES or path.name.lower().endswith(COPY)
    if of_a_run and (in_new_run or (folder / "run.json").exists()):
        return "that file belongs to a run"
    if path.exists():
        path.open("ab").close()
    if not in_new_run:
        if not folder.is_dir():
            return f"there is no folder {path.parent}"
        tempfile.TemporaryFile(dir=folder).close()
    return None


def same_path(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))
