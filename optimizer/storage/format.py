"""The version of the stored format, and the JSON in which it is written and sealed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from ohlcv.support.errors import InputError
from ohlcv.support.files import shell_words

FORMAT = 2

# What may be raised by reading a document whose shape is taken on trust.
DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
)


class NewerFormatError(InputError):
    def __init__(self, path: Path, version: int) -> None:
        super().__init__(
            f"{path} has format {version}, and this evobt reads only up to {FORMAT}. Upgrade evobt."
        )


def written_now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def cause_of(error: Exception) -> str:
    """What is wrong with a document, from the error that reading it raised."""
    return f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")


def resume_command(folder: Path) -> str:
    return f"evobt resume {shell_words([str(folder)])}"


def damaged_result(path: Path, cause: str = "") -> InputError:
    """For a file that the search can write again."""
    fault = "missing" if not path.exists() else f"damaged: {cause}" if cause else "damaged"
    return InputError(f"{path} is {fault}. To write it again: {resume_command(path.parent)}")


def encode_json(document: object) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def seal(document: Mapping[str, Any]) -> bytes:
    """As JSON, with the format and a checksum."""
    whole = {"format": FORMAT, **document}
    return encode_json(whole | {"sha256": _checksum(whole)})


def unseal(path: Path) -> dict[str, Any]:
    """A ValueError if it is damaged."""
    document = decode_json(path.read_bytes(), path)
    if document.get("sha256") != _checksum({k: v for k, v in document.items() if k != "sha256"}):
        raise ValueError("its checksum is wrong")
    return document


def decode_json(content: bytes, path: Path) -> dict[str, Any]:
    """A ValueError unless it is a document of a format that this evobt reads."""
    document = json.loads(content)
    if not isinstance(document, dict) or "format" not in document:
        raise ValueError("it has no format")
    version = document["format"]
    if not isinstance(version, int) or isinstance(version, bool):
        raise ValueError(f"format cannot be {json.dumps(version)[:60]}")
    if version < 1:
        raise ValueError(f"there is no format {version}")
    if version > FORMAT:
        raise NewerFormatError(path, version)
    return document


def _checksum(document: Mapping[str, Any]) -> str:
    return sha256(json.dumps(document).encode()).hexdigest()
