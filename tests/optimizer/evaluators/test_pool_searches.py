"""A search cannot tell how many workers it has."""

from unittest.mock import Mock

import pandas as pd
import pytest

import evobt
from backtest.engines.base import share_features
from optimizer.evaluators.pool import evaluator, process


@pytest.mark.parametrize(("engine", "pools"), [("numba", (2, 3)), ("torch", (2,))])
def test_any_count_of_workers_gives_the_same_history_and_winner(shared, engine, pools, monkeypatch):
    bars = evobt.load(shared / "data" / "ADAUSDT-15m.csv.gz").iloc[-6000:]
    options = {"population": 24, "generations": 4, "seed": 3, "min_trades": 1, "device": "cpu"}

    def search(workers):
        return evobt.optimize("seller_exhaustion", bars, engine=engine, workers=workers, **options)

    with monkeypatch.context() as patch:
        patch.setattr(process, "get_context", lambda _: pytest.fail("one worker needs no process"))
        alone = search(1)
    assert alone.history["median"].nunique() > 1
    for workers in pools:
        monkeypatch.setattr(evaluator, "share_features", sharing := Mock(wraps=share_features))
        pooled = search(workers)
        sharing.assert_called_once()
        assert [report["engine"] for report in pooled.worker_reports] == [engine] * workers
        assert pooled.params == alone.params
        pd.testing.assert_frame_equal(pooled.history, alone.history, check_exact=True)
        pd.testing.assert_frame_equal(pooled.trials, alone.trials, check_exact=True)
