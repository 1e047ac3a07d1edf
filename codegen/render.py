"""Fills in the templates, and writes the files."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

import jinja2

from iceman_edge import frames, levels
from iceman_edge.alerts import faults, grouping
from iceman_edge.checks.findings import CODES
from iceman_edge.codegen import ctext, packing
from iceman_edge.codegen.library import Library
from iceman_edge.codegen.records import UNTIMED
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath, write_together
from iceman_edge.overwriting import Guard, sealed, source
from iceman_edge.regions.grader import UNPROVED

DEFAULT_PREFIX = "iceman"
# Each port's folders of templates.
PORTS = {
    "host": ("host", "posix"),
    "socketcan": ("socketcan", "posix"),
    "cortex-m": ("cortex-m", "board"),
    "riscv": ("riscv", "board"),
}

_TEMPLATES = files("iceman_edge.firmware_templates")
_PAIR_ID = "@PAIR_ID@"


class Renderer:
    """Templates are written with the default prefix, so that they read as plain C."""

    def __init__(
        self, detector: Detector, prefix: str = DEFAULT_PREFIX, real_time: bool = False
    ) -> None:
        if not re.fullmatch(r"[A-Za-z]\w{0,15}", prefix, re.ASCII):
            raise InputError("a prefix is a letter, then up to 15 letters, digits or underscores")
        self.prefix = prefix.rstrip("_")
        self.library = Library(detector, real_time)
        self._environment = jinja2.Environment(
            loader=jinja2.FunctionLoader(self._template),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._environment.filters.update(
            comment=ctext.comment,
            literal=ctext.literal,
            json=json.dumps,
            hex=lambda value: f"0x{value:02X}U",
            feature=lambda name: f"X_{name.upper()}",
        )
        self._environment.tests["named_in"] = lambda name, text: re.search(rf"\b{name}\b", text)
        self._environment.globals.update(
            vars(self.library),
            footprint=self.library.footprint(),
            product=DEFAULT_PREFIX,
            hash=detector.hash,
            channels=detector.channels,
            levels=[
                {"name": name.upper().replace(" ATTEMPT", "").replace(" ", "_"), "advice": advice}
                for name, advice in zip(levels.NAMES, levels.RECOMMENDATIONS, strict=True)
            ],
            untimed=UNTIMED,
            unproved=UNPROVED,
            check_codes=CODES,
            suspects=Library.SUSPECTS,
            faults=faults,
            grouping=grouping,
            frames=frames,
            packing=packing,
        )

    def _template(self, name: str) -> str:
        text = _TEMPLATES.joinpath(name).read_text("utf-8")
        text = re.sub(r"\biceman(?=_|::|\.[ch]\b)", self.prefix, text)
        return re.sub(r"\bICEMAN_", f"{self.prefix.upper()}_", text)

    def _fill(self, name: str, **more: object) -> str:
        return self._environment.get_template(name).render(more)

    def core(self) -> dict[str, str]:
        """The library's files, by name."""
        pair = {
            f"{self.prefix}.h": self._fill("core/header.h.j2", pair_id=_PAIR_ID),
            f"{self.prefix}.c": self._fill("core/source.c.j2", pair_id=_PAIR_ID),
        }
        digest = hashlib.sha256("".join(pair.values()).encode()).hexdigest()
        pair = {
            name: text.replace(_PAIR_ID, f"0x{digest[:8].upper()}U", 1)
            for name, text in pair.items()
        }
        others = ("CMakeLists.txt", "deviations.txt")
        return pair | {name: self._fill(f"core/{name}.j2") for name in others}

    def with_folders(self, folders: Iterable[str], **more: object) -> dict[str, str]:
        """The library's files, and those of some folders of templates."""
        texts = self.core()
        for folder in folders:
            for template in sorted(entry.name for entry in _TEMPLATES.joinpath(folder).iterdir()):
                name = template.removesuffix(".j2")
                if name.lower() in map(str.lower, texts):
                    raise InputError(
                        f"the port has a file {name} of its own; choose another prefix"
                    )
                texts[name] = self._fill(f"{folder}/{template}", **more)
        return texts


def write_files(texts: Mapping[str, str], folder: StrPath) -> list[Path]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    contents = {Path(folder, name): text.encode() for name, text in texts.items()}
    write_together(contents)
    return list(contents)


def generate(
    detector: Detector,
    folder: StrPath,
    port: str | None = None,
    prefix: str = DEFAULT_PREFIX,
    guard: Guard | None = None,
    real_time: bool = False,
) -> list[Path]:
    """Write the library, and the program and build file of one of `PORTS` if one is named.

    Nothing is written if one of the files is somebody's own, or was edited. `real_time` makes the
    slowest frame faster, at a cost in the mean and, for a large ensemble, in flash.
    """
    texts = Renderer(detector, prefix, real_time).with_folders(PORTS[port] if port else ())
    if Path(folder).is_dir():
        for name, text in texts.items():
            (guard or Guard()).check(Path(folder, name), source(text))
    return write_files({name: sealed(name, text) for name, text in texts.items()}, folder)
