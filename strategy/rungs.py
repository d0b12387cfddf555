"""`Add` and `Reduce`: the steps by which a side changes the size of its open position."""

from collections.abc import Sequence
from typing import ClassVar

from features.errors import user_error
from features.graph.expression import Expression, WindowUse
from features.graph.node import Node
from features.graph.tables import lift
from features.graph.tracing import note_site
from features.series import Number, Truth, as_condition, as_series, constant
from features.trade import Stop, for_side
from ohlcv.support import limits
from strategy.rules import Rung


class _Step:
    _keyword: ClassVar[str]  # of the side
    _amount: ClassVar[str]

    def __init__(self, amount: Number, when: Truth | None, **prices: Number | None) -> None:
        name = type(self).__name__
        given = {kind: price for kind, price in prices.items() if price is not None}
        if len(given) > 1:
            raise user_error(f"An {name} is one order. Give it a stop or a limit, not both.")
        self._kind = next(iter(given), "market")
        series = as_series(amount, f"The {self._amount} of {name}")
        if (number := constant(series)) is not None:
            self._check(number)
        self._parts: dict[str, Expression] = {"amount": series}
        for kind, price in given.items():
            self._parts["price"] = as_series(price, f"The {kind} of {name}")
        if when is not None:
            self._parts["when"] = as_condition(when, f"The when of {name}")

    def _check(self, amount: float) -> None:
        if not amount > 0:
            raise user_error(
                f"The {self._amount} of {type(self).__name__} must be above 0, on either side, but "
                f"it is {amount:g}, so it would never fill."
            )

    def _for_side(self, direction: int) -> Rung:
        nodes: dict[str, Node] = {
            name: for_side(lift(part._node, part._timeline, ()), direction)
            for name, part in self._parts.items()
        }
        for node in nodes.values():
            note_site(node, self._keyword)
        return Rung(self._keyword == "add", self._kind, **nodes)


class Add(_Step):
    """Buy `multiple` times the entry's units, at most once in a trade.

    At each close where `when` holds, it is an order for the next bar: at its `stop`, at its
    `limit`, or with neither at the market.
    """

    _keyword, _amount = "add", "multiple"

    def __init__(
        self,
        multiple: Number = 1,
        *,
        when: Truth | None = None,
        stop: Number | None = None,
        limit: Number | None = None,
    ) -> None:
        super().__init__(multiple, when, stop=stop, limit=limit)


class Reduce(_Step):
    """Sell `share` of all the units that the trade has bought, at most once in a trade.

    At each close where `when` holds, it is an order for the next bar: at its `limit`, or else at
    the market.
    """

    _keyword, _amount = "reduce", "share"

    def __init__(
        self, share: Number, *, when: Truth | None = None, limit: Number | None = None
    ) -> None:
        if isinstance(limit, Stop):
            raise user_error(
                "The limit of Reduce is given a stop, which would sell at once in each trade. To "
                "sell a part on a loss, write Reduce(0.5, when=trade.profit < -0.02)."
            )
        super().__init__(share, when, limit=limit)

    def _check(self, amount: float) -> None:
        super()._check(amount)
        if amount > 1:
            raise user_error(
                f"The share of Reduce is a fraction of the position, but it is {amount:g}. For "
                "half, write 0.5."
            )


def read_rungs(
    add: Add | Sequence[Add] | None, reduce: Reduce | Sequence[Reduce] | None, direction: int
) -> tuple[tuple[Rung, ...], frozenset[WindowUse]]:
    """A side's rungs, the adds first, and the windows that they ask for."""
    steps: list[_Step] = []
    for kind, given in ((Add, add), (Reduce, reduce)):
        listed = [] if given is None else list(given) if isinstance(given, Sequence) else [given]
        for step in listed:
            if not isinstance(step, kind):
                name = kind.__name__
                raise user_error(
                    f"{kind._keyword} takes {'an' if kind is Add else 'a'} {name} or a list of "
                    f"them, but it got {type(step).__name__}. Write it as in "
                    f"{kind._keyword}={name}(0.5, when=trade.profit > 0.02)."
                )
            steps.append(step)
    if len(steps) > limits.RUNGS:
        raise user_error(
            f"This side has {len(steps):,} adds and partial exits, and the limit is {limits.RUNGS}."
        )
    windows = (use for step in steps for part in step._parts.values() for use in part._windows)
    return tuple(step._for_side(direction) for step in steps), frozenset(windows)
