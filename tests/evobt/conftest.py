"""These tests run thousands of commands in one process, so they make once what each would make."""

from functools import cache, partial

import pytest


@cache
def _once(function, *arguments, **options):
    return function(*arguments, **options)


def _copy(function, *arguments, **options):
    return _once(function, *arguments, **options).copy()


@pytest.fixture(scope="module", autouse=True)
def _commands_and_demos_made_once():
    from typer import main  # not before the environment is clean

    from ohlcv import demo

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(main, "get_command", partial(_once, main.get_command))
        for name in ("simulate", "_sp500"):
            patch.setattr(demo, name, partial(_copy, getattr(demo, name)))
        yield
