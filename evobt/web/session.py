"""What the app holds for its one user: the folders that it may read, the choices, the tasks."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from evobt.web.tasks import Tasks
from ohlcv.support.errors import InputError

Part = TypeVar("Part")


class Workspace:
    """Its own folders are the working one, and the data and runs folders of the settings."""

    def __init__(self) -> None:
        self.folder = Path.cwd().resolve()
        self.tasks = Tasks()
        self._parts: dict[object, object] = {}
        self._closing = ExitStack()
        self._lock = threading.RLock()

    def part(self, kind: Callable[[Workspace], Part]) -> Part:
        """The one object of a kind, made when first needed, and closed with the app if it can."""
        with self._lock:
            if kind not in self._parts:
                part = self._parts[kind] = kind(self)
                self._closing.callback(getattr(part, "close", lambda: None))
            return self._parts[kind]  # type: ignore[return-value]

    def close(self) -> None:
        self.tasks.close()
        self._closing.close()


def inside(folder: Path, name: str) -> Path:
    """The path of something that the page named, refused unless it really lies in the folder."""
    root = folder.resolve()
    try:
        # Judged by its spelling first: on Windows, merely resolving a share's name contacts it.
        plain = not Path(name).anchor and ".." not in Path(name).parts
        if plain and root in (path := (root / name).resolve()).parents:
            return path
    except (OSError, ValueError, RuntimeError):
        pass
    raise InputError(f"{name!r} is not inside {folder}, and the app reads nothing outside it.")


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Space = Annotated[Workspace, Depends(_workspace)]
