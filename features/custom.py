"""`@indicator`: a series that a user's own function of arrays computes."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import CodeType
from typing import Any, overload

from features.errors import user_error
from features.graph.calls import call_table, fingerprint
from features.series import Series, as_series

Function = Callable[..., Any]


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
            Series(*call_table(function, identity, args, named, output, none, custom=True))
            for output in outputs or [None]
        )
        return results if outputs else results[0]

    return in_rules


def _identify(function: Function, within: tuple[object, ...] = ()) -> str:
    """What tells a user's function from another of the same name, in this process and the next."""
    plain = getattr(function, "py_func", function)  # numba keeps the original there
    if not inspect.isfunction(plain):
        return fingerprint(function)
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
    return repr((module, plain.__qualname__, [fingerprint(part) for part in parts]))


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
