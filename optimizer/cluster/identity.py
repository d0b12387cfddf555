"""Tells one evobt from another."""

import hashlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from optimizer.pool.boot import PACKAGES


@cache
def identify() -> str:
    """The version, and a digest of the code: two checkouts may share a version and not a result."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for package in PACKAGES:
        for path in sorted((root / package).rglob("[!.]*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    try:
        number = version("evobt")
    except PackageNotFoundError:
        number = "of no version"
    return f"evobt {number} (code {digest.hexdigest()[:8]})"
