"""The text of a user's Python file and of the modules beside it: what is run, and what runs keep.

A run's copy of `dip.py` is `strategy.py.txt`, a name that Python never imports. That of a module
`helpers` beside it is `strategy.helpers.py.txt`.
"""

from __future__ import annotations

import ast
import dis
import glob
import linecache
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from features.errors import Site

COPY = ".py.txt"
# FILE.py, or a run's copy of one, and perhaps the name of a class or a function in it.
FILE_SPEC = re.compile(r"(.+\.py(?:\.txt)?)(?::(\w*))?", re.IGNORECASE | re.DOTALL)

OURS = {"ohlcv", "features", "strategy", "backtest", "optimizer", "evobt"}
_lock = threading.RLock()  # over sys.modules and sys.path, which the app's threads share
_added: set[str] = set()  # the folders that were put on sys.path


@dataclass(frozen=True)
class Source:
    file: Path
    text: bytes = field(repr=False)
    # By dotted name, which for a package ends in `.__init__`.
    modules: Mapping[str, Source] = field(default_factory=dict, repr=False)
    original: Path | None = None  # of a copy. Its code finds its own data files from there

    @property
    def is_copy(self) -> bool:
        return self.file.name.lower().endswith(COPY)

    def copies(self, stem: str) -> dict[str, bytes]:
        """The files that keep it in a run's folder."""
        modules = {f"{stem}.{name}{COPY}": each.text for name, each in self.modules.items()}
        return {**modules, stem + COPY: self.text}

    def matches(self, other: Source) -> bool:
        def texts(source: Source) -> dict[str, list[bytes]]:
            """By lines, since git changes their ends on the way to Windows."""
            return {name: text.splitlines() for name, text in source.copies("").items()}

        return texts(self) == texts(other)


def file_of(spec: str | None) -> str | None:
    """The file in `FILE.py:Name`. None for a built-in name."""
    named = FILE_SPEC.fullmatch(spec or "")
    return named[1] if named else None


def read_source(file: Path, *, original: Path | None = None) -> Source:
    """None of it is run. A copy that has no modules of its own takes those beside its original."""
    text = file.read_bytes()
    if not file.name.lower().endswith(COPY):
        return Source(file, text, _neighbours(text, file.resolve().parent))
    stem, modules = file.name[: -len(COPY)], {}
    for path in sorted(file.parent.glob(f"{glob.escape(stem)}.*{COPY}")):
        name = path.name[len(stem) + 1 : -len(COPY)]
        place = original and _module_file(original.parent, name)
        modules[name] = Source(path, path.read_bytes(), original=place)
    if original and not modules:  # format 1 kept none
        modules = _neighbours(text, original.parent)
    return Source(file, text, modules, original)


def class_source(name: str, site: Site) -> Source | None:
    """A class from a script or a cell, with only those statements of its file that it needs.

    The whole script would do its work again whenever the run is opened.
    """
    text = "".join(linecache.getlines(site.file))
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return None
    kinds = ast.ClassDef | ast.FunctionDef  # a function, for a discovery's block
    defined = (node for node in ast.walk(tree) if isinstance(node, kinds))
    own = [node for node in defined if node.name == name and site.line in lines_of(node)]
    needed = statements_for(tree, own[:1])
    if not needed:
        return None
    lines, kept = text.split("\n"), []
    for node in needed:
        indent = "if True:\n" if node.col_offset else ""  # dedenting would change its strings
        kept.append(indent + "\n".join(lines[number - 1] for number in lines_of(node)) + "\n")
    file, content = Path(site.file), "\n".join(kept).encode()
    folder = file.resolve().parent if file.is_file() else Path.cwd()
    return Source(file, content, _neighbours(content, folder))


def statements_for(tree: ast.Module, own: Iterable[ast.stmt]) -> list[ast.stmt]:
    """These, and those of the module that they need, in an order in which they can be run."""
    needed = list(own)
    for statement in needed:
        wanted = {"*", "annotations", *_globals_read(statement)}
        needed += [n for n in tree.body if n not in needed and wanted & bound_by(n)]
    return sorted(needed, key=lambda node: (node not in tree.body, node.lineno))


@lru_cache(16)
def compiled(text: bytes, file: str) -> CodeType:
    return compile(text, file, "exec", dont_inherit=True)


@contextmanager
def importing(source: Source) -> Iterator[None]:
    """Let the source import its own modules, as they were read, and never an older import of them.

    A copy's modules are forgotten afterwards, so that no other strategy gets them.
    """
    with _lock:
        if home := (source.original if source.is_copy else source.file.resolve()):
            _put_on_path(str(home.parent))
        finder, packages = _Finder(source), {name.partition(".")[0] for name in source.modules}

        def imported() -> list[str]:
            names = list(sys.modules) if packages else []  # there are thousands
            return [name for name in names if name.partition(".")[0] in packages]

        hidden = {name: sys.modules.pop(name) for name in imported()} if source.is_copy else {}
        if any(_read_from(name) not in (None, finder.module(name)) for name in imported()):
            _forget([name for name in list(sys.modules) if _read_from(name)])
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            if source.is_copy:
                _forget(imported())
                sys.modules.update(hidden)


class _Loader(SourceFileLoader):
    """Runs the text that was read. Python's cache misses an edit within the same second."""

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, str(source.file))
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return compiled(self.source.text, str(self.source.file))


class _Finder:
    def __init__(self, source: Source) -> None:
        self._modules, self._is_copy = source.modules, source.is_copy

    def module(self, name: str) -> Source | None:
        return self._modules.get(f"{name}.__init__") or self._modules.get(name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if source := self.module(name):
            file = source.original or source.file
            inside = [str(file.parent)] if f"{name}.__init__" in self._modules else None
            loader = _Loader(name, source)
            return spec_from_file_location(
                name, file, loader=loader, submodule_search_locations=inside
            )
        if self._is_copy and any(each.startswith(f"{name}.") for each in self._modules):
            return ModuleSpec(name, None, is_package=True)  # a folder with no __init__.py
        return None


def _read_from(name: str) -> Source | None:
    """None if the user imported it, who then reloads it too."""
    module = sys.modules.get(name)
    loader = vars(module).get("__loader__") if type(module) is ModuleType else None
    return loader.source if isinstance(loader, _Loader) else None


def _forget(names: list[str]) -> None:
    for name in names:
        # Under a name that is not imported, it travels to workers by value.
        sys.modules.pop(name).__name__ = f"evobt_former_{name}"


def _put_on_path(folder: str) -> None:
    """For workers, which import by name. After all but other strategies', it hides nothing."""
    if folder in _added or folder not in sys.path:
        _added.add(folder)
        earlier = [each for each in sys.path if each in _added and each != folder]
        sys.path[:] = [*(each for each in sys.path if each not in _added), folder, *earlier]


def _neighbours(text: bytes, folder: Path) -> dict[str, Source]:
    """The modules in the folder that the text imports, and those that they do."""
    found: dict[str, Source] = {}
    waiting = [(text, "")]
    for content, package in waiting:
        for name in _imports(content, package):
            for key in (f"{name}.__init__", name):
                file = _module_file(folder, key)
                if key not in found and file.is_file() and _is_neighbour(name, folder):
                    with suppress(OSError):  # which the import reports
                        found[key] = Source(file, file.read_bytes())
                        waiting.append((found[key].text, key.rpartition(".")[0]))
    return found


def _module_file(folder: Path, name: str) -> Path:
    return folder / f"{name.replace('.', '/')}.py"


def _is_neighbour(name: str, folder: Path) -> bool:
    """Whether Python would take it from the folder, which comes after all other places."""
    top = name.partition(".")[0]
    if top in OURS or top in sys.stdlib_module_names:
        return False
    spec = PathFinder.find_spec(top, [each for each in sys.path if each not in _added])
    if spec is None or spec.origin is None:
        return True
    return Path(spec.origin).resolve() in (folder / f"{top}.py", folder / top / "__init__.py")


@lru_cache(64)
def _imports(text: bytes, package: str) -> tuple[str, ...]:
    """Every name that may be of a module which it imports, with their packages."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):  # which running it reports
        return ()
    names: list[list[str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            outer = package.split(".") if package and node.level else []
            base = outer[: len(outer) + 1 - node.level] + (node.module or "").split(".")
            names += [[*filter(None, base), alias.name] for alias in node.names]
    dotted = (".".join(name[:end]) for name in names for end in range(1, len(name) + 1))
    return tuple(name for name in dict.fromkeys(dotted) if "*" not in name)


def lines_of(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return {n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)}
    return set()


def _globals_read(node: ast.stmt) -> Iterator[str]:
    """By its bytecode, which tells a global `bars` from the parameter of that name."""
    codes = []
    with suppress(SyntaxError):  # as for `nonlocal`
        codes.append(compile(ast.Module([node], []), "", "exec", dont_inherit=True))
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield step.argval
