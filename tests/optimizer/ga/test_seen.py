"""Digests tell candidates apart as their values would."""

from itertools import product

import numpy as np
import pytest

import evobt
from optimizer.ga import seen
from optimizer.ga.seen import Seen, digests_of


def test_a_dense_grid_of_small_numbers_has_no_two_digests_alike():
    grid = np.array(list(product(range(-3, 21), range(24), [0.25, 0.5, 1, 2, 4], range(40))))
    assert len(np.unique(digests_of(grid))) == len(grid)
    assert len(set(digests_of(np.array([[0.0, 1], [-0.0, 1]])))) == 1


def test_the_new_rows_are_the_first_of_each_that_a_set_lacks(monkeypatch):
    monkeypatch.setattr(seen, "_LEAST_MERGED", 7)
    random, known, expected = np.random.default_rng(0), Seen(), set()
    for size in [0, *random.integers(30, size=40)]:
        values = random.integers(12, size=(size, 2)).astype(float)
        firsts = {row: at for at, row in reversed(list(enumerate(map(tuple, values))))}
        rows = known.new_rows(digests_of(values))
        assert rows.tolist() == sorted(at for row, at in firsts.items() if row not in expected)
        known.add(digests_of(values[rows]))
        expected |= set(firsts)
        assert len(known) == len(expected)


@pytest.mark.parametrize("objective", ["sharpe", ["total_return", "max_drawdown"]])
def test_no_trial_repeats(objective):
    options = {"population": 16, "generations": 12, "seed": 3, "min_trades": 1}
    options |= {"objective": objective, "genes": {"fast": (5, 15), "slow": (30, 50)}}
    trials = evobt.optimize("ema_cross", evobt.load("demo:noise").iloc[:1500], **options).trials
    assert len(trials) == 192
    assert not trials.filter(like="param_").duplicated().any()
