"""The call of a Python function on series, as a node whose digest tells it from every other."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from types import CodeType

from features.errors import calling_site, user_error
from features.graph.expression import Expression, Parts, combine, refuse_history
from features.graph.node import Node, table
from features.graph.tables import Argument, Call
from features.graph.tracing import is_whole, note_site


def call_table(
    function: Callable[..., object],
    identity: str,
    args: Sequence[object],
    named: Mapping[str, object],
    output: int | None,
    lookback: Expression,
    *,
    custom: bool,
) -> Parts:
    """A table of the function's result. `identity` tells the function from all others."""
    given: list[tuple[str | None, object]] = [*((None, arg) for arg in args), *named.items()]
    expressions = [value for _, value in given if isinstance(value, Expression)]
    for expression in expressions:
        refuse_history(expression, "An @indicator" if custom else "This indicator")
    nodes, windows, timeline = combine(lookback, *expressions)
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
    keys = [(keyword, fingerprint(value), kind.__name__) for keyword, value, kind in arguments]
    key = _digest(repr((identity, keys)).encode())
    node = table(Call(function, arguments, key, output, nodes[0], custom, calling_site()))
    note_site(node)
    return node, windows, timeline


def _argument(keyword: str | None, node: Node) -> Argument:
    kind = bool if node.is_condition else int if not node.varies and is_whole(node) else float
    return Argument(keyword, node, kind)


def fingerprint(value: object) -> str:
    """Text that differs wherever values do. A `repr` may leave most of an array out."""
    if isinstance(value, Node):
        return value.digest.hex()
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if isinstance(value, CodeType):
        return fingerprint((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple | frozenset):
        parts = [fingerprint(part) for part in value]
        return repr(parts if isinstance(value, tuple) else sorted(parts))
    import cloudpickle

    try:
        return _digest(cloudpickle.dumps(value))
    except Exception:  # whatever cannot be pickled can still be told apart in this process
        return f"{type(value).__name__}@{id(value)}"


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()
