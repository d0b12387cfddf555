"""The app's search against the command's, and the Strategy screen's routes."""

import json
import subprocess
import sys
import time

import pandas as pd
import pytest

import evobt
from evobt.api.repeat import repeat_words
from optimizer.storage.schema import read_run
from tests.evobt.web.serving import CLI, RefusedError

SMALL = {"population": "16", "seed": "5", "min_trades": "1"}
LOUD = """\
from pathlib import Path
from strategy.builtin import EmaCross

Path("was_run").touch()

class Mine(EmaCross):
    \"""My own <b>cross</b>.\"""
"""


def settle(app, *states):
    """The search, once it waits for an order or is over."""
    deadline = time.monotonic() + 120
    while (search := app.get("search/state"))["state"] not in (states or ("paused",)):
        assert search["state"] != "failed", search["error"]
        assert time.monotonic() < deadline, search
        time.sleep(0.05)
    return search


def order(app, name, *states):
    app.post(f"search/orders/{name}")
    return settle(app, *states)


def begin(app, strategy="ema_cross", **asked):
    app.post("strategy/pick", {"name": strategy})
    app.post("strategy/edit")
    app.post("search/initialize", SMALL | asked)
    return app.folder / "runs" / settle(app)["name"]


def trials(folder):
    return pd.read_parquet(folder / "trials.parquet")


def unbroken(generations):
    return evobt.optimize("ema_cross", population=16, seed=5, min_trades=1, generations=generations)


def test_listing_runs_no_file_and_picking_does(app):
    (app.folder / "was_run").unlink(missing_ok=True)
    (app.folder / "mine.py").write_text(LOUD)
    (app.folder / "script.py").write_text("print('no strategy')")
    listed = app.get("strategy/choices")["files"]
    assert listed == [{"name": "mine.py", "summary": "My own <b>cross</b>."}]
    assert not (app.folder / "was_run").exists()
    app.post("strategy/pick", {"name": "mine.py"})
    assert app.post("strategy/load")["name"] == "Mine"
    assert (app.folder / "was_run").exists()


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("strategy/pick", {"name": "../other.py"}, "is not inside"),
        ("strategy/edit", {"genes": {"fast": "30..10"}}, "runs from 30 down to 10. Swap them"),
        ("strategy/edit", {"values": {"fast": "soon"}}, "fast must be a whole number"),
        ("search/initialize", {"population": "many"}, "Population must be a whole number"),
        ("search/initialize", {"population": "100001"}, "from 2 to 100,000"),
        ("strategy/edit", {"genes": {"slow": "50..2000000"}}, "the limit is 1,000,000"),
        ("search/initialize", {"objective": "sharpe,../aim.py:score"}, "is not inside"),
        ("search/resume", {"name": "../elsewhere"}, "is not inside"),
        ("search/orders/step", {}, "No search is under way"),
    ],
)
def test_mistakes_are_refused_in_the_command_lines_words(app, path, body, words):
    app.post("strategy/pick", {"name": "ema_cross"})
    with pytest.raises(RefusedError, match=words):
        app.post(path, body)


def test_the_hold_out_is_hidden_until_stop_and_the_command_repeats_the_run(app):
    folder = begin(app, generations="50", objective="sharpe,max_drawdown")
    assert order(app, "step")["snapshot"]["generation"] == 2
    for route in ("figures", "charts"):
        with pytest.raises(RefusedError, match=r"resume|running|under way"):
            app.get(f"result/{route}", run=folder.name)
    answers = [app.get(path) for path in ("search/state", "search/charts", "runs")]
    sent = json.dumps([*answers, app.get("result/run", run=folder.name)])

    assert not (folder / "report.html").exists()
    order(app, "stop", "finished")
    assert (folder / "report.html").exists()
    stored = json.loads((folder / "run.json").read_text())
    assert repr(stored["holdout"]["metrics"]["max_drawdown"])[:10] not in sent
    assert any("simulated" in text for text in stored["notices"])
    again = app.folder / "again"
    command = [sys.executable, CLI, *repeat_words(read_run(folder)), "--out", again]
    subprocess.run(command, cwd=app.folder, check=True, capture_output=True)
    pd.testing.assert_frame_equal(trials(again), trials(folder))
    assert read_run(again).params == read_run(folder).params


def test_stop_with_no_winner_loses_nothing(app):
    begin(app, min_trades="1000000")
    assert "1,000,000" in order(app, "stop")["error"].replace("1000000", "1,000,000")
    assert order(app, "step")["snapshot"]["generation"] == 2
    order(app, "leave", "left")


def test_a_new_acceleration_takes_the_next_step_and_changes_no_result(app):
    (app.folder / "edited.py").write_text(LOUD)
    folder, settings = begin(app, "edited.py", generations="4"), app.folder / ".env"
    (app.folder / "edited.py").write_text("half an edit")
    assert settle(app)["snapshot"]["rate"] > 0
    try:
        settings.write_text("EVOBT_WORKERS=none\n")
        assert "EVOBT_WORKERS" in order(app, "step")["error"]
        settings.write_text("EVOBT_WORKERS=2\n")
        assert order(app, "step")["snapshot"]["workers"] == 2
    finally:
        settings.unlink()
    assert order(app, "run", "finished")["snapshot"]["workers"] == 1
    pd.testing.assert_frame_equal(trials(folder), unbroken(4).trials)


def test_closing_the_app_leaves_a_search_to_resume_and_extend(app, start_app):
    first = start_app()
    folder = begin(first, generations="1000000")
    order(first, "step")
    assert first.stop() in (0, 130), first.errors
    folder = folder.rename(app.folder / "runs" / "moved")
    assert app.get("search/stored", name="moved")["generation"] == 2
    for total in (3, 5):
        app.post("search/resume", {"name": "moved", "generations": str(total)})
        search = order(app, "run", "finished")
        pd.testing.assert_frame_equal(trials(folder), unbroken(total).trials)
    assert any("extended after its held-out" in text for text in search["notices"])
