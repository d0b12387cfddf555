"""Let a user's `strategy.py` or `backtest.py` lie beside our top-level packages of those names.

Python has room for one module of a name, and looks in a script's folder first. So our package is
loaded by its path and keeps the name. The user's file runs under another, and our package passes on
whatever it lacks itself: `from strategy import Dip` still finds the user's class.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, spec_from_file_location
from operator import itemgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

_PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer")
_ROOT = Path(__file__).resolve().parent.parent


def claim_packages() -> None:
    """Import ours now, while they are empty and cheap, since a chdir could hide them later."""
    for name in _PACKAGES:
        first = sys.modules.get(name)
        origin = vars(first).get("__file__") if first else getattr(find_spec(name), "origin", None)
        # A plain folder has no origin, and Python prefers our package to it.
        if origin and Path(origin).resolve() != (_ROOT / name / "__init__.py").resolve():
            found = Path(origin).absolute()
            if found.name != f"{name}.py":
                culprit = found.parent if found.stem == "__init__" else found
                raise ImportError(
                    f"{culprit} hides evobt's own package {name!r}, because Python finds it "
                    f"first. Rename it, to my_{culprit.name} for example.",
                    name=name,
                    path=origin,
                )
            finder = _Finder(name, found)
            sys.meta_path.insert(0, finder)
            if first:  # it may still be running, if it is what imports evobt
                del sys.modules[name]
                import_module(name)
                finder.adopt(first)
        import_module(name)


class _Finder:
    """The finder of our package and of the user's file, and the loader of the package."""

    def __init__(self, name: str, file: Path) -> None:
        self._name, self._alias, self._file = name, f"evobt_users_{name}", file
        self._submodules = {path.stem for path in (_ROOT / name).iterdir()}
        self._package = self._new_package()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == self._alias:
            return spec_from_file_location(name, self._file)
        if name == self._name and (spec := spec_from_file_location(name, self._package_file())):
            spec.loader = self  # type: ignore[assignment]
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._package

    def exec_module(self, module: ModuleType) -> None:
        """Ours has no code to run. After a reload or a failed import, the user's runs afresh."""
        sys.modules.pop(self._alias, None)

    def adopt(self, module: ModuleType) -> None:
        """Rename the user's module, which was imported before evobt."""
        module.__name__, module.__spec__ = self._alias, self.find_spec(self._alias)
        sys.modules[self._alias] = module
        for value in vars(module).values():
            if isinstance(value, type | FunctionType) and value.__module__ == self._name:
                value.__module__ = self._alias
        self._user_module()

    def _package_file(self) -> Path:
        return _ROOT / self._name / "__init__.py"

    def _user_module(self) -> ModuleType:
        import cloudpickle

        module = import_module(self._alias)
        cloudpickle.register_pickle_by_value(module)  # no worker could import it by name
        return module

    def _is_users(self, attribute: str) -> bool:
        return attribute not in self._submodules and not attribute.startswith("__")

    def _look_up(self, attribute: str, spelled: tuple[str, ...]) -> Any:
        """`spelled` holds the names in the code that asks.

        Only code that spells a name out may start the file, which could be a script: pickle and
        debuggers try names on every module.
        """
        if attribute == "__all__" and self._name in spelled:
            names = vars(self._user_module())
            public = [key for key in names if self._is_users(key) and not key.startswith("_")]
            return names.get("__all__", public)
        if self._is_users(attribute) and (self._alias in sys.modules or attribute in spelled):
            return getattr(self._user_module(), attribute)
        raise AttributeError(f"module {self._name!r} has no attribute {attribute!r}")

    def _new_package(self) -> ModuleType:
        finder = self

        class Package(ModuleType):
            def __getattr__(self, attribute: str) -> Any:
                return finder._look_up(attribute, sys._getframe(1).f_code.co_names)

            def __setattr__(self, attribute: str, value: object) -> None:
                owner = finder._user_module() if finder._is_users(attribute) else self
                vars(owner)[attribute] = value

            def __reduce__(self) -> tuple[Any, ...]:
                return itemgetter(0), ([finder._user_module()],)

        return Package(self._name)
