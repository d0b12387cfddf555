"""Parsing a command's flags, and turning them into the settings and sources that the API takes.

This is imported for `--help`, so it imports the library only where that is used.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from inspect import unwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import typer
from typer.core import TyperCommand

from evobt.api.hints import as_flag, command_line, program
from evobt.cli import options
from evobt.cli.unknown_flags import advise
from ohlcv.support.errors import InputError
from ohlcv.support.files import shell_words

if TYPE_CHECKING:
    from evobt.api.inputs import Sources
    from evobt.config.envfile import Entry
    from evobt.config.settings import Settings
    from ohlcv.instrument_tables import Instruments
    from ohlcv.options import DataOptions
    from optimizer.storage.schema import RunRecord

Group: TypeAlias = Callable[..., None]  # a function of `options`
Function = TypeVar("Function", bound=Callable[..., None])

# The flags by which other commands take what these take bare.
_BARE = {"--run": "RUN", "--data": "FILE"}

_groups: dict[object, tuple[Sequence[Group], Sequence[Group]]] = {}


def takes(*first: Group, last: Sequence[Group] = ()) -> Callable[[Function], Function]:
    """Give a command these groups of flags, which its help lists before and after its own."""

    def register(command: Function) -> Function:
        _groups[command] = first, last
        return command

    return register


class Flags(typer.Context):
    """All the flags that a command was given."""

    def settings(self) -> Settings:
        """For a command that chooses its own bars."""
        from evobt.config.settings import read_settings

        # Like the other flags that name bars, it outranks the settings that do.
        unset = dict.fromkeys(("data", "ticker")) if self.params.get("universe") else None
        return read_settings(self.entries(), stored=unset, chooses_bars=True)

    def run_settings(self, only: Collection[str] | None = None) -> Settings:
        """A stored run settles the search, so the environment sets only folders and hardware."""
        from evobt.config.settings import read_settings

        return read_settings(self.entries(), only=only or _machine_settings())

    def replay_settings(self, run: RunRecord) -> Settings:
        """As `run_settings`, for a command that can take other bars and costs than the run's."""
        from evobt.config.envfile import Entry
        from evobt.config.settings import read_settings

        file = run.folder / "run.json"
        costs = {
            name: Entry(str(value), f"{file}, whose {name} {as_flag(name)} can replace")
            for name, value in run.costs.to_dict().items()
            if value is not None
        }
        exchange = [] if "ticker" in run.data_options else ["exchange"]
        return read_settings(self.entries(), stored=costs, only=[*_machine_settings(), *exchange])

    def sources(self, settings: Settings) -> Sources:
        from evobt.api.inputs import Sources

        others: dict[str, str] = {}
        for name, file in _pairs(self.params.get("others"), "--with", "NAME=FILE", "btc=BTC.csv"):
            if others.setdefault(name, file) != file:
                raise InputError(f"--with gives {name} two files. Give it one.")
        files = self.params.get("data") or ()
        return Sources.from_settings(
            settings,
            self.data_options(),
            files,
            others,
            universe=self.params.get("universe"),
            max_positions=self.params.get("max_positions"),
            instruments=self.instruments(),
        )

    def instruments(self) -> Instruments:
        from ohlcv.instrument_tables import read_instruments
        from ohlcv.instruments import KEYS

        given = {name: values[0] for name, _, values in self._given() if name in KEYS}
        terms = {name: _number_or_text(text) for name, text in given.items()}
        return read_instruments(self.params.get("instruments"), terms)

    def data_options(self) -> DataOptions:
        from ohlcv.options import DataOptions, parse_columns

        names = [each.name for each in _parameters(options.reading)]
        given = {name: values[0] for name, _, values in self._given() if name in names}
        if "columns" in given:
            given["columns"] = parse_columns(given["columns"])
        return DataOptions(**given)

    def entries(self) -> dict[str, Entry]:
        """The flags that are settings, by field name. Of several files, the first is here."""
        from evobt.config.envfile import Entry
        from evobt.config.settings import Settings

        return {
            name: Entry(",".join(values) if name == "objective" else str(values[0]), flag.opts[0])
            for name, flag, values in self._given()
            if name in Settings.model_fields
        }

    def typed(self, *groups: Group, names: Collection[str] = ()) -> list[str]:
        """Which were given of these groups' flags, and of those with these names."""
        wanted = {*names, *(each.name for each in _parameters(*groups))}
        return [flag.opts[0] for name, flag, _ in self._given() if name in wanted]

    def as_typed(self) -> str:
        """The command, for pasting."""
        words = [str(self.command.name)]
        for _, flag, values in self._given():
            for value in values:
                if isinstance(value, bool):
                    words += flag.opts[:1] if value else flag.secondary_opts[:1]
                else:
                    words += [flag.opts[0], str(value)]
        return command_line(*words)

    def _given(self) -> Iterator[tuple[str, Any, Sequence[Any]]]:
        for flag in self.command.params:
            value = self.params.get(str(flag.name))
            values = value if isinstance(value, list | tuple) else [] if value is None else [value]
            if "" in values:  # usually a shell variable that is not set
                raise InputError(f"{flag.opts[0]} is empty. Give it a value, or leave it out.")
            if values:
                yield str(flag.name), flag, values


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, str]:
    """The values of `--set` stay text, which each gene reads in its own way."""
    return dict(_pairs(assignments, "--set", "NAME=VALUE", "window=50"))


def runs_folder() -> Path:
    from evobt.config.settings import read_settings

    return Path(read_settings({}, only=["runs_dir"]).runs_dir).expanduser()


def locate_run(name: str) -> str:
    """A run goes by its folder, or else by its name in the list that `runs` prints."""
    if Path(name).expanduser().exists():
        return name
    listed = runs_folder() / name
    return str(listed) if listed.exists() else name


class Command(TyperCommand):
    """Adds the groups that it `takes`, and offers a remedy for a flag too few or too many."""

    context_class = Flags

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._own = [each.name for each in self.params]
        first, last = _groups.get(unwrap(settings["callback"]), ((), ()))
        shared = [each for each in _parameters(*first) if each.name not in self._own]
        self.params = [*shared, *self.params, *_parameters(*last)]

    def invoke(self, ctx: Any) -> Any:
        return ctx.invoke(self.callback, **{name: ctx.params[name] for name in self._own})

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True  # so that they can be named below
        try:
            stray = super().parse_args(ctx, args)
        except typer.TyperException as error:
            flag = getattr(error, "option_name", "")
            if flag in _BARE and any(each.metavar == _BARE[flag] for each in self.params):
                usage = f"{program()} {self.name} {_BARE[flag]}"
                ctx.fail(f"{self.name} has no {flag}. Leave the flag out: {usage}")
            if hasattr(error, "possibilities"):  # no such flag, with click's loose guesses
                commands = ctx.find_root().command.commands
                known = {name: _flags_of(each) for name, each in commands.items()}
                advice = advise(flag, str(self.name), known)
                ctx.fail(f"{getattr(error, 'message', flag)}. {advice}".strip())
            raise
        if stray and not ctx.resilient_parsing:
            if ctx.params.get("universe") and all(_flag_for(word) == "--data" for word in stray):
                ctx.fail("--universe takes one folder, file or pattern. Put a pattern in quotes.")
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


def _flags_of(command: Any) -> set[str]:
    return {"--help", *(flag for p in command.params for flag in (*p.opts, *p.secondary_opts))}


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _flag_for(word: str) -> str:
    path = Path(word)
    try:
        if ".py:" in word or word.endswith(".py"):
            return "--strategy"
        if word.endswith(".toml") or ".toml:" in word:
            return "--instruments"
        if (path / "run.json").is_file():
            return "--run"
        if word == "demo:basket":
            return "--universe"
        return "--data" if word.startswith("demo:") or path.is_file() else ""
    except OSError:  # too long for a name
        return ""


def _parameters(*groups: Group) -> list[Any]:
    return [parameter for group in groups for parameter in _declared(group)]


@cache
def _declared(group: Group) -> list[Any]:
    holder = typer.Typer(add_completion=False)
    holder.command()(group)
    return typer.main.get_command(holder).params


def _machine_settings() -> list[str]:
    return ["runs_dir", "data_dir", *(each.name for each in _parameters(*options.HARDWARE))]


def _pairs(
    texts: Iterable[str] | None, flag: str, form: str, example: str
) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InputError(f"{flag} takes {form}, as in {flag} {example}, not {text!r}.")
        yield name, value
