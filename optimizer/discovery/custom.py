"""`@block`: a user's own indicator or condition, for a discovery to choose from."""

import inspect
import linecache
import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from numbers import Integral, Real
from operator import or_
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, overload

from features.bars import Bars
from features.errors import Site, user_error
from features.graph.tracing import tracing
from features.series import Condition, Series
from ohlcv.support.errors import InputError
from optimizer.discovery.excerpt import Excerpt
from strategy.base import blaming_user
from strategy.grammar import Block
from strategy.loader import run_source
from strategy.sources import Source, class_source, importing, read_source

Function = TypeVar("Function", bound=Callable[..., Any])
BlockSpec: TypeAlias = Callable[..., Any] | str | os.PathLike[str]

_MOST_LEVELS = 31


@overload
def block(function: Function, /) -> Function: ...
@overload
def block(
    *, windows: Iterable[int] = (), levels: Iterable[float] = (), directional: bool = False
) -> Callable[[Function], Function]: ...
def block(
    function: Any = None,
    /,
    *,
    windows: Iterable[int] = (),
    levels: Iterable[float] = (),
    directional: bool = False,
) -> Any:
    """Let `discover` use a function of `bars`, and of a window if it has `windows`.

    It returns a condition, or a series that is compared with `levels`. A short side takes the same
    condition, or if it is `directional` the opposite: the levels then lie evenly about a middle.
    """
    sizes = _numbers(windows, Integral, "windows of a block are whole numbers, as in [10, 20, 50]")
    steps = _numbers(levels, Real, "levels of a block are numbers, as in [-1, 0, 1]")
    if directional and steps:
        middle = (steps[0] + steps[-1]) / 2
        steps = tuple(sorted({*steps, int(middle) if middle.is_integer() else middle}))
        if steps != tuple(2 * middle - each for each in reversed(steps)):
            raise user_error(
                "The levels of a directional block must lie evenly about their middle, in whole "
                "numbers unless that is 0: [-0.5, 0.5] or [20, 30, 70, 80]."
            )
    if len(steps) > _MOST_LEVELS:
        raise user_error(f"A block has at most {_MOST_LEVELS} levels. Leave some out.")

    def mark(function: Any) -> Any:
        if not inspect.isfunction(function) or not function.__name__.isidentifier():
            raise user_error("Write @block above a function, and give its options by name.")
        name, values = function.__name__, sizes or ("",)
        code = f"{name}(bars, {{0}})" if sizes else f"{name}(bars)"
        vars(function)["block"] = Block(
            name,
            "own",
            code,
            values,
            (steps,) * len(values) if steps else (),
            None if steps else (f"not_{name}", f"~{code}"),
            bool(directional),
        )
        return function

    return mark if function is None else mark(function)


def load_blocks(
    specs: BlockSpec | Iterable[BlockSpec] | None, bar_length: int
) -> tuple[list[Block], Excerpt]:
    """The blocks of these functions and files, and their code."""
    listed = specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
    blocks, excerpts = [], [Excerpt()]
    for spec in () if specs is None else listed:
        functions, source = _from_function(spec) if callable(spec) else _from_file(spec)
        with importing(source):
            blocks += [_tried(function, bar_length) for function in functions]
        excerpts.append(Excerpt.of(source.text, [f.__name__ for f in functions], source.modules))
    return blocks, reduce(or_, excerpts)


def _numbers(given: object, kind: type, wanted: str) -> tuple[Any, ...]:
    listed: list[Any] = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(each, kind) and math.isfinite(each) for each in listed):  # type: ignore[arg-type]
        raise user_error(f"The {wanted}.")
    return tuple(sorted({int(each) if each == int(each) else float(each) for each in listed}))


def _is_block(value: object) -> bool:
    return inspect.isfunction(value) and isinstance(vars(value).get("block"), Block)


def _site(function: Any) -> Site:
    return Site(function.__code__.co_filename, function.__code__.co_firstlineno)


def _from_function(function: Any) -> tuple[Sequence[Any], Source]:
    name = getattr(function, "__name__", function)
    if not _is_block(function):
        raise InputError(f"{name} is not a block. Write @block above it.")
    linecache.checkcache(_site(function).file)
    if function.__closure__ or not (source := class_source(name, _site(function))):
        raise InputError(
            f"The code of {name} cannot be copied into a strategy's file. Define it at the top "
            "level of a file or a notebook's cell."
        )
    return [function], source


def _from_file(spec: object) -> tuple[Sequence[Any], Source]:
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"blocks must be @block functions or their file, but one is {spec!r}.")
    try:
        source = read_source(path := Path(spec).expanduser())
    except OSError as error:
        raise InputError(
            f"Cannot read the blocks {spec}: {error.strerror}. Check the path."
        ) from None
    if not (functions := list(filter(_is_block, vars(run_source(source)[0]).values()))):
        raise InputError(f"{path} defines no block. Write @block above a function of bars.")
    return list(dict.fromkeys(functions)), source


def _tried(function: Any, bar_length: int) -> Block:
    """Here a fault is reported at the user's own line, and not at that of a copy."""
    found: Block = function.block
    site = _site(function)
    for value in found.values:
        with blaming_user(site), tracing(frozenset(), bar_length):
            result = function(Bars(), *([value] if value != "" else []))
        if not isinstance(result, Series if found.levels else Condition):
            raise user_error(
                f"{found.name} must return a condition, or else a series and have levels to "
                "compare it with: @block(levels=[-1, 0, 1]).",
                site,
            )
        if result._node.reads_trade or not result._node.varies:
            raise user_error(f"{found.name} must read the bars, and nothing else.", site)
    return found
