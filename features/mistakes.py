"""Mistakes in a strategy, reported at the user's own line."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from ohlcv.errors import InputError, suggest

_ROOT = Path(__file__).parent.parent
_MACHINERY = {_ROOT / "features", _ROOT / "strategy"}


@dataclass(frozen=True, order=True)
class Site:
    """A line of a strategy's source."""

    file: str
    line: int

    def explain(self, message: str) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f"{self.file}, line {self.line}: {message}" + (f"\n    {code}" if code else "")


def first_site(frames: Iterable[tuple[FrameType, int]]) -> Site | None:
    """The first of these frames that is not part of the machinery that builds a graph."""
    for frame, line in frames:
        file = frame.f_code.co_filename
        generated = frame.f_globals.get("__name__", "").partition(".")[0] in (
            "features",
            "strategy",
        )
        if Path(file).parent not in _MACHINERY and not (generated and file.startswith("<")):
            return Site(file, line)
    return None


def calling_site() -> Site | None:
    """The line of the strategy that is being run."""
    return first_site(traceback.walk_stack(sys._getframe()))


class StrategyError(InputError):
    """A mistake in a strategy."""


class UnknownNameError(StrategyError, AttributeError):
    """A misspelt gene or indicator. As an AttributeError it leaves `hasattr` working."""


def mistake(message: str, site: Site | None = None) -> StrategyError:
    """An error at the given line, or else at the line of the strategy that is being run."""
    site = site or calling_site()
    return StrategyError(site.explain(message) if site else message)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UnknownNameError:
    public = [candidate for candidate in known if not candidate.startswith("_")]
    return UnknownNameError(*mistake(f"There is no {kind} {name!r}. {suggest(name, public)}").args)
