"""The version of the stored format, and the JSON in which it is written, sealed and checked.

Whatever is wrong with a file is a `DamageError`, whose text is the cause alone. The caller adds
the file's name and the remedy.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ohlcv.support.errors import InputError
from ohlcv.support.files import shell_words

FORMAT = 2


class DamageError(InputError):
    """A stored file is missing, or is not what it should be."""


class NewerFormatError(InputError):
    def __init__(self, path: Path, version: int) -> None:
        super().__init__(
            f"{path} has format {version}, and this evobt reads only up to {FORMAT}. Upgrade evobt."
        )


class Record(BaseModel):
    """An object in a stored JSON file. Keys that it does not name are kept."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="allow", allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def parse(cls, document: object) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise DamageError(_explain(error, document)) from None

    @classmethod
    def read_if_valid(cls, path: Path) -> Self | None:
        with suppress(DamageError):
            return cls.parse(read_json(path))
        return None

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with only the keys that it was given."""
        return self.model_dump(by_alias=True, exclude_unset=True)


class _Versioned(Record):
    format: int


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamageError(getattr(error, "strerror", None) or str(error).rstrip(".")) from None


def read_document(path: Path) -> dict[str, Any]:
    """A JSON object of a format that this evobt reads."""
    document = read_json(path)
    version = _Versioned.parse(document if isinstance(document, dict) else {}).format
    if version < 1:
        raise DamageError(f"there is no format {version}")
    if version > FORMAT:
        raise NewerFormatError(path, version)
    return dict(document)


def encode_json(document: object) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def seal(document: Mapping[str, Any]) -> bytes:
    """As JSON, with the format and a checksum."""
    whole = {"format": FORMAT, **document}
    return encode_json(whole | {"sha256": _checksum(whole)})


def unseal(path: Path) -> dict[str, Any]:
    document = read_document(path)
    if document.get("sha256") != _checksum({k: v for k, v in document.items() if k != "sha256"}):
        raise DamageError("its checksum is wrong")
    return document


def written_now() -> str:
    return format_written(time.time())


def format_written(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


def resume_command(folder: Path) -> str:
    return f"evobt resume {shell_words([str(folder)])}"


def damaged_result(path: Path, cause: str = "") -> InputError:
    """For a file that the search can write again."""
    fault = "missing" if not path.exists() else f"damaged: {cause}" if cause else "damaged"
    return InputError(f"{path} is {fault}. To write it again: {resume_command(path.parent)}")


def _explain(error: ValidationError, document: Any) -> str:
    """The first of pydantic's errors, by the keys of the file."""
    fault, keys = error.errors()[0], []
    if fault["type"] == "missing":
        return f"it has no {'.'.join(map(str, fault['loc']))}"
    if fault["type"] == "value_error" and isinstance(fault["input"], dict):  # a model's own check
        return str(fault["ctx"]["error"]).rstrip(".")
    for key in fault["loc"]:  # which goes on to name the branches of a union
        if isinstance(document, dict) and key in document:
            keys.append(str(key))
            document = document[key]
    return f"{'.'.join(keys) or 'it'} cannot be {json.dumps(fault['input'], default=str)[:60]}"


def _checksum(document: Mapping[str, Any]) -> str:
    return sha256(json.dumps(document).encode()).hexdigest()
