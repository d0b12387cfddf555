"""Saving into `.env` changes the values, and nothing else."""

import os
from pathlib import Path

import pytest

from evobt.config.envfile import read_env_file, save_values
from ohlcv.support.errors import InputError

ENV = Path(".env")
OTHERS = '# café\n\nNOTE="two\nlines"\nbroken line\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le")],
)
def test_the_rest_of_the_file_is_kept_to_the_byte(mark, encoding, ending):
    def content(seed, more):
        text = f"{mark}\n \nexport ga_seed={seed}  # lucky\n{OTHERS}LAST=1{more}"
        return text.replace("\n", ending).encode(encoding)

    ENV.write_bytes(content('"1"', ""))
    ENV.chmod(0o640)
    mode = ENV.stat().st_mode
    save_values(ENV, {"GA_SEED": "7", "GA_SIGMA": "0.2", "GA_PATIENCE": ""})
    assert ENV.read_bytes() == content("7", "\nGA_SIGMA=0.2\n")
    assert ENV.stat().st_mode == mode
    assert list(Path().iterdir()) == [ENV]


def test_spaces_and_a_big_endian_file_keep_their_meaning():
    ENV.write_bytes(f"\ufeffK = 1  # lucky\n{OTHERS}".encode("utf-16-be"))
    save_values(ENV, {"K": "7"})
    assert ENV.read_text("utf-16") == f"K=7  # lucky\n{OTHERS}"


@pytest.mark.parametrize("value", ["", "plain", "my aims #1.py:score", "aims\\new.py:é", "a=b"])
@pytest.mark.parametrize("old", ["", "K=", "K= # why\n", "K=a#b # why", "K='a # b'\nK=2\n"])
def test_a_value_is_read_back_as_it_was_given(old, value):
    ENV.write_text(old)
    save_values(ENV, {"K": value})
    found = read_env_file(ENV, ["K"])
    assert (found["K"].value if found else "") == value
    assert ("# why" in ENV.read_text()) == ("# why" in old)


@pytest.mark.not_on_windows("permission bits")
def test_a_new_file_is_private_and_a_link_stays_one():
    ENV.symlink_to("real")
    save_values(ENV, {"K": "1"})
    assert ENV.is_symlink()
    assert Path("real").stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_file(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    ENV.write_text("K=1\n")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError, match="Nothing was saved"):
        save_values(ENV, {"K": "2"})
    assert ENV.read_text() == "K=1\n"
    assert list(Path().iterdir()) == [ENV]
