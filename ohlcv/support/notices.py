"""Things that a user should know, though the work goes on.

The library prints nothing. A notice goes to the `evobt` logger, which the command line shows, and
to whoever is collecting, so that a result can carry its own.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

logger = logging.getLogger("evobt")
logger.addHandler(logging.NullHandler())
# Why the work takes long. That is no notice, since it says nothing about a result.
waiting = logger.getChild("waiting")

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)

_FEW = 3  # symbols, which keep their own notices, and which a group names
# What two notices of one kind may differ in: counts that only some give, numbers and dates,
# lists of those, the price at fault, and plurals.
_TALLIES = re.compile(r" (Others like it: [\d,]+|In all, [\d,]+ bars are missing)\.")
_DETAILS = re.compile(r"[-+]?\d[-+\d.,:%e ]*(UTC|and more)?|\b(open|high|low|close)\b|s\b| ")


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


def notify_grouped(
    said: Mapping[str, Sequence[str]],
    sources: Mapping[str, str] | None = None,
    *,
    what: str = "symbols",
) -> None:
    """Give the notices that were withheld for each symbol, those of one kind as one.

    `said` has every symbol, also those with no notice. `sources` has what else a symbol's notices
    may call it, such as its file. Three symbols or fewer keep their notices as they are.
    """
    if len(said) <= _FEW:
        for texts in said.values():
            for text in texts:
                notify(text)
        return
    kinds: dict[str, dict[str, list[str]]] = {}
    for name, texts in said.items():
        for text in texts:
            kind = _kind_of(text, name, (sources or {}).get(name, ""))
            kinds.setdefault(kind, {}).setdefault(name, []).append(text)
    for group in kinds.values():
        first, examples = next(iter(group.items()))
        alike = len(group) == len(said) and all(texts == examples for texts in group.values())
        counted = f"{len(group):,} of {len(said):,} {what} ({name_some(list(group))})"
        lead = "" if alike or len(group) == 1 else f"{counted} have a notice like {first}'s: "
        for text in dict.fromkeys(examples):
            notify(lead + text)


@contextmanager
def grouping(sources: Mapping[str, str]) -> Iterator[Callable[[str], AbstractContextManager[None]]]:
    """For work on each of these symbols. What is said inside `with about(name)` is grouped."""
    said: dict[str, list[str]] = {name: [] for name in sources}

    @contextmanager
    def about(name: str) -> Iterator[None]:
        with withholding() as notices:
            try:
                yield
            finally:
                said[name] += notices

    try:
        yield about if len(said) > _FEW else lambda name: nullcontext()
    finally:
        notify_grouped(said, sources)


def name_some(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - _FEW:,} more" if len(names) > _FEW else ""
    return ", ".join(names[:_FEW]) + more


def _kind_of(text: str, name: str, source: str) -> str:
    for own in filter(None, (source, name)):
        text = re.sub(rf"(?<!\w){re.escape(own)}(?!\w)", "", text)
    return _DETAILS.sub("", _TALLIES.sub("", text))
