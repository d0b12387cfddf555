"""Series that a Python function computes: ours where no primitive fits, and `@indicator`."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import CodeType
from typing import Any, overload

from features.errors import calling_site, user_error
from features.graph import node as graph
from features.graph.expression import Expression, refuse_history, together
from features.graph.node import Node
from features.graph.tables import Argument, Call
from features.graph.tracing import is_whole, note_site
from features.series import Number, Series, as_series

Function = Callable[..., Any]


def hosted(
    function: Function, *inputs: object, output: int | None = None, lookback: Number = 0
) -> Series:
    """A series from a `keyed` function of arrays and numbers, which looks only backwards.

    If it returns several arrays, `output` picks one.
    """
    key = vars(function)["key"]
    return _series(function, key, inputs, {}, output, as_series(lookback), custom=False)


@overload
def indicator(function: Function, /) -> Callable[..., Series]: ...
@overload
def indicator(*, outputs: int) -> Callable[[Function], Callable[..., tuple[Series, ...]]]: ...
def indicator(function: Function | None = None, /, *, outputs: int | None = None) -> Any:
    """Let a function of NumPy arrays and parameters take part in the rules.

    Call it with series, conditions, genes and constants. It gets whole arrays and plain values, and
    returns one array as long as the bars, or `outputs` of them. No value may depend on a later bar.
    """
    if function is None:
        if not isinstance(outputs, int) or outputs < 1:
            raise user_error("Write @indicator, or for several arrays @indicator(outputs=3).")
        return lambda function: _wrap(function, range(outputs))
    return _wrap(function, None)


def _wrap(function: Function, outputs: range | None) -> Function:
    if not callable(function):
        raise user_error("Write @indicator above a function, or for several arrays (outputs=3).")

    @wraps(function, updated=())
    def in_rules(*args: object, **named: object) -> Series | tuple[Series, ...]:
        identity, none = _identify(function), as_series(0)
        results = tuple(
            _series(function, identity, args, named, output, none, custom=True)
            for output in outputs or [None]
        )
        return results if outputs else results[0]

    return in_rules


def _series(
    function: Function,
    identity: str,
    args: Sequence[object],
    named: Mapping[str, object],
    output: int | None,
    lookback: Series,
    *,
    custom: bool,
) -> Series:
    given: list[tuple[str | None, object]] = [*((None, arg) for arg in args), *named.items()]
    expressions = [value for _, value in given if isinstance(value, Expression)]
    for expression in expressions:
        refuse_history(expression, "An @indicator" if custom else "This indicator")
    nodes, windows, timeline = together(lookback, *expressions)
    if not any(node.varies for node in nodes):
        raise user_error(
            "An @indicator needs a series to work on. Give it one, such as bars.close."
        )
    inputs = iter(nodes[1:])
    arguments = tuple(
        _argument(keyword, next(inputs))
        if isinstance(value, Expression)
        else Argument(keyword, value)
        for keyword, value in given
    )
    spelt = [(keyword, _spell(value), kind.__name__) for keyword, value, kind in arguments]
    key = _digest(repr((identity, spelt)).encode())
    node = graph.table(Call(function, arguments, key, output, nodes[0], custom, calling_site()))
    note_site(node)
    return Series(node, windows, timeline)


def _argument(keyword: str | None, node: Node) -> Argument:
    kind = bool if node.is_condition else int if not node.varies and is_whole(node) else float
    return Argument(keyword, node, kind)


def _identify(function: Function, within: tuple[object, ...] = ()) -> str:
    """What tells a user's function from another of the same name, in this process and the next."""
    plain = getattr(function, "py_func", function)  # numba keeps the original there
    if not inspect.isfunction(plain):
        return _spell(function)
    held = [cell.cell_contents for cell in plain.__closure__ or ()]
    parts: list[object] = [plain.__code__, plain.__defaults__, plain.__kwdefaults__, *held]
    for name in sorted(_names(plain.__code__) & set(plain.__globals__)):
        value = plain.__globals__[name]
        inner = getattr(value, "py_func", value)
        if isinstance(value, str | int | float | tuple):
            parts.append(value)
        elif getattr(inner, "__globals__", None) is plain.__globals__ and inner not in within:
            parts.append(_identify(inner, (*within, plain, inner)))  # a helper of the same file
    # A strategy's file gets a module name that depends on where it lies.
    module = "" if str(plain.__module__).startswith("evobt_strategy_") else plain.__module__
    return repr((module, plain.__qualname__, [_spell(part) for part in parts]))


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _spell(value: object) -> str:
    """Text that differs wherever values do. A `repr` may leave most of an array out."""
    if isinstance(value, Node):
        return value.digest.hex()
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if isinstance(value, CodeType):
        return _spell((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple | frozenset):
        parts = [_spell(part) for part in value]
        return repr(parts if isinstance(value, tuple) else sorted(parts))
    import cloudpickle

    try:
        return _digest(cloudpickle.dumps(value))
    except Exception:  # whatever cannot be pickled can still be told apart in this process
        return f"{type(value).__name__}@{id(value)}"


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()
