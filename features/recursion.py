"""`recursive`: a series that depends on its own previous value, such as Pine's `x := f(x[1])`.

The user's function is traced with a placeholder for each previous value. What reads a placeholder
becomes the body of one compiled loop, and all the rest becomes that table's inputs. So the loop has
no way to reach a later bar.
"""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, overload

import numpy as np

from features.errors import user_error
from features.graph.calls import call_table
from features.graph.expression import Expression, WindowUse, combine, refuse_trade
from features.graph.node import ZERO, Node, Op, apply, longest, walk
from features.graph.tables import OPEN_TIME, Aligned, Hop, Timeline, everywhere, lift
from features.indicators.recurrence import BAR_BY_BAR, Body, Recurrence, Step
from features.series import Condition, Number, Series, Truth, as_condition, as_series, where

_EXAMPLE = "recursive(lambda previous: maximum(previous, bars.high), start=bars.high)"
_depth: ContextVar[int] = ContextVar("recursions", default=0)  # tells nested placeholders apart


@overload
def recursive(step: Callable[[Condition], Truth], /, *, start: Truth) -> Condition: ...
@overload
def recursive(step: Callable[[Series], Number], /, *, start: Number) -> Series: ...
@overload
def recursive(
    step: Callable[..., Sequence[Number | Truth]], /, *, start: Sequence[Number | Truth]
) -> tuple[Any, ...]: ...
def recursive(step: Callable[..., Any], /, *, start: Any) -> Any:
    """The series whose value at each bar is `step` of its value at the bar before.

    `start` stands in for a previous value that is missing, as at the first bar. If it is a
    condition, so is the value. With a tuple, `step` takes and returns that many values.
    """
    several = isinstance(start, tuple | list)
    starts = list(start) if several else [start]
    _check_arity(step, len(starts))
    timeline: Timeline = ()
    while True:
        previous, numbers, windows = _trace(step, starts, timeline, several=several)
        body, inputs, delay = _split(previous, numbers)
        # Counted in traded bars, a sum of 4-hour volumes would take each several times.
        if (hop := _shared_hop(inputs)) is None:
            break
        timeline = (*timeline, hop)
    name = getattr(step, "__name__", "")
    function = Recurrence(body, name if name.isidentifier() else "recursive")
    given = [Series(node, windows, timeline) for node in inputs]
    values: list[Series | Condition] = []
    for place, first in enumerate(starts):
        output = place if len(starts) > 1 else None
        parts = call_table(function, body.key, given, {}, output, Series(delay), custom=False)
        values.append(Series(*parts) > 0.5 if _is_truth(first) else Series(*parts))
    return tuple(values) if several else values[0]


def _check_arity(step: Callable[..., Any], count: int) -> None:
    if not inspect.isroutine(step) and (isinstance(step, Expression) or not callable(step)):
        raise user_error(f"recursive takes a function of the previous value, as in {_EXAMPLE}.")
    try:
        inspect.signature(step).bind(*range(count))
    except TypeError:
        fits = False
    else:
        fits = count > 0
    if not fits:
        raise user_error(
            f"The function of recursive must take one previous value for each start, and there "
            f"{'is 1' if count == 1 else f'are {count}'}. For several, give a tuple: start=(0, 0). "
            "For an older value, use previous.ago(1)."
        )


def _is_truth(value: object) -> bool:
    return isinstance(value, Condition | bool | np.bool_)


def _as_number(value: object, truth: bool, role: str) -> Series:
    number = where(as_condition(value, role), 1, 0) if truth else as_series(value, role)
    refuse_trade(number, "A recursion")
    return number


def _trace(
    step: Callable[..., Any], starts: Sequence[object], timeline: Timeline, *, several: bool
) -> tuple[list[Node], list[Node], frozenset[WindowUse]]:
    """The placeholders; the starts and then the results, on these bars; and their windows."""
    truths, depth = [_is_truth(start) for start in starts], _depth.get()
    previous = [
        Series(Node(Op.PREVIOUS, value=f"{depth}.{place}"), frozenset(), timeline)
        for place in range(len(starts))
    ]
    pairs = zip(starts, truths, strict=True)
    numbers = [_as_number(start, truth, "The start of recursive") for start, truth in pairs]
    token = _depth.set(depth + 1)
    try:
        returned = step(*(x > 0.5 if t else x for x, t in zip(previous, truths, strict=True)))
    finally:
        _depth.reset(token)
    results = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(results) != len(starts):
        raise user_error(
            f"The function of recursive must return one value for each start: {len(starts)}, not "
            f"{len(results)}. For several, give both as tuples, in the same order."
        )
    for place, (result, truth) in enumerate(zip(results, truths, strict=True), 1):
        role = f"Value {place} of recursive" if several else "The value of recursive"
        if _is_truth(result) and not truth:
            raise user_error(
                f"{role} is a condition, but its start is a number. Start it at True or False."
            )
        numbers.append(_as_number(result, truth, f"{role}, like its start,"))
    _, windows, shared = combine(*previous, *numbers)
    nodes = [lift(number._node, number._timeline, timeline) for number in numbers]
    tables = [node for node in walk(nodes) if node.op is Op.TABLE]
    if shared != timeline or any(node.reads_previous for node, _ in everywhere(tables)):
        raise user_error("The function of recursive must build the same series at every call.")
    return [each._node for each in previous], nodes, windows


def _split(previous: Sequence[Node], numbers: Sequence[Node]) -> tuple[Body, list[Node], Node]:
    """The loop's body, its inputs, and how many bars it reaches back beyond the previous one."""
    starts, results = numbers[: len(previous)], numbers[len(previous) :]

    def in_loop(node: Node) -> bool:
        # Arithmetic on genes is cheaper there too, and leaves inputs that individuals share.
        cheaper = node.op in BAR_BY_BAR and node.varies and bool(node.genes)
        return node.reads_previous or node.is_condition or cheaper

    nodes = walk([*starts, *previous, *results], in_loop)
    if any(node.op is Op.PREVIOUS and node not in previous for node in nodes):
        raise user_error(
            "One recursion cannot read the previous value of another. Values that read each other "
            "go in one recursive(), with a tuple as its start."
        )
    inputs = sorted((node for node in nodes if not in_loop(node)), key=lambda n: not n.varies)
    if not any(node.varies for node in inputs):
        inputs.insert(0, OPEN_TIME)  # only to say how many bars there are
    places = {node: place for place, node in enumerate(inputs)}
    delays = dict.fromkeys(inputs, ZERO)
    steps: list[Step] = []
    for node in filter(in_loop, nodes):
        args = tuple(places[arg] for arg in node.args)
        if node.op is Op.PREVIOUS:
            state = previous.index(node)
            args = (state, places[starts[state]])
        steps.append((node.op, args))
        places[node] = len(places)
        delay = longest(delays[arg] for arg in node.args)
        delays[node] = apply(Op.ADD, delay, node.args[1]) if node.op is Op.AGO else delay
    varying = tuple(node.varies for node in inputs)
    body = Body(varying, tuple(steps), tuple(places[node] for node in results))
    return body, inputs, longest(delays[node] for node in results)


def _shared_hop(inputs: Sequence[Node]) -> Hop | None:
    """The other bars that all these series come from, if there are such."""
    sources = (node for node in walk(inputs) if node.op in (Op.COLUMN, Op.TABLE))
    hops = {node.value.hop if isinstance(node.value, Aligned) else None for node in sources}
    return hops.pop() if len(hops) == 1 else None
