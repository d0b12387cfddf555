"""Parameters as users give them: in a JSON file, or as `NAME=VALUE`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evobt.config.textfile import read_text
from ohlcv.support.errors import InputError


@dataclass(frozen=True)
class ParamsFile:
    path: Path
    document: Mapping[str, Any]

    @property
    def params(self) -> dict[str, object]:
        return dict(self.document["params"])


def read_params(name: str) -> ParamsFile:
    path = Path(name).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --params a JSON file, or give --run a run.")
    remedy = 'Give a run\'s best.json, or a file like {"params": {"window": 50}}.'
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}. {remedy}") from None
    if not isinstance(document, dict) or not isinstance(document.get("params"), dict):
        raise InputError(f'{path} has no "params" object. {remedy}')
    return ParamsFile(path, document)


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """The values stay text, which each gene reads in its own way."""
    values = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not name or not value:
            raise InputError(f"--set takes NAME=VALUE, as in --set window=50, not {assignment!r}.")
        values[name] = value
    return values
