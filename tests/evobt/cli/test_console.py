"""The output streams, where another system treats them differently."""

import errno
import io
import sys

import pytest
from rich.text import Text

from evobt.cli import console


class ClosedPipeOfWindows(io.StringIO):
    def write(self, text):
        raise OSError(errno.EINVAL, "Invalid argument")


@pytest.mark.parametrize(
    "show", [console.print_json, lambda text: console.print_lines([Text(text)])]
)
def test_only_on_windows_does_an_invalid_argument_mean_that_the_reader_left(monkeypatch, show):
    discarded = []
    with monkeypatch.context() as patch:
        patch.setattr(console, "_discard", discarded.append)
        patch.setattr(sys, "stdout", pipe := ClosedPipeOfWindows())
        patch.setattr(console, "WINDOWS", True)
        show("result")
        patch.setattr(console, "WINDOWS", False)
        with pytest.raises(OSError, match="Invalid argument"):
            show("result")
    assert discarded == [pipe]
