"""The file of a neural detector: safetensors, with a JSON header and a digest among the arrays."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from iceman_edge.errors import InputError
from iceman_edge.files import StrPath, atomic_write
from iceman_edge.neural import networks
from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.encoding import CONTINUOUS, MAX_DECIMALS, MAX_INPUTS, Encoding
from iceman_edge.neural.guard import Guard

VERSION = 1
MAX_FILE_BYTES = 1 << 30
_GUARDS = {"default": networks.guard, "published": networks.cnn}

Arrays = Mapping[str, np.ndarray]


def save(detector: NeuralDetector, path: StrPath) -> None:
    arrays = _arrays(detector)
    with atomic_write(path) as stream:
        stream.write(safetensors.numpy.save(arrays | {"digest": _digest(arrays)}))


def fingerprint(detector: NeuralDetector) -> str:
    """The digest of the detector's file, in hexadecimal."""
    return _digest(_arrays(detector)).tobytes().hex()


def _arrays(detector: NeuralDetector) -> dict[str, np.ndarray]:
    encoding, guard = detector.encoding, detector.guard
    header = {
        "version": VERSION,
        "recipe": detector.recipe,
        "numeric": encoding.numeric,
        "categories": encoding.categories,
        "logarithmic": encoding.logarithmic,
        "classes": detector.classifier.classes,
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "low": encoding.low,
        "high": encoding.high,
        "decimals": encoding.decimals,
        "features": detector.features.astype(np.int32),
        "background": detector.background,
        "reads": guard.reads.astype(np.int32),
        "threshold": np.array([guard.threshold], np.float32),
    }
    for stage, network in (("classifier", detector.classifier.network), ("guard", guard.network)):
        for name, tensor in network.state_dict().items():
            arrays[f"{stage}.{name}"] = tensor.numpy()
    # safetensors writes an array's memory as it lies, whatever its strides.
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def load(path: StrPath) -> NeuralDetector:
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a neural detector is at most {MAX_FILE_BYTES >> 30} GiB")
    try:
        arrays = safetensors.numpy.load(Path(path).read_bytes())
        digest = arrays.pop("digest")
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a whole file from `iceman neural train`") from error
    try:
        _require(np.array_equal(digest, _digest(arrays)), "its digest does not match")
        return _assemble(arrays)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: cannot use this neural detector: {error}") from error


def _digest(arrays: Arrays) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _array(arrays: Arrays, name: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A length of -1 stands for any but zero."""
    array = arrays[name]
    fits = array.dtype == dtype and array.ndim == len(shape) and array.size
    fits = fits and all(wanted in (-1, got) for wanted, got in zip(shape, array.shape, strict=True))
    _require(fits, f"{name} has the wrong type or shape")
    _require(np.isfinite(array).all(), f"{name} is not finite")
    return array


def _indices(arrays: Arrays, name: str, limit: int) -> np.ndarray:
    array = _array(arrays, name, np.int32, (-1,))
    _require(array.min() >= 0 and array.max() < limit, f"{name} is out of range")
    _require(len(np.unique(array)) == len(array), f"{name} repeats itself")
    return array.astype(np.intp)


def _words(words: object) -> tuple[str, ...]:
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise ValueError("a list of names holds something else")
    return tuple(words)


def _network(arrays: Arrays, stage: str, build: Callable[[], networks.Margin]) -> networks.Margin:
    # On the meta device a network takes no memory, whatever size the header claims.
    with torch.device("meta"):
        network = build()
    state = {
        name: torch.tensor(_array(arrays, f"{stage}.{name}", np.float32, tuple(tensor.shape)))
        for name, tensor in network.state_dict().items()
    }
    network.load_state_dict(state, assign=True)
    return network


def _assemble(arrays: Arrays) -> NeuralDetector:
    header = json.loads(_array(arrays, "header", np.uint8, (-1,)).tobytes())
    _require(header["version"] == VERSION, f"this release reads only format version {VERSION}")
    numeric, classes = _words(header["numeric"]), _words(header["classes"])
    categories = {name: _words(words) for name, words in header["categories"].items()}
    low, high = (_array(arrays, name, np.float32, (len(numeric),)) for name in ("low", "high"))
    decimals = _array(arrays, "decimals", np.int8, (len(numeric),))
    encoding = Encoding(numeric, categories, low, high, decimals, bool(header["logarithmic"]))
    columns = len(encoding.columns)
    _require(len(set(encoding.columns)) == columns, "two columns have one name")
    _require(encoding.width <= MAX_INPUTS and len(classes) > 1, "its size is out of range")
    _require((low <= high).all(), "a range is reversed")
    _require(np.isin(decimals, range(CONTINUOUS, MAX_DECIMALS + 1)).all(), "decimals is wrong")
    background = _array(arrays, "background", np.float32, (-1, columns))
    _require((background[:, len(numeric) :] >= 0).all(), "background is out of range")

    recipe, reads = header["recipe"], _indices(arrays, "reads", encoding.width + 1)
    _require(recipe != "published" or len(reads) >= networks.CNN_MIN_INPUTS, "reads is too short")
    first = _network(arrays, "classifier", lambda: networks.dnn(encoding.width, len(classes)))
    second = _network(arrays, "guard", lambda: _GUARDS[recipe](len(reads)))
    guard = Guard(encoding, reads, second, _array(arrays, "threshold", np.float32, (1,)).item())
    features = _indices(arrays, "features", len(numeric))
    return NeuralDetector(recipe, Classifier(encoding, first, classes), guard, features, background)
