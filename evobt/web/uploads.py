"""Taking a file of bars from the page into the data folder, and out again."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from uuid import uuid4

from evobt.web.paths import inside, is_data
from ohlcv.readers.files import KINDS, MAX_BYTES, check_size
from ohlcv.support.errors import InputError

_CODE = re.compile(r"\.(py[cowd]?|pkl|pickle)(\.gz|\.zip)?$", re.IGNORECASE)
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # of Windows
_LONGEST_STEM = 50  # characters, which may take four bytes each


def store_upload(folder: Path, name: str, pieces: Iterable[bytes], *, replace: bool) -> Path:
    """The file appears only when it is whole. It takes a new name, unless it is to `replace`."""
    stem, suffix = _safe_name(name)
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".upload-{uuid4().hex}"
    try:
        with scratch.open("x+b") as file:
            for piece in pieces:
                check_size(file.tell() + len(piece), name, MAX_BYTES)
                file.write(piece)
            file.seek(0)
            start = file.read(2)
        if not start:
            raise InputError(f"{name} is empty. Export it again.")
        if _PICKLE.match(start):
            raise InputError(f"{name} is a pickle, which can run code. {KINDS}")
        path = folder / (stem + suffix) if replace else next(_reserve_name(folder, stem, suffix))
        return scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Free some space, or set DATA_DIR."
        ) from None
    finally:
        scratch.unlink(missing_ok=True)


def remove_upload(folder: Path, name: str) -> None:
    """Only a file of bars, and only one that lies in the folder itself."""
    if Path(name).name != name or not is_data(name) or not inside(folder, name).is_file():
        raise InputError(f"{name!r} is not a file of bars in {folder}, so it is not removed.")
    (folder / name).unlink()


def _safe_name(name: str) -> tuple[str, str]:
    base = re.split(r"[/\\]", name)[-1].strip()
    if _CODE.search(base):
        raise InputError(
            f"{name} can hold code, so the app takes no such upload. Put a strategy's file in "
            f"the working folder yourself. For bars: {KINDS}"
        )
    parts = re.fullmatch(r"(.*?)((?:\.[a-z]+)?\.(?:gz|zip)|\.[a-z]+)", base, re.I | re.DOTALL)
    if not parts or not is_data(f"bars{parts[2]}") or len(parts[2]) > 20:
        raise InputError(f"{name} is not a data file. {KINDS}")
    stem = re.sub(r"[^\w.-]+", "_", parts[1]).strip("._-")[:_LONGEST_STEM] or "bars"
    return f"_{stem}" if _DEVICES.match(stem) else stem, parts[2]


def _reserve_name(folder: Path, stem: str, suffix: str) -> Iterator[Path]:
    for number in count(1):
        path = folder / f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        yield path
