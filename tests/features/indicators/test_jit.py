"""The cache of machine code: what it keeps, and that no fault of it is fatal."""

from pathlib import Path

import numba
import pytest

from features.indicators.jit import keep_compiled
from ohlcv.support.notices import collecting


def half(x):
    return x / 2


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(Path("cache").absolute()))
    return Path("cache")


def found_in_cache(*values):
    function = keep_compiled(numba.njit(half))
    assert [function(value) for value in values] == [value / 2 for value in values]
    return sum(function.stats.cache_hits.values())


@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"", lambda whole: whole[:-9], lambda whole: whole.replace(b"\0", b"\1", 40)],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_entry_is_compiled_and_kept_again(folder, damage):
    assert found_in_cache(3) == 0
    [entry] = folder.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [found_in_cache(3), found_in_cache(3)] == [0, 1]


def test_code_never_passes_for_that_of_another_signature(folder):
    found_in_cache(3, 3.5)
    one, other = folder.rglob("*.nbc")
    one.write_bytes(other.read_bytes())
    assert found_in_cache(3, 3.5) == 1


def test_an_entry_that_cannot_be_written_gives_a_notice(folder):
    found_in_cache(3)
    [entry] = folder.rglob("*.nbc")
    entry.unlink()
    entry.mkdir()
    with collecting() as notices:
        assert found_in_cache(3) == 0
    assert "NUMBA_CACHE_DIR" in notices[0]
    assert list(entry.parent.iterdir()) == [entry]
