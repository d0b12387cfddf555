"""A stock that splits between two fetches: its series stays whole, and at one price scale."""

import json
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import evobt
from ohlcv.download import cache, provider
from ohlcv.download.lookup import stored_bars
from ohlcv.support import files
from tests.conftest import ROOT
from tests.ohlcv.download.fetching import AAPL, FORBIDDEN, cli, server, waits, weekdays  # noqa: F401
from tests.ohlcv.download.providers import Reply, ms, price

# ruff: noqa: F811

FOLDER = Path("data/polygon/AAPL-1d")
OLD = weekdays("2024-01-02", "2024-02-29")
ALL = weekdays("2024-01-02", "2024-03-29")
EXTEND = f"{AAPL} --from 2024-03-01 --to 2024-03-29"
OUTAGE = Reply(b"<html>", 502)


@pytest.fixture(autouse=True)
def split(cli, server):
    """Two months are stored, and then the stock splits. The next fetch first compares prices.

    Its requests 2 to 6 bring the stored bars again, and the later ones the new month.
    """
    server.stamps, server.page = ALL, 10
    cli(f"{AAPL} --from 2024-01-01 --to 2024-02-29")
    server.scale = 0.25
    server.requests.clear()


def closes(**options):
    bars = stored_bars("data", "AAPL", "1d", **options)
    return dict(zip(cache.instants(bars) // 10**6, bars.close, strict=True))


def prices(stamps, scale=1.0):
    return {stamp: price(stamp) * scale for stamp in stamps}


def from_request(number, fault):
    return dict.fromkeys(range(number, 99), fault)


def test_all_is_downloaded_again_and_the_old_bars_are_kept(cli):
    result = json.loads(cli(f"{EXTEND} --json").out)
    assert "after a split" in result["notices"][0]
    assert result["new_bars"] == len(ALL)
    assert closes(start=ms("2024-01-01") * 10**6) == prices(ALL, 0.25)
    assert list(pd.read_parquet(FOLDER / "superseded-1.parquet").close) == [*prices(OLD).values()]
    assert not (FOLDER / "replacement").exists()


@pytest.mark.parametrize("number", [1, 2, 4, 6])
@pytest.mark.parametrize(("fault", "status"), [(FORBIDDEN, 2), (OUTAGE, 1)], ids=["403", "502"])
def test_a_failure_leaves_the_stored_series_whole(cli, server, number, fault, status):
    server.faults = from_request(number, fault)
    assert f"HTTP {fault.status}" in cli(EXTEND, status).err
    assert closes() == prices(OLD)
    server.faults = {}
    cli(EXTEND)
    assert closes() == prices(ALL, 0.25)


def test_a_failure_among_the_new_dates_leaves_the_renewed_series(cli, server):
    server.faults = from_request(7, OUTAGE)
    cli(EXTEND, 1)
    assert closes() == prices(OLD, 0.25)


def test_after_ctrl_c_it_goes_on_from_where_it_was(cli, server, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(provider, "sleep", interrupt)
    server.faults = {4: OUTAGE}
    cli(EXTEND, 130)
    assert closes() == prices(OLD)
    assert json.loads(cli(f"{EXTEND} --json").out)["new_bars"] == len(ALL) - 20
    assert closes() == prices(ALL, 0.25)


def test_it_goes_on_across_a_weekend(cli, server):
    server.page, server.faults = 9, from_request(3, OUTAGE)  # the first page ends on a Friday
    cli(EXTEND, 1)
    server.faults = {}
    cli(EXTEND)
    assert closes() == prices(ALL, 0.25)


def test_the_series_shows_while_the_provider_hangs_and_after_a_kill(cli, server):
    hanging, killed = threading.Event(), threading.Event()
    server.faults = {4: lambda reply: hanging.set() or (killed.wait(60) and reply)}
    with subprocess.Popen([sys.executable, ROOT / "cli.py", *shlex.split(EXTEND)]) as fetch:
        try:
            assert hanging.wait(60)
            assert closes() == prices(OLD)
        finally:
            fetch.kill()
    killed.set()
    assert closes() == prices(OLD)
    assert json.loads(cli(f"{EXTEND} --json").out)["new_bars"] == len(ALL) - 20
    assert closes() == prices(ALL, 0.25)


def test_a_second_split_discards_the_unfinished_replacement(cli, server):
    server.faults = from_request(4, OUTAGE)
    cli(EXTEND, 1)
    server.faults, server.scale = {}, 0.125
    cli(EXTEND)
    assert closes() == prices(ALL, 0.125)


def test_a_full_disk_at_the_last_step_leaves_the_stored_series(cli, monkeypatch):
    move = files.move_into_place

    def refuse_the_series(draft, target):
        if target.name == "bars.parquet":
            raise OSError(28, "No space left on device")
        move(draft, target)

    monkeypatch.setattr(files, "move_into_place", refuse_the_series)
    assert "No space" in cli(EXTEND, 2).err
    assert closes() == prices(OLD)


@pytest.mark.parametrize(
    ("first", "named"),
    [
        ("2024-01-03", "from 2024-01-02 to 2024-01-02"),  # short enough to pass for a holiday
        ("2024-02-01", "from 2024-01-02 to 2024-01-31"),
        ("2024-03-01", "from 2024-02-23 to 2024-02-29"),  # so no price can be compared
    ],
)
def test_bars_that_the_plan_no_longer_serves_are_named_and_kept(cli, server, first, named):
    server.stamps = weekdays(first, "2024-03-29")
    err = " ".join(cli(EXTEND, 2).err.split())
    assert named in err
    assert f"rename {FOLDER / 'bars.parquet'}" in err
    assert closes() == prices(OLD)

    kept = (FOLDER / "bars.parquet").rename(FOLDER / "before.parquet")
    cli(f"{AAPL} --from {first} --to 2024-03-29")
    assert closes() == prices(server.stamps, 0.25)
    assert list(evobt.load(kept).close) == [*prices(OLD).values()]


def test_a_bar_that_the_provider_has_dropped_is_named(cli, server):
    server.stamps = [stamp for stamp in ALL if stamp != ms("2024-01-17")]
    notices = json.loads(cli(f"{EXTEND} --json").out)["notices"]
    assert "dropped 1 of the old bars, from 2024-01-17 to 2024-01-17" in notices[1]
    assert closes() == prices(server.stamps, 0.25)


def test_a_correction_of_the_newest_bar_is_no_split(cli, server):
    def corrected(reply):
        reply.body["results"][-1] |= dict.fromkeys("ohlc", 1.0)
        return reply

    server.scale, server.faults = 1.0, {1: corrected}
    assert "split" not in cli(EXTEND).err
    assert closes() == prices(ALL)


def test_ranges_that_lie_apart_are_all_renewed(cli, server):
    server.scale = 1.0
    cli(f"{AAPL} --from 2024-03-25 --to 2024-03-29")
    server.scale = 0.25
    cli(f"{AAPL} --from 2024-03-01 --to 2024-03-05")
    held = cache.BarCache.all_in(Path("data"))[0].read()
    stamps = weekdays("2024-01-02", "2024-03-05") + weekdays("2024-03-25", "2024-03-29")
    assert list(held.bars.close) == [*prices(stamps, 0.25).values()]
    assert len(held.covered) == 2
