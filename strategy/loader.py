"""Find the strategy that a user names: a built-in one, a file, or a class."""

import hashlib
import inspect
import linecache
import os
import sys
import traceback
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import cloudpickle

from features.errors import Site, StrategyError, first_site, user_error
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify
from strategy.base import Strategy, blaming_user, origin_of, trace
from strategy.builtin import BUILT_IN
from strategy.rules import Rules
from strategy.sources import FILE_SPEC, Source, class_source, compiled, importing, read_source


@dataclass(frozen=True)
class Loaded:
    strategy: type[Strategy]
    name: str  # as it is shown
    spec: str | None  # what loads it again from any folder; None for a class that was handed in
    source: Source | None = field(default=None, compare=False)  # that was run, if a file was


StrategySpec: TypeAlias = type[Strategy] | Strategy | Loaded | str | os.PathLike[str]

_GUARD = 'Put the script under `if __name__ == "__main__":`.'


class _ScriptReached(BaseException):
    """A file that is being loaded began its own work. Its `except Exception` must not stop this."""

    def __init__(self, function: str, site: Site | None) -> None:
        self.function, self.site = function, site


# Set while a file is being loaded. It gathers the calls, which a bare `except` could hide.
_script_calls: ContextVar[list[_ScriptReached] | None] = ContextVar("script_calls", default=None)


def stop_if_loading(function: str) -> None:
    """End a strategy file that calls this public function while it is being loaded."""
    if (calls := _script_calls.get()) is not None:
        caller = sys._getframe(1)
        package = caller.f_globals["__package__"]  # whose own frames are not the script's
        outside = (
            (frame, line)
            for frame, line in traceback.walk_stack(caller)
            if frame.f_globals.get("__package__") != package
        )
        calls.append(_ScriptReached(function, first_site(outside)))
        raise calls[-1]


def load_strategy(spec: StrategySpec) -> Loaded:
    """The strategy for a class, a built-in name, `FILE.py` or `FILE.py:Class`."""
    if isinstance(spec, Loaded):
        return spec
    if isinstance(spec, Strategy):
        if vars(spec):
            raise InputError(
                f"What is set on this {type(spec).__name__} ({', '.join(vars(spec))}) would be "
                "ignored. Give the class itself, and its parameters' values as params."
            )
        spec = type(spec)
    if isinstance(spec, type) and issubclass(spec, Strategy):
        name = next((name for name, known in BUILT_IN.items() if known is spec), None)
        return Loaded(spec, name or spec.__name__, name)
    if not isinstance(spec, str | os.PathLike):
        if hasattr(spec, "columns"):
            raise InputError(
                "A DataFrame is not a strategy. Give the strategy first, then the bars."
            )
        if isinstance(getattr(spec, "strategy", None), Loaded):  # a rule of a discovery
            raise InputError(f"{spec!r} is not a strategy. Give its .strategy.")
        raise InputError(
            f"{spec!r} is not a strategy. Give a subclass of Strategy, a built-in name or a file."
        )
    text = os.fspath(spec)
    if text in BUILT_IN:
        return Loaded(BUILT_IN[text], text, text)
    if not (named := FILE_SPEC.fullmatch(text)):
        if os.path.isfile(f"{text}.py"):  # noqa: PTH113 - it takes any text
            raise InputError(f"There is no built-in strategy {text!r}. Did you mean {text}.py?")
        raise InputError(
            f"There is no built-in strategy {text!r}. {suggest(text, BUILT_IN)} For your own, "
            "give FILE.py or FILE.py:Class."
        )
    path = Path(named[1]).expanduser()
    try:
        source = read_source(path)
    except OSError as error:
        raise InputError(
            f"Cannot read the strategy file {path}: {error.strerror}. Check the path."
        ) from None
    return load_source(source, named[2])


def load_source(source: Source, wanted: str | None) -> Loaded:
    """The strategy of this name in a file's text, or else its only one."""
    module, script = run_source(source)
    if script:
        _report_script(script, module, source.file, wanted)
    name, strategy = _pick(module, source.file, wanted)
    return Loaded(strategy, name, f"{source.file.resolve()}:{name}", source)


def trace_for(loaded: Loaded, bar_length: int) -> Rules:
    with importing(loaded.source) if loaded.source else nullcontext():  # `rules` may import too
        return replace(trace(loaded.strategy, bar_length), name=loaded.name)


def source_of(loaded: Loaded) -> Source | None:
    """The text for a run to keep. None for a class whose text Python no longer has."""
    strategy, site = loaded.strategy, loaded.strategy._site
    if loaded.source or not site:
        return loaded.source
    if loaded.spec:  # it is built in
        with suppress(OSError):
            return Source(Path(site.file), inspect.getsource(strategy).encode())
    return class_source(strategy.__name__, site)


def run_source(source: Source) -> tuple[ModuleType, _ScriptReached | None]:
    """Run a file afresh, under a name that cannot hide a package, even if it is `strategy.py`."""
    path = source.file
    tag = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:12]
    module = ModuleType(f"evobt_strategy_{tag}")
    module.__file__ = str(source.original or path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    cloudpickle.register_pickle_by_value(module)  # no worker could import its functions by name
    linecache.checkcache(str(path))
    if source.is_copy and not source.original:  # a class from a notebook may lack its imports
        exec("from evobt import *", vars(module))
    calls: list[_ScriptReached] = []
    token = _script_calls.set(calls)
    try:
        with suppress(_ScriptReached), blaming_user(Site(str(path), 1)), importing(source):
            exec(compiled(source.text, str(path)), vars(module))
    except InputError as error:
        if not isinstance(error, StrategyError):
            # As from load(). Without its line it would pass for a fault of the command's own data.
            frames = reversed(list(traceback.walk_tb(error.__traceback__)))
            line = next((n for frame, n in frames if frame.f_globals is vars(module)), 1)
            raise user_error(f"{error} {_GUARD}", Site(str(path), line)) from error
        if not calls:  # else the file swallowed the stop, and failed for want of the call's result
            raise
    finally:
        _script_calls.reset(token)
    return module, calls[0] if calls else None


def _report_script(
    script: _ScriptReached, module: ModuleType, path: Path, wanted: str | None
) -> None:
    site, found = script.site or Site(str(path), 1), _strategies(module)
    own = any(value.__module__ == module.__name__ for value in found.values())
    if not (wanted in found if wanted else own):
        raise user_error(
            f"Loading {path} stops at this call of {script.function}, and "
            f"{wanted or 'its strategy'} is not defined by then. {_GUARD}",
            site,
        )
    notify(
        f"{site}: Loading stopped at this call of {script.function}, which was not run, so its "
        f"arguments have no effect. {_GUARD}"
    )


def _strategies(module: ModuleType) -> dict[str, type[Strategy]]:
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value is not Strategy
    }


def _pick(module: ModuleType, path: Path, wanted: str | None) -> tuple[str, type[Strategy]]:
    found = _strategies(module)
    if wanted:
        if wanted not in found:
            raise InputError(f"{path} has no strategy {wanted!r}. {suggest(wanted, found)}")
        return wanted, found[wanted]
    own = {name: value for name, value in found.items() if value.__module__ == module.__name__}
    with_rules = {name: value for name, value in own.items() if value.rules is not Strategy.rules}
    candidates = with_rules or own
    for name, value in candidates.items():  # an improved strategy's file holds the original too
        if origin_of(value) and set(candidates.values()) <= set(value.__mro__):
            return name, value
    if not candidates:
        raise InputError(f"{path} defines no strategy. Add a class that inherits from Strategy.")
    if len(set(candidates.values())) > 1:
        raise InputError(
            f"{path} defines several strategies: {', '.join(candidates)}. Name one, as in "
            f"{path}:{next(iter(candidates))}."
        )
    return next(iter(candidates.items()))
