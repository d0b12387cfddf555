"""Remedies for a value that has a flag too few or too many, as a neighbouring command wants it."""

from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from evobt.api.hints import program
from ohlcv.support.files import shell_words

# The flags by which other commands take what these take bare.
_BARE = {"--run": "RUN", "--data": "FILE"}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True  # so that they can be named below
        try:
            stray = super().parse_args(ctx, args)
        except typer.TyperException as error:
            flag = getattr(error, "option_name", "")
            if flag in _BARE and any(each.metavar == _BARE[flag] for each in self.params):
                usage = f"{program()} {self.name} {_BARE[flag]}"
                ctx.fail(f"{self.name} has no {flag}. Leave the flag out: {usage}")
            raise
        if stray and not ctx.resilient_parsing:
            ctx.fail(f"{self.name} did not expect {shell_words(stray)}. {self._remedy(stray)}")
        return stray

    def _remedy(self, stray: list[str]) -> str:
        own = {flag for each in self.params for flag in each.opts}
        flagged = [(_flag_for(word), word) for word in stray]
        if not all(flag in own for flag, _ in flagged):
            return "A flag takes one value, and a value with spaces needs quotes."
        words = [word for pair in flagged for word in pair]
        remedy = f"Give {'each its' if len(stray) > 1 else 'it its'} flag: {shell_words(words)}"
        if "--data" in words and len(stray) > 1:
            remedy += "\nEach --data is a symbol. For one symbol in many files, quote a pattern."
        return remedy


def _flag_for(word: str) -> str:
    path = Path(word)
    try:
        if ".py:" in word or word.endswith(".py"):
            return "--strategy"
        if (path / "run.json").is_file():
            return "--run"
        return "--data" if word.startswith("demo:") or path.is_file() else ""
    except OSError:  # too long for a name
        return ""
