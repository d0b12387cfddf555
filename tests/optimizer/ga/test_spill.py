"""A search that has left most of its trials to a file is the same search."""

import tempfile

import numpy as np
import pandas as pd
import pytest

import evobt
from optimizer.ga import spill
from optimizer.ga.trials import Batch


@pytest.fixture
def tight(monkeypatch):
    def tighten():
        monkeypatch.setattr(spill, "_HELD_BYTES", 1)
        monkeypatch.setattr(spill, "_HELD_KEYS", 7)

    return tighten


@pytest.mark.parametrize("objective", ["sharpe", ["total_return", "max_drawdown"]])
def test_the_trials_are_the_same_and_none_repeats(tight, objective):
    bars = evobt.load("demo:noise").iloc[:1500]
    options = {"population": 16, "generations": 12, "seed": 3, "min_trades": 1}
    options |= {"objective": objective, "genes": {"fast": (5, 15), "slow": (30, 50)}}
    held = evobt.optimize("ema_cross", bars, **options)
    tight()
    shelved = evobt.optimize("ema_cross", bars, **options)
    pd.testing.assert_frame_equal(shelved.trials, held.trials)
    pd.testing.assert_frame_equal(shelved.history, held.history)
    assert not shelved.trials.filter(like="param_").duplicated().any()


@pytest.mark.parametrize("has_room", [True, False])
def test_only_the_last_batch_stays_in_memory_if_the_disk_has_room(tight, monkeypatch, has_room):
    tight()
    if not has_room:
        monkeypatch.setattr(tempfile, "tempdir", "absent")
    random = np.random.default_rng(0)
    batches = [Batch(*map(random.random, [(n, 2), (2, n, 3), n])) for n in (3, 1, 5, 2)]
    shelf = spill.Shelf(Batch)
    for batch in batches:
        shelf.append(batch)
        np.testing.assert_equal(shelf[0], batches[0])
    np.testing.assert_equal(shelf[1:], batches[1:])
    assert [a is b for a, b in zip(shelf, batches, strict=True)] == [not has_room] * 3 + [True]


def test_old_keys_are_still_known(tight):
    tight()
    seen, keys = spill.Seen(), [str(number).encode() for number in range(200)]
    for start in range(0, 100, 4):
        seen.update(keys[start : start + 4])
    assert len(seen) == 100
    assert [key in seen for key in keys] == [True] * 100 + [False] * 100
