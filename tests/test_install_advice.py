"""evobt is not on PyPI, so advice to install it by name could fetch a stranger's package."""

import re
import tomllib

import pytest

from tests.conftest import ROOT

BY_NAME = re.compile(
    r"""
    (?<![\w./\\-])evobt\[
    | \b(?:pip[\dx]?|uv|conda|mamba|poetry|pdm)\b[^\n`]*?\ (?:install|add|download|run)
      (?:\s+[^\s`;&]+){0,4}?\s+\\?["']?evobt\b(?![/\\])
    | \buvx\s+evobt\b
    | pypi\.org/project/evobt
    """,
    re.VERBOSE | re.IGNORECASE,
)
TEXT = {".py", ".md", ".js", ".html", ".txt", ".toml", ".ipynb", ".example", ""}


def published():
    """All that a user may read: the source, the manual, and the files beside them."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    names = [*settings["tool"]["hatch"]["build"]["targets"]["sdist"]["only-include"], "benchmarks"]
    paths = [*ROOT.iterdir(), *(path for name in names for path in (ROOT / name).rglob("*"))]
    return [path for path in paths if path.suffix in TEXT and path.is_file()]


@pytest.mark.parametrize(
    ("advice", "by_name"),
    [
        ("Install it: pip install 'evobt[ccxt]'", True),
        ("python -m pip install --upgrade evobt", True),
        ('!pip3 install ray "evobt>=1"', True),
        ("%pip install evobt-*.whl", True),
        ("uv add evobt", True),
        ("pipx install evobt", True),
        ("%pip install ./evobt-*.whl", False),
        ('pip install ".[cluster]"', False),
        ("`pip install .` installs evobt", False),
    ],
)
def test_advice_by_name_is_told_from_advice_by_path(advice, by_name):
    assert bool(BY_NAME.search(advice)) == by_name


def test_nothing_advises_installing_evobt_by_name():
    files = published()
    assert {ROOT / "README.md", ROOT / "docs/gpu.md", ROOT / "evobt/__init__.py"} <= set(files)
    lines = (
        f"{path.relative_to(ROOT)}: {line}"
        for path in files
        for line in path.read_text("utf-8", "replace").splitlines()
        if "evobt" in line and BY_NAME.search(line)
    )
    assert list(lines) == []
