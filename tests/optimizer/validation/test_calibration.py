"""The calibration is worth no more than its markets are what they claim to be."""

import numpy as np
import pytest

from benchmarks.calibration.__main__ import main
from benchmarks.calibration.cases import CASES, NO_EDGE, PLANTED, true_sharpe
from benchmarks.calibration.evidence import Budget, Evidence, Journal, examine
from benchmarks.calibration.markets import BARS_A_YEAR, Market
from benchmarks.calibration.simulated import format_share
from ohlcv.candles import PRICES

MARKETS = [name for name, case in CASES.items() if isinstance(case.market, Market)]


def returns_of(name, years=60):
    close = CASES[name].simulate(1, years)[""].columns["close"]
    return close[1:] / close[:-1] - 1


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("name", MARKETS)
def test_bars_are_sound_and_repeatable(name):
    candles = CASES[name].simulate(1)[""]
    open_, high, low, close = (candles.columns[each] for each in PRICES)
    assert ((high >= np.maximum(open_, close)) & (np.minimum(open_, close) >= low)).all()
    assert candles.fingerprint == CASES[name].simulate(1)[""].fingerprint
    assert candles.fingerprint != CASES[name].simulate(2)[""].fingerprint


@pytest.mark.parametrize("name", [name for name in NO_EDGE if name in MARKETS])
def test_a_market_with_no_edge_is_fair_apart_from_its_drift(name):
    surprises = returns_of(name) - np.expm1(NO_EDGE[name].market.drift / BARS_A_YEAR)
    for position in (1, np.sign(surprises[:-1])):
        gains = position * surprises[1:]
        assert abs(gains.mean()) < 3 * gains.std() / np.sqrt(len(gains))


def test_each_market_has_the_trait_that_it_is_named_for():
    plain, falls, jumps = map(returns_of, ("clustered", "falls", "jumps"))
    assert np.mean(plain**4) / np.mean(plain**2) ** 2 > 6
    assert correlation(abs(plain[:-1]), abs(plain[1:])) > 0.1
    assert abs(correlation(np.sign(plain[:-1]), abs(plain[1:]))) < 0.01
    assert correlation(np.sign(falls[:-1]), abs(falls[1:])) < -0.02
    assert np.sum(jumps < -0.03) > 3 * np.sum(jumps > 0.03)
    assert returns_of("drift").mean() * BARS_A_YEAR == pytest.approx(0.8, abs=0.15)


def test_a_stop_fills_fairly_unless_the_price_jumps():
    def gain_of_stopping(market):
        bars = market.simulate(100_000, np.random.default_rng(1)).columns
        stop = 0.995 * bars["open"]
        saved = np.where(bars["low"] <= stop, (stop - bars["close"]) / bars["open"], 0)
        return saved.mean() / saved.std() * np.sqrt(len(saved))

    assert abs(gain_of_stopping(Market())) < 3
    assert gain_of_stopping(Market(jumps=50)) > 10


def test_the_planted_edge_is_as_large_as_its_name():
    assert true_sharpe(PLANTED["sharpe-3"], paths=6)[0] == pytest.approx(3, abs=0.3)


def test_the_interval_is_wilsons():
    assert format_share(5, 100) == "5% (2.2 to 11.2)"


def test_a_journal_goes_on_after_a_cut_and_gives_the_verdict_again(tmp_path):
    path, case = tmp_path / "journal.jsonl", PLANTED["sharpe-3"]
    path.write_text('{"key": "cut o')
    record = Journal(path).get(
        "one", lambda: examine(case.strategy, case.simulate(1, 6), case.costs, Budget(24, 2), 1)
    )
    again = Journal(path).get("one", lambda: pytest.fail("It was run again."))
    assert again == record
    assert Evidence.read(again).verdict.word == "edge"


def test_tables_alone_run_nothing(tmp_path, capsys):
    main(["--tables", "--journal", str(tmp_path / "journal.jsonl")])
    assert ": 0 of 2820 series" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [name for name in NO_EDGE if name not in MARKETS])
def test_what_has_fooled_a_verdict_does_not(name, monkeypatch):
    """Each of the first three got `edge` on one series in seven, and bad opens on all."""
    monkeypatch.setattr("optimizer.validation.permutation.CANDIDATES", 16)
    case = CASES[name]
    found = [
        Evidence.read(examine(case.strategy, case.simulate(seed), case.costs, Budget(8, 1), seed))
        for seed in range(6)
    ]
    assert "edge" not in {each.verdict.word for each in found}
    assert np.median([each.luck.p_value for each in found]) > 0.15
    if name == "bad-opens":
        assert all("fills at bad prints" in each.verdict.reasons[-1] for each in found)
