"""The monitor's rule, on returns whose truth is known."""

import json
from functools import cache

import numpy as np
import pytest

from ohlcv.timeframes import DAY, HOUR, YEAR, format_instant
from optimizer.monitoring.ranges import expect_ranges, follow
from optimizer.monitoring.status import Turn, figure_table, judge
from optimizer.monitoring.track_record import TrackRecord
from optimizer.plots import monitor_chart
from optimizer.storage.schema import EvidenceRecord
from optimizer.validation.verdict import sharpe_error, shrunk

BAR, END = 6 * HOUR, 20_000 * DAY
A_YEAR = YEAR / BAR


@pytest.fixture(autouse=True)
def _fewer_futures(monkeypatch):
    monkeypatch.setattr("optimizer.monitoring.ranges._FUTURES", 500)


def record(days, sharpe, seed=0, *, start=END, volatility=0.2, every=8, shocks=None):
    """With fat tails, and a trade every so many bars."""
    count = 4 * days
    draws = np.random.default_rng(seed).standard_t(5, count) * 0.6**0.5
    draws = draws if shocks is None else shocks
    returns = volatility * (sharpe / A_YEAR + draws / A_YEAR**0.5)
    times = start + BAR * np.arange(1, count + 1)
    return TrackRecord(start, times, returns, times[every - 1 :: every], BAR)


@cache
def trained(volatility=0.2):
    return record(730, 6, start=END - 730 * DAY, volatility=volatility)


def status(traded, sharpe=3.0, years=4.0, verdict="edge", then=()):
    known = {"source": "walk-forward", "trades": 99, "run": "", "verdict": verdict}
    evidence = EvidenceRecord.parse(known | {"sharpe": sharpe, "years": years})
    return judge([Turn(trained(), traded), *then], evidence)


def steady(days, sharpe, **options):
    return record(days, sharpe, shocks=np.zeros(4 * days), **options)


def test_days_keep_the_extremes_of_every_bar():
    own = record(200, 0, volatility=0.8)
    equity, course = np.cumprod(1 + own.returns), follow(own.by_day())
    drawdown = 1 - equity / np.maximum.accumulate(equity.clip(min=1))
    assert np.exp(course.level) == pytest.approx(equity[3::4])
    assert -np.expm1(-course.max_drawdown) == pytest.approx(np.maximum.accumulate(drawdown)[3::4])
    assert np.exp(course.lowest.min()) == pytest.approx(equity.min())
    assert course.trades[[0, 1, -1]].tolist() == [0, 1, 100]


def test_daily_bars_are_a_day_each_when_the_clocks_change():
    times = END + np.array([24, 49, 73, 144]) * HOUR
    own = TrackRecord(END, times, np.full(4, 0.01), times[:1], DAY)
    assert (own.by_day().change > 0).tolist() == [True, True, True, False, False, True]


def test_a_year_of_looks_at_every_bar_seldom_raises_a_false_alarm():
    """The evidence is 1.2 years of the same returns, and only the lucky half of it is traded."""
    luck = np.abs(np.random.default_rng(1).normal(size=5)) / 1.2**0.5
    alarms = []
    for number, measured in enumerate(1.5 + luck):
        limits = expect_ranges([(0, trained())], shrunk(measured, 1.2), sharpe_error(1.2), 1).limits
        for seed in range(20):
            course = follow(record(365, 1.5, [number, seed]).by_day())
            alarms.append(np.any([*limits.crossed(course).values()]))
    assert np.mean(alarms) <= 0.05


def test_the_stated_power_is_how_often_a_dead_edge_is_noticed():
    sure, unsure = (expect_ranges([(0, trained())], 4, error, 365) for error in (0.3, 2))
    dead = (follow(record(365, 0, seed).by_day()) for seed in range(60))
    noticed = np.mean([np.any([*sure.limits.crossed(course).values()]) for course in dead])
    assert noticed == pytest.approx(sure.power, abs=0.12)
    assert unsure.power < 0.25 < 0.7 < sure.power
    assert (unsure.limits.level < sure.limits.level).all()


def test_the_range_follows_the_evidence_and_not_the_flattering_training_bars():
    found = status(steady(365, 3))
    change = found.figures["total_return"]
    assert found.expected_sharpe == pytest.approx(3 * (1 - 1 / 36))
    assert np.log1p(change.expected) == pytest.approx(0.2 * found.expected_sharpe - 0.02, abs=0.04)
    assert change.broken_below < change.low < change.value < change.high
    assert (found.status, found.broken_at, found.days) == ("on track", None, 365)
    assert found.figures["trades"].value == 182


@pytest.mark.parametrize(
    ("traded", "word", "words"),
    [
        (steady(0, 3), "too early to say", "No bar has closed"),
        (steady(10, 3), "too early to say", "5 of the 10 trades"),
        (steady(30, -0.5), "too early to say", "losing money"),
        (steady(90, -1), "too early to say", "return is below the expected range"),
        (steady(200, -2), "broken", "its return had fallen"),
        (steady(200, 3, every=200), "broken", "trades in place of about"),
        (steady(200, 3, every=1), "broken", "trades in place of about"),
    ],
)
def test_each_status_says_why(traded, word, words):
    found = status(traded)
    assert (found.status, words in found.reasons[0]) == (word, True)
    json.dumps([monitor_chart(found), figure_table(found)], allow_nan=False)


def test_a_crash_inside_a_day_stays_broken_into_later_years():
    shocks = np.zeros(4 * 400)
    shocks[[801, 802]] = -90, 170  # half is lost, and made good on the next bar
    traded = record(400, 3, shocks=shocks)
    before, at, later = (status(traded.between(END, END + n * BAR)) for n in (801, 802, 1600))
    assert (before.status, at.status, later.status) == ("on track", "broken", "broken")
    assert later.broken_at == format_instant(END + 201 * DAY)
    assert "return had fallen to -26.4%" in later.reasons[0]
    limits = [each.history["total_return", "broken_below"].iloc[1:200] for each in (before, later)]
    assert limits[0].tolist() == limits[1].tolist()


def test_a_deep_drawdown_is_broken_after_any_gain():
    shocks = np.zeros(4 * 100)
    shocks[[10, 300]] = 400, -100
    found = status(record(100, 3, shocks=shocks))
    assert found.figures["total_return"].value > 0.5
    assert (found.status, "drawdown had reached 52.3%" in found.reasons[0]) == ("broken", True)


def test_ruin_is_broken():
    traded = steady(5, 0)
    traded.returns[3] = -1
    assert status(traded).figures["total_return"].value == pytest.approx(-1)
    assert status(traded).status == "broken"


def test_each_refit_has_the_range_of_its_own_winner():
    wild = record(200, 3, 5, start=END + 30 * DAY, volatility=1.0)
    assert status(steady(30, 3), then=[Turn(trained(), wild)]).status == "broken"
    assert status(steady(30, 3), then=[Turn(trained(1.0), wild)]).status != "broken"


def test_keeping_to_bad_evidence_is_no_recommendation():
    said = " ".join(status(steady(60, 0), sharpe=-1.0, verdict="no edge").reasons)
    assert "promises no profit" in said
    assert "The verdict was no edge" in said
