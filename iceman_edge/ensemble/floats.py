"""An order-preserving map between float32 and int32, so that one integer model serves both."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.errors import InputError

INFINITY = 0x7F800000  # The key of +inf; keys beyond it stand for no number.


def encode(values: ArrayLike) -> NDArray[np.int32]:
    """Keys that sort as the values do. Neighbouring floats differ by 1, and both zeros are 0."""
    floats = np.asarray(values, np.float32, order="C")
    if np.isnan(floats).any():
        raise InputError("missing values (NaN) are not supported; fill them in first")
    bits = floats.view(np.int32)
    return np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


def decode(keys: ArrayLike) -> NDArray[np.float32]:
    """The values of keys. Keys past either infinity give that infinity."""
    clipped = np.clip(keys, -INFINITY, INFINITY).astype(np.int32)
    size = np.abs(clipped).view(np.float32)
    return np.where(clipped < 0, -size, size)
