"""Errors in a strategy, reported at the user's own line."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify

_OWN_PACKAGES = (
    "features",
    "features.genes",
    "features.graph",
    "features.indicators",
    "strategy",
    "evobt",
)
_OUTERMOST = ("trace", "load_strategy")  # whoever called these is not the strategy
_STANDARD_LIBRARY = ("<frozen", traceback.__file__.removesuffix("traceback.py"))


@dataclass(frozen=True, order=True)
class Site:
    """A line of a strategy's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def explain(self, message: str) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f"{self}: {message}" + (f"\n    {code}" if code else "")

    def of_keyword(self, name: str) -> Site:
        """The line that gives an argument of the call that starts here, or else this one."""
        lines = linecache.getlines(self.file)[self.line - 1 :]
        for below, text in enumerate(lines):
            code = text.partition("#")[0]
            if below and code.strip() and _indent(text) <= _indent(lines[0]):
                break  # the call has ended
            if re.search(rf"\b{name}\s*=(?!=)", code):
                return Site(self.file, self.line + below)
        return self


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def first_site(frames: Iterable[tuple[FrameType, int]]) -> Site | None:
    """The first of these frames, innermost first, that is the strategy's own code."""
    installed = None  # a strategy may itself come from an installed package
    for frame, line in frames:
        file = frame.f_code.co_filename
        if _is_own(frame):
            if frame.f_code.co_name in _OUTERMOST:
                break
        elif "site-packages" in file or "dist-packages" in file:
            installed = installed or Site(file, line)
        elif not file.startswith(_STANDARD_LIBRARY):
            return Site(file, line)
    return installed


def calling_site() -> Site | None:
    """The line of the strategy that is being run."""
    frame: FrameType | None = sys._getframe()
    # Our own frames are passed over first, because a line's number is slow to find.
    while frame and _is_own(frame) and frame.f_code.co_name not in _OUTERMOST:
        frame = frame.f_back
    return first_site(traceback.walk_stack(frame)) if frame else None


def _is_own(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") in _OWN_PACKAGES


class StrategyError(InputError):
    """An error in a strategy."""


class UnknownNameError(StrategyError, AttributeError):
    """A misspelt gene or indicator. As an AttributeError it leaves `hasattr` working."""


def user_error(message: str, site: Site | None = None) -> StrategyError:
    """An error at the given line, or else at the line of the strategy that is being run."""
    site = site or calling_site()
    return StrategyError(site.explain(message) if site else message)


def notify_at(site: Site | None, message: str) -> None:
    notify(f"{site}: {message}" if site else message)


@contextmanager
def at_users_line(remedy: str = "") -> Iterator[None]:
    """Report a bad argument, such as a misspelt duration, at the line of the strategy."""
    try:
        yield
    except InputError as error:
        raise user_error(f"{error} {remedy}".rstrip()) from None


def unknown_name(
    kind: str,
    name: str,
    known: Iterable[str],
    meanings: Mapping[str, str] | None = None,
    *,
    remedy: str | None = None,
) -> UnknownNameError:
    public = [other for other in known if not other.startswith("_")]
    remedy = remedy or suggest(name, public, meanings)
    error = UnknownNameError(*user_error(f"There is no {kind} {name!r}. {remedy}").args)
    error.obj = None  # once it is set, Python adds no guess of its own to a traceback
    return error
