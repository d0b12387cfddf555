"""What the server refuses, and how it starts and ends."""

import json
import os
import pickle
import re
import shutil
import socket
from itertools import product

import psutil
import pytest

import evobt
from evobt.cli import main
from evobt.web.choices import FILE
from evobt.web.server import create_app
from tests.evobt.web.serving import RefusedError, bars

KEY = "s3cretKey_0123456789"
BARS = b"time,open,high,low,close\n2024-01-01,10,12,9,11\n2024-01-02,10,12,9,11\n"
TELLTALE = "open(__file__ + '.ran', 'w').close()\ndef score(metrics): return 0\n"
# Run by the server as it starts, so that it tells of any file that it opens in the outside folder.
WATCH = """
import os, sys

def tell(event, args):
    if event in ("open", "os.remove", "os.rename") and isinstance(args[0], (str, os.PathLike)):
        place = os.path.relpath(os.path.realpath(args[0]), %r)
        if not place.startswith("."):
            print("OUTSIDE", event, place, file=sys.stderr, flush=True)

sys.addaudithook(tell)
"""
SPEC = create_app(0).openapi()
ROUTES = [(method.upper(), path) for path, methods in SPEC["paths"].items() for method in methods]
# What the other fields hold while one is tried, so that a request gets as far as that one.
SOUND = {"run": "own", "a": "own", "b": "own", "x": "fast", "y": "slow", "metric": "sharpe"}
# Fields whose text is never a path, and on which a try would start real work.
NO_PATHS = {
    *("tz", "columns", "dates", "decimal", "stamps", "symbol", "session_close", "timeframe"),
    *("start", "end", "max_positions", "terms", "genes", "seen", "made", "member", "backtest"),
    *("train", "step", "families", "side", "require", "combine"),
    *("population", "generations", "seed", "min_trades", "holdout", "patience", "time_limit"),
}


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (folder / "bars.csv").write_bytes(BARS)
    (folder / "code.py").write_text(TELLTALE)
    (folder / "terms.toml").write_text('["*"]\nlot = 1\n')
    tiny = {"population": 4, "generations": 1, "min_trades": 1, "workers": 1, "device": "cpu"}
    evobt.optimize("ema_cross", "demo:sp500", **tiny, seed=1, out=folder / "run")
    return folder


@pytest.fixture(scope="module")
def app(start_app, outside, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "watching").mkdir()
    (folder / "watching/sitecustomize.py").write_text(WATCH % str(outside))
    path = os.pathsep.join([str(folder / "watching"), os.environ.get("PYTHONPATH", "")])
    own = {
        "HOME": str(outside),
        "USE_SPECTRE_CUDA": "false",
        "EVOBT_DEVICE": "",
        "PYTHONPATH": path,
    }
    app = start_app(folder, environment=own, process=True)
    shutil.copytree(outside / "run", folder / "runs/own")
    (folder / "runs/linked").symlink_to(outside)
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
def test_every_route_refuses_a_foreign_request_or_socket(app, headers):
    assert app.http.get("/api/settings", headers={"Origin": app.url}).status_code == 200
    assert {("POST", "/api/settings"), ("GET", "/plotly.js")} < {*ROUTES}
    for method, path in [*ROUTES, ("GET", "/app.js")]:
        answer = app.http.request(method, path, json={"GA_SEED": "1"}, headers=headers)
        assert answer.status_code == 403, path
    assert "GA_SEED" not in (app.folder / ".env").read_text()
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    assert app.http.get("/api/settings", headers=handshake | headers).status_code == 403


def sound(schema, name=""):
    """The least that a field of this schema must hold."""
    schema = resolved(schema)
    if schema["type"] == "object":
        return {key: sound(schema["properties"][key], key) for key in schema.get("required", ())}
    return SOUND.get(name, schema.get("enum", ["own"])[0])


def resolved(schema):
    schema = schema.get("anyOf", [schema])[0]
    named = schema.get("$ref")
    return SPEC["components"]["schemas"][named.rpartition("/")[2]] if named else schema


def with_text(schema, text):
    """A value of this schema for each place in it that takes free text, with the text there."""
    schema = resolved(schema)
    if schema.get("type") == "string" and "enum" not in schema:
        yield text
    elif schema.get("type") == "array":
        yield from ([each] for each in with_text(schema["items"], text))
    elif isinstance(values := schema.get("additionalProperties"), dict):
        yield from ({"key": each} for each in with_text(values, text))
    for name, own in schema.get("properties", {}).items():
        if name not in NO_PATHS:
            yield from (sound(schema) | {name: each} for each in with_text(own, text))


def test_no_text_in_any_field_of_any_route_reaches_a_file_outside(app, outside):
    texts = [f"{outside}/{file}" for file in ("bars.csv", "code.py:score", "terms.toml", "run")]
    texts += ["working:linked/bars.csv", f"data:../../{outside.name}/bars.csv"]
    texts += ["linked/code.py", "linked/run"]
    tried = set()
    for (method, path), text in product(ROUTES, texts):
        if path in ("/api/data/download", "/api/data/upload") or "{" in path:
            continue  # a ticker is no path, and the tests below try the names of uploads
        route = SPEC["paths"][path][method.lower()]
        parameters = route.get("parameters", ())
        query = {
            "type": "object",
            "properties": {each["name"]: each["schema"] for each in parameters},
            "required": [e["name"] for e in parameters if e["required"] or e["name"] == "run"],
        }
        body = route.get("requestBody", {}).get("content", {}).get("application/json")
        body = body["schema"] if body else {"type": "object"}
        requests = [(each, sound(body)) for each in with_text(query, text)]
        requests += [(sound(query), each) for each in with_text(body, text)]
        for params, sent in requests:
            answer = app.http.request(method, path, params=params, json=sent)
            assert answer.status_code == 200, (path, params, sent)
            tried.add(path)
    assert {"/api/search/start", "/api/result/report", "/api/result/refit"} < tried
    assert re.findall("OUTSIDE.*|Traceback", app.errors) == []
    assert not (outside / "code.py.ran").exists()
    assert app.get("search/state") is None

    # The watch works: it tells of a file that the user's own settings name.
    env = app.folder / ".env"
    env.write_text((kept := env.read_text()) + f"EVOBT_DATA={outside}/bars.csv\n")
    try:
        assert app.post("data/reading")["bars"] == 2
    finally:
        env.write_text(kept)
    assert "OUTSIDE open bars.csv" in app.errors


def test_the_choices_are_neither_read_nor_written_through_a_link(app, outside):
    (outside / "own.json").write_text('{"secret": 1}')
    (app.folder / FILE).unlink(missing_ok=True)
    (app.folder / FILE).symlink_to(outside / "own.json")
    assert app.get("choices")["choices"] == {}
    app.post("choices", {"bars": {}})
    assert json.loads((outside / "own.json").read_text()) == {"secret": 1}
    assert app.get("choices")["choices"] == {"bars": {}}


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
    for choice in (bars(name), bars("demo:edge", name)):
        with pytest.raises(RefusedError, match=r"not inside|no series|no file|not a data file"):
            app.post("data/reading", choice)


def test_links_that_lead_out_are_not_listed_or_followed(app, outside):
    (outside / "AAPL-1d").mkdir()
    (outside / "AAPL-1d" / "bars.parquet").touch()
    (app.folder / "data" / "kraken").symlink_to(outside)
    sources = app.get("data/sources")
    assert "link.csv" not in [file["label"] for file in sources["files"]]
    assert sources["stored"] == []
    with pytest.raises(RefusedError, match="reads nothing outside"):
        app.post("data/reading", bars("data:kraken/AAPL-1d/bars.parquet"))


def test_a_file_is_read_again_once_it_changes_and_refused_once_it_is_a_link(app, outside):
    asked = {"bars": bars("working:swapped.csv")}
    for count, more in ((2, b""), (3, b"2024-01-03,10,12,9,11\n")):
        (file := app.folder / "swapped.csv").write_bytes(BARS + more)
        assert len(app.post("data/preview", asked)["data"][0]["close"]) == count
    file.unlink()
    file.symlink_to(outside / "bars.csv")
    with pytest.raises(RefusedError, match="not inside"):
        app.post("data/preview", asked)


@pytest.mark.parametrize("name", ["../.env", ".env", "../link.csv", "kraken", "a/b.csv", ""])
def test_only_bars_in_the_data_folder_can_be_deleted(app, name):
    with pytest.raises(RefusedError, match="not removed"):
        app.post("data/remove", name=f"data:{name}")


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


def test_it_listens_on_the_loopback_address_alone(app):
    sockets = psutil.Process(app.process.pid).net_connections()
    listening = [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", app.port)]


def test_a_port_in_use_is_explained(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["ui", "--port", str(port), "--no-browser"]) == 2
    assert f"Cannot listen on port {port}" in capsys.readouterr().err


def test_ctrl_c_ends_it_cleanly(app):
    """The last of this file, since it ends their server."""
    before = app.errors
    assert app.stop() == 130
    assert app.errors == f"{before}Interrupted.\n"
