"""The user's own names for series, and identifiers that are safe in generated code."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, count
from types import FrameType

from features.bars import Bars
from features.genes.categorical import Chosen
from features.graph.expression import Expression, Lines
from features.graph.node import Node
from features.graph.tables import lift
from ohlcv.candles import COLUMNS
from ohlcv.support.notices import withholding
from strategy.loader import Loaded, trace_for

_LONGEST = 40


def users_names(strategy: Loaded, bar_length: int) -> list[tuple[str, Node]]:
    """The variables of the rules, and then those of the functions that they call."""
    found: list[tuple[int, str, Node]] = []
    depth = 0

    def watch(frame: FrameType, event: str, _: object) -> None:
        nonlocal depth
        if event in ("call", "return") and _is_users(frame):
            depth += 1 if event == "call" else -1
            for name, value in frame.f_locals.items() if event == "return" else ():
                found.extend((depth, *each) for each in _series_in(name, value))

    earlier = sys.getprofile()
    sys.setprofile(watch)
    try:
        with withholding():  # the rules have given their notices once
            trace_for(strategy, bar_length)
    finally:
        sys.setprofile(earlier if callable(earlier) else None)
    return [(name, node) for _, name, node in sorted(found, key=lambda each: each[0])]


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__package__") or frame.f_globals.get("__name__"))
    top = package.partition(".")[0]
    ours = top in ("features", "strategy", "ohlcv", "evobt") and package != "strategy.builtin"
    return not (ours or top in sys.stdlib_module_names or top == "numpy")


def _series_in(name: str, value: object) -> Iterator[tuple[str, Node]]:
    if isinstance(value, Expression) and not isinstance(value, Chosen):
        if not value._node.reads_previous:
            yield name, lift(value._node, value._timeline, ())
    elif isinstance(value, Lines):
        for line, series in vars(value).items():
            yield from _series_in(f"{name}_{line}", series)
    elif isinstance(value, Bars):
        for column in COLUMNS:
            yield from _series_in(f"{name}_{column}", value.column(column))
    elif isinstance(value, dict):
        for key, series in value.items():
            if isinstance(series, Expression):
                yield from _series_in(str(key), series)


def identifier(text: str, otherwise: str = "value") -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:_LONGEST].rstrip("_")
    return f"{otherwise}_{name}" if name[:1].isdigit() else name or otherwise


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


class Names:
    """Hands out each identifier once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    def new(self, wanted: str, kind: str = "") -> str:
        """`kind` is what to add to the name if that is taken, before a number is."""
        name = identifier(wanted)
        described = [f"{name}_{kind}"] if kind and not name.endswith(kind) else []
        options = chain([name], described, (f"{name}_{n}" for n in count(2)))
        self.taken.add(name := next(each for each in options if each not in self.taken))
        return name
