"""LLVM's work on a kernel, done once.

numba would optimise each helper and make machine code of it, and then again in each caller.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary


class HelperLibrary(JITCodeLibrary):
    """It stays as numba wrote it, for kernels to link."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return self._final_module

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """Callers first, since the linker skips a shared function that nothing calls yet."""
        return [self, *dict.fromkeys(self._linking_libraries)]


class KernelLibrary(JITCodeLibrary):
    def finalize(self) -> None:
        self._own = {part.name for part in self._definitions()}
        super().finalize()

    def _definitions(self) -> list[Any]:
        parts = (*self._final_module.functions, *self._final_module.global_variables)
        return [part for part in parts if not part.is_declaration]

    def _optimize_final_module(self) -> None:
        # LLVM may then drop what it has inlined, and the variables by which loading the kernel
        # would import each helper's module. numba knows its reference counts by their names.
        for part in self._definitions():
            if part.name in self._own or part.name.startswith("NRT_"):
                continue
            if part.is_function:
                part.linkage = llvm.Linkage.internal
            elif part.linkage == llvm.Linkage.common:
                part.linkage = llvm.Linkage.linkonce_odr
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
