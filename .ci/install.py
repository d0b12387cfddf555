"""Install evobt as a stranger would, and use it far from the checkout.

With no argument this builds an sdist, and from that a wheel. Or name what to install, such as a
`git+file://` URL. It takes about three minutes.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer", "evobt")
SEARCH = ["--data", "demo:sp500", "--population", "16", "--generations", "2", "--seed", "7"]
SEARCH += ["--min-trades", "5", "--device", "cpu", "--json"]
SCRIPT = """
from strategy import Dip

from evobt import optimize

run = optimize(
    Dip, "demo:sp500", population=16, generations=2, seed=7, min_trades=5, device="cpu", workers=2
)
print(run.params)
"""
STARTED = time.monotonic()


def check(holds, claim):
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"{time.monotonic() - STARTED:4.0f} s  {claim}", flush=True)


def run(*command):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=900)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def build(python):
    run(python, "-m", "pip", "install", "--target", "tools", "build")
    start = (
        "import runpy, sys; sys.path.append('tools'); runpy.run_module('build', None, '__main__')"
    )
    run(python, "-c", start, "--outdir", "dist", ROOT)
    [wheel], [sdist] = Path("dist").glob("*.whl"), Path("dist").glob("*.tar.gz")
    known = ["git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard"]
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    source = {name for name in names if ".dist-info/" not in name}
    odd = source ^ set(run(*known, *PACKAGES).splitlines())
    check(not odd, f"the wheel has the packages' files and no others {sorted(odd) or ''}")
    check({f"{name}/py.typed" for name in PACKAGES} <= names, "each package has py.typed")
    check(any(name.endswith("licenses/LICENSE") for name in names), "the wheel has the licence")
    with tarfile.open(sdist) as archive:
        odd = {name.partition("/")[2] for name in archive.getnames()}
    odd -= {"PKG-INFO", *run(*known).splitlines()}
    check(not odd, f"the sdist has nothing that git ignores {sorted(odd) or ''}")
    return wheel


def make_read_only(python):
    """A file in the place of each `__pycache__` stops even root from writing there."""
    site = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    for package in PACKAGES:
        for module in list(Path(site, package).rglob("__init__.py")):
            module.with_name("__pycache__").touch()


def use(python, evobt):
    check(run(evobt, "--version").startswith("evobt "), "--version")
    shutil.copy(ROOT / "tests" / "strategy" / "dip.py", "strategy.py")
    with ThreadPoolExecutor() as pool:
        searches = [
            pool.submit(run, evobt, "optimize", "--strategy", "strategy.py", *SEARCH, "--out", out)
            for out in ("one", "other")
        ]
    one, other = (json.loads(search.result())["params"] for search in searches)
    check(one == other, "two first runs at once of strategy.py agree")
    if sys.platform == "linux":
        check(any(Path("cache").rglob("driver.*.nbc")), "the engine is in the user's cache")

    pooled = run(evobt, "optimize", "--strategy", "strategy.py", *SEARCH, "--workers", "2")
    check(json.loads(pooled)["params"] == one, "two workers agree")
    Path("backtest.py").write_text(SCRIPT, "utf-8")
    check(run(python, "backtest.py").strip() == str(one), "a script beside strategy.py agrees")
    verdict = run(evobt, "validate", "one", "--permutations", "19", "--folds", "2", "--json")
    check(json.loads(verdict)["verdict"] in ("edge", "no edge", "inconclusive"), "validate")
    report = Path("one", "report.html")
    report.unlink(missing_ok=True)
    run(evobt, "report", "one")
    check("Plotly" in report.read_text("utf-8"), "report")
    check(all(served(evobt, ["", "app.js", "screens/data.js", "plotly.js", "api/runs"])), "ui")

    Path("typed").mkdir()
    shutil.copy("strategy.py", "typed/dip.py")
    os.chdir("typed")
    typed = run(sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "dip.py")
    check(typed.startswith("Success"), "a strategy passes mypy")


def served(evobt, paths):
    command = [evobt, "ui", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            [address] = [word for word in server.stdout.readline().split() if "://" in word]
            opener = build_opener(ProxyHandler({}))
            return [opener.open(f"{address}/{path}", timeout=60).read() for path in paths]
        finally:
            server.terminate()


def main(source=None):
    for name in list(os.environ):
        if name.startswith(("EVOBT_", "NUMBA_", "PYTHONPATH")):
            del os.environ[name]
    venv.create("env", with_pip=True)
    scripts = Path("env", "Scripts" if os.name == "nt" else "bin").absolute()
    python = scripts / "python"
    pins = ROOT / "requirements.txt"
    run(python, "-m", "pip", "install", "--no-compile", "-c", pins, source or build(python))
    check(shutil.which("evobt", path=scripts), "the command is installed")
    make_read_only(python)
    os.environ["XDG_CACHE_HOME"] = str(Path("cache").absolute())
    use(python, scripts / "evobt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            main(*sys.argv[1:])
        finally:
            os.chdir(ROOT)
