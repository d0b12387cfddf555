"""evobt's main job as a user does it, for checking an installation. It uses no test tools.

Run as a script, it checks the evobt that this Python imports, in a temporary folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parent.parent
BUDGET = ["--population", "16", "--generations", "2", "--seed", "7", "--min-trades", "5"]
BUDGET += ["--device", "cpu", "--json"]
SEARCH = ["--data", "demo:sp500", *BUDGET]
SCRIPT = """
from strategy import Dip

from evobt import optimize

run = optimize(
    Dip, "demo:sp500", population=16, generations=2, seed=7, min_trades=5, device="cpu", workers=2
)
print(run.params)
"""
FORMATS = """
import pandas as pd

import evobt

bars = evobt.load("demo:sp500").tail(300).round(2)
table = bars.tz_convert(None).rename_axis("time").reset_index()
for name in ("bars.csv", "bars.csv.gz", "bars.zip"):
    table.to_csv(name, index=False)
table.to_csv("bars.txt", index=False, sep=";", decimal=",", encoding="utf-16")
table.to_json("bars.json", orient="records", date_format="iso")
table.to_excel("bars.xlsx", index=False)
table.to_feather("bars.feather")
bars.tz_convert("Europe/Berlin").to_parquet("bars.parquet")
for suffix in ("csv", "csv.gz", "zip", "txt", "json", "xlsx", "feather", "parquet"):
    found = evobt.load(f"bars.{suffix}")
    assert list(pd.to_datetime(found.index, utc=True)) == list(bars.index), suffix
    assert (found.to_numpy() == bars.to_numpy()).all(), suffix
    print(suffix)
"""
STARTED = time.monotonic()


def check(holds, claim):
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"{time.monotonic() - STARTED:4.0f} s  {claim}", flush=True)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=900)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def afresh():
    """In an empty folder, and without the developer's settings."""
    for name in list(os.environ):
        if name.startswith(("EVOBT_", "BACKTEST_", "GA_")):
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile pandas again
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        yield


def scripts_of(environment):
    return Path(environment, "Scripts" if os.name == "nt" else "bin").absolute()


def use(python, *evobt):
    """`evobt` is the words that start the command."""

    def answer(*words):
        return json.loads(run(*evobt, *words))

    check(run(*evobt, "--version").startswith("evobt "), "--version")
    shutil.copy(ROOT / "tests" / "strategy" / "dip.py", "strategy.py")
    search = ["optimize", "--strategy", "strategy.py", *SEARCH]
    with ThreadPoolExecutor() as pool:
        one = pool.submit(answer, *search, "--out", "one", "--validate")
        other = pool.submit(answer, *search, "--out", "other")
    winner = one.result()["params"]
    check(other.result()["params"] == winner, "two first runs at once of strategy.py agree")
    verdict = json.loads(Path("one", "validation.json").read_bytes())["verdict"]
    check(verdict in ("edge", "no edge", "inconclusive"), "--validate")
    check(answer(*search, "--workers", "2")["params"] == winner, "two workers agree")
    check(answer(*search, "--engine", "torch")["params"] == winner, "the torch engine agrees")
    Path("backtest.py").write_text(SCRIPT, "utf-8")
    check(run(python, "backtest.py").strip() == str(winner), "a script beside strategy.py agrees")
    check(len(run(python, "-c", FORMATS).split()) == 8, "each file format gives the same bars")

    report = Path("one", "report.html")
    report.unlink()
    run(*evobt, "report", "one")
    check("Plotly" in report.read_text("utf-8"), "report")
    check(all(served(evobt, ["", "app.js", "screens/data.js", "plotly.js", "api/runs"])), "ui")

    for tool, words in {"freqtrade": "IStrategy", "pine": "//@version="}.items():
        Path(tool).mkdir()
        file = answer("export", "one", "--to", tool, "--out", tool, "--json")["file"]
        check(words in Path(file).read_text("utf-8"), f"export to {tool}")
    chart = answer("monitor", "one", "--json")["chart"]
    check("Plotly" in Path(chart).read_text("utf-8"), "monitor")
    found = answer("discover", *SEARCH, "--out", "found")["strategy_file"]
    check("(Strategy)" in Path(found).read_text("utf-8"), "discover")


def served(evobt, paths):
    command = [*evobt, "ui", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            [address] = [word for word in server.stdout.readline().split() if "://" in word]
            opener = build_opener(ProxyHandler({}))
            return [opener.open(f"{address}/{path}", timeout=60).read() for path in paths]
        finally:
            server.terminate()


if __name__ == "__main__":
    with afresh():
        use(sys.executable, sys.executable, "-m", "evobt")
