"""What series, conditions and an indicator's lines share, with a hint for each common misuse."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeAlias

from features.errors import Site, unknown_name, user_error
from features.graph.node import Node, reads_open_trade
from features.graph.tables import Timeline, common_timeline, lift
from features.graph.tracing import note_step
from features.other_names import FOR_SERIES
from ohlcv.support.errors import by_each_name

_OF_BARS = (
    *("true_range", "keltner", "donchian", "stochastic", "williams_r", "cci", "adx"),
    *("mfi", "obv", "vwap", "session_vwap", "supertrend", "sar", "heikin_ashi"),
    *("hl2", "hlc3", "ohlc4", "hlcc4", "cmf", "ichimoku", "pivot_levels", "resample"),
)
_HINTS = FOR_SERIES | by_each_name(
    {name: f"It needs whole bars: use bars.{name}." for name in _OF_BARS}
    | {"atr": "It needs whole bars: use bars.atr(n)."}
)


@dataclass(frozen=True)
class WindowUse:
    """A count of bars that a line asks for. It is checked once the genes' ranges are known."""

    length: Node
    least: int
    name: str
    site: Site | None


Parts: TypeAlias = tuple[Node, frozenset[WindowUse], Timeline]  # of an `Expression`

_NO_WINDOWS: frozenset[WindowUse] = frozenset()


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """A node, with the windows that were asked for on the way to it and the bars that it is on."""

    _node: Node
    _windows: frozenset[WindowUse] = frozenset()
    _timeline: Timeline = ()

    _member: ClassVar[str] = "indicator"  # what a message calls one of its methods
    _meanings: ClassVar[Mapping[str, str]] = _HINTS  # what people try who come from other tools

    __array_ufunc__ = None  # so that NumPy's numbers leave `np.float64(2) * series` to us

    def __post_init__(self) -> None:
        note_step(self._node)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._node.op}>"

    def __bool__(self) -> NoReturn:
        raise user_error(
            "A series or a parameter has no single truth value, so `and`, `or`, `not`, `if`, "
            "`min`, `max` and chains such as `a < b < c` cannot take one. Combine conditions with "
            "&, | and ~, each in parentheses: (a < b) & (b < c). To choose between values, use "
            "where(condition, a, b), minimum(a, b) or maximum(a, b)."
        )

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            raise unknown_name(self._member, name, dir(type(self)), self._meanings)

        def __getitem__(self, _):
            raise user_error("A series cannot be indexed. For its value n bars back, use .ago(n).")

        def __array__(self, *_, **__):
            raise user_error(
                "A series holds no data while the rules are built, so NumPy and pandas cannot take "
                "one. Use its own indicators, arithmetic and where(condition, a, b)."
            )

        def __call__(self, *_, **__):
            raise user_error(
                "A series or a parameter is not a function. Leave out the parentheses."
            )

        def __float__(self):
            raise user_error(
                "A series or a parameter has no single value while the rules are built, so it "
                "cannot become a Python number. Use it as it is: arithmetic works on it, and a "
                "window is rounded for you."
            )

        __int__ = __index__ = __float__


class Lines:
    """The named lines of an indicator, which also unpack in their order."""

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())

    def _which(self) -> str:
        *some, last = (f".{name}" for name in vars(self))
        return f"Say which: {', '.join(some)} or {last}."

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            raise unknown_name("line", name, vars(self), remedy=self._which())

        def _not_one_line(self, *_):
            raise user_error(f"This indicator has several lines. {self._which()}")

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _not_one_line
        __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _not_one_line
        __eq__ = __ne__ = __and__ = __or__ = __invert__ = __abs__ = _not_one_line
        __bool__ = __getitem__ = _not_one_line


class Namespace:
    """Series by name, as in `trade.profit`, with a hint for a name that it lacks."""

    _name: ClassVar[str]
    _meanings: ClassVar[Mapping[str, str]] = {}

    def __repr__(self) -> str:
        return f"<{self._name}>"

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            if hasattr(type(self), name):  # a property that failed: let its own error out
                return object.__getattribute__(self, name)
            kind = f"part of `{self._name}` called"
            raise unknown_name(kind, name, dir(type(self)), self._meanings)


def combine(*operands: Expression) -> tuple[list[Node], frozenset[WindowUse], Timeline]:
    """The operands' nodes on the same bars, with all their windows, and those bars."""
    nodes, windows, timelines = [], _NO_WINDOWS, []
    for operand in operands:
        nodes.append(operand._node)
        timelines.append(operand._timeline)
        windows = windows | operand._windows if windows else operand._windows
    if not any(timelines):
        return nodes, windows, ()
    pairs = list(zip(nodes, timelines, strict=True))
    timeline = common_timeline(own for node, own in pairs if node.varies)
    return [lift(node, own, timeline) for node, own in pairs], windows, timeline


def refuse_history(source: Expression, reader: str) -> None:
    """Refuse to let something that needs a whole series read what is only known bar by bar."""
    if source._node.reads_previous:
        raise user_error(
            f"{reader} needs a whole series, but a recursion's previous value is only known bar by "
            "bar. On it, use arithmetic, comparisons, where() and .ago(n), and apply any indicator "
            "to the result of recursive(). Values that read each other go in one recursive()."
        )
    refuse_trade(source, reader)


def refuse_trade(source: Expression, reader: str) -> None:
    """Refuse to let something that reads earlier bars stand above the open trade."""
    if source._node.reads_trade and not reads_open_trade(source._node):
        raise user_error(
            f"{reader} looks back over earlier bars, but `account` and `last_trade` have no "
            "history: they are known only at the current close. Work on the bars first, and "
            "combine the result with them bar by bar, as in (rsi < 30) & (account.drawdown < 0.1)."
        )
    if source._node.reads_trade:
        raise user_error(
            f"{reader} looks back over earlier bars, but `trade` has no history: it is known only "
            "at the current close of an open trade. Work on the bars first, and combine the "
            "result with `trade` bar by bar, as in bars.close.sma(20) > trade.entry_price. To "
            "remember, use trade.best or trade.at_signal(x)."
        )
