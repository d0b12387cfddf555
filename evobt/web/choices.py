"""The page's latest choices, kept in the working folder for the next tab to start from.

They are the page's own JSON. No route reads them to decide anything.
"""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ohlcv.support.files import atomic_write, write_errors

FILE = ".evobt-app.json"

_lock = threading.Lock()


def read_choices(folder: Path) -> dict[str, Any]:
    path = folder / FILE
    with suppress(OSError, ValueError, RecursionError):
        if not path.is_symlink() and isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    return {}


def save_choices(folder: Path, changes: dict[str, Any]) -> None:
    """Only what has changed, so that one tab does not undo another's. None forgets a choice."""
    path = folder / FILE
    with _lock, write_errors(path, "Your choices last only as long as this tab."):
        merged = {key: v for key, v in (read_choices(folder) | changes).items() if v is not None}
        if path.is_symlink():
            path.unlink()
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(merged, indent=1), "ascii")
