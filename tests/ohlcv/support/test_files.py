"""Windows' ways, as far as another system can try them."""

from pathlib import Path

import pytest

from ohlcv.support import files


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
