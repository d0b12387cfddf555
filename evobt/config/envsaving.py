"""Changing some values of a `.env` file, and not a byte of the rest."""

import io
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from evobt.config.textfile import encoding_of
from ohlcv.support.errors import InputError
from ohlcv.support.files import move_into_place

_MARK = "\ufeff"
_BARE = re.compile(r"[\w.,:/+@-]*", re.ASCII)
_SPECIAL = re.compile("[\"'$\u2018\u2019\u201c\u201d]|\\\\$")
# What stands before a value, the value, and the comment and line end after it.
_LINE = re.compile(
    r"""([^=]*=(?:[ \t]*(?![ \t#]))?)("[^"]*"|'[^']*'|.*?)((?:[ \t]+#[^\r\n]*)?\s*)""", re.DOTALL
)


def check_value(key: str, value: str) -> None:
    """Refuse what could end the line or name another variable. No message repeats the value."""
    if not value.isprintable() or _SPECIAL.search(value):
        raise InputError(
            f"{key} must be one line of plain text, with no quote, no $ and no \\ at its end. "
            "Type it again."
        )


def save_values(path: Path, values: Mapping[str, str]) -> None:
    """In one step, so a crash leaves the old file or the new. An empty value unsets its key."""
    for key, value in values.items():
        check_value(key, value)
    target = path.resolve()  # a link stays a link
    try:
        raw = target.read_bytes() if target.exists() else b""
        encoding = encoding_of(raw)
        text = _changed(raw.decode(encoding, "surrogateescape"), values)
        if (content := text.encode(encoding, "surrogateescape")) != raw:
            _replace(target, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Nothing was saved.") from None
    except UnicodeError:
        raise InputError(f"{path} has an encoding that will not do. Save it as UTF-8.") from None


def _changed(text: str, values: Mapping[str, str]) -> str:
    mark, text = (_MARK, text[1:]) if text.startswith(_MARK) else ("", text)
    pieces, absent = [], {key: value for key, value in values.items() if value}
    for binding in parse_stream(io.StringIO(text, newline="")):
        piece, key = binding.original.string, (binding.key or "").upper()
        if key in values and (line := _LINE.fullmatch(piece)):
            # Without quotes, a comment after an empty value could pass for the value.
            written = _written(values[key]) or ("''" if "#" in line[3] else "")
            piece = line[1] + written + line[3]
            absent.pop(key, None)
        pieces.append(piece)
    ending = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else os.linesep
    if absent and text and not text.endswith(("\r", "\n")):
        pieces.append(ending)
    pieces += [f"{key}={_written(value)}{ending}" for key, value in absent.items()]
    return mark + "".join(pieces)


def _written(value: str) -> str:
    return value if _BARE.fullmatch(value) else f"'{value}'"


def _replace(target: Path, content: bytes) -> None:
    """A new file is for its owner alone, since it may hold the key."""
    before = target.stat() if target.exists() else None
    if before and not os.access(target, os.W_OK):
        raise PermissionError(0, "it is read-only")
    handle, name = tempfile.mkstemp(prefix=f"{target.name}.", suffix=".tmp", dir=target.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if before:
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(draft, before.st_uid, before.st_gid)
            draft.chmod(before.st_mode)
        move_into_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)
