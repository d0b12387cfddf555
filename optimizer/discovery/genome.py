"""A discovery's candidates as rules: how they are spelled, drawn, changed and simplified.

A *genome* is a row of whole numbers: a test for each slot, with 0 for none, then the side, and then
an option for each exit. Its entry's tests are in order, so that one rule has one spelling.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from features.genes.constraints import Mask
from ohlcv.candles import Floats, Integers
from optimizer.discovery.template import EXITS, SIDE, SIDES, slot_genes, slots
from strategy.grammar import Test
from strategy.rules import Rules

# By how much a condition, and any other exit, must raise a score to earn its place.
CONDITION_GAIN, EXIT_GAIN = 0.15, 0.07

_MIRRORED = SIDES.index("mirrored")
_WITH_EXIT = {"max_bars": 0.97, "stop": 0.03, "target": 0.03, "trail": 0.03}  # of random rules
_WITH_EXIT_TEST = 0.03
_SINGLE = 0.6  # the chance that a random rule has only one condition
_USUAL_BARS = 4, 48  # of its time limit
# Mutations: a new test, another level or window, a test less, another side; and of the exits,
# a nearby time limit, any other value for one, and a test.
_MOVES = np.array([0.45, 0.14, 0.14, 0.02, 0.05, 0.14, 0.04, 0.02])
_ENTRY_MOVES = 5


class Rule(NamedTuple):
    """One candidate. Its tests are those of the long side, which a short side mirrors."""

    side: str
    entry: tuple[Test, ...]
    exit: Test | None
    exits: Mapping[str, float]  # of `EXITS`, those that it has


class Genomes:
    """Those of one template, within the ranges that its genes have been given."""

    def __init__(self, rules: Rules) -> None:
        assert rules.grammar
        self.grammar = grammar = rules.grammar
        self.entries = self.exit = grammar.conditions
        self.side = len(slots(grammar))
        columns = {name: column for column, name in enumerate(rules.domains)}
        plain = [SIDE, *(() if grammar.original else EXITS)]
        self._defaults = rules.defaults
        self._slots = np.array([[columns[n] for n in slot_genes(slot)] for slot in slots(grammar)])
        self._plain = [columns[name] for name in plain]
        domains = [rules.domains[name] for name in plain]
        self._options = [gene.spread(len(gene.options)).astype(np.int64) for gene in domains]
        self._exit_tests = not grammar.original and rules.genes[self._slots[-1, 0]].size > 1

        # By a test's number: its three genes, and its block. The first is none.
        numbers = {each.label: number for number, each in enumerate(grammar.measures, 1)}
        blocks = {each.name: number for number, each in enumerate(grammar.blocks, 1)}
        tests = grammar.tests
        genes = [(numbers[test.measure.label], not test.above, test.place) for test in tests]
        self._genes = np.array([(0, 0, 0), *genes], dtype=np.int64)
        self.blocks = np.array([0, *(blocks[test.measure.block.name] for test in tests)])
        self._directional = np.array([False, *(test.measure.block.directional for test in tests)])
        # A place below zero counts from the end, and the margin keeps any neighbour's apart.
        width = 4 * int(np.abs(self._genes[:, 2]).max()) + 3
        self._numbers = np.zeros((len(numbers) + 2, 2, width), np.int64)
        self._numbers[tuple(self._genes.T)] = np.arange(len(self._genes))
        # A first test is mostly of a rare event. One that is added must leave some trades.
        rarity = [(t.place if t.above else -t.place) / max(t.measure.places[-1], 1) for t in tests]
        self._first = _shares(self.blocks[1:], np.array(rarity), 0.4, 0.45)
        self._further = _shares(self.blocks[1:], np.array(rarity), 0.2, 0.35)

    def of(self, values: Floats) -> Integers:
        """Genes that spell no test give none."""
        genes = values[:, self._slots].astype(np.int64)
        tests = self._numbers[genes[..., 0], genes[..., 1], genes[..., 2]]
        return np.hstack([tests, values[:, self._plain].astype(np.int64)])

    def values(self, genomes: Integers) -> Floats:
        values = np.tile(self._defaults, (len(genomes), 1))
        values[:, self._slots] = self._genes[genomes[:, : self.side]]
        values[:, self._plain] = genomes[:, self.side :]
        return values

    def rule(self, individual: Floats) -> Rule | None:
        """None for genes that a user has set to what no search would try."""
        genome = self.of(individual[None])[0]
        if ((genome[: self.side] > 0) != (individual[self._slots[:, 0]] > 0)).any():
            return None
        tests = [self.grammar.tests[n - 1] if n else None for n in genome[: self.side].tolist()]
        exits = zip(EXITS.items(), genome[self.side + 1 :].tolist(), strict=False)
        return Rule(
            SIDES[genome[self.side]],
            tuple(test for test in tests[: self.entries] if test),
            None if self.grammar.original else tests[self.exit],
            {name: options[place] for (name, options), place in exits if place},
        )

    def sizes(self, genomes: Integers) -> Integers:
        """How many conditions each entry has."""
        return np.asarray(np.count_nonzero(genomes[:, : self.entries], axis=1))

    def hurdles(self, genomes: Integers) -> Floats:
        """By what factor each one's score must exceed that of a rule with no parts."""
        tests = np.count_nonzero(genomes[:, : self.side], axis=1)
        exits = np.count_nonzero(genomes[:, self.side + 1 :], axis=1)
        both = 1 + 1e-6 * (genomes[:, self.side] == _MIRRORED)  # so that an idle side loses a tie
        return np.asarray((1 + CONDITION_GAIN) ** tests * (1 + EXIT_GAIN) ** exits * both)

    def ideas(self, genomes: Integers) -> Integers:
        """A number that rules share if they differ only in windows, levels and exits."""
        entries = genomes[:, : self.entries]
        ideas = genomes[:, self.side].copy()
        for column in np.sort(2 * self.blocks[entries] + self._genes[entries, 1]).T:
            ideas = ideas * 1009 + column
        return ideas

    def tidied(self, genomes: Integers) -> Integers:
        """In their one spelling, and without those that are redundant or lack an exit."""
        genomes = genomes.copy()
        entries = genomes[:, : self.entries] = -np.sort(-genomes[:, : self.entries])
        ways = 2 * self._genes[entries, 0] + self._genes[entries, 1]
        sound: Mask = ~((ways[:, 1:] == ways[:, :-1]) & (entries[:, 1:] > 0)).any(axis=1)
        if self.grammar.original:  # with no filter, the side means nothing
            genomes[entries[:, 0] == 0, self.side] = self._defaults[self._plain[0]]
            return np.asarray(genomes[sound])
        # Both sides would want to enter at once, and neither would.
        sound &= (genomes[:, self.side] != _MIRRORED) | self._directional[entries].any(axis=1)
        if self._exit_tests or any(options.any() for options in self._options[1:]):
            sound &= (genomes[:, self.exit] > 0) | genomes[:, self.side + 1 :].any(axis=1)
        return np.asarray(genomes[sound])

    def drawn(self, count: int, draws: Generator) -> Integers:
        """Mostly short rules with a time limit, which show best what a condition is worth."""
        genomes = np.zeros((count, self.side + len(self._plain)), np.int64)
        sizes = np.minimum(draws.geometric(_SINGLE, (count, 1)), self.entries)
        tests = _drawn(self._further, (count, self.entries), draws)
        tests[:, 0] = _drawn(self._first, count, draws)
        genomes[:, : self.entries] = tests * (np.arange(self.entries) < sizes)
        if self._exit_tests:
            wanted = draws.random(count) < _WITH_EXIT_TEST
            genomes[:, self.exit] = _drawn(self._first, count, draws) * wanted
        genomes[:, self.side] = draws.choice(self._options[0], count)
        exits = zip(_WITH_EXIT.items(), self._options[1:], strict=False)
        for column, ((name, chance), options) in enumerate(exits, self.side + 1):
            values = np.take(EXITS[name], options)
            low, high = _USUAL_BARS if name == "max_bars" else (1, np.inf)
            usual = options[(low <= values) & (values <= high)]
            wanted = (draws.random(count) < chance) | (options[0] > 0)
            genomes[:, column] = draws.choice(usual if len(usual) else options, count) * wanted
        return self.tidied(genomes)

    def simplified(self, genome: Integers) -> Integers:
        """The rule without each of its parts in turn."""
        optional = [True] * self.side + [False, *(options[0] == 0 for options in self._options[1:])]
        parts = np.flatnonzero((genome > 0) & optional)
        simpler = np.tile(genome, (len(parts), 1))
        simpler[np.arange(len(parts)), parts] = 0
        if genome[self.side] == _MIRRORED:
            sides = np.tile(genome, (len(self._options[0]) - 1, 1))
            sides[:, self.side] = self._options[0][:-1]
            simpler = np.vstack([simpler, sides])
        return self.tidied(simpler)

    def mutated(self, parents: Integers, sigma: float, draws: Generator) -> Integers:
        """Each with one change. They are yet to be `tidied`."""
        children, count = parents.copy(), len(parents)
        sizes = self.sizes(parents)
        used = np.argsort(parents[:, : self.entries] == 0, axis=1, kind="stable")
        slot = used[np.arange(count), (draws.random(count) * sizes).astype(np.int64)]
        steps = np.ceil(np.abs(draws.normal(0, 10 * sigma, count))).astype(np.int64)
        steps *= draws.choice([-1, 1], count)
        chances = _MOVES[:_ENTRY_MOVES] if self.grammar.original else _MOVES
        moves = draws.choice(len(chances), count, p=chances / chances.sum())
        new, level, window, dropped, side, time, guard, leave = (
            np.flatnonzero(moves == move) for move in range(len(_MOVES))
        )

        # A new test takes a free slot more often than another test's.
        adds = (sizes[new] < self.entries) & (draws.random(len(new)) < 0.8)
        children[new, np.where(adds, used[new, -1], slot[new])] = _drawn(
            self._further, len(new), draws
        )
        for rows, gene in ((level, 2), (window, 0)):
            children[rows, slot[rows]] = self._beside(parents[rows, slot[rows]], gene, steps[rows])
        dropped = dropped[sizes[dropped] > 1]
        children[dropped, slot[dropped]] = 0
        children[side, self.side] = draws.choice(self._options[0], len(side))
        if self.grammar.original:
            return children
        options = self._options[1]
        places = options.searchsorted(parents[time, self.side + 1]) + steps[time]
        children[time, self.side + 1] = options[places.clip(0, len(options) - 1)]
        kinds = draws.integers(1, len(self._options), len(guard))
        for kind, options in enumerate(self._options[1:], 1):
            rows = guard[kinds == kind]
            children[rows, self.side + kind] = draws.choice(options, len(rows))
        if self._exit_tests:
            old = parents[leave, self.exit]
            near = self._beside(old, 2, steps[leave])
            keeps = (old > 0) & (draws.random(len(leave)) < 0.5)
            children[leave, self.exit] = np.where(
                keeps, near, _drawn(self._first, len(leave), draws)
            )
        return children

    def _beside(self, tests: Integers, gene: int, steps: Integers) -> Integers:
        """With another window or level, if the block has one so many steps away."""
        genes = self._genes[tests]
        genes[:, gene] += steps
        reach = self._numbers.shape[2] // 2
        measures = genes[:, 0].clip(0, len(self._numbers) - 1)
        found = self._numbers[measures, genes[:, 1], genes[:, 2].clip(-reach, reach)]
        return np.where(self.blocks[found] == self.blocks[tests], found, tests)


def _shares(blocks: Integers, rarity: Floats, usual: float, spread: float) -> Floats:
    """The tests' chances, added up. A block with many tests is drawn only a little more often."""
    weights = np.exp(-(((rarity - usual) / spread) ** 2) / 2)
    chances = weights / np.bincount(blocks, weights)[blocks] * np.bincount(blocks)[blocks] ** 0.3
    return np.asarray(chances.cumsum() / chances.sum())


def _drawn(shares: Floats, shape: int | tuple[int, int], draws: Generator) -> Integers:
    return 1 + shares[:-1].searchsorted(draws.random(shape))
