"""A side's `size`, `risk` and `max_leverage` as one series: the fraction of equity to take."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

from features.errors import StrategyError, user_error
from features.graph.node import CLOSE
from features.graph.tables import lift
from features.graph.tracing import note_fraction
from features.series import Series, as_series, constant, maximum, minimum, select
from features.trade import on_entering
from strategy.rules import Side


def size_side(
    side: Side,
    *,
    size: Series | None = None,
    risk: Series | None = None,
    max_leverage: Series | None = None,
) -> Side:
    """The side with its `size`, if it says anything of that. docs/trading.md has the rules."""
    _check(side, size, risk, max_leverage)
    if risk is not None:
        note_fraction(risk._node, "risk", below=1)
        price = _expected_price(side)
        # A stop on the wrong side gives no size, whatever the sign of the risk.
        size = risk * price / maximum((price - _first_stop(side, price)) * side.direction, 0)
    if size is None and max_leverage is None:
        return side
    capped = minimum(1 if size is None else size, 1 if max_leverage is None else max_leverage)
    meant = risk is None and max_leverage is not None
    parts = {"size": capped, "wanted_size": None if meant else size, "risk": risk}
    parts |= {"given_size": size, "given_leverage": max_leverage}
    nodes: dict[str, Any] = {
        name: lift(part._node, part._timeline, ())
        for name, part in parts.items()
        if part is not None
    }
    return replace(side, **nodes)


def outermost(levels: Iterable[Series], direction: int) -> Series:
    """The highest (1) or the lowest (-1) of those levels that are present."""

    def of_two(a: Series, b: Series) -> Series:
        present = a <= a  # unknown where it is missing
        return select(b > a if direction > 0 else b < a, b, select(present, a, b))

    return reduce(of_two, levels)


def _expected_price(side: Side) -> Series:
    close = Series(CLOSE)
    further, nearer = (maximum, minimum) if side.direction > 0 else (minimum, maximum)
    if side.enter_stop:
        return further(Series(side.enter_stop), close)
    return nearer(Series(side.enter_limit), close) if side.enter_limit else close


def _first_stop(side: Side, price: Series) -> Series:
    """The stop that would be in force on entering at this price."""
    stops = []
    if side.stop:
        stops.append(Series(side.stop))
    if side.trail:
        stops.append(price - Series(side.trail) * side.direction)
    if side.moving_stop:
        stops.append(Series(on_entering(side.moving_stop, price._node)))
    if not stops:
        raise user_error(
            "risk is the fraction of equity that a stop would lose, but this side has no stop. "
            "Give it a stop, a trail or a moving_stop, or use size instead."
        )
    return outermost(stops, side.direction)


def _check(
    side: Side, size: Series | None, risk: Series | None, max_leverage: Series | None
) -> None:
    if size is not None and risk is not None:
        raise user_error("size and risk each set the size of a trade. Give only one of them.")
    units = Series(side.units) if side.units else None
    if units is not None and (size is not None or risk is not None):
        other = "size" if risk is None else "risk"
        raise user_error(f"units and {other} each set the size of a trade. Give only one of them.")
    given = {"units": units, "size": size, "risk": risk, "max_leverage": max_leverage}
    fixed = {
        name: number
        for name, part in given.items()
        if part is not None and (number := constant(part)) is not None
    }
    for name, number in fixed.items():
        if not number > 0:
            raise user_error(
                f"{name} must be above 0, on either side, but it is {number:g}, so nothing would "
                "ever trade."
            )
    if fixed.get("risk", 0) >= 1:
        raise user_error(
            f"risk is a fraction of equity, so {fixed['risk']:g} would lose all of it at the "
            "first stop. For 1%, write 0.01."
        )
    cap = constant(as_series(1) if max_leverage is None else max_leverage)
    if cap is not None and fixed.get("size", 0) > cap:
        raise user_error(
            f"size is a fraction of equity, and {fixed['size']:g} is above max_leverage, which is "
            f"{cap:g}. For half of the equity, write 0.5. To borrow, raise max_leverage."
        )


def idle_leverage(side: Side) -> StrategyError | None:
    """The error for a `max_leverage` that borrows nothing, unless this is a portfolio."""
    cap = side.given_leverage and constant(Series(side.given_leverage))
    needs_more = side.given_size or side.units or any(rung.adds for rung in side.rungs)
    if needs_more or not isinstance(cap, float) or cap <= 1:
        return None
    return user_error(
        "max_leverage only caps the size, which is 1 unless the side says otherwise. To "
        f"borrow, add size={cap:g}, or a risk."
    )
