"""The numbers of a candidate that can be moved, as a trader knows them.

A discovery's genes are places in lists, where a level of 4 may be an RSI of 66.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from features.genes.domain import Domain, Param
from ohlcv.candles import Floats
from optimizer.discovery.template import EXITS, SIDE, exit_name, slot_genes, slots
from strategy.grammar import Test
from strategy.rules import Rules


class Tunable(NamedTuple):
    name: str
    gene: Domain  # with only the values that mean something
    decode: Callable[[float], Param]
    sign: int = 1  # turns these values into the searched gene's, which a short side mirrors


def tunable(rules: Rules, individual: Floats) -> list[Tunable]:
    """Each gene, or of a discovery the levels and the exits that the candidate has."""
    if not (grammar := rules.grammar):
        return [Tunable(gene.name, gene, gene.decode) for gene in rules.genes]
    values, params, found = rules.values_of(individual), rules.decode(individual), []
    for slot, direction, level in map(slot_genes, slots(grammar)):
        if values[slot]:
            measure = grammar.measures[int(values[slot]) - 1]
            test = Test(measure, params[direction] == "above", int(values[level]))
            found.append(_level(rules.domains[level], test, short=params[SIDE] == "short"))
    exits = [rules.domains[name] for name in EXITS if not grammar.original and values[name]]
    return [*found, *(Tunable(exit_name(gene.name), gene, gene.decode) for gene in exits)]


def _level(gene: Domain, test: Test, *, short: bool) -> Tunable:
    """The gene reaches as far as any block's levels do, and so beyond most blocks' own."""
    shown, places = test.mirrored if short else test, test.measure.places
    return Tunable(
        str(shown),
        replace(gene, low=places[0], high=places[-1]),
        lambda place: shown._replace(place=int(place)).level,
        1 if shown == test else -1,
    )
