"""What the server refuses, and how it starts and ends."""

import pickle
import socket
from pathlib import Path

import psutil
import pytest

from evobt.api.inputs import cached_reader
from evobt.cli import main
from evobt.web.draft import DataChoice, Draft
from ohlcv.support.errors import InputError
from tests.evobt.web.serving import RefusedError

KEY = "s3cretKey_0123456789"
BARS = b"time,open,high,low,close\n2024-01-01,10,12,9,11\n2024-01-02,10,12,9,11\n"
TELLTALE = "open(__file__ + '.ran', 'w').close()\ndef score(metrics): return 0\n"


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (folder / "bars.csv").write_bytes(BARS)
    (folder / "code.py").write_text(TELLTALE)
    return folder


@pytest.fixture(scope="module")
def app(start_app, outside):
    app = start_app(environment={"HOME": str(outside), "USE_SPECTRE_CUDA": "false"})
    (app.folder / ".env").write_text(f"POLYGON_API_KEY={KEY}\n")
    (app.folder / "link.csv").symlink_to(outside / "bars.csv")
    (app.folder / "link.py").symlink_to(outside / "code.py")
    (app.folder / "secret.csv").symlink_to(".env")
    (app.folder / "linked").symlink_to(outside)
    (app.folder / "data").mkdir()
    return app


def upload(app, name, content=BARS):
    return app.http.post("/api/data/upload", params={"name": name}, content=content).json()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_foreign_request_or_socket_is_refused(app, headers):
    assert app.http.get("/api/settings", headers={"Origin": app.url}).status_code == 200
    assert app.http.get("/api/settings", headers=headers).status_code == 403
    assert app.http.post("/api/settings", json={"GA_SEED": "1"}, headers=headers).status_code == 403
    assert "GA_SEED" not in (app.folder / ".env").read_text()
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    assert app.http.get("/api/settings", headers=handshake | headers).status_code == 403


@pytest.mark.parametrize(
    "name",
    [
        "working:{outside}/bars.csv",
        "working:../{outside.name}/bars.csv",
        "data:../../{outside.name}/bars.csv",
        "{outside}/bars.csv",
        "working:~/bars.csv",
        "working:link.csv",
        "working:linked/bars.csv",
        "working:*.csv",
        "working:.",
        "working:.env",
        "working:secret.csv",
        "working:\0.csv",
    ],
)
def test_no_bars_are_read_from_outside_the_folders(app, outside, name):
    name = name.format(outside=outside)
    for choice in ({"series": [name]}, {"series": ["demo:edge", name]}, {"others": {"x": name}}):
        with pytest.raises(RefusedError, match=r"not inside|no series|no file|not a data file"):
            app.post("data/choose", choice)


def test_links_that_lead_out_are_not_listed_or_followed(app, outside):
    (outside / "AAPL-1d").mkdir()
    (outside / "AAPL-1d" / "bars.parquet").touch()
    (app.folder / "data" / "kraken").symlink_to(outside)
    sources = app.get("data/sources")
    assert "link.csv" not in [file["label"] for file in sources["files"]]
    assert sources["stored"] == []
    app.post("data/choose", {"ticker": "AAPL"})
    assert "reads nothing outside" in app.get("data/reading")["error"]


def test_a_file_that_becomes_a_link_after_it_was_chosen_is_refused(app, outside):
    (file := app.folder / "swapped.csv").write_bytes(BARS)
    app.post("data/choose", {"series": ["working:swapped.csv"]})
    assert app.get("data/reading")["result"]["bars"] == 2
    file.unlink()
    file.symlink_to(outside / "bars.csv")
    assert "not inside" in app.get("data/reading")["error"]


@pytest.mark.parametrize("file", ["{outside}/code.py", "~/code.py", "link.py", "linked/code.py"])
def test_no_objective_is_run_from_outside(app, outside, file):
    aim = f"{file.format(outside=outside)}:score"
    for objective in (aim, f"sharpe,{aim}"):
        with pytest.raises(RefusedError, match="not inside"):
            app.post("settings", {"GA_OBJECTIVE": objective})
    assert not (outside / "code.py.ran").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("idea.py", b"print()"),
        ("idea.csv.PY", b"print()"),
        ("idea.py.gz", b"print()"),
        ("idea.pth", b"import os"),
        (".env", b"POLYGON_BASE_URL=x"),
        ("bars.pkl", BARS),
        ("bars.csv", pickle.dumps([1])),
        ("empty.csv", b""),
    ],
)
def test_an_upload_of_anything_but_data_leaves_nothing(app, name, content):
    before = set((app.folder / "data").iterdir())
    assert upload(app, name, content)["error"].startswith(name)
    assert set((app.folder / "data").iterdir()) == before


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("../../up.csv", "up.csv"),
        ("C:\\Users\\me\\back.csv", "back.csv"),
        (".hidden [1].csv.gz", "hidden_1.csv.gz"),
        ("CON.csv", "_CON.csv"),
        ("x" * 400 + ".csv", "x" * 50 + ".csv"),
    ],
)
def test_an_upload_gets_a_safe_name_and_overwrites_nothing(app, name, stored):
    assert upload(app, name)["result"] == {"name": f"data:{stored}"}
    second = upload(app, name, b"other")["result"]["name"]
    assert second == "data:" + stored.replace(".", "-2.", 1)
    assert (app.folder / "data" / stored).read_bytes() == BARS


@pytest.mark.parametrize(
    "changes",
    [
        {"POLYGON_BASE_URL": "http://localhost"},
        {"DATA_DIR": "elsewhere"},
        {"EVOBT_RUNS_DIR": "elsewhere"},
        {"EVOBT_DATA": "elsewhere"},
        {"EVOBT_STRATEGY": "link.py"},
        {"EVOBT_CLUSTER": "localhost:1"},
        {"GA_SEED\nDATA_DIR": "1"},
        {"POLYGON_API_KEY": f"{KEY}\nDATA_DIR=elsewhere"},
        {"POLYGON_API_KEY": f"{KEY}\rDATA_DIR=elsewhere"},
        {"POLYGON_API_KEY": f"{KEY}'"},
        {"POLYGON_API_KEY": [KEY]},
        {"GA_SEED": "${POLYGON_API_KEY}"},
        {"GA_SEED": "1", "GA_HOLDOUT": "2"},
    ],
)
def test_refused_settings_change_nothing_and_never_repeat_the_key(app, changes):
    answer = app.http.post("/api/settings", json=changes)
    assert answer.status_code == 422 or answer.json()["error"]
    assert KEY not in answer.text + app.errors
    assert (app.folder / ".env").read_text() == f"POLYGON_API_KEY={KEY}\n"


def test_an_old_key_in_the_environment_is_named_as_outranking(app):
    settings = app.get("settings")["settings"]
    assert settings["EVOBT_DEVICE"]["outranked"] == "USE_SPECTRE_CUDA (in the environment)"
    assert settings["EVOBT_ENGINE"]["outranked"] is None


def test_the_draft_reads_a_changed_file_again_and_loads_no_strategy_from_outside(outside):
    def bars():
        return cached_reader(draft.sources(draft.settings()), files=True).bars()

    Path("own.csv").write_bytes(BARS)
    draft = Draft(Path.cwd().resolve())
    draft.data = DataChoice(series=("working:own.csv",))
    assert bars() is bars()
    Path("own.csv").write_bytes(BARS + b"2024-01-03,10,12,9,11\n")
    assert len(bars()) == 3
    with pytest.raises(InputError, match="not inside"):
        draft.choose_strategy(f"{outside}/code.py")


def test_it_listens_on_the_loopback_address_alone(app):
    sockets = psutil.Process(app.process.pid).net_connections()
    listening = [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", app.port)]


def test_a_port_in_use_is_explained(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["ui", "--port", str(port), "--no-browser"]) == 2
    assert f"Cannot listen on port {port}" in capsys.readouterr().err


def test_ctrl_c_ends_it_cleanly(start_app):
    app = start_app()
    app.get("data/draft")
    assert app.stop() == 130
    assert app.errors == "Interrupted.\n"
