"""From the keywords of a public function to the options that the layers below take.

Each function spells its keywords out, for editors and `help`, and names them as the fields here.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from backtest.costs import Costs
from optimizer import options
from optimizer.options import Acceleration, SearchOptions

Options = TypeVar("Options", Acceleration, SearchOptions)


def among(kind: type[Options], arguments: Mapping[str, Any]) -> Options:
    """From the arguments that are named as its fields. The other fields keep their defaults."""
    return kind(
        **{each.name: arguments[each.name] for each in fields(kind) if each.name in arguments}
    )


def costs_among(arguments: Mapping[str, Any]) -> Costs:
    """Every cost must be among them. Costs itself judges a None."""
    given: dict[str, Any] = {
        name: None if arguments[name] is None else options.number(name, arguments[name])
        for name in Costs().to_dict()
    }
    return Costs(**given)
