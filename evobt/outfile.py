"""A file that the user asked for, written whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ohlcv.support.errors import InputError
from ohlcv.support.files import move_into_place


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that then takes the path's place. It keeps the suffix, which pandas reads."""
    target = path.resolve()
    scratch = target.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        move_into_place(scratch, target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or name another file."
        ) from None
    finally:
        with suppress(OSError):
            scratch.unlink()
