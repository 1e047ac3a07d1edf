"""The `.iceman` file: a header, a JSON description, int32 arrays and a digest.

docs/formats.md gives the layout. Nothing in it is code.
"""

import hashlib
import json
import math
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from iceman_edge.ensemble.tables import require
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath, is_regular

MAGIC = b"\x89ICEMAN\n"
VERSION = 2
MAX_BYTES = 256 << 20

_HEADER = struct.Struct("<8sII")  # the magic, the version and the length of the JSON
_DIGEST_BYTES = 32


def pack(texts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    shapes = {name: arrays[name].shape for name in sorted(arrays)}
    description = json.dumps({**texts, "arrays": shapes}, separators=(",", ":"), allow_nan=False)
    body = _HEADER.pack(MAGIC, VERSION, len(description)) + description.encode("ascii")
    body += b"".join(arrays[name].astype("<i4", casting="safe").tobytes() for name in shapes)
    if len(body) + _DIGEST_BYTES > MAX_BYTES:
        raise InputError(f"the detector is larger than the limit of {MAX_BYTES >> 20} MB")
    return body + hashlib.sha256(body).digest()


def digest_of(content: bytes) -> str:
    return content[-_DIGEST_BYTES:].hex()


def version_of(content: bytes) -> int:
    return _HEADER.unpack_from(content)[1]


def is_detector_file(path: StrPath) -> bool:
    if not is_regular(path):
        return False
    with Path(path).open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def read(path: StrPath) -> bytes:
    """The content of a file that is whole, and of a version that this release knows."""
    with Path(path).open("rb") as stream:
        content = stream.read(_HEADER.size)
        if len(content) < _HEADER.size or not content.startswith(MAGIC):
            raise InputError(f"{path}: not a detector file; `iceman train` makes one")
        if not 0 < (version := version_of(content)) <= VERSION:
            raise InputError(
                f"{path}: detector format {version}, but this release reads up to {VERSION}"
            )
        content += stream.read(MAX_BYTES)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
    if hashlib.sha256(content[:-_DIGEST_BYTES]).hexdigest() != digest_of(content):
        raise InputError(f"{path}: the detector file is damaged: its digest does not match")
    return content


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    at = _HEADER.size + _HEADER.unpack_from(content)[2]
    texts, arrays = json.loads(content[_HEADER.size : at]), {}
    for name, shape in texts.pop("arrays").items():
        require(all(type(size) is int and size >= 0 for size in shape), f"bad shape of {name}")
        flat = np.frombuffer(content, "<i4", math.prod(shape), at)
        arrays[name], at = flat.astype(np.int32).reshape(shape), at + flat.nbytes
    require(at == len(content) - _DIGEST_BYTES, "the arrays do not fill the file")
    return texts, arrays
