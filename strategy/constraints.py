"""What a strategy's `constraints` method returns, with the words and the line of each."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import lru_cache

from features.errors import Site, user_error
from features.genes.constraints import Constraint
from features.series import Condition


def read_constraints(
    method: Callable[..., object], returned: object, site: Site | None
) -> tuple[Constraint, ...]:
    """`site` is the method's own line, for when its source cannot be read."""
    listed = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not listed:
        return ()
    written = _written(method, len(listed), site) or [("", site)] * len(listed)
    constraints = []
    for item, (text, line) in zip(listed, written, strict=True):
        if item is True:  # as when a subclass has fixed the genes that it compares
            continue
        if item is False:
            raise user_error("This constraint can never hold. Change it, or its values.", line)
        if not isinstance(item, Condition):
            raise user_error(
                "constraints must return a condition or a tuple of them, but it returned "
                f"{'None' if item is None else f'a {type(item).__name__}'}. End it as in "
                "`return self.fast < self.slow`.",
                line,
            )
        if item._node.varies:
            raise user_error(
                "A constraint compares parameters and numbers, never bars. Move this one into the "
                "rules' enter condition.",
                line,
            )
        text = text or f"between {', '.join(item._node.genes)}"
        constraints.append(Constraint(item._node, text, line))
    return tuple(constraints)


def _written(
    method: Callable[..., object], count: int, site: Site | None
) -> list[tuple[str, Site | None]]:
    """The text and the line of each value, if one `return` spells them all out."""
    try:
        lines, above = inspect.findsource(inspect.unwrap(method))
        parts = _returned(tuple(lines[above:]))
    except (OSError, TypeError, SyntaxError):
        return []
    if site is None or len(parts) != count:
        return []
    return [(text, Site(site.file, above + line)) for text, line in parts]


@lru_cache(32)
def _returned(lines: tuple[str, ...]) -> tuple[tuple[str, int], ...]:
    """The same for the function that these lines start with, counted from there."""
    tree = ast.parse(textwrap.dedent("".join(inspect.getblock(list(lines)))))
    returns = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return)]
    if len(returns) != 1 or (value := returns[0]) is None:
        return ()
    parts = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
    if any(isinstance(part, ast.Starred) for part in parts):
        return ()
    return tuple((ast.unparse(part).replace("self.", ""), part.lineno) for part in parts)
