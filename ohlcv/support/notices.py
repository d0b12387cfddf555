"""Things that a user should know, though the work goes on.

The library prints nothing. A notice goes to the `evobt` logger, which the command line shows, and
to whoever is collecting, so that a result can carry its own.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("evobt")
logger.addHandler(logging.NullHandler())
# Why the work takes long. That is no notice, since it says nothing about a result.
waiting = logger.getChild("waiting")

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


def notify(text: str) -> None:
    """Give a notice. Within one collection, the same words are given once."""
    if (withheld := _withheld.get()) is not None:
        withheld.append(text)
        return
    collectors = _collectors.get()
    if not any(text in notices for notices in collectors):
        logger.warning("%s", text)
    for notices in collectors:
        if text not in notices:
            notices.append(text)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather the notices that this thread gives inside the block."""
    notices: list[str] = []
    token = _collectors.set((*_collectors.get(), notices))
    try:
        yield notices
    finally:
        _collectors.reset(token)


@contextmanager
def withholding() -> Iterator[list[str]]:
    """Gather the block's notices and give none, so that the caller can reword them first."""
    notices: list[str] = []
    token = _withheld.set(notices)
    try:
        yield notices
    finally:
        _withheld.reset(token)
