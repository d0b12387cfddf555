"""Install evobt as a stranger would, and use it far from the checkout.

With no argument this builds an sdist, and from that a wheel. Or name what to install, such as a
`git+file://` URL. It takes about three minutes.
"""

import os
import shutil
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

from using import ROOT, afresh, check, run, scripts_of, use

PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer", "evobt")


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


def check_types(python):
    Path("typed").mkdir()
    shutil.copy("strategy.py", "typed/dip.py")
    os.chdir("typed")
    typed = run(sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "dip.py")
    check(typed.startswith("Success"), "a strategy passes mypy")


def main(source=None):
    for name in list(os.environ):
        if name.startswith(("NUMBA_", "PYTHONPATH")):
            del os.environ[name]
    venv.create("env", with_pip=True)
    scripts = scripts_of("env")
    python = scripts / "python"
    pins = ROOT / "requirements.txt"
    run(python, "-m", "pip", "install", "--no-compile", "-c", pins, source or build(python))
    check(shutil.which("evobt", path=scripts), "the command is installed")
    make_read_only(python)
    cache = Path("cache").absolute()
    os.environ["XDG_CACHE_HOME"] = str(cache)
    use(python, scripts / "evobt")
    if sys.platform == "linux":
        check(any(cache.rglob("driver.*.nbc")), "the engine is in the user's cache")
    check_types(python)


if __name__ == "__main__":
    with afresh():
        main(*sys.argv[1:])
