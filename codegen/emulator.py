"""Runs a build of measure/driver.c on an emulated core, and counts the library's instructions."""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import unicorn
from numpy.typing import NDArray
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv
from unicorn.unicorn_py3.unicorn import uclib

from iceman_edge.codegen.toolchain import FLASH, RAM, Image
from iceman_edge.errors import InputError

BATCH = 1 << 14

_STACK_BYTES = 1 << 16
_STACK_TOP = 0x3000_0000
_FRAMES = _STACK_TOP
_LEVELS = _FRAMES + 128 * BATCH
_RETURN = FLASH - 4
_PAINT = 0xA5
_PAGE = 1 << 12
_TIMEOUT_US = 120_000_000

# The hook's memory: these fields, and then for each frame the instructions of tick and of process.
_CODE, _IS_THUMB, _TICK, _PROCESS, _CALLS, _COUNTS = range(6)


class Outcome(NamedTuple):
    levels: NDArray[np.uint8]
    instructions: NDArray[np.int64]
    tick_instructions: NDArray[np.int64]


@cache
def _block_hook() -> Any:
    """Compiled, since a hook in Python would take most of the time.

    Whole blocks are counted: a hook on each instruction misses those that an IT block skips.
    """
    types = numba.types
    signature = types.void(types.voidptr, types.uint64, types.uint32, types.CPointer(types.int64))

    @numba.cfunc(signature)
    def count(engine: int, address: int, size: int, memory: Any) -> None:
        at = np.int64(address)
        memory[_CALLS] += (at == memory[_TICK]) | (at == memory[_PROCESS])
        slot, end = _COUNTS + min(memory[_CALLS], 2 * BATCH), at + np.int64(size)
        while at < end:
            offset = at - FLASH
            halfword = memory[memory[_CODE] + (offset >> 3)] >> 8 * (offset & 7) & 0xFFFF
            wide = halfword >= 0xE800 if memory[_IS_THUMB] else halfword & 3 == 3
            at += 4 if wide else 2
            memory[slot] += 1

    return count


class Core:
    """The detector's state lives on from one `run` to the next."""

    def __init__(self, image: Image, target: str) -> None:
        self._image, self._thumb = image, target.startswith("cortex")
        if self._thumb:
            # In M-class mode the model is ignored, and an M0 would run M4 code.
            self.engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self.engine.ctl_set_cpu_model(getattr(arm, f"UC_CPU_ARM_CORTEX_{target[-2:].upper()}"))
            self._arguments = (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2)
            self._sp, self._link, self._pc = arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_PC
        else:
            self.engine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            self._arguments = (riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A1, riscv.UC_RISCV_REG_A2)
            self._sp, self._link = riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA
            self._pc = riscv.UC_RISCV_REG_PC
        self._load()
        self._hook_blocks()
        self._entry_sp = 0
        process = self._entry("iceman_process")
        self.engine.hook_add(unicorn.UC_HOOK_CODE, self._note_stack, begin=process, end=process)
        self.passed_self_test = bool(self._call("drive_start"))
        self.engine.mem_write(_STACK_TOP - _STACK_BYTES, bytes([_PAINT]) * _STACK_BYTES)

    def _entry(self, name: str) -> int:
        return self._image.symbols[name].address & ~1

    def _load(self) -> None:
        def map_pages(start: int, end: int, rights: int) -> None:
            self.engine.mem_map(start, end - start + -end % _PAGE, rights)

        data = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        sections = self._image.sections
        map_pages(
            FLASH - _PAGE, sum(sections[".text"]), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        )
        map_pages(RAM, sum(sections[".bss"]), data)
        map_pages(_STACK_TOP - _STACK_BYTES, _LEVELS + BATCH, data)
        for name, content in self._image.contents.items():
            self.engine.mem_write(sections[name].address, content)

    def _hook_blocks(self) -> None:
        start, size = self._image.sections[".text"]
        code = self.engine.mem_read(FLASH, start + size - FLASH)
        words = np.frombuffer(code + bytes(-len(code) % 8), "<i8")
        entries = map(self._entry, ("iceman_tick", "iceman_process"))
        fields = [_COUNTS + 2 * BATCH + 1, self._thumb, *entries, 0]
        self._memory = np.concatenate([fields, np.zeros(2 * BATCH + 1, np.int64), words])
        status = uclib.uc_hook_add(
            self.engine._uch,
            ctypes.byref(ctypes.c_size_t()),
            unicorn.UC_HOOK_BLOCK,
            ctypes.c_void_p(_block_hook().address),
            ctypes.c_void_p(self._memory.ctypes.data),
            ctypes.c_uint64(start),
            ctypes.c_uint64(start + size - 1),
        )
        if status != unicorn.UC_ERR_OK:
            raise unicorn.UcError(status)

    def _note_stack(self, *_: object) -> None:
        self._entry_sp = self.engine.reg_read(self._sp)

    def _call(self, function: str, *arguments: int) -> int:
        for register, value in zip(self._arguments, arguments, strict=False):
            self.engine.reg_write(register, value)
        self.engine.reg_write(self._sp, _STACK_TOP)
        self.engine.reg_write(self._link, _RETURN | self._thumb)
        try:
            self.engine.emu_start(self._entry(function) | self._thumb, _RETURN, _TIMEOUT_US)
        except unicorn.UcError as error:
            place = self.engine.reg_read(self._pc)
            raise InputError(f"the build faulted on the core at {place:#x}: {error}") from error
        if self.engine.reg_read(self._pc) != _RETURN:
            raise InputError("the build hung on the core")
        return self.engine.reg_read(self._arguments[0])

    def run(self, records: np.ndarray) -> Outcome:
        """Tick and process each of at most `BATCH` frames."""
        self._memory[_CALLS : self._memory[_CODE]] = 0
        self.engine.mem_write(_FRAMES, records.tobytes())
        self._call("drive", _FRAMES, _LEVELS, len(records))
        levels = np.frombuffer(self.engine.mem_read(_LEVELS, len(records)), np.uint8)
        counts = self._memory[_COUNTS + 1 :][: 2 * len(records)].copy()
        return Outcome(levels, counts[1::2], counts[::2])

    def stack_bytes(self) -> int:
        """The most that any call of `run` has used, without the driver's own."""
        stack = self.engine.mem_read(_STACK_TOP - _STACK_BYTES, _STACK_BYTES)
        lowest = _STACK_TOP - len(stack.lstrip(bytes([_PAINT])))
        return max(self._entry_sp - (lowest & ~3), 0)
