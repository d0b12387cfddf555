"""Has numba optimize a kernel once, and not again at every level of its calls.

numba links each function with all that it calls, optimizes the whole, and makes machine code of it.
A function that only compiled code calls needs none of that: its caller links it in, and does the
same again. With calls many levels deep, that was most of the first run's wait.

This leans on private parts of numba. If they are renamed, it only has no effect.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Passes that look for closures, comprehensions and array expressions, which this code never has.
_IDLE = {"inline_closure_likes", "nopython_rewrites"}


class _LeanLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """numba sets its passes up anew for each function, even for one that is only declared."""
        module.data_layout = self._codegen._data_layout
        bodies = [function for function in module.functions if not function.is_declaration]
        super()._optimize_functions(SimpleNamespace(functions=bodies))


class _LinkOnlyLibrary(_LeanLibrary):
    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """numba writes to each function's environment, so that variable alone must exist."""
        whole = self._final_module
        names = (each.name for each in whole.global_variables)
        text = "".join(
            f'@"{name}" = common global ptr null\n' for name in names if "NumbaEnv" in name
        )
        self._final_module = binding.parse_assembly(text)
        self._final_module.data_layout = whole.data_layout
        super()._finalize_final_module()
        self._final_module = whole


class Lean(Compiler):  # type: ignore[misc]
    """The `pipeline_class` for the engine's functions."""

    library = _LeanLibrary

    def define_pipelines(self) -> Any:
        managers = super().define_pipelines()
        for manager in managers:
            manager.passes = [each for each in manager.passes if each[0].name() not in _IDLE]
            manager.finalize()
        return managers

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), function.__qualname__)
        if self.library is _LeanLibrary:
            state.library.enable_object_caching()
        return super().compile_extra(function)


class LinkOnly(Lean):
    """For a function that Python never calls."""

    library = _LinkOnlyLibrary
