"""The source of users' own `@indicator` functions, for a Python file that has no evobt."""

import ast
import dis
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable
from types import CodeType, ModuleType
from typing import Any

from evobt.exporters.subject import refusal
from features.graph.node import Node
from features.graph.tables import Call

# What freqtrade installs, beside Python's own library.
_LIBRARIES = ("numpy", "pandas", "scipy", "talib", "technical", "pandas_ta", "bottleneck")


class Copies:
    """Each function with the imports, constants and other functions of its file that it reads."""

    def __init__(self, calls: Iterable[Call], taken: Iterable[str]) -> None:
        self.imports: list[str] = []
        self.definitions: list[str] = []
        self._taken = set(taken) - {"np", "math"}
        self._seen: dict[str, object] = {}
        for self._call in calls:
            for argument in self._call.arguments:
                if not isinstance(argument.value, Node) and not _is_literal(argument.value):
                    raise self._refuse(f"it is given a {type(argument.value).__name__}")
            self._define(self._call.name, self._call.function)

    @property
    def names(self) -> set[str]:
        return set(self._seen)

    def _define(self, name: str, value: object) -> None:
        if self._seen.get(name) is value:
            return
        if name in self._seen or name in self._taken or not name.isidentifier():
            raise self._refuse(f"the exported file cannot use the name {name}", "Rename that.")
        self._seen[name] = value
        plain: Any = getattr(value, "py_func", value)  # numba keeps the original there
        home = getattr(
            getattr(self._call.function, "py_func", self._call.function), "__module__", ""
        )
        module = (
            value.__name__ if isinstance(value, ModuleType) else getattr(plain, "__module__", "")
        )
        if _is_literal(value):
            self.definitions.append(f"{name} = {value!r}")
        elif _is_installed(str(module)) and isinstance(value, ModuleType):
            self.imports.append(f"import {module}" + (f" as {name}" if name != module else ""))
        elif _is_installed(str(module)) and hasattr(plain, "__name__"):
            alias = f" as {name}" if name != plain.__name__ else ""
            self.imports.append(f"from {module} import {plain.__name__}{alias}")
        elif inspect.isfunction(plain) and module == home and plain.__name__ == name:
            self._copy(plain)
        else:
            raise self._refuse(f"it reads {name}, which freqtrade would not have")

    def _copy(self, function: Callable[..., object]) -> None:
        try:
            source = textwrap.dedent(inspect.getsource(function))
        except OSError:
            raise self._refuse("its source is not to be had") from None
        (tree,) = ast.parse(source).body
        assert isinstance(tree, ast.FunctionDef)
        source = "\n".join(source.splitlines()[tree.lineno - 1 :])  # without its decorators
        code = compile(source, "<indicator>", "exec")
        scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        for name in sorted(_globals_read(code) & scope.keys() - {tree.name}):
            self._define(name, scope[name])
        self.definitions.append(source)

    def _refuse(self, cause: str, remedy: str = "") -> Exception:
        remedy = remedy or "Have it read only its arguments, plain constants, NumPy and pandas."
        message = f"The function {self._call.name} cannot be exported, because {cause}. {remedy}"
        return refusal(message, self._call.site)


def _is_literal(value: object) -> bool:
    try:
        plain = type(value) in (bool, int, float, str, tuple, list, dict, type(None))
        return plain and bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _is_installed(module: str) -> bool:
    top = module.partition(".")[0]
    return top in _LIBRARIES or top in sys.stdlib_module_names


def _globals_read(code: CodeType) -> set[str]:
    loads = (
        each for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    inner = (_globals_read(each) for each in code.co_consts if isinstance(each, CodeType))
    return {each.argval for each in loads}.union(*inner)
