"""Failures that a user can fix. They live in the first layer so that all can raise them."""

from collections.abc import Iterable
from difflib import get_close_matches


class EvobtError(Exception):
    """An expected failure. Its message gives the cause and the remedy."""


class InputError(EvobtError, ValueError):
    """Bad data, parameters, settings or strategy."""


class NoResultError(EvobtError):
    """The input was sound, but the work gave nothing that can be used."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or else all of them."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    if not by_lower:
        return "There are none to choose from."
    return f"Choose from: {', '.join(by_lower.values())}."
