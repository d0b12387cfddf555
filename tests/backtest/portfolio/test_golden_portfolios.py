"""The recorded backtests of one account."""

import json

import pandas as pd
import pytest

import evobt


def assert_same(rows, expected, capital):
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        for name, value in wanted.items():
            near = 1e-9 * capital if name == "profit" else 1e-8
            same = value if isinstance(value, str) else pytest.approx(value, rel=1e-8, abs=near)
            assert row[name] == same, (name, wanted)


GOLDEN = """basket-coins basket-stocks cautious-euro pair-coins rotation-coins rotation-stocks
rsi2-stocks safety-orders-coins safety-orders-one scale-out-one scale-out-stocks
turtle-gold-and-euro turtle-stocks"""


@pytest.mark.parametrize("name", GOLDEN.split())
def test_a_golden_account_is_reproduced(shared, name):
    folder = shared / "golden-account"
    golden = json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
    strategy = str(folder / golden["strategy"])
    data = {symbol: shared / "data" / file for symbol, file in golden["data"].items()}
    options = {"start": golden["from"], "end": golden["to"], **golden["options"]}
    result = evobt.backtest(strategy, data, params=golden["params"], **options)

    printed = result.to_dict()
    if result.max_positions is None:  # one symbol's rows do not name it
        for row in (*printed["fills"], *printed["trades"]):
            (row["symbol"],) = data
    else:
        total = result.contributions["contribution"].sum()
        assert total == pytest.approx(result.metrics["total_return"])
    assert_same(printed["fills"], golden["fills"], result.costs.capital)
    assert_same(printed["trades"], golden["trades"], result.costs.capital)
    assert_same([printed["metrics"]], [golden["metrics"]], 1)
    if "stocks" in name:  # where one starts late, and evaluate gives it the genes' longest warm-up
        return
    scored = evobt.evaluate(strategy, data, pd.DataFrame([golden["params"]]), **options)
    assert scored.iloc[0].to_dict() == result.metrics
