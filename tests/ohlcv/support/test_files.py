"""Decoding, atomic writes, and Windows' ways as far as another system can try them."""

from pathlib import Path

import pytest

from ohlcv.support import files
from ohlcv.support.errors import InputError


@pytest.mark.parametrize(
    ("word", "on_windows", "elsewhere"),
    [
        ("--ticker", "--ticker", "--ticker"),
        ("^GSPC", '"^GSPC"', "'^GSPC'"),
        (r"runs\a", r"runs\a", r"'runs\a'"),
        (r"my runs\a", r'"my runs\a"', r"'my runs\a'"),
        ("S&P\\", r'"S&P\\"', "'S&P\\'"),
    ],
)
def test_words_are_quoted_for_the_shell(monkeypatch, word, on_windows, elsewhere):
    for windows, expected in ((True, on_windows), (False, elsewhere)):
        monkeypatch.setattr(files, "WINDOWS", windows)
        assert files.shell_words(["evobt", word]) == f"evobt {expected}"


def test_windows_waits_for_a_reader_but_not_for_ever(monkeypatch):
    replace, refusals = Path.replace, []

    def refusing(draft, target):
        if refusals:
            raise refusals.pop()
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files, "WINDOWS", True)
    monkeypatch.setattr(files, "_WINDOWS_ATTEMPTS", 3)
    draft, target = Path("draft"), Path("target")
    draft.write_text("new")
    refusals += [PermissionError()] * 3
    with pytest.raises(PermissionError):
        files.move_into_place(draft, target)
    refusals += [PermissionError()] * 2
    files.move_into_place(draft, target)
    assert target.read_text() == "new"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["", "DATA_DIR=€£\n", "# Coûts\nFILE=voilà.csv\n"])
def test_short_text_is_decoded_whatever_its_signs(text, encoding):
    assert files.decode(text.encode(encoding))[0] == text


def test_a_write_that_fails_leaves_the_old_file_and_no_other():
    def write_half():
        with files.write_errors(path), files.atomic_write(path) as scratch:
            scratch.write_text("ne")
            raise OSError(28, "No space left on device")

    path = Path("trades.csv")
    path.write_text("old")
    with pytest.raises(InputError, match=r"Cannot write trades\.csv: No space"):
        write_half()
    assert [each.read_text() for each in Path().iterdir()] == ["old"]
