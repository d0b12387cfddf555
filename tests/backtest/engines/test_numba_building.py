"""Pieces of machine code: who compiles them, and that the vectors' width changes no bit."""

import os
import subprocess
import sys

import pytest

from backtest.engines.numba import intrinsics
from backtest.hardware.devices import usable_cores
from ohlcv.support.errors import InputError

PIECES = """
import numpy as np
from numba import float64
from backtest.engines.numba.building import kernel, part
from backtest.engines.numba.intrinsics import FLOATS, pointer

@part(FLOATS, float64)
def add(cell, amount):
    cell[0] += amount

call_add = add.call

@kernel(add)
def twice(cells):
    call_add((pointer(cells, 0), 1.5))
    call_add((pointer(cells, 0), 2.0))

def main():
    twice(cells := np.zeros(1))
    print(cells[0], add.code.cache_hits, sum(twice.code.stats.cache_hits.values()))
"""

WIDTHS = """
import numpy as np
from numba import njit
from backtest.engines.numba import bitset, wide
from backtest.engines.numba.intrinsics import LANES, VERSION, pointer

@njit
def compare(a, b, or_equal, wanted, out):
    words = pointer(wanted, 0)
    bitset.compare(pointer(a, 0), pointer(b, 0), or_equal, words, len(a), pointer(out, 0), True)

@njit
def outside(lows, highs):
    return wide.outside(pointer(lows, 0), pointer(highs, 0), -1.0, 1.0)

random = np.random.default_rng(0)
a, b = random.choice([-2, -1, 0, -0.0, 1, 2, np.nan, np.inf], (2, 1500))
mask = random.random(1536) < np.repeat([0.9, 0.03], 768)
wanted, out = np.packbits(mask, bitorder="little").view(np.int64), np.zeros(24, np.int64)
for or_equal, expected in ((False, a < b), (True, a <= b)):
    compare(a, b, or_equal, wanted, out)
    found = np.unpackbits(out.view(np.uint8), bitorder="little")
    assert (found == np.append(expected, [False] * 36) & mask).all()
for t in range(400):
    reached = ((a[t:] <= -1) | (b[t:] >= 1))[: wide.STEP]
    assert outside(a[t:], b[t:]) == sum(1 << int(i) for i in np.flatnonzero(reached))
print(LANES, VERSION)
"""


@pytest.fixture
def python(tmp_path, pytestconfig):
    def run(code, **variables):
        path = os.pathsep.join(map(str, (tmp_path, pytestconfig.rootpath)))
        env = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path)} | variables
        command = [sys.executable, "-c", code]
        return subprocess.run(command, env=env, text=True, capture_output=True)

    return run


@pytest.mark.skipif(usable_cores() < 2, reason="needs a second core")
def test_another_process_compiles_a_piece_and_a_later_run_compiles_none(python, tmp_path):
    (tmp_path / "pieces.py").write_text(PIECES)
    code = "import pieces; pieces.main()"
    assert python(code).stdout.split() == ["3.5", "0", "1"]
    assert python(code).stdout.split() == ["3.5", "1", "1"]


def test_what_a_helper_does_not_leave_is_compiled_here(python, tmp_path):
    (tmp_path / "pieces.py").write_text(PIECES)
    code = "import pieces, sys; sys.path.clear(); sys.path += paths; pieces.main()"
    hidden = f"import sys; paths = [p for p in sys.path if p != {str(tmp_path)!r}]; {code}"
    assert python(hidden).stdout.split() == ["3.5", "0", "0"]


def test_every_width_gives_numpys_bits_and_keeps_its_own_code(python):
    done = [python(WIDTHS, EVOBT_LANES=lanes) for lanes in ("2", "8")]
    assert [each.stderr for each in done] == ["", ""]
    (two, narrow), (eight, wide) = (each.stdout.split() for each in done)
    assert (two, eight) == ("2", "8")
    assert narrow != wide


def test_a_width_that_does_not_exist_is_refused(monkeypatch):
    monkeypatch.setenv("EVOBT_LANES", "5")
    with pytest.raises(InputError, match="Set it to 2, 4 or 8"):
        intrinsics._lanes()


@pytest.mark.parametrize(("features", "lanes"), [("+avx2,-avx512f", 4), ("+avx2,+avx512f", 8)])
def test_the_width_is_the_processors(monkeypatch, features, lanes):
    monkeypatch.setattr(intrinsics.config, "CPU_FEATURES", features)
    assert intrinsics._lanes() == lanes


def test_a_containers_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda cores: 1)
    assert usable_cores() == 1
