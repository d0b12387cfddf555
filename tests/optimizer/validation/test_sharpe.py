"""The values that Bailey and López de Prado published."""

import math

import numpy as np
import pytest
from scipy import stats

from optimizer.validation.diagnostics.deflated_sharpe import (
    Moments,
    expected_maximum,
    minimum_track_record,
    moments_of,
    probabilistic_sharpe,
)


def test_the_probabilistic_sharpe_ratio():
    record = Moments(1.585 / math.sqrt(12), 24, -2.448, 10.164)
    assert probabilistic_sharpe(record) == pytest.approx(0.913234, abs=1e-6)


@pytest.mark.parametrize(("a_year", "years"), [(252, 2.73), (52, 2.83), (12, 3.24)])
def test_the_track_record_that_tells_a_ratio_of_two_from_one(a_year, years):
    needed = minimum_track_record(Moments(2 / math.sqrt(a_year), 0), 1 / math.sqrt(a_year))
    assert needed / a_year == pytest.approx(years, abs=0.005)


def test_skew_and_fat_tails_lengthen_the_track_record():
    record = Moments(2 / math.sqrt(12), 0, -0.72, 5.78)
    assert minimum_track_record(record, 1 / math.sqrt(12)) == pytest.approx(59.895, abs=5e-4)
    assert minimum_track_record(record, record.sharpe) == math.inf


def test_the_expected_maximum():
    assert expected_maximum(100) == pytest.approx(2.530603, abs=1e-6)
    assert expected_maximum(100, 0.5 / 250) == pytest.approx(0.1132, abs=5e-5)
    assert expected_maximum(1) == expected_maximum(1.01) == 0


@pytest.mark.parametrize(
    ("trials", "skew", "kurtosis", "published"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_the_deflated_sharpe_ratio(trials, skew, kurtosis, published):
    record = Moments(2.5 / math.sqrt(250), 1250, skew, kurtosis)
    found = probabilistic_sharpe(record, expected_maximum(trials, 0.5 / 250))
    assert found == pytest.approx(published, abs=5e-5)


def test_moments_have_the_raw_kurtosis():
    returns = np.random.default_rng(0).exponential(size=50) - 0.8
    sharpe = returns.mean() / returns.std(ddof=1)
    expected = sharpe, 50, stats.skew(returns), stats.kurtosis(returns, fisher=False)
    assert moments_of(returns) == pytest.approx(expected)
    assert moments_of(np.zeros(9)) is moments_of(np.full(9, 0.1)) is None
