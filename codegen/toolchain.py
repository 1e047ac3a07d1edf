"""Cross-compiles C for a microcontroller core, and reads the result."""

import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from iceman_edge.codegen.render import write_files
from iceman_edge.errors import InputError


class Target(NamedTuple):
    zig: str
    gcc: str


TARGETS = {
    "cortex-m0": Target(
        "-target thumb-freestanding-eabi -mcpu=cortex_m0", "-mthumb -mcpu=cortex-m0"
    ),
    "cortex-m4": Target(
        "-target thumb-freestanding-eabi -mcpu=cortex_m4", "-mthumb -mcpu=cortex-m4"
    ),
    "rv32": Target(
        "-target riscv32-freestanding-none -mcpu=generic_rv32+m+a+c", "-march=rv32imac -mabi=ilp32"
    ),
}

FLASH, RAM = 0x0001_0000, 0x2000_0000  # where a measured build is linked

# Without -g, zig strips the symbols.
_FLAGS = "-std=c99 -g -ffreestanding -nostdlib -ffunction-sections -fdata-sections"
_SYMBOL_TABLE, _NO_BITS = 2, 8


class Placed(NamedTuple):
    address: int
    size: int


@dataclass(frozen=True)
class Image:
    sections: dict[str, Placed]
    contents: dict[str, bytes]
    symbols: dict[str, Placed]


def require_extra(package: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"{package} is not installed; run: pip install 'iceman-edge[mcu]'")


def build(
    texts: Mapping[str, str], target: str, gcc: str | None = None, flags: Sequence[str] = ("-Os",)
) -> Image:
    """Compile the C files among `texts`, with zig unless `gcc` is given, and link by link.ld."""
    if gcc is None:
        require_extra("ziglang")
        command = [sys.executable, "-m", "ziglang", "cc", *TARGETS[target].zig.split()]
    else:
        command = [gcc, *TARGETS[target].gcc.split()]
    with tempfile.TemporaryDirectory() as folder:
        sources = [str(path) for path in write_files(texts, folder) if path.suffix == ".c"]
        output = Path(folder, "image.elf")
        command += [*_FLAGS.split(), "-Wl,--gc-sections", "-T", str(Path(folder, "link.ld"))]
        command += ["-o", str(output), *sources, *flags, *(["-lgcc"] if gcc else [])]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode or not output.exists():
            lines = done.stderr.splitlines() or ["it wrote no program"]
            cause = next((line for line in lines if "error" in line), lines[0])
            raise InputError(f"{gcc or 'zig'} cannot build for {target}: {cause}")
        return _read_elf(output.read_bytes())


def _read_elf(elf: bytes) -> Image:
    """A 32-bit little-endian file, as every target gives."""
    (table,) = struct.unpack_from("<I", elf, 32)
    entry_size, count, names_index = struct.unpack_from("<3H", elf, 46)
    headers = [struct.unpack_from("<7I", elf, table + n * entry_size) for n in range(count)]

    def text(section: int, offset: int) -> str:
        start = headers[section][4] + offset
        return elf[start : elf.index(0, start)].decode()

    image = Image({}, {}, {})
    for name, kind, _, address, offset, size, link in headers:
        content = elf[offset : offset + size]
        if kind == _SYMBOL_TABLE:
            for symbol, *place in struct.iter_unpack("<3I4x", content):
                image.symbols[text(link, symbol)] = Placed(*place)
        elif address:
            image.sections[text(names_index, name)] = Placed(address, size)
            image.contents[text(names_index, name)] = bytes(size) if kind == _NO_BITS else content
    return image
