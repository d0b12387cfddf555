"""Failures that a user can fix. They live in the first layer so that all can raise them."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from ohlcv.support.spelling import misspelt, squashed

_MOST_LISTED = 60


class EvobtError(Exception):
    """An expected failure. Its message gives the cause and the remedy."""


class InputError(EvobtError, ValueError):
    """Bad data, parameters, settings or strategy."""


class NoResultError(EvobtError):
    """The input was sound, but the work gave nothing that can be used."""


def by_each_name(remedies: Mapping[str, str]) -> dict[str, str]:
    """`meanings` for `suggest`, from a table whose keys each list names with spaces between."""
    return {squashed(name): text for names, text in remedies.items() for name in names.split()}


def suggest(
    name: str,
    known: Iterable[str],
    meanings: Mapping[str, str] | None = None,
    *,
    otherwise: str | None = None,
) -> str:
    """What to say of a wrong name: its remedy in `meanings`, or the known name that it is a slip
    for. Failing those it is `otherwise`, or the known names."""
    known = list(dict.fromkeys(known))
    meant = misspelt(name, known)
    is_same = meant is not None and squashed(meant) == squashed(name)
    if meanings and not is_same and squashed(name) in meanings:
        return meanings[squashed(name)]
    if meant is not None:
        return f"Did you mean {meant!r}?"
    if otherwise or not known:
        return otherwise or "There are none to choose from."
    if len(known) > _MOST_LISTED:
        some = sorted(get_close_matches(name[:60], known, n=8, cutoff=0))
        return f"Choose from {len(known):,} others, such as: {', '.join(some)}."
    return f"Choose from: {', '.join(known)}."
