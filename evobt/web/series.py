"""The bars that the page may choose from, and the names by which it knows them.

A name is a built-in series such as `demo:edge`, or `working:FILE` or `data:FILE` for a file in
that folder. Downloads go by ticker instead.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from evobt.config.settings import ENV_FILE, Settings
from evobt.web.session import inside
from ohlcv.demo import DEMO_PREFIX
from ohlcv.download.cache import Shelf
from ohlcv.readers.files import KINDS
from ohlcv.support.errors import InputError

SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".json", ".jsonl"),
    *(".parquet", ".feather", ".arrow", ".xlsx", ".gz", ".zip"),
)
_MOST_LISTED = 500  # of each folder


def data_folder(settings: Settings) -> Path:
    return Path(settings.data_dir).expanduser()


def is_data(name: str) -> bool:
    """A reader's message quotes the file, so `.env` and its like must never pass for bars."""
    return name.lower().endswith(SUFFIXES) and not name.startswith((".", "~$"))


def locate(name: str, working: Path, settings: Settings) -> str:
    """What `--data` would be given for this name."""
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
        raise InputError(f"There is no file {rest} in {folders[place]}. Choose another.")
    short = str(path.relative_to(working) if path.is_relative_to(working) else path)
    return str(path) if short.startswith(("~", DEMO_PREFIX)) else short


def list_files(working: Path, settings: Settings) -> list[dict[str, Any]]:
    folders = {"data": data_folder(settings), "working": working}
    if folders["data"].resolve() == working:
        del folders["working"]
    return [
        {"name": f"{place}:{path.name}", "label": path.name, "bytes": path.stat().st_size}
        for place, folder in folders.items()
        for path in islice(_files_in(folder), _MOST_LISTED)
    ]


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if os.access(folder, os.R_OK) and folder.is_dir() else ():
        spelled = path.name.isprintable()  # else JSON may not be able to hold it
        if spelled and is_data(path.name) and _is_inside(folder, path) and path.is_file():
            yield path


def list_shelves(settings: Settings) -> list[Shelf]:
    return [shelf for shelf in Shelf.all_in(data_folder(settings)) if _is_own(shelf)]


def check_shelves(settings: Settings) -> None:
    """Refuse the settings' ticker if its bars are a link to somewhere else."""
    for shelf in Shelf.all_in(data_folder(settings)):
        if shelf.ticker == settings.ticker and not _is_own(shelf):
            raise InputError(
                f"{shelf.folder} leads out of {shelf.data_dir}, and the app reads nothing outside."
            )


def _is_own(shelf: Shelf) -> bool:
    return all(_is_inside(shelf.data_dir, path) for path in shelf.folder.glob("*.parquet"))


def _is_inside(folder: Path, path: Path) -> bool:
    try:
        inside(folder, str(path.relative_to(folder)))
    except InputError:
        return False
    return True
