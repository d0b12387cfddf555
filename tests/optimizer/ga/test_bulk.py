"""What is done on whole arrays gives, to the bit, what DEAP and each gene give one by one."""

import math
import random

import numpy as np
import pytest

from backtest.metrics import _growth_rate
from features.genes.domain import Domain
from optimizer.ga import operators
from optimizer.ga.operators import Operators, drawing_from
from optimizer.ga.space import Space
from optimizer.options import SearchOptions

GENES = (
    Domain("real", -0.3, 0.7, 0.0),
    Domain("whole", 3, 90, 5, whole=True),
    Domain("choice", 0, 2, 0, whole=True, options=("a", "b", "c")),
    Domain("log", 0.01, 70.0, 1.0, log=True),
    Domain("stepped", 0.1, 2.1, 0.1, step=0.25),
    Domain("fine", 0.0, 10.0, 0.1, step=0.001),
    Domain("pinned", 4.5, 4.5, 4.5),
    Domain("some", 0, 3, 0, whole=True, options=(1, 2, 3, 4), kept=(0, 2, 3)),
)


@pytest.mark.parametrize(("population", "count", "size"), [(1, 2, 3), (64, 301, 1), (700, 900, 4)])
def test_crossing_in_bulk_is_deaps_and_leaves_the_same_random_state(
    monkeypatch, population, count, size
):
    parents = np.random.default_rng(count).uniform(-0.2, 1.2, (population, len(GENES))).clip(0, 1)
    breeder, found = Operators(Space(GENES), SearchOptions(tournament_size=size)), []
    for many in (math.inf, 0):
        monkeypatch.setattr(operators, "_MANY_SELECTED", many)
        monkeypatch.setattr(operators, "_MANY_CROSSED", many)
        with drawing_from(source := random.Random(count)):
            children = breeder.crossed(parents, count)
        found.append((children.tobytes(), source.getstate()))
    assert found[0] == found[1]


def test_values_and_positions_are_each_genes_own():
    positions = np.random.default_rng(0).uniform(-0.1, 1.1, (2500, len(GENES))).clip(0, 1)
    values = Space(GENES).values(positions)
    back = Space(GENES).positions(values)
    for gene, given, found, returned in zip(GENES, positions.T, values.T, back.T, strict=True):
        assert found.tolist() == list(map(gene.from_unit, given.tolist()))
        assert returned.tolist() == list(map(gene.to_unit, found.tolist()))


def test_growth_rates_are_pythons_wherever_they_stand_in_a_batch():
    equity = np.append(np.random.default_rng(0).lognormal(0, 2, 5000), 0)
    assert _growth_rate(equity, 2.7).tolist() == [each ** (1 / 2.7) - 1 for each in equity.tolist()]
