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
        self._own = {function.name for function in self.get_defined_functions()}
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            # LLVM may then drop what it has inlined. numba knows its reference counts by name.
            if function.name not in self._own and not function.name.startswith("NRT_"):
                function.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
