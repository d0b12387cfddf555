"""A search that knows most of its candidates only by their digests is the same search."""

import pandas as pd
import pytest

import evobt
from optimizer.ga import trials


@pytest.fixture
def tight(monkeypatch):
    def tighten():
        monkeypatch.setattr(trials, "_WHOLE_KEYS", 7)

    return tighten


@pytest.mark.parametrize("objective", ["sharpe", ["total_return", "max_drawdown"]])
def test_the_trials_are_the_same_and_none_repeats(tight, objective):
    bars = evobt.load("demo:noise").iloc[:1500]
    options = {"population": 16, "generations": 12, "seed": 3, "min_trades": 1}
    options |= {"objective": objective, "genes": {"fast": (5, 15), "slow": (30, 50)}}
    held = evobt.optimize("ema_cross", bars, **options)
    tight()
    digested = evobt.optimize("ema_cross", bars, **options)
    pd.testing.assert_frame_equal(digested.trials, held.trials)
    pd.testing.assert_frame_equal(digested.history, held.history)
    assert not digested.trials.filter(like="param_").duplicated().any()


def test_old_keys_are_still_known(tight):
    tight()
    seen, keys = trials.Seen(), [str(number).encode() for number in range(200)]
    for start in range(0, 100, 4):
        seen.update(keys[start : start + 4])
    assert len(seen) == 100
    assert [key in seen for key in keys] == [True] * 100 + [False] * 100
