"""`Strategy`, and the one run of its rules that turns it into a graph."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from features.bars import Bars
from features.genes import Gene
from features.mistakes import Site, StrategyError, first_site, mistake, unknown_name
from features.series import Expression
from ohlcv.errors import EvobtError, suggest
from strategy.rules import Rules
from strategy.sides import Position


class Strategy:
    """Subclass this: declare genes in the class body, and write `rules`."""

    def rules(self, bars: Bars) -> Position | tuple[Position, ...]:
        """A `Long`, a `Short` or one of each. It runs once, and builds a graph."""
        raise StrategyError(
            f"{type(self).__name__} has no rules. Give it a method `def rules(self, bars):` that "
            "returns a Long, a Short or one of each."
        )

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("__"):
                raise AttributeError(name)
            raise unknown_name("gene", name, declared_genes(type(self)))


def declared_genes(strategy: type[Strategy]) -> dict[str, Gene[Expression]]:
    """The genes in the order of their declaration. A subclass may replace one, or fix it."""
    attributes: dict[str, object] = {}
    for ancestor in reversed(strategy.__mro__):
        attributes.update(vars(ancestor))
    return {name: value for name, value in attributes.items() if isinstance(value, Gene)}


def trace(strategy: type[Strategy], bar_length: int) -> Rules:
    """Run the strategy's rules, for bars of this length."""
    genes = declared_genes(strategy)
    with blaming_user():
        instance = strategy.__new__(strategy)
        vars(instance).update({name: gene.expression(name) for name, gene in genes.items()})
        strategy.__init__(instance)
        returned = instance.rules(Bars())
    positions = _positions(strategy, returned)
    windows = {use for position in positions for use in position._windows}
    rules = Rules(
        strategy.__name__,
        tuple(gene.domain(name, bar_length) for name, gene in genes.items()),
        tuple(position._side for position in positions),
        tuple(sorted(windows, key=lambda use: (use.site or Site("", 0), use.length.digest))),
    )
    # A duration that is too short for these bars is no fault of the strategy, and a backtest may
    # use a longer one, so those windows wait until the values in use are known.
    timed = {gene.name for gene in rules.genes if gene.bar_length}
    rules.check_windows(use for use in rules.windows if timed.isdisjoint(use.length.genes))
    return rules


@contextmanager
def blaming_user() -> Iterator[None]:
    """Turn whatever a user's code raises into one message that names the line."""
    try:
        yield
    except EvobtError:
        raise
    except SyntaxError as error:
        site = Site(error.filename or "?", error.lineno or 1)
        raise mistake(f"{type(error).__name__}: {error.msg}.", site) from error
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        mine = [frame for frame in frames if not _is_library(frame[0].f_code.co_filename)]
        message = f"{type(error).__name__}: {error}"
        if keyword := re.search(r"Position\.__init__\(\) got an unexpected .* '(\w+)'", message):
            known = list(inspect.signature(Position).parameters)
            message = f"Long and Short have no {keyword[1]!r}. {suggest(keyword[1], known)}"
        site_found = first_site(reversed(mine)) or first_site(reversed(frames))
        raise mistake(message, site_found) from error


def _is_library(file: str) -> bool:
    return "site-packages" in file or file.startswith(("<frozen", _STANDARD_LIBRARY))


_STANDARD_LIBRARY = inspect.getfile(traceback).removesuffix("traceback.py")


def _positions(strategy: type[Strategy], returned: object) -> list[Position]:
    listed = list(returned) if isinstance(returned, tuple | list) else [returned]
    positions = [item for item in listed if isinstance(item, Position)]
    if listed and len({position._direction for position in positions}) == len(listed):
        return sorted(positions, key=lambda position: -position._direction)
    code = inspect.unwrap(strategy.rules).__code__
    got = ", ".join("None" if item is None else type(item).__name__ for item in listed)
    raise mistake(
        f"rules must return a Long, a Short or one of each, but it returned {got or 'nothing'}. "
        "End it with `return Long(enter=...)`, and join several entries on one side with |.",
        Site(code.co_filename, code.co_firstlineno),
    )
