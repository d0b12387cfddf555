from datetime import UTC, datetime, timedelta, timezone

import pytest

from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_duration, format_instant, parse_duration, to_instant

SECOND = 1_000_000_000


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("30s", 30),
        ("15m", 900),
        ("15min", 900),
        (" 4 Hours ", 14_400),
        ("1h30min", 5_400),
        ("0.1h", 360),
        ("7d", 604_800),
        ("2w", 1_209_600),
        (timedelta(days=1, seconds=1), 86_401),
    ],
)
def test_a_duration_is_whole_nanoseconds(written, seconds):
    assert parse_duration(written) == seconds * SECOND


@pytest.mark.parametrize(
    "written", ["", "15", "h", "0min", "-1h", "1M", "3 fortnights", "1h30", timedelta(0)]
)
def test_what_is_no_duration_above_zero_is_refused(written):
    with pytest.raises(InputError, match="not a duration above zero"):
        parse_duration(written)


@pytest.mark.parametrize("written", ["250ms", "90s", "75m", "84h", "3d", "2w"])
def test_a_duration_is_written_in_the_largest_unit_that_divides_it(written):
    assert format_duration(parse_duration(written)) == written


def test_a_datetime_is_read_in_its_zone_or_else_as_utc():
    instant = 1_733_850_000 * SECOND
    assert to_instant(datetime(2024, 12, 10, 17, tzinfo=UTC)) == instant
    assert to_instant(datetime(2024, 12, 10, 17)) == instant
    assert to_instant(datetime(2024, 12, 10, 12, tzinfo=timezone(timedelta(hours=-5)))) == instant


@pytest.mark.parametrize(
    ("instant", "written"),
    [
        (1_733_850_000 * SECOND, "2024-12-10T17:00:00Z"),
        (-SECOND, "1969-12-31T23:59:59Z"),
        (SECOND // 4, "1970-01-01T00:00:00.250000Z"),
    ],
)
def test_an_instant_is_written_in_utc(instant, written):
    assert format_instant(instant) == written
