"""Has numba optimize a kernel once, and not again at every level of its calls.

numba links each function with all that it calls, optimizes the whole, and makes machine code of it.
A function that only compiled code calls needs none of that: its caller links it in, and does the
same again. With calls many levels deep, that was most of the first run's wait.

This leans on private parts of numba. If they are renamed, it only has no effect.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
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


class LinkOnly(Compiler):  # type: ignore[misc]
    """The `pipeline_class` for a function that Python never calls."""

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
